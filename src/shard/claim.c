#include "shard/claim.h"

#include "follow/base_views.h"
#include "shard/claims_lock.h"
#include "shard/group_commit.h"
#include "shard/lending.h"
#include "snapshot/draft.h"
#include "wal/fence.h"

enum { MAX_ATTEMPTS = 10000 };

static upw_status try_lock(shard_writer *sh, int64_t timeout_ms, upw_error *err) {
    bool acquired;
    TRY(advisory_lock_within(sh->set->res, shard_lock_name(sh->id), timeout_ms, &acquired, err));
    sh->status.holds_lock = acquired;
    return UPW_OK;
}

static upw_status take_lock(shard_writer *sh, upw_error *err) {
    const upw_open_options *o = &sh->set->res->options;
    int64_t timeout_ms = o->takeover ? 0 : o->busy_timeout_ms;
    if (sh->set->borrowing && timeout_ms > 0) {
        TRY(try_lock(sh, 0, err));
        if (!sh->status.holds_lock) TRY(shards_ask_to_borrow(sh->set, err));
    }
    if (!sh->status.holds_lock) TRY(try_lock(sh, timeout_ms, err));
    if (sh->status.holds_lock || o->takeover) return UPW_OK;
    return FAIL(err, UPW_BUSY,
                "shard %s is busy: another writer holds it. Wait for that one to close, or "
                "take over",
                lance_uuid_text(sh->id).text);
}

upw_status shards_lock_taken(shard_set *set, upw_error *err) {
    shard_writer *sh;
    for (size_t i = 0; set->res->options.takeover && (sh = shards_at(set, i)); i++) {
        if (sh->status.holds_lock || !shard_is_healthy(sh)) continue;
        shard_enter(sh);
        upw_status rc =
            !sh->status.holds_lock && shard_is_healthy(sh) ? try_lock(sh, 0, err) : UPW_OK;
        shard_leave(sh);
        TRY(rc);
    }
    return UPW_OK;
}

/* ---- Claiming ---- */

static upw_status read_to_tail(shard_writer *sh, mem_wal_directory directory, shard_view *out,
                               upw_error *err) {
    TRY(follower_refresh(sh->set->follower, sh->index, err));
    snapshot *s = current_get(sh->set->current);
    *out = s->shards.at[sh->index];
    bool has_spec = s->catalog->has_spec && mem_wal_directory_equal(&s->mem_wal, &directory);
    snapshot_unref(s);
    return has_spec ? UPW_OK : FAIL(err, UPW_CONFLICT, "the table's write spec was unset");
}

/* `manifest_version` is the one that raised the epoch. */
static upw_status fence_old_writer(shard_writer *sh, uint64_t manifest_version, bool sync,
                                   upw_error *err) {
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        shard_view sv;
        TRY(read_to_tail(sh, sh->log.address.directory, &sv, err));
        if (!sv.loaded) continue;
        /* A later claimant's entries may all be flushed, so that the log does not show its epoch. A
         * sentinel of ours would then make epochs fall along the log. */
        if (sv.manifest_version != manifest_version) TRY(wal_confirm_epoch(&sh->log, err));
        upw_status rc = wal_fence_old_writer(&sh->log, &sv.log, sync, err);
        if (rc != UPW_EXISTS) return rc;
    }
    return FAIL(err, UPW_CONFLICT, "the writer of shard %s cannot be overtaken",
                lance_uuid_text(sh->id).text);
}

static upw_status become_memtables_writer(shard_writer *sh, snapshot *d, upw_error *err) {
    const resources *res = sh->set->res;
    shard_view *sv = &d->shards.at[sh->index];
    /* From here on only later manifests are probed for, so a rival's must not have been read. */
    if (!sv->loaded || sv->log.next_position != sh->log.next_position ||
        sv->manifest_epoch > sh->log.epoch)
        return wal_fail_fenced(sh->id, err);
    const view *active = snapshot_active_memtable(d, sh->index);
    sh->memtable_is_full = active && memtable_is_full(res, d->catalog, active);
    if (active) draft_backdate_memtable(res, d, sh->index);
    sv->writer = &sh->status;
    sv->log.epoch = sh->log.epoch;
    sv->unlogged_rows = 0;
    return UPW_OK;
}

upw_status shard_start_applying(shard_writer *sh, upw_error *err) {
    ASSERT(shard_is_gated(sh));
    shard_view sv;
    snapshot_edit edit;
    TRY(read_to_tail(sh, sh->log.address.directory, &sv, err));
    TRY(edit_begin(sh->set->current, &edit, err));
    return edit_finish(&edit, become_memtables_writer(sh, edit.draft, err), err);
}

static upw_status become_writer(shard_writer *sh, const catalog *c, upw_durability durability,
                                upw_error *err) {
    resources *res = sh->set->res;
    shard_address address = {manifest_mem_wal_directory(c->manifest), sh->id};
    uint64_t manifest_version;
    shard_view sv;
    TRY(take_lock(sh, err));
    /* First, so that a shard which cannot be read keeps its writer. */
    TRY(read_to_tail(sh, address.directory, &sv, err));
    TRY(wal_raise_epoch(&sh->log, address, &manifest_version, err));
    TRY(claims_lock_wait_out(res, err));
    TRY(fence_old_writer(sh, manifest_version, wal_syncs(res, durability), err));
    TRY(wal_confirm_epoch(&sh->log, err));
    sh->wal_only = c->settings.wal_only;
    sh->status.state = SHARD_CLAIMED;
    return sh->wal_only ? UPW_OK : shard_start_applying(sh, err);
}

