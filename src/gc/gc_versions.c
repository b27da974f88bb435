/* Removing versions of the base table. gc_run.h has the rules.
 *
 * Say that a user's call makes version 5, compactions make 6, 7 and 8, and the user's next call
 * makes 9. Then 5 is what the first call left and 8 is what the second found, so both are history.
 * 6 and 7 are transient, and go after the retention. A version is judged by the next one that
 * exists, which knows the last version that was not upkeep's (lance/manifest.h).
 *
 * History may hold tens of thousands of versions, and other tools' usually stay for good. So that a
 * pass need not read them all, it works at the two ends of the history, and a hint marks each. */
#include "base/interrupt.h"
#include "follow/bucket_scope.h"
#include "gc/gc_run.h"
#include "lance/manifest_file.h"
#include "lance/publish.h"
#include "snapshot/pins.h"

/* Up to this version nothing of ours is left. */
#define SWEPT_HINT_PATH "_upwell/swept_version.json"
/* Up to this version nothing transient is left, unless it has a tag. */
#define THINNED_HINT_PATH "_upwell/thinned_version.json"

/* Removing history takes a look at every version. So the background waits until the oldest is
 * overdue by this share of its time, and then removes all that are due. */
enum { OVERDUE_SHARE = 128 };
/* Beyond this, the files are too many to list unless a version has gone. */
enum { MANY_VERSIONS = 1024 };

