/* A claim goes in rounds. Each reads the shards, and then takes the one step that each still needs.
 * Any step may lose a race or be overtaken, and the next round shows what came of it. */
#include "shard/claim.h"

#include "base/interrupt.h"
#include "base/parallel.h"
#include "segment/advisory_locks.h"
#include "shard/claims_lock.h"
#include "shard/group_commit.h"
#include "shard/hold.h"
#include "snapshot/draft.h"
#include "wal/fence.h"

enum { MAX_ROUNDS = 10000, SYNC_THREADS = 16 };

/* Which manifest a claim rests on. Flushes change neither number. */
typedef struct shard_terms {
    uint64_t epoch, holds;
} shard_terms;

/* One shard's progress. */
typedef struct claimant {
    shard_writer *shard;
    bool takes_over;
    uint64_t raised_epoch; /* The one that it began, or 0. */
    /* The terms that it has seen or published, and those that it had before it last waited out the
     * claims lock. */
    shard_terms known, cleared;
    uint64_t own_hold, own_sentinel; /* The count that its hold made, and a position. */
    bool is_ready;
} claimant;

typedef struct claim {
    shard_set *set;
    claim_request request;
    claimant *claimants; /* Those that are not done. */
    size_t count;
    snapshot *snapshot; /* This round's. */
    bool has_asked_for_table;
    /* A hold waits for any write that has read several of the shards, which it would split in two.
     */
    turn_set logs;
} claim;

static shard_terms terms_of(const shard_view *sv) {
    return (shard_terms){sv->sharing.epoch, sv->sharing.holds};
}

static bool terms_equal(shard_terms a, shard_terms b) {
    return a.epoch == b.epoch && a.holds == b.holds;
}

static const shard_view *view_of(const claim *c, const claimant *one) {
    return &c->snapshot->shards.at[one->shard->index];
}

/* ---- The writers' lock ---- */

/* Takes the lock if need be. Call end_claiming whatever the outcome. */
static upw_status begin_claiming(shard_set *set, upw_error *err) {
    resources *res = set->res;
    mutex_lock(&set->list_lock);
    set->claims_under_way++;
    bool acquired = set->has_writers_lock;
    mutex_unlock(&set->list_lock);
    if (acquired) return UPW_OK;
    TRY(advisory_lock_within(res->store, res->env, WRITERS_LOCK_NAME, true,
                             res->options.takeover ? 0 : res->options.busy_timeout_ms, &acquired,
                             err));
    mutex_lock(&set->list_lock);
    set->has_writers_lock |= acquired;
    mutex_unlock(&set->list_lock);
    if (acquired || res->options.takeover) return UPW_OK;
    return FAIL(err, UPW_BUSY,
                "the table is busy: it is being repaired or dropped, or Upwell 0.1.0 is writing "
                "it. Wait for that to end, or take over");
}

void shards_unlock_if_idle(shard_set *set) {
    mutex_lock(&set->list_lock);
    if (set->has_writers_lock && !set->claims_under_way && !set->current->claimed_shards) {
        store_unlock(set->res->store, WRITERS_LOCK_NAME);
        set->has_writers_lock = false;
    }
    mutex_unlock(&set->list_lock);
}

static void end_claiming(shard_set *set) {
    mutex_lock(&set->list_lock);
    set->claims_under_way--;
    mutex_unlock(&set->list_lock);
    shards_unlock_if_idle(set);
}

upw_status shards_lock_after_takeover(shard_set *set, upw_error *err) {
    if (!set->res->options.takeover || !set->current->claimed_shards) return UPW_OK;
    upw_status rc = begin_claiming(set, err);
    end_claiming(set);
    return rc;
}

/* ---- Steps ---- */

static void note_raise(claimant *one, bool raised) {
    if (!raised) return;
    one->raised_epoch = one->shard->log.epoch;
    one->known = (shard_terms){one->raised_epoch};
}

static void point_writer_at(shard_writer *sh, const snapshot *s) {
    const shard_view *sv = &s->shards.at[sh->index];
    sh->log.address = snapshot_address(s, sv);
    sh->log.epoch = sv->manifest_epoch;
    sh->log.at = sv->log;
    sh->log.manifest_version = sv->manifest_version;
}

