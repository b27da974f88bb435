#include "lance/shard_manifest.h"
#include "support/objects.h"
#include "support/rivals.h"
#include "wal/files.h"

static const shard_address shard = {{"_mem_wal"}, {{0xab, 1}}};

static shard_manifest latest(store *s) {
    shard_manifest m;
    OK(shard_manifest_load_latest(s, shard, &m, &test_err));
    return m;
}

static uint64_t latest_version(store *s) {
    shard_manifest m = latest(s);
    uint64_t version = m.version;
    shard_manifest_free(&m);
    return version;
}

static upw_status flush(store *s, env *e, shard_manifest *m) {
    sstable_info table = {m->next_generation, generation_name_new(e, m->next_generation), 1, 2, 3};
    TRY(VEC_PUSH(m->sstables, table, &test_err));
    m->next_generation++;
    m->replay_after += 5;
    return shard_manifest_publish(s, e, m, true, &test_err);
}

static void names_are_lances(void **state) {
    rivals *r = *state;
    assert_string_equal(wal_entry_path(shard, 6).text,
                        "_mem_wal/ab010000-0000-0000-0000-000000000000/wal/0110000000000000"
                        "000000000000000000000000000000000000000000000000.arrow");
    const uint64_t positions[] = {1, 2, 9, UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(positions); i++)
        OK(put_text(r->ours, wal_entry_path(shard, positions[i]).text, "", 0));
    OK(put_text(r->ours, store_join("", "%s#1", wal_entry_path(shard, 3).text).text, "", 0));
    OK(put_text(r->ours, "_mem_wal/stray/file", "", 0));
    number_list found;
    OK(wal_positions(r->ours, shard, &found, &test_err));
    assert_int_equal(found.count, COUNT_OF(positions));
    assert_memory_equal(found.at, positions, sizeof positions);
    mem_free(found.at);
    shard_list shards;
    OK(list_shards(r->ours, shard.directory, &shards, &test_err));
    assert_true(shards.count == 1 && lance_uuid_equal(shards.at[0].id, shard.id));
    mem_free(shards.at);

    uint64_t generation;
    assert_true(generation_name_parse(generation_name_new(r->env, 42).text, &generation));
    assert_int_equal(generation, 42);
    assert_false(generation_name_parse("0123abcd_gen_", &generation));
    assert_false(generation_name_parse("0123abcd_gen_99999999999999999999", &generation));
    assert_false(generation_name_parse("manifest", &generation));
}

static void the_latest_is_found_whatever_the_hint(void **state) {
    rivals *r = *state;
    shard_manifest m = latest(r->ours);
    assert_true(m.version == 0 && m.next_generation == 1);
    for (int i = 0; i < 40; i++) OK(flush(r->ours, r->env, &m));
    store_path hint = store_join(shard_directory(shard).text, "manifest/version_hint.json");
    assert_true(holds_text(r->ours, hint.text, "{\"version\":40}"));
    assert_true(latest_version(r->theirs) == 40 && sim_calls(r->theirs, SIM_LIST) == 0);

    for (uint64_t v = 1; v < 10; v++)
        OK(store_remove(r->ours, shard_manifest_path(shard, v).text, &test_err));
    const char *const hints[] = {"",
                                 "{\"version\":",
                                 "5",
                                 "9",
                                 "10",
                                 "38",
                                 "41",
                                 "18446744073709551615",
                                 "99999999999999999999999"};
    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        OK(put_text(r->ours, hint.text, hints[i], 0));
        assert_int_equal(latest_version(r->theirs), 40);
    }
    shard_manifest seen = latest(r->theirs);
    assert_int_equal(seen.sstables.count, 40);
    assert_memory_equal(seen.sstables.at, m.sstables.at, 40 * sizeof *m.sstables.at);
    shard_manifest_free(&seen);
    shard_manifest_free(&m);
}

static void two_identical_claims_are_told_apart(void **state) {
    rivals *r = *state;
    shard_manifest ours = latest(r->ours), theirs = latest(r->theirs);
    ours.writer_epoch = theirs.writer_epoch = 1;
    sim_inject(r->theirs, SIM_LOSE_REPLY, SIM_PUT, 1);
    OK(shard_manifest_publish(r->theirs, r->env, &theirs, true, &test_err));
    sim_inject(r->ours, SIM_LOSE_REPLY, SIM_PUT, 1);
    FAILS(shard_manifest_publish(r->ours, r->env, &ours, true, &test_err), UPW_CONFLICT, "another");
    bool changed;
    OK(shard_manifest_probe(r->ours, shard, ours.version, &changed, &test_err));
    assert_true(changed);
    OK(shard_manifest_probe(r->ours, shard, theirs.version, &changed, &test_err));
    assert_false(changed);
    shard_manifest_free(&ours);
    shard_manifest_free(&theirs);
}

static void a_hint_at_a_permanent_version_before_a_gap_is_not_believed(void **state) {
    rivals *r = *state;
    shard_manifest m = latest(r->ours);
    m.sharing = (shard_sharing){m.writer_epoch = 1, 1};
    for (int i = 0; i < 40; i++) OK(flush(r->ours, r->env, &m));
    OK(put_text(r->ours, shard_pruned_path(shard).text, "{\"version\":24}", 0));
    for (uint64_t v = 2; v <= 24; v++)
        OK(store_remove(r->ours, shard_manifest_path(shard, v).text, &test_err));
    OK(put_text(r->ours, shard_hint_path(shard).text, "{\"version\":1}", 0));
    assert_int_equal(latest_version(r->theirs), 40);
    shard_manifest_free(&m);
    OK(shard_manifest_load_before(r->ours, shard, 25, &m, &test_err));
    assert_int_equal(m.version, 1);
    shard_manifest_free(&m);
}

