/* Every file of a table harmed in every way, and a repair cut short at every step. UPWELL_ROUNDS
 * repeats the first at other offsets, and with several files at once. */
#include <stdlib.h>

#include "lance/shard_manifest.h"
#include "support/wreck.h"
#include "wal/files.h"

/* Each write has a value of its own, which tells the ids that it may be found under. */
static const struct {
    int first, count;
} writes[] = {{0, 100}, {20, 10}, {25, 10}, {90, 20}, {28, 3}, {29, 4}, {95, 2}, {0, 2}, {1, 30}};

static void write_number(upw_table *t, int n) {
    put_range(t, writes[n].first, writes[n].count, n);
}

/* Has a base of three fragments with deletions, an earlier version with its SSTable, two SSTables,
 * and WAL entries of two writers. The last entry changes nothing, since no sign is left if a WAL
 * has lost its end. */
static void build(pairs *p, contents *out) {
    pairs_init(p, NULL, 1);
    upw_table *t = p->writer.table;
    write_number(t, 0);
    OK(upw_checkpoint(t, &test_err));
    write_number(t, 1);
    OK(delete_pair(t, 50));
    OK(upw_checkpoint(t, &test_err));
    sim_advance(p->disk, NS_PER_SECOND);
    OK(collect_all_garbage(t, &test_err));
    write_number(t, 2);
    OK(upw_checkpoint(t, &test_err));
    for (int n = 3; n < 7; n++) {
        write_number(t, n);
        OK(delete_pair(t, 60 + n));
        if (n % 2) OK(upw_flush(t, &test_err));
    }
    OK(pairs_restart(p));
    write_number(p->writer.table, 7);
    write_number(p->writer.table, 8);
    OK(pairs_restart(p));
    OK(delete_pair(p->writer.table, MAX_IDS - 1));
    read_contents(p->writer.table, out);
    actor_kill(&p->writer);
    sim_settle(p->disk);
}

static const json_t *lost_key(const json_t *repair, int64_t id) {
    const json_t *keys = json_object_get(repair, "lost_keys");
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const json_t *lost = json_array_get(keys, i);
        if (json_integer_value(json_object_get(json_object_get(lost, "key"), "id")) == id)
            return lost;
    }
    return NULL;
}

/* Whether the entry of a report tells that this key may now have that value. */
static bool explains(const json_t *repair, int64_t id, int64_t now) {
    const json_t *lost = lost_key(repair, id), *count = json_object_get(repair, "lost_rows");
    if (json_flag(repair, "lossless")) return false;
    if (lost && json_flag(lost, "older_row_returns") == (now != NO_VALUE)) return true;
    bool unnamed = json_is_null(count) || (size_t)json_integer_value(count) >
                                              json_array_size(json_object_get(repair, "lost_keys"));
    bool vague = unnamed || strstr(json_string_value(json_object_get(repair, "path")), "/wal/");
    if (now == NO_VALUE) return vague;
    return json_flag(repair, "old_rows_may_return") && (vague || !json_integer_value(count));
}

static void expect_explained(const contents *before, const contents *after, const json_t *report) {
    const json_t *repairs = json_object_get(report, "repairs");
    for (int64_t id = 0; id < MAX_IDS; id++) {
        int64_t now = after->of[id];
        bool explained = now == before->of[id];
        if (explained) continue;
        if (now != NO_VALUE) {
            assert_in_range(now, 0, COUNT_OF(writes) - 1);
            assert_in_range(id, writes[now].first, writes[now].first + writes[now].count - 1);
        }
        for (size_t i = 0; i < json_array_size(repairs); i++)
            explained |= explains(json_array_get(repairs, i), id, now);
        if (!explained)
            fail_msg("id %d went from %d to %d, and the report is %s", (int)id, (int)before->of[id],
                     (int)now, json_dumps(report, JSON_INDENT(1)));
    }
}

/* The table takes writes and maintenance as if nothing had happened. */
static void expect_working(pairs *p, contents *now) {
    contents later;
    OK(put_pair(p->writer.table, 200, 1));
    now->of[200] = 1;
    OK(upw_optimize(p->writer.table, &test_err));
    OK(collect_all_garbage(p->writer.table, &test_err));
    read_contents(p->writer.table, &later);
    assert_memory_equal(&later, now, sizeof later);
}

