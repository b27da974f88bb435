/* Making the next snapshot. A draft is a snapshot that only its maker holds. */
#ifndef UPW_SNAPSHOT_DRAFT_H
#define UPW_SNAPSHOT_DRAFT_H

#include "snapshot/snapshot.h"

/* Takes its own reference to the catalog. */
STATUS draft_new(const catalog *c, snapshot **out, upw_error *err);
STATUS draft_copy(const snapshot *from, snapshot **out, upw_error *err);

/* Call it after changing the catalog. */
STATUS draft_map_shards(snapshot *d, upw_error *err);
/* Adds, as not loaded, those that it lacks. */
STATUS draft_add_shards(snapshot *d, const shard_address *shards, size_t count, upw_error *err);
/* Its index, or NO_SHARD. */
uint32_t snapshot_shard(const snapshot *s, lance_uuid id);
/* For a table that is sharded by bucket. */
lance_uuid snapshot_bucket_id(const snapshot *s, uint32_t bucket);

/* Replaces `count` views from `first`, all of one shard or with NO_SHARD all of the base table, by
 * `added`. It takes those over on success, and cannot fail unless the list grows. */
STATUS draft_splice(snapshot *d, uint32_t shard, uint32_t first, uint32_t count, view *added,
                    uint32_t added_count, upw_error *err);
void draft_drop_views(snapshot *d, uint32_t shard, uint32_t first, uint32_t count);

/* Forgets a shard's rows, so that they are read again. The rows that they killed stay dead. */
void draft_unload(snapshot *d, uint32_t shard_index);
/* The same for a shard whose claim has ended, so that what it has not logged will never show. */
void draft_disown(snapshot *d, uint32_t shard_index);
/* Works out the flags that sum up its shards. A snapshot of an earlier version follows none. */
void draft_finish(snapshot *d, bool follows_shards);

/* The memtable that takes the shard's writes, or NULL. */
static inline view *snapshot_active_memtable(const snapshot *s, uint32_t shard) {
    view_range r = s->shards.at[shard].views;
    view *last = r.end > r.first ? &s->views.at[r.end - 1] : NULL;
    return last && last->segment->kind == SEGMENT_MEMTABLE && !last->frozen ? last : NULL;
}

#endif
