/* The state of one shard, as far as this handle is one of its writers.
 *
 *                shards_claim              shards_claim, to write or to hold
 *     UNCLAIMED --------------->  CLAIMED  ---------------------------------->  WRITING, HOLDING
 *         ^                        |   |   <----------------------------------     |      |
 *         |                        |   |     a refresh that finds a new hold       |      |
 *         |     shard_release      |   |                                           |      |
 *         +------------------------+---|-------------------------------------------+      |
 *         |                            +-----------------------+--------------------------+
 *         |                                                    | writer_status_end, from
 *         |     shard_release                                  v shard_fail or a refresh
 *         +---------------------------------  OBSOLETE --> FAILED --> FENCED --> LOST_WRITES
 *
 * Along the bottom a shard only ever moves to the right. shards_claim leaves OBSOLETE and FAILED
 * unasked, by releasing the shard and claiming it again. The other two last until the caller closes
 * the handle's writers, since the caller must hear of them.
 *
 * shard/ owns the state. It is declared here because a refresh, which is a layer below, both reads
 * it and is usually the first to notice what other processes have done. */
#ifndef UPW_SNAPSHOT_SHARD_STATE_H
#define UPW_SNAPSHOT_SHARD_STATE_H

#include "base/env.h"

typedef enum {
    SHARD_UNCLAIMED,
    SHARD_CLAIMED,     /* This handle belongs to the shard's epoch, and so may flush it. */
    SHARD_WRITING,     /* It may append too, as may others. */
    SHARD_HOLDING,     /* No other may append without first ending its hold (shard/hold.h). */
    SHARD_OBSOLETE,    /* The write spec that it was claimed under is gone. */
    SHARD_FAILED,      /* The memtable may not match the log. No acknowledged write is lost. */
    SHARD_FENCED,      /* Another writer has taken the shard over. */
    SHARD_LOST_WRITES, /* Writes that did not wait were acknowledged, and could not be logged. */
} shard_state;

typedef struct writer_status {
    _Atomic shard_state state;
    /* Set by a claim, under change_lock. `holds` is the manifest's count of them. */
    atomic_uint_fast64_t author, epoch, holds;
    atomic_int_fast64_t shared_until_ns; /* Another process has written the shard lately. */

    /* The position of the entry that is on its way, or 0, and the same once it is known to be
     * there. A refresh leaves that entry to the thread that logs it, unless others lie beyond. */
    atomic_uint_fast64_t putting, landed;
    /* If a refresh went past it: the last snapshot from before, by which to count what its rows
     * did. Guarded by pointer_lock, as setting `putting` is. */
    struct snapshot *passed;
} writer_status;

static inline bool shard_state_is_healthy(shard_state state) {
    return state >= SHARD_CLAIMED && state <= SHARD_HOLDING;
}

static inline bool shard_state_can_append(shard_state state) {
    return state == SHARD_WRITING || state == SHARD_HOLDING;
}

static inline bool shard_state_has_failed(shard_state state) {
    return state >= SHARD_FAILED;
}

/* Moves a healthy shard to another healthy state. Does nothing to one that has just failed. */
static inline void writer_status_move(writer_status *status, shard_state to) {
    shard_state state = status->state;
    while (shard_state_is_healthy(state) &&
           !atomic_compare_exchange_weak(&status->state, &state, to))
        continue;
}

/* Moves a claimed shard to a state along the bottom, unless it has a later one already. */
static inline void writer_status_end(writer_status *status, shard_state to) {
    shard_state state = status->state;
    while (state != SHARD_UNCLAIMED && state < to &&
           !atomic_compare_exchange_weak(&status->state, &state, to))
        continue;
}

#endif
