/* Clean-up, verification and statistics under faults, rivals and a simulated clock. */
#include "repair/verify.h"
#include "support/pairs.h"

#define ROWS "1=11 3=30 4=40"
#define MINUTE_NS (60 * NS_PER_SECOND)

static upw_status fail_on_damage(void *context, const char *path, const char *problem,
                                 bool rebuildable, upw_error *err) {
    (void)context;
    return rebuildable ? UPW_OK : FAIL(err, UPW_CORRUPT, "%s: %s", path, problem);
}

static upw_status verify(store *st) {
    verify_totals totals;
    return verify_table(st, &(verify_request){fail_on_damage}, &totals, &test_err);
}

/* ROWS, in every tier, and garbage of every kind. */
static void litter(pairs *p, uint64_t seed) {
    pairs_init(p, NULL, seed);
    upw_table *t = p->writer.table;
    OK(put_pair(t, 1, 10));
    OK(put_pair(t, 2, 20));
    OK(upw_checkpoint(t, &test_err));
    OK(put_pair(t, 1, 11));
    OK(upw_checkpoint(t, &test_err));
    OK(delete_pair(t, 2));
    OK(pairs_restart(p));
    t = p->writer.table;
    OK(upw_optimize(t, &test_err));
    OK(put_pair(t, 3, 30));
    OK(pairs_restart(p));
    OK(upw_flush(p->writer.table, &test_err));
    OK(put_pair(p->writer.table, 4, 40));
}

static void a_fault_at_any_call_leaves_every_remaining_version_whole(void **state) {
    (void)state;
    const sim_fault faults[] = {SIM_FAIL, SIM_POWER_LOSS};
    for (size_t f = 0; f < COUNT_OF(faults); f++) {
        bool fired = true;
        for (uint64_t n = 1; fired; n++) {
            pairs p;
            litter(&p, test_setting("UPWELL_SEED", 1) + n);
            sim_inject(p.writer.store, faults[f], SIM_ANY, n);
            upw_status rc = collect_all_garbage(p.writer.table, &test_err);
            fired = sim_fault_fired(p.writer.store);
            assert_true(rc == UPW_OK || fired);
            OK(pairs_restart(&p));
            expect_pairs(p.writer.table, ROWS);
            OK(verify(p.writer.store));
            sim_advance(p.disk, 61 * MINUTE_NS);
            OK(collect_all_garbage(p.writer.table, &test_err));
            assert_int_equal(sim_count(p.disk, "data/").objects, 1);
            pairs_free(&p);
        }
    }
}

typedef struct interruption {
    pairs *pairs;
    uint64_t calls_left;
} interruption;

static void work_meanwhile(void *context, sim_call call, const char *path) {
    (void)call, (void)path;
    interruption *i = context;
    if (--i->calls_left) return;
    upw_table *writer = i->pairs->writer.table;
    OK(put_pair(writer, 5, 50));
    OK(upw_optimize(writer, &test_err));
    OK(collect_all_garbage(writer, &test_err));
}

static void a_rival_may_commit_and_clean_up_at_any_moment(void **state) {
    (void)state;
    for (int verifying = 0; verifying < 2; verifying++) {
        bool fired = true;
        for (uint64_t n = 1; fired; n++) {
            pairs p;
            litter(&p, n);
            upw_table *other = pairs_open_other(&p, (upw_open_options){0});
            interruption i = {&p, n};
            sim_set_hook(p.other.store, work_meanwhile, &i);
            OK(verifying ? verify(p.other.store) : collect_all_garbage(other, &test_err));
            sim_set_hook(p.other.store, NULL, NULL);
            fired = i.calls_left == 0 || i.calls_left > n;
            OK(pairs_restart(&p));
            expect_pairs(p.writer.table, fired ? ROWS " 5=50" : ROWS);
            OK(verify(p.writer.store));
            pairs_free(&p);
        }
    }
}

static void unattended_overwrites_keep_the_files_level(void **state) {
    pairs *p = *state;
    const char *const places[] = {"_versions/", "data/", "_deletions/", "_upwell/"};
    uint64_t idle_calls[2];
    for (int round = 0; round < 60; round++) {
        OK(put_pair(p->writer.table, round % 3, round));
        OK(upw_checkpoint(p->writer.table, &test_err));
        sim_advance(p->disk, MINUTE_NS);
        OK(upw_maintain(p->writer.table, &test_err));
        for (size_t i = 0; i < COUNT_OF(places); i++)
            assert_in_range(sim_count(p->disk, places[i]).objects, 0, 16);
        if (round % 30 != 29) continue;
        uint64_t before = sim_calls(p->writer.store, SIM_ANY);
        OK(upw_maintain(p->writer.table, &test_err));
        idle_calls[round / 30] = sim_calls(p->writer.store, SIM_ANY) - before;
    }
    assert_true(sim_count(p->disk, "_versions/").objects > 4); /* Five minutes' worth stay. */
    assert_true(idle_calls[1] <= idle_calls[0]);
    assert_in_range(idle_calls[1], 1, 30);
    expect_pairs(p->writer.table, "0=57 1=58 2=59");
}

