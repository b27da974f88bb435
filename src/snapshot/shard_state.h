/* The state of one shard, as far as this handle is its writer.
 *
 *                  shard_claim                shard_start_applying
 *      UNCLAIMED --------------->  CLAIMED  ------------------------>  APPLYING
 *          ^                        |  |    <------------------------    |
 *          |      shard_release     |  |      shard_stop_applying, or    |
 *          +------------------------+  |      a refresh that has to      |
 *          |                           |      drop the shard's rows      |
 *          |                           |                                 |
 *          |                           +----------------+----------------+
 *          |                                            | writer_status_fail, from shard_fail
 *          |      shard_release                         v or from follow/refresh.c
 *          +---------------------------  FAILED --> FENCED --> LOST_WRITES
 *
 * A further failure only ever moves a shard to the right. From any of the three, the next refresh
 * drops the shard's rows and reads them back from the store. shard_claim leaves FAILED unasked, by
 * releasing the shard and claiming it again. The other two last until the caller closes the
 * handle's writers, since the caller must hear of them. (A shard that was fenced only by a borrower
 * is the exception: see shard/lending.h.)
 *
 * shard/ owns the state. It is declared here because a refresh, which is a layer below, both reads
 * it and may be the first to notice a takeover. */
#ifndef UPW_SNAPSHOT_SHARD_STATE_H
#define UPW_SNAPSHOT_SHARD_STATE_H

#include "segment/advisory_locks.h"

typedef enum {
    SHARD_UNCLAIMED, /* Snapshots follow what others log. */
    SHARD_CLAIMED,   /* This handle logs, and its snapshots follow the log as any reader's would. */
    SHARD_APPLYING,  /* This handle logs, and puts the rows straight into the memtable. */
    SHARD_FAILED,    /* The memtable may not match the log. No acknowledged write is lost. */
    SHARD_FENCED,    /* Another writer has taken the shard over. */
    SHARD_LOST_WRITES, /* Writes that did not wait were acknowledged, and could not be logged. */
} shard_state;

typedef struct writer_status {
    _Atomic shard_state state;
    /* The advisory lock. A handle that took the shard over lacks it until the old writer lets go.
     */
    atomic_bool holds_lock;
} writer_status;

static inline bool shard_state_is_healthy(shard_state state) {
    return state == SHARD_CLAIMED || state == SHARD_APPLYING;
}

static inline bool shard_state_has_failed(shard_state state) {
    return state >= SHARD_FAILED;
}

/* Does nothing unless the shard is in state `from`, as it may just have failed. */
static inline void writer_status_move(writer_status *status, shard_state from, shard_state to) {
    atomic_compare_exchange_strong(&status->state, &from, to);
}

/* Moves a claimed shard to that failure, unless it has a worse one already. */
static inline void writer_status_fail(writer_status *status, shard_state failure) {
    shard_state state = status->state;
    while (state != SHARD_UNCLAIMED && state < failure &&
           !atomic_compare_exchange_weak(&status->state, &state, failure))
        continue;
}

static inline void writer_status_unlock(writer_status *status, store *st, lance_uuid shard_id) {
    if (atomic_exchange(&status->holds_lock, false)) store_unlock(st, shard_lock_name(shard_id));
}

#endif
