/* Reading what is new in the store into the next snapshot. follower.h has the rules. */
#include "base/interrupt.h"
#include "base/parallel.h"
#include "follow/base_views.h"
#include "follow/bucket_scope.h"
#include "follow/follow_shard.h"
#include "follow/foreign_writes.h"
#include "follow/read_ahead.h"
#include "follow/stray.h"
#include "snapshot/draft.h"

#define READ_PATIENCE_NS (2 * NS_PER_MS) /* R4: longer than it takes to apply a usual write. */

enum { MAX_ATTEMPTS = 8, MAX_PASSES = 1000 };

void follower_init(follower *f, resources *res, current_snapshot *current, bool rescuing) {
    f->res = res;
    f->current = current;
    f->rescuing = rescuing;
    f->listed_ns = f->retired_ns = steady_now(res);
    f->private_ns = INT64_MIN;
    mutex_init(&f->read_lock.inner);
    mutex_init(&f->offer_lock);
    mutex_init(&f->notice.lock);
}

void follower_offer(follower *f, const view *views, size_t count) {
    mutex_lock(&f->offer_lock);
    f->offered = views;
    f->offered_count = count;
    mutex_unlock(&f->offer_lock);
}

upw_status follower_sync_version(follower *f, const catalog *c, upw_error *err) {
    if (LIKELY(c->version <= f->synced_version)) return UPW_OK;
    TRY(error_as_not_done(manifest_sync(f->res->store, c->manifest, err), err));
    f->synced_version = c->version;
    return UPW_OK;
}

/* ---- The base table ---- */

typedef struct base_questions {
    store *store;
    const manifest *known;
    atomic_bool changed;
} base_questions;

static upw_status ask_about_base(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    base_questions *q = context;
    bool changed = false;
    if (!q->changed) TRY(manifest_probe_once(q->store, q->known, index, &changed, err));
    if (changed) q->changed = true;
    return UPW_OK;
}

/* manifest_probe, in one round trip. */
static upw_status probe_base(store *st, const manifest *known, bool *changed, upw_error *err) {
    base_questions q = {st, known};
    TRY(parallel_for(store_concurrency(st), MANIFEST_PROBES, ask_about_base, &q, err));
    *changed = q.changed;
    return UPW_OK;
}

static upw_status refresh_base(follower *f, snapshot *d, bool insist, bool *changed,
                               upw_error *err) {
    resources *res = f->res;
    const manifest *known = d->catalog->manifest;
    *changed = false;
    if (!known) return UPW_OK;
    bool look = insist || interval_has_passed(res, &f->listed_ns, listing_interval_ns(res));
    if (!look) TRY(probe_base(res->store, known, &look, err));
    if (!look) return UPW_OK;
    if (!d->is_private) f->listed_ns = steady_now(res);
    manifest *latest;
    TRY(manifest_refresh(res->store, known, &latest, err));
    *changed = latest != known;
    upw_status rc = *changed ? draft_set_base(f, d, latest, err) : UPW_OK;
    manifest_unref(latest);
    return rc;
}

/* ---- This handle's claims ---- */

/* A private snapshot may be of a claim that has ended since, so it leaves the state alone. */
static void check_claim(const snapshot *d, const shard_view *sv) {
    writer_status *w = sv->writer;
    if (!w || !sv->loaded || d->is_private) return;
    if (sv->manifest_epoch != w->epoch || sv->log.epoch > w->epoch)
        writer_status_end(w, SHARD_FENCED);
    else if (sv->sharing.holds != w->holds || sv->log.torn)
        writer_status_move(w, SHARD_CLAIMED);
}

/* A shard that has failed may show rows that will never be logged. */
static bool disown_if_failed(snapshot *d, uint32_t shard_index) {
    const writer_status *w = d->shards.at[shard_index].writer;
    bool failed = w && shard_state_has_failed(w->state);
    if (failed) draft_disown(d, shard_index);
    return failed;
}

/* ---- The shards ---- */

