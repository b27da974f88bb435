/* Writes on the LSM path: what each kind holds while it decides on its rows and commits them. */
#include <inttypes.h>

#include "base/interrupt.h"
#include "lsm/foreign_writes.h"
#include "lsm/placement.h"
#include "lsm/probe.h"
#include "lsm/route.h"
#include "lsm/seen_keys.h"
#include "lsm/write_parts.h"

enum { MOST_PLACEMENTS = 16 };

upw_status require_same_spec(const catalog *a, const catalog *b, upw_error *err) {
    if (a->has_spec && (a == b || catalogs_route_alike(a, b))) return UPW_OK;
    return FAIL(err, UPW_CONFLICT, "the table's write spec changed during the write");
}

static upw_durability table_durability(const table *t, const catalog *c, upw_durability asked) {
    return asked ? asked : t->options.durability ? t->options.durability : c->settings.durability;
}

static writing writing_for(table *t, const catalog *c, commit_options options) {
    upw_durability durability = table_durability(t, c, options.durability);
    return (writing){t, durability, options.no_wait || durability == UPW_DURABILITY_ASYNC,
                     options.tally};
}

/* ---- The gate ---- */

upw_status table_exclude_writes(table *t, upw_error *err) {
    if (!mutex_try(&t->exclusion_lock)) TRY(mutex_lock_interruptibly(&t->exclusion_lock, err));
    t->excluding = true;
    upw_status rc = lock_alone_interruptibly(&t->write_gate, err);
    if (rc == UPW_OK) return UPW_OK;
    t->excluding = false;
    mutex_unlock(&t->exclusion_lock);
    return rc;
}

void table_admit_writes(table *t) {
    t->excluding = false;
    lock_release(&t->write_gate);
    mutex_unlock(&t->exclusion_lock);
}

/* Takes write_gate, shared, after a call that is waiting to exclude writes. */
static upw_status begin_write(table *t, upw_error *err) {
    if (UNLIKELY(t->excluding)) {
        TRY(mutex_lock_interruptibly(&t->exclusion_lock, err));
        mutex_unlock(&t->exclusion_lock);
    }
    return lock_shared_interruptibly(&t->write_gate, err);
}

static upw_status write_routed(writing w, const row_changes *changes, uint64_t *ticket,
                               upw_error *err) {
    upw_status rc = writing_split(&w, changes, NULL, err);
    if (rc == UPW_OK) rc = writing_commit(&w, err);
    if (rc == UPW_OK && ticket) *ticket = w.ticket;
    writing_free(&w);
    return rc;
}

/* ---- Keys that can move between shards (placement.h) ---- */

/* What keeps other handles from writing the same keys meanwhile. */
typedef struct key_guard {
    uint64_t classes, locked;
    int64_t since_ns;
    bool has_rivals; /* Another handle could write a shard without taking it from this one. */
} key_guard;

/* Gives a snapshot with every write that held those locks before. */
static upw_status guard_keys(table *t, key_guard *g, snapshot **out, upw_error *err) {
    snapshot *known = table_current(t);
    g->has_rivals = !table_writes_alone(t, known);
    snapshot_unref(known);
    g->locked = 0;
    g->since_ns = t->env->steady_ns(t->env);
    if (g->has_rivals) TRY(keys_lock_in_store(t, g->classes, &g->locked, err));
    return g->has_rivals && t->options.read_consistency_ms ? table_snapshot_latest(t, out, err)
                                                           : table_snapshot(t, out, err);
}

/* Whether another handle may have written the keys after all: some had no lock, or this one has
 * held them for so long that a handle which takes over may have gone on without. */
static bool guard_is_doubtful(const table *t, const key_guard *g) {
    int64_t held_ms = (t->env->steady_ns(t->env) - g->since_ns) / NS_PER_MS;
    return g->has_rivals && (g->locked != g->classes || held_ms >= KEY_LOCK_PATIENCE_MS / 2);
}

static void unguard_keys(table *t, key_guard *g) {
    keys_unlock_in_store(t, g->locked);
    g->locked = 0;
}

