
#include "commit/compact.h"

#include <inttypes.h>

#include "base/interrupt.h"
#include "commit/mem_wal_details.h"
#include "commit/rebase.h"
#include "commit/upgrade.h"
#include "segment/sstable.h"
#include "shard/flush.h"
#include "snapshot/draft.h"

enum {
    DUE_GENERATIONS = 4,
    DUE_BYTES = 32 << 20,
    DUE_SECONDS = 30,
    /* Opening the table reads their keys, until a commit records them as checked. */
    DUE_UNCHECKED_ROWS = 64 << 10,
};

static bool base_needs_commit(const resources *res, const snapshot *s) {
    return snapshot_has_repeated_keys(s) ||
           (!is_scoped(res) && (s->needs_row_order || s->unchecked_rows >= DUE_UNCHECKED_ROWS));
}

bool compaction_is_due(const resources *res, const snapshot *s) {
    if (base_needs_commit(res, s)) return true;
    uint64_t size = 0;
    int64_t now = wall_now(res);
    for (size_t i = 0; i < s->shards.count; i++) {
        view_range r = s->shards.at[i].views;
        for (uint32_t at = r.first; at < r.end && s->views.at[at].segment->kind == SEGMENT_SSTABLE;
             at++) {
            const segment *sstable = s->views.at[at].segment;
            size += view_bytes(&s->views.at[at]);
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
    VEC(shard_generation) through;
    new_fragments copies;
    size_t sstables; /* How many those are made of. */
} compaction;

/* `d` is a copy of `s`. Where no fresh row at all has killed one, no flushed row can. */
static upw_status kill_anew(const snapshot *s, snapshot *d, upw_error *err) {
    for (size_t at = 0; at < d->views.count; at++) TRY(view_forget_kills(&d->views.at[at], err));
    bool *has_kills;
    TRY(NEW(has_kills, d->base_count, err));
    for (size_t at = 0; at < d->base_count; at++)
        has_kills[at] = row_set_count(s->views.at[at].dead) != row_set_count(d->views.at[at].dead);
    upw_status rc = UPW_OK;
    for (uint32_t i = 0; i < d->shards.count; i++)
        for (uint32_t at = d->shards.at[i].views.first; at < d->shards.at[i].views.end; at++)
            CHECK(draft_kill_older(d, i, at, has_kills, err));
    /* Two shards may have one key after all (rule K4 of shard/placement.h). A lookup finds the
     * last. */
    for (uint32_t at = d->base_count; catalog_keys_can_move(d->catalog) && at < d->views.count;
         at++)
        CHECK(draft_kill_across_shards(d, at, err));
done:
    mem_free(has_kills);
    return rc;
}

/* Its file must be one that we would write for the base table today. */
static bool can_link(const catalog *c, const view *v) {
    const segment *s = v->segment;
    const field *columns = &c->fresh_schema->root;
    return s->dataset && s->dataset->ours && s->file_count == 1 &&
           s->files[0].version == c->manifest->file_version && sstable_is_worth_linking(v) &&
           !fragment_is_uncompressed(s->data) && !fragment_has_unchecked_json(s->data, columns) &&
           fields_identical(&s->dataset->schema->root, columns) &&
           fields_identical(&view_schema(v)->root, columns);
}

/* Say that a compaction linked the file into data/ long ago, and died. Clean-up may remove that
 * orphan at any moment, so no commit may name it. The rows are copied instead. */
static upw_status check_name_is_free(const view *v, bool *is_free, upw_error *err) {
    bool exists;
    TRY(store_exists(v->segment->store, data_path_of("", &v->segment->files[0]).text, &exists,
                     err));
    *is_free = !exists;
    return UPW_OK;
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

/* ---- Copying ---- */

typedef VEC(row_origin) origins;

static upw_status copy_together(new_fragments *to, const catalog *c, origins *small,
                                upw_error *err) {
    TRY(new_fragments_copy(to, c, small->at, small->count, err));
    small->count = 0;
    return UPW_OK;
}

upw_status copy_fresh_rows(new_fragments *to, const snapshot *s, upw_error *err) {
    const catalog *c = s->catalog;
    origins small = {0};
    uint64_t gathered = 0;
    upw_status rc;
    for (size_t at = s->base_count; at < s->views.count; at++) {
        const view *v = &s->views.at[at];
        CHECK(check_nullability(c, v, err));
        bool links = can_link(c, v);
        if (links) CHECK(check_name_is_free(v, &links, err));
        gathered += view_live_rows(v);
        if (links || gathered > fragment_row_limit(c, v)) {
            CHECK(copy_together(to, c, &small, err));
            gathered = links ? 0 : view_live_rows(v);
        }
        CHECK(links ? new_fragments_link(to, c, v, err)
                    : VEC_PUSH(small, ((row_origin){*v, v->dead}), err));
    }
    rc = copy_together(to, c, &small, err);
done:
    mem_free(small.at);
    return rc;
}

/* ---- Planning ---- */

static upw_status choose_generations(compaction *work, const snapshot *s, upw_error *err) {
    work->through.count = 0;
    work->sstables = s->views.count - s->base_count;
    for (const shard_view *sv = s->shards.at; sv < END_OF(s->shards.at, s->shards.count); sv++) {
        if (sv->views.first == sv->views.end) continue;
        shard_generation last = {sv->id, s->views.at[sv->views.end - 1].segment->number};
        TRY(VEC_PUSH(work->through, last, err));
    }
    return UPW_OK;
}

/* A copy of `s` with just the chosen SSTables, in which only they have killed rows. Unref it
 * whatever the outcome. */
static upw_status deduplicate_chosen(const compaction *work, const snapshot *s, snapshot **out,
                                     upw_error *err) {
    TRY(draft_copy(s, out, err));
    snapshot *d = *out;
    for (uint32_t i = 0; i < d->shards.count; i++) {

        view_range r = d->shards.at[i].views;
        uint64_t through = r.first < r.end ? generation_of(work->through.at, work->through.count,
                                                           d->shards.at[i].id)
                                           : 0;
        while (r.first < r.end && d->views.at[r.first].segment->number <= through) r.first++;
        draft_drop_views(d, i, r.first, r.end - r.first);
    }
    return kill_anew(s, d, err);
}

static upw_status describe_commit(compaction *work, transaction *tx, const snapshot *deduplicated,
                                  upw_error *err) {
    resources *res = tx->committer->res;
    for (uint32_t at = 0; at < deduplicated->base_count; at++)
        TRY(base_edit_set_deleted(&tx->edit, at, deduplicated->views.at[at].dead, err));
    tx->edit.fragments = &work->copies;
    tx->change = (change){CHANGE_UPDATE, .compacted = work->through.at,
                          .compacted_count = work->through.count, .keys_distinct = !is_scoped(res)};
    /* Else what power loss left of a WAL could be replayed over newer rows in the base table. */
    return sync_flushes(res->store, deduplicated, err);
}

/* After another commit has come between the copying and ours. */
static upw_status plan_with_copies(compaction *work, transaction *tx, bool *fits, upw_error *err) {
    const catalog *c = tx->snapshot->catalog;
    bool columns_changed = tx->snapshot->schema_since > work->copies.catalog->version;
    snapshot *deduplicated = NULL;
    upw_status rc;
    CHECK(deduplicate_chosen(work, tx->snapshot, &deduplicated, err));
    *fits = deduplicated->views.count - deduplicated->base_count == work->sstables;
    if (*fits) CHECK(rebase_copies(&work->copies, tx, deduplicated, fits, err));
    for (size_t at = deduplicated->base_count;
         *fits && columns_changed && at < deduplicated->views.count; at++)
        CHECK(check_nullability(c, &deduplicated->views.at[at], err));
    if (*fits) rc = describe_commit(work, tx, deduplicated, err);
done:
    snapshot_unref(deduplicated);
    return rc;
}

static upw_status plan_afresh(compaction *work, transaction *tx, upw_error *err) {
    const snapshot *s = tx->snapshot;
    new_fragments_clear(&work->copies, false);

    TRY(choose_generations(work, s, err));
    if ((tx->skip = !work->sstables && !base_needs_commit(tx->committer->res, s))) return UPW_OK;
    tx->committer->compacting = true;
    if (work->sstables) transaction_unlock(tx);
    snapshot *deduplicated = NULL;
    upw_status rc = deduplicate_chosen(work, s, &deduplicated, err);
    if (rc == UPW_OK) rc = describe_commit(work, tx, deduplicated, err);
    if (rc == UPW_OK) rc = copy_fresh_rows(&work->copies, deduplicated, err);
    snapshot_unref(deduplicated);
    return rc;
}

static upw_status plan_compaction(compaction *work, transaction *tx, upw_error *err) {
    const snapshot *s = tx->snapshot;
    for (size_t i = 0; i < s->shards.count; i++)
        TRY(unknown_field_check(s->shards.at[i].unknown, NULL, err));
    bool fits = false;
    upw_status rc = work->copies.catalog ? plan_with_copies(work, tx, &fits, err) : UPW_OK;
    if (rc == UPW_OK && !fits) rc = plan_afresh(work, tx, err);
    return rebase_after_failure(&work->copies, rc, err);
}

static upw_status compact_sstables(committer *cm, upw_error *err) {
    TRY(checked_lock_interruptibly(&cm->compaction_lock, err));
    compaction work = {.copies = {cm->res}};
    transaction tx = {cm, COMMIT_WITHOUT_MEMTABLES | COMMIT_IN_SCOPE | COMMIT_UPKEEP};
    upw_status rc = UPW_OK;
    while (transaction_next(&tx, &rc, err)) rc = plan_compaction(&work, &tx, err);
    cm->compacting = false;
    checked_unlock(&cm->compaction_lock);
    new_fragments_clear(&work.copies, tx.may_be_published);
    mem_free(work.through.at);
    return rc;
}

/* The upgrade comes first, so that no version has fresh rows in a form that Lance cannot read. If
 * it fails, the SSTables must still not pile up. */
upw_status compact(committer *cm, upw_error *err) {
    TRY(mem_wal_details_update(cm, err));
    upw_error failure;
    upw_status upgraded = upgrade_columns(cm, &failure);
    TRY(compact_sstables(cm, err));
    return upgraded == UPW_OK ? UPW_OK : error_copy(err, &failure);
}

upw_status checkpoint_shards(committer *cm, const snapshot *s, const bool *which, upw_error *err) {
    upw_status rc = shards_flush(cm->shards, snapshot_ref(s), which, err);
    return error_as_not_done(rc == UPW_OK ? compact(cm, err) : rc, err);
}

upw_status flush_every_shard(committer *cm, upw_error *err) {
    TRY(shards_begin_write(cm->shards, err));
    upw_status rc = shards_flush_all(cm->shards, err);
    shards_end_write(cm->shards);
    return rc == UPW_OK ? mem_wal_details_update(cm, err) : rc;
}
