/* Works out which values of one column can pass a filter. For `x > 3 AND NOT (x >= 9) AND y = 1`
 * and the column x, that is (3, 9).
 *
 * As in eval_condition.c, each condition is asked where it has a given truth value, and NOT changes
 * which. A condition that is not about the column alone, such as `y = 1`, may have that truth value
 * for any x, and makes the result inexact. */
#include "expr/ranges.h"

#include "base/sort.h"
#include "expr/term.h"

static const key_range every_key = {{.side = CUT_FIRST}, {.side = CUT_LAST}};
static const column_ranges anywhere = {&every_key, 1, true, false};

typedef struct analysis {
    size_t column;
    bool by_bytes;
    scratch *memory;
    upw_error *err;
} analysis;

static const field *column_field(const expr *e, size_t column) {
    const field *target = &e->schemas[0]->root;
    if (column < target->child_count) return &target->children[column];
    return &e->schemas[1]->root.children[column - target->child_count];
}

static upw_status complement(const analysis *a, column_ranges *r) {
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

static upw_status confine_in(const analysis *a, const key_set *set, bool truth,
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

/* The union of the parts' ranges. */
static upw_status unite(const analysis *a, const column_ranges *parts, size_t count,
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

static upw_status confine(const analysis *a, const term *t, bool truth, column_ranges *out);

/* Where all of the arguments, or any of them, have the truth value. */
static upw_status confine_junction(const analysis *a, const term *t, bool truth, bool all,
                                   column_ranges *out) {
    column_ranges *parts;
    size_t count = 0;
    bool nulls = all, exact = true;
    TRY(TAKE(a->memory, parts, t->arg_count, a->err));
    for (size_t i = 0; i < t->arg_count; i++) {
        column_ranges *part = &parts[count];
        TRY(confine(a, t->args[i], truth, part));
        nulls = all ? nulls && part->nulls : nulls || part->nulls;
        exact &= part->exact;
        if (!ranges_admit_all(part)) {
            count++;
        } else if (!all) {
            *out = *part;
            return UPW_OK;
        }
    }
    if (count <= 1) {
        *out = count ? parts[0] : anywhere;
    } else { /* An intersection is what lies outside the union of the complements. */
        for (size_t i = 0; all && i < count; i++) TRY(complement(a, &parts[i]));
        TRY(unite(a, parts, count, out));
        if (all) TRY(complement(a, out));
    }
    out->nulls = nulls;
    out->exact = exact;
    return UPW_OK;
}

static upw_status confine_test(const analysis *a, const term *t, bool truth, column_ranges *out) {
    if (t->args[0]->op != OP_COLUMN || t->args[0]->index != a->column) return UPW_OK;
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

static upw_status confine_is_true(const analysis *a, const term *t, bool truth,
                                  column_ranges *out) {
    TRY(confine(a, t->args[0], true, out));
    if (truth) return UPW_OK;
    if (!out->exact) {
        *out = anywhere;
        return UPW_OK;
    }
    out->nulls = !out->nulls;
    return complement(a, out);
}

static upw_status confine(const analysis *a, const term *t, bool truth, column_ranges *out) {
    *out = anywhere;
    switch (t->op) {
    case OP_CONSTANT:
        if (t->constant.is_null || t->constant.value.exact != truth) *out = (column_ranges){0};
        out->exact = true;
        return UPW_OK;
    case OP_NOT: return confine(a, t->args[0], !truth, out);
    case OP_AND:
    case OP_OR: return confine_junction(a, t, truth, truth == (t->op == OP_AND), out);
    case OP_IS_TRUE: return confine_is_true(a, t, truth, out);
    case OP_IS_NULL:
    case OP_RANGE:
    case OP_IN: return confine_test(a, t, truth, out);
    default: return UPW_OK;
    }
}

upw_status expr_ranges(const expr *filter, size_t column, scratch *memory, column_ranges *out,
                       upw_error *err) {
    analysis a = {column, keys_are_bytes(column_field(filter, column)->type), memory, err};
    return confine(&a, filter->root, true, out);
}

static bool are_points(const column_ranges *r, bool by_bytes) {
    for (const key_range *range = r->at; range < END_OF(r->at, r->count); range++)
        if (range->low.side != CUT_BEFORE || range->high.side != CUT_AFTER ||
            !keys_equal(by_bytes, &range->low.key, &range->high.key))
            return false;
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
