#include "support/data_files.h"

#include <stdio.h>

#include "arrow/type_text.h"
#include "lance/fields.h"
#include "lance/file/stored_column.h"
#include "lance/file/verdicts.h"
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

schema *schema_with_ids(const char *text) {
    schema *s;
    int32_t next_id = 0;
    OK(schema_parse(text, &s, &test_err));
    fields_assign_ids(&s->root, &next_id);
    return s;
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

static upw_status exercise_rows(column *c, upw_error *err) {
    enum { READS = 6, TAKEN = 4 };
    array *rows;
    uint64_t seed = c->rows;
    for (size_t i = 0, start = 0; i < READS && start < c->rows; i++) {
        TRY(column_read(c, start, i ? 8192 : 3, &rows, err));
        expect_valid_array(c->field, rows);
        assert_true(array_rows_equal(rows, rows->length - 1, rows, rows->length - 1));
        start += rows->length;
        array_unref(rows);
    }
    uint32_t taken[TAKEN];
    for (size_t i = 0; i < TAKEN; i++) {
        slice value;
        taken[i] = (uint32_t)(i ? random_below(&seed, c->rows) : c->rows - 1);
        TRY(column_peek(c, taken[i], &value, err));
        if (value.data) seed ^= hash_bytes(value.data, value.size, 0);
    }
    TRY(column_gather(c, taken, TAKEN, &rows, err));
    expect_valid_array(c->field, rows);
    array_unref(rows);
    return UPW_OK;
}

static upw_status pass_some(const void *filter, array *values, uint64_t *passing, upw_error *err) {
    (void)filter, (void)err;
    memset(passing, 0x35, bit_words(values->length) * sizeof *passing);
    return UPW_OK;
}

static upw_status exercise_tests(const stored_column *c, upw_error *err) {
    enum { ROWS = 8192 };
    verdict_memo memo;
    verdict_memo_init(&memo);
    value_test test = {pass_some, NULL, &memo, true, {2, {{1, 5}, {9, 300}}}, slice_of_text("w 1")};
    uint64_t words[ROWS / 64];
    memset(words, 0xff, sizeof words);
    size_t rows = stored_column_rows(c), start = rows / 7;
    upw_status rc = stored_column_select(c, &test, start, MIN(rows - start, ROWS), words,
                                         &(test_outcome){0}, err);
    verdict_memo_free(&memo);
    return rc;
}

static upw_status exercise_column(fragment *f, const field *wanted, upw_error *err) {
    column *c;
    TRY(fragment_column(f, wanted, &c, err));
    upw_status rc = c->rows ? exercise_rows(c, err) : UPW_OK;
    if (rc == UPW_OK && column_as_stored(c)) rc = exercise_tests(column_as_stored(c), err);
    column_free(c);
    return rc;
}

upw_status exercise_data_file(slice file, upw_error *err) {
    store *st = NULL;
    fragment *f = NULL;
    schema *s = NULL;
    bytes text = {0};
    upw_status rc;
    CHECK(store_open("memory://exercised", env_system(), &st, err));
    CHECK(store_put(st, "exercised.lance", &file, 1, 0, err));
    CHECK(fragment_open_file(st, "exercised.lance", NULL, &f, err));
    CHECK(fragment_file_schema(f, 0, &s, err));
    for (size_t i = 0; i < s->root.child_count; i++)
        CHECK(exercise_column(f, &s->root.children[i], err));
    CHECK(fragment_describe(f, &text, err));
done:
    bytes_free(&text);
    schema_unref(s);
    fragment_unref(f);
    store_unref(st);
    return rc;
}

void mutate_data_file(uint64_t *seed, uint8_t *file, size_t size) {
    for (size_t left = 1 + random_below(seed, 3); left > 0; left--) {
        size_t at = random_below(seed, size), near = random_below(seed, MIN(size, 400));
        uint64_t where = random_below(seed, 4), how = random_below(seed, 4);
        if (where < 2) at = where ? near : size - 1 - near;
        if (how < 2)
            file[at] ^= (uint8_t)(1u << random_below(seed, 8));
        else
            file[at] = how == 2 ? (uint8_t)random_next(seed) : (uint8_t)-random_below(seed, 2);
    }
}
