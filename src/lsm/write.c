/* A write on the LSM path: split by shard, claim every shard, and only then commit the parts. */
#include <inttypes.h>

#include "arrow/dictionary.h"
#include "base/interrupt.h"
#include "lsm/foreign_writes.h"
#include "lsm/route.h"
#include "lsm/state.h"

enum { MOST_SYNC_THREADS = 16, PARTS_PER_THREAD = 8, LEAST_LENT_BYTES = 32 << 10 };

typedef struct part {
    shard *shard;
    request *request; /* NULL once the shard has taken it over. */
    bool committed;
} part;

typedef struct writing {
    table *table;
    const catalog *catalog;
    upw_durability durability;
    bool no_wait;
    bool resolved;   /* Worked out from the rows of shards that were claimed beforehand. */
    bool gates_held; /* By the caller, or write_gate is held exclusively. */
    bool unrouted;   /* It deletes a key that no shard was seen to have. */
    uint64_t ticket;
    part *parts, only_part;
    size_t part_count;
} writing;

upw_status require_same_spec(const catalog *a, const catalog *b, upw_error *err) {
    if (a->has_spec && (a == b || catalogs_route_alike(a, b))) return UPW_OK;
    return FAIL(err, UPW_CONFLICT, "the table's write spec changed during the write");
}

static upw_durability table_durability(const table *t, const catalog *c, upw_durability asked) {
    return asked ? asked : t->options.durability ? t->options.durability : c->settings.durability;
}

static upw_status tombstones_among(const bool *deletes, const uint32_t *rows, size_t count,
                                   array **out, upw_error *err) {
    for (size_t i = 0; deletes && i < count; i++) {
        if (!deletes[rows ? rows[i] : i]) continue;
        if (!*out) TRY(tombstones_of(NULL, count, out, err));
        bit_set((void *)(*out)->values, i);
    }
    return UPW_OK;
}

/* Comes before the copy, which would itself be too large. */
static upw_status check_part_size(const array *all, const uint32_t *rows, size_t count,
                                  upw_error *err) {
    size_t size = array_bytes(all);
    if (LIKELY(size <= UPW_MAX_WRITE_BYTES)) return UPW_OK;
    if (rows) size = 0;
    for (size_t i = 0; rows && i < count; i++) size += array_range_bytes(all, rows[i], 1);
    if (size <= UPW_MAX_WRITE_BYTES) return UPW_OK;
    return FAIL(err, UPW_LIMIT,
                "one write takes at most %d MiB for a shard, and this has %zu; send it in "
                "smaller batches",
                UPW_MAX_WRITE_BYTES >> 20, size >> 20);
}

/* Copies the rows, or all of them if `rows` is NULL: the memtable must not share a caller's memory.
 * A large synced batch is copied later, while the disk writes its log entry. */
static upw_status make_part(writing *w, const row_changes *changes, uint32_t position,
                            const uint32_t *rows, size_t count, upw_error *err) {
    const field *root = &w->catalog->fresh_schema->root;
    request *r;
    TRY(check_part_size(changes->rows, rows, count, err));
    TRY(NEW(r, 1, err));
    w->parts[w->part_count++] = (part){table_shard(w->table, position), r};
    r->catalog = catalog_ref(w->catalog);
    r->ticket = w->ticket;
    r->sync = table_syncs(w->table, w->durability);
    r->lent = !rows && r->sync && !w->no_wait && array_bytes(changes->rows) >= LEAST_LENT_BYTES &&
              !budget_current(); /* A later copy would not be charged. */
    if (r->lent)
        r->rows = array_ref(changes->rows);
    else
        TRY(rows ? array_take(root, changes->rows, rows, count, &r->rows, err)
                 : array_concat(root, &changes->rows, 1, &r->rows, err));
    r->bytes = array_bytes(r->rows);
    return tombstones_among(changes->deletes, rows, count, &r->tombstones, err);
}

