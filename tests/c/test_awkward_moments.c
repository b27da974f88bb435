/* Baselines, commits, flushes and refreshes that something else cuts across, each staged here. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "commit/transaction.h"
#include "follow/baseline.h"
#include "lance/commit.h"
#include "lance/manifest_file.h"
#include "shard/flush.h"
#include "support/pairs.h"
#include "table/table.h"
#include "wal/files.h"
#include "write/create.h"

static manifest *latest_manifest(store *st) {
    manifest *m;
    OK(manifest_load_latest(st, "", &m, &test_err));
    return m;
}

static void commit_as_another_tool(pairs *p, change c) {
    manifest *m = latest_manifest(p->writer.store);
    char next[24];
    snprintf(next, sizeof next, "%" PRIu64, m->version + 1);
    c.config = &(setting){FOREIGN_VERSION_KEY, next};
    c.config_count = 1;
    OK(commit_change(p->writer.store, sim_env(p->disk), "", m, &c, true, NULL, &test_err));
    manifest_unref(m);
}

/* ---- The baseline ---- */

/* Only a baseline can then tell whether the other tool wrote the fresh rows' keys. */
static void commit_twice_and_remove_the_first(pairs *p) {
    commit_as_another_tool(p, (change){CHANGE_CONFIG});
    manifest *first = latest_manifest(p->writer.store);
    commit_as_another_tool(p, (change){CHANGE_CONFIG});
    OK(store_remove(p->writer.store, manifest_path(first).text, &test_err));
    manifest_unref(first);
}

static void a_row_whose_replacement_was_never_logged_stands(void **state) {
    pairs *p = *state;
    upw_table *t = p->writer.table;
    OK(put_pair(t, 1, 10));
    commit_as_another_tool(p, (change){CHANGE_CONFIG});
    OK(upw_refresh(t, &test_err));
    upw_write_result queued = {sizeof queued};
    OK(put_pair_with(t, 1, 11, (upw_write_options){.no_wait = true}, &queued));
    expect_pairs(t, "1=11");
    sim_inject(p->writer.store, SIM_FAIL, SIM_PUT, 1);
    FAILS(upw_wait(t, queued.ticket, &test_err), UPW_IO, "simulated");

    commit_twice_and_remove_the_first(p);
    OK(upw_refresh(t, &test_err));
    expect_pairs(t, "1=10");
}

/* The row 5=51 gets the number of a lost one. If the baseline spoke for it, key 5's base row would
 * be one that the baseline does not expect, and would count as another tool's later write. */
static void write_in_place_of_a_lost_tail(pairs *p, int64_t lost_rows) {
    upw_table *t = p->writer.table;
    OK(put_pair(t, 5, 50));
    OK(upw_checkpoint(t, &test_err));
    OK(put_pair(t, 1, 10));
    uint64_t tail = shards_at(&t->shards, 0)->log.at.next_position;
    for (int64_t i = 0; i < lost_rows; i++) OK(put_pair_at(t, 2 + i, 20, UPW_DURABILITY_OS));
    OK(upw_close_writers(t, &test_err));
    assert_int_equal(sim_count(p->disk, BASELINE_PATH).objects, 1);
    for (int64_t i = 0; i < lost_rows; i++)
        OK(store_remove(p->writer.store, wal_entry_path(ONLY_SHARD, tail + (uint64_t)i).text,
                        &test_err));
    OK(pairs_restart(p));
    expect_pairs(p->writer.table, "1=10 5=50");
    OK(put_pair(p->writer.table, 5, 51));

    commit_twice_and_remove_the_first(p);
    OK(pairs_restart(p));
    expect_pairs(p->writer.table, "1=10 5=51");
}

static void a_baseline_does_not_speak_for_as_many_rows_with_other_keys(void **state) {
    write_in_place_of_a_lost_tail(*state, 1);
}

static void a_baseline_does_not_speak_for_fewer_rows_of_another_writer(void **state) {
    write_in_place_of_a_lost_tail(*state, 2);
}

/* ---- A computed column, between the writing of its files and its commit ---- */

typedef struct interlude {
    pairs *pairs;
    void (*run)(pairs *p);
    bool has_put_file, has_run;
} interlude;

