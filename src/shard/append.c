#include "shard/append.h"

#include "base/parallel.h"
#include "shard/apply_writes.h"
#include "shard/claim.h"
#include "snapshot/stored_kills.h"
#include "wal/overlap.h"
#include "wal/receipt.h"

enum {
    MAX_LOSSES = 10000,
    LOSSES_BEFORE_QUEUEING = 3,
    MAX_RESERVATIONS = 2,
    BRIEF_BYTES = 1 << 20
};

/* Without a board, a writer that has just won a position knows the next one a round trip sooner
 * than any other, and would win for ever. So one whose entries follow closely looks this often for
 * others' turn files, and then queues behind them. */
#define STREAK_NS NS_PER_SECOND
#define LOOK_NS (400 * NS_PER_MS)
/* A writer that comes back within this time is still ahead of the others. */
#define HEAD_START_NS (10 * NS_PER_MS)
/* After so long, it is likely enough that a put would be a ghost to be worth a look beforehand. */
#define IDLE_NS (10 * NS_PER_SECOND)

typedef struct appending {
    shard_writer *shard;
    queued_write *group;
    bool sync, has_board;
    size_t bytes;
    turn turn;
    unsigned losses;
    bool is_logged; /* Once at least (Q3). */
    bool has_probed_base;
    bool began_first; /* When it was first logged, it had just seen the latest base version. */
    uint64_t only_at; /* The one position at which it may be logged, or 0. */
    const catalog *prepared_for;

    /* For one put on a store without a board. */
    catalog *known;
    upw_status reply;
    upw_error *reply_error;
    atomic_bool base_has_changed;
} appending;

/* Such a group cannot be handed back to its callers. Either all of its writes wait, or none does.
 */
static bool is_promised(const appending *a) {
    return a->group->no_wait || a->is_logged;
}

static upw_status hand_back(const appending *a, upw_error *err) {
    return FAIL(err, UPW_BUSY, "another writer got to shard %s first",
                lance_uuid_text(a->shard->id).text);
}

/* ---- Dating an entry (Q3) ---- */

/* Whether another tool has committed since the group's rows were checked. */
static bool is_overtaken(const catalog *now, const queued_write *group) {
    return now->key_count && now->manifest->foreign_version > group->catalog->version &&
           catalogs_route_alike(now, group->catalog);
}

/* Writes that were acknowledged are logged even if the base table cannot be read just now. */
static upw_status refresh_base(const appending *a, upw_error *err) {
    upw_status rc = follower_refresh(a->shard->set->follower, FOLLOW_NONE, err);
    return a->group->no_wait ? UPW_OK : rc;
}

/* A local store is probed before the put. A remote one is probed during it, to spare a round trip,
 * so the entry may turn out to need a later date. That is not risked where both other tools and
 * other writers are about, since a write that is logged twice may have one of theirs in between. */
static upw_status probe_base(appending *a, upw_error *err) {
    shard_set *set = a->shard->set;
    if (!a->group->catalog->key_count) return UPW_OK;
    catalog *known = current_catalog(set->current);
    a->has_probed_base = !store_is_remote(set->res->store) ||
                         (known->manifest->foreign_version && shard_is_shared(a->shard));
    bool changed = a->has_probed_base && follower_probe_base(set->follower, known->manifest);
    catalog_unref(known);
    return changed ? refresh_base(a, err) : UPW_OK;
}

/* Puts the group in the terms of the handle's latest version, if that is another tool's. */
static upw_status redate(const appending *a, upw_error *err) {
    shard_set *set = a->shard->set;
    queued_write *group = a->group;
    snapshot *s = current_get(set->current);
    upw_status rc =
        group->no_wait ? UPW_OK : catalog_require_same_spec(group->catalog, s->catalog, err);
    if (rc == UPW_OK && is_overtaken(s->catalog, group))
        rc = group_restamp(set->res, s, group, err);
    snapshot_unref(s);
    return rc;
}

/* ---- Finding the position ---- */

static upw_status wait_for_turn(appending *a, upw_error *err) {
    shard_writer *sh = a->shard;
    if (a->group->read_up_to) return UPW_OK; /* It had to take its turn before it read the rows. */
    if (a->has_board) {
        TRY(turn_take(&a->turn,
                      (a->bytes < BRIEF_BYTES ? TURN_IS_BRIEF : 0) |
                          (is_promised(a) ? 0 : TURN_IF_SOON),
                      err));
        return a->turn.is_held ? UPW_OK : hand_back(a, err);
    }
    if (a->turn.is_held || (!sh->must_yield && a->losses < LOSSES_BEFORE_QUEUEING)) return UPW_OK;
    sh->must_yield = false;
    sh->must_catch_up = true;
    return turn_take(&a->turn, 0, err);
}

