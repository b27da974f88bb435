/* The C Data Interface, and making imported rows fit a table. */
#include <math.h>

#include "arrow/cdata.h"
#include "arrow/conform.h"
#include "arrow/type_text.h"
#include "arrow/value.h"
#include "base/cpu.h"
#include "support/check.h"
#include "support/random_rows.h"

static const random_types every_type = {.depth = 3, .dictionaries = true};

typedef struct sample {
    schema *schema;
    array *rows;
    size_t skipped;
} sample;

static upw_status export_and_import(void *context) {
    const sample *s = context;
    struct ArrowSchema type;
    struct ArrowArray rows;
    schema *back = NULL;
    array *imported = NULL, *expected = NULL;
    upw_status rc;
    CHECK(cdata_export_field(&s->schema->root, &type, &test_err));
    CHECK(cdata_export_array(&s->schema->root, s->rows, &rows, &test_err));
    rows.offset += (int64_t)s->skipped;
    rows.length -= (int64_t)s->skipped;
    rc = cdata_import_batch(&type, &rows, &back, &imported, &test_err);
    assert_null(rows.release);
    CHECK(rc);
    CHECK(array_slice(s->rows, s->skipped, imported->length, &expected, &test_err));
    assert_true(field_same_type(&back->root, &s->schema->root));
    assert_int_equal(back->root.children[0].id, NO_FIELD_ID);
    expect_valid_array(&back->root, imported);
    expect_same_rows(imported, expected);
    for (size_t i = 0; i < imported->child_count; i++)
        OK(conform_check(&back->root.children[i], imported->children[i], &test_err));
done:
    if (type.release) type.release(&type);
    array_unref(expected);
    array_unref(imported);
    schema_unref(back);
    return rc;
}

static void random_batches_survive_export_and_import(void **unused) {
    (void)unused;
    uint64_t state = test_setting("UPWELL_SEED", 1);
    for (uint64_t round = 0; round < test_setting("UPWELL_ROUNDS", 200); round++) {
        sample s = {random_schema(&state, 4, every_type), NULL, random_below(&state, 20)};
        s.rows = random_array(&state, &s.schema->root, s.skipped + random_below(&state, 30));
        if (round < 5)
            sweep_allocations(export_and_import, &s);
        else
            OK(export_and_import(&s));
        array_unref(s.rows);
        schema_unref(s.schema);
    }
}

static void keep_schema(struct ArrowSchema *s) {
    s->release = NULL;
}

static int releases;

static void count_release(struct ArrowArray *a) {
    releases++;
    a->release = NULL;
}

static struct ArrowSchema type_of(const char *format) {
    return (struct ArrowSchema){format, "c", .flags = ARROW_FLAG_NULLABLE, .release = keep_schema};
}

static struct ArrowArray rows_of(int64_t length, const void **buffers, int64_t count) {
    return (struct ArrowArray){length, -1, .n_buffers = count, .buffers = buffers,
                               .release = count_release};
}

static void release_only_column(struct ArrowArray *batch) {
    struct ArrowArray *column = batch->children[0];
    if (column->release) column->release(column);
    batch->release = NULL;
}

/* Imports them as the only column of a batch. */
static upw_status import_column(struct ArrowSchema type, struct ArrowArray rows, array **out) {
    static struct ArrowArray column, *columns[] = {&column};
    static const void *no_validity[] = {NULL};
    struct ArrowSchema whole = {.format = "+s",
                                .n_children = 1,
                                .children = (struct ArrowSchema *[]){&type},
                                .release = type.release};
    struct ArrowArray batch = {MAX(rows.length, 0),    .n_buffers = 1,
                               .buffers = no_validity, .n_children = 1,
                               .children = columns,    .release = release_only_column};
    schema *s;
    array *all;
    column = rows;
    releases = 0;
    TRY(cdata_import_batch(&whole, &batch, &s, &all, &test_err));
    expect_valid_array(&s->root, all);
    *out = array_ref(all->children[0]);
    array_unref(all);
    schema_unref(s);
    return UPW_OK;
}