static void run_after_the_file(void *context, sim_call call, const char *path) {
    interlude *i = context;
    bool is_data = strncmp(path, "data", 4) == 0;
    i->has_put_file |= is_data && call == SIM_PUT;
    if (is_data || !i->has_put_file || i->has_run) return;
    i->has_run = true;
    i->run(i->pairs);
}

static void add_column_around(pairs *p, void (*run)(pairs *p)) {
    OK(put_pair(p->writer.table, 1, 10));
    OK(upw_checkpoint(p->writer.table, &test_err));
    interlude i = {p, run};
    sim_set_hook(p->writer.store, run_after_the_file, &i);
    upw_status rc =
        upw_add_computed_columns(p->writer.table, &(upw_setting){"w", "v + 1"}, 1, &test_err);
    sim_set_hook(p->writer.store, NULL, NULL);
    OK(rc);
    assert_true(i.has_run);
    OK(pairs_restart(p));
    expect_pairs(p->writer.table, "1=10,11");
}

static void clean_up_hours_later(pairs *p) {
    assert_int_equal(sim_count(p->disk, "data/").objects, 2);
    sim_advance(p->disk, 2 * MAX_COMMIT_NS);
    OK(collect_all_garbage(pairs_open_other(p, (upw_open_options){0}), &test_err));
    assert_int_equal(sim_count(p->disk, "data/").objects, 1);
}

static void a_computed_column_whose_file_was_cleaned_up_writes_it_again(void **state) {
    add_column_around(*state, clean_up_hours_later);
}

/* The second plan gives up before it looks at its files, so the third must still be told. */
static void a_plan_hears_of_lost_files_until_it_gets_to_its_end(void **state) {
    pairs *p = *state;
    upw_table *t = p->writer.table;
    fragment_info gone = {.files = &(data_file_ref){(char *)"gone.lance"}, .file_count = 1};
    transaction tx = {&t->committer, 0, wall_now(&t->res) - MAX_COMMIT_NS};
    char heard[8] = "";
    upw_status rc = UPW_OK;
    for (int plan = 0; plan < 7 && transaction_next(&tx, &rc, &test_err); plan++) {
        heard[plan] = tx.lost_files ? 'y' : 'n';
        if (plan == 0) tx.change = (change){CHANGE_APPEND, .added = &gone, .added_count = 1};
        if (plan == 1) rc = FAIL(&test_err, UPW_CONFLICT, "rows arrived after the checkpoint");
        tx.skip = plan > 1;
    }
    OK(rc);
    assert_string_equal(heard, "nyy");
}

static void set_metadata_as_another_tool(pairs *p) {
    manifest *m = latest_manifest(p->writer.store);
    schema *edited;
    OK(schema_copy(m->schema, &edited, &test_err));
    OK(metadata_set(&edited->root.meta, "owner", slice_of_text("sales"), &test_err));
    commit_as_another_tool(p, (change){CHANGE_PROJECT, edited});
    schema_unref(edited);
    manifest_unref(m);
}

static void a_computed_column_keeps_metadata_that_was_set_meanwhile(void **state) {
    pairs *p = *state;
    add_column_around(p, set_metadata_as_another_tool);
    manifest *m = latest_manifest(p->writer.store);
    const char *owner = metadata_get(&m->schema->root.meta, "owner");
    assert_string_equal(owner ? owner : "(none)", "sales");
    manifest_unref(m);
}

/* ---- A write that fails in one shard, and is in doubt in another ---- */

/* The simulated disk has one fault at a time, so these two are put in front of it. */
static struct {
    const store_ops *real;
    shard_writer *failing, *doubtful;
    atomic_int others_begun;
    atomic_bool has_failed;
} two_faults;

static bool is_entry_of(const shard_writer *sh, const char *path) {
    return strstr(path, lance_uuid_text(sh->id).text) && strstr(path, "/wal/");
}

