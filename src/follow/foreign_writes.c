#include "follow/foreign_writes.h"

#include <inttypes.h>

#include "base/interrupt.h"
#include "base/sort.h"
#include "follow/base_views.h"
#include "follow/baseline.h"
#include "follow/version_diff.h"
#include "lance/commit_effect.h"
#include "lance/publish.h"
#include "snapshot/key_search.h"

#define NOT_LOGGED UINT64_MAX /* As a date: later than every version. */

typedef struct review {
    follower *follower;
    snapshot *draft;
    const snapshot *before;
    const row_dates *dates;

    baseline baseline;
    const baseline_generation **covered; /* For each view, what the baseline has of it, or NULL. */
    uint64_t version;                    /* The one whose keys are being visited. */
    uint64_t unknown_through; /* The last version of another tool whose writes cannot be read. */
    uint64_t undecided_rows;  /* Those that no baseline speaks for. */
    bool overruled_any;
} review;

/* A fresh view, and the shard that it belongs to. */
typedef struct place {
    uint32_t shard, view;
} place;

static view *view_at(const review *r, place p) {
    return &r->draft->views.at[p.view];
}

/* The date that the row itself gives. */
static uint64_t own_date(const review *r, place p, uint32_t row) {
    const view *v = view_at(r, p);
    const dated_run *run = row_dates_find(r->dates, p.shard, v->segment->number, row);
    if (run) return run->after;
    const shard_view *sv = &r->draft->shards.at[p.shard];
    bool unlogged = p.view + 1 == sv->views.end && v->rows - row <= sv->unlogged_rows;
    return unlogged || !r->before ? NOT_LOGGED : r->before->catalog->version;
}

static bool is_covered(const review *r, place p, uint32_t row) {
    const baseline_generation *g = r->covered ? r->covered[p.view] : NULL;
    return g && row < g->rows && own_date(r, p, row) <= r->baseline.version;
}

/* The row has been held against every version up to this one. */
static uint64_t date_of(const review *r, place p, uint32_t row) {
    return is_covered(r, p, row) ? r->baseline.version : own_date(r, p, row);
}

/* Dates rise within a view, and a baseline covers its first rows. */
static uint64_t earliest_date(const review *r) {
    uint64_t earliest = NOT_LOGGED;
    for (place p = {0}; p.shard < r->draft->shards.count; p.shard++) {
        view_range views = r->draft->shards.at[p.shard].views;
        for (p.view = views.first; p.view < views.end; p.view++) {
            const baseline_generation *g = r->covered ? r->covered[p.view] : NULL;
            uint32_t rows = view_at(r, p)->rows;
            uint64_t first = rows ? date_of(r, p, 0) : NOT_LOGGED;
            uint64_t beyond = g && g->rows < rows ? date_of(r, p, (uint32_t)g->rows) : NOT_LOGGED;
            earliest = MIN(earliest, MIN(first, beyond));
        }
    }
    /* Another process may have logged an entry with an earlier date since `before` was read. */
    for (size_t i = 0; i < r->dates->runs.count; i++) {
        const dated_run *run = &r->dates->runs.at[i];
        const baseline_generation *g =
            baseline_find(&r->baseline, r->draft->shards.at[run->shard].id, run->generation);
        if (run->first_row && (!g || run->first_row >= g->rows))
            earliest = MIN(earliest, run->after);
    }
    return earliest;
}

static upw_status overrule(review *r, place p, uint32_t row, upw_error *err) {
    view *v = view_at(r, p);
    if (row_set_has(v->deleted, row)) return UPW_OK;
    TRY(row_set_edit_row(&v->deleted, v->rows, row, err));
    TRY(row_set_edit_row(&v->dead, v->rows, row, err));
    row_set_add(v->deleted, row);
    row_set_add(v->dead, row);
    r->overruled_any = true;
    uint64_t *last = &r->draft->shards.at[p.shard].overruled_generation;
    if (v->segment->kind == SEGMENT_SSTABLE) *last = MAX(*last, v->segment->number);
    return UPW_OK;
}

typedef upw_status view_reviewer(review *r, place p, upw_error *err);

static upw_status review_views(review *r, view_reviewer *each, upw_error *err) {
    for (place p = {0}; p.shard < r->draft->shards.count; p.shard++) {
        view_range views = r->draft->shards.at[p.shard].views;
        for (p.view = views.first; p.view < views.end; p.view++) TRY(each(r, p, err));
    }
    return UPW_OK;
}

/* ---- By the versions ---- */

typedef struct overruling {
    review *review;
    uint32_t shard;
    bool *overruled; /* For each key, whether a newer row of it was. */
} overruling;