/* A counting sort, so the parts come in order of position and keep their rows' order. */
static upw_status split(writing *w, const row_changes *changes, const uint32_t *shards,
                        upw_error *err) {
    size_t count = changes->rows->length, positions = 0;
    for (size_t i = 0; i < count; i++)
        if (shards[i] != NO_SHARD)
            positions = MAX(positions, (size_t)shards[i] + 1);
        else
            w->unrouted = true;
    uint32_t *ends = NULL, *rows = NULL;
    upw_status rc;
    CHECK(NEW(ends, positions + 1, err));
    CHECK(ALLOC(rows, count, err));
    CHECK(ALLOC(w->parts, MIN(positions, count), err));
    for (size_t i = 0; i < count; i++)
        if (shards[i] != NO_SHARD) ends[shards[i] + 1]++;
    for (size_t p = 1; p <= positions; p++) ends[p] += ends[p - 1];
    for (uint32_t i = 0; i < count; i++)
        if (shards[i] != NO_SHARD) rows[ends[shards[i]]++] = i;
    for (uint32_t p = 0, first = 0; p < positions; first = ends[p++])
        if (ends[p] > first) CHECK(make_part(w, changes, p, rows + first, ends[p] - first, err));
done:
    mem_free(ends);
    mem_free(rows);
    return rc;
}

/* The log splits a batch whose dictionaries run out of indices, but it cannot split a row. */
static upw_status check_dictionaries(const row_changes *changes, upw_error *err) {
    for (size_t i = 0; i < changes->rows->child_count; i++) {
        const field *f = catalog_column(changes->catalog, i);
        const array *a = changes->rows->children[i];
        for (size_t start = 0, end; f->child_count && start < a->length; start = end) {
            end = a->length;
            TRY(dictionary_fit(f, a, start, &end, err));
            if (end == start)
                return FAIL(err, UPW_LIMIT,
                            "column '%s', row %zu: it has more distinct values than its "
                            "dictionary's indices can number",
                            f->name, start);
        }
    }
    return UPW_OK;
}

static upw_status make_parts(writing *w, const row_changes *changes, commit_options options,
                             upw_error *err) {
    w->catalog = changes->catalog;
    w->durability = table_durability(w->table, w->catalog, options.durability);
    w->no_wait = options.no_wait || w->durability == UPW_DURABILITY_ASYNC;
    w->ticket = ++w->table->last_ticket;
    size_t count = changes->rows->length;
    if (!count) return UPW_OK;
    TRY(check_dictionaries(changes, err));

    if (w->catalog->sharding.kind == SHARDING_UNSHARDED) {
        uint32_t position;
        TRY(route_unsharded(w->table, &position, err));
        w->parts = &w->only_part;
        return make_part(w, changes, position, NULL, count, err);
    }
    uint32_t *shards;
    TRY(ALLOC(shards, count, err));
    upw_status rc = route_rows(w->table, changes, shards, err);
    if (rc == UPW_OK) rc = split(w, changes, shards, err);
    mem_free(shards);
    return rc;
}

static upw_status prepare(writing *w, const row_changes *changes, commit_options options,
                          upw_error *err) {
    memory_budget *outer = budget_enter(budget_of_write(w->table, changes->rows));
    return budget_leave(outer, make_parts(w, changes, options, err), err);
}

static upw_status claim_part(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const writing *w = context;
    shard *sh = w->parts[index].shard;
    if (!w->gates_held) shard_enter(sh);
    upw_status rc = shard_claim(w->table, sh, w->catalog, w->durability, err);
    if (!w->gates_held) shard_leave(sh);
    return rc;
}

static upw_status commit_part(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const writing *w = context;
    table *t = w->table;
    part *p = &w->parts[index];
    shard *sh = p->shard;
    if (!w->gates_held) shard_enter(sh);
    upw_status rc = shard_claim(t, sh, w->catalog, w->durability, err);
    if (rc == UPW_OK && sh->full) rc = shard_freeze(t, sh, err);
    if (rc == UPW_OK) {
        request *r = p->request;
        /* Without a memtable a row is visible only once it is logged. */
        if ((r->no_wait = w->no_wait && sh->applying)) p->request = NULL;
        rc = shard_submit(t, sh, r, err);
    }
    if (!w->gates_held) shard_leave(sh);
    if (rc == UPW_OK && p->request) rc = shard_await(t, sh, p->request, err);
    p->committed = rc == UPW_OK;
    return rc;
}

