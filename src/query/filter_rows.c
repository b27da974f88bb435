#include "query/filter_rows.h"

#include "base/interrupt.h"
#include "expr/conjuncts.h"
#include "lance/file/prefetch.h"
#include "lance/file/stored_column.h"

/* Most tables are narrow enough for their `inputs` to lie on the stack. */
enum { FEW_COLUMNS = 32 };
/* As SPARSE_RATIO, for strings in FSST. The rows of a run that are that sparse fit one list. */
enum { SCREENED_RATIO = MAX_RUN_ROWS / MAX_LISTED_ROWS };

row_filter row_filter_of(const catalog *c, const expr *filter, struct verdict_memo *memo) {
    row_filter f = {filter, .memo = memo};
    f.positions = expr_columns(filter, &f.position_count);
    for (size_t i = 0; i < f.position_count; i++)
        row_size_add(&f.size, catalog_column(c, f.positions[i]));
    return f;
}

size_t row_filter_batch_rows(const row_filter *f, const view *v) {
    return rows_per_batch(row_size_in(f->size, v));
}

/* An array for each column that the filter reads, by position. */
typedef struct inputs {
    array **at;
    array *few[FEW_COLUMNS];
} inputs;

static upw_status inputs_init(inputs *in, const row_filter *f, upw_error *err) {
    size_t count = f->position_count ? f->positions[f->position_count - 1] + 1 : 0;
    in->at = in->few;
    if (count > FEW_COLUMNS) return NEW(in->at, count, err);
    for (size_t i = 0; i < f->position_count; i++) in->few[f->positions[i]] = NULL;
    return UPW_OK;
}

static void inputs_free(inputs *in, const row_filter *f) {
    for (size_t i = 0; i < f->position_count; i++) array_unref(in->at[f->positions[i]]);
    if (in->at != in->few) mem_free(in->at);
}

/* The listed rows, or without a list those from `start`. */
static upw_status prefetch_inputs(const row_filter *f, const view *v, const uint32_t *rows,
                                  size_t start, size_t count, upw_error *err) {
    if (!v->segment->data || !fragment_is_remote(v->segment->data)) return UPW_OK;
    upw_status rc;
    row_prefetch ahead = {0};
    for (size_t i = 0; i < f->position_count; i++) {
        column *c;
        CHECK(view_column(v, f->positions[i], &c, err));
        CHECK(rows ? row_prefetch_add(&ahead, c, rows, count, err)
                   : row_prefetch_add_run(&ahead, c, start, count,
                                          scan_ahead_bytes(v->segment->store) / f->position_count,
                                          err));
    }
    rc = row_prefetch_run(&ahead, err);
done:
    row_prefetch_free(&ahead);
    return rc;
}

/* ---- Listed rows ---- */

static upw_status gather_and_test(const row_filter *f, const view *v, const uint32_t *rows,
                                  size_t count, uint64_t *passing, upw_error *err) {
    upw_status rc;
    inputs in;
    TRY(interrupt_check(err));
    TRY(prefetch_inputs(f, v, rows, 0, count, err));
    TRY(inputs_init(&in, f, err));
    for (size_t i = 0; i < f->position_count; i++) {
        column *c;
        CHECK(view_column(v, f->positions[i], &c, err));
        CHECK(column_gather(c, rows, count, &in.at[f->positions[i]], err));
    }
    rc = expr_filter(f->filter, in.at, count, NULL, passing, err);
done:
    inputs_free(&in, f);
    return rc;
}

/* Large rows, or large values within the filter, may not fit one array, so only the limit that a
 * single row meets is an error. */
upw_status row_filter_listed(const row_filter *f, const view *v, const uint32_t *rows, size_t count,
                             uint64_t *passing, upw_error *err) {
    size_t half = count / 2;
    bool fits = count <= row_filter_batch_rows(f, v);
    upw_status rc = fits ? gather_and_test(f, v, rows, count, passing, err) : UPW_LIMIT;
    if (rc != UPW_LIMIT || !half) return rc;
    uint64_t later[MAX_LISTED_ROWS / 64];
    TRY(row_filter_listed(f, v, rows, half, passing, err));
    TRY(row_filter_listed(f, v, rows + half, count - half, later, err));
    bits_copy(passing, half, later, 0, count - half);
    return UPW_OK;
}

/* ---- Runs ---- */

/* Makes each input begin at `start`, after `used` of its rows, and lowers `*count` to the rows that
 * they all have. They end with their pages, so that nothing is copied. */
