/* The rows that pass a filter, in the order of the snapshot, a piece at a time. */
#ifndef UPW_QUERY_STREAM_H
#define UPW_QUERY_STREAM_H

#include "query/rows.h"
#include "query/trace.h"

/* Zeroed is safe to free. */
typedef struct row_stream {
    const snapshot *snapshot;
    scan *scan;
    bool filtered;
    view_trace *traces; /* Optional. */
    uint64_t to_skip, to_give;

    uint32_t next_view;
    selection selected; /* Of the view before that; its `count` falls as rows go. */
    uint32_t row;       /* Where the rest of them begin. */
    row_refs listed;

    /* Selections for `next_view` and on, which were made together so that threads could share the
     * work. Each such window of views is wider than the last. */
    selection *ahead;
    uint32_t next_ahead, ahead_count, window;
    unsigned threads;
} row_stream;

/* It borrows its arguments. `filter` and `traces` may be NULL. */
STATUS row_stream_init(row_stream *st, const snapshot *s, const expr *filter, uint64_t offset,
                       uint64_t limit, unsigned threads, view_trace *traces, upw_error *err);
/* Up to `most` of the next rows, valid until the next call; none at the end. */
STATUS row_stream_peek(row_stream *st, size_t most, row_piece *out, upw_error *err);
/* Moves past that piece, which may have been shortened. */
void row_stream_consume(row_stream *st, const row_piece *piece);
/* Counts the rows of a stream that has not been read, without listing them. */
STATUS row_stream_count(row_stream *st, uint64_t *out, upw_error *err);
void row_stream_free(row_stream *st);

/* A query's rows: a stream's, or else those of a list. Zeroed is safe to free. */
typedef struct query_rows {
    row_stream stream;
    row_refs rows;
    size_t next_row;
} query_rows;

/* As for a stream. */
STATUS query_rows_peek(query_rows *s, size_t most, row_piece *out, upw_error *err);
void query_rows_consume(query_rows *s, const row_piece *piece);
void query_rows_free(query_rows *s);

#endif
