/* Reading what is new in the store into the next snapshot. follower.h has the rules. */
#include "base/interrupt.h"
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

static upw_status refresh_base(follower *f, snapshot *d, bool insist, bool *changed,
                               upw_error *err) {
    resources *res = f->res;
    const manifest *known = d->catalog->manifest;
    *changed = false;
    if (!known) return UPW_OK;
    bool look = insist || interval_has_passed(res, &f->listed_ns, listing_interval_ns(res));
    if (!look) TRY(manifest_probe(res->store, known, &look, err));
    if (!look) return UPW_OK;
    if (!d->is_private) f->listed_ns = steady_now(res);
    manifest *latest;
    TRY(manifest_refresh(res->store, known, &latest, err));
    *changed = latest != known;
    upw_status rc = *changed ? draft_set_base(f, d, latest, err) : UPW_OK;
    manifest_unref(latest);
    return rc;
}

/* ---- This handle's own shards ---- */

/* R2. Clean-up in any process may publish a manifest too, so a new one is not yet a takeover. */
static upw_status look_for_takeover(resources *res, snapshot *d, uint32_t shard_index,
                                    read_ahead *ahead, bool *taken, upw_error *err) {
    shard_view *sv = &d->shards.at[shard_index];
    store *source;
    bool changed;
    TRY(read_ahead_source(ahead, shard_index, &source, err));
    TRY(shard_manifest_probe(source, snapshot_address(d, sv), sv->manifest_version, &changed, err));
    if (!changed) return UPW_OK;
    shard_manifest m;
    TRY(shard_manifest_load_latest(res->store, snapshot_address(d, sv), &m, err));
    *taken = m.writer_epoch != sv->log.epoch;
    sv->manifest_version = m.version;
    sv->removed_through = m.removed_through;
    shard_manifest_free(&m);
    return UPW_OK;
}

/* A private snapshot may be of a claim that has ended since, so it leaves the state alone. */
static void note_takeover(follower *f, const snapshot *d, const shard_view *sv) {
    if (d->is_private) return;
    writer_status_fail(sv->writer, SHARD_FENCED);
    writer_status_unlock(sv->writer, f->res->store, sv->id);
    f->refreshes_owed++;
}

/* A shard that has failed may show rows that were never logged. They are dropped, and the base rows
 * that they killed come back. */
static upw_status check_own_shards(follower *f, snapshot *d, upw_error *err) {
    read_ahead ahead = {f->res->store, d, true, (uint32_t)d->shards.count};
    bool any_unloaded = false;
    upw_status rc = UPW_OK;
    for (uint32_t i = 0; i < d->shards.count; i++) {
        const shard_view *sv = &d->shards.at[i];
        if (!sv->writer) continue;
        bool failed = shard_state_has_failed(sv->writer->state), taken = false;
        if (!failed) CHECK(look_for_takeover(f->res, d, i, &ahead, &taken, err));
        if (taken) note_takeover(f, d, sv);
        if (!failed && !taken) continue;
        draft_unload(d, i);
        any_unloaded = true;
    }
    if (any_unloaded) rc = draft_load_base(f, d, err);
done:
    read_ahead_free(&ahead);
    return rc;
}

/* Say that a rival takes our shard over and compacts it while we are idle. The new base version
 * then makes a refresh drop the shard's rows, and check_own_shards no longer sees it as ours. */
static upw_status check_dropped_shards(follower *f, const snapshot *d, const snapshot *before,
                                       upw_error *err) {
    for (uint32_t i = 0; !d->is_private && i < before->shards.count; i++) {
        const shard_view *was = &before->shards.at[i];
        if (!was->writer || d->shards.at[i].writer || shard_state_has_failed(was->writer->state))
            continue;
        shard_manifest m;
        TRY(shard_manifest_load_latest(f->res->store, snapshot_address(before, was), &m, err));
        if (m.writer_epoch > was->log.epoch) note_takeover(f, d, was);
        shard_manifest_free(&m);
    }
    return UPW_OK;
}

/* ---- Other shards ---- */

bool may_gain_shards(const resources *res, const snapshot *s) {
    const sharding *spec = &s->catalog->sharding;
    if (is_scoped(res)) return false;
    if (spec->kind == SHARDING_UNSHARDED) return !snapshot_routed_shards(s);
    return spec->kind != SHARDING_BUCKET || !snapshot_can_route(s) ||
           snapshot_routed_shards(s) < spec->buckets;
}

