/* Shards are followed one after another, and their WAL entries applied in order. On a remote store
 * the reads for that are made beforehand and in parallel: by prefetchers (store/prefetcher.h), and
 * for a shard that is not loaded by a preload (preload.h). */
#ifndef UPW_FOLLOW_READ_AHEAD_H
#define UPW_FOLLOW_READ_AHEAD_H

#include "follow/follow_shard.h"
#include "follow/opening.h"

enum { SHARDS_AHEAD = 32 };

/* For one pass over shards, in order of index. Zero all but the first four. */
typedef struct read_ahead {
    resources *res;
    const snapshot *snapshot;
    uint32_t end;         /* It stops before this index. */
    first_reads *opening; /* May be NULL. */
    uint32_t shard_indexes[SHARDS_AHEAD], count, next;
    shard_source sources[SHARDS_AHEAD];
} read_ahead;

/* What to read the shard from, until the next call. */
STATUS read_ahead_source(read_ahead *r, uint32_t shard_index, shard_source *out, upw_error *err);
void read_ahead_free(read_ahead *r);

/* For a writer that others have got ahead of: makes the reads for following that one shard, before
 * the writer takes change_lock. Gives a prefetcher to free, or NULL if there is nothing to gain. */
store *read_ahead_of_writer(store *st, const snapshot *s, uint32_t shard_index);

#endif
