/* Fencing: making sure that a shard's old writers can log nothing more, even if they still run.
 *
 * Upwell's writers share one *epoch*, and do not fence each other. LanceDB and release 0.1.0 know
 * nothing of that. So they fence us and we fence them, and a handle with `takeover` fences
 * everyone. Say that A writes a shard at epoch 4, and has logged entries up to 20. B takes it over:
 *
 *   1. B publishes a shard manifest with epoch 5.                    wal_raise_epoch
 *   2. B reads the log to its end, and puts an entry without rows,   wal_writer_put_sentinel
 *      a *sentinel*, at position 21. If A gets an entry there
 *      first, B reads that one too and tries 22.
 *   3. B reads the log again, and finds an entry of epoch 5 in it.   shard/claim.c
 *
 * Any Upwell writer that finds a shared epoch without its sentinel does steps 2 and 3 for it, so
 * none of them depends on B's staying alive. A finds out in whichever of these ways comes first:
 *
 *   - A refresh shows another epoch in the manifest or the log (check_claim, in follow/refresh.c).
 *     Any read leads to one, and so does a write that finds position 21 taken, or the manifest
 *     changed (shard/append.c).
 *   - It flushes, and the manifest has another epoch (wal_load_own_manifest, shard/generation.c).
 *   - It claims the shard again after a failure, with the same result (shard/claim.c).
 *
 * Each moves the shard to SHARD_FENCED (snapshot/shard_state.h), and A's writes give UPW_FENCED.
 * If writes were acknowledged without waiting and are still queued, it moves to SHARD_LOST_WRITES.
 *
 * C1. The sentinel that begins an epoch is never removed. LanceDB and 0.1.0 trust a put that
 *     succeeds, so they must find position 21 taken however long they have slept.
 * C2. Step 3 is for a B that slept between 1 and 2. A third writer may have come, flushed and
 *     cleaned up meanwhile, so that B's sentinel is a ghost (receipt.h).
 * C3. After a power loss, a writer moves a torn tail (reader.h) out of the log, and its positions
 *     are used again in a new epoch. A removal cannot be fenced, so that is done under a lock which
 *     even a takeover waits for. Stores without locks tear nothing. */
#ifndef UPW_WAL_FENCE_H
#define UPW_WAL_FENCE_H

#include "wal/writer.h"

/* Step 1, if the shard is still at the writer's epoch. Then it raises that, and sets `*raised`. */
STATUS wal_raise_epoch(wal_writer *w, bool *raised, upw_error *err);
/* C3, with the lock held since the log was read: raises the epoch, and moves the tail. */
STATUS wal_set_tail_aside(wal_writer *w, bool *raised, upw_error *err);

/* UPW_FENCED unless the latest manifest has the writer's epoch. */
STATUS wal_confirm_epoch(const wal_writer *w, upw_error *err);
/* The same for any thread, and gives that manifest. */
STATUS wal_load_own_manifest(store *st, shard_address shard, uint64_t epoch, shard_manifest *out,
                             upw_error *err);

/* UPW_FENCED, with what the caller can do about it. */
STATUS wal_fail_fenced(lance_uuid shard_id, upw_error *err);

#endif
