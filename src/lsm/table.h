/* An open table: what the layers above ask of the LSM. Every call is thread-safe. */
#ifndef UPW_LSM_TABLE_H
#define UPW_LSM_TABLE_H

#include "lance/commit.h"
#include "lsm/reconcile.h"
#include "lsm/snapshot.h"

typedef struct upw_table table;

/* Takes its own reference to the store; `e` must outlive the table. `options` is complete. */
STATUS table_open(store *st, env *e, const upw_open_options *options, table **out, upw_error *err);
/* The same, but stray rows (stray.h) are no error. */
STATUS table_open_to_rescue(store *st, env *e, const upw_open_options *options, table **out,
                            upw_error *err);
/* Checks the options and fills in their defaults, as opening does. */
STATUS table_settle_options(upw_open_options *o, upw_error *err);
/* Closes the writers, and frees the table whatever the outcome. */
upw_status table_close(table *t, upw_error *err);

store *table_store(const table *t);
env *table_env(const table *t);
/* For work whose memory grows with the table. table_commit enters it by itself. */
memory_budget *table_budget(const table *t);
#define DEFAULT_MEMORY_BYTES (UINT64_C(512) << 20)
/* A new one, as a handle with these options would have. */
STATUS budget_for_table(const store *st, const upw_open_options *o, memory_budget **out,
                        upw_error *err);
/* With the defaults filled in. */
const upw_open_options *table_options(const table *t);
/* UPW_CLOSED in a forked child, and UPW_INVALID for a write to a read-only handle. */
STATUS table_check_usable(const table *t, bool for_writing, upw_error *err);
void table_log(const table *t, upw_log_level level, const char *format, ...) PRINTF(3, 4);

/* The snapshot for a read, as fresh as read_consistency_ms asks. */
STATUS table_snapshot(table *t, snapshot **out, upw_error *err);
/* The same, having looked at the store just now. */
STATUS table_snapshot_latest(table *t, snapshot **out, upw_error *err);
/* The catalog for a write. It looks for a new base version, but follows no WAL. */
STATUS table_catalog(table *t, catalog **out, upw_error *err);
/* The same, but it may be as old as read_consistency_ms allows. */
STATUS table_catalog_to_read(table *t, catalog **out, upw_error *err);

/* ---- The LSM path ---- */

/* Some rows of a checked batch, which has all the columns of a catalog. Zeroed is empty. */
typedef struct row_list {
    const array *batch;
    const uint32_t *rows; /* NULL: all of them. */
    size_t count;
    bool owned; /* The batch shares no memory with a caller or a file, so it need not be copied. */
} row_list;

static inline row_list row_list_of(const array *batch) {
    return (row_list){batch, .count = batch ? batch->length : 0};
}

/* The deletions come first. Only their keys count, and their other columns should be null. */
typedef struct row_changes {
    const catalog *catalog;
    row_list deletions, upserts;
} row_changes;

typedef struct commit_options {
    upw_durability durability;
    bool no_wait;
    struct write_tally *tally; /* May be NULL. See tally.h. */
} commit_options;

/* Routes the rows, claims their shards, and commits. UPW_CONFLICT, with nothing written, if the
 * write spec is no longer that of the changes' catalog. */
STATUS table_write(table *t, const row_changes *changes, commit_options options, uint64_t *ticket,
                   upw_error *err);

/* Works out a write from the rows as they are. What it puts in `out` stays the resolver's, and
 * `out->catalog` is the snapshot's. */
typedef upw_status write_resolver(void *context, const snapshot *s, row_changes *out,
                                  upw_error *err);
/* Holds off other writes to the shards that the upserts of `scope` route to (all, if it is NULL or
 * cannot be routed), calls `resolve` once with a snapshot that has every earlier write, and
 * commits. UPW_CONFLICT, with nothing written, if the rows go to a shard that was not held: call it
 * again. */
STATUS table_write_resolved(table *t, const row_changes *scope, write_resolver *resolve,
                            void *context, commit_options options, uint64_t *ticket,
                            upw_error *err);
/* The most bytes that one write can add to the memtables within the memory budget. */
uint64_t table_log_room(const table *t);

STATUS table_wait(table *t, uint64_t ticket, upw_error *err);
STATUS table_open_writers(table *t, upw_error *err);
STATUS table_close_writers(table *t, upw_error *err);

