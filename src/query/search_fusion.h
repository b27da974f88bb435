/* Joins the two halves of a hybrid search into one ranking, which is the same wherever a page
 * starts. So pages neither overlap nor skip a row.
 *
 * If a row's shares were summed over all the hits that a page needs, a deeper page would find
 * further shares for rows that earlier pages have given, and move them. So only the hits in
 * each half's window are summed, which are those that the first page needs. A later hit stands with
 * its one share. A row that occurs more than once takes its best place. */
#ifndef UPW_QUERY_SEARCH_FUSION_H
#define UPW_QUERY_SEARCH_FUSION_H

#include "index/hits.h"

/* All page sizes up to this share one window, and so one ranking. */
enum { MIN_FUSION_WINDOW = 100 };

STATUS fusion_check(const upw_query *q, upw_error *err);
/* Each half is in its order, and was asked for at least `out->k` hits and the window. Replaces the
 * hits of `out`, best first, with the negated relevance as their cost. */
STATUS fusion_run(const top_hits *by_vector, const top_hits *by_text, size_t window,
                  const upw_query *q, top_hits *out, upw_error *err);

#endif
