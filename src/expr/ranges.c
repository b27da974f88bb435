/* Works out which values of one column can pass a filter. For `x > 3 AND NOT (x >= 9) AND y = 1`
 * and the column x, that is (3, 9).
 *
 * As in eval_condition.c, each condition is asked where it has a given truth value, and NOT changes
 * which. A condition that is not about the column alone, such as `y = 1`, may have that truth value
 * for any x, and makes the result inexact. */
#include "expr/ranges.h"

#include "base/sort.h"
#include "expr/known_calls.h"

static const key_range every_key = {{.side = CUT_FIRST}, {.side = CUT_LAST}};
static const column_ranges anywhere = {&every_key, 1, true, false};

static const field *column_field(const expr *e, size_t column) {
    const field *target = &e->schemas[0]->root;
    if (column < target->child_count) return &target->children[column];
    return &e->schemas[1]->root.children[column - target->child_count];
}

static upw_status complement(const range_analysis *a, column_ranges *r) {
    key_range *gaps;
    TRY(TAKE(a->memory, gaps, r->count + 1, a->err));
    size_t count = 0;
    for (size_t i = 0; i <= r->count; i++) {
        gaps[count].low = i ? r->at[i - 1].high : every_key.low;
        gaps[count].high = i < r->count ? r->at[i].low : every_key.high;
        count += cut_compare(a->by_bytes, &gaps[count].low, &gaps[count].high) < 0;
    }
    r->at = gaps;
    r->count = count;
    return UPW_OK;
}

static upw_status confine_in(const range_analysis *a, const key_set *set, bool truth,
                             column_ranges *out) {
    if (!truth && set->has_null) return UPW_OK;
    key_range *points;
    TRY(TAKE(a->memory, points, set->count, a->err));
    for (size_t i = 0; i < set->count; i++)
        points[i] = (key_range){{set->keys[i], CUT_BEFORE}, {set->keys[i], CUT_AFTER}};
    out->at = points;
    out->count = set->count;
    return truth ? UPW_OK : complement(a, out);
}

static int compare_by_bytes(const void *x, const void *y) {
    return cut_compare(true, &((const key_range *)x)->low, &((const key_range *)y)->low);
}

static int compare_by_ordinal(const void *x, const void *y) {
    return cut_compare(false, &((const key_range *)x)->low, &((const key_range *)y)->low);
}

upw_status ranges_unite(const range_analysis *a, const column_ranges *parts, size_t count,
                        column_ranges *out) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++) total += parts[i].count;
    key_range *all;
    TRY(TAKE(a->memory, all, total, a->err));
    total = 0;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < parts[i].count; j++) all[total++] = parts[i].at[j];
    TRY(sort_interruptibly(all, total, sizeof *all,
                           a->by_bytes ? compare_by_bytes : compare_by_ordinal, a->err));

    size_t kept = 0;
    for (size_t i = 0; i < total; i++) {
        if (!kept || cut_compare(a->by_bytes, &all[kept - 1].high, &all[i].low) < 0)
            all[kept++] = all[i];
        else if (cut_compare(a->by_bytes, &all[kept - 1].high, &all[i].high) < 0)
            all[kept - 1].high = all[i].high;
    }
    out->at = all;
    out->count = kept;
    return UPW_OK;
}

upw_status ranges_intersect(const range_analysis *a, column_ranges *parts, size_t count,
                            column_ranges *out) {
    if (count <= 1) {
        *out = count ? parts[0] : anywhere;
        return UPW_OK;
    }
    /* It is what lies outside the union of the complements. */
    out->nulls = true;
    for (size_t i = 0; i < count; i++) {
        out->nulls &= parts[i].nulls;
        TRY(complement(a, &parts[i]));
    }
    TRY(ranges_unite(a, parts, count, out));
    return complement(a, out);
}

/* Where all of the arguments, or any of them, have the truth value. */
static upw_status confine_junction(const range_analysis *a, const term *t, bool truth, bool all,
                                   column_ranges *out) {
    column_ranges *parts;
    size_t count = 0;
    bool nulls = all, exact = true;
    TRY(TAKE(a->memory, parts, t->arg_count, a->err));
    for (size_t i = 0; i < t->arg_count; i++) {
        column_ranges *part = &parts[count];
        TRY(ranges_where(a, t->args[i], truth, part));
        nulls = all ? nulls && part->nulls : nulls || part->nulls;
        exact &= part->exact;
        if (!ranges_admit_all(part)) {
            count++;
        } else if (!all) {
            *out = *part;
            return UPW_OK;
        }
    }
    TRY(all ? ranges_intersect(a, parts, count, out) : ranges_unite(a, parts, count, out));
    out->nulls = nulls;
    out->exact = exact;
    return UPW_OK;
}

static upw_status confine_test(const range_analysis *a, const term *t, bool truth,
                               column_ranges *out) {
    if (!term_is_operand(t->args[0], a->operand)) return UPW_OK;
    *out = (column_ranges){.exact = true};
    if (t->op == OP_IN) return confine_in(a, &t->set, truth, out);
    if (t->op == OP_IS_NULL) {
        out->nulls = truth;
    } else {
        out->at = &t->range;
        out->count = cut_compare(a->by_bytes, &t->range.low, &t->range.high) < 0;
    }
    return truth ? UPW_OK : complement(a, out);
}

/* ---- Tests of a value in JSON, which the binder has not made into an OP_RANGE ---- */

