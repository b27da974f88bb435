/* Which versions clean-up keeps, and for how long, on a simulated clock. */
#include <stdio.h>

#include "gc/gc.h"
#include "lance/commit.h"
#include "lance/manifest_file.h"
#include "lance/publish.h"
#include "repair/verify.h"
#include "support/pairs.h"
#include "table/table.h"

#define MINUTE_NS (60 * NS_PER_SECOND)
#define DAY_NS (24 * 60 * MINUTE_NS)

static upw_status fail_on_damage(void *context, const char *path, const char *problem,
                                 bool rebuildable, upw_error *err) {
    (void)context;
    return rebuildable ? UPW_OK : FAIL(err, UPW_CORRUPT, "%s: %s", path, problem);
}

static void verify(pairs *p) {
    verify_totals totals;
    OK(verify_table(p->writer.store, &(verify_request){fail_on_damage}, &totals, &test_err));
}

static void clean_up_after(pairs *p, int64_t ns) {
    sim_advance(p->disk, ns);
    gc_params due = gc_default_params(&p->writer.table->res);
    OK(gc_collect(&p->writer.table->collector, &due, &test_err));
}

static void expect_versions(pairs *p, const char *wanted) {
    number_list versions;
    char text[256] = "", *to = text;
    OK(manifest_versions(p->writer.store, "", &versions, &test_err));
    assert_in_range(versions.count, 1, 40);
    for (size_t i = 0; i < versions.count; i++)
        to += sprintf(to, i ? " %d" : "%d", (int)versions.at[i]);
    mem_free(versions.at);
    assert_string_equal(text, wanted);
}

static void commit_as_upkeep(pairs *p, int64_t id, int64_t v) {
    OK(put_pair(p->writer.table, id, v));
    OK(upw_checkpoint(p->writer.table, &test_err));
}

static void commit_as_user(pairs *p, int64_t id, int64_t v) {
    OK(put_pair_with(p->writer.table, id, v, (upw_write_options){.use_lsm = UPW_LSM_BYPASS}, NULL));
}

/* Versions 1 and 5 are a user's, and 5 replaces 4. */
static void make_seven_versions(pairs *p) {
    for (int v = 2; v <= 7; v++) (v == 5 ? commit_as_user : commit_as_upkeep)(p, 1, v);
}

static void upkeep_goes_from_between_a_users_versions(void **state) {
    pairs *p = *state;
    make_seven_versions(p);
    clean_up_after(p, 4 * MINUTE_NS);
    expect_versions(p, "1 2 3 4 5 6 7");
    clean_up_after(p, 2 * MINUTE_NS);
    expect_versions(p, "1 4 5 7 8"); /* 8 is the barrier. */
    clean_up_after(p, 6 * DAY_NS);
    expect_versions(p, "1 4 5 8");
    verify(p);
    clean_up_after(p, 2 * DAY_NS);
    expect_versions(p, "8");
    assert_int_equal(sim_count(p->disk, "data/").objects, 1);
}

/* Version 4 is then the last that can be restored from before the user's call. */
static void what_a_call_found_stays_if_the_calls_version_is_damaged(void **state) {
    pairs *p = *state;
    make_seven_versions(p);
    store *st = p->writer.store;
    OK(store_put(st, manifest_find_path(st, "", 5).text, &(slice){(const uint8_t *)"x", 1}, 1,
                 PUT_SYNC, &test_err));
    clean_up_after(p, 6 * MINUTE_NS);
    bool kept;
    OK(store_exists(st, manifest_find_path(st, "", 4).text, &kept, &test_err));
    assert_true(kept);
}

static void a_handle_chooses_how_long_history_stays(void **state) {
    pairs *p = *state;
    make_seven_versions(p);
    OK(actor_close(&p->writer));
    upw_open_options options = {.manual_maintenance = true, .history_seconds = 30 * 24 * 3600};
    OK(actor_open(p->disk, options, &p->writer));
    clean_up_after(p, 29 * DAY_NS);
    expect_versions(p, "1 4 5 7 8");
    clean_up_after(p, 2 * DAY_NS);
    expect_versions(p, "8");
}

