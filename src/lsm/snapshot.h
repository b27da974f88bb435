/* The whole table at one moment. It needs nothing of its table, and may outlive it.
 *
 * S1. Each key is live in at most one row, except that the base table may have held several live
 *     copies before it had a write spec. Those stay until the key is written.
 * S2. Views are ordered from old to new: the base fragments, then each shard's SSTables and
 *     memtables. A row is dead if a later view of its shard, or a later row, has its key.
 *     A later commit by another tool can overrule a fresh row (foreign_writes.h).
 * S3. A snapshot that anyone else can see never changes. */
#ifndef UPW_LSM_SNAPSHOT_H
#define UPW_LSM_SNAPSHOT_H

#include "lance/shard_manifest.h"
#include "lance/unknown_fields.h"
#include "lsm/keys.h"
#include "lsm/row_peek.h"

typedef struct view_range {
    uint32_t first, end;
} view_range;

typedef struct shard_view {
    lance_uuid id;
    view_range views;
    bool unrouted; /* The write spec sends no row here. */
    /* How far this snapshot has read. */
    bool loaded;
    uint64_t manifest_version, replay_after, next_position, next_generation;
    /* The last SSTable with a row that another tool has overruled, which LanceDB shows until it is
     * compacted. */
    uint64_t overruled_generation;
    uint64_t removed_through; /* As in its manifest. */
    uint64_t dropped_through; /* The last generation to have left this view as compacted. */
    unknown_field unknown;    /* In its manifest. */
    uint64_t epoch;           /* Of the last WAL entry. */
    uint64_t synced_through;  /* The last WAL entry known to survive power loss. */
    uint64_t tail_version;    /* The base version at which it last reached the WAL's tail. */
    bool torn;                /* The WAL goes on at next_position, but with what power loss left. */
    bool written_here;        /* This handle applies its own writes, and need not follow the WAL. */
    /* A frozen memtable's generation was compacted. If a rival flushed it, that one took later rows
     * along, which then kill their own copies in the base table. */
    bool maybe_overtaken;
} shard_view;

/* An earlier write spec leaves its shards behind for good, empty. No writer uses them, so they are
 * not claimed, and are looked at only now and then. */
static inline bool shard_is_retired(const shard_view *sv) {
    return sv->unrouted && sv->loaded && sv->views.first == sv->views.end && !sv->written_here;
}

/* For finding a shard by its id or bucket; shared by snapshots with the same shards. */
typedef struct shard_map shard_map;

typedef struct snapshot {
    refcount refs;
    catalog *catalog;
    memory_budget *budget;
    uint64_t schema_since; /* The base version from which the columns have been as they are. */
    VEC(view) views;
    uint32_t base_count;
    mem_wal_directory mem_wal;
    VEC(shard_view) shards; /* A shard keeps its position for as long as the table is open. */
    shard_map *map;
    uint64_t unchecked_rows; /* Of base fragments that are not yet recorded as repeating no key. */
    bool needs_row_order; /* Some of those repeat a key, so the versions that order them must stay.
                           */

    bool unrouted_rows;    /* A shard that is `unrouted` may have some. */
    bool shards_listed;    /* Since the write spec was set. */
    bool whole;            /* Every shard is loaded. Only such a snapshot is handed out. */
    bool all_written_here; /* It has shards, and this handle writes all but the retired. */
} snapshot;

static inline snapshot *snapshot_ref(const snapshot *s) {
    refs_add(&((snapshot *)s)->refs);
    return (snapshot *)s;
}

static inline shard_address snapshot_address(const snapshot *s, const shard_view *sv) {
    return (shard_address){s->mem_wal, sv->id};
}

/* Accepts NULL. */
void snapshot_unref(const snapshot *shared);

/* The snapshot of just some tiers, as a new reference. UPW_TIERS_BASE has no shards, and only the
 * deletion files kill its rows; UPW_TIERS_FRESH has no base views. */
STATUS snapshot_of_tiers(const snapshot *s, upw_tiers tiers, snapshot **out, upw_error *err);

typedef struct found_row {
    upw_key_state state;
    uint32_t view, row; /* Of the live row or the tombstone. */
} found_row;

/* Finds the live row of each key. Of several copies in the base table it gives the last.
 * A caller that will read the row at once passes a `peek`, which may be left at that row. */
STATUS snapshot_find(const snapshot *s, const keys *k, row_peek *peek, found_row *out,
                     upw_error *err);

typedef struct key_row {
    uint32_t key, view, row;
} key_row;
typedef VEC(key_row) key_rows;

/* Appends every live row of each key, in no particular order. */
STATUS snapshot_find_all(const snapshot *s, const keys *k, key_rows *out, upw_error *err);

enum { NO_SHARD = UINT32_MAX };

/* Whether a value of the sharding column tells the only shard that can hold a row. */
bool snapshot_can_route(const snapshot *s);
/* How many of its shards are not `unrouted`. */
size_t snapshot_routed_shards(const snapshot *s);
/* The position in `shards` for each value of the sharding column, or NO_SHARD for a shard that does
 * not exist. The catalog must have a shard_column. */
STATUS snapshot_route(const snapshot *s, const array *values, uint32_t *shards, upw_error *err);

#endif
