/* Becoming a shard's one writer, and ceasing to be. These are the arrows of the diagram in
 * snapshot/shard_state.h. Each needs the shard's gate.
 *
 * A claim takes the shard's advisory lock, which keeps a second writer waiting unless it asks to
 * take over. What makes the claim safe is the fencing that follows (wal/fence.h). */
#ifndef UPW_SHARD_CLAIM_H
#define UPW_SHARD_CLAIM_H

#include "shard/shard.h"

/* Whether the shard has a claim that writes of that catalog can use as it is. */
bool shard_is_writable(const shard_writer *sh, const catalog *c);
/* Does nothing if so. */
STATUS shard_claim(shard_writer *sh, const catalog *c, upw_durability durability, upw_error *err);
/* The same, and afterwards the current snapshot has every write to the shard. */
STATUS shard_claim_and_settle(shard_writer *sh, const catalog *c, upw_durability durability,
                              upw_error *err);
/* With nothing queued. Catches up with a claimed shard's WAL, and from then on applies its writes
 * directly. */
STATUS shard_start_applying(shard_writer *sh, upw_error *err);
/* The reverse: the shard is followed again. */
STATUS shard_stop_applying(shard_writer *sh, upw_error *err);
/* Gives up the claim, and reports writes that were lost. */
STATUS shard_release(shard_writer *sh, upw_error *err);

/* With writes excluded, and no gate. Releases every shard but those that were fenced or lost
 * writes, whose writer must still hear of that. */
STATUS shards_release(struct shard_set *set, upw_error *err);
/* A handle that took shards over gets their advisory locks once the old writers let go. This one
 * needs no gate. */
STATUS shards_lock_taken(struct shard_set *set, upw_error *err);

#endif
