/* Compiled expressions over whole batches: wanted rows, two schemas, planning, sizes, threads. */
#include <stdio.h>

#include "arrow/type_text.h"
#include "arrow/value.h"
#include "base/parallel.h"
#include "base/thread.h"
#include "expr/expr.h"
#include "support/check.h"

enum { ROWS = 2500, WORDS = (ROWS + 63) / 64, COLUMNS = 3 };

/* `id` is the row's number, `name` is "n" and the same, and `x` is 1, 5, null, 1, 5, null... */
static schema *table;
static array *columns[COLUMNS];

static void make_table(void) {
    OK(schema_parse("id int32, name string, x int64", &table, &test_err));
    for (size_t c = 0; c < COLUMNS; c++) {
        builder b;
        OK(builder_init(&b, &table->root.children[c], &test_err));
        for (int row = 0; row < ROWS; row++) {
            char name[16];
            snprintf(name, sizeof name, "n%d", row);
            upw_value x = row % 3 == 2 ? (upw_value){0} : value_of_int(row % 3 ? 5 : 1);
            upw_value cells[] = {value_of_int(row), value_of_text(slice_of_text(name)), x};
            OK(value_append(&b, &cells[c], &test_err));
        }
        OK(builder_finish(&b, &columns[c], &test_err));
        builder_free(&b);
    }
}

static upw_status count_passing(const char *text, size_t *count) {
    expr *e;
    uint64_t passing[WORDS];
    TRY(expr_compile_filter(&(expr_input){text, .schema = table}, &e, &test_err));
    memset(passing, 0xff, sizeof passing);
    upw_status rc = expr_filter(e, columns, ROWS, NULL, passing, &test_err);
    *count = bits_count(passing, 0, WORDS * 64);
    expr_free(e);
    return rc;
}

static void expect_count(const char *text, size_t expected) {
    size_t count;
    OK(count_passing(text, &count));
    assert_int_equal(count, expected);
}

static void null_is_neither_true_nor_false(void **state) {
    (void)state;
    expect_count("id < 3 AND x != 1", 1);
    expect_count("id < 3 AND x IN (1, NULL)", 1);
    expect_count("x NOT IN (1, NULL)", 0);
    expect_count("NOT (x = 1 OR x = 5)", 0);
    expect_count("NULL", 0);
    expect_count("true", ROWS);
}

static void unwanted_rows_raise_no_error(void **state) {
    (void)state;
    expr_input input = {"7 / (id % 1000) >= 0", .schema = table};
    expr *e;
    array *values, *only_id[COLUMNS] = {columns[0]};
    uint64_t rows[WORDS];
    OK(expr_compile_filter(&input, &e, &test_err));
    FAILS(expr_filter(e, only_id, ROWS, NULL, rows, &test_err), UPW_INVALID,
          "filter, position 3: division by zero");
    OK(expr_filter(e, only_id, 0, NULL, rows, &test_err));

    memset(rows, 0xff, sizeof rows);
    for (size_t row = 0; row < ROWS; row += 1000) bit_clear(rows, row);
    OK(expr_evaluate(e, only_id, ROWS, rows, &values, &test_err));
    assert_int_equal(values->length, ROWS);
    assert_true(value_at(values, ROWS - 1).as.boolean);
    OK(expr_filter(e, only_id, ROWS, rows, rows, &test_err));
    assert_int_equal(bits_count(rows, 0, WORDS * 64), ROWS - 3);
    array_unref(values);
    expr_free(e);
}

