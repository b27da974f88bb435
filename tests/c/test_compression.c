/* Our encoders against our reader. tests/python/test_compression.py holds them against pylance. */
#include <stdio.h>

#include "arrow/builder.h"
#include "lance/file/bit_packing.h"
#include "lance/file/number_encoder.h"
#include "support/check.h"
#include "support/compressed_files.h"
#include "support/random_rows.h"

static void random_tables_come_back_under_any_hints(void **state) {
    (void)state;
    uint64_t first = test_setting("UPWELL_SEED", 1);
    for (uint64_t round = first; round < first + test_setting("UPWELL_ROUNDS", 200); round++) {
        uint64_t seed = round;
        file_version version = round % 4 ? FILE_V2_2 : round / 4 % 2;
        random_types types = {.depth = (unsigned)random_below(&seed, 3), .dictionaries = true};
        schema *s = random_schema(&seed, 1, types);
        for (uint64_t left = random_below(&seed, 3); left > 0; left--)
            set_encoding_hint(s->root.children, random_below(&seed, HINT_CHOICES));
        array *rows = random_array(&seed, &s->root, random_below(&seed, 2500));
        if (file_version_holds(version, s, NULL) == UPW_OK &&
            file_version_holds_rows(version, s, rows, NULL) == UPW_OK)
            fragment_unref(expect_compressed_rows_back(s, version, rows, &seed));
        array_unref(rows);
        schema_unref(s);
    }
}

static void every_width_packs(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (unsigned bits = 8; bits <= 64; bits *= 2) {
        for (unsigned width = 0; width <= bits; width++) {
            uint8_t values[PACKED_BLOCK_VALUES * 8] = {0}, got[sizeof values];
            numbers n = {values, PACKED_BLOCK_VALUES - width % 2 * 25, bits / 8};
            for (size_t i = 0; width && i < n.count; i++)
                memcpy(values + i * n.width, &(uint64_t){random_next(&seed) >> (64 - width)},
                       n.width);
            bytes packed = {0};
            OK(append_packed(&packed, n, &test_err));
            assert_int_equal(packed.data[0], width);
            assert_int_equal(packed.size, packed_size(n));
            unpack_block(packed.data + n.width, bits, width, got);
            assert_memory_equal(got, values, PACKED_BLOCK_VALUES * n.width);
            bytes_free(&packed);
        }
    }
}

typedef struct table_rows {
    schema *schema;
    array *rows;
} table_rows;

/* Each column has a sentence with the row's number modulo `distinct`; from row `change`
 * on, another. A fixed width takes its first bytes. */
static table_rows rows_of_text(const char *columns, size_t count, size_t distinct, size_t change) {
    table_rows t = {schema_with_ids(columns)};
    builder b;
    OK(builder_init(&b, &t.schema->root, &test_err));
    for (size_t row = 0; row < count; row++) {
        char text[128] = {0};
        size_t size = (size_t)snprintf(text, sizeof text,
                                       row < change ? "%zu parcels were weighed and sent by rail"
                                                    : "%zu QUICK ZEBRAS VEXED MY JUMPING FOX TODAY",
                                       row % distinct);
        for (builder *to = b.children; to < b.children + b.field->child_count; to++)
            OK(builder_append_value(to, slice_of(text, to->width ? to->width : size), &test_err));
        OK(builder_close_row(&b, &test_err));
    }
    OK(builder_conclude(&b, UPW_OK, &t.rows, &test_err));
    return t;
}

static void table_rows_free(table_rows *t) {
    array_unref(t->rows);
    schema_unref(t->schema);
}

static uint64_t leaf_bytes(fragment *f, int32_t id) {
    uint64_t size;
    OK(fragment_leaf_bytes(f, id, &size, &test_err));
    return size;
}

static void keys_stay_in_place_and_the_plain_size_is_known(void **state) {
    (void)state;
    uint64_t seed = 1;
    table_rows t = rows_of_text("a int64, b string, c int64, d string", 3000, 9, SIZE_MAX);
    field *columns = t.schema->root.children;
    columns[0].key_position = 1;
    columns[1].key_position = 2;
    fragment *f = expect_compressed_rows_back(t.schema, FILE_V2_2, t.rows, &seed);
    for (int32_t key = 0; key < 2; key++) {
        column *c;
        slice value;
        OK(fragment_column(f, &columns[key], &c, &test_err));
        OK(column_peek(c, 2000, &value, &test_err));
        assert_true(slice_equal(value, array_value(t.rows->children[key], 2000)));
        assert_true(leaf_bytes(f, key) >= array_bytes(t.rows->children[key]));
        assert_true(leaf_bytes(f, key + 2) < leaf_bytes(f, key) / 10);
        column_free(c);
    }
    assert_int_equal(fragment_plain_bytes(f), array_bytes(t.rows));
    assert_false(fragment_is_uncompressed(f));
    fragment_unref(f);
    table_rows_free(&t);
}

static void symbols_follow_text_that_changes(void **state) {
    (void)state;
    enum { ROWS = 2000, NULLS = 600 };
    uint64_t seed = 1;
    table_rows t = rows_of_text("a string", 2 * ROWS, SIZE_MAX, ROWS);
    /* A long run of nulls ends the first page. */
    const field *f = t.schema->root.children;
    array *parts[3], *rows;
    OK(array_slice(t.rows->children[0], 0, ROWS, &parts[0], &test_err));
    OK(array_nulls(f, NULLS, &parts[1], &test_err));
    OK(array_slice(t.rows->children[0], ROWS, ROWS, &parts[2], &test_err));
    OK(array_new_struct(1, 2 * ROWS + NULLS, &rows, &test_err));
    OK(array_concat(f, parts, COUNT_OF(parts), rows->children, &test_err));
    fragment *file = expect_compressed_rows_back(t.schema, FILE_V2_2, rows, &seed);
    assert_true(leaf_bytes(file, 0) < array_bytes(t.rows) / 3);
    fragment_unref(file);
    for (size_t i = 0; i < COUNT_OF(parts); i++) array_unref(parts[i]);
    array_unref(rows);
    table_rows_free(&t);
}

static upw_status write_in_each_version(void *context) {
    const table_rows *t = context;
    store *st;
    TRY(store_open("memory://compressed", env_system(), &st, &test_err));
    upw_status rc = write_compressed_file(st, t->schema, FILE_V2_2, t->rows, &test_err);
    if (rc == UPW_OK) rc = write_compressed_file(st, t->schema, FILE_V2_0, t->rows, &test_err);
    store_unref(st);
    return rc;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    static const size_t hints[][2] = {{11}, {8}, {0}, {2, 9}, {4, 5}, {4, 9}};
    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        table_rows t = rows_of_text(i < 2 ? "a int64" : "a string", 200, i == 1 ? 1 : 3, SIZE_MAX);
        for (size_t k = 0; k < 2; k++) set_encoding_hint(t.schema->root.children, hints[i][k]);
        sweep_allocations(write_in_each_version, &t);
        table_rows_free(&t);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_tables_come_back_under_any_hints),
        cmocka_unit_test(every_width_packs),
        cmocka_unit_test(keys_stay_in_place_and_the_plain_size_is_known),
        cmocka_unit_test(symbols_follow_text_that_changes),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return RUN_TESTS(tests, argc, argv);
}
