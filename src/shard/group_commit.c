#include "shard/group_commit.h"

#include "arrow/sparse.h"
#include "base/interrupt.h"
#include "base/parallel.h"
#include "catalog/tombstones.h"
#include "shard/shard_set.h"
#include "snapshot/draft.h"
#include "wal/fence.h"

enum { MAX_GROUP_BYTES = 64 << 20, MAX_QUEUED_BYTES = 16 << 20 };

void queued_write_free(queued_write *w) {
    if (!w) return;
    catalog_unref(w->catalog);
    array_unref(w->deletions);
    array_unref(w->upserts);
    mem_free(w);
}

/* Either all of a group's writes wait for the log, or none does. */
static bool is_acknowledged(const queued_write *group) {
    return group->no_wait;
}

/* ---- The memtable ---- */

static upw_status copy_callers_rows(queued_write *w, upw_error *err) {
    if (!w->is_callers) return UPW_OK;
    array *copy;
    TRY(sparse_concat(&w->catalog->fresh_schema->root, &w->upserts, 1, &copy, err));
    array_unref(w->upserts);
    w->upserts = copy;
    w->is_callers = false;
    return UPW_OK;
}

/* What fails here is tried again when the write is applied. */
static void copy_group(void *group) {
    for (queued_write *w = group; w && copy_callers_rows(w, NULL) == UPW_OK;) w = w->next;
}

/* A write's deletions and upserts. Either may be NULL. */
typedef struct write_rows {
    array *deletions, *upserts;
} write_rows;

static void write_rows_free(write_rows rows) {
    array_unref(rows.deletions);
    array_unref(rows.upserts);
}

/* The write's rows in the snapshot's columns, which may have changed since it was checked. */
static upw_status current_rows(resources *res, const snapshot *s, const queued_write *w,
                               write_rows *out, upw_error *err) {
    if (LIKELY(w->catalog->version >= s->schema_since)) {
        *out = (write_rows){array_ref(w->deletions), array_ref(w->upserts)};
        return UPW_OK;
    }
    read_plan plan;
    TRY(read_plan_make(&res->history, s->catalog,
                       &(row_source){w->catalog->fresh_schema, w->catalog->version}, &plan, err));
    *out = (write_rows){0};
    upw_status rc = UPW_OK;
    if (w->deletions) rc = read_plan_apply(&plan, w->deletions, &out->deletions, err);
    if (rc == UPW_OK && w->upserts) rc = read_plan_apply(&plan, w->upserts, &out->upserts, err);
    if (rc != UPW_OK) write_rows_free(*out);
    read_plan_free(&plan);
    return rc;
}

static upw_status add_to_memtable(shard_writer *sh, queued_write *w, upw_error *err) {
    current_snapshot *cur = sh->set->current;
    write_rows rows;
    TRY(copy_callers_rows(w, err));
    TRY(current_rows(cur->res, cur->snapshot, w, &rows, err));
    array *batches[2], *flags = NULL;
    size_t count = 0;
    upw_status rc;
    if (rows.deletions) {
        CHECK(tombstones_of(NULL, rows.deletions->length, &flags, err));
        bits_fill((void *)flags->values, 0, flags->length, true);
        batches[count++] = rows.deletions;
    }
    if (rows.upserts) batches[count++] = rows.upserts;
    log_mark mark = {sh->log.next_position, cur->snapshot->shards.at[sh->index].unlogged_rows};
    if (w->no_wait) mark.unlogged_rows += (uint32_t)w->rows;
    rc = current_append(cur, sh->index,
                        (arriving_rows){batches, count, flags, w->counts, w->marked_deletions},
                        w->catalog->version, mark, err);
done:
    array_unref(flags);
    write_rows_free(rows);
    return rc;
}

/* After the memtable has got rows, or the log an entry of that size. */
static void measure_memtable(shard_writer *sh, uint64_t log_bytes) {
    const current_snapshot *cur = sh->set->current;
    const view *active = snapshot_active_memtable(cur->snapshot, sh->index);
    if (!active || shard_state_of(sh) != SHARD_APPLYING) return;
    if (log_bytes) active->segment->log_bytes += log_bytes;
    if (memtable_is_full(cur->res, cur->snapshot->catalog, active)) sh->memtable_is_full = true;
}

