/* The input is an expression over a few rows of many types. A condition must pass the same rows as
 * a filter and as a value. */
#include "expr/expr.h"
#include "arrow/type_text.h"
#include "arrow/value.h"
#include "parsers.h"

enum { ROWS = 3, COLUMNS = 15 };

static const char declared[] =
    "i int64, u uint64, f float32, n decimal(38, 2), b bool, s string, x binary, d date32,"
    "t timestamp(s), e duration(ns), z timestamp(ms, America/New_York), g uuid,"
    "l list<string>, p struct<a: int8>, m map<string, int64>";
/* The two non-null rows of each column that is not nested. */
static const char *const cells[COLUMNS][ROWS - 1] = {
    {"-9223372036854775808", "7"},
    {"18446744073709551615", "0"},
    {"NaN", "-0.5"},
    {"-999999999999999999999999999999999999.99", "1.5"},
    {"true", "false"},
    {"", "é 12%"},
    {"\xff", ""},
    {"+999999-12-31", "1969-12-31"},
    {"-999999-01-01 00:00", "2024-02-29 13:45"},
    {"-P99999D", "PT1S"},
    {"+999999-01-01 00:00", "2024-11-03 01:30"},
    {"00000000000000000000000000000000", "3f2b8c1e-0a4d-4e6f-9b7a-5c1d2e3f4a5b"},
};

static void append_cell(builder *b, const char *text) {
    for (size_t i = 0; i < b->field->child_count; i++) append_cell(&b->children[i], "1");
    upw_value value = value_of_text(slice_of_text(text ? text : ""));
    ASSERT((b->field->child_count ? builder_close_row(b, NULL) : value_append(b, &value, NULL)) ==
           UPW_OK);
}

static schema *make_table(array **columns) {
    schema *s;
    ASSERT(schema_parse(declared, &s, NULL) == UPW_OK);
    for (size_t c = 0; c < COLUMNS; c++) {
        builder b;
        ASSERT(builder_init(&b, &s->root.children[c], NULL) == UPW_OK);
        for (size_t row = 0; row < ROWS - 1; row++) append_cell(&b, cells[c][row]);
        ASSERT(builder_append_nulls(&b, 1, NULL) == UPW_OK);
        ASSERT(builder_finish(&b, &columns[c], NULL) == UPW_OK);
        builder_free(&b);
    }
    return s;
}

static void check_filter(const expr_input *input, array **columns, const array *truths) {
    expr *e;
    uint64_t passing;
    ASSERT(expr_compile_filter(input, &e, NULL) == UPW_OK);
    ASSERT(expr_filter(e, columns, ROWS, NULL, &passing, NULL) == UPW_OK);
    for (size_t row = 0; row < ROWS; row++)
        ASSERT(bit_get(&passing, row) ==
               (!array_is_null(truths, row) && bit_get(truths->values, row)));
    for (size_t c = 0; c < COLUMNS; c++) {
        array *pinned;
        bool whole;
        if (expr_pinned_values(e, c, &pinned, &whole, NULL) == UPW_OK) array_unref(pinned);
    }
    expr_free(e);
}

/* So that random() and now() are the same in the filter as in the value. */
static uint64_t same_bits(env *self) {
    (void)self;
    return 42;
}

static int64_t same_time(env *self) {
    return (int64_t)same_bits(self);
}

void fuzz_expr(slice input) {
    static array *columns[COLUMNS];
    static schema *table;
    if (!table) table = make_table(columns);
    char *text = mem_strndup((const char *)input.data, input.size);
    expr_input source = {text, .schema = table, .clock = &(env){same_time, .random = same_bits}};
    expr *e = NULL;
    array *values = NULL;
    upw_error err;
    if (text && expr_compile_value(&source, NULL, &e, &err) == UPW_OK &&
        expr_evaluate(e, columns, ROWS, NULL, &values, &err) == UPW_OK && values->type == TYPE_BOOL)
        check_filter(&source, columns, values);
    array_unref(values);
    expr_free(e);
    mem_free(text);
}