/* A lost race is for the next round to see. */
static upw_status put_sentinel(const claim *c, shard_writer *sh, bool removable, upw_error *err) {
    upw_durability durability =
        shards_durability(c->set, c->request.catalog, c->request.durability);
    /* The write that follows syncs a backlog once, where each lost race would sync it again. */
    bool sync = !removable && wal_syncs(c->set->res, durability) &&
                (store_is_remote(c->set->res->store) || !wal_has_backlog(&sh->log));
    upw_status rc = wal_writer_put_sentinel(&sh->log, removable, sync, err);
    return rc == UPW_EXISTS ? UPW_OK : rc;
}

static bool must_begin_epoch(const claimant *one, const shard_view *sv) {
    return shard_state_of(one->shard) == SHARD_UNCLAIMED &&
           (!sv->sharing.epoch || (one->takes_over && !one->raised_epoch));
}

/* Sets `*is_in` if there is nothing left to do for that. */
static upw_status step_into_epoch(const claim *c, claimant *one, bool *is_in, upw_error *err) {
    shard_writer *sh = one->shard;
    const shard_view *sv = view_of(c, one);
    *is_in = false;
    if (sv->log.epoch > sv->manifest_epoch || (one->raised_epoch && !sv->sharing.epoch))
        return wal_fail_fenced(sh->id, err);
    if (must_begin_epoch(one, sv)) {
        bool raised;
        TRY(wal_raise_epoch(&sh->log, &raised, err));
        note_raise(one, raised);
        return UPW_OK;
    }
    *is_in = sv->log.epoch == sv->manifest_epoch;
    return *is_in ? UPW_OK : put_sentinel(c, sh, false, err);
}

static upw_status set_holder(const claim *c, claimant *one, bool is_holder, upw_error *err) {
    uint64_t holds = 0;
    TRY(shard_set_holder(one->shard, c->snapshot, is_holder, &holds, err));
    if (holds) one->known.holds = holds;
    one->own_hold = is_holder ? holds : 0;
    one->own_sentinel = 0;
    return UPW_OK;
}

/* Steps 2 and 3 of hold.h. A sentinel that a flush has passed may be a ghost (wal/receipt.h). */
static upw_status step_to_hold(const claim *c, claimant *one, upw_error *err) {
    const shard_view *sv = view_of(c, one);
    if (!one->own_hold || one->own_hold != sv->sharing.holds ||
        sv->sharing.holder != c->set->turns.id)
        return set_holder(c, one, true, err);
    if (one->own_sentinel > sv->replay_after) {
        one->is_ready = terms_equal(one->cleared, one->known);
        return UPW_OK;
    }
    TRY(put_sentinel(c, one->shard, true, err));
    one->own_sentinel =
        one->shard->log.at.next_position > sv->log.next_position ? sv->log.next_position : 0;
    return UPW_OK;
}

static upw_status take_step(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const claim *c = context;
    claimant *one = &c->claimants[index];
    shard_writer *sh = one->shard;
    const shard_view *sv = view_of(c, one);
    one->is_ready = false;
    TRY(shard_failure(sh, err));
    if (!sv->loaded || sv->log.torn) return UPW_OK;
    point_writer_at(sh, c->snapshot);
    one->known = terms_of(sv);
    bool is_in;
    TRY(step_into_epoch(c, one, &is_in, err));
    if (!is_in) return UPW_OK;
    if (c->request.goal == SHARD_HOLDING) return step_to_hold(c, one, err);
    if (c->request.goal == SHARD_WRITING && shard_is_held_by_another(c->set, sv))
        return set_holder(c, one, false, err);
    one->is_ready = c->request.goal == SHARD_CLAIMED || terms_equal(one->cleared, one->known);
    return UPW_OK;
}

/* ---- A torn tail ---- */

static upw_status mend_under_lock(const claim *c, claimant *one, upw_error *err) {
    shard_writer *sh = one->shard;
    TRY(follower_refresh(c->set->follower, sh->index, err));
    snapshot *s = current_get(c->set->current);
    bool is_torn = s->shards.at[sh->index].log.torn, raised = false;
    upw_status rc = catalog_require_same_spec(c->request.catalog, s->catalog, err);
    point_writer_at(sh, s);
    snapshot_unref(s);
    if (rc == UPW_OK && is_torn) rc = wal_set_tail_aside(&sh->log, &raised, err);
    note_raise(one, raised);
    return rc;
}

