/* What an open table's commits to the base table share. transaction.h makes one.
 *
 * Locks, outermost first:
 *
 *   merge_lock        one merge at a time, since a second would copy the same fragments
 *   (write_lock)      shard/shard_set.h
 *   compaction_lock   one compaction at a time, since a second would copy the same SSTables
 *   commit_lock       held to plan against the latest version and to publish, but not to copy rows
 *                     or to build indexes */
#ifndef UPW_COMMIT_COMMITTER_H
#define UPW_COMMIT_COMMITTER_H

#include "shard/shard_set.h"

typedef struct committer {
    resources *res;
    current_snapshot *current;
    follower *follower;
    shard_set *shards;

    checked_mutex merge_lock, compaction_lock, commit_lock;
    uint64_t quick_merge_bytes; /* A merge of fewer keeps commit_lock (fragment_merge.h). */
    atomic_bool compacting;     /* For the stats. */
    /* The last base version that was found to need no merge, by any policy and during a load. */
    atomic_uint_fast64_t merged_version, merged_version_during_load;
    /* The last whose MemWAL details needed no update (mem_wal_details.h). */
    atomic_uint_fast64_t upkept_version;
} committer;

/* `cm` is zeroed. */
static inline void committer_init(committer *cm, shard_set *shards) {
    cm->res = shards->res;
    cm->current = shards->current;
    cm->follower = shards->follower;
    cm->shards = shards;
    cm->quick_merge_bytes = 1 << 20;
    mutex_init(&cm->merge_lock.inner);
    mutex_init(&cm->compaction_lock.inner);
    mutex_init(&cm->commit_lock.inner);
}

#endif
