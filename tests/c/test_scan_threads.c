/* A query that takes several threads gives what it would on one. */
#include "base/interrupt.h"
#include "query/scan.h"
#include "support/shop.h"
#include "table/table.h"

enum { ROWS = 90000, PARTS = 6 };

/* Slow enough for helpers to be woken on any machine. */
#define SLOW "reverse(title) LIKE '%loow%'"

static shop stocked;
static upw_table *alone, *together;

static int stock(void **state) {
    (void)state;
    shop *s = &stocked;
    *s = shop_create(IN_BASE, ROWS, 0);
    shop_invent(s, 0, ROWS);
    for (size_t part = 0; part < PARTS; part++) { /* The first segment has half of the rows. */
        size_t each = ROWS / 2 / (PARTS - 1), end = ROWS / 2 + part * each;
        shop_write(s, part ? end - each : 0, end);
        OK(part ? upw_flush(s->table, &test_err) : upw_checkpoint(s->table, &test_err));
    }
    shop_invent(s, 100, 1100);
    shop_write(s, 100, 1100);
    upw_open_options options = {sizeof options, .manual_maintenance = true, .threads = 1};
    OK(upw_open(s->path, &options, &alone, &test_err));
    options.threads = 4;
    OK(upw_open(s->path, &options, &together, &test_err));
    return 0;
}

static int clear(void **state) {
    (void)state;
    OK(upw_close(alone, &test_err));
    OK(upw_close(together, &test_err));
    shop_close(&stocked);
    return 0;
}

typedef VEC(int64_t) id_list;

/* Lists the ids up to the end or an error. A fetch that is interrupted is made again. */
static upw_status read_ids(upw_table *t, upw_query query, id_list *out) {
    upw_cursor *cursor;
    upw_status rc;
    query.struct_size = sizeof query;
    query.select = (const char *[]){"id"};
    query.select_count = 1;
    TRY(upw_run(t, &query, &cursor, &test_err));
    for (upw_batch *rows;;) {
        if ((rc = upw_cursor_next(cursor, &rows, &test_err)) == UPW_CANCELLED) continue;
        if (rc != UPW_OK || !rows) break;
        assert_true(!query.batch_rows || upw_batch_rows(rows) <= query.batch_rows);
        for (size_t i = 0; i < upw_batch_rows(rows); i++)
            OK(VEC_PUSH(*out, cell(rows, "id", i).as.integer, &test_err));
        upw_batch_free(rows);
    }
    upw_cursor_free(cursor);
    return rc;
}

static void expect_same_ids(id_list a, id_list b) {
    assert_int_equal(a.count, b.count);
    assert_true(a.at && b.at && memcmp(a.at, b.at, a.count * sizeof *a.at) == 0);
    mem_free(a.at);
    mem_free(b.at);
}

static const upw_setting reversed = {"r", "reverse(title)"};

static void rows_come_in_the_same_order(void **state) {
    (void)state;
    const upw_order by_price = {"price", true}, by_words[] = {{"color"}, {"title", true}};
    const upw_query queries[] = {
        {.where = SLOW},
        {.where = SLOW, .offset = 20000, .limit = 3000},
        {.computed = &reversed, 1},
        {.where = "price % 3 = 0", .computed = &reversed, 1, .batch_rows = 500},
        {.order_by = &by_price, 1},
        {.order_by = &by_price, 1, .limit = 200},
        {.where = SLOW, .order_by = by_words, 2, .offset = 9000, .limit = 10},
    };
    for (const upw_query *q = queries; q < queries + COUNT_OF(queries); q++) {
        id_list wanted = {0}, got = {0};
        uint64_t count;
        upw_query counted = {sizeof counted, .where = q->where, .offset = q->offset,
                             .limit = q->limit};
        OK(read_ids(alone, *q, &wanted));
        OK(read_ids(together, *q, &got));
        OK(upw_count(together, &counted, &count, &test_err));
        assert_int_equal(count, wanted.count);
        expect_same_ids(wanted, got);
    }
}

