#include "shard/flush.h"

#include "base/interrupt.h"
#include "shard/claim.h"
#include "shard/generation.h"
#include "shard/group_commit.h"
#include "snapshot/draft.h"

enum {
    MAX_ATTEMPTS = 100,
    /* A log with more than either of these slows every later opening of the table. */
    SLOW_REPLAY_BYTES = 4 << 20,
    SLOW_REPLAY_BATCHES = 256,
};

upw_status shard_freeze(shard_writer *sh, upw_error *err) {
    ASSERT(shard_is_gated(sh));
    shard_set *set = sh->set;
    shard_drain(sh); /* L1 */
    shard_edit edit;
    checked_lock(&set->current->change_lock);
    upw_status rc = shard_edit_begin(set->current, sh->index, &edit, err);
    if (rc == UPW_OK) {
        shard_view *sv = edit.shard;
        view *active = snapshot_active_memtable(edit.draft, sh->index);
        sh->memtable_is_full = false;
        if (active && active->rows && sv->writer && sv->loaded && shard_is_healthy(sh)) {
            active->frozen = true;
            active->last_position = sv->log.next_position - 1;
            sv->next_generation++;
        }
        shard_edit_finish(&edit);
    }
    checked_unlock(&set->current->change_lock);
    set->frozen_ns = steady_now(set->res);
    wake_job(set->res, JOB_FLUSH);
    return rc;
}

upw_status shards_flush_frozen(shard_set *set, upw_error *err) {
    for (bool flushed = true; flushed && !set->res->closing;)
        TRY(flush_generation(set, NULL, 0, &flushed, err));
    return UPW_OK;
}

/* ---- Choosing what to freeze ---- */

static upw_status freeze_if_claimed(shard_set *set, size_t shard_index, upw_error *err) {
    shard_writer *sh = shards_at(set, shard_index);
    TRY(shard_enter_interruptibly(sh, err));
    upw_status rc = shard_state_of(sh) != SHARD_UNCLAIMED ? shard_freeze(sh, err) : UPW_OK;
    shard_leave(sh);
    return rc;
}

/* Only the memtables of shards that this handle writes. */
static const view *own_memtable(const snapshot *s, uint32_t shard_index) {
    const view *v = snapshot_active_memtable(s, shard_index);
    return v && v->rows && s->shards.at[shard_index].writer && !s->catalog->settings.wal_only
               ? v
               : NULL;
}

static upw_status freeze_largest(shard_set *set, bool *frozen, upw_error *err) {
    snapshot *s = current_get(set->current);
    uint32_t largest = NO_SHARD;
    for (uint32_t i = 0; i < s->shards.count; i++) {
        const view *v = shards_own(set, s, i) ? own_memtable(s, i) : NULL;
        if (v && (largest == NO_SHARD || view_bytes(v) > view_bytes(own_memtable(s, largest))))
            largest = i;
    }
    snapshot_unref(s);
    *frozen = largest != NO_SHARD;
    return *frozen ? freeze_if_claimed(set, largest, err) : UPW_OK;
}

upw_status shards_make_room(shard_set *set, const catalog *c, upw_error *err) {
    uint64_t allowance = memtable_allowance(set->current, c);
    bool progress = true;
    /* Many shards share it, so the largest starts on its way out well before it is spent. */
    if (UNLIKELY(set->current->active_bytes > allowance / 4 * 3))
        TRY(freeze_largest(set, &progress, err));
    while (UNLIKELY(set->current->active_bytes + set->current->frozen_bytes > allowance) &&
           progress) {
        upw_status rc = flush_generation(set, NULL, allowance, &progress, err);
        if (rc != UPW_OK) {
            error_prefix(err, "the memtables are full, and flushing one failed");
            return error_as_not_done(rc, err);
        }
        if (!progress && set->current->active_bytes > allowance)
            TRY(freeze_largest(set, &progress, err));
    }
    return UPW_OK;
}

