/* A shard's queue of writes, and their way into the WAL and the memtable.
 *
 * G1. There is no timer and no log thread on the usual path. A writer that finds nobody logging
 *     takes everything queued, writes it as one entry, applies it, and wakes the others.
 * G2. Writes are applied in the order of the log. An ordinary one is applied after it is logged,
 *     so nobody sees it before it is durable. A no-wait one is applied as it joins the queue, and
 *     therefore first waits for the ordinary ones ahead of it.
 * G3. A synced entry vouches for all before it, so those are synced first.
 * G4. If a write that was reported as made cannot be logged, nothing after it is: the shard fails,
 *     and is loaded again from its WAL.
 * G5. Each entry is dated by a fresh look at the base table: rule W2 of foreign_writes.h. */
#include <inttypes.h>

#include "arrow/sparse.h"
#include "base/interrupt.h"
#include "lsm/apply.h"
#include "lsm/state.h"

enum {
    MOST_GROUP_BYTES = 64 << 20,
    MOST_QUEUED_BYTES = 16 << 20,
    ROWS_WORTH_INDEXING = 512,
    SYNC_AT_ONCE = 64
};

void shard_enter(shard *sh) {
    mutex_lock(&sh->lock);
    while (sh->gated) condition_wait(&sh->gate_opened, &sh->lock);
    sh->gated = true;
    mutex_unlock(&sh->lock);
}

upw_status shard_enter_interruptibly(shard *sh, upw_error *err) {
    upw_status rc = UPW_OK;
    mutex_lock(&sh->lock);
    while (rc == UPW_OK && sh->gated)
        rc = condition_wait_interruptibly(&sh->gate_opened, &sh->lock, err);
    if (rc == UPW_OK) sh->gated = true;
    mutex_unlock(&sh->lock);
    return rc;
}

void shard_leave(shard *sh) {
    mutex_lock(&sh->lock);
    sh->gated = false;
    mutex_unlock(&sh->lock);
    condition_wake_one(&sh->gate_opened);
}

void request_free(request *r) {
    if (!r) return;
    catalog_unref(r->catalog);
    array_unref(r->deletions);
    array_unref(r->upserts);
    mem_free(r);
}

void shard_fail(table *t, shard *sh, const upw_error *why) {
    mutex_lock(&sh->lock);
    if (sh->failure.code == UPW_OK || why->code == UPW_FENCED) sh->failure = *why;
    mutex_unlock(&sh->lock);
    sh->must_reload = true;
    t->unsettled_failures++;
    if (why->code == UPW_FENCED) shard_unlock(t, sh);
}

/* ---- The memtable ---- */

static upw_status copy_if_lent(request *r, upw_error *err) {
    if (!r->lent) return UPW_OK;
    array *copy;
    TRY(sparse_concat(&r->catalog->fresh_schema->root, &r->upserts, 1, &copy, err));
    array_unref(r->upserts);
    r->upserts = copy;
    r->lent = false;
    return UPW_OK;
}

/* What fails here is tried again when the request is applied. */
static void copy_lent_rows(void *group) {
    for (request *r = group; r && copy_if_lent(r, NULL) == UPW_OK;) r = r->next;
}

/* A request's deletions and upserts. Either may be NULL. */
typedef struct request_rows {
    array *deletions, *upserts;
} request_rows;

static void request_rows_free(request_rows rows) {
    array_unref(rows.deletions);
    array_unref(rows.upserts);
}

/* The request's rows in the snapshot's columns, which may have changed since it was checked. */
static upw_status current_rows(table *t, const snapshot *s, const request *r, request_rows *out,
                               upw_error *err) {
    if (LIKELY(r->catalog->version >= s->schema_since)) {
        *out = (request_rows){array_ref(r->deletions), array_ref(r->upserts)};
        return UPW_OK;
    }
    read_plan plan;
    TRY(read_plan_make(&t->history, s->catalog,
                       &(row_source){r->catalog->fresh_schema, r->catalog->version}, &plan, err));
    *out = (request_rows){0};
    upw_status rc = UPW_OK;
    if (r->deletions) rc = read_plan_apply(&plan, r->deletions, &out->deletions, err);
    if (rc == UPW_OK && r->upserts) rc = read_plan_apply(&plan, r->upserts, &out->upserts, err);
    if (rc != UPW_OK) request_rows_free(*out);
    read_plan_free(&plan);
    return rc;
}

