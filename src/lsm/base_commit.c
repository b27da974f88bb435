/* Committing to the base table: plan against the latest version, and start over if another wins. */
#include "base/interrupt.h"
#include "lsm/base_edit.h"
#include "lsm/gc.h"
#include "lsm/lending.h"
#include "lsm/remote_bar.h"
#include "lsm/state.h"

enum { MOST_ATTEMPTS = 50, MOST_REBASES = 1000, LONGEST_PAUSE_MS = 50 };

upw_status table_sync_version(table *t, const catalog *c, upw_error *err) {
    if (LIKELY(c->version <= t->synced_version)) return UPW_OK;
    TRY(error_as_not_done(manifest_sync(t->store, c->manifest, err), err));
    t->synced_version = c->version;
    return UPW_OK;
}

static void offer_prepared(table *t, const view *views, size_t count) {
    mutex_lock(&t->change_lock);
    t->prepared = views;
    t->prepared_count = count;
    mutex_unlock(&t->change_lock);
}

static upw_status publish(table *t, const base_edit *edit, const change *c, uint64_t *version,
                          upw_error *err) {
    const manifest *base = edit->snapshot->catalog->manifest;
    offer_prepared(t, edit->prepared.at, edit->prepared.count);
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0}); /* It has begun to commit. */
    upw_status rc = commit_change(t->store, t->env, "", base, c, true, NULL, err);
    *version = base->version + 1;
    if (rc == UPW_OK) t->synced_version = *version;
    /* It is committed even if we cannot read it back just now; the next read will. */
    if ((rc == UPW_OK || rc == UPW_OUTCOME_UNKNOWN) &&
        table_refresh(t, SCOPE_OWNED, NULL) != UPW_OK)
        t->unsettled_failures++;
    interrupt_swap(suspended);
    offer_prepared(t, NULL, 0);
    if (rc == UPW_OK) table_wake_upkeep(t);
    return rc;
}

static upw_status snapshot_to_plan_on(table *t, unsigned flags, snapshot **out, upw_error *err) {
    if (!(flags & COMMIT_WITHOUT_MEMTABLES)) return table_snapshot_latest(t, out, err);
    snapshot *whole;
    TRY(table_snapshot_latest(t, &whole, err));
    upw_status rc = draft_copy(whole, out, err);
    snapshot_unref(whole);
    for (uint32_t i = 0; rc == UPW_OK && i < (*out)->shards.count; i++) {
        view_range r = (*out)->shards.at[i].views;
        while (r.first < r.end && (*out)->views.at[r.first].segment->kind == SEGMENT_SSTABLE)
            r.first++;
        draft_drop_views(*out, i, r.first, r.end - r.first);
    }
    return rc;
}

/* Another process may have made a shard, or taken one over, since the checkpoint began. */
static upw_status require_every_shard(table *t, const snapshot *s, upw_error *err) {
    for (size_t i = 0; s->catalog->has_spec && i < s->shards.count; i++)
        if (!table_owns_shard(t, i) && !shard_is_retired(&s->shards.at[i]))
            return FAIL(err, UPW_CONFLICT, "another writer claimed shard %s after the checkpoint",
                        lance_uuid_text(s->shards.at[i].id).text);
    return UPW_OK;
}

/* Rule C3 of claim.c. */
static upw_status publish_alone(table *t, const base_edit *edit, const change *c, uint64_t *version,
                                upw_error *err) {
    store_path bar;
    TRY(remote_bar_raise(t, edit->snapshot->catalog->version, &bar, err));
    TRY(table_bar_claims(t, err));
    snapshot *latest;
    upw_status rc = table_snapshot_latest(t, &latest, err);
    if (rc == UPW_OK) {
        rc = require_every_shard(t, latest, err);
        snapshot_unref(latest);
    }
    rc = rc == UPW_OK ? publish(t, edit, c, version, err) : error_as_not_done(rc, err);
    table_allow_claims(t);
    remote_bar_lower(t, &bar, rc);
    return rc;
}

typedef upw_status publisher(table *t, const base_edit *edit, const change *c, uint64_t *version,
                             upw_error *err);

