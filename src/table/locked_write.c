#include "table/locked_write.h"

#include "shard/claim.h"
#include "shard/flush.h"
#include "shard/routing.h"

enum { LOSSES_BEFORE_HOLD = 3, MAX_LOSSES = 100 };

/* ---- Locking ---- */

static upw_status find_routed_shards(locked_write *w, const row_changes *routing, upw_error *err) {
    shard_set *set = &w->table->shards;
    bool unsharded = routing->catalog->sharding.kind == SHARDING_UNSHARDED;
    size_t count = unsharded ? 1 : routing->upserts.count, end = 0;
    uint32_t *indexes;
    bool *is_chosen = NULL;
    TRY(ALLOC(indexes, count, err));
    upw_status rc;
    CHECK(unsharded ? route_unsharded(set, indexes, err)
                    : route_rows(set, routing->catalog, &routing->upserts, indexes, err));
    for (size_t i = 0; i < count; i++) end = MAX(end, (size_t)indexes[i] + 1);
    CHECK(NEW(is_chosen, end, err));
    CHECK(VEC_RESERVE(w->shards, MIN(count, end), err));
    for (size_t i = 0; i < count; i++) is_chosen[indexes[i]] = true;
    for (uint32_t i = 0; i < end; i++)
        if (is_chosen[i]) CHECK(shards_get(set, i, &w->shards.at[w->shards.count++], err));
done:
    mem_free(is_chosen);
    mem_free(indexes);
    return rc;
}

static upw_status find_every_shard(locked_write *w, upw_error *err) {
    snapshot *s;
    TRY(follower_for_write(&w->table->follower, (shard_choice){0}, &s, err));
    upw_status rc = catalog_require_same_spec(w->locked_for, s->catalog, err);
    w->shards.count = 0;
    if (rc == UPW_OK) rc = VEC_RESERVE(w->shards, s->shards.count, err);
    for (uint32_t i = 0; i < s->shards.count && rc == UPW_OK; i++)
        if (!shard_is_retired(&s->shards.at[i]))
            rc = shards_get(&w->table->shards, i, &w->shards.at[w->shards.count++], err);
    snapshot_unref(s);
    return rc;
}

static bool must_hold(const locked_write *w) {
    bool keys_can_move = catalog_keys_can_move(w->locked_for);
    /* A row whose key changes leaves one shard and enters another. No race may part the two. */
    if (w->losses >= LOSSES_BEFORE_HOLD ||
        (w->crosses_shards && !keys_can_move && w->shards.count > 1))
        return true;
    if (store_board_for_writing(table_store(w->table))) return false;
    return (w->is_exclusive && (w->shards.count > 1 || keys_can_move)) ||
           (w->losses && w->shards.count > MAX_QUEUED_SHARDS);
}

static upw_status take_turns(locked_write *w, upw_error *err) {
    turns *all = &w->table->shards.turns;
    for (size_t i = 0; i < w->shards.count; i++)
        turn_set_add(&w->logs, TURN_LOG + shard_board_slot(w->shards.at[i]->id));
    TRY(turn_set_take(all, &w->logs, err));
    if (w->logs.is_held || must_hold(w) || w->shards.count > MAX_QUEUED_SHARDS) return UPW_OK;

    /* Handles number their shards differently, so they queue in the order of the ids. */
    size_t count = 0;
    for (size_t i = 0; i < w->shards.count; i++) {
        shard_writer *sh = w->shards.at[i];
        if (!w->losses && !sh->must_yield) continue;
        sh->must_yield = false;
        turn t = turn_of(all, TURN_LOG, &sh->id);
        size_t at = count++;
        for (; at && w->queued[at - 1].file.queue > t.file.queue; at--)
            w->queued[at] = w->queued[at - 1];
        w->queued[at] = t;
    }
    for (size_t i = 0; i < count; i++) TRY(turn_take(&w->queued[i], 0, err));
    return UPW_OK;
}

static void release_turns(locked_write *w) {
    turn_set_release(&w->table->shards.turns, &w->logs);
    for (size_t i = 0; i < MAX_QUEUED_SHARDS; i++) turn_release(&w->queued[i]);
}

