/* As in ranges.c, each condition is asked where it has a given truth value. One that clauses cannot
 * express adds none, and makes the result inexact. */
#include "expr/clauses.h"

#include "base/interrupt.h"
#include "expr/known_calls.h"

enum { MAX_CONDITIONS = 64 };

/* The conditions that the filter joins by AND. Too many of them count as one. */
static size_t split_filter(const expr *filter, const term *const **out) {
    const term *root = filter->root;
    bool splits = root->op == OP_AND && root->arg_count <= MAX_CONDITIONS;
    *out = splits ? (const term *const *)root->args : &filter->root;
    return splits ? root->arg_count : 1;
}

condition_set expr_conditions(const expr *filter) {
    const term *const *conditions;
    return UINT64_MAX >> (MAX_CONDITIONS - split_filter(filter, &conditions));
}

static upw_status add_clause(const range_analysis *a, column_ranges ranges, bool negated,
                             clause **list) {
    clause *added;
    TRY(TAKE(a->memory, added, 1, a->err));
    *added = (clause){ranges, negated, *list};
    *list = added;
    return UPW_OK;
}

/* ---- Lists ---- */

/* Clauses that are being gathered, and whether a row that meets them has the truth value. */
typedef struct gathered {
    clause *first;
    bool exact;
} gathered;

/* For a list that has an item in the ranges. That is FALSE only of a list that is not null. */
static upw_status add_membership(const range_analysis *a, column_ranges items, bool truth,
                                 gathered *to) {
    items.nulls = !truth;
    return add_clause(a, items, !truth, &to->first);
}

/* The keys that equal each constant that the call looks for. A null item equals nothing, and is
 * left out. */
static upw_status wanted_keys(const range_analysis *a, const term *t, bool several,
                              column_ranges **out, size_t *count) {
    const term *wanted = t->args[1];
    const field *type = several ? wanted->type->children : wanted->type;
    item_span span = several ? datum_items(&wanted->constant.value) : (item_span){.end = 1};
    key_range *keys;
    TRY(TAKE(a->memory, keys, span_size(span), a->err));
    TRY(TAKE(a->memory, *out, span_size(span), a->err));
    *count = 0;
    for (size_t i = span.start, work = 0; i < span.end; i++) {
        datum value = wanted->constant.value;
        if (several && array_is_null(span.items, i)) continue;
        if (several) TRY(datum_load(type, span.items, i, &value, a->err));
        TRY(interrupt_pace(&work, sizeof *keys, a->err));
        key_range *equal = &keys[*count];
        *equal = keys_equal_to(a->type, type, &value);
        (*out)[(*count)++] = (column_ranges){equal, equal->high.side == CUT_AFTER};
    }
    return UPW_OK;
}

static upw_status gather_call(const range_analysis *a, const term *t, bool truth, gathered *to) {
    bool all = term_is_call(t, CALL_ARRAY_HAS_ALL);
    bool several = all || term_is_call(t, CALL_ARRAY_HAS_ANY);
    if ((!several && !term_is_call(t, CALL_ARRAY_HAS)) ||
        !term_is_operand(t->args[0], a->operand) || t->args[1]->op != OP_CONSTANT ||
        t->args[1]->constant.is_null ||
        (several && t->args[1]->type->children->type == TYPE_DECIMAL256)) {
        to->exact = false;
        return UPW_OK;
    }
    column_ranges *each, any;
    size_t count;
    TRY(wanted_keys(a, t, several, &each, &count));
    if (count == 1) return add_membership(a, each[0], truth, to);
    if (!all) {
        TRY(ranges_unite(a, each, count, &any));
        return add_membership(a, any, truth, to);
    }
    /* Every list has all of no items. To lack one of several is not a clause. */
    to->exact &= truth;
    if (!truth || !count) return add_membership(a, (column_ranges){0}, false, to);
    for (size_t i = 0; i < count; i++) TRY(add_membership(a, each[i], true, to));
    return UPW_OK;
}

static upw_status gather(const range_analysis *a, const term *t, bool truth, gathered *to);