static void expect_refusal(struct ArrowSchema type, struct ArrowArray rows, upw_status code,
                           const char *words) {
    array *a;
    FAILS(import_column(type, rows, &a), code, words);
    assert_int_equal(releases, 1);
}

static array *imported(struct ArrowSchema type, struct ArrowArray rows) {
    array *a;
    OK(import_column(type, rows, &a));
    return a;
}

static void buffers_are_shared_until_the_last_child_goes(void **unused) {
    (void)unused;
    static const int64_t numbers[] = {1, 2, 3};
    array *column = imported(type_of("l"), rows_of(3, (const void *[]){NULL, numbers}, 2)), *batch;
    schema *s;
    OK(schema_parse("c int64", &s, &test_err));
    OK(array_new_struct(1, 3, &batch, &test_err));
    batch->children[0] = column;
    struct ArrowArray out;
    OK(cdata_export_array(&s->root, batch, &out, &test_err));
    array_unref(batch);
    schema_unref(s);
    struct ArrowArray moved = *out.children[0];
    out.children[0]->release = NULL;
    out.release(&out);
    assert_ptr_equal(moved.buffers[1], numbers);
    assert_int_equal(releases, 0);
    moved.release(&moved);
    assert_int_equal(releases, 1);
}

static void misaligned_values_are_copied(void **unused) {
    (void)unused;
    _Alignas(8) static const uint8_t raw[9] = {0xff, 7};
    array *a = imported(type_of("l"), rows_of(1, (const void *[]){NULL, raw + 1}, 2));
    assert_int_equal(value_at(a, 0).as.integer, 7);
    array_unref(a);
}

static void strings_are_checked_row_by_row(void **unused) {
    (void)unused;
    static const int32_t falling[] = {0, 2, 1}, negative[] = {-1, 0, 0}, splitting[] = {0, 2, 3},
                         whole[] = {0, 1, 3};
    struct ArrowSchema type = type_of("u");
    expect_refusal(type, rows_of(2, (const void *[]){NULL, falling, "ab"}, 3), UPW_INVALID,
                   "column 'c': row 1: its offsets");
    expect_refusal(type, rows_of(2, (const void *[]){NULL, negative, "ab"}, 3), UPW_INVALID,
                   "row 0");
    expect_refusal(type, rows_of(2, (const void *[]){NULL, splitting, "aé"}, 3), UPW_INVALID,
                   "row 0: the text is not valid UTF-8");
    expect_refusal(type, rows_of(2, (const void *[]){NULL, whole, NULL}, 3), UPW_INVALID,
                   "buffer 2 is missing");
    expect_refusal(type, rows_of(2, (const void *[]){NULL, whole}, 2), UPW_INVALID,
                   "has 2 buffers");
    expect_refusal(type, rows_of(-1, NULL, 0), UPW_INVALID, "length -1");
    array *a = imported(type, rows_of(2, (const void *[]){"\x01", whole, "a\xff\xff"}, 3));
    assert_true(array_is_null(a, 1) && array_value(a, 1).size == 0);
    array_unref(a);
}

static void views_stay_inside_their_buffers(void **unused) {
    (void)unused;
    static const int64_t sizes[] = {14};
    uint32_t view[4] = {13, 0, 0, 1};
    const void *buffers[] = {NULL, view, "-thirteen long", sizes};
    array *a = imported(type_of("vu"), rows_of(1, buffers, 4));
    assert_true(slice_equal(array_value(a, 0), slice_of_text("thirteen long")));
    array_unref(a);
    view[3] = 2;
    expect_refusal(type_of("vu"), rows_of(1, buffers, 4), UPW_INVALID,
                   "row 0: its view points outside");
    view[2] = 1;
    expect_refusal(type_of("vu"), rows_of(1, buffers, 4), UPW_INVALID,
                   "row 0: its view points outside");
}