static upw_status put_with_two_faults(store *s, const char *path, const slice *parts, size_t count,
                                      unsigned flags, upw_error *err) {
    if (is_entry_of(two_faults.failing, path)) {
        EVENTUALLY(two_faults.others_begun == 2);
        two_faults.has_failed = true;
        return FAIL(err, UPW_IO, "the disk is full");
    }
    if (strstr(path, "/wal/")) two_faults.others_begun++;
    if (!is_entry_of(two_faults.doubtful, path))
        return two_faults.real->put(s, path, parts, count, flags, err);
    EVENTUALLY(two_faults.has_failed);
    return FAIL(err, UPW_OUTCOME_UNKNOWN, "no reply came");
}

static upw_batch *rows_with_ids(int64_t count) {
    upw_schema *columns;
    upw_builder *b;
    upw_batch *rows;
    OK(upw_schema_parse("id int64, v int64", &columns, &test_err));
    OK(upw_builder_new(columns, &b, &test_err));
    for (int64_t id = 0; id < count; id++) {
        OK(upw_builder_append(upw_builder_child(b, 0), upw_int(id), &test_err));
        OK(upw_builder_append(upw_builder_child(b, 1), upw_int(7), &test_err));
        OK(upw_builder_end(b, &test_err));
    }
    OK(upw_builder_finish(b, &rows, &test_err));
    upw_builder_free(b);
    upw_schema_free(columns);
    return rows;
}

static void expect_named(const upw_error *problem, const char *verb, const shard_writer *sh) {
    char wanted[128];
    snprintf(wanted, sizeof wanted, "3 shards, 1 %s their rows: %s", verb,
             lance_uuid_text(sh->id).text);
    if (!strstr(problem->message, wanted)) fail_msg("'%s' lacks '%s'", problem->message, wanted);
}

static void doubt_in_one_shard_outweighs_an_earlier_failure_in_another(void **state) {
    pairs *p = *state;
    upw_table *t = p->writer.table;
    OK(upw_unset_write_spec(t, &test_err));
    upw_write_spec spec = {sizeof spec, UPW_SHARD_IDENTITY, "id"};
    OK(upw_set_write_spec(t, &spec, &test_err));
    upw_batch *rows = rows_with_ids(3);
    OK(upw_upsert(t, rows, NULL, NULL, &test_err));
    size_t count = 0;
    while (shards_at(&t->shards, count)) count++;
    two_faults.failing = shards_at(&t->shards, count - 2);
    two_faults.doubtful = shards_at(&t->shards, count - 1);

    store_ops faulty = *(two_faults.real = p->writer.store->ops);
    faulty.put = put_with_two_faults;
    faulty.prepared_puts = NULL;
    p->writer.store->ops = &faulty;
    t->res.keeps_to_callers_threads = false; /* One thread would stop at the first failure. */
    upw_error problem;
    upw_status rc = upw_upsert(t, rows, NULL, NULL, &problem);
    p->writer.store->ops = two_faults.real;
    upw_batch_free(rows);

    assert_int_equal(rc, UPW_OUTCOME_UNKNOWN);
    assert_int_equal(problem.code, UPW_OUTCOME_UNKNOWN);
    expect_named(&problem, "committed", shards_at(&t->shards, count - 3));
    expect_named(&problem, "may have committed", two_faults.doubtful);
    /* The first failure is told too. Once in a while the doubtful thread gets there before it. */
    assert_true(strstr(problem.message, "the disk is full") ||
                strstr(problem.message, "may or may not be stored"));
}

/* ---- A flush beside a writer ---- */

typedef struct eager_writer {
    upw_table *table;
    int64_t memtables;
    upw_status outcome;
} eager_writer;

static void *fill_and_freeze(void *context) {
    eager_writer *w = context;
    shard_writer *sh = shards_at(&w->table->shards, 0);
    if ((w->outcome = put_pair(w->table, 2, ++w->memtables)) != UPW_OK) return NULL;
    shard_enter(sh);
    w->outcome = shard_freeze(sh, NULL);
    shard_leave(sh);
    return NULL;
}

/* It stops in the end, so that a flush which chases it fails the test rather than hangs. */
static void freeze_one_for_each_flushed(void *context, sim_call call, const char *path) {
    eager_writer *w = context;
    if (call != SIM_PUT || !strstr(path, "_gen_") || !strstr(path, "/data/") || w->memtables == 9)
        return;
    pthread_t thread;
    OK(thread_start(&thread, fill_and_freeze, w, &test_err));
    thread_join(thread);
    OK(w->outcome);
}