/* K4. The write stands whatever happens here, and a later compaction leaves one row too. */
static void yield_to_rivals(table *t, placement *p) {
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0});
    snapshot *s = NULL;
    upw_error problem;
    upw_status rc = table_snapshot_latest(t, &s, &problem);
    if (rc == UPW_OK) rc = placement_find_rivals(p, s, &problem);
    if (rc == UPW_OK && p->is_blocked) rc = table_checkpoint_shards(t, s, p->in_the_way, &problem);
    if (rc != UPW_OK)
        table_log(t, UPW_LOG_WARNING,
                  "if another writer has just put one of these keys in another shard, both rows "
                  "show until the next checkpoint: %s",
                  problem.message);
    snapshot_unref(s);
    interrupt_swap(suspended);
}

/* A placement logs only the last row of each key, so the shards would miss a deletion that an
 * upsert follows. The keys are locked, though, and the snapshot tells what each row does. */
static upw_status tally_from_snapshot(const placement *p, const snapshot *s,
                                      const row_list *deletions, write_tally *tally,
                                      upw_error *err) {
    seen_keys seen = {0};
    uint32_t *earlier = NULL;
    found_row *found = NULL;
    upw_status rc;
    *tally = (write_tally){tally->marked};
    CHECK(ALLOC(earlier, p->keys.count, err));
    CHECK(ALLOC(found, p->keys.count, err));
    CHECK(seen_keys_add(&seen, s->catalog, &p->keys, earlier, err));
    CHECK(snapshot_find(s, &p->keys, NULL, found, err));
    for (size_t i = 0; i < p->keys.count; i++) {
        bool live = earlier[i] == NOT_SEEN ? found[i].state == UPW_KEY_LIVE
                                           : earlier[i] >= deletions->count;
        if (i >= deletions->count)
            tally->inserted += !live;
        else if (tally->marked && tally->marked[deletions->rows[i]])
            tally->marked_live += live;
        else
            tally->deleted += live;
    }
done:
    seen_keys_free(&seen);
    mem_free(earlier);
    mem_free(found);
    return rc;
}

/* Commits if every shard of the write is claimed and no other is in the way. Otherwise it sees to
 * that, and clears `*made`. Either way it lets go of the guard, and of the snapshot. */
static upw_status place_and_commit(writing *w, placement *p, key_guard *g, snapshot *s,
                                   row_changes changes, bool *made, upw_error *err) {
    table *t = w->table;
    bool looks_again = false;
    catalog *seen = catalog_ref(s->catalog);
    upw_status rc;
    *made = false;
    CHECK(require_same_spec(changes.catalog, seen, err));
    if (changes.catalog->version < s->schema_since)
        CHECK(FAIL(err, UPW_CONFLICT, "the table's columns changed during the write"));
    changes.catalog = seen;       /* K3 */
    w->no_wait &= !g->has_rivals; /* Likewise: they see only what is logged. */
    CHECK(placement_plan(p, t, s, &changes, err));
    if (w->tally && changes.deletions.count) {
        CHECK(tally_from_snapshot(p, s, &changes.deletions, w->tally, err));
        w->tally = NULL;
    }
    CHECK(writing_split(w, &changes, p->shards, err));
    if (p->is_blocked || !writing_has_claims(w)) {
        unguard_keys(t, g); /* The writer of a shard that this waits for may need them. */
        CHECK(writing_claim(w, err));
        if (p->is_blocked) rc = table_checkpoint_shards(t, s, p->in_the_way, err);
        goto done;
    }
    snapshot_unref(s); /* So that the write need not copy it. */
    s = NULL;
    CHECK(writing_commit(w, err));
    *made = true;
    looks_again = w->part_count && guard_is_doubtful(t, g);
done:
    unguard_keys(t, g);
    snapshot_unref(s);
    if (looks_again) yield_to_rivals(t, p);
    writing_free(w);
    catalog_unref(seen);
    return rc;
}

