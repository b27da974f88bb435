/* Our writer against our reader. tests/python/test_data_files.py holds both against pylance. */
#include <stdlib.h>

#include "base/cpu.h"
#include "lance/file/bit_packing.h"
#include "lance/file/container.h"
#include "lance/file/levels.h"
#include "support/check.h"
#include "support/data_files.h"
#include "support/random_rows.h"

/* Draws until the version can hold both the schema and the rows. */
static void random_table(uint64_t *seed, file_version version, size_t rows, schema **s,
                         array **batch) {
    for (;;) {
        random_types types = {.depth = (unsigned)random_below(seed, 4), .dictionaries = true};
        *s = random_schema(seed, 1 + random_below(seed, 2), types);
        if (file_version_holds(version, *s, NULL) == UPW_OK) {
            *batch = random_array(seed, &(*s)->root, rows);
            if (file_version_holds_rows(version, *s, *batch, NULL) == UPW_OK) return;
            array_unref(*batch);
        }
        schema_unref(*s);
    }
}

static void random_tables_come_back(void **state) {
    (void)state;
    store *st = scratch_store();
    uint64_t first = test_setting("UPWELL_SEED", 1);
    for (uint64_t round = first; round < first + test_setting("UPWELL_ROUNDS", 300); round++) {
        uint64_t seed = round;
        file_version version = round % 3;
        size_t rows = random_below(&seed, random_below(&seed, 10) ? 200 : 9000);
        schema *s;
        array *batch;
        data_file_ref ref;
        fragment *f;
        random_table(&seed, version, rows, &s, &batch);
        OK(write_data_file(st, "data/a", s, version, batch, 1 + random_below(&seed, rows + 1), &ref,
                           &test_err));
        OK(fragment_open(st, "data", &ref, 1, rows, NULL, &f, &test_err));
        expect_column(f, &s->root, batch, &seed);
        for (size_t i = 0; i < batch->child_count; i++)
            expect_column(f, &s->root.children[i], batch->children[i], &seed);
        OK(fragment_verify(f, &test_err));
        fragment_unref(f);
        data_file_ref_free(&ref);
        array_unref(batch);
        schema_unref(s);
    }
    store_unref(st);
}

static const char EVERY_LAYOUT[] =
    "id int64 not null, name string, flag bool, v vector(3), tags list<string>, "
    "bits list<bool>, kind dictionary<int8, string>, nothing null, "
    "s struct<x int16, y list<int32>>";

/* Random rows in the file data/a of a store of their own. */
typedef struct sample {
    uint64_t seed;
    store *store;
    schema *schema;
    array *rows;
    data_file_ref ref;
} sample;

static sample sample_new(const char *columns, file_version version, size_t rows) {
    sample s = {.seed = rows, .store = scratch_store(), .schema = schema_with_ids(columns)};
    do {
        array_unref(s.rows);
        s.rows = random_array(&s.seed, &s.schema->root, rows);
    } while (file_version_holds_rows(version, s.schema, s.rows, NULL) != UPW_OK);
    OK(write_data_file(s.store, "data/a", s.schema, version, s.rows, 1000, &s.ref, &test_err));
    return s;
}

static void sample_free(sample *s) {
    data_file_ref_free(&s->ref);
    array_unref(s->rows);
    schema_unref(s->schema);
    store_unref(s->store);
}

static fragment *sample_open(const sample *s) {
    fragment *f;
    OK(fragment_open(s->store, "data", &s->ref, 1, s->rows->length, NULL, &f, &test_err));
    return f;
}

static buffer *sample_bytes(const sample *s) {
    buffer *stored, *copy;
    OK(store_get(s->store, "data/a", &stored, &test_err));
    OK(buffer_copy(buffer_slice(stored), &copy, &test_err));
    buffer_unref(stored);
    return copy;
}

static void expect_nulls(fragment *f, const field *wanted, uint64_t *seed) {
    array *nulls;
    OK(array_nulls(wanted, fragment_rows(f), &nulls, &test_err));
    expect_column(f, wanted, nulls, seed);
    array_unref(nulls);
}

/* A struct or list with the nulls and offsets of `like`, and one child. */
static array *around(const field *f, const array *like, array *child) {
    array *a;
    OK(array_new(f, like->length, &a, &test_err));
    a->null_count = like->null_count;
    a->validity = like->validity;
    a->offsets = like->offsets;
    a->children[0] = child;
    return a;
}