static upw_status catch_up(const appending *a, bool *has_insisted, upw_error *err) {
    shard_writer *sh = a->shard;
    wal_writer *w = &sh->log;
    follower *f = sh->set->follower;
    const board *b = f->res->store->board;
    if (!b && !w->manifest_has_changed &&
        !clock_pair_is_within(w->manifest_confirmed, clock_pair_now(f->res->env), IDLE_NS))
        (void)!wal_probe_manifest(w, NULL);
    bool insists = sh->must_catch_up || w->manifest_has_changed;
    if (LIKELY(!insists && !(b && board_has_news_of(b, &f->news, shard_board_slot(sh->id)))))
        return UPW_OK;
    upw_status rc = follower_follow_log(f, sh->index, insists, err);
    *has_insisted = insists && rc == UPW_OK;
    if (rc == UPW_OK) sh->must_catch_up = w->manifest_has_changed = false;
    return a->group->no_wait && !a->losses ? UPW_OK : rc; /* The put may succeed all the same. */
}

/* Moves the writer to the end of the log as the snapshot has it, and tells refreshes that an entry
 * is on its way there. A refresh changes the state before it publishes what it has read. So with
 * the state that this gives, the writer has not passed any entry that forbids it to append. Clears
 * `*is_level` if the snapshot should have more of the log than it does. */
static shard_state take_position(shard_writer *sh, bool has_insisted, bool *is_level) {
    current_snapshot *cur = sh->set->current;
    mutex_lock(&cur->pointer_lock);
    const shard_view *sv = &cur->snapshot->shards.at[sh->index];
    shard_state state = shard_state_of(sh);
    *is_level = sv->loaded && (has_insisted || sv->log.next_position >= sh->log.at.next_position);
    if (*is_level && shard_state_can_append(state)) shard_take_position(sh, sv);
    *is_level |= !shard_state_can_append(state) || cur->snapshot->catalog->settings.wal_only;
    sh->status.putting = sh->log.at.next_position;
    mutex_unlock(&cur->pointer_lock);
    return state;
}

/* Gives the status's `passed`. */
static snapshot *leave_position(shard_writer *sh) {
    current_snapshot *cur = sh->set->current;
    mutex_lock(&cur->pointer_lock);
    snapshot *passed = sh->status.passed;
    sh->status.passed = NULL;
    sh->status.putting = sh->status.landed = 0;
    mutex_unlock(&cur->pointer_lock);
    return passed;
}

/* UPW_EXISTS if it must start again. */
static upw_status find_position(appending *a, upw_error *err) {
    shard_writer *sh = a->shard;
    TRY(wait_for_turn(a, err));
    TRY(probe_base(a, err));
    bool has_insisted = false, is_level;
    TRY(catch_up(a, &has_insisted, err));
    shard_state state = take_position(sh, has_insisted, &is_level);
    if (shard_state_has_failed(state)) return shard_failure(sh, err);
    /* Under a spec that another tool has unset, the rows can still be rescued from the log. */
    if (state == SHARD_OBSOLETE && (!a->group->no_wait || a->losses))
        return FAIL(err, UPW_CONFLICT, "the table's write spec changed during the write");
    if (state == SHARD_CLAIMED) {
        if (!is_promised(a)) return hand_back(a, err);
        TRY(shard_end_hold(sh, a->group->catalog, err));
        return UPW_EXISTS;
    }
    if (!is_level && (!sh->must_catch_up || !a->group->no_wait)) {
        sh->must_catch_up = true;
        return UPW_EXISTS;
    }
    return redate(a, err);
}

/* ---- The entry ---- */

/* It looks up the keys that applying the group would, so it fetches little more than that. */
static upw_status list_kills(const appending *a, bytes *out, upw_error *err) {
    const catalog *c = a->group->catalog;
    snapshot *s = current_get(a->shard->set->current);
    kill_finder finder = {s, a->shard->index};
    upw_status rc = UPW_OK;
    if (c->settings.wal_only || !kill_finder_suits(s, c)) goto done;
    for (const queued_write *one = a->group; one; one = one->next) {
        if (one->deletions) CHECK(kill_finder_add_batch(&finder, c, one->deletions, err));
        if (one->upserts) CHECK(kill_finder_add_batch(&finder, c, one->upserts, err));
    }
    rc = kill_finder_write(&finder, out, err);
done:
    kill_finder_free(&finder);
    snapshot_unref(s);
    return rc;
}