static upw_status write_placed(table *t, const row_changes *changes, commit_options options,
                               uint64_t *ticket, upw_error *err) {
    placement p = {0};
    upw_status rc = placement_init(&p, changes, err);
    key_guard guard = {rc == UPW_OK ? key_classes_of(&p.keys) : 0};
    if (rc == UPW_OK) rc = keys_lock_in_handle(t, &guard.classes, err);
    bool made = false;
    for (int attempt = 0; rc == UPW_OK && !made; attempt++) {
        if (attempt == MOST_PLACEMENTS)
            CHECK(FAIL(err, UPW_CONFLICT, "other writers keep moving these keys between shards"));
        snapshot *s;
        writing w = writing_for(t, changes->catalog, options);
        CHECK(guard_keys(t, &guard, &s, err));
        CHECK(place_and_commit(&w, &p, &guard, s, *changes, &made, err));
        if (made && ticket) *ticket = w.ticket;
    }
done:
    unguard_keys(t, &guard);
    keys_unlock_in_handle(t, guard.classes);
    placement_free(&p);
    return rc;
}

upw_status table_write(table *t, const row_changes *changes, commit_options options,
                       uint64_t *ticket, upw_error *err) {
    const catalog *c = changes->catalog;
    TRY(begin_write(t, err));
    upw_status rc = table_make_room(t, c, err);
    if (rc == UPW_OK)
        rc = UNLIKELY(catalog_keys_can_move(c))
                 ? write_placed(t, changes, options, ticket, err)
                 : write_routed(writing_for(t, c, options), changes, ticket, err);
    lock_release(&t->write_gate);
    return rc;
}

/* ---- Writes that depend on the rows ---- */

/* With the gate held. Afterwards the snapshot has every write to the shard. */
static upw_status hold_shard(table *t, shard *sh, const catalog *c, upw_durability durability,
                             upw_error *err) {
    TRY(shard_claim(t, sh, c, durability, err));
    shard_settle(t, sh);
    TRY(shard_claim(t, sh, c, durability, err)); /* One of those may have failed it. */
    return sh->applying ? UPW_OK : table_refresh(t, sh->position, err);
}

upw_status table_claim_all(table *t, upw_durability durability, upw_error *err) {
    snapshot *s;
    TRY(table_snapshot_latest(t, &s, err));
    const catalog *c = s->catalog;
    upw_status rc = UPW_OK;
    for (size_t i = 0; c->has_spec && i < s->shards.count && rc == UPW_OK; i++) {
        if (shard_is_retired(&s->shards.at[i])) continue;
        shard *sh = table_shard(t, i);
        if ((rc = shard_enter_interruptibly(sh, err)) != UPW_OK) break;
        rc = hold_shard(t, sh, c, table_durability(t, c, durability), err);
        shard_leave(sh);
    }
    snapshot_unref(s);
    return rc;
}

typedef struct resolved_write {
    write_resolver *resolve;
    void *context;
    commit_options options;
    uint64_t *ticket;
} resolved_write;

static upw_status resolve_against(table *t, const resolved_write *r, const catalog *held_for,
                                  const snapshot *s, row_changes *out, upw_error *err) {
    *out = (row_changes){s->catalog};
    TRY(require_same_spec(held_for, s->catalog, err));
    /* Rows that were lost since their shard was claimed would be passed over in silence. */
    TRY(table_report_losses(t, err));
    memory_budget *outer = budget_enter(t->budget);
    upw_status rc = budget_leave(outer, r->resolve(r->context, s, out, err), err);
    return mappings_recheck(t->store->mappings, err) == UPW_OK ? rc : UPW_CORRUPT;
}

static upw_status resolve_and_write(table *t, const resolved_write *r, const catalog *held_for,
                                    bool gates_held, upw_error *err) {
    snapshot *s;
    TRY(table_catch_up_with_base(t, err)); /* The old rows may be another tool's. */
    TRY(table_snapshot(t, &s, err));
    row_changes changes;
    upw_status rc = resolve_against(t, r, held_for, s, &changes, err);
    catalog *c = catalog_ref(s->catalog);
    snapshot_unref(s); /* So that the write need not copy it. */
    writing w = writing_for(t, c, r->options);
    w.resolved = true;
    w.gates_held = gates_held;
    if (rc == UPW_OK) rc = write_routed(w, &changes, r->ticket, err);
    catalog_unref(c);
    return rc;
}