static void the_first_version_goes_without_a_barrier(void **state) {
    pairs *p = *state;
    commit_as_user(p, 1, 1);
    clean_up_after(p, 8 * DAY_NS);
    expect_versions(p, "2");
}

static void history_expires_under_steady_writes(void **state) {
    pairs *p = *state;
    for (int round = 0; round < 40; round++) {
        commit_as_upkeep(p, 1, round);
        clean_up_after(p, DAY_NS / 4);
        bool kept;
        OK(store_exists(p->writer.store, manifest_find_path(p->writer.store, "", 1).text, &kept,
                        &test_err));
        assert_int_equal(kept, round < 28);
    }
}

/* The last five passes span half an hour, so one of them may list the shard's manifests. */
static void a_long_history_costs_a_pass_nothing(void **state) {
    enum { LISTING_CALLS = 3 };
    pairs *p = *state;
    uint64_t calls[2] = {0};
    for (int half = 0; half < 2; half++) {
        for (int i = 0; i < 100; i++) commit_as_user(p, i % 5, i);
        for (int round = 0; round < 8; round++) {
            commit_as_upkeep(p, 9, round);
            commit_as_upkeep(p, 9, -round);
            uint64_t before = sim_calls(p->writer.store, SIM_ANY);
            clean_up_after(p, 6 * MINUTE_NS);
            if (round >= 3) calls[half] += sim_calls(p->writer.store, SIM_ANY) - before;
        }
    }
    assert_in_range(calls[1], 1, calls[0] + LISTING_CALLS);
    assert_in_range(sim_count(p->disk, "data/").objects, 200, 206);
    verify(p);
}

/* The short way to find a file's users must not be taken across a restore. */
static void a_restored_file_stays(void **state) {
    pairs *p = *state;
    for (int i = 0; i < 70; i++) commit_as_user(p, 1, i);
    for (int i = 0; i < 4; i++) commit_as_upkeep(p, 1, 100 + i);
    OK(upw_restore(p->writer.table, 73, NULL, 0, NULL, &test_err));
    for (int i = 0; i < 4; i++) commit_as_upkeep(p, 1, 200 + i);
    clean_up_after(p, 6 * MINUTE_NS);
    verify(p);
}

static void one_commit_with_a_wrong_clock_changes_nothing(void **state) {
    (void)state;
    for (int wrong = 2; wrong <= 6; wrong++) {
        for (int64_t sign = -1; sign <= 1; sign += 2) {
            pairs p;
            pairs_init(&p, NULL, 1);
            for (int v = 2; v <= 7; v++) {
                sim_shift_wall_clock(p.disk, v == wrong ? sign * 365 * DAY_NS : 0);
                (v == 5 ? commit_as_user : commit_as_upkeep)(&p, 1, v);
            }
            clean_up_after(&p, 6 * MINUTE_NS);
            expect_versions(&p, "1 4 5 7 8");
            clean_up_after(&p, 8 * DAY_NS);
            expect_versions(&p, "8");
            pairs_free(&p);
        }
    }
}

static void upkeep_goes_on_after_the_clock_is_set_back(void **state) {
    pairs *p = *state;
    sim_shift_wall_clock(p->disk, 365 * DAY_NS);
    make_seven_versions(p);
    OK(put_pair(p->writer.table, 2, 2));
    OK(upw_flush(p->writer.table, &test_err));
    OK(put_pair(p->writer.table, 3, 3));
    sim_shift_wall_clock(p->disk, 0);
    OK(pairs_restart(p));
    OK(put_pair(p->writer.table, 4, 4));
    OK(upw_maintain(p->writer.table, &test_err));
    sim_advance(p->disk, MINUTE_NS);
    OK(upw_maintain(p->writer.table, &test_err));
    expect_pairs_in(p->writer.table, UPW_TIERS_BASE, "1=7 2=2 3=3 4=4");
    clean_up_after(p, 6 * MINUTE_NS);
    expect_versions(p, "1 4 5 8 9");
    clean_up_after(p, 8 * DAY_NS);
    expect_versions(p, "9");
}

