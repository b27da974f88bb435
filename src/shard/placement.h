/* Where rows go when the sharding column lies outside the key.
 *
 * Say that the key is `id` and the table is sharded on `region`. Id 1 is written in region A and
 * then in region B. Nothing orders the logs of two shards, so a reader that found it in both could
 * not tell which row is the later. A base row is in no shard, though, and any fresh row hides it.
 *
 * K1. A key has fresh rows, deletions included, in at most one shard. A deletion goes there.
 * K2. So before a key goes to another shard, the shard that has it is flushed and compacted. The
 *     move is then an ordinary upsert, and as atomic as any.
 * K3. A write holds the locks of its keys (key_locks.h) from its look at the shards until other
 *     handles can see it. It is stamped with the base version that it saw, so that no reader takes
 *     it together with rows that were compacted out of its way.
 * K4. Without those locks, as on S3 or after one has lapsed, two handles may put one key in two
 *     shards at once. So each looks again afterwards, and one that finds the other's row compacts
 *     its own shard, which leaves the other's standing. A compaction that meets both keeps one. */
#ifndef UPW_SHARD_PLACEMENT_H
#define UPW_SHARD_PLACEMENT_H

#include "shard/row_changes.h"
#include "shard/shard_set.h"

/* Zeroed is safe to free, and it must not be moved. */
typedef struct placement {
    array *key_columns; /* Of the deletions, and then the upserts. */
    keys keys;
    /* For each of them, its shard. NO_SHARD for a row whose key comes again, and for all of a write
     * that only deletes keys which the table lacks. */
    uint32_t *shards;
    bool *in_the_way; /* For each of the snapshot's shards: K2 asks for its checkpoint. */
    bool is_blocked;  /* Some shard is in the way. */
} placement;

/* Sets the keys. */
STATUS placement_init(placement *p, const row_changes *changes, upw_error *err);
/* Sets the rest. It may be called again with a later snapshot. */
STATUS placement_plan(placement *p, shard_set *set, const snapshot *s, const row_changes *changes,
                      upw_error *err);
/* K4, once the write is made: flags as in the way each of its shards that shares a key with
 * another. */
STATUS placement_find_rivals(placement *p, const snapshot *s, upw_error *err);
void placement_free(placement *p);

#endif
