/* Fields, builders, slices and columns. */
#include "arrow/column.h"
#include "arrow/type_text.h"
#include "arrow/value.h"
#include "support/check.h"
#include "support/random_rows.h"

static const random_types every_type = {.depth = 3, .dictionaries = true};

/* A builder's rows, as the list of where each came from. */
enum { MAX_ROWS = 600, NULL_ROW = -1 };
typedef struct model {
    int rows[MAX_ROWS];
    size_t count;
} model;

static void apply_random_step(uint64_t *state, builder *b, const array *from, model *m) {
    size_t start = random_below(state, from->length);
    size_t count = random_below(state, from->length - start + 1);
    uint32_t rows[MAX_ROWS];
    switch (random_below(state, 4)) {
    case 0:
        OK(builder_append_range(b, from, start, count, &test_err));
        for (size_t i = 0; i < count; i++) m->rows[m->count++] = (int)(start + i);
        break;
    case 1:
        for (size_t i = 0; i < count; i++) {
            rows[i] = (uint32_t)random_below(state, from->length);
            m->rows[m->count++] = (int)rows[i];
        }
        OK(builder_append_rows(b, from, rows, count, &test_err));
        break;
    case 2:
        OK(builder_append_nulls(b, count % 4, &test_err));
        for (size_t i = 0; i < count % 4; i++) m->rows[m->count++] = NULL_ROW;
        break;
    default: m->count = random_below(state, m->count + 1); builder_truncate(b, m->count);
    }
}

static void builders_follow_a_model(void **unused) {
    (void)unused;
    uint64_t state = test_setting("UPWELL_SEED", 1);
    for (uint64_t round = test_setting("UPWELL_ROUNDS", 400); round; round--) {
        field f;
        random_field(&state, "f", every_type, &f);
        array *from = random_array(&state, &f, 1 + random_below(&state, 70)), *built;
        expect_valid_array(&f, from);
        builder b;
        OK(builder_init(&b, &f, &test_err));
        for (int use = 0; use < 2; use++) {
            model m = {0};
            for (int step = 0; step < 8; step++) apply_random_step(&state, &b, from, &m);
            OK(builder_finish(&b, &built, &test_err));
            expect_valid_array(&f, built);
            assert_int_equal(built->length, m.count);
            for (size_t i = 0; i < m.count; i++)
                assert_true(m.rows[i] == NULL_ROW
                                ? array_is_null(built, i)
                                : array_rows_equal(built, i, from, (size_t)m.rows[i]));
            array_unref(built);
        }
        builder_free(&b);
        array_unref(from);
        field_free(&f);
    }
}

static void slices_outlive_their_array_and_join_again(void **unused) {
    (void)unused;
    uint64_t state = test_setting("UPWELL_SEED", 2);
    for (int round = 0; round < 300; round++) {
        field f;
        random_field(&state, "f", every_type, &f);
        uint64_t replay = state;
        array *whole = random_array(&state, &f, 40), *parts[2], *joined;
        size_t cut = random_below(&state, 41);
        OK(array_slice(whole, 0, cut, &parts[0], &test_err));
        OK(array_slice(whole, cut, 40 - cut, &parts[1], &test_err));
        array_unref(whole);
        expect_valid_array(&f, parts[1]);
        OK(array_concat(&f, parts, 2, &joined, &test_err));
        whole = random_array(&replay, &f, 40);
        expect_same_rows(whole, joined);
        assert_int_equal(array_bytes(whole) > 0, array_bytes(joined) > 0);
        array_unref(whole);
        array_unref(joined);
        array_unref(parts[0]);
        array_unref(parts[1]);
        field_free(&f);
    }
}

