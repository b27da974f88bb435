/* Deletions and absent columns cost bytes in proportion to what they say, in every tier. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/actor.h"
#include "support/id_batches.h"
#include "support/placed_table.h"
#include "table/table.h"

enum { KB = 1 << 10, VECTOR_BYTES = 1536 * 4 };

#define WITH_VECTOR "id int64 primary key, n int64, wide vector(1536)"

typedef struct fixture {
    sim_disk *disk;
    actor writer;
} fixture;

static fixture begin(const char *columns, const upw_write_spec *spec) {
    fixture f = {sim_disk_new(1)};
    upw_schema *s;
    OK(upw_schema_parse(columns, &s, &test_err));
    OK(sim_create_table(f.disk, s,
                        &(upw_create_options){sizeof(upw_create_options), .spec = spec}));
    upw_schema_free(s);
    OK(actor_open(f.disk, *MANUAL, &f.writer));
    return f;
}

static void restart(fixture *f) {
    actor_kill(&f->writer);
    OK(actor_open(f->disk, *MANUAL, &f->writer));
}

static void end(fixture *f) {
    OK(actor_close(&f->writer));
    sim_disk_free(f->disk);
}

static uint64_t memtable_bytes(upw_table *t) {
    snapshot *s;
    uint64_t total = 0;
    OK(table_snapshot(t, &s, &test_err));
    for (size_t i = 0; i < s->views.count; i++)
        if (s->views.at[i].segment->kind == SEGMENT_MEMTABLE) total += view_bytes(&s->views.at[i]);
    snapshot_unref(s);
    return total;
}

/* In the log, in memory before and after a replay, in an SSTable and in the base table. The files
 * of earlier tiers stay, so each bound includes them. */
static void expect_cost(fixture *f, uint64_t max_bytes, const char *where, uint64_t rows) {
    assert_in_range(sim_count(f->disk, "_mem_wal").bytes, 1, max_bytes);
    assert_in_range(memtable_bytes(f->writer.table), 1, max_bytes);
    assert_int_equal(count_where(f->writer.table, where), rows);
    restart(f);
    assert_in_range(memtable_bytes(f->writer.table), 1, max_bytes);
    assert_int_equal(count_where(f->writer.table, where), rows);
    OK(upw_flush(f->writer.table, &test_err));
    assert_in_range(sim_count(f->disk, "_mem_wal").bytes, 1, 3 * max_bytes);
    assert_int_equal(count_where(f->writer.table, where), rows);
    OK(upw_compact(f->writer.table, &test_err));
    assert_in_range(sim_count(f->disk, "data").bytes, 0, max_bytes);
    assert_int_equal(count_where(f->writer.table, where), rows);
}

static const char *const wide_types[] = {
    "vector(1536)",
    "vector(1536) not null",
    "fixed_size_binary(6144)",
    "struct<a vector(768), b struct<c vector(768), d string>>",
};

static void deletions_cost_their_keys_beside_any_wide_type(void **state) {
    (void)state;
    enum { KEYS = 5000 };
    for (size_t i = 0; i < 2 * COUNT_OF(wide_types); i++) {
        char columns[128];
        snprintf(columns, sizeof columns, "id int64 primary key, wide %s", wide_types[i / 2]);
        fixture f = begin(columns, i % 2 ? WRITE_SPEC(UPW_SHARD_BUCKET, "id", 3) : NULL);
        upw_batch *ids = id_batch("id int64", 0, KEYS, NULL);
        OK(upw_delete_keys(f.writer.table, ids, NULL, NULL, &test_err));
        upw_batch_free(ids);
        expect_cost(&f, KEYS * 50, NULL, 0);
        end(&f);
    }
}

static void rows_without_a_wide_column_cost_their_values(void **state) {
    (void)state;
    enum { ROWS = 5000 };
    /* Left out, all null, and without a type; by each kind of write. */
    const char *given[] = {"id int64", "id int64, wide vector(1536)", "id int64, wide null"};
    for (size_t i = 0; i < 3 * COUNT_OF(given); i++) {
        fixture f = begin(WITH_VECTOR, NULL);
        upw_table *t = f.writer.table;
        upw_batch *rows = id_batch(given[i / 3], 0, ROWS, never);
        OK(i % 3 == 0 ? upw_upsert(t, rows, NULL, NULL, &test_err)
           : i % 3 == 1
               ? upw_add(t, rows, NULL, NULL, &test_err)
               : upw_merge_insert(t, rows, MERGE(.insert_unmatched = true), NULL, NULL, &test_err));
        upw_batch_free(rows);
        expect_cost(&f, ROWS * 50, "wide IS NULL", ROWS);
        end(&f);
    }
}

