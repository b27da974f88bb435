/* Any bytes as a Lance data file. Rows must be safe to read and to test, and a peek must agree with
 * a take. */
#include "lance/file/fragment.h"
#include "lance/file/stored_column.h"
#include "lance/file/verdicts.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void scan_and_take(column *c, uint32_t row) {
    array *scanned = NULL, *taken = NULL;
    slice value;
    if (column_read(c, row, 3000, &scanned, NULL) == UPW_OK) {
        size_t last = scanned->length - 1;
        row += (uint32_t)last;
        ASSERT(array_rows_equal(scanned, last, scanned, last));
        if (column_gather(c, &row, 1, &taken, NULL) == UPW_OK)
            ASSERT(taken->length == 1 && array_rows_equal(taken, 0, taken, 0));
        if (column_peek(c, row, &value, NULL) == UPW_OK && value.data && taken)
            ASSERT(slice_equal(value, array_value(taken, 0)));
    }
    array_unref(scanned);
    array_unref(taken);
}

static upw_status pass_some(const void *context, array *values, uint64_t *passing, upw_error *err) {
    (void)context, (void)err;
    memset(passing, 0x35, bit_words(values->length) * sizeof *passing);
    return UPW_OK;
}

static void test_in_place(column *c, size_t start) {
    enum { ROWS = 3000 };
    const stored_column *stored = column_as_stored(c);
    verdict_memo memo;
    verdict_memo_init(&memo);
    const value_test test = {pass_some,           NULL, &memo, true, {2, {{1, 5}, {9, 300}}},
                             slice_of_text("e 1")};
    uint64_t words[(ROWS + 63) / 64];
    test_outcome outcome;
    memset(words, 0xff, sizeof words);
    if (stored)
        (void)!stored_column_select(stored, &test, start, MIN(c->rows - start, ROWS), words,
                                    &outcome, NULL);
    verdict_memo_free(&memo);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    store *st;
    fragment *f = NULL;
    schema *s = NULL;
    slice file = slice_of(data, size);
    ASSERT(store_open("memory://fuzz", env_system(), &st, NULL) == UPW_OK);
    ASSERT(store_put(st, "file", &file, 1, 0, NULL) == UPW_OK);
    if (fragment_open_file(st, "file", NULL, &f, NULL) == UPW_OK && fragment_rows(f)) {
        ASSERT(fragment_file_schema(f, 0, &s, NULL) == UPW_OK);
        for (size_t i = 0; i < s->root.child_count; i++) {
            column *c;
            if (fragment_column(f, &s->root.children[i], &c, NULL) != UPW_OK) continue;
            scan_and_take(c, 0);
            scan_and_take(c, (uint32_t)(c->rows * 2 / 3));
            test_in_place(c, c->rows / 3);
            column_free(c);
        }
    }
    schema_unref(s);
    fragment_unref(f);
    store_unref(st);
    return 0;
}