static void a_merge_names_columns_of_two_schemas(void **state) {
    (void)state;
    schema *source;
    OK(schema_parse("fresh int64, id int32", &source, &test_err));
    expr_input input = {"source.id > target.`id` + fresh - 2 AND name LIKE 'n1_'", .schema = table,
                        .source = source};
    expr *e;
    size_t count;
    uint64_t passing[WORDS];
    OK(expr_compile_filter(&input, &e, &test_err));
    const uint32_t *read = expr_columns(e, &count), expected[] = {0, 1, 3, 4};
    assert_int_equal(count, COUNT_OF(expected));
    assert_memory_equal(read, expected, sizeof expected);
    array *both[] = {columns[0], columns[1], NULL, columns[2], columns[0]};
    OK(expr_filter(e, both, ROWS, NULL, passing, &test_err));
    assert_int_equal(passing[0], 1 << 12 | 1 << 15 | 1 << 18);
    expr_free(e);

    input.text = "id = 1";
    FAILS(expr_compile_filter(&input, &e, &test_err), UPW_INVALID, "write target.id or source.id");
    input.text = "source.name = ''";
    FAILS(expr_compile_filter(&input, &e, &test_err), UPW_INVALID, "unknown column 'name'");
    schema_unref(source);
}

/* The pinned values, each followed by a space, and then "whole" or "part"; or "free". */
static upw_status describe_pins(const char *text, size_t position, bytes *to) {
    upw_status rc;
    expr *e = NULL;
    array *values = NULL;
    bool whole;
    CHECK(expr_compile_filter(&(expr_input){text, .schema = table}, &e, &test_err));
    CHECK(expr_pinned_values(e, position, &values, &whole, &test_err));
    for (size_t i = 0; values && i < values->length; i++) {
        value_text room;
        slice value = value_format(&table->root.children[position], values, i, &room);
        CHECK(bytes_format(to, &test_err, "%.*s ", (int)value.size, (const char *)value.data));
    }
    rc = bytes_format(to, &test_err, "%s", !values ? "free" : whole ? "whole" : "part");
done:
    array_unref(values);
    expr_free(e);
    return rc;
}

typedef struct pin_case {
    const char *filter;
    size_t position;
    const char *expected;
} pin_case;

static upw_status check_pins(void *context) {
    const pin_case *c = context;
    bytes got = {0};
    upw_status rc = describe_pins(c->filter, c->position, &got);
    if (rc == UPW_OK) assert_string_equal((char *)got.data, c->expected);
    bytes_free(&got);
    return rc;
}

