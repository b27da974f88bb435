#include "shard/shard.h"

#include "base/interrupt.h"
#include "shard/shard_set.h"
#include "wal/fence.h"

void shard_enter(shard_writer *sh) {
    mutex_lock(&sh->lock);
    while (sh->gated) condition_wait(&sh->gate_opened, &sh->lock);
    sh->gated = true;
    mutex_unlock(&sh->lock);
}

upw_status shard_enter_interruptibly(shard_writer *sh, upw_error *err) {
    upw_status rc = UPW_OK;
    mutex_lock(&sh->lock);
    while (rc == UPW_OK && sh->gated)
        rc = condition_wait_interruptibly(&sh->gate_opened, &sh->lock, err);
    if (rc == UPW_OK) sh->gated = true;
    mutex_unlock(&sh->lock);
    return rc;
}

void shard_leave(shard_writer *sh) {
    mutex_lock(&sh->lock);
    ASSERT(sh->gated);
    sh->gated = false;
    mutex_unlock(&sh->lock);
    condition_wake_one(&sh->gate_opened);
}

bool shard_is_shared(const shard_writer *sh) {
    int64_t until_ns = sh->status.shared_until_ns;
    return until_ns && steady_now(sh->set->res) < until_ns;
}

void shard_take_position(shard_writer *sh, const shard_view *sv) {
    wal_writer *w = &sh->log;
    w->at = sv->log;
    if (sv->manifest_version == w->manifest_version &&
        sv->manifest_read.steady_ns == w->manifest_read.steady_ns)
        return;
    w->manifest_version = sv->manifest_version;
    w->manifest_read = sv->manifest_read;
    if (sv->manifest_read.steady_ns > w->manifest_confirmed.steady_ns)
        w->manifest_confirmed = sv->manifest_read;
    w->manifest_has_changed = false;
}

void shard_fail(shard_writer *sh, const upw_error *why, bool lost_writes) {
    bool fenced = why->code == UPW_FENCED;
    mutex_lock(&sh->lock);
    if (sh->failure.code == UPW_OK || fenced) sh->failure = *why;
    writer_status_end(&sh->status, lost_writes ? SHARD_LOST_WRITES
                                   : fenced    ? SHARD_FENCED
                                               : SHARD_FAILED);
    mutex_unlock(&sh->lock);
    sh->set->follower->refreshes_owed++;
}

upw_status shard_failure_locked(const shard_writer *sh, upw_error *err) {
    shard_state state = shard_state_of(sh);
    if (LIKELY(!shard_state_has_failed(state))) return UPW_OK;
    if (state == SHARD_FENCED && sh->failure.code != UPW_FENCED)
        return wal_fail_fenced(sh->id, err);
    return error_copy(err, &sh->failure);
}

upw_status shard_failure(shard_writer *sh, upw_error *err) {
    mutex_lock(&sh->lock);
    upw_status rc = shard_failure_locked(sh, err);
    mutex_unlock(&sh->lock);
    return rc;
}