static upw_status take_snapshot(locked_write *w, upw_error *err) {
    lance_uuid *ids = NULL;
    if (!w->is_exclusive) TRY(ALLOC(ids, w->shards.count, err));
    for (size_t i = 0; ids && i < w->shards.count; i++) ids[i] = w->shards.at[i]->id;
    snapshot *s;
    upw_status rc = follower_for_write(&w->table->follower,
                                       (shard_choice){ids, ids ? w->shards.count : 0}, &s, err);
    mem_free(ids);
    TRY(rc);
    w->snapshot = s;
    TRY(catalog_require_same_spec(w->locked_for, s->catalog, err));
    /* Rows that were lost since their shard was claimed would be passed over in silence. */
    return shards_report_losses(&w->table->shards, err);
}

/* Say that this handle's hold from an earlier commit is still in place. Another writer may end it
 * at any moment, which would part this write's shards, unless this one has the table's turn. */
static bool lacks_table_turn(const locked_write *w) {
    if (!w->logs.is_held || w->table_turn.is_held || w->shards.count < 2) return false;
    for (size_t i = 0; i < w->shards.count; i++)
        if (w->snapshot->shards.at[w->shards.at[i]->index].sharing.holder) return true;
    return false;
}

/* Sets `*is_valid` unless the snapshot shows that a claim has to be renewed. */
static upw_status claim_and_read(locked_write *w, bool *is_valid, upw_error *err) {
    shard_set *set = &w->table->shards;
    if (w->is_exclusive) TRY(find_every_shard(w, err));
    shard_state goal = must_hold(w) ? SHARD_HOLDING : SHARD_WRITING;
    for (size_t i = 0; i < w->shards.count; i++) shard_drain(w->shards.at[i]);
    TRY(shards_claim(set, w->shards.at, w->shards.count,
                     (claim_request){w->locked_for, goal, w->options.durability, &w->table_turn,
                                     !w->is_exclusive},
                     err));
    TRY(take_turns(w, err));
    TRY(take_snapshot(w, err));
    *is_valid = true;
    for (size_t i = 0; i < w->shards.count; i++)
        *is_valid &= shard_has_reached(w->shards.at[i], goal);
    return UPW_OK;
}

static upw_status note_positions(locked_write *w, upw_error *err) {
    size_t count = w->shards.count ? w->shards.at[w->shards.count - 1]->index + 1 : 1;
    while (w->read_up_to.count < count) TRY(VEC_PUSH(w->read_up_to, 0, err));
    for (size_t i = 0; i < w->shards.count; i++) {
        uint32_t shard_index = w->shards.at[i]->index;
        uint64_t *position = &w->read_up_to.at[shard_index];
        if (*position != ALREADY_WRITTEN)
            *position = w->snapshot->shards.at[shard_index].log.next_position;
    }
    return UPW_OK;
}

static upw_status lock(locked_write *w, const row_changes *routing, upw_error *err) {
    table *t = w->table;
    if (w->is_exclusive)
        TRY(table_catalog(t, &w->locked_for, err));
    else
        w->locked_for = catalog_ref(routing->catalog);
    TRY(shards_make_room(&t->shards, w->locked_for, err));
    if (catalog_keys_can_move(w->locked_for))
        TRY(take_key_turns(t, ALL_KEY_CLASSES, &w->keys, err));
    if (!w->is_exclusive) TRY(find_routed_shards(w, routing, err));
    /* In order of index, so that two such writes cannot wait for each other. */
    for (; w->gate_count < w->shards.count; w->gate_count++)
        TRY(shard_enter_interruptibly(w->shards.at[w->gate_count], err));

    for (int attempt = 0; attempt < MAX_LOSSES; attempt++) {
        bool is_valid;
        TRY(claim_and_read(w, &is_valid, err));
        bool needs_turn = lacks_table_turn(w);
        if (is_valid && !needs_turn) return note_positions(w, err);
        release_turns(w);
        snapshot_unref(w->snapshot);
        w->snapshot = NULL;
        if (needs_turn) TRY(turn_take(&w->table_turn, 0, err));
    }
    return FAIL(err, UPW_CONFLICT, "other writers keep taking the shards for themselves");
}