typedef struct refresh {
    follower *follower;
    uint32_t which;
    bool spares_base;     /* Unless something calls for a look at it. */
    store *source;        /* For the shard `which`, or NULL. */
    first_reads *opening; /* For the first pass of the first refresh, or NULL. */
    bool has_board;
    board_news news;
} refresh;

static bool has_news_of(const refresh *r, unsigned counter) {
    return r->has_board && r->which != FOLLOW_NONE && r->news.is_new[counter];
}

bool may_gain_shards(const resources *res, const snapshot *s) {
    const sharding *spec = &s->catalog->sharding;
    if (is_scoped(res)) return false;
    if (spec->kind == SHARDING_UNSHARDED) return !snapshot_routed_shards(s);
    return spec->kind != SHARDING_BUCKET || !snapshot_can_route(s) ||
           snapshot_routed_shards(s) < spec->buckets;
}

static upw_status discover_shards(resources *res, first_reads *o, snapshot *d, upw_error *err) {
    if (is_scoped(res)) return scope_add_shards(res, d, err);
    shard_list found = {0};
    upw_status rc = o && mem_wal_directory_equal(&d->mem_wal, &MEM_WAL_DIRECTORY)
                        ? draft_add_shards(d, o->shards.at, o->shards.count, err)
                        : list_shards(res->store, d->mem_wal, &found, err);
    if (rc == UPW_OK && d->catalog->sharding.kind == SHARDING_UNSHARDED)
        rc = VEC_PUSH(found, ((shard_address){d->mem_wal, shard_id_unsharded()}), err);
    if (rc == UPW_OK) rc = draft_add_shards(d, found.at, found.count, err);
    d->shards_listed = true;
    mem_free(found.at);
    return rc;
}

static bool is_followed(const refresh *r, const shard_view *sv, uint32_t shard_index) {
    if (r->which == FOLLOW_ALL || r->which == shard_index) return true;
    return has_news_of(r, shard_board_slot(sv->id)) || (r->which == FOLLOW_NEWS && !sv->loaded);
}

static upw_status follow_one(const refresh *r, snapshot *d, uint32_t shard_index,
                             shard_source source, follow_pass *all, upw_error *err) {
    follower *f = r->follower;
    follow_pass one = {all->dates};
    do {
        TRY(draft_follow(f->res, d, shard_index, source, &one, err));
        check_claim(d, &d->shards.at[shard_index]);
    } while (disown_if_failed(d, shard_index) && !one.needs_base);
    all->manifest_changed |= one.manifest_changed;
    all->skips_generations |= one.skips_generations;
    all->needs_base |= one.needs_base;
    if (one.found_rows && f->current->claimed_shards) f->has_peers = true;
    return UPW_OK;
}

static upw_status follow_shards(const refresh *r, snapshot *d, follow_pass *all, upw_error *err) {
    follower *f = r->follower;
    resources *res = f->res;
    bool every = r->which == FOLLOW_ALL;
    if ((every || has_news_of(r, BOARD_NEW_SHARDS)) &&
        (may_gain_shards(res, d) || !d->shards_listed))
        TRY(discover_shards(res, r->opening, d, err));
    bool retired_too = !every || interval_has_passed(res, &f->retired_ns, listing_interval_ns(res));
    if (every && retired_too && !d->is_private) f->retired_ns = steady_now(res);

    read_ahead ahead = {res, d, every ? (uint32_t)d->shards.count : 0, r->opening};
    upw_status rc = UPW_OK;
    for (uint32_t i = 0; i < d->shards.count; i++) {
        const shard_view *sv = &d->shards.at[i];
        if (!is_followed(r, sv, i) || (shard_is_retired(sv) && !retired_too)) continue;
        shard_source source = {i == r->which ? r->source : NULL};
        if (!source.store) CHECK(read_ahead_source(&ahead, i, &source, err));
        CHECK(follow_one(r, d, i, source, all, err));
    }
done:
    read_ahead_free(&ahead);
    return rc;
}