typedef struct long_sleep {
    rivals *rivals;
    uint64_t calls_left;
} long_sleep;

/* The others get to version 40, and prune all that they may. */
static void others_go_on(rivals *r) {
    shard_manifest m = latest(r->theirs);
    while (m.version < 40) OK(flush(r->theirs, r->env, &m));
    shard_manifest_free(&m);
    r->env->sleep_ns(r->env, SHARD_MANIFEST_KEPT_NS);
    for (uint64_t v = 2; v <= 24; v++)
        OK(store_remove(r->theirs, shard_manifest_path(shard, v).text, &test_err));
}

static void sleep_before_a_call(void *context, sim_call call, const char *path) {
    long_sleep *s = context;
    /* The hint's own put cannot be made conditional. Clean-up mends what a sleep there does. */
    if (call == SIM_PUT && strstr(path, "version_hint")) return;
    if (s->calls_left && !--s->calls_left) others_go_on(s->rivals);
}

static void a_publisher_that_sleeps_through_pruning_is_not_deceived(void **state) {
    (void)state;
    unsigned conflicts = 0, doubts = 0;
    for (uint64_t n = 1, slept = true; slept; n++) {
        rivals r = rivals_new(n);
        shard_manifest m = latest(r.ours);
        for (int i = 0; i < 3; i++) OK(flush(r.ours, r.env, &m));
        long_sleep s = {&r, n};
        sim_set_hook(r.ours, sleep_before_a_call, &s);
        upw_status rc = flush(r.ours, r.env, &m);
        slept = !s.calls_left;
        conflicts += rc == UPW_CONFLICT;
        doubts += rc == UPW_OUTCOME_UNKNOWN;
        assert_int_equal(rc == UPW_OK, !slept);
        assert_true(holds_text(r.theirs, shard_hint_path(shard).text,
                               slept ? "{\"version\":40}" : "{\"version\":4}"));
        shard_manifest_free(&m);
        rivals_free(&r);
    }
    assert_true(conflicts && doubts);
}

static void power_loss_leaves_no_gap_below_a_synced_version(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 100; seed++) {
        rivals r = rivals_new(seed);
        shard_manifest m = latest(r.theirs);
        OK(flush(r.theirs, r.env, &m));
        sim_settle(r.disk);
        sim_inject(r.theirs, SIM_DIE, SIM_PUT, 1);
        FAILS(flush(r.theirs, r.env, &m), UPW_OUTCOME_UNKNOWN, "may or may not");
        shard_manifest_free(&m);
        m = latest(r.ours);
        OK(flush(r.ours, r.env, &m));
        rivals_reboot(&r);
        assert_int_equal(latest_version(r.ours), m.version);
        shard_manifest_free(&m);
        rivals_free(&r);
    }
}

static upw_status load_undamaged(void *context) {
    shard_manifest m;
    TRY(shard_manifest_load_latest(context, shard, &m, &test_err));
    assert_true(m.ours && m.sstables.count == 2 && m.replay_after == 10);
    shard_manifest_free(&m);
    return UPW_OK;
}

static void damage_and_nonsense_are_refused(void **state) {
    rivals *r = *state;
    shard_manifest m = latest(r->ours);
    for (int i = 0; i < 2; i++) OK(flush(r->ours, r->env, &m));
    damage_every_byte(r->ours, shard_manifest_path(shard, 2).text, load_undamaged, r->ours);
    m.next_generation = 2;
    FAILS(flush(r->ours, r->env, &m), UPW_INVALID, "out of sequence");
    m.sstables.at[0].directory = (generation_name){"wal"};
    FAILS(flush(r->ours, r->env, &m), UPW_INVALID, "cannot be the directory");
    shard_manifest_free(&m);
}

static upw_status load_copy_and_publish(void *context) {
    rivals *r = context;
    shard_manifest m, copy = {0};
    upw_status rc;
    CHECK(shard_manifest_load_latest(r->ours, shard, &m, &test_err));
    CHECK(shard_manifest_copy(&m, &copy, &test_err));
    CHECK(flush(r->ours, r->env, &copy));
    assert_true(copy.version == m.version + 1 && copy.sstables.count == m.sstables.count + 1);
done:
    shard_manifest_free(&m);
    shard_manifest_free(&copy);
    return rc;
}

static void allocations_may_fail(void **state) {
    sweep_allocations(load_copy_and_publish, *state);
    sweep_allocations(load_copy_and_publish, *state);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        WITH_RIVALS(names_are_lances),
        WITH_RIVALS(the_latest_is_found_whatever_the_hint),
        WITH_RIVALS(two_identical_claims_are_told_apart),
        WITH_RIVALS(a_hint_at_a_permanent_version_before_a_gap_is_not_believed),
        cmocka_unit_test(a_publisher_that_sleeps_through_pruning_is_not_deceived),
        cmocka_unit_test(power_loss_leaves_no_gap_below_a_synced_version),
        WITH_RIVALS(damage_and_nonsense_are_refused),
        WITH_RIVALS(allocations_may_fail),
    };
    return RUN_TESTS(tests, argc, argv);
}