static upw_status discover_shards(resources *res, snapshot *d, upw_error *err) {
    if (is_scoped(res)) return scope_add_shards(res, d, err);
    shard_list found = {0};
    upw_status rc = list_shards(res->store, d->mem_wal, &found, err);
    if (rc == UPW_OK && d->catalog->sharding.kind == SHARDING_UNSHARDED)
        rc = VEC_PUSH(found, ((shard_address){d->mem_wal, shard_id_unsharded()}), err);
    if (rc == UPW_OK) rc = draft_add_shards(d, found.at, found.count, err);
    d->shards_listed = true;
    mem_free(found.at);
    return rc;
}

static upw_status follow_shards(follower *f, snapshot *d, uint32_t which, follow_pass *all,
                                upw_error *err) {
    resources *res = f->res;
    bool every = which == FOLLOW_ALL;
    if (every && (may_gain_shards(res, d) || !d->shards_listed)) TRY(discover_shards(res, d, err));
    bool retired_too = !every || interval_has_passed(res, &f->retired_ns, listing_interval_ns(res));
    if (every && retired_too && !d->is_private) f->retired_ns = steady_now(res);

    read_ahead ahead = {res->store, d, false, every ? (uint32_t)d->shards.count : 0};
    upw_status rc = UPW_OK;
    for (uint32_t i = 0; i < d->shards.count; i++) {
        if (d->shards.at[i].writer || (!every && which != i)) continue;
        if (shard_is_retired(&d->shards.at[i]) && !retired_too) continue;
        follow_pass one = {all->dates};
        store *source;
        CHECK(read_ahead_source(&ahead, i, &source, err));
        CHECK(draft_follow(res, d, i, source, &one, err));
        all->manifest_changed |= one.manifest_changed;
        all->needs_base |= one.needs_base;
    }
done:
    read_ahead_free(&ahead);
    return rc;
}

/* R1. */
static upw_status follow_until_settled(follower *f, snapshot *d, uint32_t which, row_dates *dates,
                                       upw_error *err) {
    for (int pass = 0; pass < MAX_PASSES; pass++) {
        follow_pass result = {dates};
        bool changed;
        if (d->catalog->has_spec) TRY(follow_shards(f, d, which, &result, err));
        if (!result.manifest_changed && !result.needs_base) return UPW_OK;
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
static upw_status refresh_draft(follower *f, snapshot *d, const snapshot *before, uint32_t which,
                                upw_error *err) {
    resources *res = f->res;
    ASSERT(d->is_private || holds(&f->current->change_lock));
    bool changed;
    TRY(store_confirm(res->store, err));
    if (!res->options.version) TRY(refresh_base(f, d, false, &changed, err));
    if (!d->base_count && d->catalog->manifest) TRY(draft_load_base(f, d, err));
    if (res->options.version) return UPW_OK;
    if (which >= FOLLOW_NONE || owes_a_refresh(f)) TRY(check_own_shards(f, d, err));

    row_dates dates = {0};
    upw_status rc = follow_until_settled(f, d, which, &dates, err);
    if (rc == UPW_OK) rc = draft_apply_foreign_writes(f, d, before, &dates, err);
    mem_free(dates.runs.at);
    TRY(rc);
    if (d->catalog != before->catalog) TRY(check_dropped_shards(f, d, before, err));
    return catalogs_route_alike(before->catalog, d->catalog) ? UPW_OK
                                                             : stray_rows_check(f, d->catalog, err);
}

/* One attempt, for which the caller has taken change_lock. It releases that. */
static upw_status refresh_current(follower *f, uint32_t which, upw_error *err) {
    int64_t started_ns = steady_now(f->res);
    unsigned owed = f->refreshes_owed;
    snapshot_edit edit;
    TRY(edit_begin_locked(f->current, &edit, err));
    TRY(edit_finish(&edit, refresh_draft(f, edit.draft, f->current->snapshot, which, err), err));
    if (which >= FOLLOW_NONE) f->checked_ns = started_ns;
    if (which != FOLLOW_ALL) return UPW_OK; /* It may have passed over the shard that is behind. */
    f->refreshes_repaid = owed;
    f->followed_ns = started_ns;
    return UPW_OK;
}

upw_status follower_refresh(follower *f, uint32_t which, upw_error *err) {
    upw_status rc = UPW_NOT_FOUND;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && rc == UPW_NOT_FOUND; attempt++) {
        TRY(checked_lock_interruptibly(&f->current->change_lock, err));
        rc = refresh_current(f, which, err);
    }
    return rc;
}

/* One attempt that takes no lock and publishes nothing. */
static upw_status refresh_private(follower *f, uint32_t which, snapshot **out, upw_error *err) {
    snapshot *before = current_get(f->current), *d = NULL;
    memory_budget *outer = budget_enter(f->res->memory.budget);
    upw_status rc;
    CHECK(draft_copy(before, &d, err));
    d->is_private = true;
    CHECK(refresh_draft(f, d, before, which, err));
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
    TRY(refresh_current(f, which, err));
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
