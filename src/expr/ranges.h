/* What a filter says about one column: the values that a passing row can have. */
#ifndef UPW_EXPR_RANGES_H
#define UPW_EXPR_RANGES_H

#include "expr/expr.h"
#include "expr/scratch.h"
#include "expr/sort_key.h"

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

#endif
