/* The page cache, and fragments that many threads use for the first time at once. */
#include "base/parallel.h"
#include "base/thread.h"
#include "support/check.h"
#include "support/data_files.h"
#include "support/random_rows.h"

enum { ENTRY_BYTES = 10000, CACHE_BYTES = 40 * ENTRY_BYTES };

static void keep(page_cache *c, uint64_t number, size_t size) {
    buffer *value;
    OK(buffer_new(size, &value, &test_err));
    store_u64(value->data, number);
    page_cache_keep(c, (cache_key){number / 8, number % 8}, (cached){.plain = value});
    buffer_unref(value);
}

static bool has(page_cache *c, uint64_t number) {
    buffer *value = page_cache_find(c, (cache_key){number / 8, number % 8}).plain;
    if (!value) return false;
    assert_int_equal(load_u64(value->data), number);
    buffer_unref(value);
    return true;
}

/* Of the entries below `end`. They are looked up oldest first, which keeps their order of use. */
static size_t bytes_kept(page_cache *c, uint64_t end) {
    size_t total = 0;
    for (uint64_t number = 0; number < end; number++) total += has(c, number) ? ENTRY_BYTES : 0;
    return total;
}

static void the_cache_keeps_to_its_budget(void **state) {
    (void)state;
    page_cache *c;
    OK(page_cache_new(CACHE_BYTES, &c, &test_err));
    for (uint64_t i = 0; i < 500; i++) {
        keep(c, i, ENTRY_BYTES);
        assert_true(has(c, i));
        assert_true(bytes_kept(c, i + 1) <= CACHE_BYTES);
    }
    assert_false(has(c, 0));
    keep(c, 500, CACHE_BYTES + 1);
    assert_false(has(c, 500));
    assert_true(has(c, 499));
    keep(c, 501, CACHE_BYTES - ENTRY_BYTES / 2);
    assert_true(has(c, 501));
    assert_false(has(c, 499));
    page_cache_unref(c);
}

static upw_status churn(void *c, size_t index, unsigned worker, upw_error *err) {
    (void)worker, (void)err;
    uint64_t seed = index;
    for (int i = 0; i < 5000; i++) {
        uint64_t number = random_below(&seed, 100);
        if (!has(c, number)) keep(c, number, ENTRY_BYTES);
    }
    return UPW_OK;
}

static void threads_share_the_cache(void **state) {
    (void)state;
    page_cache *c;
    OK(page_cache_new(CACHE_BYTES, &c, &test_err));
    OK(parallel_for(4, 4, churn, c, &test_err));
    assert_in_range(bytes_kept(c, 100), CACHE_BYTES / 2, CACHE_BYTES);
    page_cache_unref(c);
}

typedef struct shared_file {
    schema *schema;
    array *rows;
    fragment *fragment;
} shared_file;

static upw_status read_everything(void *context, size_t index, unsigned worker, upw_error *err) {
    (void)worker, (void)err;
    const shared_file *s = context;
    uint64_t seed = index;
    expect_column(s->fragment, &s->schema->root, s->rows, &seed);
    return UPW_OK;
}

static void threads_share_a_fragment(void **state) {
    (void)state;
    uint64_t seed = 1;
    store *st = scratch_store();
    shared_file s = {schema_with_ids("a string, b list<bool>, c dictionary<int16, string>")};
    s.rows = random_array(&seed, &s.schema->root, 5000);
    for (int round = 0; round < 6; round++) {
        OK(write_data_file(st, "a", s.schema, round % 3, s.rows, 5000, NULL, &test_err));
        OK(fragment_open_file(st, "a", NULL, &s.fragment, &test_err));
        OK(parallel_for(4, 4, read_everything, &s, &test_err));
        fragment_unref(s.fragment);
    }
    array_unref(s.rows);
    schema_unref(s.schema);
    store_unref(st);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cache_keeps_to_its_budget),
        cmocka_unit_test(threads_share_the_cache),
        cmocka_unit_test(threads_share_a_fragment),
    };
    return RUN_TESTS(tests, argc, argv);
}
