/* Writes that change more than the log should hold. The budget is small, so that tables of a few
 * megabytes are enough. */
#include <stdio.h>

#include "support/actor.h"
#include "support/id_batches.h"
#include "support/placed_table.h"
#include "table/table.h"

enum { ROWS = 8000, BUDGET_BYTES = 1 << 20 };

#define COLUMNS "id int64, n int64, v vector(64)"
#define KEYED "id int64 primary key, n int64, v vector(64)"

typedef enum { UNSHARDED, BUCKETS, BUCKETS_OUTSIDE_KEY, NO_SPEC, LAYOUTS } layout;

typedef struct fixture {
    sim_disk *disk;
    actor writer;
} fixture;

static upw_open_options small_budget(void) {
    upw_open_options options = *MANUAL;
    options.memory_bytes = BUDGET_BYTES;
    return options;
}

static void put_ids(upw_table *t, int64_t first, size_t count) {
    upw_batch *rows = id_batch(COLUMNS, first, count, NULL);
    OK(upw_upsert(t, rows, NULL, NULL, &test_err));
    upw_batch_free(rows);
}

/* The rows lie in the base table, an SSTable and a memtable. */
static fixture begin(layout how) {
    fixture f = {sim_disk_new(1)};
    upw_schema *s;
    upw_write_spec spec = {sizeof spec, UPW_SHARD_BUCKET, how == BUCKETS ? "id" : "n", 3};
    bool sharded = how == BUCKETS || how == BUCKETS_OUTSIDE_KEY;
    OK(upw_schema_parse(KEYED, &s, &test_err));
    OK(sim_create_table(
        f.disk, s,
        &(upw_create_options){sizeof(upw_create_options), .spec = sharded ? &spec : NULL}));
    upw_schema_free(s);
    OK(actor_open(f.disk, small_budget(), &f.writer));
    upw_table *t = f.writer.table;
    if (how == NO_SPEC) OK(upw_unset_write_spec(t, &test_err));
    put_ids(t, 0, ROWS - 200);
    if (how != NO_SPEC) OK(upw_checkpoint(t, &test_err));
    put_ids(t, ROWS - 300, 200);
    if (how != NO_SPEC) OK(upw_flush(t, &test_err));
    put_ids(t, ROWS - 150, 150);
    return f;
}

static upw_table *lose_power(fixture *f) {
    sim_lose_power(f->disk);
    actor_kill(&f->writer);
    OK(actor_open(f->disk, small_budget(), &f->writer));
    return f->writer.table;
}

static void end(fixture *f) {
    OK(actor_close(&f->writer));
    sim_disk_free(f->disk);
}

typedef enum { UPDATE, SHIFT_KEYS, DELETE, OVERWRITE, MERGE_UNMATCHED, PARTIAL, KINDS } kind;

static upw_status run(kind which, upw_table *t, upw_write_result *result) {
    *result = (upw_write_result){sizeof *result};
    if (which == UPDATE)
        return upw_update(t, "id >= 10", &(upw_setting){"n", "-1"}, 1, NULL, result, &test_err);
    if (which == SHIFT_KEYS)
        return upw_update(t, NULL, &(upw_setting){"id", "id + 1"}, 1, NULL, result, &test_err);
    if (which == DELETE) return upw_delete_where(t, "id >= 10", NULL, result, &test_err);
    upw_batch *rows = which == PARTIAL ? id_batch("id int64, n int64", 0, ROWS / 2, never)
                                       : id_batch(COLUMNS, -5, 10, NULL);
    upw_merge *merge =
        MERGE(.update_matched = true, .insert_unmatched = true, .delete_unmatched_by_source = true);
    upw_status rc = which == OVERWRITE ? upw_overwrite(t, rows, NULL, result, &test_err)
                    : which == PARTIAL
                        ? upw_upsert(t, rows, WRITE_OPTIONS(.partial = true), result, &test_err)
                        : upw_merge_insert(t, rows, merge, NULL, result, &test_err);
    upw_batch_free(rows);
    return rc;
}

/* How many rows each leaves, and how many of them pass a filter that tells its outcome. */
static const struct {
    uint64_t rows;
    const char *where;
    uint64_t passing, inserted, updated, deleted;
} outcomes[KINDS] = {
    [UPDATE] = {ROWS, "n = -1", ROWS - 10, .updated = ROWS - 10},
    [SHIFT_KEYS] = {ROWS, "id = n + 1", ROWS, .updated = ROWS},
    [DELETE] = {10, "id < 10", 10, .deleted = ROWS - 10},
    [OVERWRITE] = {10, "id < 5", 10, .inserted = 10, .deleted = ROWS},
    [MERGE_UNMATCHED] = {10, "id < 5", 10, .inserted = 5, .updated = 5, .deleted = ROWS - 5},
    [PARTIAL] = {ROWS, "n IS NULL AND v IS NOT NULL", ROWS / 2, .updated = ROWS / 2},
};

