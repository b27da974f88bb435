/* Creating, overwriting, restoring and tagging, under faults and beside other handles. */
#include "api/handles.h"
#include "gc/gc_lock.h"
#include "support/pairs.h"
#include "write/create.h"

#define BEFORE "1=11 2=20 3=30"

static uint64_t version_of(upw_table *t) {
    uint64_t version;
    OK(upw_table_version(t, &version, &test_err));
    return version;
}

static void expect_pairs_at(pairs *p, uint64_t version, const char *wanted) {
    actor a;
    OK(actor_open(p->disk, (upw_open_options){.version = version}, &a));
    expect_pairs(a.table, wanted);
    OK(actor_close(&a));
}

/* Version 2 has 1=10, and BEFORE lies in every tier. */
static void fill(pairs *p) {
    upw_table *t = p->writer.table;
    OK(put_pair(t, 1, 10));
    OK(upw_checkpoint(t, &test_err));
    OK(put_pair(t, 2, 20));
    OK(upw_flush(t, &test_err));
    OK(put_pair(t, 1, 11));
    OK(put_pair(t, 3, 30));
}

/* To 7=71, with a key that repeats and one that is deleted. */
static upw_status overwrite(sim_disk *disk, store *st) {
    static const struct {
        integers values;
        bool deletes;
    } rows[] = {{{{7, 70}}}, {{{8, 80}}}, {{{8}}, true}, {{{9}}, true}, {{{7, 71}}}};
    upw_create_options options = {sizeof options, (const char *[]){"id"}, 1, .overwrite = true};
    upw_open_options opening = {sizeof opening, .manual_maintenance = true, .threads = 1};
    creation *cr = NULL;
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < COUNT_OF(rows) && rc == UPW_OK; i++) {
        upw_batch *row = one_row("id int64, v int64", rows[i].values);
        if (!cr)
            rc = creation_begin(st, sim_env(disk), row->schema, &options, &opening, &cr, &test_err);
        if (rc == UPW_OK) rc = upw_creation_add(cr, row, &rows[i].deletes, &test_err);
        upw_batch_free(row);
    }
    if (rc == UPW_OK) rc = creation_commit(cr, NULL, &test_err);
    creation_free(cr);
    return rc;
}

static void a_fault_leaves_the_old_table_or_the_new(void **state) {
    (void)state;
    const sim_fault faults[] = {SIM_FAIL, SIM_LOSE_REPLY, SIM_POWER_LOSS};
    for (size_t i = 0; i < 2 * COUNT_OF(faults); i++) {
        bool restores = i % 2, fired = true;
        for (uint64_t n = 1; fired; n++) {
            pairs p;
            pairs_init(&p, NULL, n);
            fill(&p);
            OK(pairs_restart(&p));
            sim_inject(p.writer.store, faults[i / 2], SIM_ANY, n);
            upw_status rc = restores ? upw_restore(p.writer.table, 2, NULL, 0, NULL, &test_err)
                                     : overwrite(p.disk, p.writer.store);
            fired = sim_withdraw_fault(p.writer.store);
            assert_true(rc == UPW_OK || fired);
            bool doubtful = rc == UPW_OUTCOME_UNKNOWN || sim_is_dead(p.writer.store);
            sim_lose_power(p.disk);
            OK(pairs_restart(&p));
            upw_table *t = p.writer.table;
            uint64_t rows;
            OK(upw_count(t, NULL, &rows, &test_err));
            bool done = rc == UPW_OK || (doubtful && rows == 1);
            const char *wanted = !done ? BEFORE : restores ? "1=10" : "7=71";
            expect_pairs(t, wanted);
            if (done) expect_pairs_at(&p, version_of(t) - 1, BEFORE);
            OK(upw_checkpoint(t, &test_err));
            OK(collect_all_garbage(t, &test_err));
            expect_pairs_in(t, UPW_TIERS_BASE, wanted);
            pairs_free(&p);
        }
    }
}

static void a_failed_creation_leaves_nothing(void **state) {
    (void)state;
    for (uint64_t n = 1, fired = true; fired; n++) {
        pairs p = {sim_disk_new(n)};
        store *st;
        OK(sim_open(p.disk, &st, &test_err));
        sim_inject(st, SIM_FAIL, SIM_ANY, n);
        upw_status rc = overwrite(p.disk, st);
        fired = sim_withdraw_fault(st);
        if (rc == UPW_OK)
            expect_pairs_at(&p, 1, "7=71");
        else
            assert_int_equal(sim_count(p.disk, "").objects, 0);
        store_unref(st);
        pairs_free(&p);
    }
}

