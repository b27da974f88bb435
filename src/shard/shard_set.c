#include "shard/shard_set.h"

#include <inttypes.h>

#include "base/interrupt.h"
#include "follow/baseline.h"
#include "shard/claim.h"
#include "shard/group_commit.h"

void shards_init(shard_set *set, follower *f, indexer *x) {
    set->res = f->res;
    set->current = f->current;
    set->follower = f;
    set->indexer = x;
    set->unsharded_id = shard_id_unsharded();
    mutex_init(&set->exclusion_lock.inner);
    shared_lock_init(&set->write_lock);
    turns_init(&set->turns, f->res);
    key_locks_init(&set->key_locks);
    mutex_init(&set->flush_lock.inner);
    mutex_init(&set->list_lock);
}

void shards_free(shard_set *set) {
    turns_free(&set->turns);
    for (size_t i = 0; i < set->shards.count; i++) {
        wal_writer_reset(&set->shards.at[i]->log);
        mem_free(set->shards.at[i]);
    }
    mem_free(set->shards.at);
    mem_free(set->lost_earlier.at);
}

shard_writer *shards_at(shard_set *set, size_t shard_index) {
    mutex_lock(&set->list_lock);
    shard_writer *sh = shard_index < set->shards.count ? set->shards.at[shard_index] : NULL;
    mutex_unlock(&set->list_lock);
    return sh;
}

/* With list_lock held. */
static upw_status add_shard(shard_set *set, const snapshot *s, upw_error *err) {
    shard_writer *sh;
    TRY(VEC_RESERVE(set->shards, 1, err));
    TRY(NEW(sh, 1, err));
    sh->set = set;
    sh->index = (uint32_t)set->shards.count;
    sh->id = s->shards.at[sh->index].id;
    sh->log.res = set->res;
    sh->log.own_news = &set->follower->news;
    mutex_init(&sh->lock);
    condition_init(&sh->gate_opened);
    condition_init(&sh->joined);
    condition_init(&sh->progressed);
    set->shards.at[set->shards.count++] = sh;
    return UPW_OK;
}

upw_status shards_get(shard_set *set, uint32_t shard_index, shard_writer **out, upw_error *err) {
    if (LIKELY(*out = shards_at(set, shard_index))) return UPW_OK;
    snapshot *s = current_get(set->current);
    ASSERT(shard_index < s->shards.count);
    upw_status rc = UPW_OK;
    mutex_lock(&set->list_lock);
    while (rc == UPW_OK && set->shards.count <= shard_index) rc = add_shard(set, s, err);
    if (rc == UPW_OK) *out = set->shards.at[shard_index];
    mutex_unlock(&set->list_lock);
    snapshot_unref(s);
    return rc;
}

/* A private snapshot may have another shard at an index that the current one lacked. */
bool shards_own(shard_set *set, const snapshot *s, size_t shard_index) {
    const shard_writer *sh = shards_at(set, shard_index);
    return sh && lance_uuid_equal(sh->id, s->shards.at[shard_index].id) && shard_is_healthy(sh);
}

/* ---- The write lock ---- */

/* A call that waits to hold the lock exclusively gives up its place now and then, to ask whether it
 * has been interrupted. Writes would slip past it, so they wait at exclusion_lock instead. */
upw_status shards_begin_write(shard_set *set, upw_error *err) {
    if (UNLIKELY(set->excluding)) {
        TRY(checked_lock_interruptibly(&set->exclusion_lock, err));
        checked_unlock(&set->exclusion_lock);
    }
    return lock_shared_interruptibly(&set->write_lock, err);
}

void shards_end_write(shard_set *set) {
    lock_release(&set->write_lock);
}

upw_status shards_exclude_writes(shard_set *set, upw_error *err) {
    TRY(checked_lock_interruptibly(&set->exclusion_lock, err));
    set->excluding = true;
    upw_status rc = lock_exclusive_interruptibly(&set->write_lock, err);
    if (rc == UPW_OK) return UPW_OK;
    set->excluding = false;
    checked_unlock(&set->exclusion_lock);
    return rc;
}