static void name_committed_parts(const writing *w, upw_error *err) {
    size_t committed = 0;
    for (size_t i = 0; i < w->part_count; i++) committed += w->parts[i].committed;
    if (!committed) return;
    error_append(err, ". Of the batch's %zu shards, %zu committed their rows:", w->part_count,
                 committed);
    for (size_t i = 0; i < w->part_count; i++)
        if (w->parts[i].committed)
            error_append(err, " %s", lance_uuid_text(w->parts[i].shard->id).text);
}

static upw_status require_current_spec(const writing *w, upw_error *err) {
    table *t = w->table;
    mutex_lock(&t->state_lock);
    upw_status rc = require_same_spec(w->catalog, t->current->catalog, err);
    mutex_unlock(&t->state_lock);
    return rc;
}

static upw_status commit(writing *w, upw_error *err) {
    table *t = w->table;
    /* Syncs wait on the disk, so they overlap on any number of cores. The rest is too quick to be
     * worth a thread for each part. */
    bool syncs = table_syncs(t, w->durability) && !w->no_wait;
    unsigned threads =
        t->options.manual_maintenance && t->options.threads == 1 ? 1
        : syncs ? MAX(MOST_SYNC_THREADS, store_concurrency(t->store))
                : (unsigned)MIN(t->options.threads, w->part_count / PARTS_PER_THREAD + 1);
    bool all_claimed = true;
    for (size_t i = 0; i < w->part_count; i++)
        all_claimed &= w->parts[i].shard->epoch && !w->parts[i].shard->must_reload;
    if (!all_claimed) {
        TRY(require_current_spec(w, err));
        TRY(parallel_for(threads, w->part_count, claim_part, w, err));
        if (w->resolved)
            return FAIL(err, UPW_CONFLICT, "the write reached a shard that it had not read");
    }
    /* Until the shards were claimed, another process could change the spec. */
    TRY(require_current_spec(w, err));
    TRY(interrupt_check(err));
    if (w->part_count == 1) return commit_part(w, 0, 0, err);
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0}); /* Not between two parts. */
    upw_status rc = parallel_for(threads, w->part_count, commit_part, w, err);
    interrupt_swap(suspended);
    if (rc != UPW_OK) name_committed_parts(w, err);
    return rc;
}

static void writing_free(writing *w) {
    for (size_t i = 0; i < w->part_count; i++) request_free(w->parts[i].request);
    if (w->parts != &w->only_part) mem_free(w->parts);
}

/* With the gate held. Afterwards the snapshot has every write to the shard. */
static upw_status hold_shard(table *t, shard *sh, const catalog *c, upw_durability durability,
                             upw_error *err) {
    TRY(shard_claim(t, sh, c, durability, err));
    shard_settle(t, sh);
    TRY(shard_claim(t, sh, c, durability, err)); /* One of those may have failed it. */
    return sh->applying ? UPW_OK : table_refresh(t, sh->position, err);
}

static bool have_same_shards(const writing *a, const writing *b) {
    bool same = a->part_count == b->part_count;
    for (size_t i = 0; same && i < a->part_count; i++)
        same = a->parts[i].shard == b->parts[i].shard;
    return same;
}

/* Another write could add the unrouted key to one of our shards before ours commits, and leave that
 * shard with half of each. So the rows are routed again, with those shards held. */
static upw_status reroute_and_commit(writing *w, const row_changes *changes, commit_options options,
                                     upw_error *err) {
    upw_status rc = UPW_OK;
    for (bool settled = false; !settled && rc == UPW_OK;) {
        size_t held = 0;
        for (; held < w->part_count && rc == UPW_OK; held++) {
            shard_enter(w->parts[held].shard);
            rc = hold_shard(w->table, w->parts[held].shard, w->catalog, w->durability, err);
        }
        writing again = {w->table, .gates_held = true};
        if (rc == UPW_OK) rc = prepare(&again, changes, options, err);
        settled = rc == UPW_OK && have_same_shards(w, &again);
        if (settled) rc = commit(&again, err);
        while (held) shard_leave(w->parts[--held].shard);
        writing_free(w);
        *w = again;
    }
    return rc;
}