/* Readers hold the snapshot only while they run, so it can usually be changed where it is. */
static upw_status make_current(table *t, const shard *sh, append *a, upw_error *err) {
    snapshot *replaced = NULL, *copy;
    upw_status rc = UPW_OK;
    mutex_lock(&t->state_lock);
    if (!refs_sole(&t->current->refs) && (rc = draft_copy(t->current, &copy, err)) == UPW_OK) {
        replaced = t->current;
        t->current = copy;
    }
    if (rc == UPW_OK) rc = append_make(t->current, a, err);
    if (rc == UPW_OK) t->current->shards.at[sh->position].next_position = sh->next_position;
    mutex_unlock(&t->state_lock);
    snapshot_unref(replaced);
    return rc;
}

static upw_status append_rows(table *t, shard *sh, const request *r, request_rows rows,
                              upw_error *err) {
    array *batches[2], *flags = NULL;
    size_t count = 0;
    if (rows.deletions) {
        TRY(tombstones_of(NULL, rows.deletions->length, &flags, err));
        bits_fill((void *)flags->values, 0, flags->length, true);
        batches[count++] = rows.deletions;
    }
    if (rows.upserts) batches[count++] = rows.upserts;
    append a = {0};
    arriving_rows arriving = {batches, count, flags, r->tally, r->marked_deletions};
    upw_status rc = append_plan(t->current, &t->summary, sh->position, t->store, t->env, arriving,
                                r->catalog->version, &a, err);
    if (rc == UPW_OK) rc = make_current(t, sh, &a, err);
    append_free(&a);
    array_unref(flags);
    return rc;
}

static upw_status add_to_memtable(table *t, shard *sh, request *r, upw_error *err) {
    TRY(copy_if_lent(r, err));
    const view *active = snapshot_active_memtable(t->current, sh->position);
    uint64_t before = active ? view_bytes(active) : 0;
    request_rows rows;
    TRY(current_rows(t, t->current, r, &rows, err));
    upw_status rc = append_rows(t, sh, r, rows, err);
    request_rows_free(rows);
    TRY(rc);
    active = snapshot_active_memtable(t->current, sh->position);
    t->active_bytes += view_bytes(active) - before;
    table_note_memtables(t);
    if (memtable_is_full(t, t->current->catalog, active)) sh->full = true;
    return UPW_OK;
}

/* With change_lock held. On failure the shard fails too: its memtable no longer matches its log. */
static upw_status apply(table *t, shard *sh, request *r, upw_error *err) {
    if (!t->current->shards.at[sh->position].written_here || sh->must_reload) {
        t->unsettled_failures++; /* Makes the next read follow the WAL. */
        if (r->tally) r->tally->incomplete = true;
        return UPW_OK;
    }
    upw_error problem;
    if (add_to_memtable(t, sh, r, &problem) != UPW_OK) {
        if (r->tally) r->tally->incomplete = true;
        shard_fail(t, sh, &problem);
        return error_copy(err, &problem);
    }
    if (r->no_wait) sh->unlogged_rows += (uint32_t)r->rows;
    return UPW_OK;
}

static void note_rows_to_index(table *t, const request *r) {
    if (r->catalog->indexes.count &&
        atomic_fetch_add(&t->unindexed_rows, r->rows) + r->rows >= ROWS_WORTH_INDEXING) {
        t->unindexed_rows = 0;
        table_wake(t, JOB_INDEX);
    }
}

/* ---- The log ---- */

static upw_status sync_earlier_entries(table *t, shard *sh, upw_error *err) {
    if (LIKELY(sh->synced_through + 1 >= sh->next_position)) return UPW_OK;
    store_path *paths;
    TRY(ALLOC(paths, SYNC_AT_ONCE, err));
    upw_status rc = UPW_OK;
    while (rc == UPW_OK && sh->synced_through + 1 < sh->next_position) {
        const char *names[SYNC_AT_ONCE];
        size_t count = MIN(SYNC_AT_ONCE, sh->next_position - 1 - sh->synced_through);
        for (size_t i = 0; i < count; i++) {
            paths[i] = wal_entry_path(sh->address, sh->synced_through + 1 + i);
            names[i] = paths[i].text;
        }
        if ((rc = store_sync(t->store, names, count, err)) == UPW_OK) sh->synced_through += count;
    }
    mem_free(paths);
    return error_as_not_done(rc, err);
}