static void fields_match_by_id_alone(void **state) {
    (void)state;
    for (file_version version = FILE_V2_0; version <= FILE_V2_2; version++) {
        sample s = sample_new("a int32, b string", version, 50);
        fragment *f = sample_open(&s);
        schema *wanted = schema_with_ids("b int32, a string, c vector(4)");
        field *columns = wanted->root.children;
        expect_column(f, &columns[0], s.rows->children[0], &s.seed);
        expect_column(f, &columns[1], s.rows->children[1], &s.seed);
        expect_nulls(f, &columns[2], &s.seed);
        columns[0].id = NO_FIELD_ID;
        expect_nulls(f, &columns[0], &s.seed);
        column *c;
        columns[0].id = 1;
        FAILS(fragment_column(f, &columns[0], &c, &test_err), UPW_INVALID,
              "stored as string, not int32");
        fragment_unref(f);

        /* The manifest's ids outrank the file's, and a negative one retires a column. */
        s.ref.field_ids[0] = 1;
        s.ref.field_ids[1] = -2;
        f = sample_open(&s);
        expect_column(f, &columns[0], s.rows->children[0], &s.seed);
        columns[1].id = 0;
        expect_nulls(f, &columns[1], &s.seed);
        fragment_unref(f);
        schema_unref(wanted);
        sample_free(&s);
    }
}

static void parents_outlive_their_stored_children(void **state) {
    (void)state;
    for (file_version version = FILE_V2_0; version <= FILE_V2_2; version++) {
        sample s = sample_new("l list<struct<old int8>>", version, 300);
        fragment *f = sample_open(&s);
        schema *wanted = schema_with_ids("l list<struct<new string>>");
        field *list = wanted->root.children, *item = list->children;
        item->children[0].id = 9;
        const array *lists = s.rows->children[0], *items = lists->children[0];
        array *nulls;
        OK(array_nulls(item->children, items->length, &nulls, &test_err));
        array *expected = around(list, lists, around(item, items, nulls));
        expect_column(f, list, expected, &s.seed);
        column *c;
        FAILS(fragment_column(f, item, &c, &test_err), UPW_INVALID, "at another depth");
        array_unref(expected);
        schema_unref(wanted);
        fragment_unref(f);
        sample_free(&s);
    }
}

static void children_may_lie_in_different_files(void **state) {
    (void)state;
    sample s = sample_new("l list<struct<a string, b vector(2)>>", FILE_V2_2, 2500);
    const array *lists = s.rows->children[0], *items = lists->children[0];
    data_file_ref refs[2];
    for (size_t i = 0; i < 2; i++) {
        schema *part;
        array *batch;
        OK(schema_copy(s.schema, &part, &test_err));
        field *list = part->root.children, *item = list->children;
        field_remove_child(item, 1 - i);
        batch = around(&part->root, s.rows,
                       around(list, lists, around(item, items, array_ref(items->children[i]))));
        OK(write_data_file(s.store, i ? "data/y" : "data/x", part, FILE_V2_1 + i, batch, 700,
                           &refs[i], &test_err));
        array_unref(batch);
        schema_unref(part);
    }
    fragment *f;
    OK(fragment_open(s.store, "data", refs, 2, 2500, NULL, &f, &test_err));
    expect_column(f, &s.schema->root, s.rows, &s.seed);
    fragment_unref(f);
    FAILS(fragment_open(s.store, "data", refs, 2, 7, NULL, &f, &test_err), UPW_CORRUPT,
          "data/x: it has 2500 rows");
    refs[1].size++;
    FAILS(fragment_open(s.store, "data", refs, 2, 2500, NULL, &f, &test_err), UPW_CORRUPT,
          "data/y");
    for (size_t i = 0; i < 2; i++) data_file_ref_free(&refs[i]);
    sample_free(&s);
}

static void *no_memory(size_t size) {
    (void)size;
    return NULL;
}

static void *no_more_memory(void *memory, size_t size) {
    (void)memory;
    return no_memory(size);
}