static upw_status overrule_if_earlier(void *context, key_row at, upw_error *err) {
    const overruling *search = context;
    place p = {search->shard, at.view};
    search->overruled[at.key] |= date_of(search->review, p, at.row) < search->review->version;
    return search->overruled[at.key] ? overrule(search->review, p, at.row, err) : UPW_OK;
}

static upw_status overrule_keys(void *context, const keys *k, const uint32_t *rows,
                                upw_error *err) {
    (void)rows;
    overruling search = {context};
    const snapshot *d = search.review->draft;
    key_search p = {d, k, NULL, 0, overrule_if_earlier, &search};
    upw_status rc;
    CHECK(NEW(search.overruled, k->count, err));
    CHECK(ALLOC(p.pending, k->count, err));
    for (; search.shard < d->shards.count; search.shard++) {
        view_range views = d->shards.at[search.shard].views;
        for (uint32_t at = views.end; at > views.first; at--) {
            for (p.pending_count = 0; p.pending_count < k->count; p.pending_count++)
                p.pending[p.pending_count] = (uint32_t)p.pending_count;
            CHECK(key_search_views(&p, (view_range){at - 1, at}, err));
        }
    }
done:
    mem_free(p.pending);
    mem_free(search.overruled);
    return rc;
}

static upw_status overrule_all_earlier(review *r, place p, upw_error *err) {
    for (uint32_t row = 0; row < view_at(r, p)->rows; row++)
        if (date_of(r, p, row) < r->version) TRY(overrule(r, p, row, err));
    return UPW_OK;
}

/* The last version up to this one whose writes may have passed the fresh rows by. */
static uint64_t last_outside_write(const review *r, const manifest *m) {
    return r->before ? m->foreign_version : m->version;
}

/* Our own commits hold nothing against fresh rows: a write to the base table checkpoints first. */
static upw_status effect_on_fresh_rows(const review *r, const manifest *m, effect_kind *out,
                                       upw_error *err) {
    commit_effect effect;
    TRY(commit_effect_of(r->follower->res->store, m, &effect, err));
    if (effect.kind == EFFECT_COMPACTS)
        *out = mem_wal_directory_equal(&effect.compacted, &r->draft->mem_wal) ? EFFECT_NONE
                                                                              : EFFECT_WRITES;
    else
        *out = last_outside_write(r, m) == m->version ? effect.kind : EFFECT_NONE;
    return UPW_OK;
}

/* `previous` is the last version before `m` that could be read, or NULL. */
static upw_status review_version(review *r, const manifest *previous, const manifest *m,
                                 uint64_t previous_version, upw_error *err) {
    effect_kind effect;
    TRY(effect_on_fresh_rows(r, m, &effect, err));
    r->version = m->version;
    if (effect == EFFECT_REPLACES_ALL) return review_views(r, overrule_all_earlier, err);

    uint64_t missing_through = MIN(m->version - 1, last_outside_write(r, m));
    if (missing_through > previous_version) r->unknown_through = missing_through;
    if (effect == EFFECT_NONE) return UPW_OK;
    upw_status rc = UPW_NOT_FOUND;
    if (effect == EFFECT_WRITES && previous && previous->version + 1 == m->version)
        rc = version_diff(r->follower->res, r->draft->catalog, previous, m, overrule_keys, r, err);
    if (rc != UPW_NOT_FOUND && rc != UPW_EXPIRED && rc != UPW_UNSUPPORTED) return rc;
    r->unknown_through = m->version;
    return UPW_OK;
}

/* `*out` is NULL if the version is gone or cannot be read. */
static upw_status load_version(const review *r, uint64_t version, manifest **out, upw_error *err) {
    const manifest *at_hand[] = {r->draft->catalog->manifest,
                                 r->before ? r->before->catalog->manifest : NULL};
    *out = NULL;
    for (size_t i = 0; i < COUNT_OF(at_hand) && !*out; i++)
        if (at_hand[i] && at_hand[i]->version == version) *out = manifest_ref(at_hand[i]);
    upw_status rc = *out ? UPW_OK : manifest_load(r->follower->res->store, "", version, out, err);
    return rc == UPW_NOT_FOUND || rc == UPW_CORRUPT || rc == UPW_UNSUPPORTED ? UPW_OK : rc;
}