/* After a put whose reply was lost, or whose retry met "exists": the entry says whose it is. */
static upw_status settle_put(table *t, shard *sh, const char *path, bool sync, upw_status reply,
                             upw_error *err) {
    buffer *stored;
    upw_status rc = store_get(t->store, path, &stored, NULL);
    if (rc == UPW_NOT_FOUND && reply == UPW_EXISTS) return UPW_EXISTS;
    if (rc == UPW_OK) {
        bool ours = wal_is_finished_entry(&sh->encoder, buffer_slice(stored));
        buffer_unref(stored);
        if (!ours) return UPW_EXISTS;
        if (!sync || store_sync(t->store, &path, 1, NULL) == UPW_OK) return UPW_OK;
    }
    if (err) err->code = UPW_OUTCOME_UNKNOWN;
    error_prefix(err, "WAL entry %" PRIu64 " may or may not be stored",
                 (uint64_t)sh->next_position);
    return UPW_OUTCOME_UNKNOWN;
}

upw_status shard_put_entry(table *t, shard *sh, bool sync, idle_work work, upw_error *err) {
    const slice *parts;
    size_t count;
    TRY(wal_finish(&sh->encoder, sh->next_position, &parts, &count, err));
    if (sync) TRY(sync_earlier_entries(t, sh, err));
    store_path path = wal_entry_path(sh->address, sh->next_position);
    upw_status rc = store_put_while(t->store, path.text, parts, count,
                                    PUT_IF_ABSENT | (sync ? PUT_SYNC : 0), work, err);
    if (rc == UPW_EXISTS || rc == UPW_OUTCOME_UNKNOWN)
        rc = settle_put(t, sh, path.text, sync, rc, err);
    sh->entry_bytes = sh->encoder.output.size;
    ipc_output_clear(&sh->encoder.output);
    TRY(rc);
    if (sync) sh->synced_through = sh->next_position;
    sh->next_position++;
    return UPW_OK;
}

static upw_status log_group(table *t, shard *sh, request *group, upw_error *err) {
    bool sync = group->sync;
    for (const request *r = group->next; r; r = r->next) sync |= r->sync;
    idle_work work = {NULL, group};
    for (const request *r = group; r; r = r->next)
        if (r->lent && sh->applying) work.run = copy_lent_rows;
    TRY(table_sync_version(t, group->catalog, err));
    wal_begin(&sh->encoder, group->catalog, sh->epoch, sync);
    for (const request *r = group; r; r = r->next) {
        if (r->deletions) TRY(wal_add(&sh->encoder, r->deletions, true, err));
        if (r->upserts) TRY(wal_add(&sh->encoder, r->upserts, false, err));
    }
    upw_status rc = shard_put_entry(t, sh, sync, work, err);
    return rc == UPW_EXISTS ? shard_fenced(sh, err) : rc;
}

/* ---- Dating an entry (G5) ---- */

/* Whether another tool has committed since the group's rows were checked. */
static bool is_overtaken(const catalog *now, const request *group) {
    return now->key_count && now->manifest->foreign_version > group->catalog->version &&
           catalogs_route_alike(now, group->catalog);
}

static bool is_reported_already(const request *group) {
    while (group && !group->no_wait) group = group->next;
    return group != NULL;
}

/* Puts the group in the terms of the handle's latest version, if that is another tool's. */
static upw_status redate(table *t, request *group, upw_error *err) {
    snapshot *s = table_current(t);
    upw_status rc =
        is_reported_already(group) ? UPW_OK : require_same_spec(group->catalog, s->catalog, err);
    bool overtaken = is_overtaken(s->catalog, group);
    for (request *r = group; rc == UPW_OK && overtaken && r; r = r->next) {
        request_rows rows;
        if ((rc = current_rows(t, s, r, &rows, err)) != UPW_OK) break;
        request_rows_free((request_rows){r->deletions, r->upserts});
        catalog_unref(r->catalog);
        r->deletions = rows.deletions;
        r->upserts = rows.upserts;
        r->catalog = catalog_ref(s->catalog);
    }
    snapshot_unref(s);
    return rc;
}

