#include "commit/transaction.h"

#include "base/interrupt.h"
#include "commit/compact.h"
#include "commit/rebase.h"
#include "shard/claim.h"
#include "shard/claims_lock.h"
#include "shard/flush.h"
#include "snapshot/draft.h"

enum {
    MAX_ATTEMPTS = 1000,
    MAX_LONG_ATTEMPTS = 50,
    MAX_PAUSE_MS = 50,
    /* After this many, a user's call keeps the lock, so that the handle's other threads cannot
       starve it. */
    MAX_UNLOCKED_ATTEMPTS = 3,
    ROWS_WORTH_CHECKPOINTING_AHEAD = 4096,
};

/* ---- The lock ---- */

static upw_status take_lock(transaction *tx, upw_error *err) {
    committer *cm = tx->committer;
    if (tx->locked) return UPW_OK;
    if (tx->flags & COMMIT_SHARES_WRITE_LOCK) TRY(shards_begin_write(cm->shards, err));
    upw_status rc = checked_lock_interruptibly(&cm->commit_lock, err);
    if (rc != UPW_OK && tx->flags & COMMIT_SHARES_WRITE_LOCK) shards_end_write(cm->shards);
    tx->locked = rc == UPW_OK;
    return rc;
}

static void release_lock(transaction *tx) {
    if (!tx->locked) return;
    checked_unlock(&tx->committer->commit_lock);
    if (tx->flags & COMMIT_SHARES_WRITE_LOCK) shards_end_write(tx->committer->shards);
    tx->locked = false;
}

void transaction_unlock(transaction *tx) {
    if (!tx->locked) return;
    if (++tx->long_attempts <= MAX_UNLOCKED_ATTEMPTS || tx->flags & COMMIT_UPKEEP) release_lock(tx);
}

/* A random pause keeps two processes from racing in step. The first retry has none: the usual
 * reason for it is a commit that is long over. */
static upw_status pause_before(const transaction *tx, unsigned attempt, upw_error *err) {
    env *e = tx->committer->res->env;
    if (attempt > 1)
        e->sleep_ns(e, (int64_t)(e->random(e) % (MIN(attempt, MAX_PAUSE_MS) * NS_PER_MS)));
    return interrupt_check(err);
}

/* ---- Publishing ---- */

static upw_status publish(transaction *tx, upw_error *err) {
    committer *cm = tx->committer;
    follower *f = cm->follower;
    ASSERT(holds(&cm->commit_lock));
    const manifest *base = tx->snapshot->catalog->manifest;
    follower_offer(f, tx->edit.views.at, tx->edit.views.count);
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0}); /* It has begun to commit. */
    upw_status rc =
        commit_change(cm->res->store, cm->res->env, "", base, &tx->change, true, NULL, err);
    tx->may_be_published = rc == UPW_OK || rc == UPW_OUTCOME_UNKNOWN;
    if (rc == UPW_OK) f->synced_version = tx->version = base->version + 1;
    /* It is committed even if we cannot read it back just now; the next read will. */
    if (tx->may_be_published && follower_refresh(f, FOLLOW_NONE, NULL) != UPW_OK)
        f->refreshes_owed++;
    interrupt_swap(suspended);
    follower_offer(f, NULL, 0);
    if (rc == UPW_OK) wake_maintenance(cm->res);
    return rc;
}

/* Another process may have made a shard, or ended a hold, since the checkpoint began. */
static upw_status require_every_shard(shard_set *set, const snapshot *s, upw_error *err) {
    for (size_t i = 0; s->catalog->has_spec && i < s->shards.count; i++)
        if (!(shards_own(set, s, i) && shard_has_reached(shards_at(set, i), SHARD_HOLDING)) &&
            !shard_is_retired(&s->shards.at[i]))
            return FAIL(err, UPW_CONFLICT, "another writer claimed shard %s after the checkpoint",
                        lance_uuid_text(s->shards.at[i].id).text);
    return UPW_OK;
}

/* See shard/claims_lock.h. */
static upw_status publish_alone(transaction *tx, upw_error *err) {
    committer *cm = tx->committer;
    ASSERT(shards_are_excluded(cm->shards));
    claims_lock lock;
    TRY(claims_lock_take(cm->res, tx->snapshot->catalog->version, &lock, err));
    snapshot *latest;
    upw_status rc = follower_latest(cm->follower, &latest, err);
    if (rc == UPW_OK) {
        rc = require_every_shard(cm->shards, latest, err);
        snapshot_unref(latest);
    }
    rc = rc == UPW_OK ? publish(tx, err) : error_as_not_done(rc, err);
    claims_lock_release(cm->res, &lock, rc);
    return rc;
}