static upw_status review_versions(review *r, uint64_t after, upw_error *err) {
    const manifest *latest = r->draft->catalog->manifest;
    number_list versions = {0};
    manifest *previous = NULL, *m = NULL;
    upw_status rc;
    if (after + 1 < latest->version)
        CHECK(manifest_versions(r->follower->res->store, "", &versions, err));
    versions.count = sorted_position(versions.at, versions.count, latest->version);
    CHECK(VEC_PUSH(versions, latest->version, err));
    CHECK(load_version(r, after, &previous, err));
    for (size_t i = sorted_position(versions.at, versions.count, after + 1);
         i < versions.count && after < last_outside_write(r, latest); i++) {
        CHECK(load_version(r, versions.at[i], &m, err));
        if (!m) continue;
        CHECK(review_version(r, previous, m, after, err));
        manifest_unref(previous);
        previous = m;
        after = m->version;
        m = NULL;
    }
done:
    manifest_unref(previous);
    manifest_unref(m);
    mem_free(versions.at);
    return rc;
}

/* ---- By a baseline ---- */

static upw_status apply_verdicts(review *r, place p, upw_error *err) {
    const view *v = view_at(r, p);
    const shard_view *sv = &r->draft->shards.at[p.shard];
    TRY(baseline_match_rows(&r->baseline, sv, v, r->draft->catalog, err));
    const baseline_generation *g = baseline_find(&r->baseline, sv->id, v->segment->number);
    r->covered[p.view] = g;
    /* A row that a later one replaced counts only if that one is here too. */
    for (uint32_t row = 0; g && g->word_count && g->known_rows <= v->rows && row < g->rows; row++)
        if (bit_get(g->deleted, row) && own_date(r, p, row) < r->baseline.version)
            TRY(overrule(r, p, row, err));
    return UPW_OK;
}

/* Takes ownership of `b`. */
static upw_status use_baseline(review *r, baseline *b, upw_error *err) {
    baseline_free(&r->baseline);
    r->baseline = *b;
    *b = (baseline){0};
    if (!r->covered) TRY(NEW(r->covered, r->draft->views.count, err));
    return review_views(r, apply_verdicts, err);
}

typedef struct row_comparison {
    review *review;
    place place;
} row_comparison;

static upw_status overrule_changed(void *context, const keys *k, const uint32_t *rows,
                                   upw_error *err) {
    const row_comparison *c = context;
    bool *changed;
    TRY(ALLOC(changed, k->count, err));
    upw_status rc = baseline_compare(&c->review->baseline, c->review->draft, k, changed, err);
    for (size_t i = 0; rc == UPW_OK && i < k->count; i++)
        if (changed[i]) rc = overrule(c->review, c->place, rows[i], err);
    mem_free(changed);
    return rc;
}

/* Whether a version whose writes cannot be read may have come after the row. */
static bool is_in_doubt(const review *r, place p, uint32_t row) {
    return !row_set_has(view_at(r, p)->deleted, row) && date_of(r, p, row) < r->unknown_through;
}

static upw_status compare_with_baseline(review *r, place p, upw_error *err) {
    const view *v = view_at(r, p);
    row_set *compared = NULL;
    TRY(row_set_edit(&compared, v->rows, err));
    for (uint32_t row = 0; row < v->rows; row++)
        if (is_in_doubt(r, p, row) && is_covered(r, p, row)) row_set_add(compared, row);
    upw_status rc = view_each_chosen_key(v, r->draft->catalog, compared, overrule_changed,
                                         &(row_comparison){r, p}, err);
    row_set_unref(compared);
    return rc;
}

/* LanceDB's own rows are left to its own rule, that a fresh row stands. */
static upw_status count_undecided(review *r, place p, upw_error *err) {
    (void)err;
    const view *v = view_at(r, p);
    bool by_value = baseline_knows_values(&r->baseline, r->draft->catalog);
    for (uint32_t row = 0; row < v->rows; row++) {
        if (!is_in_doubt(r, p, row) || (by_value && is_covered(r, p, row))) continue;
        const dated_run *run = row_dates_find(r->dates, p.shard, v->segment->number, row);
        r->undecided_rows += !run || run->ours;
    }
    return UPW_OK;
}

/* UPW_NOT_FOUND, to have the refresh begin again, if it is of a version that the draft lacks. */
static upw_status use_stored_baseline(review *r, upw_error *err) {
    const catalog *c = r->draft->catalog;
    baseline stored;
    TRY(baseline_load(r->follower->res->store, &stored, err));
    bool is_ahead = stored.version > c->version, changed = false;
    upw_status rc = UPW_OK;
    if (is_ahead && r->before)
        CHECK(manifest_probe(r->follower->res->store, c->manifest, &changed, err));
    if (changed)
        CHECK(FAIL(err, UPW_NOT_FOUND, "the table keeps changing faster than it can be read"));
    if (!is_ahead && stored.version > r->baseline.version) rc = use_baseline(r, &stored, err);
done:
    baseline_free(&stored);
    return rc;
}