/* Writes that were reported as made are logged even if the base table cannot be read just now. */
static upw_status refresh_for(table *t, const request *group, upw_error *err) {
    upw_status rc = table_refresh(t, SCOPE_OWNED, err);
    return is_reported_already(group) ? UPW_OK : rc;
}

typedef struct logging {
    table *table;
    shard *shard;
    request *group;
} logging;

static upw_status log_task(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)index, (void)thread;
    const logging *l = context;
    return log_group(l->table, l->shard, l->group, err);
}

/* A local store is asked before the put. A remote one is asked during it, to spare a round trip.
 * `*logged` says whether the entry is in the WAL. */
static upw_status look_and_log(table *t, shard *sh, request *group, bool *logged, upw_error *err) {
    bool looks = group->catalog->key_count > 0, remote = store_is_remote(t->store), changed = false;
    if (looks && !remote) TRY(table_probe_base(t, NULL, NULL, &changed, err));
    if (changed) TRY(refresh_for(t, group, err));
    if (looks) TRY(redate(t, group, err));
    changed = false;
    TRY(looks && remote ? table_probe_base(t, log_task, &(logging){t, sh, group}, &changed, err)
                        : log_group(t, sh, group, err));
    *logged = true;
    return changed ? refresh_for(t, group, err) : UPW_OK;
}

/* Returns with change_lock held, so that no refresh comes between the entry and its rows. */
static upw_status log_dated(table *t, shard *sh, request *group, upw_error *err) {
    for (bool logged = false;; mutex_unlock(&t->change_lock)) {
        upw_status rc = look_and_log(t, sh, group, &logged, err);
        if (rc != UPW_OK && logged) {
            error_prefix(
                err, "the write is logged, but another tool's commit may or may not replace it");
            rc = err->code = UPW_OUTCOME_UNKNOWN;
        }
        mutex_lock(&t->change_lock);
        if (rc != UPW_OK || !is_overtaken(t->current->catalog, group)) return rc;
    }
}

/* ---- The queue ---- */

/* With the lock held. An entry has one schema, so a group ends where the catalog changes. */
static request *take_group(shard *sh) {
    request *group = sh->first, *last = group;
    size_t size = group->bytes;
    while (last->next && last->next->catalog == group->catalog &&
           size + last->next->bytes <= MOST_GROUP_BYTES) {
        last = last->next;
        size += last->bytes;
    }
    if (!(sh->first = last->next)) sh->last = NULL;
    last->next = NULL;
    sh->queued_bytes -= size;
    return group;
}

static void note_loss(table *t, uint64_t ticket, const upw_error *why) {
    mutex_lock(&t->worker_lock);
    if (!t->lost.first || ticket < t->lost.first) t->lost.first = ticket;
    t->lost.end = UINT64_MAX;
    t->lost.why = *why;
    mutex_unlock(&t->worker_lock);
}

upw_status table_report_losses(table *t, upw_error *err) {
    mutex_lock(&t->worker_lock);
    upw_status rc = t->lost.end == UINT64_MAX ? error_copy(err, &t->lost.why) : UPW_OK;
    mutex_unlock(&t->worker_lock);
    return rc;
}

/* With change_lock held, once the rows of the last entry are in the memtable. */
static void count_entry(table *t, shard *sh) {
    const view *active = snapshot_active_memtable(t->current, sh->position);
    if (!active || !t->current->shards.at[sh->position].written_here) return;
    active->segment->log_bytes += sh->entry_bytes;
    if (memtable_is_full(t, t->current->catalog, active)) sh->full = true;
}