static void files_of(pairs *p, path_list *out) {
    OK(sim_open(p->disk, &p->other.store, &test_err));
    list_files(p->other.store, "", out);
    OK(actor_close(&p->other));
}

static void whatever_is_harmed_the_report_explains_every_difference(void **state) {
    (void)state;
    pairs p;
    contents before, after;
    path_list files = {0};
    build(&p, &before);
    files_of(&p, &files);
    pairs_free(&p);
    uint64_t rounds = test_setting("UPWELL_ROUNDS", 1), lossy = 0, lossless = 0;
    for (uint64_t n = test_setting("UPWELL_SEED", 0); n < rounds * files.count * HARMS; n++) {
        uint64_t seed = n, further = n / (files.count * HARMS) % 3;
        const char *path = files.at[n / HARMS % files.count].text;
        if (test_setting("UPWELL_TRACE", 0)) print_message("%d %s\n", (int)n, path);
        build(&p, &before);
        harm_file(p.disk, path, n % HARMS, (int64_t)random_below(&seed, INT64_MAX));
        for (size_t i = 0, other = n / HARMS; i < further; i++) {
            other += 1 + random_below(&seed, files.count / 2 - 1);
            harm_file(p.disk, files.at[other % files.count].text, random_below(&seed, HARMS),
                      (int64_t)random_below(&seed, INT64_MAX));
        }
        json_t *report = expect_repair(p.disk);
        OK(pairs_restart(&p));
        read_contents(p.writer.table, &after);
        expect_explained(&before, &after, report);
        if (n % HARMS == HARM_FLIP && !further) assert_memory_equal(&after, &before, sizeof after);
        if (json_array_size(json_object_get(report, "repairs"))) {
            ++*(json_flag(report, "lossless") ? &lossless : &lossy);
            expect_working(&p, &after);
        }
        json_decref(report);
        pairs_free(&p);
    }
    assert_true(lossy > 10 && lossless > 10);
    mem_free(files.at);
}

static void build_and_wreck(pairs *p, contents *before) {
    build(p, before);
    shard_address shard = ONLY_SHARD;
    shard_manifest m;
    OK(sim_open(p->disk, &p->other.store, &test_err));
    OK(shard_manifest_load_latest(p->other.store, shard, &m, &test_err));
    path_list data = {0};
    list_files(p->other.store, "data", &data);
    OK(actor_close(&p->other));
    for (size_t i = 0; i < 2; i++) harm_file(p->disk, data.at[i].text, HARM_REMOVE, 0);
    harm_file(p->disk, shard_manifest_path(shard, m.version).text, HARM_TRUNCATE, 9);
    harm_file(p->disk, find_file(p->disk, "_gen_4/", "_versions", 0).text, HARM_TRUNCATE, 9);
    harm_file(p->disk, wal_entry_path(shard, m.replay_after + 1).text, HARM_TRUNCATE, 9);
    harm_file(p->disk, find_file(p->disk, "_versions/", "", 0).text, HARM_TRUNCATE, 9);
    mem_free(data.at);
    shard_manifest_free(&m);
}

/* Says whether the fault struck. The repair is then run again, and must end as `wanted`. */
static bool repair_through(sim_fault fault, unsigned calls, uint64_t n, const contents *wanted) {
    pairs p;
    contents before, after;
    json_t *report = NULL;
    store *st;
    build_and_wreck(&p, &before);
    OK(sim_open(p.disk, &st, &test_err));
    sim_inject(st, fault, calls, n);
    upw_status rc = try_repair(p.disk, st, (repair_request){0}, &report);
    bool fired = sim_fault_fired(st);
    store_unref(st);
    OK(sim_open(p.disk, &st, &test_err));
    if (rc != UPW_OK) OK(try_repair(p.disk, st, (repair_request){0}, &report));
    if (!json_array_size(json_object_get(report, "repairs"))) { /* Only its return was cut off. */
        buffer *stored;
        OK(store_get(st, "_upwell/set-aside/repair-1/report.json", &stored, &test_err));
        json_decref(report);
        report = json_loadb((const char *)stored->data, stored->size, 0, NULL);
        buffer_unref(stored);
    }
    store_unref(st);
    assert_int_equal(count_damage(p.disk), 0);
    OK(pairs_restart(&p));
    read_contents(p.writer.table, &after);
    assert_memory_equal(&after, wanted, sizeof after);
    expect_explained(&before, &after, report);
    json_decref(report);
    pairs_free(&p);
    return fired;
}

