/* References to a snapshot's rows, and fetching what they refer to. */
#ifndef UPW_QUERY_ROWS_H
#define UPW_QUERY_ROWS_H

#include "query/batch_size.h"
#include "snapshot/snapshot.h"

typedef struct row_ref {
    uint32_t view, row;
    float score;    /* Hits of a search: the distance, score or relevance. */
    uint32_t query; /* Which of several vectors found it. Of a row that was taken by its offset: how
                       many live rows of its view precede it. */
} row_ref;
typedef VEC(row_ref) row_refs;

/* Some rows: those listed, or without a list a run of one view. */
typedef struct row_piece {
    const row_ref *refs;
    uint32_t view, start;
    size_t count;
} row_piece;

static inline row_ref piece_row(const row_piece *p, size_t i) {
    return p->refs ? p->refs[i] : (row_ref){.view = p->view, .row = p->start + (uint32_t)i};
}

/* Has those columns of the rows fetched together, if they lie in remote files. The calls below do
 * that for the columns that they copy, so this is for a caller that takes one column at a time. */
STATUS rows_prefetch(const snapshot *s, const size_t *positions, size_t column_count,
                     const row_ref *refs, size_t count, upw_error *err);

/* One column of the rows, copied. */
STATUS rows_gather(const snapshot *s, size_t position, const row_ref *refs, size_t count,
                   array **out, upw_error *err);

/* Copies some columns of the first `*count` rows, or of as many as make a batch, to which it lowers
 * `*count`. `size` is that of the columns. Each is put at its position in `out`, where it is the
 * caller's to release whatever the outcome. */
STATUS rows_gather_batch(const snapshot *s, const size_t *positions, size_t column_count,
                         row_size size, const row_ref *refs, size_t *count, array **out,
                         upw_error *err);

/* A base row's `_rowid`. */
static inline uint64_t row_id_of(const snapshot *s, row_ref ref) {
    return s->views.at[ref.view].segment->number << 32 | ref.row;
}

/* Refuses `what`, which only the base table has, unless that is all that `tiers` reads. */
STATUS require_base_tier(const catalog *c, upw_tiers tiers, const char *what, upw_error *err);

#endif