static upw_status write_changes(writing w, const row_changes *changes, commit_options options,
                                uint64_t *ticket, upw_error *err) {
    upw_status rc = prepare(&w, changes, options, err);
    if (rc == UPW_OK)
        rc = w.unrouted && w.part_count && !w.resolved
                 ? reroute_and_commit(&w, changes, options, err)
                 : commit(&w, err);
    if (rc == UPW_OK && ticket) *ticket = w.ticket;
    writing_free(&w);
    return rc;
}

upw_status table_write(table *t, const row_changes *changes, commit_options options,
                       uint64_t *ticket, upw_error *err) {
    lock_shared(&t->write_gate);
    upw_status rc = table_make_room(t, changes->catalog, err);
    if (rc == UPW_OK) rc = write_changes((writing){t}, changes, options, ticket, err);
    lock_release(&t->write_gate);
    return rc;
}

/* ---- Writes that depend on the rows ---- */

upw_status table_claim_all(table *t, upw_durability durability, upw_error *err) {
    snapshot *s;
    TRY(table_snapshot_latest(t, &s, err));
    const catalog *c = s->catalog;
    upw_status rc = UPW_OK;
    for (size_t i = 0; c->has_spec && i < s->shards.count && rc == UPW_OK; i++) {
        shard *sh = table_shard(t, i);
        shard_enter(sh);
        rc = hold_shard(t, sh, c, table_durability(t, c, durability), err);
        shard_leave(sh);
    }
    snapshot_unref(s);
    return rc;
}

static upw_status resolve_and_write(table *t, const catalog *held_for, write_resolver *resolve,
                                    void *context, commit_options options, bool gates_held,
                                    uint64_t *ticket, upw_error *err) {
    snapshot *s;
    TRY(table_catch_up_with_base(t, err)); /* The old rows may be another tool's. */
    TRY(table_snapshot(t, &s, err));
    row_changes changes = {s->catalog};
    upw_status rc = require_same_spec(held_for ? held_for : s->catalog, s->catalog, err);
    /* Rows that were lost since their shard was claimed would be passed over in silence. */
    if (rc == UPW_OK) rc = table_report_losses(t, err);
    memory_budget *outer = budget_enter(t->budget);
    if (rc == UPW_OK) rc = resolve(context, s, &changes, err);
    rc = budget_leave(outer, rc, err);
    changes.catalog = catalog_ref(s->catalog);
    snapshot_unref(s); /* So that the write need not copy it. */
    writing w = {t, .resolved = true, .gates_held = gates_held};
    if (rc == UPW_OK) rc = write_changes(w, &changes, options, ticket, err);
    array_unref(changes.rows);
    catalog_unref(changes.catalog);
    return rc;
}

/* Flags the positions of the shards that the rows go to. */
static upw_status shards_in_scope(table *t, const row_changes *scope, bool **flags,
                                  size_t *positions, upw_error *err) {
    bool unsharded = scope->catalog->sharding.kind == SHARDING_UNSHARDED;
    size_t count = unsharded ? 1 : scope->rows->length;
    uint32_t *shards;
    TRY(ALLOC(shards, count, err));
    upw_status rc = unsharded ? route_unsharded(t, shards, err) : route_rows(t, scope, shards, err);
    for (size_t i = 0; rc == UPW_OK && i < count; i++)
        *positions = MAX(*positions, (size_t)shards[i] + 1);
    if (rc == UPW_OK) rc = NEW(*flags, *positions, err);
    for (size_t i = 0; rc == UPW_OK && i < count; i++) (*flags)[shards[i]] = true;
    mem_free(shards);
    return rc;
}

