#include "table/log_write.h"

#include "shard/claim.h"
#include "shard/flush.h"
#include "shard/routing.h"
#include "shard/split_write.h"

upw_status table_write(table *t, const row_changes *changes, log_options options, uint64_t *ticket,
                       upw_error *err) {
    const catalog *c = changes->catalog;
    TRY(shards_begin_write(&t->shards, err));
    upw_status rc = shards_make_room(&t->shards, c, err);
    if (rc == UPW_OK)
        rc = UNLIKELY(catalog_keys_can_move(c))
                 ? placed_write(t, changes, options, ticket, err)
                 : split_write_run(split_write_of(&t->shards, c, options), changes, ticket, err);
    shards_end_write(&t->shards);
    return rc;
}

/* ---- Writes that depend on the rows ---- */

/* Flags the indexes of the shards that the rows go to. */
static upw_status flag_shards(shard_set *set, const row_changes *scope, bool **flags,
                              size_t *shard_count, upw_error *err) {
    bool unsharded = scope->catalog->sharding.kind == SHARDING_UNSHARDED;
    size_t count = unsharded ? 1 : scope->upserts.count;
    uint32_t *shards;
    TRY(ALLOC(shards, count, err));
    upw_status rc = unsharded ? route_unsharded(set, shards, err)
                              : route_rows(set, scope->catalog, &scope->upserts, shards, err);
    for (size_t i = 0; rc == UPW_OK && i < count; i++)
        *shard_count = MAX(*shard_count, (size_t)shards[i] + 1);
    if (rc == UPW_OK) rc = NEW(*flags, *shard_count, err);
    for (size_t i = 0; rc == UPW_OK && i < count; i++) (*flags)[shards[i]] = true;
    mem_free(shards);
    return rc;
}

/* The gates are entered in order of index, so that two such writes cannot wait for each other.
 */
static upw_status lock_shards_in_scope(locked_write *w, const row_changes *scope, upw_error *err) {
    shard_set *set = &w->table->shards;
    const catalog *c = w->locked_for = catalog_ref(scope->catalog);
    size_t shard_count = 0;
    TRY(shards_make_room(set, c, err));
    TRY(flag_shards(set, scope, &w->gates, &shard_count, err));
    for (uint32_t i = 0; i < shard_count; i++) {
        if (!w->gates[i]) continue;
        shard_writer *sh;
        TRY(shards_get(set, i, &sh, err));
        TRY(shard_enter_interruptibly(sh, err));
        w->gate_count = i + 1;
        TRY(shard_claim_and_settle(sh, c, shards_durability(set, c, w->options.durability), err));
    }
    return UPW_OK;
}

static upw_status lock_every_shard(locked_write *w, upw_error *err) {
    table *t = w->table;
    TRY(table_catalog(t, &w->locked_for, err));
    TRY(shards_make_room(&t->shards, w->locked_for, err));
    return shards_claim_all(&t->shards, w->options.durability, err);
}

static bool is_placed(const locked_write *w) {
    return w->is_exclusive && catalog_keys_can_move(w->locked_for);
}

static upw_status take_snapshot(locked_write *w, upw_error *err) {
    table *t = w->table;
    snapshot *s;
    TRY(follower_catch_up_with_base(&t->follower, err)); /* The old rows may be another tool's. */
    w->guard.classes = ALL_KEY_CLASSES;                  /* It may write any key. */
    TRY(is_placed(w) ? guard_keys(t, &w->guard, &s, err)
                     : follower_for_write(&t->follower, &s, err));
    w->snapshot = s;
    TRY(catalog_require_same_spec(w->locked_for, s->catalog, err));
    /* Rows that were lost since their shard was claimed would be passed over in silence. */
    return shards_report_losses(&t->shards, err);
}

static void unlock(locked_write *w) {
    shard_set *set = &w->table->shards;
    unguard_keys(w->table, &w->guard);
    snapshot_unref(w->snapshot);
    catalog_unref(w->locked_for);
    while (w->gate_count--)
        if (w->gates[w->gate_count]) shard_leave(shards_at(set, w->gate_count));
    mem_free(w->gates);
    (w->is_exclusive ? shards_admit_writes : shards_end_write)(set);
}

upw_status locked_write_begin(table *t, const row_changes *scope, log_options options,
                              locked_write *out, upw_error *err) {
    bool can_route = scope->catalog->sharding.kind == SHARDING_UNSHARDED ||
                     (scope->upserts.batch && scope->catalog->shard_key >= 0);
    *out = (locked_write){.table = t, .options = options, .is_exclusive = !can_route};
    TRY(can_route ? shards_begin_write(&t->shards, err) : shards_exclude_writes(&t->shards, err));
    upw_status rc = can_route ? lock_shards_in_scope(out, scope, err) : lock_every_shard(out, err);
    if (rc == UPW_OK) rc = take_snapshot(out, err);
    if (rc == UPW_OK)
        out->outer_budget = budget_enter(t->res.memory.budget);
    else
        unlock(out);
    return rc;
}

static upw_status commit_changes(locked_write *w, const row_changes *changes, uint64_t *ticket,
                                 upw_error *err) {
    const snapshot *s = w->snapshot;
    w->snapshot = NULL;
    if (is_placed(w))
        return placed_write_modified(w->table, &w->guard, s, changes, w->options, ticket, err);
    catalog *c = catalog_ref(s->catalog);
    snapshot_unref(s); /* So that the write need not copy it. */
    split_write split = split_write_of(&w->table->shards, c, w->options);
    split.read_old_rows = true;
    split.gates_held = !w->is_exclusive;
    upw_status rc = split_write_run(split, changes, ticket, err);
    catalog_unref(c);
    return rc;
}

upw_status locked_write_finish(locked_write *w, upw_status rc, const row_changes *changes,
                               uint64_t *ticket, upw_error *err) {
    rc = budget_leave(w->outer_budget, rc, err);
    /* The old rows read as zeros if their file was cut short meanwhile. */
    if (mappings_recheck(table_store(w->table)->mappings, err) != UPW_OK) rc = UPW_CORRUPT;
    if (rc == UPW_OK) rc = commit_changes(w, changes, ticket, err);
    unlock(w);
    return rc;
}
