/* A text search under a filter.
 *
 * Say that half the rows pass. The best ten of those are almost surely among the best 45 of all,
 * and testing 45 rows is far cheaper than filtering a million. So a sample shows what share passes,
 * and unless that is small a deeper search without the filter is tried first. If too few of its
 * hits pass, the filter is applied to every row after all. The result is exact either way. */
#ifndef UPW_QUERY_SEARCH_TEXT_FILTER_H
#define UPW_QUERY_SEARCH_TEXT_FILTER_H

#include "query/search_filter.h"

/* text_search over the filter's snapshot. The segments come with unfiltered masks. */
STATUS text_search_filtered(const text_query *query, text_segment *segments, search_filter *filter,
                            top_hits *top, upw_error *err);

#endif