static upw_status advance(const row_filter *f, const view *v, inputs *in, size_t used, size_t start,
                          size_t *count, upw_error *err) {
    size_t most = *count;
    for (size_t i = 0; i < f->position_count; i++) {
        array **input = &in->at[f->positions[i]], *before = *input, *next;
        column *c;
        TRY(view_column(v, f->positions[i], &c, err));
        TRY(before && before->length > used
                ? array_slice(before, used, before->length - used, &next, err)
                : column_read(c, start, most, &next, err));
        array_unref(before);
        *input = next;
        *count = MIN(*count, next->length);
    }
    return UPW_OK;
}

static upw_status read_and_test(const row_filter *f, const view *v, size_t start, size_t count,
                                uint64_t *words, upw_error *err) {
    upw_status rc = UPW_OK;
    uint64_t piece[MAX_RUN_ROWS / 64];
    inputs in;
    TRY(inputs_init(&in, f, err));
    for (size_t done = 0, used = 0; done < count; done += used) {
        size_t rows = count - done;
        CHECK(advance(f, v, &in, used, start + done, &rows, err));
        piece[(rows - 1) / 64] = 0;
        bits_copy(piece, 0, words, done, rows);
        CHECK(expr_filter(f->filter, in.at, rows, piece, piece, err));
        bits_copy(words, done, piece, 0, rows);
        used = rows;
    }
done:
    inputs_free(&in, f);
    return rc;
}

/* ---- Runs in files, whose pages may be compressed ---- */

static upw_status evaluate_values(const void *filter, array *values, uint64_t *passing,
                                  upw_error *err) {
    row_filter f = {filter};
    f.positions = expr_columns(f.filter, &f.position_count);
    inputs in;
    TRY(inputs_init(&in, &f, err));
    in.at[f.positions[0]] = array_ref(values);
    upw_status rc = expr_filter(f.filter, in.at, values->length, NULL, passing, err);
    inputs_free(&in, &f);
    return rc;
}

static upw_status test_as_stored(const row_filter *f, const view *v, size_t start, size_t count,
                                 uint64_t *words, test_outcome *outcome, upw_error *err) {
    value_test test;
    column *c;
    *outcome = ROWS_UNTESTED;
    if (!expr_value_test(f->filter, &test)) return UPW_OK;
    test.evaluate = evaluate_values;
    test.filter = f->filter;
    test.memo = f->memo;
    TRY(view_column(v, f->positions[0], &c, err));
    const stored_column *stored = column_as_stored(c);
    return stored ? stored_column_select(stored, &test, start, count, words, outcome, err) : UPW_OK;
}

/* For up to MAX_LISTED_ROWS set bits. */
static upw_status list_and_test(const row_filter *f, const view *v, size_t start, size_t count,
                                uint64_t *words, upw_error *err) {
    uint32_t rows[MAX_LISTED_ROWS];
    uint64_t passing[MAX_LISTED_ROWS / 64];
    size_t listed = bits_to_rows(words, count, (uint32_t)start, rows);
    if (listed) TRY(row_filter_listed(f, v, rows, listed, passing, err));
    for (size_t i = 0; i < listed; i++)
        if (!bit_get(passing, i)) bit_clear(words, rows[i] - start);
    return UPW_OK;
}

static upw_status test_conjunct(const row_filter *f, const view *v, size_t start, size_t count,
                                uint64_t *words, upw_error *err) {
    if (bits_count(words, 0, count) * SPARSE_RATIO <= count)
        return list_and_test(f, v, start, count, words, err);
    test_outcome outcome;
    TRY(prefetch_inputs(f, v, NULL, start, count, err));
    TRY(test_as_stored(f, v, start, count, words, &outcome, err));
    if (outcome == ROWS_DECIDED) return UPW_OK;
    bool is_sparse =
        outcome == ROWS_SCREENED && bits_count(words, 0, count) * SCREENED_RATIO <= count;
    return (is_sparse ? list_and_test : read_and_test)(f, v, start, count, words, err);
}

upw_status row_filter_run(const row_filter *f, const view *v, size_t start, size_t count,
                          uint64_t *words, upw_error *err) {
    TRY(interrupt_check(err));
    if (!v->segment->data) return read_and_test(f, v, start, count, words, err);
    for (size_t i = 0; i < expr_conjunct_count(f->filter); i++) {
        row_filter part = {expr_conjunct(f->filter, i), .size = f->size, .memo = f->memo};
        part.positions = expr_columns(part.filter, &part.position_count);
        TRY(test_conjunct(&part, v, start, count, words, err));
    }
    return UPW_OK;
}