/* Fresh rows are reconciled through every version since the one that they were written for. */
static upw_status oldest_stamp(gc_run *g, uint64_t *out, upw_error *err) {
    if (is_scoped(g->committer->res)) {
        if (!g->stamp_read) TRY(scope_oldest_stamp(g->committer->follower, &g->stamp, err));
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
    number_list versions, pinned;
    uint64_t swept, thinned;          /* For the hints. */
    bool ours_stays, transient_stays; /* So they cannot advance further. */
    bool history_stays;               /* One version of it is too young, and so are all later. */
    bool lacks_marker;
    size_t witness;                     /* For made_by: a place in `versions`, */
    int64_t witness_ns, witness_run_ns; /* that version's time and `upkeep_since_ns`, */
    uint64_t witness_user_version;      /* and its `user_version`. */
} version_walk;

/* `*out` is NULL if the version is gone or cannot be read. */
static upw_status load_version(const gc_run *g, uint64_t version, manifest **out, upw_error *err) {
    TRY(interrupt_check(err));
    *out = version == g->latest->version ? manifest_ref(g->latest) : NULL;
    upw_error problem;
    upw_status rc = *out ? UPW_OK : manifest_load(g->store, "", version, out, &problem);
    if (rc == UPW_OK || rc == UPW_NOT_FOUND || rc == UPW_CORRUPT || rc == UPW_UNSUPPORTED)
        return UPW_OK;
    return error_copy(err, &problem);
}

/* A time by which `m`, which is at that place in the list, had been made. If its own lies ahead,
 * the first later version with a credible time is the witness. */
static upw_status made_by(const gc_run *g, version_walk *w, size_t place, const manifest *m,
                          int64_t *out, upw_error *err) {
    *out = m->timestamp_ns;
    if (!time_is_ahead(*out, g->now_ns)) return UPW_OK;
    if (w->witness <= place) {
        w->witness_ns = INT64_MAX;
        for (w->witness = place + 1; w->witness < w->versions.count; w->witness++) {
            manifest *later;
            TRY(load_version(g, w->versions.at[w->witness], &later, err));
            bool credible = later && !time_is_ahead(later->timestamp_ns, g->now_ns);
            if (credible) {
                w->witness_ns = later->timestamp_ns;
                w->witness_run_ns = manifest_is_upkeep(later) ? later->upkeep_since_ns : INT64_MAX;
                w->witness_user_version = later->user_version;
            }
            manifest_unref(later);
            if (credible) break;
        }
    }
    *out = w->witness_user_version >= m->version ? MIN(w->witness_ns, w->witness_run_ns)
                                                 : w->witness_ns;
    return UPW_OK;
}

/* When `m` was superseded. `next` is the first version after it that exists, and dates from
 * `next_ns`. A clock that was behind cannot make that earlier than `m` itself. */
static int64_t superseded_at(const gc_run *g, const manifest *m, const manifest *next,
                             int64_t next_ns) {
    int64_t time_ns = manifest_is_upkeep(next) ? MIN(next_ns, next->upkeep_since_ns) : next_ns;
    return time_is_ahead(m->timestamp_ns, g->now_ns) ? time_ns : MAX(time_ns, m->timestamp_ns);
}

static bool history_has_expired(const gc_run *g, int64_t superseded_ns, bool may_go) {
    const gc_params *r = g->params;
    if (r->history_ns <= r->retention_ns) return true;
    bool waits = may_go && !r->thorough && !g->removed_history;
    return superseded_ns <= g->now_ns - r->history_ns - (waits ? r->history_ns / OVERDUE_SHARE : 0);
}

/* Before a version goes from behind one that stays (lance/manifest.h). If the marker cannot be put,
 * no more versions go, unless an attempt at a barrier then shows that the disk is full. */
static upw_status mark_gap(gc_run *g, version_walk *w, uint64_t version, bool *may_go,
                           upw_error *err) {
    bool opens_gap = sorted_list_has(&w->versions, version - 1) &&
                     last_number(&g->removed_versions) != version - 1;
    if (opens_gap && !g->params->dry_run && !w->lacks_marker) {
        upw_status rc =
            store_put(g->store, manifest_gap_path(version - 1).text, NULL, 0, PUT_SYNC, err);
        if (rc != UPW_OK && rc != UPW_IO && rc != UPW_OUTCOME_UNKNOWN) return rc;
        w->lacks_marker = rc != UPW_OK && g->barrier != UINT64_MAX;
        g->wants_barrier |= w->lacks_marker;
    }
    *may_go = !w->lacks_marker;
    return UPW_OK;
}

/* Once the removals are durable, the markers of versions that are gone can go. */
static upw_status remove_markers(gc_run *g, const version_walk *w, upw_error *err) {
    store_listing markers;
    upw_status rc = store_list(g->store, GAPS_DIRECTORY, 0, &markers, err);
    for (size_t i = 0; rc == UPW_OK && i < markers.count; i++) {
        uint64_t version;
        if (is_decimal(markers.at[i].name, &version) && version < last_number(&w->versions) &&
            (!sorted_list_has(&w->versions, version) ||
             sorted_list_has(&g->removed_versions, version)))
            rc = store_remove(g->store, manifest_gap_path(version).text, err);
    }
    store_listing_free(&markers);
    return rc;
}

/* `m` has been superseded for longer than the retention. */
static upw_status expire_version(gc_run *g, version_walk *w, const manifest *m,
                                 const manifest *next, int64_t next_ns, upw_error *err) {
    /* What a call found goes before what that call made. So upkeep's version before a gap is none
     * of history's, but a late committer's that was never withdrawn. */
    bool is_orphan = manifest_is_upkeep(m) && !sorted_list_has(&w->versions, m->version + 1);
    bool transient = m->ours && (next->user_version < m->version || is_orphan);
    bool due = (m->ours || g->params->foreign_versions) && !sorted_list_has(&w->pinned, m->version);
    if (!transient) {
        w->history_stays |= !history_has_expired(g, superseded_at(g, m, next, next_ns), due);
        due &= !w->history_stays;
    }
    bool goes = due;
    if (goes) {
        uint64_t stamp;
        TRY(oldest_stamp(g, &stamp, err));
        goes = m->version < stamp && !g->strays.has_rows;
    }
    bool lacks_barrier = m->version >= g->barrier && m->version > 1;
    g->wants_barrier |= goes && lacks_barrier;
    goes &= !lacks_barrier || g->params->dry_run;
    if (goes) TRY(mark_gap(g, w, m->version, &goes, err));
    w->ours_stays |= m->ours && !goes;
    w->transient_stays |= transient && due && !goes;
    if (!w->ours_stays && !w->history_stays) w->swept = MAX(w->swept, m->version);
    if (!w->transient_stays) w->thinned = MAX(w->thinned, m->version);
    if (!goes) return UPW_OK;
    g->removed_history |= !transient;
    TRY(gc_add_references(m, &g->released, err));
    TRY(VEC_PUSH(g->removed_versions, m->version, err));
    return gc_remove_file(g, manifest_path(m).text, loaded(m)->file->size, "version", err);
}

/* Advances the horizon through the versions, expiring each one that it leaves. */
static upw_status walk_versions(gc_run *g, version_walk *w, upw_error *err) {
    upw_status rc = UPW_OK;
    manifest *m = NULL;
    uint64_t last = oldest_pinned_version(g->store), thinned = w->thinned;
    last = MIN(last, g->latest->version);
    for (size_t i = 0; i < w->versions.count && w->versions.at[i] <= last; i++) {
        uint64_t version = w->versions.at[i];
        /* A committer that slept through a clean-up may have put one of ours behind the hint. */
        if (version <= MIN(w->swept, g->latest->foreign_version)) continue;
        if (w->history_stays && version <= thinned) {
            manifest_unref(g->horizon);
            g->horizon = NULL;
            continue;
        }
        int64_t made_ns;
        CHECK(load_version(g, version, &m, err));
        if (!m) continue;
        CHECK(made_by(g, w, i, m, &made_ns, err));
        if (!gc_has_expired(g, made_ns)) break;
        if (g->horizon) CHECK(expire_version(g, w, g->horizon, m, made_ns, err));
        manifest_unref(g->horizon);
        g->horizon = m;
        m = NULL;
    }
done:
    manifest_unref(m);
    return rc;
}

upw_status gc_versions(gc_run *g, bool *progressed, upw_error *err) {
    const gc_params *r = g->params;
    version_walk w = {0};
    uint64_t swept, thinned;
    TRY(hint_read(g->store, SWEPT_HINT_PATH, &swept, err));
    TRY(hint_read(g->store, THINNED_HINT_PATH, &thinned, err));
    if (!r->thorough && !r->foreign_versions) {
        w.swept = swept < g->latest->version ? swept : 0;
        w.thinned = thinned < g->latest->version ? thinned : 0;
    }
    upw_status rc;
    CHECK(manifest_pinned_versions(g->store, "", &w.pinned, err));
    CHECK(manifest_versions(g->store, "", &w.versions, err));
    CHECK(walk_versions(g, &w, err));
    g->removed_versions.count = sort_distinct(g->removed_versions.at, g->removed_versions.count);
    *progressed = g->removed_versions.count ||
                  (w.versions.count < MANY_VERSIONS && (w.swept != swept || w.thinned != thinned));
    if (r->dry_run) goto done;
    if (w.swept != swept) hint_write(g->store, SWEPT_HINT_PATH, w.swept);
    if (w.thinned != thinned) hint_write(g->store, THINNED_HINT_PATH, w.thinned);
    if (!g->removed_versions.count) goto done;
    /* G2 across power loss: this syncs the directory that the versions were in. */
    CHECK(manifest_sync(g->store, g->latest, err));
    if (g->removed_history || r->thorough) rc = remove_markers(g, &w, err);
done:
    mem_free(w.versions.at);
    mem_free(w.pinned.at);
    return rc;
}

/* A barrier would supersede the latest version, which without a retention then goes at once. */
upw_status gc_report_barrier(gc_run *g, upw_error *err) {
    const gc_params *r = g->params;
    const manifest *m = g->latest;
    number_list pinned;
    uint64_t stamp;
    TRY(oldest_stamp(g, &stamp, err));
    TRY(manifest_pinned_versions(g->store, "", &pinned, err));
    bool goes = r->retention_ns <= 0 && (r->history_ns <= 0 || manifest_is_upkeep(m)) &&
                (m->ours || r->foreign_versions) && m->version < stamp &&
                !sorted_list_has(&pinned, m->version);
    mem_free(pinned.at);
    return goes ? gc_remove_file(g, manifest_path(m).text, loaded(m)->file->size, "version", err)
                : UPW_OK;
}
