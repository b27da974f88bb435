#include "support/data_files.h"

#include <stdio.h>

#include "support/check.h"
#include "support/random_rows.h"

store *scratch_store(void) {
    static atomic_uint made;
    char uri[64];
    snprintf(uri, sizeof uri, "memory://data-files-%u", made++);
    store *st;
    OK(store_open(uri, env_system(), &st, &test_err));
    return st;
}

upw_status write_data_file(store *st, const char *path, const schema *s, file_version version,
                           const array *rows, size_t batch_rows, data_file_ref *ref,
                           upw_error *err) {
    file_writer *w;
    TRY(file_writer_begin(st, path, s, version, &w, err));
    upw_status rc = UPW_OK;
    for (size_t start = 0; start < rows->length && rc == UPW_OK; start += batch_rows) {
        array *batch = NULL;
        rc = array_slice(rows, start, MIN(batch_rows, rows->length - start), &batch, err);
        if (rc == UPW_OK) rc = file_writer_append(w, batch, err);
        array_unref(batch);
    }
    if (rc == UPW_OK) return file_writer_finish(w, 0, ref, err);
    file_writer_abort(w);
    return rc;
}

static void expect_scan(column *c, const array *expected, uint64_t *seed) {
    for (size_t start = 0; start < c->rows;) {
        size_t most = 1 + random_below(seed, random_below(seed, 3) ? c->rows : 20);
        array *got, *part;
        OK(column_read(c, start, most, &got, &test_err));
        assert_in_range(got->length, 1, MIN(most, c->rows - start));
        expect_valid_array(c->field, got);
        OK(array_slice(expected, start, got->length, &part, &test_err));
        expect_same_rows(got, part);
        start += got->length;
        array_unref(got);
        array_unref(part);
    }
}

static void expect_takes(column *c, const array *expected, uint64_t *seed) {
    uint32_t rows[80];
    size_t run = random_below(seed, c->rows);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        rows[i] = (uint32_t)(i < 30 ? random_below(seed, c->rows) : run++ % c->rows);
        slice value;
        OK(column_peek(c, rows[i], &value, &test_err));
        if (!value.data) continue;
        assert_false(array_is_null(expected, rows[i]));
        assert_true(slice_equal(value, array_value(expected, rows[i])));
    }
    array *got, *taken;
    OK(column_gather(c, rows, COUNT_OF(rows), &got, &test_err));
    OK(array_take(c->field, expected, rows, COUNT_OF(rows), &taken, &test_err));
    expect_valid_array(c->field, got);
    expect_same_rows(got, taken);
    array_unref(got);
    array_unref(taken);
}

void expect_column(fragment *f, const field *wanted, const array *expected, uint64_t *seed) {
    column *c;
    OK(fragment_column(f, wanted, &c, &test_err));
    assert_int_equal(c->rows, expected->length);
    expect_scan(c, expected, seed);
    if (c->rows) expect_takes(c, expected, seed);
    column_free(c);
}
