/* What a query did in each view, for upw_explain. */
#ifndef UPW_QUERY_TRACE_H
#define UPW_QUERY_TRACE_H

#include "query/scan.h"

typedef struct view_trace {
    bool scanned;
    scan_method filter_method;
    uint32_t passing;

    vector_method vector_method;
    uint32_t vector_indexed;
    uint64_t signs_compared, codes_compared, rows_measured, rows_tested;
    size_t text_parts;
} view_trace;

/* `traces` may be NULL. */
static inline void trace_selection(view_trace *traces, uint32_t view_index, scan_method method,
                                   uint32_t passing) {
    if (!traces) return;
    traces[view_index].scanned = true;
    traces[view_index].filter_method = method;
    traces[view_index].passing = passing;
}

#endif