static void truncating_drops_an_unfinished_row(void **unused) {
    (void)unused;
    field f;
    OK(field_parse("f", "list<struct<a: string, v: vector(2, uint8)>>", &f, &test_err));
    builder b;
    OK(builder_init(&b, &f, &test_err));
    builder *item = b.children;
    OK(builder_append_value(&item->children[0], slice_of_text("lost"), &test_err));
    OK(builder_append_value(item->children[1].children, slice_of_text("x"), &test_err));
    FAILS(builder_close_row(&item->children[1], &test_err), UPW_INVALID, "expected 2 items, got 1");
    builder_truncate(&b, 0);
    OK(builder_append_value(&item->children[0], slice_of_text("kept"), &test_err));
    OK(builder_append_value(&item->children[1], slice_of_text("ab"), &test_err));
    OK(builder_close_row(item, &test_err));
    OK(builder_close_row(&b, &test_err));
    array *a;
    OK(builder_conclude(&b, UPW_OK, &a, &test_err));
    expect_valid_array(&f, a);
    assert_true(slice_equal(array_value(a->children[0]->children[0], 0), slice_of_text("kept")));
    assert_true(slice_equal(array_value(a->children[0]->children[1], 0), slice_of_text("ab")));
    assert_int_equal(array_bytes(a), 4 + (4 + 4) + 2);
    array_unref(a);
    field_free(&f);
}

static void outgrowing_offsets_is_a_limit(void **unused) {
    (void)unused;
    field f;
    OK(field_parse("f", "list<null>", &f, &test_err));
    builder b;
    OK(builder_init(&b, &f, &test_err));
    OK(builder_append_nulls(b.children, INT32_MAX, &test_err));
    OK(builder_close_row(&b, &test_err));
    OK(builder_append_nulls(b.children, 1, &test_err));
    FAILS(builder_close_row(&b, &test_err), UPW_LIMIT, "2147483647 items");
    builder_free(&b);
    field_free(&f);
}

/* A column over an array whose pages hold seven rows. */
typedef struct paged {
    column base;
    const array *rows;
} paged;

static upw_status read_page(column *c, size_t start, size_t most, array **out, upw_error *err) {
    return array_slice(((paged *)c)->rows, start, MIN(most, 7 - start % 7), out, err);
}

typedef struct sample {
    schema *schema;
    array *rows;
} sample;

static upw_status read_through_columns(void *context) {
    static const column_ops paged_ops = {.read = read_page};
    static const uint32_t rows[] = {29, 3, 3};
    const sample *s = context;
    schema *copy = NULL;
    column *c = NULL;
    array *all = NULL, *some = NULL;
    upw_status rc;
    CHECK(schema_copy(s->schema, &copy, &test_err));
    paged pages = {{&paged_ops, &copy->root, s->rows->length}, s->rows};
    CHECK(column_read_all(&pages.base, 0, s->rows->length, &all, &test_err));
    expect_same_rows(all, s->rows);
    CHECK(column_of_array(&copy->root, all, &c, &test_err));
    CHECK(column_gather(c, rows, COUNT_OF(rows), &some, &test_err));
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_true(array_rows_equal(some, i, all, rows[i]));
done:
    array_unref(some);
    array_unref(all);
    column_free(c);
    schema_unref(copy);
    return rc;
}

static void columns_survive_failed_allocations(void **unused) {
    (void)unused;
    uint64_t state = test_setting("UPWELL_SEED", 3);
    sample s = {random_schema(&state, 6, every_type)};
    s.rows = random_array(&state, &s.schema->root, 30);
    sweep_allocations(read_through_columns, &s);
    array_unref(s.rows);
    schema_unref(s.schema);
}

static void names_resolve_or_get_a_suggestion(void **unused) {
    (void)unused;
    schema *s;
    OK(schema_parse("title string, Id int, ID int, meta struct<size: int>", &s, &test_err));
    size_t index;
    OK(field_resolve_child(&s->root, "TITLE", &index, &test_err));
    assert_int_equal(index, 0);
    OK(field_resolve_child(&s->root, "ID", &index, &test_err));
    assert_int_equal(index, 2);
    FAILS(field_resolve_child(&s->root, "id", &index, &test_err), UPW_INVALID, "'Id' or 'ID'");
    FAILS(field_resolve_child(&s->root, "titel", &index, &test_err), UPW_INVALID,
          "did you mean 'title'");
    FAILS(field_resolve_child(&s->root.children[3], "colour", &index, &test_err), UPW_INVALID,
          "unknown field 'colour' in 'meta'; there are 'size'");
    schema_unref(s);
}

/* In the grammar of schema_parse. The columns are written as the members of the root struct are. */
static upw_status schema_format(const schema *s, bytes *to, upw_error *err) {
    TRY(field_type_format(&s->root, to, err));
    to->size -= strlen("struct<>");
    memmove(to->data, to->data + strlen("struct<"), to->size);
    to->data[to->size] = '\0';
    return UPW_OK;
}

