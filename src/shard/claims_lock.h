/* Keeping new writers out while a commit that needs every shard is published.
 *
 * Say that A unsets the write spec. It holds every shard (hold.h) and checkpoints. But B may end a
 * hold, or make a shard that did not exist, and log rows that the new version would ignore. So:
 *
 *   A takes this lock, checks that it still holds every shard, commits, and lets go.
 *   B publishes its shard's manifest, waits until the lock is free, and then reads the base table.
 *
 * Either A sees B's manifest and starts again, or B sees A's commit.
 *
 * The lock is an object that names the base version on which A is about to commit, and it lapses
 * with that version. B cannot tell whether A is slow or dead, and need not. After a wait it commits
 * an empty version itself, and A's commit, should it come, then loses. */
#ifndef UPW_SHARD_CLAIMS_LOCK_H
#define UPW_SHARD_CLAIMS_LOCK_H

#include "segment/resources.h"

typedef struct claims_lock {
    store_path object;
} claims_lock;

/* For A, which is about to commit on that version. Its own handle's claims are kept out by
 * write_lock. */
STATUS claims_lock_take(resources *res, uint64_t version, claims_lock *out, upw_error *err);
/* `outcome` is the commit's. While that may still land, the object stays. */
void claims_lock_release(resources *res, const claims_lock *lock, upw_status outcome);
/* For B. Returns once no commit that held the lock can still be published. */
STATUS claims_lock_wait_out(resources *res, upw_error *err);

#endif