/* Rule C3 of wal/fence.h. Another process may have mended it meanwhile, and be writing there. */
static upw_status mend(const claim *c, claimant *one, upw_error *err) {
    shard_set *set = c->set;
    resources *res = set->res;
    if (shard_state_of(one->shard) != SHARD_UNCLAIMED) {
        upw_error problem;
        error_set(&problem, UPW_CONFLICT, "the log of shard %s has lost an entry",
                  lance_uuid_text(one->shard->id).text);
        shard_fail(one->shard, &problem, false);
        return error_copy(err, &problem);
    }
    bool acquired;
    TRY(checked_lock_interruptibly(&set->flush_lock,
                                   err)); /* The other is not against our threads. */
    upw_status rc = advisory_lock_within(res->store, res->env, TORN_TAIL_LOCK_NAME, false,
                                         short_lock_timeout_ms(res), &acquired, err);
    if (rc == UPW_OK && acquired) {
        rc = mend_under_lock(c, one, err);
        store_unlock(res->store, TORN_TAIL_LOCK_NAME);
    } else if (rc == UPW_OK) {
        rc = FAIL(err, UPW_BUSY,
                  "the table is busy: another writer is mending its log after a power loss");
    }
    checked_unlock(&set->flush_lock);
    return rc;
}

/* ---- The last step ---- */

static void enter_snapshot(const claim *c, shard_writer *sh, shard_edit *edit) {
    shard_set *set = c->set;
    const view *active = snapshot_active_memtable(edit->draft, sh->index);
    sh->memtable_is_full = active && memtable_is_full(set->res, edit->draft->catalog, active);
    if (active) draft_backdate_memtable(set->res, edit->draft, sh->index);
    edit->shard->writer = &sh->status;
    sh->logged_end = 0;
    sh->status.state = SHARD_CLAIMED;
    set->current->claimed_shards++;
}

/* Clears `is_ready` if the shard has changed since the round's snapshot. */
static upw_status conclude(const claim *c, claimant *one, upw_error *err) {
    shard_writer *sh = one->shard;
    current_snapshot *cur = c->set->current;
    shard_edit edit;
    checked_lock(&cur->change_lock);
    upw_status rc = shard_edit_begin(cur, sh->index, &edit, err);
    if (rc == UPW_OK) {
        const shard_view *sv = edit.shard;
        one->is_ready = sv->loaded && !sv->log.torn && terms_equal(terms_of(sv), one->known) &&
                        catalogs_route_alike(c->request.catalog, edit.draft->catalog);
        if (one->is_ready) {
            sh->status.epoch = one->known.epoch;
            sh->status.holds = one->known.holds;
            if (shard_state_of(sh) == SHARD_UNCLAIMED) enter_snapshot(c, sh, &edit);
            writer_status_move(&sh->status, c->request.goal);
            shard_take_position(sh, sv);
        }
        shard_edit_finish(&edit);
    }
    checked_unlock(&cur->change_lock);
    return rc;
}

/* ---- Rounds ---- */

/* Whether the round must wait for the table's turn: to end another's hold, to be sure of its own,
 * or not to spoil another's by making a shard. */
static bool needs_table_turn(claim *c) {
    const turn *t = c->request.table_turn;
    bool begins_epoch = false;
    for (size_t i = 0; t && i < c->count; i++) {
        const claimant *one = &c->claimants[i];
        const shard_view *sv = view_of(c, one);
        if (must_begin_epoch(one, sv))
            begins_epoch |= !one->takes_over;
        else if (shard_is_held_by_another(c->set, sv) && (!t->is_held || one->own_hold))
            return true;
    }
    if (!begins_epoch || c->has_asked_for_table) return false;
    c->has_asked_for_table = true;
    return !t->is_held && turn_is_wanted(t);
}

static unsigned threads_for(const claim *c) {
    const resources *res = c->set->res;
    return res->keeps_to_callers_threads ? 1 : MAX(SYNC_THREADS, store_concurrency(res->store));
}

static upw_status take_steps(claim *c, upw_error *err) {
    TRY(catalog_require_same_spec(c->request.catalog, c->snapshot->catalog, err));
    if (needs_table_turn(c)) {
        for (size_t i = 0; i < c->count; i++)
            if (shard_is_held_by_another(c->set, view_of(c, &c->claimants[i])))
                c->claimants[i].own_hold = 0;
        turn_set_release(&c->set->turns, &c->logs);
        return turn_take(c->request.table_turn, 0, err);
    }
    TRY(parallel_for(threads_for(c), c->count, take_step, c, err));
    for (size_t i = 0; i < c->count; i++)
        if (view_of(c, &c->claimants[i])->log.torn) TRY(mend(c, &c->claimants[i], err));
    return UPW_OK;
}

