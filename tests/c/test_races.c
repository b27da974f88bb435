/* Faults that need one particular order of events, each staged here. */
#include <inttypes.h>
#include <stdio.h>

#include "follow/baseline.h"
#include "lance/commit.h"
#include "lance/manifest_file.h"
#include "support/pairs.h"
#include "support/scheduler.h"
#include "table/table.h"
#include "wal/fence.h"
#include "wal/files.h"

static int stop_scheduler(void **state) {
    scheduler_stop();
    return pairs_tear_down(state);
}

static void an_idle_compactor_sleeps_after_a_flush(void **state) {
    pairs *p = *state;
    scheduler_start(sim_env(p->disk), 1);
    OK(actor_open(p->disk, (upw_open_options){0}, &p->other));
    OK(put_pair(p->other.table, 1, 10));
    OK(upw_checkpoint(p->other.table, &test_err));
    uint64_t before = sim_calls(p->other.store, SIM_ANY);
    sim_advance(p->disk, NS_PER_SECOND);
    assert_in_range(sim_calls(p->other.store, SIM_ANY) - before, 0, 100);
    OK(actor_close(&p->other));
}

static void take_over_and_tidy(void *context, sim_call call, const char *path) {
    pairs *p = context;
    if (call != SIM_GET || !strstr(path, "_gen_1/data/") || p->other.table) return;
    upw_table *rival = pairs_open_other(p, (upw_open_options){.takeover = true});
    OK(put_pair(rival, 2, 20));
    OK(upw_checkpoint(rival, &test_err));
    OK(collect_all_garbage(rival, &test_err));
}

static void a_flush_whose_files_a_rival_removed_says_that_it_is_fenced(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 10));
    sim_set_hook(p->writer.store, take_over_and_tidy, p);
    FAILS(upw_flush(p->writer.table, &test_err), UPW_FENCED, "taken over");
    expect_pairs(p->writer.table, "1=10 2=20");
}

static void commit_twice_and_tidy(void *context, sim_call call, const char *path) {
    pairs *p = context;
    if (call != SIM_PUT || !strstr(path, ".manifest") || p->other.table) return;
    upw_table *rival = pairs_open_other(p, (upw_open_options){.takeover = true});
    for (int64_t v = 20; v < 22; v++) {
        OK(put_pair(rival, 2, v));
        OK(upw_checkpoint(rival, &test_err));
    }
    OK(collect_all_garbage(rival, &test_err));
}

static const char second_version[] = "_versions/18446744073709551613.manifest";

static void a_version_that_came_too_late_is_taken_back(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 10));
    OK(upw_flush(p->writer.table, &test_err));
    sim_set_hook(p->writer.store, commit_twice_and_tidy, p);
    FAILS(upw_compact(p->writer.table, &test_err), UPW_OUTCOME_UNKNOWN, "may or may not");
    assert_int_equal(sim_count(p->disk, second_version).objects, 0);
    expect_pairs(p->writer.table, "1=10 2=21");
}

static void routine_clean_up_takes_a_version_that_came_too_late(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 10));
    OK(upw_flush(p->writer.table, &test_err));
    sim_inject(p->writer.store, SIM_FAIL, SIM_REMOVE, 1); /* So it is not taken back. */
    sim_set_hook(p->writer.store, commit_twice_and_tidy, p);
    FAILS(upw_compact(p->writer.table, &test_err), UPW_OUTCOME_UNKNOWN, "may or may not");
    assert_int_equal(sim_count(p->disk, second_version).objects, 1);
    sim_advance(p->disk, 600 * NS_PER_SECOND);
    OK(upw_maintain(p->other.table, &test_err));
    assert_int_equal(sim_count(p->disk, second_version).objects, 0);
    expect_pairs(p->writer.table, "1=10 2=21");
}

typedef struct taker {
    pairs *pairs;
    uint64_t calls_left;
    upw_status outcome;
} taker;

static void take_over_when_due(void *context, sim_call call, const char *path) {
    (void)call, (void)path;
    taker *t = context;
    if (!t->calls_left || --t->calls_left) return;
    t->outcome = put_pair(pairs_open_other(t->pairs, (upw_open_options){.takeover = true}), 2, 20);
}