static bool is_done(kind which, upw_table *t) {
    return count_where(t, NULL) == outcomes[which].rows &&
           count_where(t, outcomes[which].where) == outcomes[which].passing;
}

static bool is_untouched(upw_table *t) {
    return count_where(t, NULL) == ROWS && count_where(t, "id = n AND id >= 0") == ROWS;
}

static void each_is_one_durable_commit(void **state) {
    (void)state;
    for (int i = 0; i < KINDS * LAYOUTS; i++) {
        kind which = (kind)(i % KINDS);
        /* A write that needs only the shards of its batch keeps to the log up to its limit. */
        bool logged = which == PARTIAL && i / KINDS == BUCKETS;
        fixture f = begin((layout)(i / KINDS));
        upw_write_result result;
        OK(run(which, f.writer.table, &result));
        assert_int_equal(result.version == 0, logged);
        assert_int_equal(result.inserted, outcomes[which].inserted);
        assert_int_equal(result.updated, outcomes[which].updated);
        assert_int_equal(result.deleted, outcomes[which].deleted);
        assert_true(is_done(which, f.writer.table));
        upw_table *t = lose_power(&f);
        assert_true(is_done(which, t));
        if (which != SHIFT_KEYS) expect_id_vector(t, "v", outcomes[which].rows == ROWS ? 5000 : 4);
        put_ids(t, ROWS + 5, 1);
        assert_int_equal(count_where(t, NULL), outcomes[which].rows + 1);
        end(&f);
    }
}

static void a_small_change_to_a_large_table_is_logged(void **state) {
    (void)state;
    fixture f = begin(UNSHARDED);
    upw_write_result result = {sizeof result};
    OK(upw_update(f.writer.table, "id % 100 = 0", &(upw_setting){"n", "-1"}, 1, NULL, &result,
                  &test_err));
    assert_int_equal(result.version, 0);
    assert_int_equal(count_where(f.writer.table, "n = -1"), ROWS / 100);
    end(&f);
}

static bool count_down(void *looks_left) {
    return --*(int *)looks_left < 0;
}

static void an_interrupt_at_any_point_leaves_nothing(void **state) {
    (void)state;
    for (int i = 0; i < 2 * KINDS; i++) {
        fixture f = begin(i < KINDS ? UNSHARDED : NO_SPEC);
        upw_table *t = f.writer.table;
        upw_write_result result;
        int stops = 0;
        for (int looks = 0;; looks += 1 + looks / 2, stops++) {
            int left = looks;
            upw_set_interrupt(&(upw_interrupt){count_down, &left});
            uint64_t files = sim_count(f.disk, "data").objects;
            upw_status rc = run((kind)(i % KINDS), t, &result);
            upw_set_interrupt(NULL);
            if (rc == UPW_OK) break;
            FAILS(rc, UPW_CANCELLED, "nothing was written");
            assert_true(is_untouched(t));
            if (i >= KINDS) assert_int_equal(sim_count(f.disk, "data").objects, files);
        }
        assert_in_range(stops, 5, 100);
        assert_true(is_done((kind)(i % KINDS), t));
        end(&f);
    }
}

static void power_loss_at_any_point_leaves_all_or_nothing(void **state) {
    (void)state;
    bool struck = true;
    for (uint64_t n = 1; struck; n += 1 + n / 8) {
        fixture f = begin(BUCKETS);
        upw_write_result result;
        sim_inject(f.writer.store, SIM_POWER_LOSS, SIM_WRITES, n);
        upw_status rc = run(UPDATE, f.writer.table, &result);
        struck = sim_withdraw_fault(f.writer.store);
        upw_table *t = lose_power(&f);
        assert_true(is_done(UPDATE, t) || (rc != UPW_OK && is_untouched(t)));
        end(&f);
    }
}

static void a_collision_far_into_an_update_writes_nothing(void **state) {
    (void)state;
    fixture f = begin(UNSHARDED);
    FAILS(upw_update(f.writer.table, NULL, &(upw_setting){"id", "id % 7999"}, 1, NULL, NULL,
                     &test_err),
          UPW_INVALID, "the key id = 0");
    assert_true(is_untouched(f.writer.table));
    end(&f);
}

