/* Any values must come back from a compressed data file. The input's first bytes choose a file
 * version, a type and two hints. The rest is both a list of steps, each of which adds a run of
 * values, and the bytes that those are cut from. */
#include "arrow/builder.h"
#include "support/check.h"
#include "support/compressed_files.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { HEAD_BYTES = 4, STEP_BYTES = 4, MOST_VALUES = 5000, MOST_BYTES = 128 << 10 };

/* A step is a kind, a count, a value's size, and how far each value starts from the one before. */
static void take_step(builder *values, const uint8_t *step, slice pool, size_t *at) {
    size_t count = (size_t)step[1] << (step[0] >> 2 & 3);
    size_t size = values->width ? values->width : (size_t)step[2] << (step[0] >> 4 & 7);
    for (size_t i = 0; i < count && values->values.size < MOST_BYTES; i++, *at += step[3]) {
        if (size > pool.size || (step[0] & 3) == 3 || ((step[0] & 3) == 2 && i % 3 == 0)) {
            OK(builder_append_nulls(values, 1, &test_err));
            continue;
        }
        slice value = slice_of(pool.data + *at % (pool.size - size + 1), size);
        OK(builder_append_value(values, value, &test_err));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const types[] = {
        "a int8",   "a int16",        "a float32",     "a int64",       "a fixed_binary(16)",
        "a binary", "a large_binary", "a list<int32>", "a list<binary>"};
    if (size < HEAD_BYTES) return 0;
    schema *s = schema_with_ids(types[data[1] % COUNT_OF(types)]);
    set_encoding_hint(s->root.children, data[2] % HINT_CHOICES);
    set_encoding_hint(s->root.children, data[3] % HINT_CHOICES);
    builder b;
    OK(builder_init(&b, s->root.children, &test_err));
    builder *values = b.field->child_count ? b.children : &b;
    slice pool = slice_of(data + HEAD_BYTES, size - HEAD_BYTES);
    for (size_t i = 0, at = 0; i + STEP_BYTES <= pool.size && values->length < MOST_VALUES;
         i += STEP_BYTES) {
        take_step(values, pool.data + i, pool, &at);
        if (values != &b) OK(builder_close_row(&b, &test_err));
    }
    array *rows;
    uint64_t seed = size;
    OK(array_new_struct(1, b.length, &rows, &test_err));
    OK(builder_conclude(&b, UPW_OK, rows->children, &test_err));
    fragment_unref(expect_compressed_rows_back(s, data[0] % 3, rows, &seed));
    array_unref(rows);
    schema_unref(s);
    return 0;
}