/* R1. */
static upw_status follow_until_stable(refresh *r, snapshot *d, row_dates *dates, upw_error *err) {
    follower *f = r->follower;
    for (int pass = 0; pass < MAX_PASSES; pass++) {
        follow_pass result = {dates};
        bool changed;
        if (d->catalog->has_spec) TRY(follow_shards(r, d, &result, err));
        bool may_have_missed = r->opening ? result.skips_generations : result.manifest_changed;
        if (!may_have_missed && !result.needs_base) return UPW_OK;
        r->opening = NULL;
        TRY(refresh_base(f, d, result.needs_base, &changed, err));
        if (!changed && result.needs_base)
            return FAIL(err, UPW_CORRUPT,
                        "the fresh tier has rows of a later version than the base table's latest; "
                        "a file is missing from _versions");
        if (!changed) return UPW_OK;
    }
    return FAIL(err, UPW_CONFLICT, "the table keeps changing faster than it can be read");
}

/* ---- One refresh ---- */

/* `d` is a copy of `before`. UPW_NOT_FOUND if a file was cleaned up between the reading of its name
 * and of its bytes, which is worth another attempt. */
static upw_status refresh_draft(refresh *r, snapshot *d, const snapshot *before, upw_error *err) {
    follower *f = r->follower;
    resources *res = f->res;
    ASSERT(d->is_private || holds(&f->current->change_lock));
    bool changed;
    if (!r->opening && (!r->spares_base || has_news_of(r, BOARD_BASE_TABLE))) {
        TRY(store_confirm(res->store, err));
        if (!res->options.version) TRY(refresh_base(f, d, false, &changed, err));
    }
    if (!d->base_count && d->catalog->manifest) TRY(draft_load_base(f, d, err));
    if (res->options.version) return UPW_OK;
    for (uint32_t i = 0; i < d->shards.count; i++) disown_if_failed(d, i);

    row_dates dates = {0};
    upw_status rc = follow_until_stable(r, d, &dates, err);
    if (rc == UPW_OK && d->has_stale_kills) rc = draft_load_base(f, d, err);
    if (rc == UPW_OK) rc = draft_apply_foreign_writes(f, d, before, &dates, err);
    mem_free(dates.runs.at);
    TRY(rc);
    return catalogs_route_alike(before->catalog, d->catalog) ? UPW_OK
                                                             : stray_rows_check(f, d->catalog, err);
}

/* Call it before taking the snapshot to start from. */
static void take_news(refresh *r) {
    const board *b = store_board_for_reading(r->follower->res->store);
    if ((r->has_board = b != NULL)) board_take_news(b, &r->follower->news, &r->news);
}

static void accept_news(refresh *r) {
    for (unsigned i = 0; r->which == FOLLOW_NONE && i < BOARD_COUNTERS; i++)
        r->news.is_new[i] &= i == BOARD_BASE_TABLE;
    board_accept_news(&r->follower->news, &r->news, r->which != FOLLOW_NONE);
}

/* One attempt, for which the caller has taken change_lock. It releases that. */
static upw_status refresh_current(refresh r, upw_error *err) {
    follower *f = r.follower;
    int64_t started_ns = r.opening ? r.opening->started_ns : steady_now(f->res);
    unsigned owed = f->refreshes_owed;

    take_news(&r);
    snapshot_edit edit;
    TRY(edit_begin_locked(f->current, &edit, err));
    TRY(edit_finish(&edit, refresh_draft(&r, edit.draft, f->current->snapshot, err), err));
    if (r.has_board) accept_news(&r);
    if (!r.spares_base) f->checked_ns = f->probed_ns = started_ns;
    if (r.which == FOLLOW_NEWS) f->updated_ns = started_ns;
    /* Any other may have passed over the shard that is behind. */
    if (r.which != FOLLOW_ALL) return UPW_OK;
    f->refreshes_repaid = owed;
    f->followed_ns = f->updated_ns = started_ns;
    return UPW_OK;
}

