#include "snapshot/current.h"

#include "snapshot/draft.h"

enum { BLOOMS_PER_BUDGET = 8 };

upw_status current_init(current_snapshot *cur, resources *res, const catalog *c, upw_error *err) {
    cur->res = res;
    mutex_init(&cur->change_lock.inner);
    mutex_init(&cur->pointer_lock);
    cur->bloom.max_bytes = res->options.memory_bytes / BLOOMS_PER_BUDGET;
    TRY(draft_new(c, &cur->snapshot, err));
    cur->snapshot->budget = budget_ref(res->memory.budget);
    return draft_map_shards(cur->snapshot, err);
}

void current_free(current_snapshot *cur) {
    snapshot_unref(cur->snapshot);
    table_bloom_free(&cur->bloom);
}

snapshot *current_get(current_snapshot *cur) {
    mutex_lock(&cur->pointer_lock);
    snapshot *s = snapshot_ref(cur->snapshot);
    mutex_unlock(&cur->pointer_lock);
    return s;
}

catalog *current_catalog(current_snapshot *cur) {
    mutex_lock(&cur->pointer_lock);
    catalog *c = catalog_ref(cur->snapshot->catalog);
    mutex_unlock(&cur->pointer_lock);
    return c;
}

static void charge_memtables(current_snapshot *cur) {
    budget_note(cur->res->memory.budget, BUDGET_MEMTABLES, cur->active_bytes + cur->frozen_bytes);
}

/* ---- Replacing it ---- */

upw_status edit_begin_locked(current_snapshot *cur, snapshot_edit *out, upw_error *err) {
    ASSERT(holds(&cur->change_lock));
    *out = (snapshot_edit){cur, NULL, budget_enter(cur->res->memory.budget)};
    upw_status rc = draft_copy(cur->snapshot, &out->draft, err);
    return rc == UPW_OK ? UPW_OK : edit_finish(out, rc, err);
}

upw_status edit_begin(current_snapshot *cur, snapshot_edit *out, upw_error *err) {
    checked_lock(&cur->change_lock);
    return edit_begin_locked(cur, out, err);
}

/* Adds those of one shard. */
static void measure_shard(const snapshot *s, const shard_view *sv, uint64_t *active,
                          uint64_t *frozen) {
    for (uint32_t at = sv->views.end; at > sv->views.first; at--) {
        const view *v = &s->views.at[at - 1];
        if (v->segment->kind != SEGMENT_MEMTABLE) return;
        if (v->frozen)
            *frozen += view_bytes(v);
        else if (sv->writer && !s->catalog->settings.wal_only)
            *active += view_bytes(v);
    }
}

static void measure_memtables(current_snapshot *cur, const snapshot *s) {
    uint64_t active = 0, frozen = 0;
    for (size_t i = 0; i < s->shards.count; i++)
        measure_shard(s, &s->shards.at[i], &active, &frozen);
    cur->active_bytes = active;
    cur->frozen_bytes = frozen;
    charge_memtables(cur);
}

/* See `passed` in shard_state.h. */
static void keep_for_writers(snapshot *before, const snapshot *after) {
    for (size_t i = 0; i < before->shards.count; i++) {
        writer_status *w = before->shards.at[i].writer;
        uint64_t position = w ? w->putting : 0;
        if (position && !w->passed && before->shards.at[i].log.next_position == position &&
            after->shards.at[i].log.next_position != position)
            w->passed = snapshot_ref(before);
    }
}

static void publish(current_snapshot *cur, snapshot *next) {
    resources *res = cur->res;
    snapshot *before = cur->snapshot;
    draft_finish(next, !res->options.version);
    measure_memtables(cur, next);
    mutex_lock(&cur->pointer_lock);
    keep_for_writers(before, next);
    cur->snapshot = next;
    mutex_unlock(&cur->pointer_lock);

    /* After another tool's commit, a writer stores a new baseline (follow/baseline.h). */
    if (cur->claimed_shards &&
        next->catalog->manifest->foreign_version != before->catalog->manifest->foreign_version)
        wake_job(res, JOB_FLUSH);
    if (next->catalog->indexes.count) wake_job(res, JOB_INDEX);
    snapshot_unref(before);
}

upw_status edit_finish(snapshot_edit *edit, upw_status rc, upw_error *err) {
    current_snapshot *cur = edit->current;
    ASSERT(holds(&cur->change_lock));
    if (rc == UPW_OK)
        publish(cur, edit->draft);
    else
        snapshot_unref(edit->draft);
    checked_unlock(&cur->change_lock);
    return budget_leave(edit->outer_budget, rc, err);
}

/* ---- Changing one shard ---- */

upw_status shard_edit_begin(current_snapshot *cur, uint32_t shard_index, shard_edit *out,
                            upw_error *err) {
    ASSERT(holds(&cur->change_lock));
    *out = (shard_edit){cur, shard_index, cur->snapshot};
    mutex_lock(&cur->pointer_lock);
    if (!refs_sole(&cur->snapshot->refs)) { /* S3 */
        upw_status rc = draft_copy(cur->snapshot, &out->draft, err);
        if (rc != UPW_OK) {
            mutex_unlock(&cur->pointer_lock);
            return rc;
        }
        out->replaced = cur->snapshot;
        cur->snapshot = out->draft;
    }
    out->shard = &out->draft->shards.at[shard_index];
    measure_shard(out->draft, out->shard, &out->active_bytes, &out->frozen_bytes);
    return UPW_OK;
}

void shard_edit_finish(shard_edit *edit) {
    current_snapshot *cur = edit->current;
    mutex_unlock(&cur->pointer_lock);
    snapshot_unref(edit->replaced);
    uint64_t active = 0, frozen = 0;
    measure_shard(edit->draft, edit->shard, &active, &frozen);
    cur->active_bytes += active - edit->active_bytes;
    cur->frozen_bytes += frozen - edit->frozen_bytes;
    charge_memtables(cur);
}

/* `a` may be NULL. */
static upw_status append_and_mark(current_snapshot *cur, uint32_t shard_index, append *a,
                                  log_mark mark, upw_error *err) {
    shard_edit edit;
    TRY(shard_edit_begin(cur, shard_index, &edit, err));
    upw_status rc = a ? append_make(edit.draft, a, err) : UPW_OK;
    if (rc == UPW_OK) {
        if (mark.log) edit.shard->log = *mark.log;
        edit.shard->unlogged_rows = mark.unlogged_rows;
        edit.draft->hidden_rows -= edit.shard->hidden_rows - mark.hidden_rows;
        edit.shard->hidden_rows = mark.hidden_rows;
    }
    shard_edit_finish(&edit);
    return rc;
}

upw_status current_append(current_snapshot *cur, uint32_t shard_index, arriving_rows rows,
                          uint64_t stamp, log_mark mark, upw_error *err) {
    ASSERT(holds(&cur->change_lock));
    append a;
    upw_status rc =
        append_plan(cur->res, cur->snapshot, &cur->bloom, shard_index, rows, stamp, &a, err);
    if (rc == UPW_OK) rc = append_and_mark(cur, shard_index, &a, mark, err);
    append_free(&a);
    return rc;
}

upw_status current_set_log_mark(current_snapshot *cur, uint32_t shard_index, log_mark mark,
                                upw_error *err) {
    return append_and_mark(cur, shard_index, NULL, mark, err);
}