void shards_admit_writes(shard_set *set) {
    set->excluding = false;
    lock_release(&set->write_lock);
    checked_unlock(&set->exclusion_lock);
}

/* ---- All the shards at once ---- */

upw_durability shards_durability(const shard_set *set, const catalog *c, upw_durability asked) {
    upw_durability of_handle = set->res->options.durability;
    return asked ? asked : of_handle ? of_handle : c->settings.durability;
}

void shards_drain(shard_set *set) {
    shard_writer *sh;
    for (size_t i = 0; (sh = shards_at(set, i)); i++) shard_drain(sh);
}

void shards_note_loss(shard_set *set, uint64_t ticket, const upw_error *why) {
    mutex_lock(&set->list_lock);
    /* Without memory the two ranges become one, which errs on the safe side. */
    if (set->lost.first && set->lost.end != UINT64_MAX &&
        VEC_PUSH(set->lost_earlier, set->lost, NULL) == UPW_OK)
        set->lost.first = 0;
    if (!set->lost.first || ticket < set->lost.first) set->lost.first = ticket;
    set->lost.end = UINT64_MAX;
    set->lost.why = *why;
    mutex_unlock(&set->list_lock);
}

upw_status shards_report_losses(shard_set *set, upw_error *err) {
    mutex_lock(&set->list_lock);
    upw_status rc = set->lost.end == UINT64_MAX ? error_copy(err, &set->lost.why) : UPW_OK;
    mutex_unlock(&set->list_lock);
    return rc;
}

upw_status shards_wait(shard_set *set, uint64_t ticket, upw_error *err) {
    if (ticket > set->last_ticket)
        return FAIL(err, UPW_INVALID, "this handle has not given out ticket %" PRIu64, ticket);
    shards_drain(set);
    mutex_lock(&set->list_lock);
    upw_status rc = UPW_OK;
    for (size_t i = 0; i <= set->lost_earlier.count && rc == UPW_OK; i++) {
        const ticket_range *r = i ? &set->lost_earlier.at[i - 1] : &set->lost;
        if (ticket >= r->first && ticket < r->end) rc = error_copy(err, &r->why);
    }
    mutex_unlock(&set->list_lock);
    return rc;
}

upw_status shards_open_writers(shard_set *set, upw_error *err) {
    TRY(shards_exclude_writes(set, err));
    turn table_turn = turn_of(&set->turns, TURN_TABLE, NULL);
    snapshot *s;
    upw_status rc = follower_latest(set->follower, &s, err);
    if (rc == UPW_OK) {
        rc = shards_claim_all(
            set, s, (claim_request){s->catalog, SHARD_WRITING, .table_turn = &table_turn}, err);
        snapshot_unref(s);
    }
    turn_release(&table_turn);
    shards_admit_writes(set);
    return rc;
}

/* A failure is only logged. The baseline (follow/baseline.h) matters only if another tool both
 * writes those keys and removes its history. */
static void leave_baseline(shard_set *set) {
    upw_error problem;
    shards_drain(set);
    if (baseline_store_if_due(set->follower, true, &problem) != UPW_OK)
        log_message(set->res, UPW_LOG_INFO, "the baseline of the fresh rows was not stored: %s",
                    problem.message);
}

upw_status shards_close_writers(shard_set *set, upw_error *err) {
    lock_exclusive(&set->write_lock); /* Closing cannot be interrupted. */
    leave_baseline(set);
    upw_status first = UPW_OK;
    shard_writer *sh;
    for (size_t i = 0; (sh = shards_at(set, i)); i++) {
        shard_enter(sh);
        upw_status rc = shard_release(sh, first == UPW_OK ? err : NULL);
        shard_leave(sh);
        if (first == UPW_OK) first = rc;
    }
    shards_unlock_if_idle(set);
    mutex_lock(&set->list_lock);
    if (set->lost.end == UINT64_MAX) set->lost.end = set->last_ticket + 1;
    mutex_unlock(&set->list_lock);
    lock_release(&set->write_lock);
    return first;
}
