/* One pass of clean-up. gc_run.h has the rules. */
#include "gc/gc.h"

#include "base/interrupt.h"
#include "commit/transaction.h"
#include "gc/gc_lock.h"
#include "gc/gc_run.h"
#include "lance/manifest_file.h"
#include "lance/publish.h"

#define COLLECT_NS (20 * NS_PER_SECOND)
#define REMOTE_COLLECT_NS (120 * NS_PER_SECOND)
#define IDLE_COLLECT_NS (3600 * NS_PER_SECOND)

void collector_init(collector *gc, committer *cm) {
    gc->res = cm->res;
    gc->committer = cm;
    gc->collected_ns = steady_now(cm->res);
    mutex_init(&gc->lock.inner);
}

upw_status gc_snapshot(gc_run *g, const snapshot **out, upw_error *err) {
    if (!g->snapshot) TRY(follower_latest(g->committer->follower, &g->snapshot, err));
    *out = g->snapshot;
    return UPW_OK;
}

/* G1 for the base table. The version hint matters because versions that stay out of turn hide the
 * gap after them from manifest_probe. */
upw_status gc_prepare(gc_run *g, upw_error *err) {
    if (g->latest_synced || g->params->dry_run) return UPW_OK;
    uint64_t hint;
    TRY(manifest_sync(g->store, g->latest, err));
    TRY(hint_read(g->store, VERSION_HINT_PATH, &hint, err));
    if (hint < g->latest->version) hint_write(g->store, VERSION_HINT_PATH, g->latest->version);
    g->latest_synced = true;
    return UPW_OK;
}

upw_status gc_remove_file(gc_run *g, const char *path, uint64_t size, const char *kind,
                          upw_error *err) {
    const gc_params *r = g->params;
    TRY(interrupt_check(err));
    TRY(gc_prepare(g, err));
    if (!r->dry_run) TRY(store_remove(g->store, path, err));
    return r->report ? r->report(r->context, path, kind, size, err) : UPW_OK;
}

/* The length of a path bounds the recursion. */
upw_status gc_remove(gc_run *g, const char *directory, const store_entry *entry, const char *kind,
                     upw_error *err) {
    store_path path = store_join(directory, "%s", entry->name);
    if (!entry->is_directory) return gc_remove_file(g, path.text, entry->size, kind, err);
    store_listing inside;
    upw_status rc = store_list(g->store, path.text, LIST_DETAILS, &inside, err);
    for (size_t i = 0; rc == UPW_OK && i < inside.count; i++)
        rc = gc_remove(g, path.text, &inside.at[i], kind, err);
    store_listing_free(&inside);
    return rc != UPW_OK || g->params->dry_run ? rc : store_remove(g->store, path.text, err);
}

static upw_status commit_barrier(gc_run *g, upw_error *err) {
    transaction tx = {g->committer, COMMIT_WITHOUT_MEMTABLES | COMMIT_IN_SCOPE | COMMIT_UPKEEP};
    upw_status rc = UPW_OK;
    while (transaction_next(&tx, &rc, err)) tx.change.kind = CHANGE_BARRIER;
    return error_as_not_done(rc, err);
}

static upw_status load_latest(gc_run *g, upw_error *err) {
    manifest_unref(g->latest);
    manifest_unref(g->horizon);
    snapshot_unref(g->snapshot);
    g->latest = g->horizon = NULL;
    g->snapshot = NULL;
    g->latest_synced = g->stamp_read = false;
    TRY(manifest_load_latest(g->store, "", &g->latest, err));
    if (!is_decimal(manifest_config(g->latest, BARRIER_KEY), &g->barrier)) g->barrier = 0;
    return manifest_check_writable(g->latest, err);
}

/* G5. A full disk takes no commit, from LanceDB either, so there the barrier comes last and `*owed`
 * is set. */
static upw_status pass_barrier(gc_run *g, bool *owed, bool *progressed, upw_error *err) {
    if (g->params->dry_run) return gc_report_barrier(g, err);
    upw_status rc = commit_barrier(g, err);
    if (rc != UPW_OK && rc != UPW_IO) return rc;
    TRY(load_latest(g, err));
    if ((*owed = rc != UPW_OK)) g->barrier = UINT64_MAX;
    bool further;
    TRY(gc_versions(g, &further, err));
    *progressed |= further;
    return UPW_OK;
}

static upw_status collect(collector *gc, const gc_params *params, upw_error *err) {
    gc_run g = {gc->committer, gc->res->store, params, wall_now(gc->res)};
    bool progressed, owes_barrier = false;
    upw_status rc;
    CHECK(load_latest(&g, err));
    CHECK(stray_survey_take(g.store, g.latest, &g.strays, err));
    CHECK(gc_versions(&g, &progressed, err));
    if (g.wants_barrier) CHECK(pass_barrier(&g, &owes_barrier, &progressed, err));
    if (progressed || params->thorough) CHECK(gc_files(&g, err));
    CHECK(gc_shards(&g, err));
    if (owes_barrier) rc = commit_barrier(&g, err);
done:
    stray_survey_free(&g.strays);
    mem_free(g.released.at);
    mem_free(g.removed_versions.at);
    snapshot_unref(g.snapshot);
    manifest_unref(g.horizon);
    manifest_unref(g.latest);
    return rc;
}

gc_params gc_default_params(const resources *res) {
    const upw_open_options *o = &res->options;
    int64_t history_seconds = MIN(MAX(o->history_seconds, 0), INT32_MAX);
    return (gc_params){MAX(o->retention_seconds, 0) * NS_PER_SECOND,
                       history_seconds * NS_PER_SECOND};
}

upw_status gc_collect(collector *gc, const gc_params *params, upw_error *err) {
    if (params->dry_run) return collect(gc, params, err);
    uint64_t lock;
    TRY(collector_begin(gc, params->thorough, &lock, err));
    upw_status rc = collect(gc, params, err);
    collector_end(gc, lock);
    return rc;
}

/* Requests are paid for, so a remote table is left alone once a pass has come after all that its
 * last commit and flush made obsolete had expired. */
static int64_t interval_ns(const collector *gc, int64_t now) {
    const resources *res = gc->res;
    if (!store_is_remote(res->store)) return COLLECT_NS;
    snapshot *s = current_get(gc->committer->current);
    int64_t committed_ns = MAX(s->catalog->manifest->timestamp_ns, 0);
    snapshot_unref(s);
    if (time_is_ahead(committed_ns, wall_now(res))) committed_ns = 0;
    int64_t idle_ns = MIN(wall_now(res) - committed_ns, now - gc->committer->shards->frozen_ns);
    bool is_quiet =
        (idle_ns - (now - gc->collected_ns)) / NS_PER_SECOND > res->options.retention_seconds;
    return is_quiet ? IDLE_COLLECT_NS : REMOTE_COLLECT_NS;
}

bool gc_is_due(const collector *gc) {
    int64_t now = steady_now(gc->res);
    return now - gc->collected_ns >= interval_ns(gc, now);
}

upw_status gc_collect_as_usual(collector *gc, bool is_left_to_another, upw_error *err) {
    int64_t started_ns = steady_now(gc->res);
    gc->has_run = true;
    gc_params usual = gc_default_params(gc->res);
    upw_status rc = is_left_to_another ? UPW_OK : gc_collect(gc, &usual, err);
    if (rc != UPW_BUSY) TRY(rc);
    gc->collected_ns = started_ns;
    return UPW_OK;
}