/* Rule B4 of bucket_scope.h. `*held` is the edit's snapshot once it has moved, and the caller's. */
static upw_status publish_in_scope(table *t, publisher *publish_once, base_edit *edit, change *c,
                                   snapshot **held, uint64_t *version, upw_error *err) {
    for (uint64_t n = 1;; n++) {
        upw_status rc = publish_once(t, edit, c, version, err);
        if (rc != UPW_CONFLICT || n == MOST_REBASES) return rc;
        t->env->sleep_ns(
            t->env, (int64_t)(t->env->random(t->env) % (MIN(n, LONGEST_PAUSE_MS) * NS_PER_MS)));
        TRY(interrupt_check(err));
        snapshot *latest;
        bool moved;
        TRY(table_snapshot_latest(t, &latest, err));
        rc = base_edit_rebase(edit, latest, &moved, err);
        snapshot_unref(moved ? *held : latest);
        if (moved) *held = latest;
        TRY(rc);
        if (!moved) return FAIL(err, UPW_CONFLICT, "another commit has changed this scope's rows");
        TRY(error_as_not_done(base_edit_seal(edit, c, err), err));
        TRY(base_edit_confirm_files(edit, err));
    }
}

static upw_status attempt(table *t, unsigned flags, commit_planner *plan, void *context,
                          uint64_t *version, upw_error *err) {
    snapshot *s, *rebased_on = NULL;
    TRY(snapshot_to_plan_on(t, flags, &s, err));
    int64_t started_ns = t->env->wall_ns(t->env);
    base_edit edit = {t, s};
    change c = {0};
    bool skip = false, may_be_published = false;
    upw_status rc;
    *version = s->catalog->version;
    CHECK(manifest_check_writable(s->catalog->manifest, err));
    if (flags & COMMIT_EXCLUSIVE) CHECK(require_every_shard(t, s, err));
    CHECK(plan(context, s, &edit, &c, &skip, err));
    if (skip) { /* The version that made it needless may not be durable yet. */
        rc = table_sync_version(t, s->catalog, err);
        goto done;
    }
    c.is_upkeep = flags & COMMIT_UPKEEP;
    CHECK(base_edit_seal(&edit, &c, err));
    CHECK(interrupt_check(err));
    int64_t taken_ns = t->env->wall_ns(t->env) - started_ns;
    if (taken_ns < 0 || taken_ns >= LONGEST_COMMIT_NS / 2)
        CHECK(base_edit_confirm_files(&edit, err));
    publisher *how = (flags & COMMIT_EXCLUSIVE) && s->catalog->has_spec ? publish_alone : publish;
    rc = table_is_scoped(t) ? publish_in_scope(t, how, &edit, &c, &rebased_on, version, err)
                            : how(t, &edit, &c, version, err);
    may_be_published = rc == UPW_OK || rc == UPW_OUTCOME_UNKNOWN;
done:
    if (rc == UPW_OUTCOME_UNKNOWN && !may_be_published) rc = error_as_not_done(rc, err);
    base_edit_free(&edit, !may_be_published);
    snapshot_unref(rebased_on);
    snapshot_unref(s);
    return rc;
}

static upw_status checkpoint(table *t, upw_error *err) {
    TRY(table_claim_all(t, UPW_DURABILITY_OS, err));
    TRY(table_flush_all(t, err));
    return table_compact(t, err);
}

static upw_status commit_with_retries(table *t, unsigned flags, commit_planner *plan, void *context,
                                      uint64_t *version, upw_error *err) {
    upw_status rc = UPW_CONFLICT;
    for (uint64_t n = 0; n < MOST_ATTEMPTS && rc == UPW_CONFLICT; n++) {
        if (n) t->env->sleep_ns(t->env, (int64_t)(t->env->random(t->env) % (n * NS_PER_MS)));
        if (flags & COMMIT_EXCLUSIVE) TRY(error_as_not_done(checkpoint(t, err), err));
        TRY(mutex_lock_interruptibly(&t->commit_lock, err));
        rc = attempt(t, flags, plan, context, version, err);
        mutex_unlock(&t->commit_lock);
    }
    return rc;
}

upw_status table_commit(table *t, unsigned flags, commit_planner *plan, void *context,
                        uint64_t *version, upw_error *err) {
    if (table_is_scoped(t) && !(flags & COMMIT_IN_SCOPE))
        return FAIL(
            err, UPW_INVALID,
            "this change needs a handle on the whole table, and this one has only some buckets");
    uint64_t committed = 0;
    bool exclusive = flags & COMMIT_EXCLUSIVE;
    if (exclusive) TRY(table_exclude_writes(t, err));
    if (flags & COMMIT_BORROWS) table_begin_borrowing(t);
    memory_budget *outer = budget_enter(t->budget);
    upw_status rc =
        budget_leave(outer, commit_with_retries(t, flags, plan, context, &committed, err), err);
    if (flags & COMMIT_BORROWS) table_end_borrowing(t);
    if (exclusive) table_admit_writes(t);
    if (rc == UPW_OK && version) *version = committed;
    return rc;
}