/* The rival comes at each call of a write that must first mend a torn tail. */
static void a_late_claimant_sets_aside_none_of_a_rivals_entries(void **state) {
    enum { SECOND_WRITE = 3 };
    (void)state;
    unsigned waits = 0;
    for (uint64_t n = 1, fired = true; fired; n++) {
        pairs p;
        pairs_init(&p, NULL, 1);
        for (int64_t v = 10; v < 13; v++) OK(put_pair_at(p.writer.table, 1, v, UPW_DURABILITY_OS));
        OK(store_remove(p.writer.store, wal_entry_path(ONLY_SHARD, SECOND_WRITE).text, &test_err));
        OK(pairs_restart(&p));
        taker t = {&p, n};
        sim_set_hook(p.writer.store, take_over_when_due, &t);
        upw_status rc = put_pair(p.writer.table, 3, 30);
        sim_set_hook(p.writer.store, NULL, NULL);
        if (rc != UPW_OK) FAILS(rc, UPW_FENCED, "taken over");
        if ((fired = !t.calls_left)) {
            waits += t.outcome == UPW_BUSY;
            OK(t.outcome == UPW_BUSY ? put_pair(p.other.table, 2, 20) : t.outcome);
            OK(pairs_restart(&p));
            expect_pairs(p.writer.table, rc == UPW_OK ? "1=10 2=20 3=30" : "1=10 2=20");
        }
        pairs_free(&p);
    }
    assert_true(waits > 0);
}

static void claim_and_flush_before_the_sentinel(void *context, sim_call call, const char *path) {
    pairs *p = context;
    if (call != SIM_PUT || !strstr(path, "/wal/") || p->other.table) return;
    upw_table *rival = pairs_open_other(p, (upw_open_options){.takeover = true});
    OK(put_pair(rival, 2, 20));
    OK(upw_flush(rival, &test_err));
    OK(upw_close_writers(rival, &test_err));
}

/* It was not yet a writer, so it joins the rival's epoch. */
static void an_overtaken_claimant_leaves_no_sentinel_after_a_flushed_log(void **state) {
    pairs *p = *state;
    sim_set_hook(p->writer.store, claim_and_flush_before_the_sentinel, p);
    OK(put_pair_at(p->writer.table, 1, 11, UPW_DURABILITY_OS));
    const wal_writer *log = &shards_at(&p->writer.table->shards, 0)->log;
    assert_int_equal(log->epoch, 2);
    assert_int_equal(log->at.next_position, 4); /* After the rival's sentinel, and the two rows. */
    expect_pairs(p->other.table, "1=11 2=20");
}

/* ---- Tables sharded on a column outside the key, where a deletion must find its key ---- */

static int shard_on_v(void **state) {
    pairs_set_up(state);
    pairs *p = *state;
    OK(upw_unset_write_spec(p->writer.table, &test_err));
    upw_write_spec spec = {sizeof spec, UPW_SHARD_IDENTITY, "v"};
    OK(upw_set_write_spec(p->writer.table, &spec, &test_err));
    OK(pairs_restart(p));
    return 0;
}

static upw_status put_and_delete(upw_table *t, int64_t put_id, int64_t deleted_id) {
    upw_schema *columns;
    upw_builder *b;
    upw_batch *rows;
    OK(upw_schema_parse("id int64, v int64", &columns, &test_err));
    OK(upw_builder_new(columns, &b, &test_err));
    for (int row = 0; row < 2; row++) {
        OK(upw_builder_append(upw_builder_child(b, 0), upw_int(row ? deleted_id : put_id),
                              &test_err));
        OK(upw_builder_append(upw_builder_child(b, 1), upw_int(7), &test_err));
        OK(upw_builder_end(b, &test_err));
    }
    OK(upw_builder_finish(b, &rows, &test_err));
    upw_status rc = upw_apply(t, rows, (bool[]){false, true}, NULL, NULL, &test_err);
    upw_batch_free(rows);
    upw_builder_free(b);
    upw_schema_free(columns);
    return rc;
}

static void write_first(void *context, sim_call call, const char *path) {
    (void)call, (void)path;
    pairs *p = context;
    if (p->other.table) return;
    OK(put_and_delete(pairs_open_other(p, (upw_open_options){0}), 2, 1));
    OK(upw_close_writers(p->other.table, &test_err));
}