/* On failure the shard fails too, since its memtable no longer matches its log. */
static upw_status apply(shard_writer *sh, queued_write *w, upw_error *err) {
    ASSERT(holds(&sh->set->current->change_lock));
    if (shard_state_of(sh) != SHARD_APPLYING) {
        sh->set->follower->refreshes_owed++; /* The next read gets the rows from the WAL. */
        if (w->counts) w->counts->incomplete = true;
        return UPW_OK;
    }
    upw_error problem;
    if (add_to_memtable(sh, w, &problem) == UPW_OK) return UPW_OK;
    if (w->counts) w->counts->incomplete = true;
    shard_fail(sh, &problem, false);
    return error_copy(err, &problem);
}

/* For rows that were applied before they were logged, and now have been. */
static upw_status mark_logged(shard_writer *sh, size_t rows) {
    current_snapshot *cur = sh->set->current;
    if (shard_state_of(sh) != SHARD_APPLYING) return UPW_OK;
    uint32_t unlogged = cur->snapshot->shards.at[sh->index].unlogged_rows;
    log_mark mark = {sh->log.next_position, unlogged - (uint32_t)MIN(unlogged, rows)};
    upw_error problem;
    upw_status rc = current_set_log_mark(cur, sh->index, mark, &problem);
    if (rc != UPW_OK) shard_fail(sh, &problem, false);
    return rc;
}

/* The group is durable whatever happens here. At worst the shard is read back from its log.
 *
 * A group that was logged more than once (Q3) is applied as often, so that its rows get the numbers
 * that a replay gives them. No-wait writes cannot be, as later ones may have been applied since. */
static bool apply_logged(shard_writer *sh, queued_write *group, unsigned entries) {
    bool was_applied = is_acknowledged(group);
    size_t rows = 0;
    for (const queued_write *w = group; w; w = w->next) rows += w->rows;
    bool applied = !was_applied || mark_logged(sh, rows) == UPW_OK;
    while (!was_applied && entries--) {
        for (queued_write *w = group; w; w = w->next) {
            applied &= apply(sh, w, NULL) == UPW_OK;
            w->counts = NULL;
        }
    }
    measure_memtable(sh, sh->log.entry_bytes);
    return applied;
}

/* ---- The log ---- */

static upw_status log_group(shard_writer *sh, queued_write *group, upw_error *err) {
    ASSERT(group);
    bool sync = false;
    idle_work work = {NULL, group};
    for (const queued_write *w = group; w; w = w->next) {
        sync |= w->sync;
        if (w->is_callers && shard_state_of(sh) == SHARD_APPLYING) work.run = copy_group;
    }
    TRY(follower_sync_version(sh->set->follower, group->catalog, err));
    wal_writer_begin(&sh->log, group->catalog, sync);
    for (const queued_write *w = group; w; w = w->next) {
        if (w->deletions) TRY(wal_add(&sh->log.encoder, w->deletions, true, err));
        if (w->upserts) TRY(wal_add(&sh->log.encoder, w->upserts, false, err));
    }
    upw_status rc = wal_writer_put(&sh->log, work, err);
    return rc == UPW_EXISTS ? wal_fail_fenced(sh->id, err) : rc;
}

/* ---- Dating an entry (Q3) ---- */

/* Whether another tool has committed since the group's rows were checked. */
static bool is_overtaken(const catalog *now, const queued_write *group) {
    return now->key_count && now->manifest->foreign_version > group->catalog->version &&
           catalogs_route_alike(now, group->catalog);
}

/* Puts the group in the terms of the handle's latest version, if that is another tool's. */
static upw_status redate(current_snapshot *cur, queued_write *group, upw_error *err) {
    snapshot *s = current_get(cur);
    upw_status rc = is_acknowledged(group)
                        ? UPW_OK
                        : catalog_require_same_spec(group->catalog, s->catalog, err);
    bool overtaken = is_overtaken(s->catalog, group);
    for (queued_write *w = group; rc == UPW_OK && overtaken && w; w = w->next) {
        write_rows rows;
        if ((rc = current_rows(cur->res, s, w, &rows, err)) != UPW_OK) break;
        write_rows_free((write_rows){w->deletions, w->upserts});
        catalog_unref(w->catalog);
        w->deletions = rows.deletions;
        w->upserts = rows.upserts;
        w->catalog = catalog_ref(s->catalog);
    }
    snapshot_unref(s);
    return rc;
}

