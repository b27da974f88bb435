#include "expr/eval.h"

upw_status eval_borrow(evaluation *run, datum **out) {
    if (!run->spare_datums) return TAKE(run->run_memory, *out, run->capacity, run->err);
    *out = run->spare_datums;
    memcpy(&run->spare_datums, *out, sizeof run->spare_datums);
    return UPW_OK;
}

void eval_give_back(evaluation *run, datum *values) {
    memcpy(values, &run->spare_datums, sizeof run->spare_datums);
    run->spare_datums = values;
}

static void release_array(void *a) {
    array_unref(a);
}

upw_status eval_keep_array(evaluation *run, builder *b, const array **out) {
    array *built;
    TRY(builder_finish(b, &built, run->err));
    TRY(scratch_own(run->chunk_memory, release_array, built, array_bytes(built), run->err));
    *out = built;
    return UPW_OK;
}

const array *eval_stored(const evaluation *run, const term *t, chunk_rows *rows) {
    const array *a = t->op == OP_COLUMN ? run->columns[t->index]
                                        : eval_stored(run, t->args[0], rows)->children[t->index];
    if (a->null_count) {
        chunk_rows valid = {0};
        if (a->validity) memcpy(valid.words, a->validity + run->start / 8, bit_bytes(run->count));
        rows_keep(rows, &valid);
    }
    return a;
}

static upw_status load_stored(evaluation *run, const term *t, chunk_rows *rows, datum *values) {
    const array *a = eval_stored(run, t, rows);
    if (a->type != TYPE_DECIMAL256) {
        datums_load(t->type, a, run->start, run->count, values);
        return UPW_OK;
    }
    FOR_EACH_ROW(i, rows) TRY(datum_load(t->type, a, run->start + i, &values[i], run->err));
    return UPW_OK;
}

static upw_status load_field(evaluation *run, const term *t, chunk_rows *rows, datum *values) {
    TRY(eval_values(run, t->args[0], rows, values));
    FOR_EACH_ROW(i, rows) {
        const array *child = values[i].nested.array->children[t->index];
        size_t row = values[i].nested.row;
        if (array_is_null(child, row))
            bit_clear(rows->words, i);
        else
            TRY(datum_load(t->type, child, row, &values[i], run->err));
    }
    return UPW_OK;
}

static void load_constant(const evaluation *run, const term *t, chunk_rows *rows, datum *values) {
    datum value = t->constant.value;
    if (t->constant.is_null)
        *rows = (chunk_rows){0};
    else
        for (size_t i = 0, count = run->count; i < count; i++) values[i] = value;
}

/* eval_values that leaves the other rows' values alone. */
static upw_status eval_into(evaluation *run, const term *t, chunk_rows *rows, datum *values) {
    datum *own;
    TRY(eval_borrow(run, &own));
    TRY(eval_values(run, t, rows, own));
    FOR_EACH_ROW(i, rows) values[i] = own[i];
    eval_give_back(run, own);
    return UPW_OK;
}

static upw_status eval_case(evaluation *run, const term *t, chunk_rows *rows, datum *values) {
    chunk_rows undecided = *rows;
    for (size_t i = 0; i < t->arg_count && rows_any(&undecided); i++) {
        chunk_rows chosen = undecided;
        if (i + 1 < t->arg_count) TRY(eval_select(run, t->args[i++], true, &chosen));
        rows_drop(&undecided, &chosen);
        chunk_rows known = chosen;
        TRY(eval_into(run, t->args[i], &known, values));
        rows_drop(&chosen, &known);
        rows_drop(rows, &chosen);
    }
    return UPW_OK;
}

static upw_status eval_coalesce(evaluation *run, const term *t, chunk_rows *rows, datum *values) {
    chunk_rows nulls = *rows;
    for (size_t i = 0; i < t->arg_count && rows_any(&nulls); i++) {
        chunk_rows known = nulls;
        TRY((i ? eval_into : eval_values)(run, t->args[i], &known, values));
        rows_drop(&nulls, &known);
    }
    rows_drop(rows, &nulls);
    return UPW_OK;
}

static upw_status eval_extreme(evaluation *run, const term *t, chunk_rows *rows, datum *values) {
    chunk_rows nulls = *rows;
    datum *rivals;
    TRY(eval_borrow(run, &rivals));
    for (size_t arg = 0; arg < t->arg_count; arg++) {
        chunk_rows known = *rows;
        TRY(eval_values(run, t->args[arg], &known, rivals));
        FOR_EACH_ROW(i, &known) {
            if (bit_get(nulls.words, i) ||
                t->compare.when >> (datum_compare(&t->compare.order, &rivals[i], &values[i]) + 1) &
                    1)
                values[i] = rivals[i];
        }
        rows_drop(&nulls, &known);
    }
    rows_drop(rows, &nulls);
    eval_give_back(run, rivals);
    return UPW_OK;
}

typedef struct list_item {
    chunk_rows known;
    datum *values;
} list_item;

