/* An open table: one of each layer's struct. Every call is thread-safe. */
#ifndef UPW_TABLE_TABLE_H
#define UPW_TABLE_TABLE_H

#include "table/background.h"
#include "table/reported_versions.h"

typedef struct upw_table table;

struct upw_table {
    resources res;
    current_snapshot current;
    indexer indexer;
    follower follower;
    shard_set shards;
    committer committer;
    collector collector;
    background background;

    unsigned forks; /* How many forks lay behind the process that opened it. */
    reported_versions reported;
};

/* Takes its own reference to the store; `e` must outlive the table. */
STATUS table_open(store *st, env *e, const upw_open_options *options, table **out, upw_error *err);
/* The same, but stray rows (follow/stray.h) are no error. */
STATUS table_open_to_rescue(store *st, env *e, const upw_open_options *options, table **out,
                            upw_error *err);
/* Closes the writers, and frees the table whatever the outcome. */
upw_status table_close(table *t, upw_error *err);
/* UPW_CLOSED in a forked child, and UPW_INVALID for a write to a read-only handle. */
STATUS table_check_usable(const table *t, bool for_writing, upw_error *err);

static inline store *table_store(const table *t) {
    return t->res.store;
}

static inline env *table_env(const table *t) {
    return t->res.env;
}

/* With the defaults filled in. */
static inline const upw_open_options *table_options(const table *t) {
    return &t->res.options;
}

/* The snapshot for a read of those shards. follow/follower.h has other kinds. */
STATUS table_snapshot_of(table *t, shard_choice shards, snapshot **out, upw_error *err);

/* Fetches what a read is about to need, as far as a snapshot that may be out of date tells. */
typedef upw_status read_warmer(const void *context, const snapshot *s, upw_error *err);

/* The same. While a remote store is being asked whether anything has changed, which it usually has
 * not, `warm` runs on the current snapshot. Of its failures only UPW_IO counts. */
STATUS table_snapshot_warming(table *t, shard_choice shards, read_warmer *warm, const void *context,
                              snapshot **out, upw_error *err);

static inline STATUS table_snapshot(table *t, snapshot **out, upw_error *err) {
    return table_snapshot_of(t, (shard_choice){0}, out, err);
}

/* The catalog for a write. */
static inline STATUS table_catalog(table *t, catalog **out, upw_error *err) {
    return follower_catalog(&t->follower, out, err);
}

typedef struct table_status {
    uint64_t memory_bytes, spilled_bytes;
    bool compacting;
    upw_error background_error; /* Its code is UPW_OK unless a job is failing now. */
} table_status;

void table_get_status(table *t, table_status *out);

/* Slow, for tests and the simulator: UPW_CORRUPT unless the snapshot that a read would get, and its
 * indexes, are intact. */
STATUS table_check(table *t, upw_error *err);

#endif