static void unlock(locked_write *w) {
    shard_set *set = &w->table->shards;
    release_turns(w);
    turn_release(&w->table_turn);
    turn_set_release(&set->turns, &w->keys);
    snapshot_unref(w->snapshot);
    catalog_unref(w->locked_for);
    w->snapshot = NULL;
    w->locked_for = NULL;
    while (w->gate_count) shard_leave(w->shards.at[--w->gate_count]);
    w->shards.count = 0;
    (w->is_exclusive ? shards_admit_writes : shards_end_write)(set);
}

upw_status locked_write_begin(locked_write *w, const row_changes *routing, upw_error *err) {
    shard_set *set = &w->table->shards;
    const catalog *c = routing->catalog;
    w->is_exclusive =
        c->sharding.kind != SHARDING_UNSHARDED && !(routing->upserts.batch && c->shard_key >= 0);
    w->table_turn = turn_of(&set->turns, TURN_TABLE, NULL);
    w->must_retry = false;
    if (w->losses >= LOSSES_BEFORE_HOLD) turns_allow_thread(&set->turns);
    TRY(w->is_exclusive ? shards_exclude_writes(set, err) : shards_begin_write(set, err));
    upw_status rc = lock(w, routing, err);
    if (rc == UPW_OK)
        w->outer_budget = budget_enter(set->res->memory.budget);
    else
        unlock(w);
    return rc;
}

/* ---- Logging ---- */

static void note_written(locked_write *w, const split_write *split) {
    for (const sub_batch *p = split->sub_batches;
         p < END_OF(split->sub_batches, split->sub_batch_count); p++) {
        if (p->outcome != SUB_BATCH_LOGGED) continue;
        w->read_up_to.at[p->shard->index] = ALREADY_WRITTEN;
        w->written_shards++;
        w->written_upserts += p->queued->upserts ? p->queued->upserts->length : 0;
    }
}

static upw_status log_row_changes(locked_write *w, const row_changes *changes, uint64_t *ticket,
                                  upw_error *err) {
    catalog *c = catalog_ref(w->snapshot->catalog);
    bool is_placed = w->is_exclusive && catalog_keys_can_move(c);
    snapshot_unref(w->snapshot); /* So that the write need not copy it. */
    w->snapshot = NULL;

    split_write split = split_write_of(&w->table->shards, c, w->options);
    split.read_up_to = w->read_up_to.at;
    split.read_shards = w->read_up_to.count;
    split.gates_held = !w->is_exclusive;
    if (w->shards.count > 1 && !is_placed) split.counts = &w->counts;
    upw_status rc = is_placed ? place_and_log(w->table, &split, &w->keys, changes, err)
                              : split_write_init(&split, changes, NULL, err);
    if (rc == UPW_OK && !is_placed) rc = split_write_log(&split, err);
    if (rc == UPW_OK && ticket) *ticket = split.ticket;

    note_written(w, &split);
    bool can_go_on = !w->written_shards || !(w->crosses_shards || is_placed);
    w->must_retry = rc == UPW_CONFLICT && split.lost_race && can_go_on && ++w->losses < MAX_LOSSES;
    split_write_free(&split);
    catalog_unref(c);
    return rc;
}

upw_status locked_write_finish(locked_write *w, upw_status rc, const row_changes *changes,
                               uint64_t *ticket, upw_error *err) {
    rc = budget_leave(w->outer_budget, rc, err);
    /* The old rows read as zeros if their file was cut short meanwhile. */
    if (mappings_recheck(table_store(w->table)->mappings, err) != UPW_OK) rc = UPW_CORRUPT;
    if (rc == UPW_OK) rc = log_row_changes(w, changes, ticket, err);
    unlock(w);
    return rc;
}

upw_status locked_write_end(locked_write *w, upw_status rc, upw_error *err) {
    if (rc != UPW_OK && w->written_shards) {
        *w->options.is_partly_written = true;
        snapshot *s = current_get(&w->table->current);
        if (w->losses)
            error_append(err, ". In all, %zu shards committed their rows:", w->written_shards);
        for (size_t i = 0; w->losses && i < w->read_up_to.count; i++)
            if (w->read_up_to.at[i] == ALREADY_WRITTEN)
                error_append(err, " %s", lance_uuid_text(s->shards.at[i].id).text);
        snapshot_unref(s);
    }
    mem_free(w->read_up_to.at);
    mem_free(w->shards.at);
    return rc;
}
