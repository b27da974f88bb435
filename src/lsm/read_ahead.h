/* Shards are followed one after another, and their WAL entries applied in order. On a remote store
 * the reads for that are made beforehand and in parallel, onto tapes (store/tape.h). */
#ifndef UPW_LSM_READ_AHEAD_H
#define UPW_LSM_READ_AHEAD_H

#include "lsm/snapshot.h"

enum { SHARDS_AHEAD = 32 };

/* For one pass over shards, in order of position. Zero all but the first four. */
typedef struct read_ahead {
    store *store;
    const snapshot *snapshot;
    bool own;     /* It probes the shards that are written here, rather than follow the others. */
    uint32_t end; /* It stops before this position. */
    uint32_t positions[SHARDS_AHEAD], count, next;
    store *tapes[SHARDS_AHEAD];
} read_ahead;

/* What to read the shard's manifests and WAL from, until the next call: a tape, or a local store
 * itself. */
STATUS read_ahead_source(read_ahead *r, uint32_t position, store **out, upw_error *err);
void read_ahead_free(read_ahead *r);

/* Before reading the entry at `position` from a tape, after `streak` others in a row. */
STATUS read_ahead_in_wal(store *tape, shard_address shard, uint64_t position, uint64_t streak,
                         upw_error *err);

#endif