static void become_unclaimed(shard_writer *sh) {
    mutex_lock(&sh->lock);
    sh->status.state = SHARD_UNCLAIMED;
    sh->failure.code = UPW_OK;
    mutex_unlock(&sh->lock);
    writer_status_unlock(&sh->status, sh->set->res->store, sh->id);
    wal_writer_reset(&sh->log);
}

/* Another tool may have replaced the write spec, and with it the shard's directory. */
static bool claim_is_for(const shard_writer *sh, const catalog *c) {
    mem_wal_directory directory = manifest_mem_wal_directory(c->manifest);
    return mem_wal_directory_equal(&directory, &sh->log.address.directory);
}

/* For a claim that has failed, or whose rows a refresh had to drop. It is given up, so that it can
 * be made again, unless the caller must hear of lost writes or of a takeover. */
static upw_status end_broken_claim(shard_writer *sh, const catalog *c, upw_error *err) {
    shard_drain(sh);
    if (shard_state_of(sh) == SHARD_LOST_WRITES) return shard_failure(sh, err);
    bool was_lent;
    TRY(shard_was_only_borrowed(sh, &was_lent, err));
    if (!was_lent && shard_state_of(sh) == SHARD_FENCED) return shard_failure(sh, err);
    upw_error problem;
    upw_status rc =
        !was_lent && claim_is_for(sh, c) ? wal_confirm_epoch(&sh->log, &problem) : UPW_OK;
    if (rc == UPW_FENCED) shard_fail(sh, &problem, false);
    return rc == UPW_OK ? shard_release(sh, err) : error_copy(err, &problem);
}

bool shard_is_writable(const shard_writer *sh, const catalog *c) {
    shard_state state = shard_state_of(sh);
    return LIKELY(state == SHARD_APPLYING) ||
           (state == SHARD_CLAIMED && sh->wal_only && claim_is_for(sh, c));
}

upw_status shard_claim(shard_writer *sh, const catalog *c, upw_durability durability,
                       upw_error *err) {
    ASSERT(shard_is_gated(sh));
    if (shard_is_writable(sh, c)) return UPW_OK;
    if (shard_state_of(sh) != SHARD_UNCLAIMED) TRY(end_broken_claim(sh, c, err));
    TRY(manifest_check_writable(c->manifest, err));
    upw_status rc = become_writer(sh, c, durability, err);
    if (rc != UPW_OK) {
        become_unclaimed(sh);
        return error_as_not_done(rc, err);
    }
    shard_set *set = sh->set;
    sh->borrowed = set->borrowing;
    set->current->claimed_shards++;
    wake_job(set->res, JOB_FLUSH);
    wake_upkeep(set->res);
    return UPW_OK;
}

upw_status shard_claim_and_settle(shard_writer *sh, const catalog *c, upw_durability durability,
                                  upw_error *err) {
    TRY(shard_claim(sh, c, durability, err));
    shard_settle(sh);
    TRY(shard_claim(sh, c, durability, err)); /* One of those writes may have failed it. */
    if (shard_state_of(sh) == SHARD_APPLYING) return UPW_OK;
    return follower_refresh(sh->set->follower, sh->index, err);
}

/* ---- Releasing ---- */

/* The shard goes back to being followed, from where its writing ended. */
static upw_status hand_back_memtable(const shard_writer *sh, snapshot *d, upw_error *err) {
    shard_view *sv = &d->shards.at[sh->index];
    if (!sv->writer) return UPW_OK;
    if (!shard_is_healthy(sh) || sv->dropped_frozen_memtable) {
        draft_unload(d, sh->index);
        return draft_load_base(sh->set->follower, d, err);
    }
    sv->writer = NULL;
    sv->log.synced_through = sh->log.synced_through;
    sv->log.next_position = sh->log.next_position;
    /* Only a writer has frozen memtables. To a follower those rows are still part of the log. */
    for (uint32_t at = sv->views.first; at < sv->views.end; at++)
        sv->loaded &= !d->views.at[at].frozen;
    if (!sv->loaded) draft_unload(d, sh->index);
    return UPW_OK;
}

upw_status shard_stop_applying(shard_writer *sh, upw_error *err) {
    ASSERT(shard_is_gated(sh));
    shard_set *set = sh->set;
    shard_drain(sh);
    if (set->res->closing) return UPW_OK; /* Nothing will read the snapshot again. */
    snapshot_edit edit;
    checked_lock(&set->flush_lock);
    upw_status rc = edit_begin(set->current, &edit, err);
    if (rc == UPW_OK) rc = edit_finish(&edit, hand_back_memtable(sh, edit.draft, err), err);
    checked_unlock(&set->flush_lock);
    return rc;
}

upw_status shard_release(shard_writer *sh, upw_error *err) {
    if (shard_state_of(sh) == SHARD_UNCLAIMED) return UPW_OK;
    TRY(shard_stop_applying(sh, err));
    upw_status rc = shard_state_of(sh) == SHARD_LOST_WRITES ? shard_failure(sh, err) : UPW_OK;
    sh->set->current->claimed_shards--;
    become_unclaimed(sh);
    return rc;
}

upw_status shards_release(shard_set *set, upw_error *err) {
    ASSERT(shards_are_excluded(set));
    shards_drain(set);
    shard_writer *sh;
    for (size_t i = 0; (sh = shards_at(set, i)); i++) {
        shard_enter(sh);
        upw_status rc = UPW_OK;
        if (shard_state_of(sh) < SHARD_FENCED) rc = shard_release(sh, err);
        shard_leave(sh);
        TRY(rc);
    }
    return UPW_OK;
}
