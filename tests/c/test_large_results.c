/* Results that are several times a batch's bytes. Had they a hundred times as many, a batch that
 * held them all would overflow Arrow's offsets. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/budget.h"
#include "query/batch_size.h"
#include "support/shop.h"
#include "table/table.h"

enum { ROWS = 1200, BODY_BYTES = 40000, STEP = 7 };

static upw_table *wide;

/* The bodies tie for all but their last bytes, by which they come in steps of 7 ids. */
static size_t rank_of(int64_t id) {
    return (size_t)id * STEP % ROWS;
}

static void write_rows(const upw_schema *columns, int64_t first, int64_t end) {
    upw_builder *b;
    upw_batch *rows;
    static char body[BODY_BYTES + 1];
    memset(body, 'x', BODY_BYTES);
    OK(upw_builder_new(columns, &b, &test_err));
    for (int64_t id = first; id < end; id++) {
        snprintf(body + BODY_BYTES - 4, 5, "%04zu", rank_of(id));
        OK(upw_builder_append(upw_builder_child(b, 0), upw_int(id), &test_err));
        OK(upw_builder_append(upw_builder_child(b, 1), upw_text(body), &test_err));
        OK(upw_builder_append_floats(upw_builder_child(b, 2), &(float){(float)id}, 1, &test_err));
        OK(upw_builder_end(b, &test_err));
    }
    OK(upw_builder_finish(b, &rows, &test_err));
    OK(upw_upsert(wide, rows, NULL, NULL, &test_err));
    upw_batch_free(rows);
    upw_builder_free(b);
}

/* The last rows stay in one chunk of the memtable. */
static int fill(void **state) {
    (void)state;
    upw_schema *columns;
    upw_create_options key = {sizeof key, (const char *[]){"id"}, 1};
    upw_open_options options = {sizeof options, UPW_DURABILITY_OS, .manual_maintenance = true,
                                .memtable_bytes = 64 << 20};
    OK(upw_schema_parse("id int64, body string, emb vector(1)", &columns, &test_err));
    OK(upw_create(test_directory(), columns, &key, &options, &wide, &test_err));
    write_rows(columns, 0, ROWS / 2);
    OK(upw_checkpoint(wide, &test_err));
    write_rows(columns, ROWS / 2, ROWS);
    upw_schema_free(columns);
    return 0;
}

static int close_table(void **state) {
    (void)state;
    OK(upw_close(wide, &test_err));
    return 0;
}

typedef int64_t id_at(size_t row);

static int64_t rising(size_t row) {
    return (int64_t)row;
}

static int64_t falling(size_t row) {
    return ROWS - 1 - (int64_t)row;
}

static int64_t by_body(size_t row) {
    return (int64_t)(row * 343 % ROWS); /* 343 times 7 is 1, modulo 1,200. */
}

static int64_t always_five(size_t row) {
    (void)row;
    return 5;
}

/* Frees the cursor, and returns the number of batches. */
static size_t expect_rows(upw_cursor *cursor, size_t count, id_at *wanted) {
    size_t seen = 0, batches = 0;
    for (upw_batch *rows;; upw_batch_free(rows), batches++) {
        OK(upw_cursor_next(cursor, &rows, &test_err));
        if (!rows) break;
        assert_in_range(upw_batch_bytes(rows), 1, BATCH_BYTES + BATCH_BYTES / 8);
        for (size_t i = 0; i < upw_batch_rows(rows); i++, seen++) {
            upw_value body = cell(rows, "body", i);
            char rank[5] = {0};
            assert_int_equal(cell(rows, "id", i).as.integer, wanted(seen));
            assert_int_equal(body.as.bytes.size, BODY_BYTES);
            memcpy(rank, body.as.bytes.data + BODY_BYTES - 4, 4);
            assert_int_equal(strtoul(rank, NULL, 10), rank_of(wanted(seen)));
        }
    }
    assert_int_equal(seen, count);
    upw_cursor_free(cursor);
    return batches;
}

static void expect_query(upw_query query, size_t count, id_at *wanted) {
    upw_cursor *cursor;
    query.struct_size = sizeof query;
    OK(upw_run(wide, &query, &cursor, &test_err));
    size_t batches = expect_rows(cursor, count, wanted);
    /* Nor are they needlessly small. A plain scan's end with the stored pages. */
    if (query.order_by || query.near) assert_in_range(batches, 1, 20);
}

static void scans_sorts_and_searches_are_cut_by_bytes(void **state) {
    (void)state;
    upw_vector_search near = {sizeof near, .vectors = &(float){-1}, .dimension = 1};
    expect_query((upw_query){0}, ROWS, rising);
    expect_query((upw_query){.where = "body LIKE 'x%'"}, ROWS, rising);
    expect_query((upw_query){.order_by = &(upw_order){"id", true}, .order_by_count = 1}, ROWS,
                 falling);
    expect_query((upw_query){.near = &near, .limit = ROWS}, ROWS, rising);
    expect_query(
        (upw_query){.near = &near, .limit = ROWS, .where = "body LIKE 'x%'", .postfilter = true},
        ROWS, rising);
}