static void count_listings(void *context, sim_call call, const char *path) {
    *(unsigned *)context += call == SIM_LIST && strcmp(path, "_versions") == 0;
}

static void a_long_history_is_not_listed_to_open_or_commit(void **state) {
    pairs *p = *state;
    manifest *m, *next;
    OK(manifest_load_latest(p->writer.store, "", &m, &test_err));
    for (; m->version < 1030; m = next) {
        OK(commit_change(p->writer.store, sim_env(p->disk), "", m, &(change){CHANGE_CONFIG}, true,
                         &next, &test_err));
        manifest_unref(m);
    }
    manifest_unref(m);
    OK(pairs_restart(p));
    unsigned listings = 0;
    sim_set_hook(p->writer.store, count_listings, &listings);
    OK(manifest_load_latest(p->writer.store, "", &m, &test_err));
    manifest_unref(m);
    commit_as_user(p, 1, 1);
    for (int i = 0; i < 3; i++) commit_as_upkeep(p, 1, i);
    sim_set_hook(p->writer.store, NULL, NULL);
    assert_int_equal(listings, 0);

    /* A power loss may take the hint back to a version with a gap after it. */
    clean_up_after(p, 6 * MINUTE_NS);
    hint_write(p->writer.store, VERSION_HINT_PATH, 1031);
    OK(manifest_load_latest(p->writer.store, "", &m, &test_err));
    assert_int_equal(m->version, 1035);
    manifest_unref(m);
    assert_int_equal(sim_count(p->disk, GAPS_DIRECTORY).objects, 1);
    clean_up_after(p, 8 * DAY_NS);
    assert_int_equal(sim_count(p->disk, GAPS_DIRECTORY).objects, 0);
}

static void commit_and_clean_up(void *context, sim_call call, const char *path) {
    pairs *p = context;
    if (call != SIM_PUT || !strstr(path, ".manifest") || !strstr(path, "_versions/")) return;
    sim_set_hook(p->other.store, NULL, NULL);
    for (int i = 0; i < 3; i++) commit_as_upkeep(p, 1, i);
    clean_up_after(p, 6 * MINUTE_NS);
}

static void a_stalled_commit_does_not_succeed_in_the_gap_after_a_kept_version(void **state) {
    pairs *p = *state;
    upw_table *stalled = pairs_open_other(p, (upw_open_options){0});
    sim_set_hook(p->other.store, commit_and_clean_up, p);
    upw_column_change rename = {sizeof rename, .rename = "w"};
    FAILS(upw_alter_column(stalled, "v", &rename, &test_err), UPW_OUTCOME_UNKNOWN, "version 2");
    OK(upw_gc(p->writer.table, NULL, NULL, &test_err));
    expect_versions(p, "1 4 5");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        WITH_PAIRS(upkeep_goes_from_between_a_users_versions),
        WITH_PAIRS(what_a_call_found_stays_if_the_calls_version_is_damaged),
        WITH_PAIRS(a_handle_chooses_how_long_history_stays),
        WITH_PAIRS(the_first_version_goes_without_a_barrier),
        WITH_PAIRS(history_expires_under_steady_writes),
        WITH_PAIRS(a_long_history_costs_a_pass_nothing),
        WITH_PAIRS(a_long_history_is_not_listed_to_open_or_commit),
        WITH_PAIRS(a_restored_file_stays),
        cmocka_unit_test(one_commit_with_a_wrong_clock_changes_nothing),
        WITH_PAIRS(upkeep_goes_on_after_the_clock_is_set_back),
        WITH_PAIRS(a_stalled_commit_does_not_succeed_in_the_gap_after_a_kept_version),
    };
    return RUN_TESTS(tests, argc, argv);
}