static upw_status write_in_scope(table *t, const row_changes *scope, write_resolver *resolve,
                                 void *context, commit_options options, uint64_t *ticket,
                                 upw_error *err) {
    const catalog *c = scope->catalog;
    bool *wanted = NULL;
    size_t positions = 0, entered = 0;
    TRY(table_make_room(t, c, err));
    TRY(shards_in_scope(t, scope, &wanted, &positions, err));
    upw_status rc = UPW_OK;
    /* In order of position, so that two such writes cannot wait for each other. */
    for (; entered < positions && rc == UPW_OK; entered++) {
        if (!wanted[entered]) continue;
        shard *sh = table_shard(t, entered);
        shard_enter(sh);
        rc = hold_shard(t, sh, c, table_durability(t, c, options.durability), err);
    }
    if (rc == UPW_OK) rc = resolve_and_write(t, c, resolve, context, options, true, ticket, err);
    while (entered--)
        if (wanted[entered]) shard_leave(table_shard(t, entered));
    mem_free(wanted);
    return rc;
}

static upw_status write_anywhere(table *t, write_resolver *resolve, void *context,
                                 commit_options options, uint64_t *ticket, upw_error *err) {
    catalog *c;
    TRY(table_catalog(t, &c, err));
    upw_status rc = table_make_room(t, c, err);
    catalog_unref(c);
    TRY(rc);
    TRY(table_claim_all(t, options.durability, err));
    return resolve_and_write(t, NULL, resolve, context, options, false, ticket, err);
}

upw_status table_write_resolved(table *t, const row_changes *scope, write_resolver *resolve,
                                void *context, commit_options options, uint64_t *ticket,
                                upw_error *err) {
    upw_status rc;
    if (scope &&
        (scope->catalog->sharding.kind == SHARDING_UNSHARDED || scope->catalog->shard_key >= 0)) {
        lock_shared(&t->write_gate);
        rc = write_in_scope(t, scope, resolve, context, options, ticket, err);
    } else {
        lock_alone(&t->write_gate);
        rc = write_anywhere(t, resolve, context, options, ticket, err);
    }
    lock_release(&t->write_gate);
    return rc;
}

/* ---- Waiting ---- */

void table_drain(table *t) {
    shard *sh;
    for (size_t i = 0; (sh = table_shard(t, i)); i++) shard_drain(t, sh);
}

upw_status table_wait(table *t, uint64_t ticket, upw_error *err) {
    if (ticket > t->last_ticket)
        return FAIL(err, UPW_INVALID, "this handle has not given out ticket %" PRIu64, ticket);
    table_drain(t);
    mutex_lock(&t->worker_lock);
    bool lost = t->lost.first && ticket >= t->lost.first && ticket < t->lost.end;
    upw_status rc = lost ? error_copy(err, &t->lost.why) : UPW_OK;
    mutex_unlock(&t->worker_lock);
    return rc;
}

upw_status table_open_writers(table *t, upw_error *err) {
    lock_alone(&t->write_gate);
    upw_status rc = table_claim_all(t, UPW_DURABILITY_DEFAULT, err);
    lock_release(&t->write_gate);
    return rc;
}

/* Nothing is lost without one, unless another tool both writes those keys and removes its history.
 */
static void leave_baseline(table *t) {
    upw_error problem;
    table_drain(t);
    if (table_store_baseline(t, true, &problem) != UPW_OK)
        table_log(t, UPW_LOG_INFO, "the baseline of the fresh rows was not stored: %s",
                  problem.message);
}

upw_status table_close_writers(table *t, upw_error *err) {
    lock_alone(&t->write_gate);
    leave_baseline(t);
    upw_status first = UPW_OK;
    shard *sh;
    for (size_t i = 0; (sh = table_shard(t, i)); i++) {
        shard_enter(sh);
        upw_status rc = shard_release(t, sh, first == UPW_OK ? err : NULL);
        shard_leave(sh);
        if (first == UPW_OK) first = rc;
    }
    mutex_lock(&t->worker_lock);
    if (t->lost.end == UINT64_MAX) t->lost.end = t->last_ticket + 1;
    mutex_unlock(&t->worker_lock);
    lock_release(&t->write_gate);
    return first;
}
