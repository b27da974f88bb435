#include "snapshot/apply.h"

#include "segment/chunks.h"
#include "segment/index_set.h"
#include "segment/key_index.h"
#include "segment/memtable_keys.h"
#include "snapshot/draft.h"
#include "snapshot/key_search.h"
#include "wal/receipt.h"

static upw_status note_kill(void *context, key_row at, upw_error *err) {
    return VEC_PUSH(*(key_rows *)context, at, err);
}

static upw_status grow_memtable(const resources *res, const snapshot *s, arriving_rows rows,
                                append *a, upw_error *err) {
    const view *active = snapshot_active_memtable(s, a->shard);
    chunks *before = NULL;
    upw_status rc;
    if (active) {
        a->grown = (view){segment_ref(active->segment), .stamp = active->stamp,
                          .started_ns = active->started_ns};
        before = chunks_ref(view_chunks(active));
    } else {
        a->grown = (view){.stamp = UINT64_MAX, .started_ns = steady_now(res)};
        CHECK(segment_of_memtable(res, s->shards.at[a->shard].next_generation, &a->grown.segment,
                                  err));

        CHECK(chunks_new(s->catalog->fresh_schema, &before, err));
    }
    for (size_t i = 0; i < rows.count; i++) {
        chunks *after;
        CHECK(chunks_append(before, rows.batches[i], &after, err));
        chunks_unref(before);
        before = after;
    }
    rc = view_bind_chunks(&a->grown, before, err);
done:
    chunks_unref(before);
    return rc;
}

static view_range memtables_among(const snapshot *s, view_range views) {
    while (views.first < views.end && s->views.at[views.first].segment->kind != SEGMENT_MEMTABLE)
        views.first++;
    return views;
}

/* Keys that the memtable had, or that the batch repeats, end there; the rest go on to older views.
 */
static upw_status find_kills(const snapshot *s, table_bloom *bloom, const keys *k,
                             bool spares_files, uint32_t *pending, append *a, upw_error *err) {
    view_range older = s->shards.at[a->shard].views;
    const view *active = snapshot_active_memtable(s, a->shard);
    older.end -= active != NULL;
    memtable_keys *index = a->grown.segment->keys;
    column *stored[UPW_MAX_KEY_COLUMNS];
    TRY(view_key_columns(&a->grown, s->catalog, stored, err));
    uint32_t first = memtable_keys_rows(index);
    TRY(memtable_keys_add(index, k->tags, k->count, err));

    key_search p = {s, k, pending, 0, note_kill, &a->kills};
    for (uint32_t i = 0; i < k->count; i++) {
        uint32_t row = memtable_keys_previous(index, first + i);
        TRY(memtable_match(&a->grown, stored, k, i, &row, err));
        if (row == NO_ROW || (active && row < active->rows && row_set_has(active->deleted, row)))
            pending[p.pending_count++] = i;
        else
            TRY(note_kill(&a->kills, (key_row){i, older.end, row}, err));
    }
    if (spares_files) return key_search_views(&p, memtables_among(s, older), err);
    if (!bloom) return key_search_older(&p, older, err);
    table_bloom_tend(bloom, s, older, p.pending_count);
    key_search unlikely = p;
    p.pending_count = table_bloom_sift(bloom, k, pending, p.pending_count);
    unlikely.pending += p.pending_count;
    unlikely.pending_count -= p.pending_count;
    unlikely.ruled_out = bloom;
    TRY(key_search_older(&p, older, err));
    return key_search_older(&unlikely, older, err);
}

/* `row` counts from the append's first. */
static bool is_deletion(const append *a, size_t row) {
    return a->tombstones && row < a->tombstones->length && bit_get(a->tombstones->values, row);
}

/* Sets `live[key]` for each key of the kills from `first` on whose row was live until then. The
 * append's own rows are in no row set yet. */
static void flag_live_kills(const snapshot *s, const append *a, size_t first, uint32_t *live) {
    const view *active = snapshot_active_memtable(s, a->shard);
    uint32_t old_rows = active ? active->rows : 0;
    uint32_t newest = s->shards.at[a->shard].views.end - (active != NULL);
    for (size_t i = first; i < a->kills.count; i++) {
        key_row kill = a->kills.at[i];
        live[kill.key] |= kill.view == newest && kill.row >= old_rows
                              ? !is_deletion(a, kill.row - old_rows)
                              : !row_set_has(s->views.at[kill.view].dead, kill.row);
    }
}

