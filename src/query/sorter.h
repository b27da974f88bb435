/* The first rows in a plan's order. The sort is stable, and memory follows the rows kept. */
#ifndef UPW_QUERY_SORTER_H
#define UPW_QUERY_SORTER_H

#include "query/plan.h"

typedef struct sorter sorter;

/* It borrows the plan. `keep` is above 0. It sorts on up to `threads` threads. */
STATUS sorter_new(const plan *p, uint64_t keep, unsigned threads, sorter **out, upw_error *err);

/* The rows of a batch that may be kept. Equal ones are in their own order. Zeroed is all rows. */
typedef struct shortlist {
    uint32_t *rows; /* To be freed with mem_free. */
    size_t count;
    bool is_made;
} shortlist;

/* `values` has a column for each operand of the order. Several threads may call this at once, but
 * not beside any other call. */
STATUS sorter_shortlist(const sorter *so, const array *values, shortlist *out, upw_error *err);
/* `values` has a row for each of the piece, and was shortlisted at some earlier time. It may
 * be NULL if the shortlist is empty. */
STATUS sorter_add(sorter *so, const row_piece *piece, const array *values, const shortlist *listed,
                  upw_error *err);
/* Replaces `*out` with the rows kept, in order. */
STATUS sorter_finish(sorter *so, row_refs *out, upw_error *err);
void sorter_free(sorter *so);

#endif