static void filters_pin_columns_to_values(void **state) {
    (void)state;
    static pin_case cases[] = {
        {"7 = id", 0, "7 whole"},
        {"id = 7", 2, "free"},
        {"id IN (3, -1, 3, NULL, 2.5, 99999999999) OR id = 1 + 1", 0, "-1 2 3 whole"},
        {"id IN (1, 2, 3) AND id > 1 AND id != 3", 0, "2 whole"},
        {"(id = 1 AND x = 1) OR (x = 5 AND id = 2)", 0, "1 2 part"},
        {"NOT (id != 4 OR x > 1)", 0, "4 part"},
        {"id = 1 AND id = 2", 0, "whole"},
        {"id = 1.5", 0, "whole"},
        {"id = 1 OR x = 1", 0, "free"},
        {"id = 1 OR id IS NULL", 0, "free"},
        {"id = 1 OR id > 5", 0, "free"},
        {"id != 1", 0, "free"},
        {"id IS NOT DISTINCT FROM 6", 0, "6 whole"},
        {"name = 'b' OR name LIKE 'a'", 1, "a b whole"},
        {"lower(name) = 'a'", 1, "free"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) sweep_allocations(check_pins, &cases[i]);
}

/* `first`, `count` copies of `each` with their number filled in, `middle`, and `count` of `last`.
 */
static char *repeated(const char *first, const char *each, const char *middle, const char *last,
                      int count) {
    bytes text = {0};
    OK(bytes_format(&text, &test_err, "%s", first));
    for (int i = 0; i < count; i++) OK(bytes_format(&text, &test_err, each, 2 * i));
    OK(bytes_format(&text, &test_err, "%s", middle));
    for (int i = 0; i < count; i++) OK(bytes_format(&text, &test_err, "%s", last));
    char *copy = mem_strdup((char *)text.data);
    bytes_free(&text);
    return copy;
}

static void long_filters_get_an_answer(void **state) {
    (void)state;
    char *texts[] = {
        repeated("", "id = %d OR ", "false", "", 10000),
        repeated("", "(id = %d AND name != '') OR ", "false", "", 10000),
        repeated("", "name != 'n%d' AND ", "true", "", 10000),
        repeated("id IN (", "%d, ", "NULL)", "", 100000),
        repeated("name IN (", "'n%d', ", "'')", "", 100000),
        repeated("array_has_any([id], [", "%d, ", "-1])", "", 100000),
        repeated("", "(", "id % 2 = 0", ")", UPW_MAX_FILTER_NESTING),
        repeated("", "(id >= 0 AND (x > 9 OR ", "id % 2 = 0", "))", UPW_MAX_FILTER_NESTING / 2),
        repeated("(id", " + %d", ") % 2 = 0", "", 3 * UPW_MAX_FILTER_NESTING),
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        expect_count(texts[i], ROWS / 2);
        mem_free(texts[i]);
    }
}

static void filters_past_a_limit_get_an_error(void **state) {
    (void)state;
    struct {
        char *text;
        const char *message;
    } cases[] = {
        {repeated("", "(", "true", ")", 100000), "nested more than 200 deep"},
        {repeated("", "NOT ", "true", "", 100000), "nested more than 200 deep"},
        {repeated("", "abs(", "id", ")", UPW_MAX_FILTER_NESTING + 1), "nested more than 200 deep"},
        {repeated("id", " + id", " > 0", "", 100000), "applied one to another"},
        {repeated("id", " IS NULL", "", "", 100000), "applied one to another"},
        {repeated("", "[", "id", "]", 100), "lists are nested"},
        {repeated("", "NULLIF(", "id", ", 1)", 100), "repeats its parts"},
        {mem_format("%*s", UPW_MAX_FILTER_BYTES + 1, "true"), "at most"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t count;
        FAILS(count_passing(cases[i].text, &count), UPW_LIMIT, cases[i].message);
        mem_free(cases[i].text);
    }
}

/* A chunk of these would pass the limit on working memory. */
static void long_texts_are_made_a_few_rows_at_a_time(void **state) {
    (void)state;
#ifdef __SANITIZE_THREAD__
    skip(); /* Its shadow of that much memory takes gigabytes. */
#endif
    expect_count("id < 1024 AND octet_length(repeat(name, 140000)) > 0", 1024);
}

static upw_status run_shared_filter(void *e, size_t index, unsigned worker, upw_error *err) {
    (void)index, (void)worker;
    uint64_t passing[WORDS];
    TRY(expr_filter(e, columns, ROWS, NULL, passing, err));
    return bits_count(passing, 0, ROWS) == 12 ? UPW_OK : FAIL(err, UPW_INVALID, "wrong rows");
}

static void threads_share_an_expression(void **state) {
    (void)state;
    expr_input input = {"upper(name) ~ '^N1.$' OR array_has_any([id], [1, 2])", .schema = table};
    expr *e;
    OK(expr_compile_filter(&input, &e, &test_err));
    OK(parallel_for(4, 16, run_shared_filter, e, &test_err));
    expr_free(e);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(null_is_neither_true_nor_false),
        cmocka_unit_test(unwanted_rows_raise_no_error),
        cmocka_unit_test(a_merge_names_columns_of_two_schemas),
        cmocka_unit_test(filters_pin_columns_to_values),
        cmocka_unit_test(long_filters_get_an_answer),
        cmocka_unit_test(filters_past_a_limit_get_an_error),
        cmocka_unit_test(long_texts_are_made_a_few_rows_at_a_time),
        cmocka_unit_test(threads_share_an_expression),
    };
    make_table();
    int failures = RUN_TESTS(tests, argc, argv);
    for (size_t i = 0; i < COLUMNS; i++) array_unref(columns[i]);
    schema_unref(table);
    return failures;
}
