/* Turns a query's rows into batches, in order.
 *
 * It starts by reading each batch when it is asked for. If that proves to be real work, as when
 * rows are decoded, gathered or computed, and cores are free, it reads ahead in *rounds*: the next
 * rows are dealt into slots, and threads fill a slot each. No thread works between calls. An error
 * is reported only when its rows are due, and is that of the first row to have one. */
#ifndef UPW_QUERY_FETCHER_H
#define UPW_QUERY_FETCHER_H

#include "query/projector.h"
#include "query/sorter.h"
#include "query/stream.h"

typedef struct fetched {
    row_piece piece;     /* Valid until the next fetch. Its count is 0 at the end. */
    array *batch;        /* NULL if the shortlist is empty. */
    size_t bytes;        /* Of that. */
    shortlist shortlist; /* With a sorter. */
} fetched;

/* Zeroed is safe to free. */
void fetched_free(fetched *rows);

typedef struct fetch_slot fetch_slot;

/* Zeroed is safe to free. */
typedef struct fetcher {
    query_rows *source;
    projector projector;
    size_t batch_rows;
    unsigned threads;
    const sorter *sorter; /* Optional: each batch is shortlisted for it. */

    int64_t spent_ns;
    struct {
        double rows, bytes, ns;
    } pace;            /* Totals in which earlier batches count for less and less. */
    fetch_slot *slots; /* NULL until the first round. */
    size_t slot_count, next_slot, dealt_slots;
} fetcher;

/* It borrows its arguments. */
STATUS fetcher_init(fetcher *f, query_rows *source, const plan *p, const operands *list,
                    size_t batch_rows, unsigned threads, upw_error *err);
/* A call that was interrupted can be made again. */
STATUS fetcher_next(fetcher *f, fetched *out, upw_error *err);
void fetcher_free(fetcher *f);

#endif