/* Writes that were acknowledged are logged even if the base table cannot be read just now. */
static upw_status refresh_for(shard_writer *sh, const queued_write *group, upw_error *err) {
    upw_status rc = follower_refresh(sh->set->follower, FOLLOW_NONE, err);
    return is_acknowledged(group) ? UPW_OK : rc;
}

typedef struct remote_put {
    shard_writer *shard;
    queued_write *group;
    const manifest *known;
    atomic_bool base_has_changed;
} remote_put;

/* The put is the first task, so no failure can keep it from starting. */
static upw_status put_or_probe(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    remote_put *p = context;
    if (index == 0) return log_group(p->shard, p->group, err);
    if (base_probe_finds_change(p->shard->set->res, p->known, index - 1))
        p->base_has_changed = true;
    return UPW_OK;
}

/* A local store is probed before the put. A remote one is probed during it, to spare a round trip,
 * so the entry may turn out to need a later date. `*logged` says whether it is in the WAL. */
static upw_status probe_and_log(shard_writer *sh, queued_write *group, bool *logged,
                                upw_error *err) {
    enum { REMOTE_REQUESTS = MANIFEST_QUICK_PROBES + 1 };
    current_snapshot *cur = sh->set->current;
    bool keyed = group->catalog->key_count > 0, remote = store_is_remote(cur->res->store);
    catalog *known = current_catalog(cur);
    remote_put put = {sh, group, known->manifest};
    upw_status rc;
    if (keyed && !remote && follower_probe_base(sh->set->follower, known->manifest))
        CHECK(refresh_for(sh, group, err));
    if (keyed) CHECK(redate(cur, group, err));
    CHECK(keyed && remote ? parallel_for(REMOTE_REQUESTS, REMOTE_REQUESTS, put_or_probe, &put, err)
                          : log_group(sh, group, err));
    *logged = true;
    if (put.base_has_changed) rc = refresh_for(sh, group, err);
done:
    catalog_unref(known);
    return rc;
}

/* Returns with change_lock held, so that no refresh comes between the entry and its rows. */
static upw_status log_dated(shard_writer *sh, queued_write *group, upw_error *err) {
    current_snapshot *cur = sh->set->current;
    for (bool logged = false;; checked_unlock(&cur->change_lock)) {
        upw_status rc = probe_and_log(sh, group, &logged, err);
        if (rc != UPW_OK && logged) {
            error_prefix(
                err, "the write is logged, but another tool's commit may or may not replace it");
            rc = err->code = UPW_OUTCOME_UNKNOWN;
        }
        checked_lock(&cur->change_lock);
        if (rc != UPW_OK || !is_overtaken(cur->snapshot->catalog, group)) return rc;
    }
}

/* ---- The queue ---- */

/* With the lock held. An entry has one schema, so a group ends where the catalog changes. It
 * also ends before the first write that waits, which can still be refused and tried again. */
static queued_write *take_group(shard_writer *sh) {
    queued_write *group = sh->first, *last = group;
    size_t size = group->bytes;
    while (last->next && last->next->catalog == group->catalog &&
           last->next->no_wait == group->no_wait && size + last->next->bytes <= MAX_GROUP_BYTES) {
        last = last->next;
        size += last->bytes;
    }
    if (!(sh->first = last->next)) sh->last = NULL;
    last->next = NULL;
    sh->queued_bytes -= size;
    return group;
}