static upw_status run_round(claim *c, upw_error *err) {
    shard_set *set = c->set;
    bool has_new_terms = false;
    if (c->request.goal == SHARD_HOLDING && !c->logs.is_held)
        TRY(turn_set_take(&set->turns, &c->logs, err));
    for (claimant *one = c->claimants; one < c->claimants + c->count; one++) {
        has_new_terms |= !terms_equal(one->cleared, one->known);
        one->cleared = one->known;
        one->is_ready = false;
    }
    if (has_new_terms && c->request.goal != SHARD_CLAIMED) TRY(claims_lock_wait_out(set->res, err));
    TRY(c->count == 1 ? follower_refresh_shard(set->follower, c->claimants->shard->index, err)
                      : follower_refresh(set->follower, FOLLOW_ALL, err));
    c->snapshot = current_get(set->current);
    upw_status rc = take_steps(c, err);
    snapshot_unref(c->snapshot); /* So that the next step need not copy it. */

    size_t left = 0;
    for (size_t i = 0; i < c->count; i++) {
        if (rc == UPW_OK && c->claimants[i].is_ready) rc = conclude(c, &c->claimants[i], err);
        if (!c->claimants[i].is_ready) c->claimants[left++] = c->claimants[i];
    }
    c->count = left;
    return rc;
}

static upw_status run_rounds(claim *c, upw_error *err) {
    snapshot *s = current_get(c->set->current);
    for (claimant *one = c->claimants; one < c->claimants + c->count; one++)
        one->known = terms_of(&s->shards.at[one->shard->index]);
    snapshot_unref(s);
    for (int round = 0; c->count && round < MAX_ROUNDS; round++) {
        TRY(interrupt_check(err));
        TRY(run_round(c, err));
    }
    if (!c->count) return UPW_OK;
    return FAIL(err, UPW_CONFLICT, "the writer of shard %s cannot be overtaken",
                lance_uuid_text(c->claimants->shard->id).text);
}

/* ---- Claiming ---- */

/* For a claim that has failed or is obsolete. It is given up, so that it can be made again, unless
 * the caller must hear of lost writes or of a takeover. */
static upw_status end_broken_claim(shard_writer *sh, upw_error *err) {
    if (shard_state_of(sh) >= SHARD_FENCED) return shard_failure(sh, err);
    upw_error problem;
    upw_status rc =
        shard_state_of(sh) == SHARD_FAILED ? wal_confirm_epoch(&sh->log, &problem) : UPW_OK;
    if (rc == UPW_FENCED) shard_fail(sh, &problem, false);
    return rc == UPW_OK ? shard_release(sh, err) : error_copy(err, &problem);
}

static upw_status add_claimant(claim *c, shard_writer *sh, upw_error *err) {
    const resources *res = c->set->res;
    ASSERT(shard_is_gated(sh));
    shard_drain(sh);
    if (shard_has_reached(sh, c->request.goal)) return UPW_OK;
    bool takes_over = res->options.takeover && shard_state_of(sh) == SHARD_UNCLAIMED;
    if (shard_state_of(sh) > SHARD_HOLDING) TRY(end_broken_claim(sh, err));
    if (shard_state_of(sh) == SHARD_UNCLAIMED)
        sh->status.author = sh->log.author = res->env->random(res->env) | 1;
    c->claimants[c->count++] = (claimant){sh, takes_over};
    turn_set_add(&c->logs, TURN_LOG + shard_board_slot(sh->id));
    return UPW_OK;
}

upw_status shards_claim(shard_set *set, shard_writer *const *shards, size_t count,
                        claim_request request, upw_error *err) {
    if (request.goal == SHARD_HOLDING) TRY(turn_take(request.table_turn, 0, err));
    size_t first = 0;
    while (first < count && shard_has_reached(shards[first], request.goal)) first++;
    if (first == count) return UPW_OK;
    TRY(manifest_check_writable(request.catalog->manifest, err));

    claim c = {set, request};
    VEC(shard_writer *) entered = {0};
    upw_status rc;
    CHECK(begin_claiming(set, err));
    CHECK(store_require_board(set->res->store, err));
    CHECK(ALLOC(c.claimants, count - first, err));
    CHECK(VEC_RESERVE(entered, count - first, err));
    for (size_t i = first; i < count; i++) {
        if (shard_has_reached(shards[i], request.goal)) continue;
        if (!request.gates_held) {
            CHECK(shard_enter_interruptibly(shards[i], err));
            entered.at[entered.count++] = shards[i];
        }
        CHECK(add_claimant(&c, shards[i], err));
    }
    CHECK(run_rounds(&c, err));
    wake_job(set->res, JOB_FLUSH);
    wake_maintenance(set->res);
done:
    turn_set_release(&set->turns, &c.logs);
    while (entered.count) shard_leave(entered.at[--entered.count]);
    mem_free(entered.at);
    mem_free(c.claimants);
    end_claiming(set);
    return error_as_not_done(rc, err);
}

