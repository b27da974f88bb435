/* Removing WAL entries whose rows are in SSTables.
 *
 * An entry may go once a durable shard manifest has `replay_after` at or beyond it. Two kinds stay
 * all the same: the sentinels that begin epochs (rule C1 of fence.h), and the newest entry, by
 * which LanceDB finds the tail. Whoever flushes removes the entries afterwards, and clean-up
 * removes what is left. On a remote store both first wait for WAL_GRACE_NS (receipt.h). */
#ifndef UPW_WAL_TRIM_H
#define UPW_WAL_TRIM_H

#include "wal/files.h"
#include "wal/writer.h"

/* Call it before a manifest moves `replay_after` to `position`. Say that a torn tail was set aside,
 * but its removal was not durable. After another power loss, a leftover just past `position` would
 * have no predecessor to show that its epoch is old. So this syncs the entry at `position`, and its
 * directory. */
STATUS wal_prepare_trim(store *st, shard_address shard, uint64_t position, upw_error *err);
/* Entries from `first` to before `end`, none of which begins an epoch. Zeroed is none. */
typedef struct wal_range {
    shard_address shard;
    uint64_t first, end;
} wal_range;

/* It is safe beside appends. A failure is ignored. */
void wal_trim(const resources *res, wal_range range);

/* The entries that may go under this manifest, whoever wrote them, and the newest position of all.
 * Free `out->at`. */
STATUS wal_find_flushed(store *st, const shard_manifest *m, wal_files *out, uint64_t *newest,
                        upw_error *err);

#endif
