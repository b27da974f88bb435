/* What a filter says about one column: the values that a passing row can have. */
#ifndef UPW_EXPR_RANGES_H
#define UPW_EXPR_RANGES_H

#include "expr/expr.h"
#include "expr/scratch.h"
#include "expr/sort_key.h"
#include "expr/value_path.h"

typedef struct column_ranges {
    const key_range *at; /* Disjoint, rising and not empty. */
    size_t count;
    bool nulls; /* Whether a row that is null in the column can pass. */
    bool exact; /* Whether every row with one of these values passes. */
} column_ranges;

/* The column is top-level, and its type has keys. The result lasts while both the filter and
 * `memory` do. */
STATUS expr_ranges(const expr *filter, size_t column, scratch *memory, column_ranges *out,
                   upw_error *err);

/* Whether they hold every value, and null too. */
static inline bool ranges_admit_all(const column_ranges *r) {
    return r->nulls && r->count == 1 && r->at->low.side == CUT_FIRST &&
           r->at->high.side == CUT_LAST;
}

static inline bool range_is_point(bool by_bytes, const key_range *r) {
    return r->low.side == CUT_BEFORE && r->high.side == CUT_AFTER &&
           sort_key_compare(by_bytes, &r->low.key, &r->high.key) == 0;
}

/* ---- The steps of that, for clauses.c ---- */

typedef struct range_analysis {
    const filter_operand *operand;
    const field *type; /* Of its values. */
    bool by_bytes, in_json;
    scratch *memory;
    upw_error *err;
} range_analysis;

/* The operand's values for which a condition may have that truth value. */
STATUS ranges_where(const range_analysis *a, const struct term *t, bool truth, column_ranges *out);
/* Sets only the ranges of `out`. */
STATUS ranges_unite(const range_analysis *a, const column_ranges *parts, size_t count,
                    column_ranges *out);
/* Sets its ranges and `nulls`. It changes the parts. */
STATUS ranges_intersect(const range_analysis *a, column_ranges *parts, size_t count,
                        column_ranges *out);

#endif