static void our_layouts_are_used_in_place(void **state) {
    (void)state;
    static const upw_allocator refusing = {no_memory, no_more_memory, free};
    sample s =
        sample_new("a int64 not null, b vector(300) not null, c vector(300), d string, e bool",
                   FILE_V2_2, 9000);
    fragment *f = sample_open(&s);
    for (size_t i = 0; i < s.rows->child_count; i++) {
        const array *stored = s.rows->children[i];
        uint32_t row = 5000;
        while (row < 8999 && array_is_null(stored, row)) row++;
        column *c;
        array *read;
        slice value;
        builder b;
        OK(fragment_column(f, &s.schema->root.children[i], &c, &test_err));
        OK(column_read(c, row, 9000, &read, &test_err));
        OK(builder_init(&b, c->field, &test_err));
        OK(column_take(c, &row, 1, &b, &test_err));
        builder_truncate(&b, 0);
        mem_set_allocator(&refusing);
        upw_status peeked = column_peek(c, row, &value, &test_err);
        upw_status taken = column_take(c, &row, 1, &b, &test_err);
        mem_set_allocator(NULL);
        OK(peeked);
        OK(taken);
        assert_ptr_equal(value.data, read->type == TYPE_BOOL ? NULL : array_value(read, 0).data);
        builder_free(&b);
        column_free(c);
        array_unref(read);
    }
    fragment_unref(f);
    sample_free(&s);
}

static void global_buffers_come_back(void **state) {
    (void)state;
    store *st = scratch_store();
    schema *s = schema_with_ids("a int8");
    file_writer *w;
    blob *file;
    container c;
    slice got;
    OK(file_writer_begin(st, "a", s, FILE_V2_2, &w, &test_err));
    OK(file_writer_add_buffer(w, slice_of_text("first"), &test_err));
    OK(file_writer_add_buffer(w, slice_of_text("second"), &test_err));
    OK(file_writer_finish(w, PUT_IF_ABSENT, NULL, &test_err));
    OK(store_map(st, "a", &file, &test_err));
    OK(container_open(&c, file, "a", &test_err));
    OK(container_buffer(&c, 2, &got, &test_err));
    assert_true(slice_equal(got, slice_of_text("second")));

    OK(file_writer_begin(st, "a", s, FILE_V2_2, &w, &test_err));
    assert_int_equal(file_writer_finish(w, PUT_IF_ABSENT, NULL, &test_err), UPW_EXISTS);
    container_close(&c);
    blob_unref(file);
    schema_unref(s);
    store_unref(st);
}

static void what_lance_cannot_hold_is_refused(void **state) {
    (void)state;
    uint64_t seed = 1;
    schema *s = schema_with_ids("l list<fixed_list<struct<x int8>, 2>>");
    FAILS(file_version_holds(FILE_V2_2, s, &test_err), UPW_UNSUPPORTED, "column \"l\"");
    schema_unref(s);
    s = schema_with_ids("s struct<x int8>");
    array *batch = random_array(&seed, &s->root, 3);
    array_unref(batch->children[0]);
    OK(array_nulls(s->root.children, 3, batch->children, &test_err));
    OK(file_version_holds_rows(FILE_V2_1, s, batch, &test_err));
    FAILS(file_version_holds_rows(FILE_V2_0, s, batch, &test_err), UPW_UNSUPPORTED, "null struct");
    array_unref(batch);
    schema_unref(s);
}

static void a_dictionary_may_outgrow_its_indices(void **state) {
    (void)state;
    sample s = {.seed = 1,
                .store = scratch_store(),
                .schema = schema_with_ids("d dictionary<int8, int32>")};
    builder b;
    OK(builder_init(&b, &s.schema->root, &test_err));
    for (int32_t i = 0; i < 1032; i++) {
        OK(i % 129 == 128 ? builder_append_nulls(b.children, 1, &test_err)
                          : builder_append_dense(b.children, &i, 1, &test_err));
        OK(builder_close_row(&b, &test_err));
    }
    OK(builder_conclude(&b, UPW_OK, &s.rows, &test_err));
    for (file_version version = FILE_V2_0; version <= FILE_V2_2; version++) {
        data_file_ref_free(&s.ref);
        OK(write_data_file(s.store, "data/a", s.schema, version, s.rows, 2000, &s.ref, &test_err));
        fragment *f = sample_open(&s);
        expect_column(f, &s.schema->root, s.rows, &s.seed);
        fragment_unref(f);
    }
    sample_free(&s);
}