/* A writer that has none of the rows leaves them for longer to those that have. */
static bool is_old(const shard_writer *sh, const catalog *c, const view *v) {
    bool has_own_rows = sh->logged_ns >= v->started_ns || !sh->status.shared_until_ns;
    uint64_t age_ms = (uint64_t)((steady_now(sh->set->res) - v->started_ns) / NS_PER_MS);
    return age_ms / (has_own_rows ? 1 : 2) >= c->settings.memtable_age_ms;
}

static bool is_due(shard_set *set, const snapshot *s, uint32_t shard_index, bool thorough) {
    const view *v = own_memtable(s, shard_index);
    if (!v) return false;
    const shard_writer *sh = shards_at(set, shard_index);
    return sh->memtable_is_full || is_old(sh, s->catalog, v) ||
           (thorough &&
            (view_bytes(v) >= SLOW_REPLAY_BYTES || v->segment->log_bytes >= SLOW_REPLAY_BYTES ||
             v->batches >= SLOW_REPLAY_BATCHES));
}

/* Another process may have flushed the rows by now, or added to them. */
static upw_status freeze_if_still_due(shard_set *set, shard_writer *sh, bool thorough,
                                      upw_error *err) {
    snapshot *s;
    TRY(follower_for_write(set->follower, (shard_choice){&sh->id, 1}, &s, err));
    bool due = is_due(set, s, sh->index, thorough);
    snapshot_unref(s);
    return due ? freeze_if_claimed(set, sh->index, err) : UPW_OK;
}

upw_status shards_freeze_due(shard_set *set, bool thorough, upw_error *err) {
    VEC(shard_writer *) due = {0};
    snapshot *s = current_get(set->current);
    upw_status rc = UPW_OK;
    for (uint32_t i = 0; i < s->shards.count && rc == UPW_OK; i++)
        if (is_due(set, s, i, thorough)) rc = VEC_PUSH(due, shards_at(set, i), err);
    snapshot_unref(s);
    for (size_t i = 0; i < due.count && rc == UPW_OK; i++)
        rc = freeze_if_still_due(set, due.at[i], thorough, err);
    mem_free(due.at);
    TRY(rc);

    /* Other tables that share the budget may be waiting for the room. */
    for (bool frozen = true; frozen && budget_wants_flush(set->res->memory.budget);) {
        TRY(freeze_largest(set, &frozen, err));
        TRY(shards_flush_frozen(set, err));
    }
    return UPW_OK;
}

/* ---- Flushing on request ---- */

static bool has_unflushed_rows(const snapshot *s, uint32_t shard_index) {
    const shard_view *sv = &s->shards.at[shard_index];
    view_range r = sv->views;
    return sv->hidden_rows ||
           (r.end > r.first && s->views.at[r.end - 1].segment->kind == SEGMENT_MEMTABLE);
}

upw_status sync_flushes(store *st, const snapshot *s, upw_error *err) {
    for (size_t i = 0; i < s->shards.count; i++) {
        const shard_view *sv = &s->shards.at[i];
        if (sv->manifest_is_durable) continue;
        uint32_t at = sv->views.first;
        for (; at < sv->views.end && s->views.at[at].segment->kind == SEGMENT_SSTABLE; at++) {
            const manifest *dataset = s->views.at[at].segment->dataset;
            if (!dataset->synced) TRY(manifest_sync(st, dataset, err));
        }
        shard_manifest listing = {.shard = snapshot_address(s, sv),
                                  .version = sv->manifest_version};
        if (at > sv->views.first) TRY(shard_manifest_sync(st, &listing, err));
    }
    return UPW_OK;
}

/* The shards that are yet to be flushed, and for each the last entry that must be. */
typedef struct flush_request {
    shard_set *set;
    shard_writer **shards;
    uint64_t *through;
    size_t count;
} flush_request;

static upw_status freeze_each(const flush_request *r, upw_error *err) {
    for (size_t i = 0; i < r->count; i++) TRY(freeze_if_claimed(r->set, r->shards[i]->index, err));
    return UPW_OK;
}

