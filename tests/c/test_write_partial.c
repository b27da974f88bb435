/* Batches that remember what their rows left out, through the public API. */
#include "support/placed_table.h"

#define COLUMNS "id int64 primary key, a int64, s struct<x: int64, y: int64>"
#define UPSERT(...) MERGE(.update_matched = true, .insert_unmatched = true, __VA_ARGS__)

enum { LEFT_OUT = -1, NOTHING = -2, ROWS = 20 };

static void give(upw_builder *parent, size_t child, int64_t value) {
    if (value == LEFT_OUT) return;
    upw_value given = value == NOTHING ? (upw_value){UPW_NULL} : upw_int(value);
    OK(upw_builder_append(upw_builder_child(parent, child), given, &test_err));
}

static void begin_row(upw_builder *b, int64_t id, int64_t a, int64_t x, int64_t y) {
    upw_builder *s = upw_builder_child(b, 2);
    give(b, 0, id);
    give(b, 1, a);
    if (x == LEFT_OUT && y == LEFT_OUT) return;
    give(s, 0, x);
    give(s, 1, y);
    OK(upw_builder_end(s, &test_err));
}

static void add_row(upw_builder *b, int64_t id, int64_t a, int64_t x, int64_t y) {
    begin_row(b, id, a, x, y);
    OK(upw_builder_end(b, &test_err));
}

static upw_builder *builder_for(upw_table *t) {
    upw_schema *columns;
    upw_builder *b;
    OK(upw_table_schema(t, &columns, &test_err));
    OK(upw_builder_new(columns, &b, &test_err));
    upw_schema_free(columns);
    return b;
}

static upw_batch *finished(upw_builder *b) {
    upw_batch *batch;
    OK(upw_builder_finish(b, &batch, &test_err));
    return batch;
}

static void merge_and_free(upw_table *t, upw_batch *batch, const upw_merge *how) {
    OK(upw_merge_insert(t, batch, how, NULL, NULL, &test_err));
    upw_batch_free(batch);
}

static placed_table two_rows(void) {
    placed_table p = placed_create(COLUMNS, NULL);
    PUT(p.t, COLUMNS, "[1, 1, [1, 1]], [2, 2, [2, 2]]");
    return p;
}

static void each_row_changes_what_it_names(void **state) {
    (void)state;
    for (row_location place = 0; place < ROW_LOCATIONS; place++) {
        placed_table p = two_rows();
        placed_move(&p, place);
        upw_builder *b = builder_for(p.t);
        add_row(b, 1, 5, LEFT_OUT, LEFT_OUT);
        add_row(b, 2, LEFT_OUT, NOTHING, LEFT_OUT);
        add_row(b, 1, LEFT_OUT, LEFT_OUT, 6);
        add_row(b, 3, LEFT_OUT, 7, LEFT_OUT);
        merge_and_free(p.t, finished(b), UPSERT());
        EXPECT_ROWS(p.t, "[1, 5, {'x': 1, 'y': 6}], [2, 2, {'x': null, 'y': 2}], "
                         "[3, null, {'x': 7, 'y': null}]");
        add_row(b, 1, LEFT_OUT, 8, LEFT_OUT);
        add_row(b, 2, 9, LEFT_OUT, LEFT_OUT);
        merge_and_free(p.t, finished(b), UPSERT(.replace_whole_rows = true));
        EXPECT_ROWS(p.t, "[1, null, {'x': 8, 'y': null}], [2, 9, null], "
                         "[3, null, {'x': 7, 'y': null}]");
        upw_builder_free(b);
        placed_close(&p);
    }
}

static void a_builder_forgets_cancelled_and_finished_rows(void **state) {
    (void)state;
    placed_table p = two_rows();
    upw_builder *b = builder_for(p.t);
    add_row(b, 1, LEFT_OUT, LEFT_OUT, LEFT_OUT);
    upw_batch_free(finished(b));
    begin_row(b, 1, 3, LEFT_OUT, 3);
    upw_builder_cancel_row(b);
    add_row(b, 1, 4, 4, LEFT_OUT);
    merge_and_free(p.t, finished(b), UPSERT());
    EXPECT_ROWS(p.t, "[1, 4, {'x': 4, 'y': 1}], [2, 2, {'x': 2, 'y': 2}]");
    upw_builder_free(b);
    placed_close(&p);
}

static void slices_selections_and_joins_remember(void **state) {
    (void)state;
    placed_table p = two_rows();
    upw_builder *b = builder_for(p.t);
    for (int row = 0; row < ROWS; row++)
        add_row(b, 1 + row % 2, row % 2 ? row : LEFT_OUT, row % 2 ? LEFT_OUT : row, LEFT_OUT);
    upw_batch *all = finished(b), *part, *chosen, *renamed, *joined;
    OK(upw_batch_slice(all, 11, 2, &part, &test_err));
    OK(upw_batch_select(part, (size_t[]){2, 0, 1}, 3, &chosen, &test_err));
    OK(upw_batch_rename(chosen, NAMES("S", "ID", "A"), &renamed, &test_err));
    const upw_batch *parts[] = {renamed, json_batch("s struct<y: int8>, id int8", "[[7], 2]")};
    OK(upw_batch_join(upw_batch_schema(all), parts, 2, &joined, &test_err));
    merge_and_free(p.t, joined, UPSERT());
    EXPECT_ROWS(p.t, "[1, 1, {'x': 12, 'y': 1}], [2, 11, {'x': 2, 'y': 7}]");

    parts[1] = json_batch("id int8, b int8", "[1, 1]");
    FAILS(upw_batch_join(upw_batch_schema(all), parts, 2, &joined, &test_err), UPW_INVALID,
          "unknown column 'b'");
    parts[1] = json_batch("id string", "['x']");
    FAILS(upw_batch_join(upw_batch_schema(all), parts, 2, &joined, &test_err), UPW_INVALID,
          "the batch that starts at row 2");
    OK(upw_batch_join(upw_batch_schema(all), NULL, 0, &joined, &test_err));
    assert_int_equal(upw_batch_rows(joined), 0);
    upw_batch *made[] = {all, part, chosen, renamed, joined};
    for (size_t i = 0; i < COUNT_OF(made); i++) upw_batch_free(made[i]);
    upw_builder_free(b);
    placed_close(&p);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_row_changes_what_it_names),
        cmocka_unit_test(a_builder_forgets_cancelled_and_finished_rows),
        cmocka_unit_test(slices_selections_and_joins_remember),
    };
    return RUN_TESTS(tests, argc, argv);
}