static void repair_undisturbed(contents *out) {
    pairs p;
    contents before;
    build_and_wreck(&p, &before);
    json_decref(expect_repair(p.disk));
    OK(pairs_restart(&p));
    read_contents(p.writer.table, out);
    assert_memory_not_equal(out, &before, sizeof before);
    pairs_free(&p);
}

static void a_repair_that_is_cut_short_is_taken_up_again(void **state) {
    (void)state;
    contents wanted;
    repair_undisturbed(&wanted);
    uint64_t n = 1, stride = test_setting("UPWELL_STRIDE", 23);
    while (repair_through(SIM_POWER_LOSS, SIM_WRITES, n, &wanted)) n += (stride + 11) / 12;
    assert_true(n > 30);
    /* A read that fails is no reason to give up what it would have read. */
    for (n = 1; repair_through(SIM_FAIL, SIM_ANY, n, &wanted);) n += stride;
}

static uint64_t allocations_left;

static void *allocate_but_one(size_t size) {
    return --allocations_left ? malloc(size) : NULL;
}

static void *reallocate_but_one(void *memory, size_t size) {
    return --allocations_left ? realloc(memory, size) : NULL;
}

static void a_lack_of_memory_is_not_taken_for_damage(void **state) {
    (void)state;
    pairs p;
    contents before;
    json_t *wanted, *report;
    const repair_request rehearsal = {.dry_run = true};
    build_and_wreck(&p, &before);
    OK(sim_open(p.disk, &p.other.store, &test_err));
    OK(try_repair(p.disk, p.other.store, rehearsal, &wanted));
    for (uint64_t n = 1, struck = true; struck; n += test_setting("UPWELL_STRIDE", 97)) {
        allocations_left = n;
        upw_set_allocator(&(upw_allocator){allocate_but_one, reallocate_but_one, free});
        upw_status rc = try_repair(p.disk, p.other.store, rehearsal, &report);
        upw_set_allocator(NULL);
        struck = !allocations_left || allocations_left > n;
        if (rc == UPW_NO_MEMORY) continue;
        OK(rc);
        assert_true(json_equal(report, wanted));
        json_decref(report);
    }
    json_decref(wanted);
    pairs_free(&p);
}

typedef struct rival {
    pairs *pairs;
    uint64_t calls_left;
} rival;

static void write_at_that_call(void *context, sim_call call, const char *path) {
    (void)call, (void)path;
    rival *r = context;
    if (--r->calls_left) return;
    OK(put_pair(r->pairs->writer.table, 300, 1));
    OK(upw_flush(r->pairs->writer.table, &test_err));
    OK(put_pair(r->pairs->writer.table, 301, 1));
}

static void a_writer_that_takes_no_lock_loses_no_write(void **state) {
    (void)state;
    bool struck = true;
    for (uint64_t n = 1; struck; n += test_setting("UPWELL_STRIDE", 23)) {
        pairs p;
        contents before, after;
        json_t *report;
        build(&p, &before);
        OK(pairs_restart(&p));
        OK(put_pair(p.writer.table, 299, 1));
        harm_file(p.disk, find_file(p.disk, "_gen_4/", "page_data", 0).text, HARM_REMOVE, 0);
        rival r = {&p, n};
        OK(sim_open(p.disk, &p.other.store, &test_err));
        sim_set_hook(p.other.store, write_at_that_call, &r);
        OK(try_repair(p.disk, p.other.store, (repair_request){.takeover = true}, &report));
        assert_true(json_flag(report, "lossless"));
        struck = sim_calls(p.other.store, SIM_ANY) >= n;
        before.of[299] = 1;
        if (struck) before.of[300] = before.of[301] = 1;
        assert_int_equal(count_damage(p.disk), 0);
        OK(pairs_restart(&p));
        read_contents(p.writer.table, &after);
        assert_memory_equal(&after, &before, sizeof after);
        json_decref(report);
        pairs_free(&p);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whatever_is_harmed_the_report_explains_every_difference),
        cmocka_unit_test(a_repair_that_is_cut_short_is_taken_up_again),
        cmocka_unit_test(a_lack_of_memory_is_not_taken_for_damage),
        cmocka_unit_test(a_writer_that_takes_no_lock_loses_no_write),
    };
    return RUN_TESTS(tests, argc, argv);
}