static void a_batch_deletes_a_key_that_arrives_before_its_turn(void **state) {
    pairs *p = *state;
    sim_set_hook(p->writer.store, write_first, p);
    OK(put_and_delete(p->writer.table, 1, 2));
    assert_non_null(p->other.table);
    expect_pairs(p->writer.table, "1=7");
}

static bool gives_up(void *context) {
    return --*(int *)context < 0;
}

/* The rival gives up long before the batch's turn at its keys would lapse. */
static void try_to_write_before_the_claim(void *context, sim_call call, const char *path) {
    (void)path;
    pairs *p = context;
    if (call != SIM_LOCK || p->other.table) return;
    upw_table *rival = pairs_open_other(p, (upw_open_options){0});
    upw_set_interrupt(&(upw_interrupt){gives_up, &(int){20}});
    upw_status rc = put_pair(rival, 2, 7);
    upw_set_interrupt(NULL);
    FAILS(rc, UPW_CANCELLED, "nothing was written");
}

static void a_key_that_a_batch_found_absent_waits_for_its_commit(void **state) {
    pairs *p = *state;
    sim_set_hook(p->writer.store, try_to_write_before_the_claim, p);
    OK(put_and_delete(p->writer.table, 1, 2));
    assert_non_null(p->other.table);
    expect_pairs(p->other.table, "1=7");
}

static void a_handle_that_reads_stale_rows_deletes_fresh_ones(void **state) {
    pairs *p = *state;
    upw_table *stale = pairs_open_other(p, (upw_open_options){.read_consistency_ms = 60000});
    OK(put_pair(p->writer.table, 1, 7));
    OK(upw_close_writers(p->writer.table, &test_err));
    OK(delete_pair(stale, 1));
    expect_pairs(p->writer.table, "");
}

#define SHARDED_ON_V(test) cmocka_unit_test_setup_teardown(test, shard_on_v, pairs_tear_down)

/* The update logs the queued row before it reads, and that fails, in either of the two shards. */
static void an_update_does_not_pass_over_a_lost_row(void **state) {
    pairs *p = *state;
    OK(upw_unset_write_spec(p->writer.table, &test_err));
    upw_write_spec spec = {sizeof spec, UPW_SHARD_IDENTITY, "id"};
    OK(upw_set_write_spec(p->writer.table, &spec, &test_err));
    for (int64_t id = 1; id <= 2; id++) {
        OK(put_pair(p->writer.table, 1, 10));
        OK(put_pair(p->writer.table, 2, 20));
        OK(pairs_restart(p));
        OK(put_pair_at(p->writer.table, id, 30, UPW_DURABILITY_ASYNC));
        sim_inject(p->writer.store, SIM_FAIL, SIM_PUT, 1);
        FAILS(upw_update(p->writer.table, "v = 30", &(upw_setting){"v", "v"}, 1, NULL, NULL,
                         &test_err),
              UPW_IO, "simulated");
        FAILS(upw_close_writers(p->writer.table, &test_err), UPW_IO, "simulated");
        expect_pairs(p->writer.table, "1=10 2=20");
    }
}

/* ---- A torn tail ---- */

/* Entries 3 and 4, as a writer leaves them that has mended a torn tail. */
typedef struct mending {
    store *store;
    buffer *entries[2];
    uint64_t calls_left;
} mending;

static void replace_tail(store *st, buffer *const entries[2]) {
    board_begin_change(st->board, shard_board_slot(ONLY_SHARD.id), NULL);
    for (uint64_t i = 0; i < 2; i++) {
        slice whole = buffer_slice(entries[i]);
        OK(store_put(st, wal_entry_path(ONLY_SHARD, 3 + i).text, &whole, 1, 0, &test_err));
    }
    board_end_change(st->board, shard_board_slot(ONLY_SHARD.id), NULL);
}

static void copy_tail(store *st, buffer *entries[2]) {
    for (uint64_t i = 0; i < 2; i++)
        OK(store_get(st, wal_entry_path(ONLY_SHARD, 3 + i).text, &entries[i], &test_err));
}

static void mend_when_due(void *context, sim_call call, const char *path) {
    (void)call, (void)path;
    mending *m = context;
    if (m->calls_left && !--m->calls_left) replace_tail(m->store, m->entries);
}