static upw_status confine_to(const range_analysis *a, key_range range, bool truth,
                             column_ranges *out) {
    key_range *kept;
    TRY(TAKE(a->memory, kept, 1, a->err));
    *kept = range;
    *out =
        (column_ranges){kept, cut_compare(a->by_bytes, &range.low, &range.high) < 0, .exact = true};
    return truth ? UPW_OK : complement(a, out);
}

static bool meets_constant(const range_analysis *a, const term *t) {
    return t->args[1]->op == OP_CONSTANT && !t->args[1]->constant.is_null &&
           term_is_operand(t->args[0], a->operand);
}

static upw_status confine_comparison(const range_analysis *a, const term *t, bool truth,
                                     column_ranges *out) {
    unsigned when = t->compare.when;
    key_range equal = keys_equal_to(a->type, t->args[1]->type, &t->args[1]->constant.value);
    key_range range = when & WHEN_EQUAL ? equal : (key_range){equal.high, equal.low};
    if (when & WHEN_LESS) range.low = every_key.low;
    if (when & WHEN_GREATER) range.high = every_key.high;
    return confine_to(a, range, truth, out);
}

/* What starts with "ab" lies from "ab" up to "ac". */
static upw_status confine_prefix(const range_analysis *a, slice prefix, bool truth,
                                 column_ranges *out) {
    key_range range = {{{.text = prefix}, CUT_BEFORE}, every_key.high};
    while (prefix.size && prefix.data[prefix.size - 1] == UINT8_MAX) prefix.size--;
    if (prefix.size) {
        uint8_t *next;
        TRY(TAKE(a->memory, next, prefix.size, a->err));
        memcpy(next, prefix.data, prefix.size);
        next[prefix.size - 1]++;
        range.high = (cut){{.text = slice_of(next, prefix.size)}, CUT_BEFORE};
    }
    return confine_to(a, range, truth, out);
}

static upw_status confine_computed(const range_analysis *a, const term *t, bool truth,
                                   column_ranges *out) {
    if (t->op == OP_COMPARE && meets_constant(a, t)) return confine_comparison(a, t, truth, out);
    if (term_is_call(t, CALL_STARTS_WITH) && meets_constant(a, t))
        return confine_prefix(a, t->args[1]->constant.value.text, truth, out);
    if (!term_is_operand(t, a->operand)) return UPW_OK;
    datum yes = {.exact = 1}; /* The operand is itself the condition. */
    return confine_to(a, (key_range){{yes, CUT_BEFORE}, {yes, CUT_AFTER}}, truth, out);
}

/* ---- Any condition ---- */

static upw_status confine_is_true(const range_analysis *a, const term *t, bool truth,
                                  column_ranges *out) {
    TRY(ranges_where(a, t->args[0], true, out));
    if (truth) return UPW_OK;
    if (!out->exact) {
        *out = anywhere;
        return UPW_OK;
    }
    out->nulls = !out->nulls;
    return complement(a, out);
}

upw_status ranges_where(const range_analysis *a, const term *t, bool truth, column_ranges *out) {
    *out = anywhere;
    switch (t->op) {
    case OP_CONSTANT:
        if (t->constant.is_null || t->constant.value.exact != truth) *out = (column_ranges){0};
        out->exact = true;
        return UPW_OK;
    case OP_NOT: return ranges_where(a, t->args[0], !truth, out);
    case OP_AND:
    case OP_OR: return confine_junction(a, t, truth, truth == (t->op == OP_AND), out);
    case OP_IS_TRUE: return confine_is_true(a, t, truth, out);
    case OP_IS_NULL:
    case OP_RANGE:
    case OP_IN: return confine_test(a, t, truth, out);
    default: return a->in_json ? confine_computed(a, t, truth, out) : UPW_OK;
    }
}

upw_status expr_ranges(const expr *filter, size_t column, scratch *memory, column_ranges *out,
                       upw_error *err) {
    const field *f = column_field(filter, column);
    range_analysis a = {&(filter_operand){column}, f, keys_are_bytes(f->type), false, memory, err};
    return ranges_where(&a, filter->root, true, out);
}

static bool are_points(const column_ranges *r, bool by_bytes) {
    for (const key_range *range = r->at; range < END_OF(r->at, r->count); range++)
        if (!range_is_point(by_bytes, range)) return false;
    return true;
}

static upw_status append_points(builder *b, const column_ranges *r, upw_error *err) {
    for (size_t i = 0; i < r->count; i++) {
        datum value = sort_key_value(b->field, &r->at[i].low.key);
        if (b->field->type == TYPE_FIXED_BINARY && value.text.size != b->width) continue;
        TRY(datum_append(b, &value, err));
    }
    return UPW_OK;
}

upw_status expr_pinned_values(const expr *filter, size_t column, array **values, bool *whole,
                              upw_error *err) {
    const field *f = column_field(filter, column);
    *values = NULL;
    *whole = false;
    /* Floats that are equal can be stored differently, so no list of them is complete. */
    if (!type_has_keys(f->type) || type_is_float(f->type)) return UPW_OK;
    upw_status rc;
    scratch memory = {0};
    builder points = {0};
    column_ranges r;
    CHECK(expr_ranges(filter, column, &memory, &r, err));
    if (r.nulls || (r.count && !are_points(&r, keys_are_bytes(f->type)))) goto done;
    CHECK(builder_init(&points, f, err));
    CHECK(append_points(&points, &r, err));
    CHECK(builder_finish(&points, values, err));
    *whole = r.exact;
done:
    builder_free(&points);
    scratch_free(&memory);
    return rc;
}
