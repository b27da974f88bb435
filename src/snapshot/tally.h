/* Working out write_counts by lookups, for rows that do not pass through a memtable one by one. */
#ifndef UPW_SNAPSHOT_TALLY_H
#define UPW_SNAPSHOT_TALLY_H

#include "segment/seen_keys.h"
#include "snapshot/snapshot.h"
#include "snapshot/write_counts.h"

/* Set the first member, and zero the rest. */
typedef struct tally {
    const snapshot *before; /* It has every earlier write of the keys, and none of these. */
    seen_keys seen;
    VEC(bool) is_upsert; /* For each row so far. */
} tally;

/* Adds the next rows to `counts`. So many of the first are deletions, and so many of those marked.
 */
STATUS tally_add(tally *t, const keys *k, size_t deletions, size_t marked, write_counts *counts,
                 upw_error *err);
void tally_free(tally *t);

#endif
