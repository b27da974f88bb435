/* Removing versions of the base table. gc_run.h has the rules.
 *
 * Other tools' versions usually stay, and there may be thousands. So that each pass need not read
 * them again, a hint records a version up to which nothing of ours is left. */
#include "base/interrupt.h"
#include "lance/commit.h"
#include "lance/manifest_file.h"
#include "lance/publish.h"
#include "lsm/bucket_scope.h"
#include "lsm/gc_run.h"
#include "lsm/pins.h"

#define SWEPT_HINT_PATH "_upwell/swept_version.json"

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

static upw_status remove_file(gc_run *g, const char *path, uint64_t size, const char *kind,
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
    if (!entry->is_directory) return remove_file(g, path.text, entry->size, kind, err);
    store_listing inside;
    upw_status rc = store_list(g->store, path.text, LIST_DETAILS, &inside, err);
    for (size_t i = 0; rc == UPW_OK && i < inside.count; i++)
        rc = gc_remove(g, path.text, &inside.at[i], kind, err);
    store_listing_free(&inside);
    return rc != UPW_OK || g->request->dry_run ? rc : store_remove(g->store, path.text, err);
}

/* Fresh rows are reconciled through every version since the one that they were written for. */
static upw_status oldest_stamp(gc_run *g, uint64_t *out, upw_error *err) {
    if (table_is_scoped(g->table)) {
        if (!g->stamp_read) TRY(scope_oldest_stamp(g->table, &g->stamp, err));
        g->stamp_read = true;
        *out = g->stamp;
        return UPW_OK;
    }
    const snapshot *s;
    TRY(gc_snapshot(g, &s, err));
    *out = s->needs_row_order ? 0 : UINT64_MAX;
    for (size_t i = s->base_count; i < s->views.count; i++)
        if (s->views.at[i].rows) *out = MIN(*out, s->views.at[i].stamp);
    return UPW_OK;
}

typedef struct version_walk {
    number_list pinned;
    uint64_t swept;  /* For the hint. */
    bool ours_stays; /* So `swept` cannot advance further. */
} version_walk;

/* `m` has been superseded for longer than the retention. */
static upw_status retire_version(gc_run *g, version_walk *w, const manifest *m, upw_error *err) {
    bool goes =
        (m->ours || g->request->foreign_versions) && !sorted_list_has(&w->pinned, m->version);
    if (goes) {
        uint64_t stamp;
        TRY(oldest_stamp(g, &stamp, err));
        goes = m->version < stamp && !g->strays.has_rows;
    }
    g->wants_barrier |= goes && m->version >= g->barrier;
    goes &= m->version < g->barrier || g->request->dry_run;
    w->ours_stays |= m->ours && !goes;
    if (!w->ours_stays) w->swept = MAX(w->swept, m->version);
    if (!goes) return UPW_OK;
    TRY(gc_add_references(m, &g->released, err));
    TRY(VEC_PUSH(g->removed_versions, m->version, err));
    return remove_file(g, manifest_path(m).text, loaded(m)->file->size, "version", err);
}

/* Advances the horizon through the versions after `w->swept`, retiring each one that it leaves. */
static upw_status walk_versions(gc_run *g, version_walk *w, upw_error *err) {
    number_list versions;
    TRY(manifest_versions(g->store, "", &versions, err));
    upw_status rc = UPW_OK;
    manifest *m = NULL;
    uint64_t last = oldest_pinned_version(g->store);
    last = MIN(last, g->latest->version);
    for (size_t i = 0; i < versions.count && versions.at[i] <= last; i++) {
        /* A committer that slept through a clean-up may have put one of ours behind the hint. */
        if (versions.at[i] <= MIN(w->swept, g->latest->foreign_version)) continue;
        upw_error problem;
        upw_status outcome = UPW_OK;
        if (versions.at[i] == g->latest->version)
            m = manifest_ref(g->latest);
        else
            outcome = manifest_load(g->store, "", versions.at[i], &m, &problem);
        if (outcome == UPW_NOT_FOUND || outcome == UPW_CORRUPT || outcome == UPW_UNSUPPORTED)
            continue;
        if (outcome != UPW_OK) CHECK(error_copy(err, &problem));
        if (!gc_has_expired(g, m->timestamp_ns)) break;
        if (g->horizon) CHECK(retire_version(g, w, g->horizon, err));
        manifest_unref(g->horizon);
        g->horizon = m;
        m = NULL;
    }
done:
    manifest_unref(m);
    mem_free(versions.at);
    return rc;
}

/* Says whether any version has expired since the last pass. */
static upw_status gc_versions(gc_run *g, bool *progressed, upw_error *err) {
    const gc_request *r = g->request;
    version_walk w = {0};
    uint64_t hint;
    TRY(hint_read(g->store, SWEPT_HINT_PATH, &hint, err));
    if (!r->thorough && !r->foreign_versions && hint < g->latest->version) w.swept = hint;
    TRY(manifest_pinned_versions(g->store, "", &w.pinned, err));
    upw_status rc = walk_versions(g, &w, err);
    mem_free(w.pinned.at);
    TRY(rc);
    *progressed = w.swept != hint || g->removed_versions.count;
    if (r->dry_run) return UPW_OK;
    if (w.swept != hint) hint_write(g->store, SWEPT_HINT_PATH, w.swept);
    /* G2 across power loss: this syncs the directory that the versions were in. */
    return g->removed_versions.count ? manifest_sync(g->store, g->latest, err) : UPW_OK;
}

static upw_status plan_barrier(void *context, const snapshot *s, base_edit *edit, change *c,
                               bool *skip, upw_error *err) {
    (void)context, (void)s, (void)edit, (void)err;
    c->kind = CHANGE_BARRIER;
    *skip = false;
    return UPW_OK;
}

static upw_status commit_barrier(gc_run *g, upw_error *err) {
    return error_as_not_done(table_commit(g->table, COMMIT_WITHOUT_MEMTABLES | COMMIT_IN_SCOPE,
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

/* A barrier would supersede the latest version, which without a retention then goes at once. */
static upw_status rehearse_barrier(gc_run *g, upw_error *err) {
    const manifest *m = g->latest;
    number_list pinned;
    uint64_t stamp;
    TRY(oldest_stamp(g, &stamp, err));
    TRY(manifest_pinned_versions(g->store, "", &pinned, err));
    bool goes = g->request->retention_ns <= 0 && (m->ours || g->request->foreign_versions) &&
                m->version < stamp && !sorted_list_has(&pinned, m->version);
    mem_free(pinned.at);
    return goes ? remove_file(g, manifest_path(m).text, loaded(m)->file->size, "version", err)
                : UPW_OK;
}

/* G5. A full disk takes no commit, from LanceDB either, so there the barrier comes last and `*owed`
 * is set. */
static upw_status pass_barrier(gc_run *g, bool *owed, bool *progressed, upw_error *err) {
    if (g->request->dry_run) return rehearse_barrier(g, err);
    upw_status rc = commit_barrier(g, err);
    if (rc != UPW_OK && rc != UPW_IO) return rc;
    TRY(load_latest(g, err));
    if ((*owed = rc != UPW_OK)) g->barrier = UINT64_MAX;
    bool further;
    TRY(gc_versions(g, &further, err));
    *progressed |= further;
    return UPW_OK;
}

upw_status table_gc(table *t, const gc_request *request, upw_error *err) {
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