static upw_status verify_bytes(store *st, slice file) {
    fragment *f = NULL;
    OK(store_put(st, "damaged.lance", &file, 1, 0, &test_err));
    upw_status rc = fragment_open_file(st, "damaged.lance", NULL, &f, &test_err);
    if (rc == UPW_OK) rc = fragment_verify(f, &test_err);
    fragment_unref(f);
    return rc;
}

static void every_flipped_bit_and_truncation_is_found(void **state) {
    (void)state;
    sample s = sample_new("a int64, b string", FILE_V2_2, 5);
    buffer *file = sample_bytes(&s);
    for (size_t bit = 0; bit < file->size * 8; bit++) {
        file->data[bit / 8] ^= (uint8_t)(1u << bit % 8);
        FAILS(verify_bytes(s.store, buffer_slice(file)), UPW_CORRUPT, "damaged.lance");
        file->data[bit / 8] ^= (uint8_t)(1u << bit % 8);
    }
    for (size_t size = 0; size < file->size; size++)
        FAILS(verify_bytes(s.store, slice_of(file->data, size)), UPW_CORRUPT, "damaged.lance");
    OK(verify_bytes(s.store, buffer_slice(file)));
    buffer_unref(file);
    sample_free(&s);
}

static void damage_shows_only_where_it_is_read(void **state) {
    (void)state;
    sample s = sample_new("a int64 not null", FILE_V2_2, 5000);
    buffer *file = sample_bytes(&s);
    file->data[4000 * 8] ^= 1;
    slice damaged = buffer_slice(file), value;
    OK(store_put(s.store, "data/a", &damaged, 1, 0, &test_err));
    fragment *f = sample_open(&s);
    column *c;
    array *rows;
    OK(fragment_column(f, s.schema->root.children, &c, &test_err));
    OK(column_peek(c, 10, &value, &test_err));
    FAILS(column_peek(c, 4000, &value, &test_err), UPW_CORRUPT, "data/a");
    FAILS(column_read(c, 0, 5000, &rows, &test_err), UPW_CORRUPT, "checksum");
    column_free(c);
    fragment_unref(f);
    buffer_unref(file);
    sample_free(&s);
}

static size_t seal_end_of(const buffer *file) {
    return load_u64(file->data + load_u64(file->data + file->size - 24));
}

/* Makes the checksums vouch for whatever the file now holds. */
static void reseal(buffer *file, size_t seal_end, size_t covered) {
    block_sums sums = {0};
    OK(block_sums_add(&sums, slice_of(file->data, covered), &test_err));
    OK(block_sums_finish(&sums, &test_err));
    memcpy(file->data + covered, sums.sums.data, sums.sums.size);
    size_t sums_end = covered + sums.sums.size;
    store_u64(file->data + seal_end - 8,
              seal_hash(slice_of(file->data + sums_end, seal_end - 8 - sums_end),
                        slice_of(file->data + seal_end, file->size - seal_end)));
    block_sums_free(&sums);
}

static void forged_checksums_do_no_harm(void **state) {
    (void)state;
    for (file_version version = FILE_V2_0; version <= FILE_V2_2; version++) {
        sample s = sample_new(EVERY_LAYOUT, version, 12);
        size_t refused = 0, rounds = test_setting("UPWELL_MUTATIONS", 600);
        for (size_t round = 0; round < rounds; round++) {
            buffer *file = sample_bytes(&s);
            size_t seal_end = seal_end_of(file);
            size_t covered = load_u64(file->data + seal_end - 16);
            mutate_data_file(&s.seed, file->data, round % 2 ? covered : file->size);
            reseal(file, seal_end, covered);
            refused += exercise_data_file(buffer_slice(file), &test_err) != UPW_OK;
            buffer_unref(file);
        }
        assert_in_range(refused, 1, rounds - 1);
        sample_free(&s);
    }
}

