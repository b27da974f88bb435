/* Fetches rows from remote files ahead of their use, in as few round trips as it can.
 *
 * Say that a search has ten hits in three segments, and wants five columns of them. Read one by
 * one, that is at least fifty round trips. Instead:
 *
 *     row_prefetch p = {0};
 *     for each segment and column: CHECK(row_prefetch_add(&p, column, rows, count, err));
 *     CHECK(row_prefetch_run(&p, err));
 *     ... column_peek and column_take, which now find their bytes at hand ...
 *   done:
 *     row_prefetch_free(&p);
 *
 * Values of one width that lie in place take one round trip. The others are found through a chunk
 * table or offsets, and take two; or one, if there are few and their places are guessed well.
 *
 * It is only a hint. Columns that are not in remote files are passed over at once. Rows that are at
 * hand already cost some bit tests, and no allocation. Damage is left for the reader to report. */
#ifndef UPW_LANCE_FILE_PREFETCH_H
#define UPW_LANCE_FILE_PREFETCH_H

#include "arrow/column.h"
#include "store/store.h"

/* For all of a scan's columns. */
static inline uint64_t scan_ahead_bytes(const store *remote) {
    return MIN(remote->cache_bytes / 8, 32 << 20);
}

/* Zeroed is empty. It belongs to one thread. */
typedef struct row_prefetch {
    /* The caller may add ranges of other blobs, to have them fetched in the first round trip. */
    blob_ranges ranges;
    blob_ranges guesses; /* Where rows probably lie, whose exact places take a round trip. */
    VEC(struct unplaced_row) unplaced;
} row_prefetch;

/* Any column will do, and it must outlive the run. The rows may come in any order, though rising
 * is cheapest. If very many ranges have gathered, it fetches them. */
STATUS row_prefetch_add(row_prefetch *p, const column *c, const uint32_t *rows, size_t count,
                        upw_error *err);
/* The same for `count` rows from `start`. If the rows before them are at hand too, it is taken for
 * a scan, and gets up to `ahead_bytes` of this column's later rows. */
STATUS row_prefetch_add_run(row_prefetch *p, const column *c, size_t start, size_t count,
                            uint64_t ahead_bytes, upw_error *err);
/* Leaves it empty, and ready for more. */
STATUS row_prefetch_run(row_prefetch *p, upw_error *err);
void row_prefetch_free(row_prefetch *p);

#endif
