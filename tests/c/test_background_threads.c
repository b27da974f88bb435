/* What a table does unasked. The clock is simulated; only the threads' naps are real. */
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "support/pairs.h"

#define MINUTE_NS (60 * NS_PER_SECOND)

typedef struct scene {
    pairs *pairs;
    const char *failing; /* The words that failures must have in the log. */
    _Atomic(const char *) refused_prefix;
    atomic_uint failures, recoveries, surprises;
} scene;

static void listen(void *context, upw_log_level level, const char *message) {
    scene *s = context;
    if (level == UPW_LOG_ERROR && s->failing && strstr(message, s->failing))
        s->failures++;
    else if (level == UPW_LOG_INFO)
        s->recoveries += strstr(message, "works again") != NULL;
    else
        s->surprises++;
}

static upw_table *open_unattended(scene *s) {
    OK(actor_close(&s->pairs->writer));
    upw_open_options options = {.log = listen, .log_context = s};
    OK(actor_open(s->pairs->disk, options, &s->pairs->writer));
    return s->pairs->writer.table;
}

static bool stats_say(upw_table *t, const char *words) {
    char *stats;
    OK(upw_stats(t, &stats, &test_err));
    bool found = strstr(stats, words);
    upw_free(stats);
    return found;
}

static uint64_t base_rows(upw_table *t) {
    uint64_t rows;
    OK(upw_count(t, &(upw_query){sizeof(upw_query), UPW_TIERS_BASE}, &rows, &test_err));
    return rows;
}

static uint64_t versions(const pairs *p) {
    return sim_count(p->disk, "_versions/1").objects;
}

static void pile_up_versions(pairs *p) {
    for (int i = 0; i < 3; i++) {
        OK(put_pair(p->writer.table, 1, i));
        OK(upw_checkpoint(p->writer.table, &test_err));
    }
    assert_true(versions(p) > 3);
}

static void a_flush_that_fails_is_told_of_and_tried_again(void **state) {
    scene s = {*state, "background flush failed"};
    pairs *p = s.pairs;
    upw_table *t = open_unattended(&s);
    OK(put_pair(t, 1, 10));
    sim_set_capacity(p->disk, 0);
    sim_advance(p->disk, MINUTE_NS);
    EVENTUALLY(s.failures >= 3);
    assert_true(stats_say(t, "\"background_error\":\"background flush failed"));
    expect_pairs(t, "1=10");

    sim_set_capacity(p->disk, UINT64_MAX);
    EVENTUALLY(s.recoveries == 1 && stats_say(t, "\"background_error\":null"));
    sim_advance(p->disk, MINUTE_NS);
    EVENTUALLY(base_rows(t) == 1);
    OK(actor_close(&p->writer));
    assert_int_equal(s.surprises, 0);
}

static void clean_up_frees_the_disk_that_compaction_lacks(void **state) {
    pairs *p = *state;
    pile_up_versions(p);
    OK(put_pair(p->writer.table, 2, 20));
    OK(upw_flush(p->writer.table, &test_err));
    sim_advance(p->disk, 10 * MINUTE_NS);
    sim_set_capacity(p->disk, sim_count(p->disk, "").bytes);
    uint64_t before = versions(p);
    FAILS(upw_maintain(p->writer.table, &test_err), UPW_IO, "");
    assert_true(versions(p) < before);
    OK(upw_maintain(p->writer.table, &test_err));
    expect_pairs_in(p->writer.table, UPW_TIERS_BASE, "1=2 2=20");
}

static void refuse_removals(void *context, sim_call call, const char *path) {
    scene *s = context;
    const char *prefix = s->refused_prefix;
    if (call == SIM_REMOVE && prefix && strncmp(path, prefix, strlen(prefix)) == 0)
        sim_inject(s->pairs->writer.store, SIM_FAIL, SIM_REMOVE, 1);
}