static void a_tail_mended_under_a_reader_is_no_damage(void **state) {
    pairs *p = *state;
    buffer *torn[2];
    OK(put_pair_at(p->writer.table, 1, 10, UPW_DURABILITY_SYNC));
    OK(put_pair_at(p->writer.table, 2, 20, UPW_DURABILITY_OS));
    OK(put_pair_at(p->writer.table, 3, 30, UPW_DURABILITY_OS));
    assert_true(sim_flip_bit(p->disk, wal_entry_path(ONLY_SHARD, 3).text, 999));
    OK(pairs_restart(p));
    mending m = {p->writer.store};
    copy_tail(m.store, torn);
    OK(put_pair_at(p->writer.table, 4, 40, UPW_DURABILITY_SYNC));
    copy_tail(m.store, m.entries);
    for (uint64_t n = 1; !m.calls_left; n++) {
        replace_tail(m.store, torn);
        upw_table *reader = pairs_open_other(p, (upw_open_options){.read_only = true});
        m.calls_left = n;
        sim_set_hook(p->other.store, mend_when_due, &m);
        OK(upw_refresh(reader, &test_err));
        sim_set_hook(p->other.store, NULL, NULL);
        expect_pairs(reader, m.calls_left ? "1=10" : "1=10 4=40");
    }
    for (int i = 0; i < 2; i++) {
        buffer_unref(torn[i]);
        buffer_unref(m.entries[i]);
    }
}

/* ---- A writer that does not meet its rival in the log ---- */

typedef struct late_rival {
    pairs *pairs;
    uint64_t calls_left;
    wal_writer log;
} late_rival;

static void raise_epoch_when_due(void *context, sim_call call, const char *path) {
    (void)call, (void)path;
    late_rival *r = context;
    if (!r->calls_left || --r->calls_left) return;
    r->log.address = ONLY_SHARD;
    for (bool raised = false; !raised; r->log.epoch += !raised)
        OK(wal_raise_epoch(&r->log, &raised, &test_err));
}

/* The rival has published its epoch, and is yet to put its sentinel. */
static void a_takeover_at_any_call_of_a_claim_is_noticed(void **state) {
    (void)state;
    for (uint64_t n = 1, fired = true; fired; n++) {
        pairs p;
        pairs_init(&p, NULL, 1);
        upw_table *t = p.writer.table, *rival = pairs_open_other(&p, (upw_open_options){0});
        late_rival r = {&p, n, {&rival->res}};
        sim_set_hook(p.writer.store, raise_epoch_when_due, &r);
        upw_status rc = upw_open_writers(t, &test_err);
        sim_set_hook(p.writer.store, NULL, NULL);
        fired = !r.calls_left;
        sim_advance(p.disk, NS_PER_SECOND);
        expect_pairs(t, "");
        const shard_writer *sh = shards_at(&t->shards, 0);
        if (rc == UPW_OK && r.log.epoch > sh->log.epoch)
            assert_int_equal(shard_state_of(sh), SHARD_FENCED);
        pairs_free(&p);
    }
}

static void an_idle_writer_whose_rival_has_compacted_lets_go_of_its_lock(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 10));
    upw_table *rival = pairs_open_other(p, (upw_open_options){.takeover = true});
    OK(put_pair(rival, 2, 20));
    OK(upw_checkpoint(rival, &test_err));
    OK(actor_close(&p->other));
    OK(upw_refresh(p->writer.table, &test_err));
    OK(put_pair(pairs_open_other(p, (upw_open_options){.busy_timeout_ms = -1}), 3, 30));
    FAILS(put_pair(p->writer.table, 4, 40), UPW_FENCED, "taken over");
    expect_pairs(p->writer.table, "1=10 2=20 3=30");
}

/* ---- A write that another tool's commit overtakes, so that it is logged twice ---- */

static void commit_as_another_tool(store *st, env *e) {
    manifest *m;
    char next[24];
    OK(manifest_load_latest(st, "", &m, &test_err));
    snprintf(next, sizeof next, "%" PRIu64, m->version + 1);
    change c = {CHANGE_CONFIG, .config = &(setting){FOREIGN_VERSION_KEY, next}, .config_count = 1};
    OK(commit_change(st, e, "", m, &c, true, NULL, &test_err));
    manifest_unref(m);
}

