/* Becoming one of a shard's writers, and ceasing to be. These are the arrows of the diagram in
 * snapshot/shard_state.h.
 *
 * Usually other Upwell writers have had the shard before. A claim then only reads, and joins their
 * epoch. Otherwise, or to take over, it begins an epoch and fences the last (wal/fence.h). */
#ifndef UPW_SHARD_CLAIM_H
#define UPW_SHARD_CLAIM_H

#include "shard/shard_set.h"

typedef struct claim_request {
    const catalog *catalog;
    shard_state goal; /* SHARD_CLAIMED, SHARD_WRITING or SHARD_HOLDING. */
    upw_durability durability;
    /* Taken if another's hold calls for it, or to hold, and then left for the caller to release
     * once it has written. With NULL, such a hold is ended at once. */
    turn *table_turn;
    bool gates_held; /* By the caller. */
} claim_request;

static inline bool shard_has_reached(const shard_writer *sh, shard_state goal) {
    shard_state state = shard_state_of(sh);
    return state >= goal && state <= SHARD_HOLDING;
}

/* With write_lock held. The shards are in order of index, and all are claimed together, so the cost
 * of a refresh is shared. UPW_CONFLICT if the write spec has changed. */
STATUS shards_claim(shard_set *set, shard_writer *const *shards, size_t count,
                    claim_request request, upw_error *err);
/* The same for all of the snapshot's but the retired. */
STATUS shards_claim_all(shard_set *set, const snapshot *s, claim_request request, upw_error *err);
/* For the thread that is logging, when writes that were acknowledged meet another's hold. */
STATUS shard_end_hold(shard_writer *sh, const catalog *c, upw_error *err);

/* With the gate held. Gives up the claim, and reports writes that were lost. */
STATUS shard_release(shard_writer *sh, upw_error *err);
/* With writes excluded, and no gate. Releases every shard but those that were fenced or lost
 * writes, whose writer must still hear of that. */
STATUS shards_release(shard_set *set, upw_error *err);
/* A handle that took over from a holder of the writers' lock gets it once that one lets go. */
STATUS shards_lock_after_takeover(shard_set *set, upw_error *err);
/* Lets go of the writers' lock if no shard is claimed. */
void shards_unlock_if_idle(shard_set *set);

#endif