/* Where any argument has the truth value: the union of one clause from each. */
static upw_status gather_any(const range_analysis *a, const term *t, bool truth, gathered *to) {
    column_ranges *parts, any = {0};
    TRY(TAKE(a->memory, parts, t->arg_count, a->err));
    for (size_t i = 0; i < t->arg_count; i++) {
        gathered own = {.exact = true};
        TRY(gather(a, t->args[i], truth, &own));
        const clause *chosen = own.first;
        while (chosen && chosen->negated) chosen = chosen->next;
        to->exact &= chosen && own.exact && !own.first->next;
        if (!chosen) return UPW_OK;
        parts[i] = chosen->ranges;
        any.nulls |= chosen->ranges.nulls;
    }
    TRY(ranges_unite(a, parts, t->arg_count, &any));
    return add_clause(a, any, false, &to->first);
}

static upw_status gather_not_true(const range_analysis *a, const term *t, gathered *to) {
    gathered own = {.exact = true};
    TRY(gather(a, t, true, &own));
    if (own.exact && own.first && !own.first->next)
        return add_clause(a, own.first->ranges, !own.first->negated, &to->first);
    to->exact = false;
    return UPW_OK;
}

static upw_status gather(const range_analysis *a, const term *t, bool truth, gathered *to) {
    switch (t->op) {
    case OP_NOT: return gather(a, t->args[0], !truth, to);
    case OP_AND:
    case OP_OR:
        if (truth != (t->op == OP_AND)) return gather_any(a, t, truth, to);
        for (size_t i = 0; i < t->arg_count; i++) TRY(gather(a, t->args[i], truth, to));
        return UPW_OK;
    case OP_IS_TRUE:
        return truth ? gather(a, t->args[0], true, to) : gather_not_true(a, t->args[0], to);
    case OP_IS_NULL:
        if (!term_is_operand(t->args[0], a->operand)) break;
        return add_clause(a, (column_ranges){.nulls = true}, !truth, &to->first);
    case OP_CALL: return gather_call(a, t, truth, to);
    default: break;
    }
    to->exact = false;
    return UPW_OK;
}

static upw_status clauses_of_list(const range_analysis *a, const term *const *conditions,
                                  size_t count, clause_list *out) {
    for (size_t i = 0; i < count; i++) {
        gathered so_far = {out->first, true};
        TRY(gather(a, conditions[i], true, &so_far));
        out->first = so_far.first;
        out->settled |= (condition_set)so_far.exact << i;
    }
    return UPW_OK;
}

/* ---- Single values ---- */

static upw_status clause_of_value(const range_analysis *a, const term *const *conditions,
                                  size_t count, clause_list *out) {
    column_ranges parts[MAX_CONDITIONS], common = {0};
    size_t narrowing = 0;
    for (size_t i = 0; i < count; i++) {
        TRY(ranges_where(a, conditions[i], true, &parts[narrowing]));
        out->settled |= (condition_set)parts[narrowing].exact << i;
        narrowing += !ranges_admit_all(&parts[narrowing]);
    }
    if (!narrowing) return UPW_OK;
    TRY(ranges_intersect(a, parts, narrowing, &common));
    return add_clause(a, common, false, &out->first);
}

upw_status expr_clauses(const expr *filter, const filter_operand *o, scratch *memory,
                        clause_list *out, upw_error *err) {
    const field *f = &filter->schemas[0]->root.children[o->column];
    if (o->path) f = value_path_field(o->path, f);
    bool in_json = o->path && o->path->json.size, is_list = kind_of(f) == KIND_LIST;
    if (in_json || is_list) TRY(known_calls_prepare(err));
    const field *type = in_json ? json_reading_type(o->reading) : is_list ? f->children : f;
    range_analysis a = {o, type, keys_are_bytes(type->type), in_json, memory, err};
    const term *const *conditions;
    size_t count = split_filter(filter, &conditions);
    *out = (clause_list){0};
    return (is_list ? clauses_of_list : clause_of_value)(&a, conditions, count, out);
}
