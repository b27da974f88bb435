/* One query over the scopes of a divided table. */
#include <string.h>

#include "api/handles.h"
#include "support/json_rows.h"
#include "support/scopes.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__})
#define WORDS(...) (&(upw_text_search){sizeof(upw_text_search), __VA_ARGS__})

static const float points[2 * SHOP_DIMENSION] = {.5f, .5f, .5f, .5f, .5f, .5f, .5f, .5f, 1, 1};
static const upw_vector_search near_one = {sizeof near_one, .vectors = points, SHOP_DIMENSION,
                                           .exact = true};
static const upw_vector_search near_two = {sizeof near_two, UPW_METRIC_COSINE, points,
                                           SHOP_DIMENSION, 2};
static const upw_text_search wool_hat = {sizeof wool_hat, "wool hat"};

typedef struct divided {
    shop shop;
    upw_table *scopes[SCOPES];
} divided;

static divided divide(place where, size_t size) {
    divided d = {shop_create(where, size, SCOPE_BUCKETS)};
    shop_stock(&d.shop);
    OK(upw_close_writers(d.shop.table, &test_err));
    scopes_open(&d.shop, d.scopes);
    return d;
}

static void undivide(divided *d) {
    scopes_close(d->scopes);
    shop_close(&d->shop);
}

static void every_query_has_the_answer_of_one_handle(void **state) {
    (void)state;
    const upw_order by_color[] = {{"color", true}}, by_twice[] = {{"twice", false, true}};
    const upw_setting twice = {"twice", "price * 2"}, boosted = {"boosted", "_score + price"};
    const upw_value cheap = upw_int(300);
    const upw_query queries[] = {
        {0},
        {.limit = 7, .offset = 30, .select = NAMES("title"), .select_count = 1},
        {.where = "price < ?", .parameters = &cheap, .parameter_count = 1, .postfilter = true},
        {.where = "id IN (1, 50, 120, 199, 250, 9999)"},
        {.order_by = by_color, .order_by_count = 1, .limit = 25, .offset = 5},
        {.computed = &twice, .computed_count = 1, .order_by = by_twice, .order_by_count = 1},
        {.computed = &(upw_setting){"one", "1"}, .computed_count = 1, .limit = 3},
        {.near = &near_one, .limit = 12, .offset = 4},
        {.near = &near_two, .where = "color = 'red'", .select = NAMES("id"), .select_count = 1},
        {.near = &near_one, .where = "price > 300 AND _distance > 0", .postfilter = true},
        {.near = &near_one, .order_by = by_color, .order_by_count = 1, .limit = UINT64_MAX},
        {.text = &wool_hat, .limit = 40},
        {.text = &wool_hat, .where = "price < 500", .computed = &boosted, .computed_count = 1},
        {.text = WORDS("\"warm coat\"~1 +bo* -silk"), .offset = 2},
        {.text = WORDS("red shoo", NAMES("title", "color"), 2, (float[]){1, 3}, .fuzziness = 1)},
        {.near = &near_one, .text = &wool_hat, .limit = 30},
        {.near = &near_two,
         .text = &wool_hat,
         .limit = 110,
         .offset = 3,
         .vector_weight = .7f,
         .text_weight = .3f},
    };
    const upw_query empty[] = {
        {.where = "price > 5000"}, {.has_limit = true},
        {.offset = UINT64_MAX},    {.text = WORDS("absent")},
        {.text = WORDS("")},       {.near = &near_one, .text = &wool_hat, .has_limit = true}};
    for (place where = IN_MEMTABLE; where < PLACES; where++) {
        divided d = divide(where, 300);
        if (where >= IN_BASE) shop_index(&d.shop, UPW_INDEX_TEXT, "title");
        scopes_expect_model(&d.shop, d.scopes);
        for (size_t i = 0; i < COUNT_OF(queries); i++)
            assert_true(scopes_expect_same(&d.shop, d.scopes, queries[i]) > 0);
        for (size_t i = 0; i < COUNT_OF(empty); i++)
            assert_int_equal(scopes_expect_same(&d.shop, d.scopes, empty[i]), 0);
        for (upw_tiers tiers = UPW_TIERS_BASE; tiers <= UPW_TIERS_FRESH; tiers++)
            scopes_expect_same(&d.shop, d.scopes, (upw_query){.tiers = tiers, .text = &wool_hat});
        undivide(&d);
    }
}

static void an_index_finds_the_nearest_rows_of_a_shared_fragment(void **state) {
    (void)state;
    divided d = divide(IN_BASE, 900);
    shop_index(&d.shop, UPW_INDEX_VECTOR, "emb");
    upw_vector_search near = {sizeof near, .vectors = points, SHOP_DIMENSION, .ef = 900};
    assert_int_equal(scopes_expect_same(&d.shop, d.scopes, (upw_query){.near = &near}), 10);
    undivide(&d);
}

static void scopes_may_see_different_versions(void **state) {
    (void)state;
    divided d = divide(MIXED, 200);
    upw_open_options stale = scope_options(0);
    stale.read_consistency_ms = UINT32_MAX;
    OK(upw_close(d.scopes[0], &test_err));
    OK(upw_open(d.shop.path, &stale, &d.scopes[0], &test_err));
    OK(upw_optimize(d.shop.table, &test_err));
    scopes_expect_model(&d.shop, d.scopes);

    shop_invent(&d.shop, 0, 200);
    shop_write(&d.shop, 0, 200);
    shop first = {.table = d.scopes[0]};
    uint64_t before = shop_count(&first, (upw_query){0});
    OK(upw_refresh(d.scopes[0], &test_err));
    assert_true(shop_count(&first, (upw_query){0}) > before);
    scopes_expect_model(&d.shop, d.scopes);
    undivide(&d);
}