static void types_parse_back_from_their_names(void **unused) {
    (void)unused;
    uint64_t state = test_setting("UPWELL_SEED", 4);
    for (int round = 0; round < 200; round++) {
        schema *s = random_schema(&state, 4, every_type), *parsed;
        bytes text = {0}, again = {0};
        OK(schema_format(s, &text, &test_err));
        OK(schema_parse((char *)text.data, &parsed, &test_err));
        assert_true(field_same_type(&s->root, &parsed->root));
        OK(schema_format(parsed, &again, &test_err));
        assert_string_equal(text.data, again.data);
        schema_unref(parsed);
        text.data[random_below(&state, text.size)] = (uint8_t)random_next(&state);
        if (schema_parse((char *)text.data, &parsed, &test_err) == UPW_OK)
            schema_unref(parsed);
        else
            assert_non_null(strstr(test_err.message, "at position"));
        bytes_free(&text);
        bytes_free(&again);
        schema_unref(s);
    }
}

static upw_status parse_aliases(void *unused) {
    (void)unused;
    schema *s;
    TRY(schema_parse(
        "Id BIGINT PRIMARY KEY, \"a \"\"b\"\" `\": double precision not null, t text[][], "
        "at timestamp[ns, tz=Europe/Oslo], z timestamptz, c time(s), n numeric(5), "
        "l list<item: utf8>, v fixed_size_list<half, 3>, e fixed_size_list<float, 0>",
        &s, &test_err));
    bytes text = {0};
    upw_status rc = schema_format(s, &text, &test_err);
    if (rc == UPW_OK)
        assert_string_equal(
            text.data, "Id: int64 not null, `a \"b\" ```: float64 not null, t: list<list<string>>, "
                       "at: timestamp(ns, Europe/Oslo), z: timestamp(us, UTC), c: time32(s), "
                       "n: decimal(5, 0), l: list<string>, v: vector(3, float16), "
                       "e: fixed_list<float32, 0>");
    assert_int_equal(s->root.children[0].key_position, 1);
    bytes_free(&text);
    schema_unref(s);
    return rc;
}

static void usual_aliases_are_understood(void **unused) {
    sweep_allocations(parse_aliases, unused);
}

static void bad_schemas_name_the_cause(void **unused) {
    (void)unused;
    static const char *const cases[][2] = {
        {"", "expected a name, but the text ends"},
        {"a int, b strng", "not 'strng' (at position 10)"},
        {"a int, a int", "'a' is used twice"},
        {"a int b int", "expected ',' or the end"},
        {"v vector(0)", "column 'v': expected a positive number"},
        {"v vector(3, string)", "a vector holds"},
        {"d decimal(39, 2)", "1 to 38, not 39"},
        {"t time32(ns)", "time32 cannot count in ns"},
        {"`a int", "not closed"},
        {"d dictionary<string, string>", "indices must be integers"},
    };
    schema *s;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        FAILS(schema_parse(cases[i][0], &s, &test_err), UPW_INVALID, cases[i][1]);
    bytes deep = {0};
    OK(bytes_format(&deep, &test_err, "a int"));
    for (int depth = 1; depth < UPW_MAX_NESTING; depth++) OK(bytes_format(&deep, &test_err, "[]"));
    OK(schema_parse((char *)deep.data, &s, &test_err));
    assert_non_null(strstr(field_type_name(s->root.children).text, "..."));
    schema_unref(s);
    OK(bytes_format(&deep, &test_err, "[]"));
    FAILS(schema_parse((char *)deep.data, &s, &test_err), UPW_LIMIT, "more than 32 deep");
    bytes_free(&deep);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(builders_follow_a_model),
        cmocka_unit_test(slices_outlive_their_array_and_join_again),
        cmocka_unit_test(truncating_drops_an_unfinished_row),
        cmocka_unit_test(outgrowing_offsets_is_a_limit),
        cmocka_unit_test(columns_survive_failed_allocations),
        cmocka_unit_test(names_resolve_or_get_a_suggestion),
        cmocka_unit_test(types_parse_back_from_their_names),
        cmocka_unit_test(usual_aliases_are_understood),
        cmocka_unit_test(bad_schemas_name_the_cause),
    };
    return RUN_TESTS(tests, argc, argv);
}