/* With write_gate held exclusively. It may write any key, so it guards them all. */
static upw_status resolve_and_place(table *t, const resolved_write *r, const catalog *held_for,
                                    upw_error *err) {
    key_guard guard = {ALL_KEY_CLASSES};
    snapshot *s = NULL;
    placement p = {0};
    row_changes changes;
    bool made;
    upw_status rc;
    CHECK(table_catch_up_with_base(t, err));
    CHECK(guard_keys(t, &guard, &s, err));
    CHECK(resolve_against(t, r, held_for, s, &changes, err));
    CHECK(placement_init(&p, &changes, err));
    writing w = writing_for(t, s->catalog, r->options);
    w.resolved = true;
    rc = place_and_commit(&w, &p, &guard, s, changes, &made, err);
    s = NULL;
    if (rc == UPW_OK && !made)
        rc = FAIL(err, UPW_CONFLICT, "the write reached a shard that it had not read");
    if (rc == UPW_OK && r->ticket) *r->ticket = w.ticket;
done:
    unguard_keys(t, &guard);
    placement_free(&p);
    snapshot_unref(s);
    return rc;
}

/* Flags the positions of the shards that the rows go to. */
static upw_status shards_in_scope(table *t, const row_changes *scope, bool **flags,
                                  size_t *positions, upw_error *err) {
    bool unsharded = scope->catalog->sharding.kind == SHARDING_UNSHARDED;
    size_t count = unsharded ? 1 : scope->upserts.count;
    uint32_t *shards;
    TRY(ALLOC(shards, count, err));
    upw_status rc = unsharded ? route_unsharded(t, shards, err)
                              : route_rows(t, scope->catalog, &scope->upserts, shards, err);
    for (size_t i = 0; rc == UPW_OK && i < count; i++)
        *positions = MAX(*positions, (size_t)shards[i] + 1);
    if (rc == UPW_OK) rc = NEW(*flags, *positions, err);
    for (size_t i = 0; rc == UPW_OK && i < count; i++) (*flags)[shards[i]] = true;
    mem_free(shards);
    return rc;
}

static upw_status write_in_scope(table *t, const resolved_write *r, const row_changes *scope,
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
        if ((rc = shard_enter_interruptibly(sh, err)) != UPW_OK) break;
        rc = hold_shard(t, sh, c, table_durability(t, c, r->options.durability), err);
    }
    if (rc == UPW_OK) rc = resolve_and_write(t, r, c, true, err);
    while (entered--)
        if (wanted[entered]) shard_leave(table_shard(t, entered));
    mem_free(wanted);
    return rc;
}

static upw_status write_anywhere(table *t, const resolved_write *r, upw_error *err) {
    catalog *c;
    TRY(table_catalog(t, &c, err));
    upw_status rc = table_make_room(t, c, err);
    if (rc == UPW_OK) rc = table_claim_all(t, r->options.durability, err);
    if (rc == UPW_OK)
        rc = catalog_keys_can_move(c) ? resolve_and_place(t, r, c, err)
                                      : resolve_and_write(t, r, c, false, err);
    catalog_unref(c);
    return rc;
}

upw_status table_write_resolved(table *t, const row_changes *scope, write_resolver *resolve,
                                void *context, commit_options options, uint64_t *ticket,
                                upw_error *err) {
    resolved_write r = {resolve, context, options, ticket};
    upw_status rc;
    if (scope &&
        (scope->catalog->sharding.kind == SHARDING_UNSHARDED || scope->catalog->shard_key >= 0)) {
        TRY(begin_write(t, err));
        rc = write_in_scope(t, &r, scope, err);
        lock_release(&t->write_gate);
    } else {
        TRY(table_exclude_writes(t, err));
        rc = write_anywhere(t, &r, err);
        table_admit_writes(t);
    }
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
