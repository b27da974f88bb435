#include "shard/apply_writes.h"

#include "arrow/sparse.h"
#include "catalog/tombstones.h"
#include "shard/shard_set.h"
#include "snapshot/draft.h"
#include "snapshot/tally.h"
#include "wal/receipt.h"

static upw_status copy_callers_rows(queued_write *w, upw_error *err) {
    if (!w->is_callers) return UPW_OK;
    array *copy;
    TRY(sparse_concat(&w->catalog->fresh_schema->root, &w->upserts, 1, &copy, err));
    array_unref(w->upserts);
    w->upserts = copy;
    w->is_callers = false;
    return UPW_OK;
}

void group_copy_callers_rows(queued_write *group) {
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

upw_status group_restamp(resources *res, const snapshot *s, queued_write *group, upw_error *err) {
    for (queued_write *w = group; w; w = w->next) {
        write_rows rows;
        bool is_outdated = w->catalog->version < s->schema_since;
        TRY(current_rows(res, s, w, &rows, err));
        write_rows_free((write_rows){w->deletions, w->upserts});
        catalog_unref(w->catalog);
        w->deletions = rows.deletions;
        w->upserts = rows.upserts;
        w->catalog = catalog_ref(s->catalog);
        if (!is_outdated) continue;
        batch_indexes_free(w->indexes);
        w->indexes = NULL;
    }
    return UPW_OK;
}

/* ---- The memtable ---- */

static const shard_view *view_of(const shard_writer *sh) {
    ASSERT(holds(&sh->set->current->change_lock));
    return &sh->set->current->snapshot->shards.at[sh->index];
}

static upw_status add_to_memtable(shard_writer *sh, queued_write *w, log_mark mark,
                                  upw_error *err) {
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
    CHECK(current_append(cur, sh->index,
                         (arriving_rows){batches, count, flags, w->counts, w->marked_deletions},
                         w->catalog->version, mark, err));
    const snapshot *s = cur->snapshot;
    if (w->indexes && w->catalog->version >= s->schema_since)
        batch_indexes_offer(w->indexes, s->catalog, snapshot_active_memtable(s, sh->index));
done:
    array_unref(flags);
    write_rows_free(rows);
    return rc;
}

/* Whether the snapshot has a sound memtable that takes the shard's writes. */
static bool takes_writes(const shard_writer *sh) {
    const snapshot *s = sh->set->current->snapshot;
    const view *active = snapshot_active_memtable(s, sh->index);
    return view_of(sh)->writer && view_of(sh)->loaded && shard_is_healthy(sh) &&
           !s->catalog->settings.wal_only &&
           !(active && s->catalog->key_count && memtable_is_inconsistent(active));
}

static void measure_memtable(shard_writer *sh) {
    const current_snapshot *cur = sh->set->current;
    const view *active = snapshot_active_memtable(cur->snapshot, sh->index);
    if (active && memtable_is_full(cur->res, cur->snapshot->catalog, active))
        sh->memtable_is_full = true;
}

bool shard_can_apply_unlogged(const shard_writer *sh) {
    const shard_view *sv = view_of(sh);
    return takes_writes(sh) && shard_state_can_append(shard_state_of(sh)) && !sv->hidden_rows &&
           sv->log.next_position >= sh->logged_end && !shard_is_shared(sh);
}

upw_status shard_apply_unlogged(shard_writer *sh, queued_write *w, upw_error *err) {
    upw_error problem;
    log_mark mark = {NULL, view_of(sh)->unlogged_rows + (uint32_t)w->rows};
    if (add_to_memtable(sh, w, mark, &problem) != UPW_OK) {
        shard_fail(sh, &problem, false); /* Its key index has rows that it lacks. */
        return error_copy(err, &problem);
    }
    w->counts = NULL;
    measure_memtable(sh);
    return UPW_OK;
}

/* ---- After the entry ---- */

static upw_status tally_batch(tally *t, const queued_write *w, const array *rows, bool deletes,
                              upw_error *err) {
    if (!rows) return UPW_OK;
    keys k = {0};
    write_counts ignored = {0};
    upw_status rc = keys_of_batch(&k, w->catalog, rows, err);
    if (rc == UPW_OK)
        rc = tally_add(t, &k, deletes ? k.count : 0, deletes ? w->marked_deletions : 0,
                       w->counts ? w->counts : &ignored, err);
    keys_free(&k);
    return rc;
}

/* For rows that reach the memtable by a replay. `before` may be NULL. */
static void count_by_lookups(queued_write *group, const snapshot *before) {
    tally t = {before};
    bool counted = before && before->catalog->key_count;
    for (queued_write *w = group; w; w = w->next) {
        counted = counted && tally_batch(&t, w, w->deletions, true, NULL) == UPW_OK &&
                  tally_batch(&t, w, w->upserts, false, NULL) == UPW_OK;
        if (w->counts && !counted) w->counts->incomplete = true;
        w->counts = NULL;
    }
    tally_free(&t);
}

static uint32_t rows_of(const queued_write *group) {
    size_t rows = 0;
    for (const queued_write *w = group; w; w = w->next) rows += w->rows;
    return (uint32_t)rows;
}

static upw_status note_entry(shard_writer *sh, upw_error *err) {
    const view *active = snapshot_active_memtable(sh->set->current->snapshot, sh->index);
    active->segment->log_bytes += sh->log.entry_bytes;
    measure_memtable(sh);
    return receipt_add(&active->segment->receipt,
                       (last_entry){sh->log.author, sh->log.at.next_position - 1}, err);
}

/* A reader may take the snapshot between two writes, so only the last moves it past the entry. */
static upw_status apply_group(shard_writer *sh, queued_write *group, upw_error *err) {
    for (queued_write *w = group; w; w = w->next) {
        log_mark mark = {w->next ? NULL : &sh->log.at, 0,
                         view_of(sh)->hidden_rows - (w->no_wait ? (uint32_t)w->rows : 0)};
        TRY(add_to_memtable(sh, w, mark, err));
        w->counts = NULL;
    }
    return note_entry(sh, err);
}

static upw_status apply_logged(shard_writer *sh, queued_write *group, const snapshot *passed,
                               bool logged_again, upw_error *err) {
    current_snapshot *cur = sh->set->current;
    const shard_view *sv = view_of(sh);
    uint64_t position = sh->logged_end - 1;
    uint32_t rows = group->no_wait && !logged_again ? rows_of(group) : 0;
    if (sv->unlogged_rows) {
        ASSERT(group->no_wait && sv->log.next_position == position);
        TRY(current_set_log_mark(cur, sh->index, (log_mark){&sh->log.at, sv->unlogged_rows - rows},
                                 err));
        return note_entry(sh, err);
    }
    bool is_next = sv->log.next_position == position && takes_writes(sh);
    if (is_next && !logged_again) return apply_group(sh, group, err);

    /* A refresh has replayed the entry, or the next one will. */
    if (!group->no_wait)
        count_by_lookups(group, is_next                                     ? cur->snapshot
                                : cur->snapshot->catalog->settings.wal_only ? NULL
                                                                            : passed);
    if (sv->log.next_position <= position) sh->set->follower->refreshes_owed++;
    if (!sv->hidden_rows) return UPW_OK;
    return current_set_log_mark(cur, sh->index, (log_mark){.hidden_rows = sv->hidden_rows - rows},
                                err);
}

void shard_apply_logged(shard_writer *sh, queued_write *group, const snapshot *passed,
                        bool logged_again) {
    upw_error problem;
    sh->logged_end = sh->log.at.next_position;
    if (apply_logged(sh, group, passed, logged_again, &problem) == UPW_OK) return;
    shard_fail(sh, &problem, false);
    count_by_lookups(group, NULL);
    log_message(sh->set->res, UPW_LOG_WARNING,
                "a logged write could not be applied; its shard will be loaded again");
}
