/* Removing WAL entries whose rows are in SSTables.
 *
 * An entry may go once a durable shard manifest has `replay_after` at or beyond it. Two kinds stay
 * all the same: sentinels (rule C1 of fence.h), and the newest entry, by which LanceDB finds the
 * tail. A writer removes its own entries after each flush, and clean-up removes what is left. */
#ifndef UPW_WAL_TRIM_H
#define UPW_WAL_TRIM_H

#include "wal/files.h"
#include "wal/writer.h"

/* Call it before a manifest moves `replay_after` to `position`. Say that a torn tail was set aside,
 * but its removal was not durable. After another power loss, a leftover just past `position` would
 * have no predecessor to show that its epoch is old. So this syncs that entry and its directory. */
STATUS wal_prepare_trim(store *st, shard_address shard, uint64_t position, upw_error *err);
/* Removes the writer's own entries before `end`. It is safe beside appends. A failure is ignored.
 */
void wal_trim(wal_writer *w, shard_address shard, uint64_t end);

/* The entries that may go under this manifest, whoever wrote them, and the newest position of all.
 * Free `out->at`. */
STATUS wal_find_flushed(store *st, const shard_manifest *m, wal_files *out, uint64_t *newest,
                        upw_error *err);

#endif
