/* What a write that did not read the old rows turns out to have done. Applying a row finds its
 * key's earlier row in any case, so the counts cost no lookup. */
#ifndef UPW_SNAPSHOT_WRITE_COUNTS_H
#define UPW_SNAPSHOT_WRITE_COUNTS_H

#include <stdbool.h>
#include <stdint.h>

/* The shards of a write add to it under the table's change_lock, before the write returns. */
typedef struct write_counts {
    /* NULL, or a flag for each row of the deletions' batch. The marked deletions must come before
     * the others. They are counted in `marked_live` instead of `deleted`. log_order, in
     * write/put.c, says what that is for. */
    const bool *marked;
    uint64_t inserted;             /* Upserts whose key had no live row. */
    uint64_t deleted, marked_live; /* Deletions whose key had one. */
    bool incomplete;               /* Some rows were logged without entering a memtable. */
} write_counts;

#endif