static upw_status confirm_files_of(transaction *tx, const fragment_info *fragments, size_t count,
                                   upw_error *err) {
    for (const fragment_info *f = fragments; f < END_OF(fragments, count); f++) {
        for (size_t i = 0; i < f->file_count; i++) {
            store_path path = data_path_of("", &f->files[i]);
            bool exists;
            TRY(store_exists(tx->committer->res->store, path.text, &exists, err));
            if ((tx->lost_files = !exists))
                return FAIL(err, UPW_CONFLICT, "the commit took so long that clean-up removed %s",
                            path.text);
        }
    }
    return UPW_OK;
}

static upw_status confirm_old_files(transaction *tx, upw_error *err) {
    int64_t age_ns = wall_now(tx->committer->res) - tx->files_since_ns;
    if (age_ns >= 0 && age_ns < MAX_COMMIT_NS / 2) return UPW_OK;
    TRY(confirm_files_of(tx, tx->change.added, tx->change.added_count, err));
    return confirm_files_of(tx, tx->change.updated, tx->change.updated_count, err);
}

static upw_status build_and_publish(transaction *tx, upw_error *err) {
    if (base_edit_has_building_left(&tx->edit)) {
        if (!tx->is_quick) transaction_unlock(tx);
        TRY(base_edit_build(&tx->edit, err));
    }
    TRY(take_lock(tx, err));
    catalog *known = current_catalog(tx->committer->current);
    bool is_behind = known->version > tx->snapshot->catalog->version;
    catalog_unref(known);
    if (is_behind)
        return FAIL(err, UPW_CONFLICT, "other commits keep changing the table; try again");
    TRY(base_edit_finalize(&tx->edit, &tx->change, err));
    TRY(interrupt_check(err));
    TRY(confirm_old_files(tx, err));
    return tx->flags & COMMIT_EXCLUSIVE && tx->snapshot->catalog->has_spec ? publish_alone(tx, err)
                                                                           : publish(tx, err);
}

/* Leaves `err` as it is unless it fails. */
static upw_status move_to_latest(transaction *tx, bool *moved, upw_error *err) {
    snapshot *latest;
    TRY(follower_latest(tx->committer->follower, &latest, err));
    upw_status rc = rebase_row_edit(&tx->edit, latest, tx->flags & COMMIT_BLIND_APPEND, moved, err);
    snapshot_unref(*moved ? tx->snapshot : latest);
    if (*moved) tx->snapshot = latest;
    return rc == UPW_OK && *moved ? manifest_check_writable(latest->catalog->manifest, err) : rc;
}

static upw_status commit_plan(transaction *tx, upw_error *err) {
    /* The version that made the commit needless may not be durable yet. */
    if (tx->skip) return follower_sync_version(tx->committer->follower, tx->snapshot->catalog, err);
    tx->change.is_upkeep = tx->flags & COMMIT_UPKEEP;
    for (unsigned attempt = 1;; attempt++) {
        upw_status rc = build_and_publish(tx, err);
        if (rc != UPW_CONFLICT || !(tx->flags & COMMIT_ROWS_ONLY) || tx->lost_files ||
            attempt == MAX_ATTEMPTS)
            return rc;
        bool moved;
        TRY(pause_before(tx, attempt, err));
        TRY(move_to_latest(tx, &moved, err));
        if (!moved) return rc;
    }
}

/* ---- Attempts ---- */

static upw_status take_snapshot(transaction *tx, upw_error *err) {
    snapshot *latest, *d;
    TRY(follower_latest(tx->committer->follower, &latest, err));
    if (!(tx->flags & COMMIT_WITHOUT_MEMTABLES)) {
        tx->snapshot = latest;
        return UPW_OK;
    }
    upw_status rc = draft_copy(latest, &d, err);
    snapshot_unref(latest);
    TRY(rc);
    for (uint32_t i = 0; i < d->shards.count; i++) {
        view_range r = d->shards.at[i].views;
        while (r.first < r.end && d->views.at[r.first].segment->kind == SEGMENT_SSTABLE) r.first++;
        draft_drop_views(d, i, r.first, r.end - r.first);
    }
    tx->snapshot = d;
    return UPW_OK;
}