/* Gives the files that a clean-up leaves while another handle's cursor is open. */
static uint64_t read_across_a_clean_up(pairs *p) {
    upw_table *t = p->writer.table;
    OK(put_pair(t, 1, 10));
    OK(upw_checkpoint(t, &test_err));
    OK(put_pair(t, 2, 20));
    OK(upw_flush(t, &test_err));
    upw_cursor *cursor;
    OK(upw_run(p->other.table, NULL, &cursor, &test_err));
    OK(actor_close(&p->other));
    OK(put_pair(t, 1, 11));
    OK(put_pair(t, 2, 21));
    OK(upw_optimize(t, &test_err));
    OK(collect_all_garbage(t, &test_err));
    uint64_t left = sim_count(p->disk, "").objects;

    upw_batch *rows;
    OK(upw_cursor_collect(cursor, &rows, &test_err));
    assert_int_equal(upw_batch_rows(rows), 2);
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(upw_array_value(upw_batch_column(rows, 1), i).as.integer, 10 * (i + 1));
    upw_batch_free(rows);
    upw_cursor_free(cursor);
    return left;
}

static void a_cursor_outlives_local_files(void **state) {
    pairs *p = *state;
    pairs_open_other(p, (upw_open_options){.read_only = true});
    uint64_t left = read_across_a_clean_up(p);
    assert_int_equal(sim_count(p->disk, "data/").objects, 1);
    OK(collect_all_garbage(p->writer.table, &test_err));
    assert_int_equal(sim_count(p->disk, "").objects, left);
}

static void a_cursor_keeps_remote_files(void **state) {
    static store_traffic traffic;
    pairs *p = *state;
    pairs_open_other(p, (upw_open_options){.read_only = true});
    p->other.store->traffic = &traffic;
    uint64_t left = read_across_a_clean_up(p), fresh = sim_count(p->disk, "_mem_wal/").objects;
    assert_int_equal(sim_count(p->disk, "data/").objects, 2);
    OK(collect_all_garbage(p->writer.table, &test_err));
    assert_int_equal(sim_count(p->disk, "data/").objects, 1);
    assert_true(sim_count(p->disk, "_mem_wal/").objects < fresh);
    assert_true(sim_count(p->disk, "").objects < left);
}

static upw_status report_on(void *context) {
    actor a;
    char *stats = NULL, *garbage = NULL;
    upw_gc_options options = {sizeof options, .retention_seconds = -1, .dry_run = true};
    TRY(actor_open(context, (upw_open_options){.read_only = true}, &a));
    upw_status rc;
    CHECK(upw_stats(a.table, &stats, &test_err));
    assert_non_null(strstr(stats, "\"rows\":3,"));
    CHECK(upw_gc(a.table, &options, &garbage, &test_err));
    assert_non_null(strstr(garbage, "\"kind\":\"generation\""));
    rc = verify(a.store);
done:
    upw_free(stats);
    upw_free(garbage);
    actor_close(&a);
    return rc;
}

static void reports_survive_failed_allocations(void **state) {
    (void)state;
    pairs p;
    litter(&p, 1);
    sweep_allocations(report_on, p.disk);
    pairs_free(&p);
}

static void a_read_only_handle_removes_nothing(void **state) {
    upw_table *reader = pairs_open_other(*state, (upw_open_options){.read_only = true});
    FAILS(collect_all_garbage(reader, &test_err), UPW_INVALID, "read");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fault_at_any_call_leaves_every_remaining_version_whole),
        cmocka_unit_test(a_rival_may_commit_and_clean_up_at_any_moment),
        WITH_PAIRS(unattended_overwrites_keep_the_files_level),
        WITH_PAIRS(a_cursor_outlives_local_files),
        WITH_PAIRS(a_cursor_keeps_remote_files),
        cmocka_unit_test(reports_survive_failed_allocations),
        WITH_PAIRS(a_read_only_handle_removes_nothing),
    };
    return RUN_TESTS(tests, argc, argv);
}