/* ---- The base table ---- */

/* Files being written for one commit. They are removed unless it is published. */
typedef struct base_edit base_edit;

/* Adds rows of the snapshot's schema as new fragments. */
STATUS base_edit_append(base_edit *e, const array *rows, upw_error *err);
/* From now on, of appended rows with the same key only the last stays. */
void base_edit_keep_last_of_each_key(base_edit *e);
/* Leaves the new fragments' vector, text and scalar indexes to be built after the commit, as those
 * of logged rows are. For a commit that holds off the table's writes. */
void base_edit_defer_indexes(base_edit *e);
/* Deletes a row of a base view. */
STATUS base_edit_delete(base_edit *e, uint32_t view_index, uint32_t row, upw_error *err);
/* A new path in data/, for a file that the caller writes with PUT_SYNC. */
STATUS base_edit_new_file(base_edit *e, store_path *out, upw_error *err);

/* Describes a commit against `s`. It fills in `c`, whose `added`, `updated` and `removed` are taken
 * from the edit if rows were appended or deleted, or sets `*skip` to commit nothing. What `c`
 * points to must last until the next call or until table_commit returns. */
typedef upw_status commit_planner(void *context, const snapshot *s, base_edit *edit, change *c,
                                  bool *skip, upw_error *err);

enum {
    /* Claim every shard, hold off writes and checkpoint first, so that the snapshot has no fresh
     * rows and none can hide the commit. Nothing to do without a write spec. */
    COMMIT_EXCLUSIVE = 1,
    /* The planner's snapshot has no memtables, so long work does not keep them in memory. The rows
     * that they killed are still dead in it. */
    COMMIT_WITHOUT_MEMTABLES = 2,
    /* It only adds and deletes rows through the edit, so a handle with a scope may make it. */
    COMMIT_IN_SCOPE = 4,
    /* No user asked for the version, so clean-up need not keep it as history. */
    COMMIT_UPKEEP = 8,
    /* With COMMIT_EXCLUSIVE: other writers lend their shards, and go on afterwards (lending.h). */
    COMMIT_BORROWS = 16,
};

/* Plans against the latest version and commits, again and again while other commits win the race.
 * On return this handle's snapshots show it. `version` may be NULL; after a skip it gets the
 * current. */
STATUS table_commit(table *t, unsigned flags, commit_planner *plan, void *context,
                    uint64_t *version, upw_error *err);

/* The plan for reading a source under that catalog. */
STATUS table_plan(table *t, const catalog *c, const row_source *source, read_plan *out,
                  upw_error *err);

/* ---- Maintenance ---- */

STATUS table_flush(table *t, upw_error *err);
STATUS table_compact(table *t, upw_error *err);
/* Merges fragments by size tier. With `eager` it merges whatever gains, not only what is due. */
STATUS table_merge_fragments(table *t, bool eager, upw_error *err);
/* Builds what the indexes lack of the rows so far, on the caller's thread. */
STATUS table_finish_indexes(table *t, upw_error *err);
/* Everything that is due, on the caller's thread. */
STATUS table_maintain(table *t, upw_error *err);

/* Between a call with true and one with false, the background starts no index build. A caller that
 * builds an index itself can then report on all of it, and stop it. */
void table_hold_indexer(table *t, bool hold);

/* Takes generations up to `through` out of a shard's manifest, durably. It needs no claim, and is
 * safe beside the shard's writer. `leave_mark` is for `removed_through`, and otherwise that is
 * cleared. */
STATUS table_retire_generations(table *t, shard_address shard, uint64_t through, bool leave_mark,
                                upw_error *err);

/* Stops keeping SSTables for the strict indexes (lance/maintained.h), until LanceDB has optimised
 * them. */
STATUS table_release_strict_indexes(table *t, upw_error *err);

typedef struct table_status {
    uint64_t memory_bytes, spilled_bytes;
    bool compacting;
    upw_error background_error; /* Its code is UPW_OK unless a job is failing now. */
} table_status;

void table_get_status(table *t, table_status *out);
bool table_owns_shard(table *t, size_t position);
/* The name of the advisory lock that a shard's writer holds. */
uint64_t shard_lock_name(lance_uuid shard);

#endif
