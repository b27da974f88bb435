/* Particular failures and rivalries, each on the simulated disk. */
#include <string.h>

#include "commit/fragment_merge.h"
#include "support/pairs.h"
#include "table/table.h"

static void a_failed_flush_is_not_passed(void **state) {
    (void)state;
    for (uint64_t n = 1, fired = true; fired; n++) {
        pairs p;
        pairs_init(&p, NULL, n);
        OK(put_pair(p.writer.table, 1, 10));
        sim_inject(p.writer.store, SIM_FAIL, SIM_ANY, n);
        upw_status rc = upw_flush(p.writer.table, &test_err);
        fired = sim_fault_fired(p.writer.store);
        assert_true(rc == UPW_OK || (fired && rc == UPW_IO));
        sim_inject(p.writer.store, SIM_NO_FAULT, 0, 0);
        OK(put_pair(p.writer.table, 2, 20));
        OK(upw_flush(p.writer.table, &test_err));
        sim_lose_power(p.disk);
        OK(pairs_restart(&p));
        expect_pairs(p.writer.table, "1=10 2=20");
        pairs_free(&p);
    }
}

static void an_unlogged_overwrite_deletes_nothing_from_the_base(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 10));
    OK(upw_checkpoint(p->writer.table, &test_err));
    OK(put_pair(p->writer.table, 2, 20));
    OK(upw_flush(p->writer.table, &test_err));
    OK(put_pair_at(p->writer.table, 1, 11, UPW_DURABILITY_ASYNC));
    OK(upw_compact(p->writer.table, &test_err));
    OK(merge_fragments(&p->writer.table->committer, MERGE_EAGER, &test_err));
    expect_pairs(p->writer.table, "1=11 2=20");
    OK(pairs_restart(p));
    expect_pairs(p->writer.table, "1=10 2=20");
    expect_pairs_in(p->writer.table, UPW_TIERS_BASE, "1=10 2=20");
}

static uint64_t version_of(upw_table *t) {
    uint64_t version;
    OK(upw_table_version(t, &version, &test_err));
    return version;
}

static void overtake_compactor(void *context, sim_call call, const char *path) {
    pairs *p = context;
    if (call != SIM_PUT || !strstr(path, ".manifest")) return;
    sim_set_hook(p->other.store, NULL, NULL);
    OK(put_pair(p->writer.table, 1, 11));
    OK(upw_checkpoint(p->writer.table, &test_err));
}

static void the_slower_compactor_changes_nothing(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 10));
    OK(upw_flush(p->writer.table, &test_err));
    upw_table *slower = pairs_open_other(p, (upw_open_options){0});
    uint64_t before = version_of(slower);
    sim_set_hook(p->other.store, overtake_compactor, p);
    OK(upw_compact(slower, &test_err));
    assert_int_equal(version_of(slower), before + 1);
    expect_pairs_in(slower, UPW_TIERS_BASE, "1=11");
    assert_int_equal(sim_count(p->disk, "data/").objects, 1);
}

static void a_second_writer_joins_the_first_and_outlasts_it(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 10));
    upw_table *second = pairs_open_other(p, (upw_open_options){0});
    OK(put_pair(second, 2, 20));
    OK(put_pair(p->writer.table, 3, 30));
    OK(upw_close_writers(p->writer.table, &test_err));
    OK(put_pair(second, 4, 40));
    expect_pairs(second, "1=10 2=20 3=30 4=40");
    expect_pairs(p->writer.table, "1=10 2=20 3=30 4=40");
}

/* With the clock at rest it has not noticed, so only the sentinel can stop it. */
static void a_late_writer_is_fenced_after_clean_up(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 10));
    upw_table *taker = pairs_open_other(p, (upw_open_options){.takeover = true});
    for (int round = 0; round < 3; round++) {
        OK(put_pair(taker, 2, 20 + round));
        OK(upw_checkpoint(taker, &test_err));
        OK(collect_all_garbage(taker, &test_err));
    }
    FAILS(put_pair(p->writer.table, 3, 30), UPW_FENCED, "taken over");
    FAILS(put_pair(p->writer.table, 3, 30), UPW_FENCED, "taken over");
    expect_pairs(p->writer.table, "1=10 2=22");
    OK(actor_close(&p->other));
    OK(upw_close_writers(p->writer.table, &test_err));
    OK(put_pair(p->writer.table, 4, 40));
    OK(pairs_restart(p));
    expect_pairs(p->writer.table, "1=10 2=22 4=40");
}

