/* The first rows in a plan's order. The sort is stable, and memory follows the rows kept. */
#ifndef UPW_QUERY_SORTER_H
#define UPW_QUERY_SORTER_H

#include "query/plan.h"

typedef struct sorter sorter;

/* It borrows the plan. `keep` is above 0. */
STATUS sorter_new(const plan *p, uint64_t keep, sorter **out, upw_error *err);
/* `values` has a column for each operand of the order, and a row for each of the piece. */
STATUS sorter_add(sorter *so, const row_piece *piece, const array *values, upw_error *err);
/* Replaces `*out` with the rows kept, in order. */
STATUS sorter_finish(sorter *so, row_refs *out, upw_error *err);
void sorter_free(sorter *so);

#endif
