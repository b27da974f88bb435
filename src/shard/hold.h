/* Having a shard to oneself for a while, without evicting its other writers.
 *
 * Say that A overwrites the table while B is writing it. A must checkpoint every shard and then
 * commit, with no entry of B's in between. So A *holds* each shard:
 *
 *   1. It takes the table's turn (turns.h), and keeps that until it has committed.
 *   2. It publishes a shard manifest that names it as the holder.
 *   3. It puts a sentinel at the end of the log, so that a put which B has begun fails.
 *
 * B reads the log on, and so comes to see the manifest. It then appends nothing until it has ended
 * the hold with another manifest, and has claimed the shard anew (claim.h). That much is safe: A
 * looks at the manifests once more as it commits, under claims_lock.h. B is also polite, and first
 * waits for the table's turn. If A is stopped, that lapses, and A later starts again.
 *
 * A does not end its holds itself. So they cost it nothing the next time, unless B has written. */
#ifndef UPW_SHARD_HOLD_H
#define UPW_SHARD_HOLD_H

#include "shard/shard_set.h"

static inline bool shard_is_held_by_another(const shard_set *set, const shard_view *sv) {
    return sv->sharing.holder && sv->sharing.holder != set->turns.id;
}

/* Publishes the shard's next manifest, with this handle as the holder or with none. It does nothing
 * if the epoch or the holder has changed since `s`. Otherwise it sets `*holds` to their new count.
 */
STATUS shard_set_holder(shard_writer *sh, const snapshot *s, bool is_holder, uint64_t *holds,
                        upw_error *err);

#endif
