/* A search's filter. Applying it to every row of a large view can take far longer than the search,
 * which looks at few of them. So it is applied to a view only on request, and until then single
 * rows can be tested. */
#ifndef UPW_QUERY_SEARCH_FILTER_H
#define UPW_QUERY_SEARCH_FILTER_H

#include "query/trace.h"

/* Zeroed is safe to free. */
typedef struct search_filter {
    const snapshot *snapshot;
    scan *scan;            /* NULL without a filter. */
    selection *selections; /* For each view. One that has `words` has been applied. */
    view_trace *traces;    /* May be NULL. */
} search_filter;

/* It borrows its arguments. `filter` may be NULL. */
STATUS search_filter_init(search_filter *f, const snapshot *s, const expr *filter, unsigned threads,
                          view_trace *traces, upw_error *err);
void search_filter_free(search_filter *f);

/* The view's mask with the filter applied. */
STATUS search_filter_mask(search_filter *f, uint32_t view_index, row_mask *out, upw_error *err);
/* scan_test_rows. There must be a filter. */
STATUS search_filter_test(search_filter *f, uint32_t view_index, const uint32_t *rows, size_t count,
                          uint64_t *passing, upw_error *err);
/* Once the search is over, counts the passing rows for the traces, if there are any. */
STATUS search_filter_trace(search_filter *f, upw_error *err);

#endif
