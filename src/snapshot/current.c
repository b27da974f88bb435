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

static void measure_memtables(current_snapshot *cur, const snapshot *s) {
    uint64_t active = 0, frozen = 0;
    for (const shard_view *sv = s->shards.at; sv < END_OF(s->shards.at, s->shards.count); sv++) {
        for (uint32_t at = sv->views.first; at < sv->views.end; at++) {
            const view *v = &s->views.at[at];
            if (v->frozen)
                frozen += view_bytes(v);
            else if (sv->writer && v->segment->kind == SEGMENT_MEMTABLE)
                active += view_bytes(v);
        }
    }
    cur->active_bytes = active;
    cur->frozen_bytes = frozen;
    charge_memtables(cur);
}

/* A shard is SHARD_APPLYING exactly while the current snapshot names its writer. */
static void tell_writers(const snapshot *before, const snapshot *after) {
    for (size_t i = 0; i < after->shards.count; i++) {
        writer_status *was = i < before->shards.count ? before->shards.at[i].writer : NULL,
                      *is = after->shards.at[i].writer;
        if (is && !was) writer_status_move(is, SHARD_CLAIMED, SHARD_APPLYING);
        if (was && !is) writer_status_move(was, SHARD_APPLYING, SHARD_CLAIMED);
    }
}

static void publish(current_snapshot *cur, snapshot *next) {
    resources *res = cur->res;
    snapshot *before = cur->snapshot;
    draft_finish(next, !res->options.version);
    measure_memtables(cur, next);
    mutex_lock(&cur->pointer_lock);
    tell_writers(before, next);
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

/* ---- A write's changes ---- */

/* `a` may be NULL. */
static upw_status change_in_place(current_snapshot *cur, uint32_t shard_index, append *a,
                                  log_mark mark, upw_error *err) {
    ASSERT(holds(&cur->change_lock));
    snapshot *replaced = NULL, *copy;
    upw_status rc = UPW_OK;
    mutex_lock(&cur->pointer_lock);
    if (!refs_sole(&cur->snapshot->refs) &&
        (rc = draft_copy(cur->snapshot, &copy, err)) == UPW_OK) {
        replaced = cur->snapshot; /* S3 */
        cur->snapshot = copy;
    }
    if (rc == UPW_OK && a) rc = append_make(cur->snapshot, a, err);
    if (rc == UPW_OK) {
        cur->snapshot->shards.at[shard_index].log.next_position = mark.next_position;
        cur->snapshot->shards.at[shard_index].unlogged_rows = mark.unlogged_rows;
    }
    mutex_unlock(&cur->pointer_lock);
    snapshot_unref(replaced);
    return rc;
}

static uint64_t active_bytes_of(const snapshot *s, uint32_t shard_index) {
    const view *active = snapshot_active_memtable(s, shard_index);
    return active ? view_bytes(active) : 0;
}

upw_status current_append(current_snapshot *cur, uint32_t shard_index, arriving_rows rows,
                          uint64_t stamp, log_mark mark, upw_error *err) {
    ASSERT(holds(&cur->change_lock));
    uint64_t before = active_bytes_of(cur->snapshot, shard_index);
    append a;
    upw_status rc =
        append_plan(cur->res, cur->snapshot, &cur->bloom, shard_index, rows, stamp, &a, err);
    if (rc == UPW_OK) rc = change_in_place(cur, shard_index, &a, mark, err);
    append_free(&a);
    TRY(rc);
    cur->active_bytes += active_bytes_of(cur->snapshot, shard_index) - before;
    charge_memtables(cur);
    return UPW_OK;
}

upw_status current_set_log_mark(current_snapshot *cur, uint32_t shard_index, log_mark mark,
                                upw_error *err) {
    return change_in_place(cur, shard_index, NULL, mark, err);
}