upw_status follower_refresh(follower *f, uint32_t which, upw_error *err) {
    upw_status rc = UPW_NOT_FOUND;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && rc == UPW_NOT_FOUND; attempt++) {
        TRY(checked_lock_interruptibly(&f->current->change_lock, err));
        rc = refresh_current((refresh){f, which}, err);
    }
    return rc;
}

upw_status follower_open(follower *f, first_reads *o, upw_error *err) {
    opening_gather_fragments(o);
    follower_offer(f, o->fragments, o->fragment_count);
    checked_lock(&f->current->change_lock);
    upw_status rc = refresh_current((refresh){f, FOLLOW_ALL, .opening = o}, err);
    follower_offer(f, NULL, 0);
    return rc == UPW_NOT_FOUND ? follower_refresh(f, FOLLOW_ALL, err) : rc;
}

static upw_status follow_log(refresh r, bool insists, upw_error *err) {
    follower *f = r.follower;
    current_snapshot *cur = f->current;
    TRY(checked_lock_interruptibly(&cur->change_lock, err));
    /* While this thread waited, another may have followed all the shards of a batch at once. */
    const board *b = f->res->store->board;
    unsigned slot = shard_board_slot(cur->snapshot->shards.at[r.which].id);
    if (insists || (b && board_has_news_of(b, &f->news, slot))) return refresh_current(r, err);
    checked_unlock(&cur->change_lock);
    return UPW_OK;
}

upw_status follower_follow_log(follower *f, uint32_t shard_index, bool insists, upw_error *err) {
    snapshot *s = current_get(f->current);
    store *source = read_ahead_of_writer(f->res->store, s, shard_index);
    snapshot_unref(s);
    upw_status rc = follow_log((refresh){f, shard_index, true, source}, insists, err);
    store_unref(source);
    return rc == UPW_NOT_FOUND ? follower_refresh(f, shard_index, err) : rc;
}

/* One attempt that takes no lock and publishes nothing. */
static upw_status refresh_private(follower *f, uint32_t which, snapshot **out, upw_error *err) {
    refresh r = {f, which};
    take_news(&r);
    snapshot *before = current_get(f->current), *d = NULL;
    memory_budget *outer = budget_enter(f->res->memory.budget);
    upw_status rc;
    CHECK(draft_copy(before, &d, err));
    d->is_private = true;
    CHECK(refresh_draft(&r, d, before, err));
    draft_finish(d, !f->res->options.version);
    f->private_ns = steady_now(f->res);
    *out = d;
    d = NULL;
done:
    snapshot_unref(d);
    snapshot_unref(before);
    return budget_leave(outer, rc, err);
}

static upw_status attempt_for_read(follower *f, uint32_t which, snapshot **out, upw_error *err) {
    ASSERT(holds(&f->read_lock));
    uint64_t number = ++f->reads_begun;
    checked_mutex *change_lock = &f->current->change_lock;
    if (!mutex_lock_within(&change_lock->inner, READ_PATIENCE_NS))
        return refresh_private(f, which, out, err);
    checked_note_locked(change_lock);
    TRY(refresh_current((refresh){f, which}, err));
    if (which == FOLLOW_ALL) f->last_shared_read = number;
    *out = current_get(f->current);
    return UPW_OK;
}

upw_status follower_refresh_for_read(follower *f, uint32_t which, snapshot **out, upw_error *err) {
    uint64_t begun_earlier = f->reads_begun;
    TRY(checked_lock_interruptibly(&f->read_lock, err));
    /* A refresh that began while this read was waiting has seen all that this one must. */
    upw_status rc = f->last_shared_read > begun_earlier ? UPW_OK : UPW_NOT_FOUND;
    if (rc == UPW_OK) *out = current_get(f->current);
    for (int attempt = 0; attempt < MAX_ATTEMPTS && rc == UPW_NOT_FOUND; attempt++)
        rc = attempt_for_read(f, which, out, err);
    checked_unlock(&f->read_lock);
    return rc;
}
