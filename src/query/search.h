/* Vector, text and hybrid searches over a snapshot. */
#ifndef UPW_QUERY_SEARCH_H
#define UPW_QUERY_SEARCH_H

#include "index/hits.h"
#include "query/plan.h"
#include "query/trace.h"

/* Appends the plan's page of hits, best first, for each query vector in turn. `threads` serve a
 * text index that has to be built. `traces` may be NULL. */
STATUS search_run(const plan *p, const upw_query *query, unsigned threads, view_trace *traces,
                  row_refs *out, upw_error *err);

/* ---- Its two halves ---- */

typedef struct search_scope {
    const snapshot *snapshot;
    const row_mask *masks; /* One for each view. */
    view_trace *traces;
} search_scope;

/* A vector search whose column and indexes are at hand, for any of its query vectors. */
typedef struct nearest nearest;

/* It borrows its arguments. */
STATUS nearest_new(const search_scope *scope, const upw_vector_search *options, nearest **out,
                   upw_error *err);
/* Both fill the empty `top`, and sort it. */
STATUS nearest_find(nearest *n, size_t vector, top_hits *top, upw_error *err);
STATUS matches_find(const search_scope *scope, const upw_text_search *options, unsigned threads,
                    top_hits *top, upw_error *err);
void nearest_free(nearest *n);

#endif