/* `outcome` comes in as the shard's failure, if it has one, and then nothing is logged (Q2). */
static void commit_group(shard_writer *sh, queued_write *group, upw_error *outcome) {
    shard_set *set = sh->set;
    bool was_acknowledged = is_acknowledged(group);
    if (outcome->code == UPW_OK) {
        uint64_t first_position = sh->log.next_position;
        outcome->code = log_dated(sh, group, outcome);
        unsigned entries = (unsigned)(sh->log.next_position - first_position);
        bool is_behind = outcome->code == UPW_OK && !apply_logged(sh, group, entries);
        checked_unlock(&set->current->change_lock);
        if (is_behind)
            log_message(set->res, UPW_LOG_WARNING,
                        "a logged write could not be applied; its shard will be loaded again");
    }
    bool lost_writes = outcome->code != UPW_OK && was_acknowledged;
    for (queued_write *w = group; w; w = w->next) {
        w->status = outcome->code == UPW_OK ? UPW_OK : error_copy(&w->error, outcome);
        if (w->status == UPW_OK && !w->no_wait)
            indexer_note_rows(set->indexer, w->catalog, w->rows);
        if (w->status != UPW_OK && w->no_wait) shards_note_loss(set, w->ticket, outcome);
    }

    if (lost_writes || outcome->code == UPW_FENCED || outcome->code == UPW_OUTCOME_UNKNOWN)
        shard_fail(sh, outcome, lost_writes);
    if (lost_writes)
        log_message(set->res, UPW_LOG_ERROR, "writes that did not wait are lost: %s",
                    outcome->message);
}

/* With the lock held. Returns once `count` writes have finished, logging if nobody else is. */
static void wait_for(shard_writer *sh, uint64_t count) {
    while (sh->finished < count) {
        if (sh->logging) {
            condition_wait(&sh->progressed, &sh->lock);
            continue;
        }
        upw_error outcome;
        outcome.code = shard_failure_locked(sh, &outcome);
        queued_write *group = take_group(sh);
        sh->logging = true;
        mutex_unlock(&sh->lock);
        /* The writes are not all the caller's. */
        upw_interrupt suspended = interrupt_swap((upw_interrupt){0});
        commit_group(sh, group, &outcome);
        interrupt_swap(suspended);
        mutex_lock(&sh->lock);
        for (queued_write *w = group, *next; w; w = next, sh->finished++) {
            next = w->next;
            if (w->no_wait) queued_write_free(w);
        }
        sh->logging = false;
        condition_wake_all(&sh->progressed);
    }
}

void shard_drain(shard_writer *sh) {
    mutex_lock(&sh->lock);
    wait_for(sh, sh->submitted);
    mutex_unlock(&sh->lock);
}

void shard_settle(shard_writer *sh) {
    ASSERT(shard_is_gated(sh));
    mutex_lock(&sh->lock);
    wait_for(sh, sh->queued_bytes > MAX_QUEUED_BYTES ? sh->submitted : sh->last_waiting);
    mutex_unlock(&sh->lock);
}

static upw_status apply_unlogged(shard_writer *sh, queued_write *w, upw_error *err) {
    shard_set *set = sh->set;
    shard_settle(sh);
    checked_lock(&set->current->change_lock);
    /* A write that joins the queue behind a failure will be lost, so it is not acknowledged. */
    upw_status rc =
        shard_is_healthy(sh) ? apply(sh, w, err) : error_as_not_done(shard_failure(sh, err), err);
    measure_memtable(sh, 0);
    checked_unlock(&set->current->change_lock);
    if (rc == UPW_OK) indexer_note_rows(set->indexer, w->catalog, w->rows);
    return rc;
}

upw_status shard_submit(shard_writer *sh, queued_write *w, upw_error *err) {
    ASSERT(shard_is_gated(sh) && shard_state_of(sh) != SHARD_UNCLAIMED);
    bool no_wait = w->no_wait;
    upw_status rc = no_wait ? apply_unlogged(sh, w, err) : UPW_OK;
    if (rc != UPW_OK) {
        queued_write_free(w);
        return rc;
    }
    mutex_lock(&sh->lock);
    *(sh->last ? &sh->last->next : &sh->first) = w;
    sh->last = w;
    sh->queued_bytes += w->bytes;
    w->number = ++sh->submitted;
    if (!no_wait) sh->last_waiting = w->number;
    mutex_unlock(&sh->lock);
    if (no_wait) wake_job(sh->set->res, JOB_LOG);
    /* If a refresh has just dropped the memtable, the rows are visible only once they are logged.
     */
    if (no_wait && UNLIKELY(shard_state_of(sh) == SHARD_CLAIMED)) shard_drain(sh);
    return UPW_OK;
}

upw_status shard_await(shard_writer *sh, queued_write *w, upw_error *err) {
    mutex_lock(&sh->lock);
    wait_for(sh, w->number);
    mutex_unlock(&sh->lock);
    return w->status == UPW_OK ? UPW_OK : error_copy(err, &w->error);
}
