/* Compaction: moving every shard's SSTables into the base table, in one commit that also records
 * how far it got. Any process may do it; the loser of a race finds less to do, or nothing.
 *
 * The dead rows of a snapshot are not what goes to disk. They include deaths caused by memtable
 * rows, which may never have been logged. So deaths are worked out anew here, in a snapshot that
 * has only the base table and the SSTables. */
#include <inttypes.h>

#include "lsm/apply.h"
#include "lsm/base_edit.h"
#include "lsm/gc.h"
#include "lsm/repeated_keys.h"
#include "lsm/state.h"
#include "lsm/upgrade.h"

enum {
    DUE_GENERATIONS = 4,
    DUE_BYTES = 32 << 20,
    DUE_SECONDS = 30,
    DUE_UNCHECKED_ROWS =
        64 << 10, /* Each opening reads their keys, until a commit records them as checked. */
    ADOPT_BYTES = 4 << 20, /* Smaller SSTables are merged into one fragment instead. */
};

static bool base_needs_commit(const table *t, const snapshot *s) {
    return snapshot_has_repeated_keys(s) ||
           (!table_is_scoped(t) && (s->needs_row_order || s->unchecked_rows >= DUE_UNCHECKED_ROWS));
}

bool compaction_is_due(table *t, const snapshot *s) {
    if (base_needs_commit(t, s)) return true;
    uint64_t size = 0;
    int64_t now = t->env->wall_ns(t->env);
    for (size_t i = 0; i < s->shards.count; i++) {
        view_range r = s->shards.at[i].views;
        for (uint32_t at = r.first; at < r.end && s->views.at[at].segment->kind == SEGMENT_SSTABLE;
             at++) {
            const segment *sstable = s->views.at[at].segment;
            size += sstable->file_bytes;
            if (size >= DUE_BYTES || sstable->number <= s->shards.at[i].overruled_generation ||
                at - r.first + 1 >= DUE_GENERATIONS ||
                now - DUE_SECONDS * NS_PER_SECOND >= sstable->dataset->timestamp_ns ||
                time_is_ahead(sstable->dataset->timestamp_ns, now))
                return true;
        }
    }
    return false;
}

typedef struct compaction {
    snapshot *flushed;
    VEC(shard_generation) through;
} compaction;

/* `d` is a copy of `s`. Where no fresh row at all has killed one, no flushed row can. */
static upw_status resolve_anew(const snapshot *s, snapshot *d, upw_error *err) {
    for (size_t at = 0; at < d->views.count; at++) TRY(view_forget_kills(&d->views.at[at], err));
    bool *has_kills;
    TRY(NEW(has_kills, d->base_count, err));
    for (size_t at = 0; at < d->base_count; at++)
        has_kills[at] = row_set_count(s->views.at[at].dead) != row_set_count(d->views.at[at].dead);
    upw_status rc = UPW_OK;
    for (uint32_t i = 0; i < d->shards.count; i++)
        for (uint32_t at = d->shards.at[i].views.first; at < d->shards.at[i].views.end; at++)
            CHECK(draft_resolve_view(d, i, at, has_kills, err));
    /* Two shards may have one key after all (rule K4 of placement.h). A lookup finds the last. */
    for (uint32_t at = d->base_count; catalog_keys_can_move(d->catalog) && at < d->views.count;
         at++)
        CHECK(draft_resolve_across_shards(d, at, err));
done:
    mem_free(has_kills);
    return rc;
}

static upw_status resolve_flushed(const snapshot *s, compaction *work, upw_error *err) {
    TRY(draft_copy(s, &work->flushed, err));
    snapshot *d = work->flushed;
    for (uint32_t i = 0; i < d->shards.count; i++) {
        TRY(unknown_field_check(d->shards.at[i].unknown, NULL, err));
        view_range r = d->shards.at[i].views;
        if (r.end > r.first)
            TRY(VEC_PUSH(
                work->through,
                ((shard_generation){d->shards.at[i].id, d->views.at[r.end - 1].segment->number}),
                err));
    }
    return work->through.count || snapshot_has_repeated_keys(s) ? resolve_anew(s, d, err) : UPW_OK;
}

/* Its file must be one that we would write for the base table today, and mostly live. */
static bool can_adopt(const catalog *c, const view *v) {
    const segment *s = v->segment;
    const field *columns = &c->fresh_schema->root;
    return s->dataset && s->dataset->ours && s->file_count == 1 &&
           s->files[0].version == c->manifest->file_version && s->file_bytes >= ADOPT_BYTES &&
           row_set_count(v->dead) <= v->rows / 4 &&
           !fragment_has_unchecked_json(s->data, columns) &&
           fields_identical(&s->dataset->schema->root, columns) &&
           fields_identical(&view_schema(v)->root, columns);
}

