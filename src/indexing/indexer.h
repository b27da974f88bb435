/* Keeping a table's indexes up with its rows. The locks are those of each index's slot
 * (segment/index_set.h). */
#ifndef UPW_INDEXING_INDEXER_H
#define UPW_INDEXING_INDEXER_H

#include "snapshot/current.h"

/* Set the first two members, and zero the rest. */
typedef struct indexer {
    resources *res;
    current_snapshot *current;
    atomic_uint_fast64_t new_rows; /* Since its job was last woken. */
    atomic_uint holds;
} indexer;

/* For a writer that has added rows to a memtable. Wakes the job once they are worth it. */
void indexer_note_rows(indexer *x, const catalog *c, size_t rows);
/* The job: builds what the current snapshot lacks, until nothing is left. With `thorough`, even a
 * memtable's last few rows count. */
STATUS indexer_run(indexer *x, bool thorough, upw_error *err);
/* Builds all that one snapshot lacks, so it ends although writers go on. */
STATUS indexer_finish(indexer *x, const snapshot *s, upw_error *err);
/* Between a call with true and one with false, the job starts no build. A caller that builds an
 * index itself can then report on all of it, and stop it. */
void indexer_hold(indexer *x, bool hold);

#endif
