/* Vector, text and hybrid searches over a snapshot. */
#ifndef UPW_QUERY_SEARCH_H
#define UPW_QUERY_SEARCH_H

#include "query/parts.h"
#include "query/search_filter.h"

/* For each scope of a divided table, the fingerprint of a text search and then its counts. */
typedef struct shared_statistics {
    const uint64_t *at;
    size_t count;
} shared_statistics;

/* A page after the first takes up to this many rounds of a vector search, each twice as deep. */
enum { MAX_VECTOR_ROUNDS = 65 };

typedef struct search_means {
    unsigned threads;   /* For filters, exact scans, and text indexes that have to be built. */
    view_trace *traces; /* May be NULL. */
    const shared_statistics *statistics; /* NULL: the snapshot's own. */
    const gathered_parts *parts; /* If not NULL, the hits are theirs, and nothing is searched. */
} search_means;

/* Appends the plan's page of hits, best first, for each query vector in turn; or for a part, the
 * hits of each half. */
STATUS search_run(const plan *p, const upw_query *query, const search_means *means, row_refs *out,
                  upw_error *err);
/* One scope's share of shared_statistics. Free `*out` with mem_free. */
STATUS search_statistics(const snapshot *s, const upw_text_search *options, unsigned threads,
                         uint64_t **out, size_t *count, upw_error *err);

/* ---- Its two halves ---- */

/* A vector search whose column and indexes are at hand, for any of its query vectors. */
typedef struct nearest nearest;

/* It borrows its arguments. */
STATUS nearest_new(search_filter *filter, const upw_vector_search *options, unsigned threads,
                   nearest **out, upw_error *err);
/* Whether no index is at hand, so that the best k hits are the first k of any longer result. */
bool nearest_is_exact(const nearest *n);
/* Both fill the empty `top`, and sort it. */
STATUS nearest_find(nearest *n, size_t vector, top_hits *top, upw_error *err);
STATUS matches_find(search_filter *filter, const upw_text_search *options,
                    const search_means *means, top_hits *top, upw_error *err);
STATUS matches_count(search_filter *filter, const upw_text_search *options, unsigned threads,
                     uint64_t **out, size_t *count, upw_error *err);
void nearest_free(nearest *n);

#endif