static upw_batch *part_of(upw_table *t, const upw_query *query, const uint64_t *statistics,
                          size_t count) {
    upw_cursor *cursor;
    upw_batch *part;
    OK(upw_run_part(t, query, statistics, count, &cursor, &test_err));
    OK(upw_cursor_collect(cursor, &part, &test_err));
    upw_cursor_free(cursor);
    return part;
}

#define COMBINE(query, ...)                                                                        \
    upw_combine_parts(query, (const upw_batch *const[]){__VA_ARGS__},                              \
                      COUNT_OF(((const upw_batch *const[]){__VA_ARGS__})), &cursor, &test_err)

static void statistics_must_fit_the_search(void **state) {
    (void)state;
    divided d = divide(IN_MEMTABLE, 60);
    upw_table *t = d.scopes[0];
    upw_query query = {sizeof query, .text = WORDS("umbrella", NAMES("title"), 1)};
    upw_query other = {sizeof other, .text = WORDS("umbrella", NAMES("color"), 1)};
    uint64_t *counts;
    size_t count;
    upw_cursor *cursor;
    FAILS(upw_text_statistics(t, NULL, &counts, &count, &test_err), UPW_INVALID, "text search");
    OK(upw_text_statistics(t, &query, &counts, &count, &test_err));
    FAILS(upw_run_part(t, &query, NULL, 0, &cursor, &test_err), UPW_INVALID, "every scope");
    FAILS(upw_run_part(t, &query, NULL, count, &cursor, &test_err), UPW_INVALID, "is NULL");
    FAILS(upw_run_part(t, &query, counts, count - 1, &cursor, &test_err), UPW_CONFLICT, "another");
    FAILS(upw_run_part(t, &other, counts, count, &cursor, &test_err), UPW_CONFLICT, "another");

    /* Rows that they do not count are found all the same. */
    shop_invent(&d.shop, 0, 60);
    for (size_t id = 0; id < 60; id++) memcpy(d.shop.products[id].title, "umbrella", 9);
    scopes_write(&d.shop, d.scopes, 0, 60);
    upw_batch *part = part_of(t, &query, counts, count);
    assert_int_equal(upw_batch_rows(part), 10);
    upw_batch_free(part);

    upw_index index = {sizeof index, UPW_INDEX_TEXT, "title", .keep_case = true};
    OK(upw_create_index(d.shop.table, &index, &test_err));
    OK(upw_refresh(t, &test_err));
    FAILS(upw_run_part(t, &query, counts, count, &cursor, &test_err), UPW_CONFLICT, "text index");
    upw_free(counts);
    undivide(&d);
}

static void parts_must_fit_the_query_and_each_other(void **state) {
    (void)state;
    divided d = divide(MIXED, 60);
    upw_query one = {sizeof one, .near = &near_one}, two = {sizeof two, .near = &near_two};
    upw_query ids = {sizeof ids, UPW_TIERS_BASE, .with_row_id = true};
    upw_batch *scan = part_of(d.scopes[0], NULL, NULL, 0);
    upw_batch *hits = part_of(d.scopes[1], &two, NULL, 0);
    upw_cursor *cursor;
    FAILS(upw_run_part(d.scopes[0], &ids, NULL, 0, &cursor, &test_err), UPW_UNSUPPORTED, "row_id");
    FAILS(COMBINE(&ids, scan), UPW_UNSUPPORTED, "row_id");
    FAILS(COMBINE(NULL, scan, scan), UPW_INVALID, "overlap");
    FAILS(COMBINE(NULL, scan, NULL), UPW_INVALID, "batch 1 is NULL");
    FAILS(COMBINE(NULL, hits), UPW_INVALID, "not from upw_run_part");
    FAILS(COMBINE(&one, scan), UPW_INVALID, "not from upw_run_part");
    FAILS(COMBINE(&one, hits), UPW_INVALID, "not from upw_run_part");
    FAILS(COMBINE(NULL, json_batch("a int64, b int64", "[1, 2]")), UPW_INVALID, "not from");
    FAILS(upw_combine_parts(NULL, (const upw_batch *const *)&scan, 0, &cursor, &test_err),
          UPW_INVALID, "no part");

    OK(upw_drop_column(d.shop.table, "price", &test_err));
    upw_batch *later = part_of(d.scopes[2], NULL, NULL, 0);
    FAILS(COMBINE(NULL, scan, later), UPW_CONFLICT, "columns changed");
    upw_batch_free(later);
    upw_batch_free(hits);
    upw_batch_free(scan);
    undivide(&d);
}

static upw_status search_in_parts(void *context) {
    upw_batch *hits;
    TRY(scopes_try(context, (upw_query){.near = &near_one, .text = &wool_hat, .limit = 2}, &hits));
    assert_int_equal(upw_batch_rows(hits), 2);
    upw_batch_free(hits);
    return UPW_OK;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    divided d = divide(IN_BASE, 10);
    OK(search_in_parts(d.scopes)); /* The handles keep what this builds. */
    sweep_allocations(search_in_parts, d.scopes);
    undivide(&d);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_query_has_the_answer_of_one_handle),
        cmocka_unit_test(an_index_finds_the_nearest_rows_of_a_shared_fragment),
        cmocka_unit_test(scopes_may_see_different_versions),
        cmocka_unit_test(statistics_must_fit_the_search),
        cmocka_unit_test(parts_must_fit_the_query_and_each_other),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return RUN_TESTS(tests, argc, argv);
}