/* As Arrow has them, these nulls would be 3.9 GB. */
static void a_large_batch_of_ids_is_stored_on_both_paths(void **state) {
    (void)state;
    enum { ROWS = 640000 };
    upw_batch *ids = id_batch("id int64", 0, ROWS, NULL);
    for (upw_lsm_use path = UPW_LSM_REQUIRED; path <= UPW_LSM_BYPASS; path++) {
        fixture f = begin(WITH_VECTOR, NULL);
        OK(upw_upsert(f.writer.table, ids, WRITE_OPTIONS(.use_lsm = path), NULL, &test_err));
        assert_in_range(sim_count(f.disk, "").bytes, ROWS * 8, ROWS * 32);
        EXPECT_QUERY(f.writer.table, (upw_query){.where = "id = 639999"}, "[639999, null, null]");
        end(&f);
    }
    upw_batch_free(ids);
}

static void an_index_finds_one_vector_among_pages_of_nulls(void **state) {
    (void)state;
    enum { ROWS = 5000 };
    fixture f = begin(WITH_VECTOR, NULL);
    create_index_on(f.writer.table, UPW_INDEX_VECTOR, "wide");
    upw_batch *ids = id_batch("id int64", 0, ROWS, NULL);
    upw_batch *one = id_batch("id int64, wide vector(1536)", -1, 1, NULL);
    OK(upw_upsert(f.writer.table, ids, NULL, NULL, &test_err));
    OK(upw_upsert(f.writer.table, one, NULL, NULL, &test_err));
    OK(upw_maintain(f.writer.table, &test_err));
    OK(upw_optimize(f.writer.table, &test_err));
    assert_in_range(sim_count(f.disk, "data").bytes, 1, ROWS * 50);
    upw_vector_search near = {sizeof near, .vectors = upw_array_floats(upw_batch_column(one, 1), 0),
                              .dimension = 1536};
    upw_query nearest = {.select = NAMES("id"), .select_count = 1, .near = &near};
    EXPECT_QUERY(f.writer.table, nearest, "[-1, 0.0]");
    upw_batch_free(ids);
    upw_batch_free(one);
    end(&f);
}

static bool every_hundredth(int64_t id) {
    return id % 100 == 0;
}

static void a_mixed_batch_pays_for_its_upserts_alone(void **state) {
    (void)state;
    enum { ROWS = 3000 };
    bool deletes[ROWS];
    for (int i = 0; i < ROWS; i++) deletes[i] = !every_hundredth(i);
    /* A change stream may bring the old values with its deletions. */
    for (int with_values = 0; with_values < 2; with_values++) {
        fixture f = begin(WITH_VECTOR, NULL);
        upw_batch *rows =
            id_batch("id int64, wide vector(1536)", 0, ROWS, with_values ? NULL : every_hundredth);
        OK(upw_apply(f.writer.table, rows, deletes, NULL, NULL, &test_err));
        upw_batch_free(rows);
        expect_cost(&f, ROWS / 100 * VECTOR_BYTES + ROWS * 50, "wide IS NOT NULL", ROWS / 100);
        expect_id_vector(f.writer.table, "wide", 2900);
        end(&f);
    }
}

static void scattered_vectors_cost_little_on_disk(void **state) {
    (void)state;
    enum { ROWS = 3000, MAX_BYTES = ROWS / 100 * VECTOR_BYTES + ROWS * 50 };
    fixture f = begin(WITH_VECTOR, NULL);
    upw_batch *rows = id_batch("id int64, wide vector(1536)", 0, ROWS, every_hundredth);
    OK(upw_upsert(f.writer.table, rows, NULL, NULL, &test_err));
    upw_batch_free(rows);
    assert_in_range(sim_count(f.disk, "").bytes, 1, MAX_BYTES);
    restart(&f);
    expect_id_vector(f.writer.table, "wide", 700);
    DELETE_IDS(f.writer.table, "[1], [1500]");
    OK(upw_checkpoint(f.writer.table, &test_err));
    assert_in_range(sim_count(f.disk, "data").bytes, 1, MAX_BYTES);
    assert_int_equal(count_where(f.writer.table, "wide IS NOT NULL"), ROWS / 100 - 1);
    expect_id_vector(f.writer.table, "wide", 700);
    end(&f);
}

/* Writes that do not wait are logged together, and small batches are merged in the memtable. */
static void one_vector_among_many_small_deletions(void **state) {
    (void)state;
    enum { WRITES = 1200, KEYS_PER_WRITE = 4 };
    fixture f = begin(WITH_VECTOR, NULL);
    upw_write_result last = {sizeof last};
    for (int64_t i = 0; i < WRITES; i++) {
        upw_batch *rows = i % 600 ? id_batch("id int64", i * KEYS_PER_WRITE, KEYS_PER_WRITE, NULL)
                                  : id_batch("id int64, wide vector(1536)", -i, 1, NULL);
        OK((i % 600 ? upw_delete_keys : upw_upsert)(
            f.writer.table, rows, WRITE_OPTIONS(.no_wait = true), &last, &test_err));
        upw_batch_free(rows);
    }
    OK(upw_wait(f.writer.table, last.ticket, &test_err));
    expect_cost(&f, WRITES * 700, NULL, 2);
    expect_id_vector(f.writer.table, "wide", -600);
    end(&f);
}