upw_status shards_claim_all(shard_set *set, const snapshot *s, claim_request request,
                            upw_error *err) {
    if (!s->catalog->has_spec) return UPW_OK;
    shard_writer **shards;
    size_t count = 0;
    TRY(ALLOC(shards, s->shards.count, err));
    upw_status rc = UPW_OK;
    for (uint32_t i = 0; i < s->shards.count && rc == UPW_OK; i++)
        if (!shard_is_retired(&s->shards.at[i])) rc = shards_get(set, i, &shards[count++], err);
    if (rc == UPW_OK) rc = shards_claim(set, shards, count, request, err);
    mem_free(shards);
    return rc;
}

upw_status shard_end_hold(shard_writer *sh, const catalog *c, upw_error *err) {
    claim only = {sh->set, {c, SHARD_WRITING}, &(claimant){sh}, 1};
    return error_as_not_done(run_rounds(&only, err), err);
}

/* ---- Releasing ---- */

/* Only a writer has frozen memtables. To a follower those rows are still part of the log. */
static bool must_be_read_again(const shard_writer *sh, const snapshot *s) {
    const shard_view *sv = &s->shards.at[sh->index];
    for (uint32_t at = sv->views.first; at < sv->views.end; at++)
        if (s->views.at[at].frozen) return true;
    return !shard_is_healthy(sh) || sv->unlogged_rows || sv->hidden_rows || sv->unrouted;
}

/* With change_lock held, which it releases. */
static upw_status leave_snapshot(shard_writer *sh, upw_error *err) {
    current_snapshot *cur = sh->set->current;
    upw_status rc = UPW_OK;
    if (cur->snapshot->shards.at[sh->index].writer && must_be_read_again(sh, cur->snapshot)) {
        snapshot_edit edit;
        TRY(edit_begin_locked(cur, &edit, err));
        draft_disown(edit.draft, sh->index);
        return edit_finish(&edit, UPW_OK, err);
    }
    shard_edit edit;
    if ((rc = shard_edit_begin(cur, sh->index, &edit, err)) == UPW_OK) {
        edit.shard->writer = NULL;
        shard_edit_finish(&edit);
    }
    checked_unlock(&cur->change_lock);
    return rc;
}

upw_status shard_release(shard_writer *sh, upw_error *err) {
    ASSERT(shard_is_gated(sh));
    shard_set *set = sh->set;
    if (shard_state_of(sh) == SHARD_UNCLAIMED) return UPW_OK;
    shard_drain(sh);
    if (!set->res->closing) { /* Otherwise nothing will read the snapshot again. */
        checked_lock(&set->flush_lock);
        checked_lock(&set->current->change_lock);
        upw_status rc = leave_snapshot(sh, err);
        checked_unlock(&set->flush_lock);
        TRY(rc);
    }
    upw_status rc = shard_state_of(sh) == SHARD_LOST_WRITES ? shard_failure(sh, err) : UPW_OK;
    mutex_lock(&sh->lock);
    sh->status.state = SHARD_UNCLAIMED;
    sh->failure.code = UPW_OK;
    mutex_unlock(&sh->lock);
    sh->status.shared_until_ns = 0;
    wal_writer_reset(&sh->log);
    set->current->claimed_shards--;
    return rc;
}

upw_status shards_release(shard_set *set, upw_error *err) {
    ASSERT(shards_are_excluded(set));
    shards_drain(set);
    shard_writer *sh;
    upw_status rc = UPW_OK;
    for (size_t i = 0; rc == UPW_OK && (sh = shards_at(set, i)); i++) {
        shard_enter(sh);
        if (shard_state_of(sh) < SHARD_FENCED) rc = shard_release(sh, err);
        shard_leave(sh);
    }
    shards_unlock_if_idle(set);
    return rc;
}