/* The taker puts the writer's frozen and active memtables in one generation, so the base table
 * holds rows that the writer takes for fresher ones. */
static void closing_before_a_takeover_is_noticed_hides_no_row(void **state) {
    pairs *p = *state;
    upw_table *first = pairs_open_other(p, (upw_open_options){.memtable_bytes = 1});
    OK(put_pair(first, 1, 10));
    OK(put_pair(first, 2, 20));
    actor taker;
    OK(actor_open(p->disk, (upw_open_options){.takeover = true, .manual_maintenance = true},
                  &taker));
    OK(upw_checkpoint(taker.table, &test_err));
    OK(actor_close(&taker));
    OK(follower_refresh(&first->follower, 0, &test_err));
    OK(upw_close_writers(first, &test_err));
    expect_pairs(first, "1=10 2=20");
}

static void a_lost_reply_is_acknowledged_once(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 10));
    uint64_t before = sim_count(p->disk, "_mem_wal/").objects;
    sim_inject(p->writer.store, SIM_LOSE_REPLY, SIM_PUT, 1);
    OK(put_pair(p->writer.table, 2, 20));
    assert_true(sim_fault_fired(p->writer.store));
    assert_int_equal(sim_count(p->disk, "_mem_wal/").objects, before + 1);
    sim_lose_power(p->disk);
    OK(pairs_restart(p));
    expect_pairs(p->writer.table, "1=10 2=20");
}

static void a_lost_request_skips_no_position(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 10));
    sim_inject(p->writer.store, SIM_LOSE_REQUEST, SIM_PUT, 1);
    FAILS(put_pair(p->writer.table, 2, 20), UPW_OUTCOME_UNKNOWN, "may or may not");
    OK(put_pair(p->writer.table, 3, 30));
    OK(pairs_restart(p));
    expect_pairs(p->writer.table, "1=10 3=30");
}

static void a_full_disk_fails_writes_and_not_reads(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 10));
    sim_set_capacity(p->disk, sim_count(p->disk, "").bytes);
    FAILS(put_pair(p->writer.table, 1, 11), UPW_IO, "");
    FAILS(upw_flush(p->writer.table, &test_err), UPW_IO, "");
    expect_pairs(p->writer.table, "1=10");
    expect_pairs(pairs_open_other(p, (upw_open_options){0}), "1=10");
    sim_set_capacity(p->disk, UINT64_MAX);
    OK(put_pair(p->writer.table, 2, 20));
    expect_pairs(p->other.table, "1=10 2=20");
}

static void a_failed_no_wait_commit_is_reported_and_undone(void **state) {
    pairs *p = *state;
    upw_table *t = p->writer.table;
    OK(put_pair(t, 1, 10));
    OK(upw_checkpoint(t, &test_err));
    upw_write_result first = {sizeof first}, second = {sizeof second};
    OK(put_pair_with(t, 1, 11, (upw_write_options){.no_wait = true}, &first));
    OK(put_pair_with(t, 2, 20, (upw_write_options){.no_wait = true}, &second));
    expect_pairs(t, "1=11 2=20");
    sim_inject(p->writer.store, SIM_FAIL, SIM_PUT, 1);
    FAILS(upw_wait(t, first.ticket, &test_err), UPW_IO, "simulated");
    FAILS(upw_wait(t, second.ticket, &test_err), UPW_IO, "simulated");
    expect_pairs(t, "1=10");
    FAILS(put_pair(t, 3, 30), UPW_IO, "simulated");
    FAILS(upw_flush(t, &test_err), UPW_IO, "simulated");
    FAILS(upw_checkpoint(t, &test_err), UPW_IO, "simulated");
    FAILS(upw_close_writers(t, &test_err), UPW_IO, "simulated");
    OK(put_pair_with(t, 4, 40, (upw_write_options){.no_wait = true}, &second));
    OK(upw_wait(t, second.ticket, &test_err));
    upw_write_result third = {sizeof third};
    OK(put_pair_with(t, 5, 50, (upw_write_options){.no_wait = true}, &third));
    sim_inject(p->writer.store, SIM_FAIL, SIM_PUT, 1);
    FAILS(upw_wait(t, third.ticket, &test_err), UPW_IO, "simulated");
    OK(upw_wait(t, second.ticket, &test_err));
    FAILS(upw_wait(t, first.ticket, &test_err), UPW_IO, "simulated");
    OK(pairs_restart(p));
    expect_pairs(p->writer.table, "1=10 4=40");
}

