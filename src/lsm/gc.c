/* One pass of clean-up. gc_run.h has the rules. */
#include "base/interrupt.h"
#include "lance/commit.h"
#include "lance/manifest_file.h"
#include "lance/publish.h"
#include "lsm/gc_lock.h"
#include "lsm/gc_run.h"

upw_status gc_snapshot(gc_run *g, const snapshot **out, upw_error *err) {
    if (!g->snapshot) TRY(table_snapshot_latest(g->table, &g->snapshot, err));
    *out = g->snapshot;
    return UPW_OK;
}

bool sorted_list_has(const number_list *list, uint64_t number) {
    size_t at = sorted_position(list->at, list->count, number);
    return at < list->count && list->at[at] == number;
}

/* G1 for the base table. The version hint matters because versions that stay out of turn hide the
 * gap after them from manifest_probe. */
upw_status gc_prepare(gc_run *g, upw_error *err) {
    if (g->latest_synced || g->request->dry_run) return UPW_OK;
    uint64_t hint;
    TRY(manifest_sync(g->store, g->latest, err));
    TRY(hint_read(g->store, VERSION_HINT_PATH, &hint, err));
    if (hint < g->latest->version) hint_write(g->store, VERSION_HINT_PATH, g->latest->version);
    g->latest_synced = true;
    return UPW_OK;
}

upw_status gc_remove_file(gc_run *g, const char *path, uint64_t size, const char *kind,
                          upw_error *err) {
    const gc_request *r = g->request;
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
    return rc != UPW_OK || g->request->dry_run ? rc : store_remove(g->store, path.text, err);
}

static upw_status plan_barrier(void *context, const snapshot *s, base_edit *edit, change *c,
                               bool *skip, upw_error *err) {
    (void)context, (void)s, (void)edit, (void)err;
    c->kind = CHANGE_BARRIER;
    *skip = false;
    return UPW_OK;
}

static upw_status commit_barrier(gc_run *g, upw_error *err) {
    return error_as_not_done(
        table_commit(g->table, COMMIT_WITHOUT_MEMTABLES | COMMIT_IN_SCOPE | COMMIT_UPKEEP,
                     plan_barrier, NULL, NULL, err),
        err);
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
    if (g->request->dry_run) return gc_rehearse_barrier(g, err);
    upw_status rc = commit_barrier(g, err);
    if (rc != UPW_OK && rc != UPW_IO) return rc;
    TRY(load_latest(g, err));
    if ((*owed = rc != UPW_OK)) g->barrier = UINT64_MAX;
    bool further;
    TRY(gc_versions(g, &further, err));
    *progressed |= further;
    return UPW_OK;
}

static upw_status collect(table *t, const gc_request *request, upw_error *err) {
    env *e = table_env(t);
    gc_run g = {t, table_store(t), request, e->wall_ns(e)};
    bool progressed, owes_barrier = false;
    upw_status rc;
    CHECK(load_latest(&g, err));
    CHECK(stray_survey_take(g.store, g.latest, &g.strays, err));
    CHECK(gc_versions(&g, &progressed, err));
    if (g.wants_barrier) CHECK(pass_barrier(&g, &owes_barrier, &progressed, err));
    if (progressed || request->thorough) CHECK(gc_files(&g, err));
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

gc_request table_gc_request(const table *t) {
    const upw_open_options *o = table_options(t);
    int64_t history_seconds = MIN(MAX(o->history_seconds, 0), INT32_MAX);
    return (gc_request){MAX(o->retention_seconds, 0) * NS_PER_SECOND,
                        history_seconds * NS_PER_SECOND};
}

upw_status table_gc(table *t, const gc_request *request, upw_error *err) {
    if (request->dry_run) return collect(t, request, err);
    uint64_t lock;
    TRY(table_begin_gc(t, request->thorough, &lock, err));
    upw_status rc = collect(t, request, err);
    table_end_gc(t, lock);
    return rc;
}