static upw_status checkpoint_every_shard(transaction *tx, upw_error *err) {
    committer *cm = tx->committer;
    snapshot *s;
    shards_drain(cm->shards);
    TRY(follower_latest(cm->follower, &s, err));
    upw_status rc = shards_claim_all(
        cm->shards, s,
        (claim_request){s->catalog, SHARD_HOLDING, UPW_DURABILITY_OS, &tx->table_turn}, err);
    snapshot_unref(s);
    TRY(rc);
    TRY(shards_flush_all(cm->shards, err));
    return compact(cm, err);
}

static upw_status begin_attempt(transaction *tx, upw_error *err) {
    committer *cm = tx->committer;
    TRY(pause_before(tx, tx->attempts, err));
    if (tx->flags & COMMIT_EXCLUSIVE) TRY(checkpoint_every_shard(tx, err));
    TRY(take_lock(tx, err));
    TRY(take_snapshot(tx, err));
    base_edit_init(&tx->edit, cm->res, tx->snapshot);
    tx->version = tx->snapshot->catalog->version;
    TRY(manifest_check_writable(tx->snapshot->catalog->manifest, err));
    return tx->flags & COMMIT_EXCLUSIVE ? require_every_shard(cm->shards, tx->snapshot, err)
                                        : UPW_OK;
}

static void end_attempt(transaction *tx) {
    release_lock(tx);
    if (tx->snapshot) base_edit_free(&tx->edit, tx->may_be_published);
    snapshot_unref(tx->snapshot);
    tx->snapshot = NULL;
    tx->change = (change){0};
    tx->skip = tx->is_quick = false;
    tx->attempts++;
}

/* ---- The whole transaction ---- */

/* Every process's writes wait for an exclusive commit's checkpoint. So the bulk of the rows is
 * moved beforehand, while writes go on. */
static upw_status checkpoint_ahead(committer *cm, upw_error *err) {
    snapshot *s = current_get(cm->current);
    bool is_worth_it = snapshot_fresh_rows(s) >= ROWS_WORTH_CHECKPOINTING_AHEAD;
    snapshot_unref(s);
    if (!is_worth_it) return UPW_OK;
    TRY(flush_every_shard(cm, err));
    return compact(cm, err);
}

static upw_status start(transaction *tx, upw_error *err) {
    committer *cm = tx->committer;
    if (is_scoped(cm->res) && !(tx->flags & COMMIT_IN_SCOPE))
        return FAIL(
            err, UPW_INVALID,
            "this change needs a handle on the whole table, and this one has only some buckets");
    if (tx->flags & COMMIT_EXCLUSIVE) {
        TRY(error_as_not_done(checkpoint_ahead(cm, err), err));
        TRY(shards_exclude_writes(cm->shards, err));
    }
    tx->table_turn = turn_of(&cm->shards->turns, TURN_TABLE, NULL);
    tx->outer_budget = budget_enter(cm->res->memory.budget);
    if (!tx->files_since_ns) tx->files_since_ns = wall_now(cm->res);
    tx->started = true;
    return UPW_OK;
}

static upw_status finish(transaction *tx, upw_status rc, upw_error *err) {
    rc =
        budget_leave(tx->outer_budget, tx->may_be_published ? rc : error_as_not_done(rc, err), err);
    turn_release(&tx->table_turn);
    if (tx->flags & COMMIT_EXCLUSIVE) shards_admit_writes(tx->committer->shards);
    return rc;
}

static bool may_try_again(const transaction *tx, upw_status rc) {
    unsigned long_attempts = tx->flags & COMMIT_EXCLUSIVE ? tx->attempts : tx->long_attempts;
    return rc == UPW_CONFLICT && tx->attempts < MAX_ATTEMPTS && long_attempts < MAX_LONG_ATTEMPTS;
}

bool transaction_next(transaction *tx, upw_status *rc, upw_error *err) {
    if (tx->started) {
        if (*rc == UPW_OK) {
            tx->lost_files = false; /* A plan that got to its end has heard of it. */
            *rc = commit_plan(tx, err);
        }
        if (tx->lost_files) tx->files_since_ns = wall_now(tx->committer->res);
        end_attempt(tx);
    } else if ((*rc = start(tx, err)) != UPW_OK) {
        return false;
    }
    while (!tx->attempts || may_try_again(tx, *rc)) {
        if ((*rc = begin_attempt(tx, err)) == UPW_OK) return true;
        end_attempt(tx);
    }
    *rc = finish(tx, *rc, err);
    return false;
}