static void a_sort_may_be_by_large_values(void **state) {
    (void)state;
    upw_query query = {.order_by = &(upw_order){"body"}, .order_by_count = 1};
    expect_query(query, ROWS, by_body);
    query.limit = 500; /* The pile is cut, and what is left of it fills more than a block. */
    expect_query(query, 500, by_body);
}

static void computed_columns_are_cut_by_what_they_make(void **state) {
    (void)state;
    upw_query query = {sizeof query, .computed = &(upw_setting){"long", "repeat('y', 40000 + id)"},
                       .computed_count = 1};
    upw_cursor *cursor;
    size_t seen = 0;
    OK(upw_run(wide, &query, &cursor, &test_err));
    for (upw_batch *rows;; upw_batch_free(rows)) {
        OK(upw_cursor_next(cursor, &rows, &test_err));
        if (!rows) break;
        assert_in_range(upw_batch_bytes(rows), 1, BATCH_BYTES + BATCH_BYTES / 8);
        for (size_t i = 0; i < upw_batch_rows(rows); i++)
            assert_int_equal(cell(rows, "long", i).as.bytes.size, 40000 + seen++);
    }
    assert_int_equal(seen, ROWS);
    upw_cursor_free(cursor);
}

static upw_batch *keys_of(id_at *ids) {
    upw_schema *columns;
    upw_builder *b;
    upw_batch *rows;
    OK(upw_schema_parse("id int64", &columns, &test_err));
    OK(upw_builder_new(columns, &b, &test_err));
    for (size_t row = 0; row < ROWS; row++) {
        OK(upw_builder_append(upw_builder_child(b, 0), upw_int(ids(row)), &test_err));
        OK(upw_builder_end(b, &test_err));
    }
    OK(upw_builder_finish(b, &rows, &test_err));
    upw_builder_free(b);
    upw_schema_free(columns);
    return rows;
}

static void lookups_have_cursors(void **state) {
    (void)state;
    static uint64_t fives[ROWS];
    static upw_key_state states[ROWS];
    upw_cursor *cursor;
    upw_batch *asked = keys_of(by_body), *whole;
    OK(upw_run_keys(wide, asked, NULL, &cursor, states, &test_err));
    expect_rows(cursor, ROWS, by_body);
    assert_int_equal(states[ROWS - 1], UPW_KEY_LIVE);
    OK(upw_get_many(wide, asked, NULL, &whole, NULL, &test_err));
    assert_int_equal(cell(whole, "id", ROWS - 1).as.integer, by_body(ROWS - 1));
    upw_batch_free(whole);
    FAILS(upw_run_keys(wide, asked, &(upw_query){sizeof(upw_query), .where = "true"}, &cursor, NULL,
                       &test_err),
          UPW_INVALID, "no filter");
    upw_batch_free(asked);

    upw_query base = {sizeof base, UPW_TIERS_BASE};
    for (size_t i = 0; i < ROWS; i++) fives[i] = 5;
    OK(upw_run_offsets(wide, fives, ROWS, &base, &cursor, &test_err));
    expect_rows(cursor, ROWS, always_five);
    base.offset = 100;
    OK(upw_run_row_ids(wide, fives, ROWS, &base, &cursor, &test_err));
    expect_rows(cursor, ROWS - 100, always_five);
}

static bool note_most_held(void *most) {
    *(uint64_t *)most = MAX(*(uint64_t *)most, budget_held_bytes(wide->res.memory.budget));
    return false;
}

static void a_sort_stays_within_the_budget(void **state) {
    (void)state;
    enum { BUDGET_BYTES = 16 << 20 };
    upw_table *writer = wide;
    upw_open_options tight = {sizeof tight, .read_only = true, .memory_bytes = BUDGET_BYTES};
    OK(upw_flush(writer, &test_err));
    OK(upw_open(table_store(writer)->uri, &tight, &wide, &test_err));
    uint64_t most = 0;
    upw_set_interrupt(&(upw_interrupt){note_most_held, &most});
    expect_query((upw_query){.order_by = &(upw_order){"body"}, .order_by_count = 1}, ROWS, by_body);
    upw_set_interrupt(NULL);
    assert_in_range(most, 1, BUDGET_BYTES);
    OK(upw_close(wide, &test_err));
    wide = writer;
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scans_sorts_and_searches_are_cut_by_bytes),
        cmocka_unit_test(a_sort_may_be_by_large_values),
        cmocka_unit_test(computed_columns_are_cut_by_what_they_make),
        cmocka_unit_test(lookups_have_cursors),
        cmocka_unit_test(a_sort_stays_within_the_budget),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, fill, close_table);
}
