/* An open table's latest snapshot, and the two locks by which it is replaced.
 *
 *   change_lock    Held while the next snapshot is made, which may take I/O. A read never waits for
 *                  it for longer than a moment (follow/refresh.c).
 *   pointer_lock   Held to take a reference, to swap the pointer, or to make a write's change in
 *                  memory, which was worked out beforehand. Never held across I/O.
 *
 * Whoever holds either lock may read `snapshot`. Changing it takes both. */
#ifndef UPW_SNAPSHOT_CURRENT_H
#define UPW_SNAPSHOT_CURRENT_H

#include "snapshot/apply.h"

typedef struct current_snapshot {
    resources *res;
    checked_mutex change_lock;
    mutex pointer_lock;
    snapshot *snapshot;
    table_bloom bloom; /* Guarded by change_lock. */

    atomic_uint_fast64_t active_bytes, frozen_bytes; /* Of the memtables that this handle writes. */
    atomic_uint claimed_shards;                      /* Those in any state but SHARD_UNCLAIMED. */
} current_snapshot;

/* The first snapshot has the catalog and no rows. Call current_free whatever the outcome. */
STATUS current_init(current_snapshot *cur, resources *res, const catalog *c, upw_error *err);
void current_free(current_snapshot *cur);

/* New references to what is current. Neither looks at the store. */
snapshot *current_get(current_snapshot *cur);
catalog *current_catalog(current_snapshot *cur);

/* ---- Replacing it ---- */

/* Whoever has begun one holds change_lock, and changes `draft`. */
typedef struct snapshot_edit {
    current_snapshot *current;
    snapshot *draft;
    memory_budget *outer_budget;
} snapshot_edit;

/* After a failure there is nothing to finish. */
STATUS edit_begin(current_snapshot *cur, snapshot_edit *out, upw_error *err);
/* The same for a caller that has taken change_lock, which passes to the edit whatever the outcome.
 */
STATUS edit_begin_locked(current_snapshot *cur, snapshot_edit *out, upw_error *err);
/* Publishes the draft if `rc` is UPW_OK, and otherwise drops it. Gives `rc`. */
upw_status edit_finish(snapshot_edit *edit, upw_status rc, upw_error *err);

/* ---- Changing one shard, with change_lock held ----
 *
 * Readers hold a snapshot only while they run, so these can usually change it where it is. They
 * then cost the same however many shards there are. */

/* Whoever has begun one holds pointer_lock, so it must do no I/O. It may change `draft` in that
 * shard only, and must not unload it. */
typedef struct shard_edit {
    current_snapshot *current;
    uint32_t shard_index;
    snapshot *draft, *replaced;
    shard_view *shard;
    uint64_t active_bytes, frozen_bytes; /* The shard's, beforehand. */
} shard_edit;

/* After a failure there is nothing to finish. */
STATUS shard_edit_begin(current_snapshot *cur, uint32_t shard_index, shard_edit *out,
                        upw_error *err);
void shard_edit_finish(shard_edit *edit);

/* What the shard's log has of the memtable. */
typedef struct log_mark {
    const wal_progress *log; /* NULL leaves it as it is. */
    uint32_t unlogged_rows, hidden_rows;
} log_mark;

/* Adds rows to a shard's memtable. After a failure the shard must be loaded anew. */
STATUS current_append(current_snapshot *cur, uint32_t shard_index, arriving_rows rows,
                      uint64_t stamp, log_mark mark, upw_error *err);
STATUS current_set_log_mark(current_snapshot *cur, uint32_t shard_index, log_mark mark,
                            upw_error *err);

#endif