static void a_handle_with_some_buckets_changes_just_those(void **state) {
    (void)state;
    fixture f = begin(BUCKETS);
    OK(upw_close_writers(f.writer.table, &test_err));
    actor parts[2];
    static const uint32_t buckets[] = {0, 1, 2};
    for (size_t i = 0; i < 2; i++) {
        upw_open_options options = small_budget();
        options.memory_bytes /= 2; /* Each has only a part of the rows. */
        options.buckets = buckets + i;
        options.bucket_count = 1 + i;
        OK(actor_open(f.disk, options, &parts[i]));
        OK(upw_open_writers(parts[i].table, &test_err));
    }
    uint64_t own = count_where(parts[0].table, NULL);
    upw_write_result result = {sizeof result};
    FAILS(run(SHIFT_KEYS, parts[0].table, &result), UPW_INVALID, "outside this handle's scope");
    OK(upw_update(parts[0].table, NULL, &(upw_setting){"n", "-1"}, 1, NULL, &result, &test_err));
    assert_true(result.version && result.updated == own);
    OK(upw_delete_where(parts[1].table, NULL, NULL, &result, &test_err));
    assert_true(result.version && result.deleted == ROWS - own);
    for (size_t i = 0; i < 2; i++) OK(actor_close(&parts[i]));
    assert_int_equal(count_where(f.writer.table, NULL), own);
    assert_int_equal(count_where(f.writer.table, "n = -1"), own);
    end(&f);
}

static void searches_find_the_rows_before_and_after_they_are_indexed(void **state) {
    (void)state;
    fixture f = begin(UNSHARDED);
    upw_table *t = f.writer.table;
    upw_write_result result;
    create_index_on(t, UPW_INDEX_SCALAR, "n");
    OK(run(UPDATE, t, &result));
    assert_true(is_done(UPDATE, t));
    OK(upw_maintain(t, &test_err));
    assert_true(is_done(UPDATE, t));
    end(&f);
}

/* The most that was allocated at once, whether in memory or in temporary files. */
typedef struct gauge {
    upw_table *table;
    uint64_t peak;
} gauge;

static bool note_peak(void *context) {
    gauge *g = context;
    table_status status;
    table_get_status(g->table, &status);
    g->peak = MAX(g->peak, status.memory_bytes + status.spilled_bytes);
    return false;
}

static void the_rows_are_never_all_in_memory(void **state) {
    (void)state;
    enum { WIDE_ROWS = 12000, TABLE_BYTES = WIDE_ROWS * 1536 * 4 };
    upw_schema *s;
    char path[512];
    upw_open_options options = small_budget();
    gauge g = {0};
    snprintf(path, sizeof path, "%s/t", test_directory());
    OK(upw_schema_parse("id int64 primary key, n int64, v vector(1536)", &s, &test_err));
    OK(upw_create(path, s, NULL, &options, &g.table, &test_err));
    upw_schema_free(s);
    upw_batch *rows = id_batch("id int64, n int64, v vector(1536)", 0, WIDE_ROWS, NULL);
    OK(upw_add(g.table, rows, WRITE_OPTIONS(.use_lsm = UPW_LSM_BYPASS), NULL, &test_err));
    upw_batch_free(rows);
    upw_set_interrupt(&(upw_interrupt){note_peak, &g});
    upw_status rc = upw_update(g.table, NULL, &(upw_setting){"n", "-1"}, 1, NULL, NULL, &test_err);
    upw_set_interrupt(NULL);
    OK(rc);
    assert_in_range(g.peak, 1, TABLE_BYTES / 4);
    assert_int_equal(count_where(g.table, "n = -1"), WIDE_ROWS);
    expect_id_vector(g.table, "v", WIDE_ROWS - 1);
    OK(upw_close(g.table, &test_err));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_is_one_durable_commit),
        cmocka_unit_test(a_small_change_to_a_large_table_is_logged),
        cmocka_unit_test(an_interrupt_at_any_point_leaves_nothing),
        cmocka_unit_test(power_loss_at_any_point_leaves_all_or_nothing),
        cmocka_unit_test(a_collision_far_into_an_update_writes_nothing),
        cmocka_unit_test(a_handle_with_some_buckets_changes_just_those),
        cmocka_unit_test(searches_find_the_rows_before_and_after_they_are_indexed),
        cmocka_unit_test(the_rows_are_never_all_in_memory),
    };
    return RUN_TESTS(tests, argc, argv);
}