static void overtake_the_entry(void *context, sim_call call, const char *path) {
    pairs *p = context;
    if (call != SIM_PUT || !strstr(path, "/wal/")) return;
    sim_set_hook(p->writer.store, NULL, NULL);
    commit_as_another_tool(p->writer.store, sim_env(p->disk));
    OK(upw_refresh(p->writer.table, &test_err));
}

static void a_write_that_is_logged_twice_survives_the_baseline(void **state) {
    (void)state;
    for (int no_wait = 0; no_wait < 2; no_wait++) {
        pairs p;
        pairs_init(&p, NULL, 1);
        upw_table *t = p.writer.table;
        OK(upw_open_writers(t, &test_err));
        sim_set_hook(p.writer.store, overtake_the_entry, &p);
        upw_write_result result = {sizeof result};
        OK(put_pair_with(t, 1, 10, (upw_write_options){.no_wait = no_wait}, &result));
        OK(upw_wait(t, result.ticket, &test_err));
        assert_int_equal(shards_at(&t->shards, 0)->log.at.next_position, 4);
        OK(put_pair(t, 2, 20));
        OK(put_pair(t, 2, 21));
        commit_as_another_tool(p.writer.store, sim_env(p.disk));
        OK(upw_refresh(t, &test_err));
        OK(upw_close_writers(t, &test_err));
        assert_int_equal(sim_count(p.disk, BASELINE_PATH).objects, 1);
        OK(pairs_restart(&p));
        expect_pairs(p.writer.table, "1=10 2=21");
        pairs_free(&p);
    }
}

/* ---- Other writes that meet at an awkward moment ---- */

static void unset_spec_once(void *context, sim_call call, const char *path) {
    (void)call, (void)path;
    pairs *p = context;
    const shard_writer *sh = shards_at(&p->writer.table->shards, 0);
    if (!sh->logging) return;
    sim_set_hook(p->writer.store, NULL, NULL);
    manifest *m;
    OK(manifest_load_latest(p->writer.store, "", &m, &test_err));
    OK(commit_change(p->writer.store, sim_env(p->disk), "", m, &(change){CHANGE_UNSET_MEM_WAL},
                     true, NULL, &test_err));
    manifest_unref(m);
}

static void a_write_behind_a_no_wait_one_is_not_logged_under_a_spec_that_is_gone(void **state) {
    pairs *p = *state;
    OK(put_pair_with(p->writer.table, 1, 10, (upw_write_options){.no_wait = true}, NULL));
    sim_set_hook(p->writer.store, unset_spec_once, p);
    OK(put_pair(p->writer.table, 2, 20));
    expect_pairs_in(p->writer.table, UPW_TIERS_BASE, "2=20");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(an_idle_compactor_sleeps_after_a_flush, pairs_set_up,
                                        stop_scheduler),
        WITH_PAIRS(a_flush_whose_files_a_rival_removed_says_that_it_is_fenced),
        WITH_PAIRS(a_version_that_came_too_late_is_taken_back),
        WITH_PAIRS(routine_clean_up_takes_a_version_that_came_too_late),
        cmocka_unit_test(a_late_claimant_sets_aside_none_of_a_rivals_entries),
        WITH_PAIRS(an_overtaken_claimant_leaves_no_sentinel_after_a_flushed_log),
        SHARDED_ON_V(a_batch_deletes_a_key_that_arrives_before_its_turn),
        SHARDED_ON_V(a_key_that_a_batch_found_absent_waits_for_its_commit),
        SHARDED_ON_V(a_handle_that_reads_stale_rows_deletes_fresh_ones),
        WITH_PAIRS(an_update_does_not_pass_over_a_lost_row),
        WITH_PAIRS(a_tail_mended_under_a_reader_is_no_damage),
        cmocka_unit_test(a_takeover_at_any_call_of_a_claim_is_noticed),
        WITH_PAIRS(an_idle_writer_whose_rival_has_compacted_lets_go_of_its_lock),
        cmocka_unit_test(a_write_that_is_logged_twice_survives_the_baseline),
        WITH_PAIRS(a_write_behind_a_no_wait_one_is_not_logged_under_a_spec_that_is_gone),
    };
    return RUN_TESTS(tests, argc, argv);
}