static void a_reader_sleeps_through_a_rename_and_a_clean_up(void **state) {
    pairs *p = *state;
    OK(put_pair(p->writer.table, 1, 10));
    upw_table *reader = pairs_open_other(p, (upw_open_options){.read_only = true});
    upw_column_change rename = {sizeof rename, "w"};
    OK(upw_alter_column(p->writer.table, "v", &rename, &test_err));
    OK(upw_checkpoint(p->writer.table, &test_err));
    OK(collect_all_garbage(p->writer.table, &test_err));
    expect_pairs(reader, "1=10");
}

static void die_committing(void *context, sim_call call, const char *path) {
    if (call == SIM_PUT && strstr(path, ".manifest")) sim_inject(context, SIM_DIE, SIM_PUT, 1);
}

/* The dead compactor's version may be visible and yet not durable. */
static void no_write_rests_on_a_version_that_power_loss_can_take(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 80; seed++) {
        pairs p;
        pairs_init(&p, NULL, seed);
        OK(put_pair(p.writer.table, 1, 10));
        OK(upw_flush(p.writer.table, &test_err));
        upw_table *compactor = pairs_open_other(&p, (upw_open_options){0});
        sim_set_hook(p.other.store, die_committing, p.other.store);
        assert_int_not_equal(upw_compact(compactor, &test_err), UPW_OK);
        sim_advance(p.disk, NS_PER_SECOND);
        OK(put_pair_at(p.writer.table, 2, 20, seed % 2 ? UPW_DURABILITY_OS : UPW_DURABILITY_SYNC));
        if (seed % 2) OK(upw_flush(p.writer.table, &test_err));
        sim_lose_power(p.disk);
        OK(pairs_restart(&p));
        expect_pairs(p.writer.table, "1=10 2=20");
        pairs_free(&p);
    }
}

typedef struct footprint {
    uint64_t files, bytes, memory;
} footprint;

static void count_manifests(pairs *p, footprint *f) {
    store_listing shards;
    OK(store_list(p->writer.store, "_mem_wal", 0, &shards, &test_err));
    sim_usage kept =
        sim_count(p->disk, store_join("_mem_wal", "%s/manifest/", shards.at->name).text);
    sim_usage all = sim_count(p->disk, "");
    store_listing_free(&shards);
    f->files = MAX(f->files, all.objects - kept.objects);
    f->bytes = MAX(f->bytes, all.bytes - kept.bytes);
}

/* The peak over that many upserts, a quarter of a second apart. Shard manifests are left out. */
static footprint overwrite(pairs *p, uint64_t upserts) {
    footprint peak = {0};
    for (uint64_t i = 1; i <= upserts; i++) {
        OK(put_pair(p->writer.table, (int64_t)(i * 37 % 100), (int64_t)i));
        sim_advance(p->disk, NS_PER_SECOND / 4);
        if (i % 40) continue;
        OK(upw_maintain(p->writer.table, &test_err));
        count_manifests(p, &peak);
        table_status status;
        table_get_status(p->writer.table, &status);
        peak.memory = MAX(peak.memory, status.memory_bytes);
    }
    return peak;
}