static char *many_columns(size_t count) {
    char *text = malloc(32 * (count + 1)), *to = text;
    assert_non_null(text);
    to += sprintf(to, "id int64 primary key");
    for (size_t i = 0; i < count; i++)
        to += sprintf(to, ", c%zu %s", i, i % 2 ? "string" : "int64");
    return text;
}

static void two_values_among_a_thousand_columns(void **state) {
    (void)state;
    enum { WRITES = 200 };
    char *columns = many_columns(1000), given[64], row[64];
    fixture f = begin(columns, NULL);
    free(columns);
    for (int i = 0; i < WRITES; i++) {
        snprintf(given, sizeof given, "id int64, c%d int64", i % 50 * 2);
        snprintf(row, sizeof row, "[%d, %d]", i, i);
        PUT(f.writer.table, given, row);
    }
    assert_in_range(sim_count(f.disk, "_mem_wal").bytes, 1, WRITES * 3 * KB / 2);
    assert_in_range(memtable_bytes(f.writer.table), 1, WRITES * KB);
    restart(&f);
    upw_query some = {.select = NAMES("id", "c6", "c7"), .select_count = 3, .where = "c6 > 100"};
    EXPECT_QUERY(f.writer.table, some, "[103, 103, null], [153, 153, null]");
    OK(upw_checkpoint(f.writer.table, &test_err));
    EXPECT_QUERY(f.writer.table, some, "[103, 103, null], [153, 153, null]");
    end(&f);
}

static uint32_t frozen_memtables(upw_table *t) {
    snapshot *s;
    uint32_t count = 0;
    OK(table_snapshot(t, &s, &test_err));
    for (size_t i = 0; i < s->views.count; i++) count += s->views.at[i].frozen;
    snapshot_unref(s);
    return count;
}

/* Each entry repeats a column's long name, so the log is far larger than the rows. */
static void a_large_log_of_small_rows_is_flushed(void **state) {
    (void)state;
    enum { NAME_BYTES = 20 * KB, ENTRIES_PER_MEBIBYTE = 50 };
    static char columns[NAME_BYTES + 64];
    strcpy(columns, "id int64 primary key, ");
    memset(columns + strlen(columns), 'n', NAME_BYTES);
    memcpy(columns + strlen(columns), " int64", sizeof " int64");
    fixture f =
        begin(columns, WRITE_SPEC(.defaults = &(upw_setting){"max_memtable_size", "65536"}, 1));
    for (int i = 0; i < ENTRIES_PER_MEBIBYTE * 3 / 2; i++) {
        if (i == ENTRIES_PER_MEBIBYTE * 3 / 4) {
            assert_int_equal(frozen_memtables(f.writer.table), 0);
            restart(&f); /* What the next writer replays counts too. */
        }
        PUT(f.writer.table, columns, "[1, 1]");
    }
    assert_int_equal(frozen_memtables(f.writer.table), 1);
    end(&f);
}

static void a_column_that_an_entry_lacks_may_be_renamed_or_dropped(void **state) {
    (void)state;
    for (row_location place = 0; place < ROW_LOCATIONS; place++) {
        placed_table p =
            placed_create("id int64 primary key, wide vector(1536), a int64, b int64", NULL);
        PUT(p.t, "id int64, b int64", "[1, 10], [2, 20]");
        DELETE_IDS(p.t, "[2]");
        OK(upw_drop_column(p.t, "wide", &test_err));
        OK(upw_alter_column(p.t, "a", COLUMN_CHANGE(.rename = "wide"), &test_err));
        OK(upw_alter_column(p.t, "b", COLUMN_CHANGE(.rename = "a"), &test_err));
        placed_move(&p, place);
        EXPECT_ROWS(p.other, "[1, null, 10]");
        placed_close(&p);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(deletions_cost_their_keys_beside_any_wide_type),
        cmocka_unit_test(rows_without_a_wide_column_cost_their_values),
        cmocka_unit_test(a_large_batch_of_ids_is_stored_on_both_paths),
        cmocka_unit_test(an_index_finds_one_vector_among_pages_of_nulls),
        cmocka_unit_test(a_mixed_batch_pays_for_its_upserts_alone),
        cmocka_unit_test(scattered_vectors_cost_little_on_disk),
        cmocka_unit_test(one_vector_among_many_small_deletions),
        cmocka_unit_test(two_values_among_a_thousand_columns),
        cmocka_unit_test(a_large_log_of_small_rows_is_flushed),
        cmocka_unit_test(a_column_that_an_entry_lacks_may_be_renamed_or_dropped),
    };
    return RUN_TESTS(tests, argc, argv);
}