static upw_status prepare(appending *a, uint64_t position, wal_sync sync, upw_error *err) {
    wal_writer *w = &a->shard->log;
    TRY(follower_sync_version(a->shard->set->follower, a->group->catalog, err));
    wal_begin(&w->encoder, a->prepared_for = a->group->catalog);
    for (const queued_write *one = a->group; one; one = one->next) {
        if (one->deletions) TRY(wal_add(&w->encoder, one->deletions, true, err));
        if (one->upserts) TRY(wal_add(&w->encoder, one->upserts, false, err));
    }
    /* Readers can do without the list, so a failure does not stop the write. */
    if (store_is_remote(w->res->store) && list_kills(a, &w->encoder.kill_list, NULL) != UPW_OK)
        w->encoder.kill_list.size = 0;
    return wal_writer_prepare(w, position, sync, err);
}

static bool overlaps_others(const appending *a) {
    return a->sync && a->has_board &&
           (shard_is_shared(a->shard) || wal_has_backlog(&a->shard->log));
}

/* wal/overlap.h. */
static upw_status prepare_ahead_of_turn(appending *a, upw_error *err) {
    wal_writer *w = &a->shard->log;
    for (int attempt = 0; attempt < MAX_RESERVATIONS; attempt++) {
        int64_t started_ns = steady_now(w->res);
        uint64_t position = wal_reserve_position(w);
        TRY(prepare(a, position, WAL_BYTES_SYNCED, err));
        TRY(prepared_put_sync_bytes(&w->prepared, err));
        if (wal_await_position(w, position, wal_patience_ns(w, started_ns))) break;
    }
    return UPW_OK;
}

enum {
    PUT = 0,
    PROBE_BASE,
    PROBE_MANIFEST = PROBE_BASE + MANIFEST_QUICK_PROBES,
    RENEW_NOTICE,
    LOOK_FOR_RIVALS,
    REQUESTS
};

/* The put is the first task, so no failure can keep it from starting. */
static upw_status make_request(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread, (void)err;
    appending *a = context;
    shard_writer *sh = a->shard;
    resources *res = sh->set->res;
    bool remote = store_is_remote(res->store);
    int64_t now_ns = steady_now(res);
    if (index == PUT) {
        a->reply = wal_writer_publish(&sh->log, a->reply_error);
    } else if (index < PROBE_MANIFEST) {
        if (!a->has_probed_base && a->known->key_count &&
            base_probe_finds_change(res, a->known->manifest, index - PROBE_BASE))
            a->base_has_changed = true;
    } else if (index == PROBE_MANIFEST) {
        if (remote && !clock_pair_is_within(sh->log.manifest_confirmed, clock_pair_now(res->env),
                                            WAL_GRACE_NS / 4))
            (void)!wal_probe_manifest(&sh->log, NULL);
    } else if (index == RENEW_NOTICE) {
        if (table_uses_notices(res, a->known)) notice_renew(&sh->set->follower->notice, res);
    } else if (!a->turn.is_held && now_ns - sh->logged_ns < STREAK_NS &&
               now_ns - sh->looked_ns >= LOOK_NS) {
        sh->looked_ns = now_ns;
        sh->must_yield = turn_is_wanted(&a->turn);
    }
    return UPW_OK;
}

static upw_status publish(appending *a, upw_error *err) {
    shard_writer *sh = a->shard;
    resources *res = sh->set->res;
    if (a->has_board) return wal_writer_publish(&sh->log, err);
    a->known = current_catalog(sh->set->current);
    a->reply_error = err;
    a->reply = FAIL_MEMORY(err); /* Unless the tasks start. */
    unsigned threads = store_is_remote(res->store) && !res->keeps_to_callers_threads ? REQUESTS : 1;
    (void)!parallel_for(threads, REQUESTS, make_request, a, NULL);
    catalog_unref(a->known);
    return a->reply;
}