static void commit_group(table *t, shard *sh, request *group, upw_error *outcome) {
    if (outcome->code == UPW_OK)
        outcome->code = log_dated(t, sh, group, outcome);
    else
        mutex_lock(&t->change_lock);
    bool applied = true;
    for (request *r = group; r; r = r->next) {
        if (r->no_wait) sh->unlogged_rows -= MIN(sh->unlogged_rows, (uint32_t)r->rows);
        /* It is durable whatever happens here: at worst the shard is read back from its log. */
        else if (outcome->code == UPW_OK)
            applied &= apply(t, sh, r, NULL) == UPW_OK;
    }
    if (outcome->code == UPW_OK) count_entry(t, sh);
    mutex_unlock(&t->change_lock);
    if (!applied)
        table_log(t, UPW_LOG_WARNING,
                  "a logged write could not be applied; its shard will be loaded again");

    bool fatal = outcome->code == UPW_FENCED || outcome->code == UPW_OUTCOME_UNKNOWN;
    for (request *r = group; r; r = r->next) {
        r->status = outcome->code == UPW_OK ? UPW_OK : error_copy(&r->error, outcome);
        if (r->status == UPW_OK && !r->no_wait) note_rows_to_index(t, r);
        if (r->status != UPW_OK && r->no_wait) {
            note_loss(t, r->ticket, outcome);
            sh->lost_writes = fatal = true;
        }
    }
    if (fatal) shard_fail(t, sh, outcome);
    if (fatal && sh->lost_writes)
        table_log(t, UPW_LOG_ERROR, "writes that did not wait are lost: %s", outcome->message);
}

/* With the lock held. Returns once `count` requests have finished, logging if nobody else is. */
static void wait_for(table *t, shard *sh, uint64_t count) {
    while (sh->finished < count) {
        if (sh->logging) {
            condition_wait(&sh->progressed, &sh->lock);
            continue;
        }
        upw_error outcome;
        outcome.code = UPW_OK;
        if (sh->failure.code != UPW_OK) outcome = sh->failure;
        request *group = take_group(sh);
        sh->logging = true;
        mutex_unlock(&sh->lock);
        /* The writes are not all the caller's. */
        upw_interrupt suspended = interrupt_swap((upw_interrupt){0});
        commit_group(t, sh, group, &outcome);
        interrupt_swap(suspended);
        mutex_lock(&sh->lock);
        for (request *r = group, *next; r; r = next, sh->finished++) {
            next = r->next;
            if (r->no_wait) request_free(r);
        }
        sh->logging = false;
        condition_wake_all(&sh->progressed);
    }
}

void shard_drain(table *t, shard *sh) {
    mutex_lock(&sh->lock);
    wait_for(t, sh, sh->submitted);
    mutex_unlock(&sh->lock);
}

void shard_settle(table *t, shard *sh) {
    mutex_lock(&sh->lock);
    wait_for(t, sh, sh->queued_bytes > MOST_QUEUED_BYTES ? sh->submitted : sh->last_waiting);
    mutex_unlock(&sh->lock);
}

/* A write that is queued behind a failure is sure to be lost, so it must not be reported as made.
 */
static upw_status check_still_logging(shard *sh, upw_error *err) {
    mutex_lock(&sh->lock);
    upw_status rc = sh->failure.code == UPW_OK ? UPW_OK : error_copy(err, &sh->failure);
    mutex_unlock(&sh->lock);
    return error_as_not_done(rc, err);
}

upw_status shard_submit(table *t, shard *sh, request *r, upw_error *err) {
    bool no_wait = r->no_wait;
    if (no_wait) {
        shard_settle(t, sh);
        mutex_lock(&t->change_lock);
        upw_status rc = sh->must_reload ? check_still_logging(sh, err) : UPW_OK;
        if (rc == UPW_OK) rc = apply(t, sh, r, err);
        mutex_unlock(&t->change_lock);
        if (rc != UPW_OK) {
            request_free(r);
            return rc;
        }
        note_rows_to_index(t, r);
    }
    mutex_lock(&sh->lock);
    *(sh->last ? &sh->last->next : &sh->first) = r;
    sh->last = r;
    sh->queued_bytes += r->bytes;
    r->number = ++sh->submitted;
    if (!no_wait) sh->last_waiting = r->number;
    mutex_unlock(&sh->lock);
    if (no_wait) table_wake(t, JOB_LOG);
    return UPW_OK;
}

upw_status shard_await(table *t, shard *sh, request *r, upw_error *err) {
    mutex_lock(&sh->lock);
    wait_for(t, sh, r->number);
    mutex_unlock(&sh->lock);
    return r->status == UPW_OK ? UPW_OK : error_copy(err, &r->error);
}
