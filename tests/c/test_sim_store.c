/* The simulated disk must lose all that a real one could, and nothing else. */
#include "support/check.h"
#include "support/objects.h"
#include "support/sim_store.h"

static store *open_disk(sim_disk *disk) {
    store *s;
    OK(sim_open(disk, &s, &test_err));
    return s;
}

enum { KEPT = 1, VANISHED = 2, EMPTY = 4, TORN = 8, OLD = 16 };

static unsigned fate(store *s, const char *path) {
    if (!object_exists(s, path)) return VANISHED;
    if (holds_text(s, path, "old")) return OLD;
    return holds_text(s, path, "contents") ? KEPT : holds_text(s, path, "") ? EMPTY : TORN;
}

static void power_loss_takes_only_what_was_not_synced(void **state) {
    (void)state;
    static const struct {
        const char *path;
        unsigned fates;
    } cases[] = {
        {"a/unsynced", KEPT | VANISHED | EMPTY | TORN},
        {"a/synced", KEPT},
        {"a/synced later", KEPT},
        {"a/replaced", KEPT | OLD | EMPTY | TORN},
        {"a/removed", VANISHED | OLD},
        {"b/removed before a sync", VANISHED},
        {"b/copy", KEPT},
        {"c/source", KEPT | VANISHED},
    };
    unsigned seen[COUNT_OF(cases)] = {0};
    for (uint64_t seed = 0; seed < 300; seed++) {
        sim_disk *disk = sim_disk_new(seed);
        store *before = open_disk(disk);
        for (size_t i = 3; i <= 5; i++) OK(put_text(before, cases[i].path, "old", PUT_SYNC));
        for (size_t i = 0; i <= 3; i++)
            OK(put_text(before, cases[i].path, "contents", i == 1 ? PUT_SYNC : 0));
        OK(store_sync(before, &cases[2].path, 1, &test_err));
        for (size_t i = 4; i <= 5; i++) OK(store_remove(before, cases[i].path, &test_err));
        OK(put_text(before, "c/source", "contents", 0));
        OK(store_copy(before, "c/source", "b/copy", PUT_SYNC, &test_err));
        assert_int_equal(sim_count(disk, "a/").unsynced, 2);

        sim_lose_power(disk);
        FAILS(put_text(before, "late", "", 0), UPW_IO, "dead");
        store *after = open_disk(disk);
        assert_int_equal(sim_count(disk, "").unsynced, 0);
        for (size_t i = 0; i < COUNT_OF(cases); i++) seen[i] |= fate(after, cases[i].path);
        sim_disk_free(disk);
        store_unref(before);
        store_unref(after);
    }
    for (size_t i = 0; i < COUNT_OF(cases); i++) assert_int_equal(seen[i], cases[i].fates);
}

static void faults_strike_the_call_named(void **state) {
    (void)state;
    sim_disk *disk = sim_disk_new(1);
    store *s = open_disk(disk), *rival = open_disk(disk);
    sim_inject(s, SIM_FAIL, SIM_WRITES, 2);
    OK(put_text(s, "1", "a", 0));
    assert_true(object_exists(s, "1") && !sim_fault_fired(s));
    FAILS(put_text(s, "2", "a", 0), UPW_IO, "simulated");
    assert_true(!object_exists(s, "2") && sim_fault_fired(s));

    sim_inject(s, SIM_LOSE_REPLY, SIM_ANY, 1);
    assert_false(object_exists(s, "2"));
    FAILS(put_text(s, "2", "a", 0), UPW_OUTCOME_UNKNOWN, "reply");
    sim_inject(s, SIM_LOSE_REQUEST, SIM_ANY, 1);
    FAILS(put_text(s, "3", "a", 0), UPW_OUTCOME_UNKNOWN, "reply");
    assert_string_equal(listed_names(s, "").text, "1 2");
    assert_int_equal(sim_calls(s, SIM_PUT | SIM_LIST), 5);

    sim_set_capacity(disk, 3);
    FAILS(put_text(s, "3", "ab", 0), UPW_IO, "No space");
    OK(put_text(s, "3", "a", 0));
    assert_true(sim_flip_bit(disk, "3", 9) && holds_text(s, "3", "c"));

    bool acquired;
    OK(store_lock(s, 1, &acquired, &test_err));
    sim_inject(s, SIM_DIE, SIM_REMOVE, 1);
    FAILS(store_remove(s, "1", &test_err), UPW_IO, "simulated");
    OK(store_lock(rival, 1, &acquired, &test_err));
    assert_true(acquired && sim_is_dead(s) && !sim_is_dead(rival));
    sim_settle(disk);
    sim_inject(rival, SIM_POWER_LOSS, SIM_SYNC, 1);
    FAILS(store_sync(rival, (const char *[]){"1"}, 1, &test_err), UPW_IO, "simulated");
    assert_true(sim_is_dead(rival));
    assert_int_equal(sim_count(disk, "").bytes, 3);
    store_unref(s);
    store_unref(rival);
    sim_disk_free(disk);
}

static void get_there_first(void *rival, sim_call call, const char *path) {
    if (call == SIM_PUT) OK(put_text(rival, path, "rival", 0));
}

static void a_hook_can_stage_a_race(void **state) {
    (void)state;
    sim_disk *disk = sim_disk_new(1);
    store *s = open_disk(disk), *rival = open_disk(disk);
    sim_set_hook(s, get_there_first, rival);
    FAILS(put_text(s, "a", "ours", PUT_IF_ABSENT), UPW_EXISTS, "a");
    assert_true(holds_text(s, "a", "rival"));
    sim_kill(s);
    FAILS(put_text(s, "b", "ours", 0), UPW_IO, "dead");
    assert_false(object_exists(rival, "b"));
    store_unref(s);
    store_unref(rival);
    sim_disk_free(disk);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(power_loss_takes_only_what_was_not_synced),
        cmocka_unit_test(faults_strike_the_call_named),
        cmocka_unit_test(a_hook_can_stage_a_race),
    };
    return RUN_TESTS(tests, argc, argv);
}