/* UPW_EXISTS if another entry has the position. */
static upw_status put_entry(appending *a, upw_error *err) {
    shard_writer *sh = a->shard;
    wal_writer *w = &sh->log;
    shard_set *set = sh->set;
    if (!wal_writer_is_prepared_for_next(w) || a->prepared_for != a->group->catalog)
        TRY(prepare(a, w->at.next_position,
                    !a->sync             ? WAL_UNSYNCED
                    : overlaps_others(a) ? WAL_BYTES_SYNCED
                                         : WAL_SYNCED,
                    err));
    if (!a->group->catalog->settings.wal_only)
        group_copy_callers_rows(a->group); /* While the disk works. */

    clock_pair started = a->has_board ? (clock_pair){0} : clock_pair_now(set->res->env);
    upw_status rc = publish(a, err);
    if (rc == UPW_OK) sh->status.landed = w->at.next_position;
    if (a->has_board) turn_release(&a->turn);
    TRY(wal_confirm_entry(w, rc, started, err));
    if (table_uses_notices(set->res, a->group->catalog) &&
        notice_cover_entry(&set->follower->notice, set->res, err) != UPW_OK)
        return wal_fail_in_doubt(w, err);
    return wal_writer_complete(w, err);
}

/* Sets `*is_done` unless the entry needs a later date. */
static upw_status apply(appending *a, bool *is_done, upw_error *err) {
    shard_writer *sh = a->shard;
    current_snapshot *cur = sh->set->current;
    if (!a->is_logged) a->began_first = a->has_probed_base || a->group->read_up_to;
    a->is_logged = true;
    upw_status rc = atomic_exchange(&a->base_has_changed, false) ? refresh_base(a, err) : UPW_OK;
    checked_lock(&cur->change_lock);
    *is_done = rc == UPW_OK && !is_overtaken(cur->snapshot->catalog, a->group);
    snapshot *passed = leave_position(sh);
    shard_apply_logged(sh, a->group, passed, !*is_done);
    checked_unlock(&cur->change_lock);
    snapshot_unref(passed);
    if (!a->group->no_wait) a->only_at = sh->log.at.next_position;
    return rc;
}

/* One try for one position. */
static upw_status attempt(appending *a, bool *is_done, upw_error *err) {
    shard_writer *sh = a->shard;

    if (overlaps_others(a) && !a->only_at && !a->turn.is_held && !sh->log.prepared.store)
        TRY(prepare_ahead_of_turn(a, err));
    TRY(find_position(a, err));
    if (a->only_at && a->only_at != sh->log.at.next_position) {
        if (!a->is_logged) return hand_back(a, err);
        /* If it began before the other tool's commit, it may count as the earlier. */
        *is_done = a->began_first;
        return *is_done ? UPW_OK : hand_back(a, err);
    }
    upw_status rc = put_entry(a, err);
    if (rc == UPW_OK) return apply(a, is_done, err);
    wal_writer_end(&sh->log);
    if (rc != UPW_EXISTS) return rc;
    sh->must_catch_up = true;
    a->losses++;
    return a->only_at && !a->is_logged ? hand_back(a, err) : rc;
}

upw_status shard_append(shard_writer *sh, queued_write *group, upw_error *err) {
    shard_set *set = sh->set;
    appending a = {sh, group, .has_board = store_board_for_writing(set->res->store),
                   .turn = turn_of(&set->turns, TURN_LOG, &sh->id), .only_at = group->read_up_to};
    for (const queued_write *w = group; w; w = w->next) {
        a.sync |= w->sync;
        a.bytes += w->bytes;
    }
    /* Losing a race costs two round trips more than looking first. */
    if (sh->was_overtaken && !a.only_at && steady_now(set->res) - sh->logged_ns > HEAD_START_NS)
        sh->must_catch_up = true;
    uint64_t expected_end = sh->log.at.next_position + 1;
    upw_status rc = UPW_OK;
    bool is_done = false;
    for (int attempts = 0; !is_done && (rc == UPW_OK || rc == UPW_EXISTS); attempts++) {
        rc = attempts < MAX_LOSSES
                 ? attempt(&a, &is_done, err)
                 : FAIL(err, UPW_CONFLICT, "other writers keep getting to shard %s first",
                        lance_uuid_text(sh->id).text);
        if (sh->status.putting) snapshot_unref(leave_position(sh));
        if (rc != UPW_EXISTS) wal_writer_end(&sh->log);
    }
    sh->logged_ns = steady_now(set->res);
    sh->was_overtaken = !a.has_board && sh->log.at.next_position > expected_end;
    if (!a.has_board && a.turn.is_held) sh->looked_ns = sh->logged_ns;
    turn_release(&a.turn);
    if (rc == UPW_OK || !a.is_logged) return rc;
    error_prefix(err, "the write is logged, but another tool's commit may or may not replace it");
    return err->code = UPW_OUTCOME_UNKNOWN;
}
