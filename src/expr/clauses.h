/* What a filter demands of one operand, in the form that an index can look up.
 *
 * An operand may have several values in a row, as a list has. So `array_has_all(tags, ['a', 'b'])
 * AND NOT array_has(tags, 'c')` is three clauses: some value is 'a', some value is 'b', and no
 * value is 'c' or the null that stands for a null list. An operand with one value needs one. */
#ifndef UPW_EXPR_CLAUSES_H
#define UPW_EXPR_CLAUSES_H

#include "expr/ranges.h"

/* Every row that passes the filter meets it. */
typedef struct clause {
    column_ranges ranges; /* Its `exact` is unused. */
    bool negated;         /* None of the row's values is in the ranges, rather than some. */
    struct clause *next;
} clause;

/* A filter is an AND of up to 64 conditions, and a set of them has a bit for each. */
typedef uint64_t condition_set;

condition_set expr_conditions(const expr *filter);

typedef struct clause_list {
    clause *first;
    condition_set settled; /* Those that hold for every row which meets all the clauses. */
} clause_list;

/* The operand's type has keys, or is a list of such a type. The result lasts while both the filter
 * and `memory` do. */
STATUS expr_clauses(const expr *filter, const filter_operand *o, scratch *memory, clause_list *out,
                    upw_error *err);

#endif