static void runs_and_dictionaries_are_checked(void **unused) {
    (void)unused;
    int32_t ends[] = {2, 5};
    static const int64_t numbers[] = {10, 20};
    const void *end_buffers[] = {NULL, ends}, *number_buffers[] = {NULL, numbers};
    struct ArrowSchema types[] = {type_of("i"), type_of("l")}, type = type_of("+r");
    struct ArrowArray parts[] = {rows_of(2, end_buffers, 2), rows_of(2, number_buffers, 2)},
                      rows = rows_of(3, NULL, 0);
    type.n_children = rows.n_children = 2;
    type.children = (struct ArrowSchema *[]){&types[0], &types[1]};
    rows.children = (struct ArrowArray *[]){&parts[0], &parts[1]};
    rows.offset = 1;
    array *a = imported(type, rows);
    assert_memory_equal(a->values, ((const int64_t[]){10, 20, 20}), 24);
    array_unref(a);
    rows.length = 5;
    expect_refusal(type, rows, UPW_INVALID, "the runs stop before the last row");
    ends[1] = INT32_MAX;
    rows.length = 1 << 30;
    expect_refusal(type, rows, UPW_LIMIT, "too large once decoded");

    types[0].dictionary = &types[1];
    parts[0].dictionary = &parts[1];
    expect_refusal(types[0], parts[0], UPW_INVALID,
                   "row 0: its index is outside the dictionary of 2");
    types[0].dictionary = &types[0];
    expect_refusal(types[0], parts[0], UPW_LIMIT, "nest more than");
}

static void bad_types_are_named(void **unused) {
    (void)unused;
    static const char *const malformed[] = {"ii",    "w:", "w:-1", "w:4,", "d:5", "d:5,2,100",
                                            "d:0,0", "ts", "tsu",  "ttx",  "+l"};
    struct ArrowArray rows = rows_of(0, NULL, 0);
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        expect_refusal(type_of(malformed[i]), rows, UPW_INVALID, "column 'c'");
    expect_refusal(type_of("+ud:0,1"), rows, UPW_UNSUPPORTED, "union");
    expect_refusal(type_of("tiM"), rows, UPW_UNSUPPORTED, "interval");
    expect_refusal(type_of("?"), rows, UPW_UNSUPPORTED, "unknown Arrow format '?'");
    struct ArrowSchema endless = type_of("+l");
    endless.n_children = 1;
    endless.children = (struct ArrowSchema *[]){&endless};
    expect_refusal(endless, rows, UPW_LIMIT, "more than 32 deep");
    endless.n_children = UPW_MAX_FIELDS;
    expect_refusal(endless, rows, UPW_LIMIT, "more than 16384 fields");
}

static void field_ids_leave_the_metadata(void **unused) {
    (void)unused;
    schema *s, *back;
    OK(schema_parse("c int64", &s, &test_err));
    OK(metadata_set(&s->root.children[0].meta, FIELD_ID_KEY, slice_of_text("41"), &test_err));
    OK(metadata_set(&s->root.meta, "raw", slice_of("a\0b", 3), &test_err));
    struct ArrowSchema type;
    OK(cdata_export_field(&s->root, &type, &test_err));
    OK(cdata_import_schema(&type, &back, &test_err));
    assert_int_equal(back->root.children[0].id, 41);
    assert_int_equal(back->root.children[0].meta.count, 0);
    assert_memory_equal(metadata_get(&back->root.meta, "raw"), "a\0b", 4);
    type.release(&type);
    schema_unref(back);
    schema_unref(s);
}

static void a_dictionary_can_run_out_of_indices(void **unused) {
    (void)unused;
    int16_t numbers[129];
    for (int16_t i = 0; i < 129; i++) numbers[i] = i;
    array *a = imported(type_of("s"), rows_of(129, (const void *[]){NULL, numbers}, 2));
    field f = {.name = "c", .type = TYPE_INT16, .dictionary_index = TYPE_INT8};
    struct ArrowArray out;
    FAILS(cdata_export_array(&f, a, &out, &test_err), UPW_LIMIT, "'c' has more than 128 distinct");
    assert_null(out.release);
    array_unref(a);
}