static void a_restore_can_be_undone_and_is_followed(void **state) {
    pairs *p = *state;
    upw_table *t = p->writer.table, *reader = pairs_open_other(p, (upw_open_options){0});
    fill(p);
    expect_pairs(reader, BEFORE);
    uint64_t restored;
    OK(upw_restore(t, 2, NULL, 0, &restored, &test_err));
    OK(put_pair(t, 4, 40));
    expect_pairs(reader, "1=10 4=40");
    OK(upw_restore(t, restored - 1, NULL, 0, &restored, &test_err));
    expect_pairs(reader, BEFORE);
    expect_pairs_at(p, restored - 1, "1=10 4=40");
    FAILS(upw_restore(t, 99, NULL, 0, NULL, &test_err), UPW_NOT_FOUND, "no version 99");
    FAILS(upw_restore(t, 0, "../x", 0, NULL, &test_err), UPW_INVALID, "name");
}

static void a_tag_holds_the_rows_though_a_compaction_came_between(void **state) {
    pairs *p = *state;
    upw_table *t = p->writer.table;
    fill(p);
    uint64_t version = version_of(t);
    OK(upw_compact(t, &test_err));
    OK(upw_create_tag(t, "now", version, &test_err));
    OK(upw_create_tag(t, "first", 1, &test_err));
    OK(upw_restore(t, 0, "first", 0, NULL, &test_err));
    expect_pairs(t, "");
    OK(upw_restore(t, 0, "now", 0, NULL, &test_err));
    expect_pairs(t, BEFORE);
}

/* Taking over stands in for a store without locks. */
static void a_remote_writer_goes_on_after_a_loan_but_not_after_a_takeover(void **state) {
    static store_traffic traffic;
    pairs *p = *state;
    upw_table *t = p->writer.table,
              *other = pairs_open_other(p, (upw_open_options){.takeover = true});
    p->writer.store->traffic = p->other.store->traffic = &traffic;
    OK(put_pair(t, 1, 10));
    OK(upw_create_tag(other, "one", version_of(other), &test_err));
    FAILS(upw_restore(other, 1, NULL, 0, NULL, &test_err), UPW_INVALID, "check it out first");
    OK(upw_restore(other, 1, NULL, 1, NULL, &test_err));
    sim_advance(p->disk, 2 * NS_PER_SECOND);
    OK(put_pair(t, 2, 20));
    expect_pairs(other, "2=20");
    OK(put_pair(other, 3, 30));
    sim_advance(p->disk, 2 * NS_PER_SECOND);
    FAILS(put_pair(t, 4, 40), UPW_FENCED, "fenced");
}

static void clean_up_waits_while_it_is_locked_out(void **state) {
    pairs *p = *state;
    fill(p);
    OK(upw_checkpoint(p->writer.table, &test_err));
    pairs_open_other(p, (upw_open_options){0});
    OK(gc_lock_out(p->other.store, sim_env(p->disk), 0, &test_err));
    sim_advance(p->disk, 3600 * NS_PER_SECOND);
    uint64_t before = sim_count(p->disk, "_mem_wal/").objects;
    FAILS(collect_all_garbage(p->writer.table, &test_err), UPW_BUSY, "repair");
    OK(upw_maintain(p->writer.table, &test_err));
    assert_int_equal(sim_count(p->disk, "_mem_wal/").objects, before);
    gc_let_in(p->other.store);
    OK(upw_maintain(p->writer.table, &test_err));
    assert_true(sim_count(p->disk, "_mem_wal/").objects < before);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fault_leaves_the_old_table_or_the_new),
        cmocka_unit_test(a_failed_creation_leaves_nothing),
        WITH_PAIRS(a_restore_can_be_undone_and_is_followed),
        WITH_PAIRS(a_tag_holds_the_rows_though_a_compaction_came_between),
        WITH_PAIRS(a_remote_writer_goes_on_after_a_loan_but_not_after_a_takeover),
        WITH_PAIRS(clean_up_waits_while_it_is_locked_out),
    };
    return RUN_TESTS(tests, argc, argv);
}
