/* Reading remote files that are larger than the store's cache.
 *
 * What a blob has fetched stays for as long as the blob does, so one scan of a large table would
 * fill the disk. Once the store is full, a column therefore reads from a *stand-in*: the same
 * column of the same files, opened anew. A table's stand-ins are all dropped each time that they
 * have fetched a quarter of the cache's size, and what they hold goes with its last array. */
#ifndef UPW_LANCE_FILE_OVERFLOW_H
#define UPW_LANCE_FILE_OVERFLOW_H

#include "arrow/column.h"
#include "base/thread.h"
#include "store/store.h"

/* Initialise the lock, and zero the rest. Free `open.at` after the last of its columns. */
typedef struct stand_ins {
    mutex lock;
    VEC(struct stand_in *) open;
    uint64_t fetched_before; /* By the store, when the first of them was opened. */
} stand_ins;

/* All of it must last as long as the column that overflows. */
typedef struct overflow_source {
    store *store;
    stand_ins *shared;
    upw_status (*open)(void *context, const field *wanted, column **out, upw_error *err);
    void *context;
} overflow_source;

/* Reads from `inner`, which it owns whatever the outcome, unless the store is full. */
STATUS overflow_column(column *inner, overflow_source source, column **out, upw_error *err);
/* The column that such a one reads from just now, unless that is a stand-in. Otherwise `c`. */
const column *overflow_unwrap(const column *c);

#endif
