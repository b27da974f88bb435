/* Compiles an expression, and runs it over a batch chunk by chunk. */
#include "expr/expr.h"

#include "arrow/value.h"
#include "expr/conjuncts.h"
#include "expr/convert.h"
#include "expr/eval.h"
#include "expr/parser.h"

#include <math.h>

/* BETWEEN, IN and NULLIF use an operand more than once. Nested thirty deep, a short text would
 * evaluate its innermost operand a billion times, so the work is bounded by the text's size. */
enum { BASE_WEIGHT = 1 << 16 };

static upw_status check_fits(const field *column_type, upw_value value, upw_error *err) {
    builder trial;
    bool rounded = false;
    TRY(builder_init(&trial, column_type, err));
    upw_status rc = value_append_rounding(&trial, &value, &rounded, err);
    builder_free(&trial);
    return rc;
}

/* A float column refuses an integer that it would round, whether or not that is in quotes. */
static upw_status check_integer_fits(const field *column_type, const term *t, upw_error *err) {
    char digits[DECIMAL_TEXT_BYTES];
    slice text;
    if (term_kind(t) == KIND_TEXT) {
        text = text_without_spaces(t->constant.value.text);
    } else if (term_kind(t) == KIND_EXACT && scale_of(t->type) == 0) {
        decimal whole = decimal_load(&t->constant.value.exact, sizeof t->constant.value.exact);
        text = slice_of(digits, decimal_format(whole, 0, digits));
    } else {
        return UPW_OK;
    }
    return check_fits(column_type, value_of_text(text), err);
}

/* The same for the items of a list or struct that is written out. */
static upw_status check_integers_fit(const field *as, const term *t, upw_error *err) {
    if (t->op != OP_CONSTANT || t->constant.is_null) return UPW_OK;
    if (type_is_float(as->type)) return check_integer_fits(as, t, err);
    if (term_kind(t) != kind_of(as) || !as->child_count) return UPW_OK;
    for (size_t i = 0, place = 0; i < t->arg_count; i++) {
        if (term_kind(t) == KIND_STRUCT)
            TRY(field_resolve_child(as, t->type->children[i].name, &place, err));
        TRY(check_integers_fit(&as->children[place], t->args[i], err));
    }
    return UPW_OK;
}

/* Say that a program sets an integer column to 2.7, or a column of flags to pandas' NaN. A cast
 * would store 2 and TRUE. So a plain value means what it does in a row that is written: the first
 * is refused, and the second is null. A value that is computed is still cast. */
static upw_status treat_as_written(binder *b, const field *as, term **root) {
    const term *t = *root;
    if (t->op != OP_CONSTANT || t->constant.is_null) return UPW_OK;
    if (term_kind(t) == KIND_TEXT && type_is_decimal(as->type))
        return check_fits(as, value_of_text(t->constant.value.text), b->err);
    if (type_is_float(as->type) || as->child_count) return check_integers_fit(as, t, b->err);
    if (!type_is_float(t->type->type)) return UPW_OK;
    if (isnan(t->constant.value.real)) return bind_null(b, as, root);
    if (!t->constant.adapts || !(type_is_integer(as->type) || type_is_decimal(as->type)))
        return UPW_OK;
    slice spelling = t->constant.spelling;
    if (spelling.size && check_fits(as, value_of_text(spelling), NULL) == UPW_OK) return UPW_OK;
    return check_fits(as, value_of_float(t->constant.value.real), b->err);
}

/* The cast's terms point to the type, which the caller may free. */
static upw_status cast_result(binder *b, const field *as, term **root) {
    field *kept;
    TRY(owned_type(b, 0, &kept));
    TRY(field_copy(as, kept, b->err));
    TRY(treat_as_written(b, kept, root));
    /* A list or struct literal has one type for its items, which may not keep a decimal's digits.
     */
    if (kept->child_count && !field_is_vector(kept)) TRY(bind_adapt(b, root, kept));
    return bind_written_cast(b, *root, kept, false, root);
}

static upw_status compile_terms(binder *b, bool is_filter, const field *as, expr **out) {
    term *root;
    TRY(sql_parse(b, &root));
    if (is_filter) TRY(bind_condition(b, &root));
    if (as) TRY(cast_result(b, as, &root));
    TRY(TAKE(b->memory, *out, 1, b->err));
    **out = (expr){.memory = *b->memory,
                   .schemas = {schema_ref(b->input->schema), schema_ref(b->input->source)},
                   .root = root,
                   .result = type_alone(root->type, ""),
                   .columns = b->columns,
                   .column_count = b->column_count};
    return UPW_OK;
}

static upw_status blame(upw_status rc, bool is_filter, uint32_t position, upw_error *err) {
    if (rc != UPW_OK && rc != UPW_NO_MEMORY && rc != UPW_CANCELLED && position)
        error_prefix(err, "%s, position %u", is_filter ? "filter" : "expression", position);
    return rc;
}

static upw_status compile(const expr_input *input, bool is_filter, const field *as, expr **out,
                          upw_error *err) {
    size_t size = strnlen(input->text, (size_t)UPW_MAX_FILTER_BYTES + 1);
    if (size > UPW_MAX_FILTER_BYTES)
        return FAIL(err, UPW_LIMIT, "an expression has at most %d bytes", UPW_MAX_FILTER_BYTES);
    scratch memory = {0};
    binder b = {.input = input,
                .memory = &memory,
                .position = 1,
                .max_weight = BASE_WEIGHT + WEIGHT_PER_BYTE * size,
                .err = err};
    upw_status rc = compile_terms(&b, is_filter, as, out);
    if (rc != UPW_OK) scratch_free(&memory);
    return blame(rc, is_filter, b.position, err);
}