static void add_to_counts(arriving_rows rows, const append *a, size_t first_row,
                          const uint32_t *live, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!is_deletion(a, first_row + i))
            rows.counts->inserted += !live[i];
        else if (first_row + i < rows.marked_deletions)
            rows.counts->marked_live += live[i];
        else
            rows.counts->deleted += live[i];
    }
}

/* `first_row` is the batch's place among the arriving rows. */
static upw_status plan_batch(const snapshot *s, table_bloom *bloom, arriving_rows rows,
                             const array *batch, size_t first_row, append *a, upw_error *err) {
    keys k = {0};
    uint32_t *scratch = NULL;
    size_t first_kill = a->kills.count;
    upw_status rc;
    CHECK(keys_of_batch(&k, s->catalog, batch, err));
    CHECK(ALLOC(scratch, k.count, err));
    CHECK(find_kills(s, bloom, &k, rows.spares_files, scratch, a, err));
    if (rows.counts) {
        memset(scratch, 0, k.count * sizeof *scratch);
        flag_live_kills(s, a, first_kill, scratch);
        add_to_counts(rows, a, first_row, scratch, k.count);
    }
done:
    mem_free(scratch);
    keys_free(&k);
    return rc;
}

upw_status append_plan(const resources *res, const snapshot *s, table_bloom *bloom, uint32_t shard,
                       arriving_rows rows, uint64_t stamp, append *out, upw_error *err) {
    *out = (append){.shard = shard, .tombstones = rows.tombstones};
    TRY(grow_memtable(res, s, rows, out, err));
    out->grown.stamp = MIN(out->grown.stamp, stamp);
    for (size_t i = 0, first_row = 0; s->catalog->key_count && i < rows.count; i++) {
        TRY(plan_batch(s, bloom, rows, rows.batches[i], first_row, out, err));
        first_row += rows.batches[i]->length;
    }
    return UPW_OK;
}

/* Makes the pages that the kills will touch editable. `newest` has `rows` rows by then. */
static upw_status prepare_kills(snapshot *d, const key_rows *kills, uint32_t newest, uint32_t rows,
                                upw_error *err) {
    for (size_t i = 0; i < kills->count; i++) {
        uint32_t at = kills->at[i].view;
        view *v = &d->views.at[at];
        if (!i || kills->at[i - 1].view != at) {
            TRY(row_set_reserve(&v->dead, at == newest ? rows : v->rows, err));
            if (at == newest) TRY(row_set_reserve(&v->deleted, rows, err));
        }
        TRY(row_set_own_row(v->dead, kills->at[i].row, err));
        if (at == newest) TRY(row_set_own_row(v->deleted, kills->at[i].row, err));
    }
    return UPW_OK;
}

static void make_kills(snapshot *d, const key_rows *kills, uint32_t newest) {
    for (size_t i = 0; i < kills->count; i++) {
        view *v = &d->views.at[kills->at[i].view];
        row_set_add(v->dead, kills->at[i].row);
        if (kills->at[i].view == newest) row_set_add(v->deleted, kills->at[i].row);
    }
}

static upw_status make_room(view *v, uint32_t rows, bool for_tombstones, upw_error *err) {
    row_set **sets[] = {&v->dead, &v->tombstones, &v->deleted};
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        bool outgrown = *sets[i] && (*sets[i])->word_count < bit_words(rows);
        bool gains_rows = for_tombstones && sets[i] != &v->deleted;
        if (outgrown || gains_rows) TRY(row_set_reserve(sets[i], rows, err));
        for (size_t page = v->rows / BIT_PAGE_BITS; gains_rows && page < bit_pages(rows); page++)
            TRY(row_set_own_row(*sets[i], (uint32_t)(page * BIT_PAGE_BITS), err));
    }
    return UPW_OK;
}

/* A new memtable joins the snapshot without rows, which is no change yet. */
static upw_status add_empty_memtable(snapshot *d, const append *a, upw_error *err) {
    view empty = {segment_ref(a->grown.segment), .stamp = a->grown.stamp,
                  .started_ns = a->grown.started_ns};
    chunks *none = NULL;
    upw_status rc = chunks_new(d->catalog->fresh_schema, &none, err);
    if (rc == UPW_OK) rc = view_bind_chunks(&empty, none, err);
    if (rc == UPW_OK)
        rc = draft_splice(d, a->shard, d->shards.at[a->shard].views.end, 0, &empty, 1, err);
    chunks_unref(none);
    view_free(&empty);
    return rc;
}