/* Appends a row written as "1", "_" for a null, or "[1 2]" for a list or struct. */
static void append_written(builder *b, const char **text) {
    if (**text == '[') {
        ++*text;
        for (size_t i = 0; **text != ']'; i++)
            append_written(&b->children[b->layout == LAYOUT_STRUCT ? i : 0], text);
        ++*text;
        OK(builder_close_row(b, &test_err));
    } else {
        upw_value value = value_of_text(slice_of(*text, strcspn(*text, " ]")));
        if (**text == '_') value.kind = UPW_NULL;
        *text += value.as.bytes.size;
        OK(value_append(b, &value, &test_err));
    }
    *text += strspn(*text, " ");
}

static sample sample_of(const char *columns, const char *rows) {
    sample s = {0};
    builder b;
    OK(schema_parse(columns, &s.schema, &test_err));
    OK(builder_init(&b, &s.schema->root, &test_err));
    while (*rows) append_written(&b, &rows);
    OK(builder_conclude(&b, UPW_OK, &s.rows, &test_err));
    return s;
}

static void sample_free(sample *s) {
    array_unref(s->rows);
    schema_unref(s->schema);
}

static void misfits_name_the_column_and_row(void **unused) {
    (void)unused;
    static const char *const cases[][4] = {
        {"a int64", "[1] [300]", "a int8", "column 'a', row 1: 300 is not a value of type int8"},
        {"a string", "[x]", "a int64", "column 'a', row 0: 'x' is not a value of type int64"},
        {"a int8", "[1] [_]", "a int8 not null", "column 'a', row 1: null"},
        {"a int8", "[1]", "a int8, id int8 not null", "column 'id' is missing"},
        {"nmae int8", "[1]", "name int8", "unknown column 'nmae'; did you mean 'name'?"},
        {"a int8, A int8", "[1 2]", "a int8", "column 'a' is given twice"},
        {"v vector(2)", "", "v vector(3)", "column 'v': expected dimension 3, got 2"},
        {"v list<float64>", "[[1 2]] [_] [[1]]", "v vector(2)",
         "row 2: expected dimension 2, got 1"},
        {"v list<float64>", "[[1 1e300]]", "v vector(2)", "row 0: 1e+300 is not a value"},
        {"v list<float64>", "[[1 2]] [[_ 2]]", "v vector(2)", "row 1: the vector holds a null"},
        {"v vector(1, float64)", "[[1]] [[inf]]", "v vector(1)", "row 1: the vector holds NaN or"},
        {"t date32", "[2500-01-01]", "t timestamp(ns)", "2500-01-01 is not"},
        {"t time32(s)", "[10:00:00]", "t duration(s)", "expected duration(s), got time32(s)"},
        {"b binary", "[\xff]", "b string", "row 0: the text is not valid UTF-8"},
        {"s struct<x: int8>", "", "s struct<y: int8>", "unknown field 'x' in 's'"},
        {"s struct<x: int8>", "[_] [[1]]", "s struct<x: int8, y: int8 not null>",
         "row 1: its field 'y' is null"},
        {"l list<list<int8>>", "[[[1] _]] [[[] [2 _]]]", "l list<list<int8 not null>>",
         "row 1: its field 'item'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sample given = sample_of(cases[i][0], cases[i][1]), table = sample_of(cases[i][2], "");
        array *out;
        FAILS(conform_batch(&given.schema->root, given.rows, &table.schema->root, 0, NULL, &out,
                            &test_err),
              UPW_INVALID, cases[i][3]);
        sample_free(&given);
        sample_free(&table);
    }
}

static upw_status conform_samples(void *context) {
    const sample *given = context, *wanted = given + 1;
    bool present[5];
    array *out;
    TRY(conform_batch(&given->schema->root, given->rows, &wanted->schema->root,
                      CONFORM_ALLOW_ABSENT, present, &out, &test_err));
    expect_valid_array(&wanted->schema->root, out);
    expect_same_rows(out, wanted->rows);
    assert_memory_equal(present, ((const bool[]){true, false, true, true, true}), sizeof present);
    assert_ptr_equal(out->children[0], given->rows->children[1]);
    assert_int_equal(out->children[4]->children[0]->null_count, 0);
    array_unref(out);
    return UPW_OK;
}

static void columns_are_matched_cast_and_shared(void **unused) {
    (void)unused;
    sample pair[] = {
        sample_of("s struct<b: string, a: int64>, ID int64, m map<string, int64>, v vector(2)",
                  "[[2024-01-01 5] 1 [[k 2]] [1 2]] [[junk 999] 2 _ [_ nan]]"),
        sample_of("id int64 not null, gone bool not null, s struct<a: int8 not null, b: date>, m "
                  "map<large_string, float32>, v vector(2)",
                  "[1 _ [5 2024-01-01] [[k 2]] [1 2]] [2 _ _ _ _]"),
    };
    /* What would be refused in the second row lies under nulls. */
    OK(array_set_validity(pair[0].rows->children[0], (const uint8_t *)"\x01", 0, NULL, &test_err));
    OK(array_set_validity(pair[0].rows->children[3], (const uint8_t *)"\x01", 0, NULL, &test_err));
    sweep_allocations(conform_samples, pair);
    sample_free(&pair[0]);
    sample_free(&pair[1]);
}

static void expect_each_bad_item_found(const char *type) {
    enum { ROWS = 3, ITEMS = 13 };
    field f;
    OK(field_parse("v", type, &f, &test_err));
    for (size_t bad = 0; bad <= ROWS * ITEMS; bad++) {
        builder b;
        OK(builder_init(&b, &f, &test_err));
        for (size_t i = 0; i < ROWS * ITEMS; i++) {
            upw_value item = upw_float(i != bad ? -65504 : i % 2 ? NAN : -INFINITY);
            OK(value_append(b.children, &item, &test_err));
            if (i % ITEMS == ITEMS - 1) OK(builder_close_row(&b, &test_err));
        }
        array *a;
        OK(builder_conclude(&b, UPW_OK, &a, &test_err));
        const char row[] = {'r', 'o', 'w', ' ', (char)('0' + bad / ITEMS), '\0'};
        if (bad < ROWS * ITEMS)
            FAILS(conform_check(&f, a, &test_err), UPW_INVALID, row);
        else
            OK(conform_check(&f, a, &test_err));
        array_unref(a);
    }
    field_free(&f);
}

static void nan_is_found_anywhere_in_a_vector(void **unused) {
    (void)unused;
    for (simd_level level = SIMD_SCALAR; level <= SIMD_AVX2; level++) {
        if (!cpu_supports(level)) continue;
        cpu_force_level(level);
        expect_each_bad_item_found("vector(13, float16)");
        expect_each_bad_item_found("vector(13)");
        expect_each_bad_item_found("vector(13, float64)");
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_batches_survive_export_and_import),
        cmocka_unit_test(buffers_are_shared_until_the_last_child_goes),
        cmocka_unit_test(misaligned_values_are_copied),
        cmocka_unit_test(strings_are_checked_row_by_row),
        cmocka_unit_test(views_stay_inside_their_buffers),
        cmocka_unit_test(runs_and_dictionaries_are_checked),
        cmocka_unit_test(bad_types_are_named),
        cmocka_unit_test(field_ids_leave_the_metadata),
        cmocka_unit_test(a_dictionary_can_run_out_of_indices),
        cmocka_unit_test(misfits_name_the_column_and_row),
        cmocka_unit_test(columns_are_matched_cast_and_shared),
        cmocka_unit_test(nan_is_found_anywhere_in_a_vector),
    };
    return RUN_TESTS(tests, argc, argv);
}