/* They are counted first, so that it ends although writers go on freezing more. */
static upw_status flush_frozen_so_far(const shard_writer *sh, upw_error *err) {
    snapshot *s = current_get(sh->set->current);
    view_range r = s->shards.at[sh->index].views;
    size_t frozen = 0;
    for (uint32_t at = r.first; at < r.end; at++) frozen += s->views.at[at].frozen;
    snapshot_unref(s);
    for (bool flushed = true; frozen && flushed; frozen--)
        TRY(flush_generation(sh->set, sh, 0, &flushed, err));
    return UPW_OK;
}

/* Leaves in the request the shards whose flush has been undone: another process has flushed fewer
 * rows meanwhile. A shard that failed on the way was passed over, which the caller must hear of. */
static upw_status drop_flushed(flush_request *r, const snapshot *s, upw_error *err) {
    size_t left = 0;
    for (size_t i = 0; i < r->count; i++) {
        shard_writer *sh = r->shards[i];
        if (s->shards.at[sh->index].replay_after >= r->through[i] ||
            !has_unflushed_rows(s, sh->index))
            continue;
        TRY(shard_failure(sh, err));
        r->through[left] = r->through[i];
        r->shards[left++] = sh;
    }
    r->count = left;
    return UPW_OK;
}

/* The current snapshot, with every entry that this handle has logged. */
static upw_status loaded_snapshot(shard_set *set, snapshot **out, upw_error *err) {
    bool owes = owes_a_refresh(set->follower);
    *out = current_get(set->current);
    if (!owes && (*out)->fully_loaded) return UPW_OK;
    snapshot_unref(*out);
    return follower_latest(set->follower, out, err);
}

/* Replaces `*s` by a later snapshot, or after a failure by NULL. */
static upw_status flush_round(flush_request *r, snapshot **s, bool is_first, upw_error *err) {
    catalog *c = catalog_ref((*s)->catalog);
    snapshot_unref(*s); /* So that freezing need not copy it. */
    *s = NULL;
    upw_status rc = shards_claim(r->set, r->shards, r->count,
                                 (claim_request){c, SHARD_CLAIMED, UPW_DURABILITY_OS}, err);
    catalog_unref(c);
    TRY(rc);
    for (size_t i = 0; i < r->count; i++) shard_drain(r->shards[i]);
    snapshot *drained;
    TRY(loaded_snapshot(r->set, &drained, err));
    for (size_t i = 0; is_first && i < r->count; i++)
        r->through[i] = drained->shards.at[r->shards[i]->index].log.next_position - 1;
    snapshot_unref(drained);

    TRY(freeze_each(r, err));
    for (size_t i = 0; i < r->count; i++) TRY(flush_frozen_so_far(r->shards[i], err));
    TRY(loaded_snapshot(r->set, &drained, err));
    return drop_flushed(r, *s = drained, err);
}

upw_status shards_flush(shard_set *set, snapshot *s, const bool *which, upw_error *err) {
    flush_request r = {set};
    upw_status rc;
    CHECK(ALLOC(r.shards, s->shards.count, err));
    CHECK(ALLOC(r.through, s->shards.count, err));
    for (uint32_t i = 0; i < s->shards.count; i++)
        if ((!which || which[i]) && has_unflushed_rows(s, i))
            CHECK(shards_get(set, i, &r.shards[r.count++], err));
    for (int round = 0; r.count; round++) {
        if (round == MAX_ATTEMPTS)
            CHECK(FAIL(err, UPW_CONFLICT, "other writers keep flushing the table first"));
        CHECK(flush_round(&r, &s, round == 0, err));
    }
    CHECK(follower_sync_version(set->follower, s->catalog, err));
    CHECK(sync_flushes(set->res->store, s, err));
    /* Lost writes leave nothing to flush, yet success would say that they are stored. */
    rc = shards_report_losses(set, err);
done:
    snapshot_unref(s);
    mem_free(r.shards);
    mem_free(r.through);
    return rc;
}

upw_status shards_flush_all(shard_set *set, upw_error *err) {
    snapshot *s;
    TRY(follower_latest(set->follower, &s, err));
    return shards_flush(set, s, NULL, err);
}
