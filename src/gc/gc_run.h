/* One pass of clean-up, as its parts share it: gc_versions.c removes versions, gc_files.c what only
 * they needed, gc_shards.c WAL entries and generations, and gc_manifests.c shard manifests.
 *
 * G1. Nothing goes until what replaces it would survive power loss.
 * G2. Versions go before their files, and oldest first. But one that a user's call made or replaced
 *     is history, and outlasts later ones that only upkeep made and replaced.
 * G3. A directory is listed before the manifests that judge it are read, so a file that is
 *     published meanwhile is either not seen or seen to be needed.
 * G4. Several processes may clean up at once: a file that is already gone is no error.
 * G5. A version goes only once a later one is a barrier (BARRIER_KEY). A LanceDB handle decides
 *     from the versions since its own whether its write still holds, and Lance 13 takes a missing
 *     one to have changed nothing. Version 1 follows no handle's, and so needs none.
 * G6. Generations that go leave their mark in the shard's manifest (`removed_through`). */
#ifndef UPW_GC_GC_RUN_H
#define UPW_GC_GC_RUN_H

#include "base/sort.h"
#include "follow/stray.h"
#include "gc/gc.h"
#include "wal/files.h"

/* One shard's WAL entries that may go. */
typedef struct flushed_entries {
    shard_address shard;
    wal_files files;
    int64_t listed_ns;
    uint64_t swept_through; /* For the shard's hint, or 0. */
} flushed_entries;

typedef struct gc_run {
    committer *committer;
    store *store;
    const gc_params *params;
    int64_t now_ns;
    manifest *latest;
    bool latest_synced;
    /* The newest version that is older than the retention and no later than a pinned one, or NULL.
     * Every reader that is still protected has this one or a later one. */
    manifest *horizon;
    uint64_t barrier;   /* Versions below this one may go. */
    bool wants_barrier; /* Others would go too. */
    stray_survey strays;
    snapshot *snapshot; /* Taken when first needed. */
    bool stamp_read;
    uint64_t stamp; /* For a handle with a scope, whose snapshot lacks the other shards. */
    number_list removed_versions;
    bool removed_history;
    number_list released; /* The hashes of all that the removed versions referred to. */
    VEC(flushed_entries) flushed;
} gc_run;

static inline bool gc_has_expired(const gc_run *g, int64_t time_ns) {
    return g->params->retention_ns <= 0 || time_ns <= g->now_ns - g->params->retention_ns;
}

/* For a file that nothing can come to need. */
static inline bool gc_file_has_expired(const gc_run *g, int64_t modified_ns) {
    return gc_has_expired(g, modified_ns) || time_is_ahead(modified_ns, g->now_ns);
}

static inline bool sorted_list_has(const number_list *list, uint64_t number) {
    return sorted_u64_contains(list->at, list->count, number);
}

STATUS gc_snapshot(gc_run *g, const snapshot **out, upw_error *err);
/* Makes the latest version durable. gc_remove does so by itself. */
STATUS gc_prepare(gc_run *g, upw_error *err);
/* Removes an entry of a detailed listing, with all beneath it, and reports each file. */
STATUS gc_remove(gc_run *g, const char *directory, const store_entry *entry, const char *kind,
                 upw_error *err);
/* Adds the hash of each path that the version refers to. */
STATUS gc_add_references(const manifest *m, number_list *hashes, upw_error *err);

STATUS gc_remove_file(gc_run *g, const char *path, uint64_t size, const char *kind, upw_error *err);

/* Says whether any version has expired since the last pass. */
STATUS gc_versions(gc_run *g, bool *progressed, upw_error *err);
/* For a dry run that wants a barrier: reports what would go because of it. */
STATUS gc_report_barrier(gc_run *g, upw_error *err);
STATUS gc_files(gc_run *g, upw_error *err);
STATUS gc_shards(gc_run *g, upw_error *err);
/* `entries` is a detailed listing of the shard's directory. */
STATUS gc_shard_manifests(gc_run *g, shard_manifest *latest, const store_listing *entries,
                          upw_error *err);

#endif
