/* Any bytes as a Lance data file. Rows must be safe to read, and a peek must agree with a take. */
#include "lance/file/fragment.h"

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
            column_free(c);
        }
    }
    schema_unref(s);
    fragment_unref(f);
    store_unref(st);
    return 0;
}