/* UPWELL_UPSERTS is how many follow the first 3,000. */
static void endless_overwrites_level_off(void **state) {
    pairs *p = *state;
    footprint early = overwrite(p, 3000), late = overwrite(p, test_setting("UPWELL_UPSERTS", 6000));
    assert_in_range(late.files, 1, early.files * 5 / 4);
    assert_in_range(late.bytes, 1, early.bytes * 5 / 4);
    assert_in_range(late.memory, 1, early.memory * 5 / 4);
}

static void die_listing_an_sstable(void *opening, sim_call call, const char *path) {
    if (call == SIM_PUT && strstr(path, ".binpb")) sim_inject(opening, SIM_DIE, SIM_PUT, 1);
}

/* After a compaction, the start of the WAL would be replayed over later rows. */
static void nothing_rests_on_a_flush_that_power_loss_can_take(void **state) {
    (void)state;
    unsigned compacted = 0;
    for (uint64_t seed = 0; seed < 160; seed++) {
        pairs p;
        pairs_init(&p, NULL, seed);
        OK(put_pair(p.writer.table, 1, 10));
        OK(put_pair_at(p.writer.table, 1, 11, UPW_DURABILITY_OS));
        OK(put_pair_at(p.writer.table, 2, 20, UPW_DURABILITY_OS));
        sim_set_hook(p.writer.store, die_listing_an_sstable, p.writer.store);
        assert_int_not_equal(upw_flush(p.writer.table, &test_err), UPW_OK);
        uint64_t version;
        bool flushes = seed % 2;
        upw_table *next = pairs_open_other(&p, (upw_open_options){0});
        OK((flushes ? upw_flush : upw_compact)(next, &test_err));
        OK(upw_table_version(next, &version, &test_err));
        sim_lose_power(p.disk);
        OK(pairs_restart(&p));
        if (flushes || version > 1) expect_pairs(p.writer.table, "1=11 2=20");
        compacted += version > 1;
        pairs_free(&p);
    }
    assert_true(compacted > 10);
}

static void a_chore_with_nothing_to_do_makes_what_it_saw_durable(void **state) {
    (void)state;
    unsigned landed = 0;
    for (uint64_t seed = 0; seed < 80; seed++) {
        pairs p;
        pairs_init(&p, NULL, seed);
        sim_set_hook(p.writer.store, die_committing, p.writer.store);
        upw_write_options bypass = {.use_lsm = UPW_LSM_BYPASS};
        assert_int_not_equal(put_pair_with(p.writer.table, 1, 10, bypass, NULL), UPW_OK);
        uint64_t rows;
        upw_table *next = pairs_open_other(&p, (upw_open_options){0});
        OK((seed % 2 ? upw_flush : upw_compact)(next, &test_err));
        OK(upw_count(next, NULL, &rows, &test_err));
        sim_lose_power(p.disk);
        OK(pairs_restart(&p));
        expect_pairs(p.writer.table, rows ? "1=10" : "");
        landed += rows > 0;
        pairs_free(&p);
    }
    assert_true(landed > 10);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_flush_is_not_passed),
        WITH_PAIRS(an_unlogged_overwrite_deletes_nothing_from_the_base),
        WITH_PAIRS(the_slower_compactor_changes_nothing),
        WITH_PAIRS(a_second_writer_joins_the_first_and_outlasts_it),
        WITH_PAIRS(a_late_writer_is_fenced_after_clean_up),
        WITH_PAIRS(closing_before_a_takeover_is_noticed_hides_no_row),
        WITH_PAIRS(a_lost_reply_is_acknowledged_once),
        WITH_PAIRS(a_lost_request_skips_no_position),
        WITH_PAIRS(a_full_disk_fails_writes_and_not_reads),
        WITH_PAIRS(a_failed_no_wait_commit_is_reported_and_undone),
        WITH_PAIRS(a_reader_sleeps_through_a_rename_and_a_clean_up),
        cmocka_unit_test(no_write_rests_on_a_version_that_power_loss_can_take),
        cmocka_unit_test(a_chore_with_nothing_to_do_makes_what_it_saw_durable),
        cmocka_unit_test(nothing_rests_on_a_flush_that_power_loss_can_take),
        WITH_PAIRS(endless_overwrites_level_off),
    };
    return RUN_TESTS(tests, argc, argv);
}