static void sorts_match_the_model(void **state) {
    (void)state;
    id_list all = {0}, top = {0};
    upw_query query = {
        .where = "price IS NOT NULL", .order_by = (upw_order[]){{"price"}, {"id", true}}, 2};
    OK(read_ids(together, query, &all));
    size_t priced = 0;
    for (size_t id = 0; id < ROWS; id++) priced += stocked.products[id].has_price;
    assert_int_equal(all.count, priced);
    for (size_t i = 1; i < all.count; i++) {
        int32_t a = stocked.products[all.at[i - 1]].price, b = stocked.products[all.at[i]].price;
        assert_true(a < b || (a == b && all.at[i - 1] > all.at[i]));
    }
    query.limit = all.count = 300;
    OK(read_ids(together, query, &top));
    expect_same_ids(all, top);
}

/* Row 60,000 divides by zero, and every row from 63,000 on overflows, which is found sooner. */
#define FAULTY "(id / 63000) * 9223372036854775807 * 2 + length(reverse(title)) / (id - 60000)"

static void the_earliest_error_is_reported_when_its_rows_are_due(void **state) {
    (void)state;
    const upw_setting faulty = {"f", FAULTY};
    const upw_query queries[] = {{.where = FAULTY " < 99"}, {.computed = &faulty, 1}};
    for (size_t i = 0; i < 3 * COUNT_OF(queries); i++) {
        upw_query query = queries[i % COUNT_OF(queries)];
        id_list ids = {0};
        FAILS(read_ids(i < COUNT_OF(queries) ? alone : together, query, &ids), UPW_INVALID,
              "division by zero");
        assert_true(ids.count >= 50000);
        query.limit = 50000;
        OK(read_ids(together, query, &ids));
        mem_free(ids.at);
    }
}

static bool interrupt_now_and_then(void *context) {
    unsigned *asked = context;
    ++*asked;
    return (*asked & (*asked - 1)) == 0;
}

static void an_interrupted_fetch_loses_no_row(void **state) {
    (void)state;
    upw_query query = {.where = SLOW, .computed = &reversed, 1, .batch_rows = 1000};
    id_list wanted = {0}, got = {0};
    unsigned asked = 4;
    OK(read_ids(alone, query, &wanted));
    upw_interrupt before = interrupt_swap((upw_interrupt){interrupt_now_and_then, &asked});
    OK(read_ids(together, query, &got));
    interrupt_swap(before);
    assert_true(asked > 16);
    expect_same_ids(wanted, got);
}

static void tested_rows_agree_with_a_scan(void **state) {
    (void)state;
    snapshot *s;
    expr *filter;
    scan *sc;
    OK(table_snapshot(together, &s, &test_err));
    OK(expr_compile_filter(
        &(expr_input){"price < 500 AND id % 3 > 0 OR color = 'red'", .schema = s->catalog->schema},
        &filter, &test_err));
    OK(scan_new(s, filter, &sc, &test_err));
    for (uint32_t at = 0; at < s->views.count; at++) {
        const view *v = &s->views.at[at];
        uint32_t rows[MAX_TESTED_ROWS] = {0};
        uint64_t passing[MAX_TESTED_ROWS / 64];
        size_t count = 1 + random_below(&stocked.random, MAX_TESTED_ROWS);
        selection all;
        for (size_t i = 0; i < count; i += !row_set_has(v->dead, rows[i]))
            rows[i] = (uint32_t)random_below(&stocked.random, v->rows);
        OK(scan_view(sc, at, &all, &test_err));
        OK(scan_test_rows(sc, at, rows, count, passing, &test_err));
        for (size_t i = 0; i < count; i++)
            assert_int_equal(bit_get(passing, i), bit_get(all.words, rows[i]));
        selection_free(&all);
    }
    scan_free(sc);
    expr_free(filter);
    snapshot_unref(s);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_come_in_the_same_order),
        cmocka_unit_test(sorts_match_the_model),
        cmocka_unit_test(the_earliest_error_is_reported_when_its_rows_are_due),
        cmocka_unit_test(an_interrupted_fetch_loses_no_row),
        cmocka_unit_test(tested_rows_agree_with_a_scan),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, stock, clear);
}