upw_status expr_compile_filter(const expr_input *input, expr **out, upw_error *err) {
    expr *e;
    TRY(compile(input, true, NULL, &e, err));
    upw_status rc = expr_find_conjuncts(e, err);
    if (rc == UPW_OK)
        *out = e;
    else
        expr_free(e);
    return rc;
}

upw_status expr_compile_value(const expr_input *input, const field *as, expr **out,
                              upw_error *err) {
    return compile(input, false, as, out, err);
}

upw_status expr_series_conclude(const expr_input *input, upw_status rc, upw_error *err) {
    const uint8_t *used = input->series->used;
    for (size_t i = 0; i < input->param_count && rc == UPW_OK; i++)
        if (!used || !bit_get(used, i))
            rc = FAIL(err, UPW_INVALID, "parameter %zu of %zu is never used", i + 1,
                      input->param_count);
    mem_free(input->series->used);
    *input->series = (expr_series){0};
    return rc;
}

void expr_free(expr *e) {
    if (!e) return;
    expr whole = *e;
    scratch_free(&whole.memory);
    schema_unref(whole.schemas[0]);
    schema_unref(whole.schemas[1]);
}

const uint32_t *expr_columns(const expr *e, size_t *count) {
    *count = e->column_count;
    return e->columns;
}

const field *expr_field(const expr *e) {
    return &e->result;
}

/* A batch on its way through an expression. It fills either `passing` or `values`. */
typedef struct batch_run {
    const expr *e;
    size_t rows;
    const uint64_t *wanted;
    uint64_t *passing;
    builder *values;
    evaluation chunk;
} batch_run;

static chunk_rows wanted_rows(const batch_run *batch) {
    chunk_rows rows = {0};
    size_t count = batch->chunk.count, size = bit_words(count) * sizeof(uint64_t);
    if (batch->wanted)
        memcpy(rows.words, batch->wanted + batch->chunk.start / 64, size);
    else
        memset(rows.words, 0xff, size);
    if (count % 64) rows.words[count / 64] &= (UINT64_C(1) << count % 64) - 1;
    return rows;
}

static upw_status append_values(builder *b, const chunk_rows *known, const datum *values,
                                size_t count, upw_error *err) {
    size_t done = 0;
    FOR_EACH_ROW(i, known) {
        if (i > done) TRY(builder_append_nulls(b, i - done, err));
        TRY(datum_append(b, &values[i], err));
        done = i + 1;
    }
    return done < count ? builder_append_nulls(b, count - done, err) : UPW_OK;
}

static upw_status run_chunk(batch_run *batch) {
    evaluation *run = &batch->chunk;
    chunk_rows rows = wanted_rows(batch);
    scratch_free(run->chunk_memory);
    run->failed_at = 0;
    if (!batch->values) {
        if (rows_any(&rows)) TRY(eval_select(run, batch->e->root, true, &rows));
        memcpy(batch->passing + run->start / 64, rows.words,
               bit_words(run->count) * sizeof(uint64_t));
        return UPW_OK;
    }
    datum *values;
    TRY(eval_borrow(run, &values));
    TRY(eval_values(run, batch->e->root, &rows, values));
    TRY(append_values(batch->values, &rows, values, run->count, run->err));
    eval_give_back(run, values);
    return UPW_OK;
}

static upw_status run_batch(batch_run *batch, array *const *columns, upw_error *err) {
    scratch run_memory = {0}, chunk_memory = {0};
    size_t step = MIN(batch->rows, CHUNK_ROWS);
    evaluation *run = &batch->chunk;
    *run = (evaluation){.columns = columns,
                        .capacity = step,
                        .run_memory = &run_memory,
                        .chunk_memory = &chunk_memory,
                        .err = err};
    upw_status rc = UPW_OK;
    while (rc == UPW_OK && run->start < batch->rows) {
        run->count = MIN(step, batch->rows - run->start);
        rc = run_chunk(batch);
        if (rc == UPW_OK) {
            run->start += run->count;
        } else if (rc == UPW_LIMIT && run->failed_at && step > 64) {
            step = 64; /* Fewer long texts at a time may fit in the working memory. */
            rc = UPW_OK;
        }
    }
    scratch_free(&chunk_memory);
    scratch_free(&run_memory);
    run->run_memory = run->chunk_memory = NULL;
    return blame(rc, !batch->values, run->failed_at, err);
}

upw_status expr_filter(const expr *e, array *const *columns, size_t rows, const uint64_t *wanted,
                       uint64_t *passing, upw_error *err) {
    ASSERT(e->result.type == TYPE_BOOL);
    return run_batch(&(batch_run){e, rows, wanted, .passing = passing}, columns, err);
}

upw_status expr_evaluate(const expr *e, array *const *columns, size_t rows, const uint64_t *wanted,
                         array **out, upw_error *err) {
    if (e->root->op == OP_COLUMN) return array_slice(columns[e->root->index], 0, rows, out, err);
    upw_status rc;
    builder values = {0};
    CHECK(builder_init(&values, &e->result, err));
    CHECK(builder_reserve(&values, rows, err));
    CHECK(run_batch(&(batch_run){e, rows, wanted, .values = &values}, columns, err));
    rc = builder_finish(&values, out, err);
done:
    builder_free(&values);
    return rc;
}
