/* Fencing: making sure that a shard's old writer can log nothing more, even if it is still running.
 *
 * Say that A writes a shard at epoch 4, and has logged entries up to 20. B takes it over:
 *
 *   1. B publishes a shard manifest with epoch 5.                    wal_raise_epoch
 *   2. B reads the log to its end, and puts an entry without rows,   wal_fence_old_writer
 *      a *sentinel*, at position 21. If A gets an entry there
 *      first, B reads that one too and tries 22.
 *   3. B checks that the latest manifest still has epoch 5.          wal_confirm_epoch
 *
 * A then finds out in whichever of these ways comes first:
 *
 *   - It logs a write, and position 21 is taken (wal_writer_put, from shard/group_commit.c).
 *   - It flushes, and the manifest has another epoch (wal_load_own_manifest, from shard/flush.c).
 *   - Any call's regular look at the manifest shows that epoch (check_own_shards, in
 *     follow/refresh.c).
 *   - It loads a base version into which B has compacted (check_dropped_shards, there too).
 *
 * Each moves the shard to SHARD_FENCED (snapshot/shard_state.h), and A's writes give UPW_FENCED.
 * If no-wait writes were still queued, it moves on to SHARD_LOST_WRITES.
 * If A was itself still claiming the shard, only that write fails, and the next claims anew.
 *
 * C1. Sentinels are never removed, so A finds position 21 taken however long it has slept.
 * C2. Step 3 is for a B that slept between 1 and 2. A third writer may have come, flushed and
 *     cleaned up meanwhile, so that B's sentinel went into a hole which nobody reads.
 * C3. After a power loss, B first moves a torn tail (reader.h) out of the log, and uses its
 *     positions again. A removal cannot be fenced, so that is done under a lock which even a
 *     takeover waits for. Stores without locks tear nothing. */
#ifndef UPW_WAL_FENCE_H
#define UPW_WAL_FENCE_H

#include "wal/reader.h"
#include "wal/writer.h"

/* Step 1. Sets the writer's address and epoch. `*manifest_version` is the one that it published. */
STATUS wal_raise_epoch(wal_writer *w, shard_address address, uint64_t *manifest_version,
                       upw_error *err);
/* Step 2, given how far the log has been read. UPW_EXISTS if it must be read further. */
STATUS wal_fence_old_writer(wal_writer *w, const wal_progress *tail, bool sync, upw_error *err);
/* Step 3. UPW_FENCED unless the latest manifest has the writer's epoch. */
STATUS wal_confirm_epoch(const wal_writer *w, upw_error *err);
/* The same, and gives that manifest. */
STATUS wal_load_own_manifest(const wal_writer *w, shard_manifest *out, upw_error *err);

/* UPW_FENCED, with what the caller can do about it. */
STATUS wal_fail_fenced(lance_uuid shard_id, upw_error *err);

#endif