/* An item that is constant is not spread over the rows, since a literal may have very many. */
static upw_status append_list_row(const evaluation *run, const term *t, const list_item *computed,
                                  size_t row, builder *lists) {
    for (size_t arg = 0; arg < t->arg_count; arg++) {
        const term *item = t->args[arg];
        const datum *value;
        if (item->op == OP_CONSTANT) {
            value = item->constant.is_null ? NULL : &item->constant.value;
        } else {
            value = bit_get(computed->known.words, row) ? &computed->values[row] : NULL;
            computed++;
        }
        builder *to = &lists->children[lists->layout == LAYOUT_STRUCT ? arg : 0];
        TRY(value ? datum_append(to, value, run->err) : builder_append_nulls(to, 1, run->err));
    }
    return builder_close_row(lists, run->err);
}

static upw_status build_lists(evaluation *run, const term *t, const list_item *computed,
                              const chunk_rows *rows, datum *values) {
    upw_status rc;
    builder lists = {0};
    const array *built;
    CHECK(builder_init(&lists, t->type, run->err));
    FOR_EACH_ROW(i, rows) {
        values[i].nested.row = lists.length;
        CHECK(append_list_row(run, t, computed, i, &lists));
        CHECK(eval_spend(run, CALL_WORK * t->arg_count));
        CHECK(scratch_check_room(run->chunk_memory, builder_bytes(&lists), run->err));
    }
    CHECK(eval_keep_array(run, &lists, &built));
    FOR_EACH_ROW(i, rows) values[i].nested.array = built;
done:
    builder_free(&lists);
    return rc;
}

/* A struct is built as a list is, but with each argument in a child of its own. */
static upw_status eval_container(evaluation *run, const term *t, chunk_rows *rows, datum *values) {
    size_t count = 0;
    for (size_t arg = 0; arg < t->arg_count; arg++) count += t->args[arg]->op != OP_CONSTANT;
    list_item *computed;
    TRY(TAKE(run->chunk_memory, computed, count, run->err));
    count = 0;
    for (size_t arg = 0; arg < t->arg_count; arg++) {
        if (t->args[arg]->op == OP_CONSTANT) continue;
        list_item *item = &computed[count++];
        item->known = *rows;
        TRY(eval_borrow(run, &item->values));
        TRY(eval_values(run, t->args[arg], &item->known, item->values));
    }
    TRY(build_lists(run, t, computed, rows, values));
    while (count) eval_give_back(run, computed[--count].values);
    return UPW_OK;
}

static upw_status eval_call(evaluation *run, const term *t, chunk_rows *rows, datum *values) {
    call c = {.term = t, .run = run, .err = run->err};
    datum *varying[MAX_CALL_ARGS] = {values};
    TRY(eval_values(run, t->args[0], rows, values));
    for (size_t arg = 1; arg < t->arg_count; arg++) {
        if (t->args[arg]->op == OP_CONSTANT && !t->args[arg]->constant.is_null) {
            c.args[arg] = t->args[arg]->constant.value;
        } else {
            TRY(eval_borrow(run, &varying[arg]));
            TRY(eval_values(run, t->args[arg], rows, varying[arg]));
        }
    }
    bool is_sized = kind_is_bytes(kind_of(t->args[0]->type));
    FOR_EACH_ROW(i, rows) {
        for (size_t arg = 0; arg < MAX_CALL_ARGS; arg++)
            if (varying[arg]) c.args[arg] = varying[arg][i];
        c.is_null = false;
        c.result = &values[i];
        TRY(t->call.function(&c));
        TRY(eval_spend(run, CALL_WORK + (is_sized ? c.args[0].text.size : 0)));
        if (c.is_null) bit_clear(rows->words, i);
    }
    for (size_t arg = 1; arg < MAX_CALL_ARGS; arg++)
        if (varying[arg]) eval_give_back(run, varying[arg]);
    return UPW_OK;
}

static upw_status dispatch(evaluation *run, const term *t, chunk_rows *rows, datum *values) {
    if (t->stored) return load_stored(run, t, rows, values);
    switch (t->op) {
    case OP_CONSTANT: load_constant(run, t, rows, values); return UPW_OK;
    case OP_FIELD: return load_field(run, t, rows, values);
    case OP_ARITHMETIC: return eval_arithmetic(run, t, rows, values);
    case OP_CASE: return eval_case(run, t, rows, values);
    case OP_COALESCE: return eval_coalesce(run, t, rows, values);
    case OP_EXTREME: return eval_extreme(run, t, rows, values);
    case OP_CONTAINER: return eval_container(run, t, rows, values);
    case OP_CALL: return eval_call(run, t, rows, values);
    default: return eval_condition(run, t, rows, values);
    }
}

upw_status eval_values(evaluation *run, const term *t, chunk_rows *rows, datum *values) {
    if (!rows_any(rows)) return UPW_OK;
    TRY(eval_spend(run, run->count));
    upw_status rc = dispatch(run, t, rows, values);
    if (UNLIKELY(run->stopped)) return eval_spend(run, 0);
    if (rc != UPW_OK && !run->failed_at) run->failed_at = t->position;
    return rc;
}
