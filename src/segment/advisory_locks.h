/* The advisory locks (store_lock) by which the handles on one table keep out of each other's way.
 *
 * Most only make rivals wait, since S3 has none and LanceDB takes none. Two are needed for safety
 * where they exist: rule C3 of wal/fence.h, and shard/claims_lock.h, which has a stand-in for S3.
 * Other releases use the same names, so these may never change. */
#ifndef UPW_SEGMENT_ADVISORY_LOCKS_H
#define UPW_SEGMENT_ADVISORY_LOCKS_H

#include "base/hash.h"
#include "segment/resources.h"

enum {
    CLAIMS_LOCK_NAME = 0,         /* shard/claims_lock.h */
    FIRST_KEY_LOCK_NAME = 1,      /* shard/key_locks.h */
    BORROWER_LOCK_NAME = 1 << 20, /* shard/lending.h */
    FIRST_GC_LOCK_NAME,           /* gc/gc_lock.h */
};

/* Held by the shard's writer. */
static inline uint64_t shard_lock_name(lance_uuid shard_id) {
    return hash_bytes(&shard_id, sizeof shard_id, 0);
}

/* Held while a torn tail of the shard's WAL is set aside. */
static inline uint64_t torn_tail_lock_name(lance_uuid shard_id) {
    return shard_lock_name(shard_id) + 1;
}

/* For a lock that is held only for a moment, which even a handle that never waits should wait for.
 */
static inline int64_t short_lock_timeout_ms(const resources *res) {
    return MAX(res->options.busy_timeout_ms, 1000);
}

/* Tries for a lock until the time is up. */
STATUS advisory_lock_within(resources *res, uint64_t name, int64_t timeout_ms, bool *acquired,
                            upw_error *err);

#endif