/* A writer that is still running has the answer in its snapshot, and stores it soon after it
 * notices the commit. */
static upw_status wait_for_writer(review *r, upw_error *err) {
    const int64_t longest_ns = 2500 * NS_PER_MS, pause_ns = 25 * NS_PER_MS;
    env *e = r->follower->res->env;
    int64_t age_ns = e->wall_ns(e) - r->draft->catalog->manifest->timestamp_ns;
    for (int64_t left_ns = longest_ns - MAX(age_ns, 0);; left_ns -= pause_ns) {
        r->undecided_rows = 0;
        TRY(review_views(r, count_undecided, err));
        if (!r->undecided_rows || left_ns <= 0 || r->baseline.version >= r->unknown_through)
            return UPW_OK;
        TRY(interrupt_check(err));
        e->sleep_ns(e, pause_ns);
        TRY(use_stored_baseline(r, err));
    }
}

/* The handle's last snapshot is the best baseline, if its files can still be read. */
static upw_status review_by_baseline(review *r, upw_error *err) {
    const snapshot *before = r->before;
    if (before && snapshot_has_fresh_views(before) &&
        before->catalog->version >= r->baseline.version &&
        catalogs_route_alike(before->catalog, r->draft->catalog)) {
        baseline b;
        upw_status rc = baseline_make(before, true, &b, err);
        if (rc == UPW_OK) rc = use_baseline(r, &b, err);
        if (rc != UPW_OK && rc != UPW_EXPIRED && rc != UPW_NOT_FOUND) return rc;
    }
    TRY(wait_for_writer(r, err));
    if (r->undecided_rows)
        log_message(r->follower->res, UPW_LOG_WARNING,
                    "another tool has cleaned up its versions up to %" PRIu64
                    ", so nothing tells whether it also wrote the keys of %" PRIu64
                    " rows that are not compacted yet; those rows stand",
                    r->unknown_through, r->undecided_rows);
    return review_views(r, compare_with_baseline, err);
}

static upw_status review_all(review *r, upw_error *err) {
    follower *f = r->follower;
    uint64_t last = last_outside_write(r, r->draft->catalog->manifest);
    uint64_t earliest = earliest_date(r);
    if (earliest >= last) return UPW_OK;

    /* Rows that were in the last snapshot have little to gain from a stored baseline. */
    if (r->dates->runs.count) {
        TRY(use_stored_baseline(r, err));
        earliest = earliest_date(r);
    }
    if (earliest < last) TRY(review_versions(r, earliest, err));
    if (r->unknown_through && !f->res->options.fresh_only) TRY(review_by_baseline(r, err));
    return r->overruled_any ? draft_load_base(f, r->draft, err) : UPW_OK;
}

/* Say that a refresh reads our old row of key 1, which kills the base row that LanceDB wrote later.
 * Before the row is reviewed, the same refresh finds that another process has compacted its
 * generation, and drops it. No review will now overrule it, yet the base row must come back. */
static bool may_have_dropped_overruled_rows(const snapshot *d, const snapshot *before,
                                            const row_dates *dates) {
    const manifest *m = d->catalog->manifest;
    if (!before || m->version <= m->foreign_version) return false;
    if (snapshot_has_fresh_views(before) && before->catalog->version < m->foreign_version)
        return true;
    for (const dated_run *run = dates->runs.at; run < END_OF(dates->runs.at, dates->runs.count);
         run++)
        if (run->after < m->foreign_version && run->shard < d->shards.count &&
            run->generation <= manifest_compacted_generation(m, d->shards.at[run->shard].id))
            return true;
    return false;
}

upw_status draft_apply_foreign_writes(follower *f, snapshot *d, const snapshot *before,
                                      row_dates *dates, upw_error *err) {
    const catalog *c = d->catalog;
    if (!c->manifest || !c->key_count) return UPW_OK;
    if (may_have_dropped_overruled_rows(d, before, dates)) TRY(draft_load_base(f, d, err));
    if (!snapshot_has_fresh_views(d)) return UPW_OK;
    if (before &&
        (!c->manifest->foreign_version ||
         (!dates->runs.count && before->catalog->version >= c->manifest->foreign_version)))
        return UPW_OK;
    row_dates_sort(dates);
    review r = {f, d, before, dates};
    upw_status rc = review_all(&r, err);

    baseline_free(&r.baseline);
    mem_free(r.covered);
    return rc;
}
