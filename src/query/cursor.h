/* Runs a query over a snapshot. A plain scan finds its rows as they are asked for; a search or an
 * ordered scan finds them all at the start, and fetches only their columns later. */
#ifndef UPW_QUERY_CURSOR_H
#define UPW_QUERY_CURSOR_H

#include "query/fetcher.h"
#include "query/search.h"
#include "snapshot/pins.h"

typedef struct upw_cursor {
    plan plan;
    const schema *schema; /* Of the rows that it gives. Borrowed from the plan's. */
    pin pin;
    mapping_set *mappings; /* May be NULL. */
    query_rows source;     /* Only a plain scan has a stream. */
    fetcher outputs;
    array *fetched; /* Rows that have yet to be given, from `given` on; or NULL. */
    size_t given;
    upw_error failure; /* One that is final, which every later public call repeats. */
} query_cursor;

/* What a query runs in. */
typedef struct query_context {
    const snapshot *snapshot;
    env *clock;
    unsigned threads;
    view_trace *traces; /* NULL, or a zeroed one for each view, which must outlive the cursor. */
    /* If not NULL, the query gives a part, and a text search scores by these. */
    const shared_statistics *for_part;
    /* If not NULL, they are finished, `snapshot` is theirs, and the query combines them. */
    const gathered_parts *parts;
    /* If not NULL, a lookup found these rows, and the query only orders, pages and fetches them. */
    const row_refs *found;
    bool found_by_offset;
    mapping_set *mappings; /* Those that the snapshot reads, which must be whole; or NULL. */
} query_context;

/* The query and the structs that it points to are whole, and need not outlive the call. */
STATUS query_run(const query_context *context, const upw_query *query, query_cursor **out,
                 upw_error *err);
STATUS query_count(const query_context *context, const upw_query *query, uint64_t *out,
                   upw_error *err);
STATUS query_explain(const query_context *context, const upw_query *query, char **json,
                     upw_error *err);

/* `*out` is NULL at the end. Rows are in the shown form of arrow/extension.h, except those of a
 * part, which have yet to be filtered and ordered as they are stored. A batch ends before a
 * dictionary would run out of indices. A call that was interrupted can be made again. */
STATUS query_next(query_cursor *c, array **out, upw_error *err);
void query_cursor_free(query_cursor *c);

#endif