static void a_damaged_map_is_an_error(void **state) {
    (void)state;
    sample s = sample_new("m map<string, int8>", FILE_V2_2, 40);
    buffer *file = sample_bytes(&s);
    /* The last page's layers, from the leaf outwards: the value, the entry and the map. */
    uint8_t *kinds = NULL;
    for (uint8_t *at = file->data; at + 5 <= file->data + file->size; at++)
        if (at[1] == 3 && at[3] == LAYER_ITEM &&
            (at[4] == LAYER_LIST || at[4] == LAYER_NULLABLE_EMPTIABLE_LIST))
            kinds = at + 2;
    ASSERT(kinds);
    kinds[2] = LAYER_ITEM;
    size_t seal_end = seal_end_of(file);
    reseal(file, seal_end, load_u64(file->data + seal_end - 16));
    FAILS(verify_bytes(s.store, buffer_slice(file)), UPW_CORRUPT, "layer of kind 1");
    buffer_unref(file);
    sample_free(&s);
}

static upw_status write_and_read(void *context) {
    const sample *s = context;
    store *st = NULL;
    buffer *file = NULL;
    data_file_ref ref = {0};
    fragment *f = NULL;
    upw_status rc;
    CHECK(store_open("memory://swept", env_system(), &st, &test_err));
    CHECK(write_data_file(st, "data/a", s->schema, s->ref.version, s->rows, 7, &ref, &test_err));
    CHECK(fragment_open(st, "data", &ref, 1, s->rows->length, NULL, &f, &test_err));
    CHECK(store_get(st, "data/a", &file, &test_err));
    CHECK(exercise_data_file(buffer_slice(file), &test_err));
done:
    fragment_unref(f);
    data_file_ref_free(&ref);
    buffer_unref(file);
    store_unref(st);
    return rc;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    for (file_version version = FILE_V2_0; version <= FILE_V2_2; version += 2) {
        sample s = sample_new(EVERY_LAYOUT, version, 12);
        sweep_allocations(write_and_read, &s);
        sample_free(&s);
    }
}

/* Bit by bit, from the definition of the lanes. */
static void expect_unpacked(const uint8_t *packed, unsigned bits, unsigned width) {
    static const unsigned order[] = {0, 4, 2, 6, 1, 5, 3, 7};
    uint8_t got[PACKED_BLOCK_VALUES * 8], expected[PACKED_BLOCK_VALUES * 8] = {0};
    unsigned lanes = PACKED_BLOCK_VALUES / bits;
    for (unsigned lane = 0; lane < lanes; lane++) {
        for (unsigned at = 0; at < bits * width; at++) {
            unsigned r = at / width, value = order[r / 8] * 16 + r % 8 * 128 + lane;
            if (bit_get(packed, (at / bits * lanes + lane) * bits + at % bits))
                bit_set(expected, value * bits + at % width);
        }
    }
    simd_level best = cpu_level();
    for (int i = 0; i < 2; i++) {
        cpu_force_level(i ? best : SIMD_SCALAR);
        unpack_block(packed, bits, width, got);
        assert_memory_equal(got, expected, bits * PACKED_ROW_BYTES);
    }
}

static void every_packed_width_unpacks(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (unsigned bits = 8; bits <= 64; bits *= 2) {
        for (unsigned width = 0; width <= bits; width++) {
            uint8_t *packed;
            OK(ALLOC(packed, 1 + width * PACKED_ROW_BYTES, &test_err));
            for (size_t i = 0; i <= width * PACKED_ROW_BYTES; i++)
                packed[i] = (uint8_t)random_next(&seed);
            expect_unpacked(packed + 1, bits, width);
            mem_free(packed);
        }
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_tables_come_back),
        cmocka_unit_test(fields_match_by_id_alone),
        cmocka_unit_test(parents_outlive_their_stored_children),
        cmocka_unit_test(children_may_lie_in_different_files),
        cmocka_unit_test(our_layouts_are_used_in_place),
        cmocka_unit_test(global_buffers_come_back),
        cmocka_unit_test(what_lance_cannot_hold_is_refused),
        cmocka_unit_test(a_dictionary_may_outgrow_its_indices),
        cmocka_unit_test(every_flipped_bit_and_truncation_is_found),
        cmocka_unit_test(damage_shows_only_where_it_is_read),
        cmocka_unit_test(forged_checksums_do_no_harm),
        cmocka_unit_test(a_damaged_map_is_an_error),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(every_packed_width_unpacks),
    };
    return RUN_TESTS(tests, argc, argv);
}