static upw_status refuse_live_nulls(const view *v, size_t position, upw_error *err) {
    column *stored;
    TRY(view_column(v, position, &stored, err));
    for (uint32_t start = 0, end; start < v->rows; start = end) {
        array *some;
        TRY(column_read(stored, start, v->rows - start, &some, err));
        end = start + (uint32_t)some->length;
        bool found = false;
        for (uint32_t row = start; some->null_count && row < end && !found; row++)
            found = array_is_null(some, row - start) && !row_set_has(v->dead, row);
        array_unref(some);
        if (found)
            return FAIL(err, UPW_INVALID,
                        "column '%s' is not nullable, but generation %" PRIu64
                        " has a row without a value for it; make the column nullable",
                        stored->field->name, v->segment->number);
    }
    return UPW_OK;
}

/* Another tool may have added a non-nullable column, or made one so, after the rows were written.
 * Lance cannot read a base table that has nulls there. */
static upw_status check_nullability(const catalog *c, const view *v, upw_error *err) {
    for (size_t i = 0; i < catalog_column_count(c); i++) {
        const field *f = catalog_column(c, i);
        if (!f->nullable && !f->key_position) TRY(refuse_live_nulls(v, i, err));
    }
    return UPW_OK;
}

typedef VEC(index_origin) origins;

static upw_status rewrite_small(origins *small, base_edit *edit, upw_error *err) {
    TRY(base_edit_rewrite(edit, small->at, small->count, err));
    small->count = 0;
    return UPW_OK;
}

upw_status base_edit_add_fresh_rows(base_edit *edit, const snapshot *d, upw_error *err) {
    origins small = {0};
    uint64_t gathered = 0;
    upw_status rc;
    for (size_t at = d->base_count; at < d->views.count; at++) {
        const view *v = &d->views.at[at];
        CHECK(check_nullability(d->catalog, v, err));
        bool adopt = can_adopt(d->catalog, v);
        gathered += view_live_rows(v);
        if (adopt || gathered > fragment_row_limit(edit->table, d->catalog,
                                                   view_bytes(v) / MAX(v->rows, 1))) {
            CHECK(rewrite_small(&small, edit, err));
            gathered = adopt ? 0 : view_live_rows(v);
        }
        CHECK(adopt ? base_edit_adopt(edit, v, v->dead, err)
                    : VEC_PUSH(small, ((index_origin){v, v->dead}), err));
    }
    rc = rewrite_small(&small, edit, err);
done:
    mem_free(small.at);
    return rc;
}

static upw_status plan_compaction(void *context, const snapshot *s, base_edit *edit, change *c,
                                  bool *skip, upw_error *err) {
    compaction *work = context;
    snapshot_unref(work->flushed);
    work->flushed = NULL;
    work->through.count = 0;
    TRY(resolve_flushed(s, work, err));
    if ((*skip = !work->through.count && !base_needs_commit(edit->table, s))) return UPW_OK;
    bool deletes = work->through.count || snapshot_has_repeated_keys(s);
    edit->table->compacting = true;
    for (uint32_t at = 0; deletes && at < s->base_count; at++)
        TRY(base_edit_set_deleted(edit, at, work->flushed->views.at[at].dead, err));
    *c = (change){CHANGE_UPDATE, .compacted = work->through.at,
                  .compacted_count = work->through.count,
                  .keys_distinct = !table_is_scoped(edit->table)};
    /* Else what power loss left of a WAL could be replayed over newer rows in the base table. */
    upw_status rc = table_sync_flushes(edit->table, s, err);
    if (rc == UPW_OK) rc = base_edit_add_fresh_rows(edit, work->flushed, err);
    /* An SSTable goes away only after a rival has compacted it. */
    if (rc == UPW_NOT_FOUND && err) err->code = UPW_CONFLICT;
    return rc == UPW_NOT_FOUND ? UPW_CONFLICT : rc;
}

static upw_status compact(table *t, upw_error *err) {
    compaction work = {0};
    upw_status rc = table_commit(t, COMMIT_WITHOUT_MEMTABLES | COMMIT_IN_SCOPE | COMMIT_UPKEEP,
                                 plan_compaction, &work, NULL, err);
    t->compacting = false;
    snapshot_unref(work.flushed);
    mem_free(work.through.at);

    return rc;
}

/* The upgrade comes first, so that no version has fresh rows in a form that Lance cannot read. If
 * it fails, the SSTables must still not pile up. */
upw_status table_compact(table *t, upw_error *err) {
    TRY(table_tend_mem_wal(t, err));
    upw_error failure;
    upw_status upgraded = table_upgrade_columns(t, &failure);
    TRY(compact(t, err));
    return upgraded == UPW_OK ? UPW_OK : error_copy(err, &failure);
}
