/* Keeping a table's indexes up with its rows. The locks are those of each index's slot
 * (segment/index_set.h).
 *
 * A backlog would slow every search, so writers pay for what the background cannot do in time. A
 * large write indexes its own rows before they can be seen. Small writes leave that to a job, and
 * do it themselves once the job has fallen behind. A flush then makes one index of a memtable's
 * parts, and writers wait for flushes when their memtables are full. */
#ifndef UPW_INDEXING_INDEXER_H
#define UPW_INDEXING_INDEXER_H

#include "snapshot/current.h"

/* Set the first two members, and zero the rest. */
typedef struct indexer {
    resources *res;
    current_snapshot *current;
    atomic_uint_fast64_t new_rows; /* Since memtables were last indexed to their ends. */
    atomic_uint holds;
    /* The rows of all fresh views as the job last saw them, and since when it has. */
    _Atomic uint64_t fresh_rows;
    _Atomic int64_t fresh_rows_ns;
    atomic_bool was_searched; /* Since the job last looked, which was at `searched_ns`. */
    _Atomic int64_t searched_ns;
} indexer;

/* Indexes of one batch, each of which can become a part of a memtable's. */
typedef struct batch_indexes batch_indexes;

/* For a writer, before it adds the batch to a memtable. It does the indexing that is its due.
 * `*out` is NULL if the batch is left to the job. */
STATUS indexer_prepare(indexer *x, const catalog *c, const array *batch, batch_indexes **out,
                       upw_error *err);
/* The batch has just become the memtable's last rows, in a snapshot with the catalog `now`. */
void batch_indexes_offer(const batch_indexes *b, const catalog *now, const view *memtable);
/* Accepts NULL. */
void batch_indexes_free(batch_indexes *b);
/* For a writer that has added rows to a memtable. Wakes the job once they are worth it. */
void indexer_note_rows(indexer *x, const catalog *c, size_t rows);

static inline void indexer_note_search(indexer *x) {
    if (!atomic_load_explicit(&x->was_searched, memory_order_relaxed)) x->was_searched = true;
}

/* Whether the handle has been searched in the last few seconds. Its job should then read other
 * processes' writes ahead of the next search, so that this finds them indexed. */
bool indexer_is_in_demand(indexer *x);
/* Whether such writes are arriving, so that the job should run again soon. */
bool indexer_is_following(indexer *x);

/* The job: builds what the current snapshot lacks, until nothing is left. With `thorough` it waits
 * for other threads' builds, and puts off nothing. */
STATUS indexer_run(indexer *x, bool thorough, upw_error *err);
/* Builds all that one snapshot lacks, so it ends although writers go on. */
STATUS indexer_finish(indexer *x, const snapshot *s, upw_error *err);
/* Between a call with true and one with false, the job starts no build. A caller that builds an
 * index itself can then report on all of it, and stop it. */
void indexer_hold(indexer *x, bool hold);

#endif