static void a_failing_clean_up_stays_in_the_stats_until_it_works(void **state) {
    scene s = {*state, "background clean-up failed", "_versions/"};
    pairs *p = s.pairs;
    upw_table *t = open_unattended(&s);
    sim_set_hook(p->writer.store, refuse_removals, &s);
    pile_up_versions(p);
    sim_advance(p->disk, 10 * MINUTE_NS);
    EVENTUALLY(s.failures >= 3);
    assert_true(stats_say(t, "\"background_error\":\"background clean-up failed"));
    s.refused_prefix = NULL;
    EVENTUALLY(versions(p) <= 3 && stats_say(t, "\"background_error\":null"));
    OK(actor_close(&p->writer));
    assert_int_equal(s.surprises, 0);
}

static void writers_that_close_at_once_keep_the_table_in_order(void **state) {
    scene s = {*state};
    pairs *p = s.pairs;
    for (int run = 0; run < 60; run++) {
        sim_advance(p->disk, 10 * MINUTE_NS);
        OK(put_pair(open_unattended(&s), run, run));
        OK(actor_close(&p->writer));
        assert_in_range(versions(p), 1, 8);
        assert_in_range(sim_count(p->disk, "data/").objects, 0, 8);
    }
    upw_table *reader = pairs_open_other(p, (upw_open_options){.read_only = true});
    assert_in_range(base_rows(reader), 56, 60);
    assert_int_equal(s.surprises, 0);
}

static void rows_age_while_no_process_has_the_table_open(void **state) {
    pairs *p = *state;
    for (int run = 0; run < 3; run++) {
        if (run == 2) sim_advance(p->disk, MINUTE_NS);
        OK(pairs_restart(p));
        OK(put_pair(p->writer.table, run, run));
        OK(upw_maintain(p->writer.table, &test_err));
        assert_int_equal(stats_say(p->writer.table, "\"generations\":[]"), run < 2);
    }
}

static void dead_rows_go_sooner_once_the_writes_stop(void **state) {
    upw_table *t = ((pairs *)*state)->writer.table;
    for (int row = 0; row < 12 + 3; row++) {
        OK(put_pair(t, row % 12, row));
        if (row == 11 || row == 14) OK(upw_checkpoint(t, &test_err));
    }
    OK(put_pair(t, 100, 0));
    OK(upw_maintain(t, &test_err));
    assert_true(stats_say(t, "\"dead_rows\":3,"));
    OK(upw_checkpoint(t, &test_err));
    OK(upw_maintain(t, &test_err));
    assert_false(stats_say(t, "\"dead_rows\":3,"));
    assert_int_equal(base_rows(t), 13);
}

static void sleep_through_a_clean_up(void *context, sim_call call, const char *path) {
    pairs *p = context;
    if (call != SIM_PUT || !strstr(path, "_upwell/sidecars/")) return;
    sim_set_hook(p->writer.store, NULL, NULL);
    sim_advance(p->disk, 90 * MINUTE_NS);
    assert_int_equal(sim_count(p->disk, "data/").objects, 1);
    OK(collect_all_garbage(pairs_open_other(p, (upw_open_options){0}), &test_err));
    assert_int_equal(sim_count(p->disk, "data/").objects, 0);
}

static void a_commit_that_outlasts_its_files_starts_again(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 10));
    sim_set_hook(p->writer.store, sleep_through_a_clean_up, p);
    OK(upw_checkpoint(p->writer.table, &test_err));
    assert_non_null(p->other.table);
    OK(pairs_restart(p));
    expect_pairs_in(p->writer.table, UPW_TIERS_BASE, "1=10");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        WITH_PAIRS(a_flush_that_fails_is_told_of_and_tried_again),
        WITH_PAIRS(clean_up_frees_the_disk_that_compaction_lacks),
        WITH_PAIRS(a_failing_clean_up_stays_in_the_stats_until_it_works),
        WITH_PAIRS(writers_that_close_at_once_keep_the_table_in_order),
        WITH_PAIRS(rows_age_while_no_process_has_the_table_open),
        WITH_PAIRS(dead_rows_go_sooner_once_the_writes_stop),
        WITH_PAIRS(a_commit_that_outlasts_its_files_starts_again),
    };
    return RUN_TESTS(tests, argc, argv);
}