upw_status append_make(snapshot *d, append *a, upw_error *err) {
    if (!snapshot_active_memtable(d, a->shard)) TRY(add_empty_memtable(d, a, err));
    uint32_t newest = d->shards.at[a->shard].views.end - 1;
    view *v = &d->views.at[newest];
    TRY(make_room(v, a->grown.rows, a->tombstones != NULL, err));
    TRY(prepare_kills(d, &a->kills, newest, a->grown.rows, err));

    make_kills(d, &a->kills, newest);
    for (uint32_t i = 0; a->tombstones && i < a->tombstones->length; i++) {
        if (!bit_get(a->tombstones->values, i)) continue;
        row_set_add(v->tombstones, v->rows + i);
        row_set_add(v->dead, v->rows + i);
    }
    binding *before = v->binding; /* Freed with the append, after readers have been let back in. */
    v->binding = a->grown.binding;
    a->grown.binding = before;
    v->rows = a->grown.rows;
    v->stamp = a->grown.stamp;
    v->batches++;
    return UPW_OK;
}

void append_free(append *a) {
    view_free(&a->grown);
    mem_free(a->kills.at);
}

bool memtable_is_inconsistent(const view *v) {
    return memtable_keys_rows(v->segment->keys) > v->rows;
}

static upw_status add_keys(void *context, const keys *k, uint32_t first_row, upw_error *err) {
    (void)first_row;
    return memtable_keys_add(context, k->tags, k->count, err);
}

upw_status memtable_renew(const resources *res, const catalog *c, view *v, bool is_private,
                          upw_error *err) {
    segment *renewed;
    TRY(segment_of_memtable(res, v->segment->number, &renewed, err));
    renewed->log_bytes = v->segment->log_bytes;
    if (is_private) {
        index_set_unref(renewed->indexes);
        renewed->indexes = index_set_ref(v->segment->indexes);
    }
    upw_status rc =
        is_private ? UPW_OK : receipt_copy(&v->segment->receipt, &renewed->receipt, err);
    segment_unref(v->segment);
    v->segment = renewed;
    TRY(rc);
    return c->key_count ? view_each_key(v, c, add_keys, renewed->keys, err) : UPW_OK;
}

typedef struct {
    snapshot *draft;
    const view *source;
    view_range older;
    const bool *only; /* As in a key_search. */
    uint32_t only_count;
    bool spares_base;
} killing;

static upw_status kill_older(void *context, const keys *k, uint32_t first_row, upw_error *err) {
    const killing *r = context;
    key_rows kills = {0};
    key_search p = {
        r->draft, k, NULL, 0, note_kill, &kills, .only = r->only, .only_count = r->only_count};
    TRY(ALLOC(p.pending, k->count, err));
    for (uint32_t i = 0; i < k->count; i++)
        if (!row_set_has(r->source->deleted, first_row + i)) p.pending[p.pending_count++] = i;
    upw_status rc;
    CHECK((r->spares_base ? key_search_views : key_search_older)(&p, r->older, err));
    CHECK(prepare_kills(r->draft, &kills, UINT32_MAX, 0, err));
    make_kills(r->draft, &kills, UINT32_MAX);
done:
    mem_free(kills.at);
    mem_free(p.pending);
    return rc;
}

upw_status draft_kill_older(snapshot *d, uint32_t shard, uint32_t at, const bool *base,
                            upw_error *err) {
    killing r = {
        d, &d->views.at[at], {d->shards.at[shard].views.first, at}, base, base ? d->base_count : 0};
    if (!d->catalog->key_count || (r.older.first == at && !d->base_count)) return UPW_OK;
    return view_each_key(r.source, d->catalog, kill_older, &r, err);
}

upw_status draft_kill_in_views(snapshot *d, uint32_t shard, uint32_t at, uint32_t first_row,
                               const bool *which, upw_error *err) {
    killing r = {d, &d->views.at[at], {d->shards.at[shard].views.first, at}, which, at};
    if (!d->catalog->key_count || !memchr(which, true, at)) return UPW_OK;
    return view_each_key_from(r.source, d->catalog, first_row, kill_older, &r, err);
}

upw_status draft_kill_across_shards(snapshot *d, uint32_t at, upw_error *err) {
    killing r = {d, &d->views.at[at], {d->base_count, at}, .spares_base = true};
    return view_each_key(r.source, d->catalog, kill_older, &r, err);
}

upw_status draft_kill_in_base(snapshot *d, const bool *which, upw_error *err) {
    if (!d->catalog->key_count || !memchr(which, true, d->base_count)) return UPW_OK;
    for (size_t at = d->base_count; at < d->views.count; at++) {
        killing r = {d, &d->views.at[at], {0, 0}, which, d->base_count};
        TRY(view_each_key(r.source, d->catalog, kill_older, &r, err));
    }
    return UPW_OK;
}