static void a_flush_ends_although_a_writer_goes_on_freezing(void **state) {
    pairs *p = *state;
    eager_writer w = {p->writer.table};
    OK(put_pair(w.table, 1, 10));
    sim_set_hook(p->writer.store, freeze_one_for_each_flushed, &w);
    upw_status rc = upw_flush(w.table, &test_err);
    sim_set_hook(p->writer.store, NULL, NULL);
    OK(rc);
    assert_int_equal(w.memtables, 1);
    OK(upw_compact(w.table, &test_err));
    expect_pairs_in(w.table, UPW_TIERS_BASE, "1=10");
    expect_pairs(w.table, "1=10 2=1");
}

/* ---- Claims after a restore ---- */

static upw_status drop_from_another_process(pairs *p) {
    store *st;
    OK(sim_open(p->disk, &st, &test_err));
    upw_status rc = table_drop(st, &test_err);
    store_unref(st);
    return rc;
}

static void a_restore_ends_the_claims_of_its_handle(void **state) {
    pairs *p = *state;
    upw_table *t = p->writer.table;
    uint64_t version;
    OK(put_pair(t, 1, 10));
    OK(upw_checkpoint(t, &test_err));
    OK(upw_table_version(t, &version, &test_err));
    OK(put_pair(t, 1, 11));
    FAILS(drop_from_another_process(p), UPW_BUSY, "");
    OK(upw_restore(t, version, NULL, version, NULL, &test_err));
    expect_pairs(t, "1=10");
    OK(drop_from_another_process(p));
    assert_int_equal(sim_count(p->disk, "_versions/").objects, 0);
}

/* ---- A refresh that is owed ---- */

typedef struct late_debt {
    pairs *pairs;
    int64_t value, calls_left;
} late_debt;

/* As when one of the handle's threads logs an entry that it cannot apply. */
static void fall_behind_when_due(void *context, sim_call call, const char *path) {
    (void)call, (void)path;
    late_debt *d = context;
    if (!d->calls_left || --d->calls_left) return;
    OK(put_pair(d->pairs->writer.table, 1, d->value));
    d->pairs->other.table->follower.refreshes_owed++;
}

static void a_refresh_does_not_repay_a_debt_that_came_after_it_began(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 0));
    upw_table *stale = pairs_open_other(p, (upw_open_options){.read_consistency_ms = 60000});
    late_debt d = {p};
    for (d.value = 1;; d.value++) {
        d.calls_left = d.value;
        stale->follower.refreshes_owed++;
        sim_set_hook(p->other.store, fall_behind_when_due, &d);
        upw_status rc = follower_refresh(&stale->follower, FOLLOW_ALL, &test_err);
        sim_set_hook(p->other.store, NULL, NULL);
        OK(rc);
        if (d.calls_left) break;
        char wanted[32];
        snprintf(wanted, sizeof wanted, "1=%" PRId64, d.value);
        expect_pairs(stale, wanted);
    }
    assert_true(d.value > 1);
    assert_false(owes_a_refresh(&stale->follower));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        WITH_PAIRS(a_row_whose_replacement_was_never_logged_stands),
        WITH_PAIRS(a_baseline_does_not_speak_for_as_many_rows_with_other_keys),
        WITH_PAIRS(a_baseline_does_not_speak_for_fewer_rows_of_another_writer),
        WITH_PAIRS(a_computed_column_whose_file_was_cleaned_up_writes_it_again),
        WITH_PAIRS(a_plan_hears_of_lost_files_until_it_gets_to_its_end),
        WITH_PAIRS(a_computed_column_keeps_metadata_that_was_set_meanwhile),
        WITH_PAIRS(doubt_in_one_shard_outweighs_an_earlier_failure_in_another),
        WITH_PAIRS(a_flush_ends_although_a_writer_goes_on_freezing),
        WITH_PAIRS(a_restore_ends_the_claims_of_its_handle),
        WITH_PAIRS(a_refresh_does_not_repay_a_debt_that_came_after_it_began),
    };
    return RUN_TESTS(tests, argc, argv);
}
