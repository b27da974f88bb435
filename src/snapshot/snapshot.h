/* The whole table at one moment: a list of views (segment/segment.h). Every read runs on one. It
 * needs nothing of its table, and may outlive it.
 *
 *   views:  [ base fragments ][ shard 0: SSTables, memtables ][ shard 1: SSTables, memtables ] ...
 *
 * S1. Each key is live in at most one row, except that the base table may have held several live
 *     copies before it had a write spec. Those stay until the key is written.
 * S2. Within a shard, views go from old to new, and the base fragments are older than all. A row is
 *     dead if a later view of its shard, or a later row of its view, has its key. A later commit by
 *     another tool can overrule a fresh row, though (follow/foreign_writes.h).
 * S3. A snapshot that anyone else can see never changes.
 *
 * current.h holds a table's latest snapshot, draft.h and apply.h make the next one, and check.h
 * tests these rules. */
#ifndef UPW_SNAPSHOT_SNAPSHOT_H
#define UPW_SNAPSHOT_SNAPSHOT_H

#include "segment/keys.h"
#include "segment/row_peek.h"
#include "snapshot/shard_state.h"
#include "wal/reader.h"

typedef struct view_range {
    uint32_t first, end;
} view_range;

/* One shard, as a snapshot has it. */
typedef struct shard_view {
    lance_uuid id;
    view_range views;
    bool unrouted; /* The write spec sends no row here. */

    /* NULL unless this handle has claimed the shard. It points into the table, so only the table's
     * own calls may look through it. */
    writer_status *writer;
    uint32_t unlogged_rows; /* The memtable's last rows, whose writes did not wait for the log. */
    /* Such rows that had to be dropped, since another process's entry came first in the log. They
     * show again once they are logged, and a read waits for that. */
    uint32_t hidden_rows;

    /* How far this snapshot has read. */
    bool loaded;
    wal_progress log;
    uint64_t tail_version; /* The base version at which it last reached the log's tail. */
    uint64_t manifest_version;
    clock_pair manifest_read;
    bool manifest_is_durable;
    /* These six are as in that manifest. */
    uint64_t manifest_epoch, replay_after, next_generation, removed_through;
    shard_sharing sharing;
    unknown_field unknown;
    uint64_t dropped_through; /* The last generation to have left this view as compacted. */
    /* The last SSTable with a row that another tool has overruled. LanceDB shows that row until it
     * is compacted. */
    uint64_t overruled_generation;
} shard_view;

/* An earlier write spec leaves its shards behind for good, empty. No writer uses them, so they are
 * not claimed, and are looked at only now and then. */
static inline bool shard_is_retired(const shard_view *sv) {
    return sv->unrouted && sv->loaded && sv->views.first == sv->views.end && !sv->writer;
}

/* LanceDB or release 0.1.0 has the shard, and tells nobody when it writes. */
static inline bool shard_has_outside_writer(const shard_view *sv) {
    return sv->manifest_epoch && !sv->sharing.epoch && !shard_is_retired(sv);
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
    VEC(shard_view) shards; /* A shard keeps its index for as long as the table is open. */
    shard_map *map;
    uint64_t unchecked_rows; /* Of base fragments that are not yet recorded as repeating no key. */
    bool needs_row_order; /* Some of those repeat a key, so the versions that order them must stay.
                           */

    bool unrouted_rows; /* A shard that is `unrouted` may have some. */
    bool shards_listed; /* Since the write spec was set. */
    bool fully_loaded;  /* Every shard is loaded. Only such a snapshot is handed out. */
    bool has_outside_writers;
    bool has_stale_kills; /* Rows were dropped that the log never had, and what they killed is dead.
                           */
    uint64_t hidden_rows; /* Of all its shards. */
    /* A read brought it up to date for itself alone (follow/refresh.c), so the memtables that it
     * shares with the current snapshot may be growing meanwhile. */
    bool is_private;
} snapshot;

static inline snapshot *snapshot_ref(const snapshot *s) {
    refs_add(&((snapshot *)s)->refs);
    return (snapshot *)s;
}

static inline shard_address snapshot_address(const snapshot *s, const shard_view *sv) {
    return (shard_address){s->mem_wal, sv->id};
}

static inline bool snapshot_has_fresh_views(const snapshot *s) {
    return s->views.count > s->base_count;
}

/* The dead ones included. */
uint64_t snapshot_fresh_rows(const snapshot *s);
bool snapshot_has_repeated_keys(const snapshot *s);
bool snapshot_has_remote_files(const snapshot *s);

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
