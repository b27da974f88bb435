#include "snapshot/key_search.h"

#include "segment/key_index.h"
#include "segment/memtable_keys.h"
#include "snapshot/key_fetch.h"

#define FINISHED UINT32_MAX /* In place of a pending key. */

enum {
    LOOK_AHEAD = 12,
    KEYS_AT_ONCE = 128,
    UNCACHED_ROWS = 256 << 10, /* The filter of so many rows is unlikely to be in the cache. */
};

upw_status memtable_match(const view *v, column *const *stored, const keys *k, size_t i,
                          uint32_t *row, upw_error *err) {
    for (; *row != NO_ROW; *row = memtable_keys_previous(v->segment->keys, *row)) {
        bool equal;
        TRY(keys_match(k, i, stored, *row, &equal, err));
        if (equal) break;
    }
    return UPW_OK;
}

static upw_status search_memtable(key_search *p, uint32_t at, upw_error *err) {
    const view *v = &p->snapshot->views.at[at];
    column *stored[UPW_MAX_KEY_COLUMNS];
    size_t kept = 0;
    for (size_t n = 0; n < p->pending_count; n++) {
        uint32_t i = p->pending[n];
        if (n + LOOK_AHEAD < p->pending_count)
            memtable_keys_prefetch(v->segment->keys, p->keys->tags[p->pending[n + LOOK_AHEAD]]);
        uint32_t row = memtable_keys_newest(v->segment->keys, p->keys->tags[i], v->rows);
        if (row != NO_ROW) {
            TRY(view_key_columns(v, p->snapshot->catalog, stored, err));
            TRY(memtable_match(v, stored, p->keys, i, &row, err));
        }
        if (row == NO_ROW || row_set_has(v->deleted, row))
            p->pending[kept++] = i;
        else
            TRY(p->found(p->context, (key_row){i, at, row}, err));
    }
    p->pending_count = kept;
    return UPW_OK;
}

/* Reports the rows of a fragment or SSTable that hold key i, and says whether that ends the search
 * for it. */
static upw_status try_slots(key_search *p, uint32_t at, const key_index **index, uint32_t i,
                            bool *finished, upw_error *err) {
    const view *v = &p->snapshot->views.at[at];
    const uint64_t *slots;
    size_t count;
    upw_status rc = key_index_find(*index, p->keys->tags[i], &slots, &count, err);
    if (UNLIKELY(rc != UPW_OK)) {
        if (!sidecar_is_lost(rc)) return rc;
        TRY(key_index_of(v, p->snapshot->catalog, *index, index, err));
        TRY(key_index_find(*index, p->keys->tags[i], &slots, &count, err));
    }
    column *stored[UPW_MAX_KEY_COLUMNS];
    if (count) TRY(view_key_columns(v, p->snapshot->catalog, stored, err));
    bool base = v->segment->kind == SEGMENT_BASE;
    for (size_t j = 0; j < count && !*finished; j++) {
        uint32_t row = key_slot_row(slots[j]);
        if (!key_search_tries_row(p, v, row)) continue;
        /* Damage matters only if this is the row, and then it comes again. */
        if (p->peek && (rc = row_peek_at(p->peek, v, row, 0, err)) == UPW_IO) return rc;
        bool equal;
        TRY(keys_match(p->keys, i, stored, row, &equal, err));
        if (equal) TRY(p->found(p->context, (key_row){i, at, row}, err));
        *finished =
            equal && !p->every_copy && (!base || (p->first_live && !row_set_has(v->dead, row)));
    }
    return UPW_OK;
}

/* A run of keys goes through the filter, and then those that passed go on to their slots. */
static upw_status search_files(key_search *p, uint32_t at, upw_error *err) {
    const view *v = &p->snapshot->views.at[at];
    const key_index *index = key_index_loaded(v);
    if (UNLIKELY(!index)) TRY(key_index_of(v, p->snapshot->catalog, NULL, &index, err));
    if (p->pending_count > 1) key_index_expect(index, p->pending_count);
    size_t finished_count = 0;
    for (size_t first = 0; first < p->pending_count; first += KEYS_AT_ONCE) {
        uint32_t *run = p->pending + first, *likely[KEYS_AT_ONCE];
        size_t count = 0;
        for (size_t n = 0, end = MIN(p->pending_count - first, KEYS_AT_ONCE); n < end; n++)
            if (UNLIKELY(key_index_may_hold(index, p->keys, run[n]))) likely[count++] = &run[n];
        for (size_t n = 0; n < count; n++) key_index_prefetch(index, p->keys->tags[*likely[n]]);
        for (size_t n = 0; n < count; n++) {
            bool finished = false;
            TRY(try_slots(p, at, &index, *likely[n], &finished, err));
            if (finished) *likely[n] = FINISHED;
            finished_count += finished;
        }
    }
    mapping_recheck(index->stored->mapping);
    fragment_recheck(v->segment->data);
    if (!finished_count) return UPW_OK;
    size_t kept = 0;
    for (size_t n = 0; n < p->pending_count; n++)
        if (p->pending[n] != FINISHED) p->pending[kept++] = p->pending[n];
    p->pending_count = kept;
    return UPW_OK;
}

/* Whether searching the view may take a request. */
static bool needs_fetch(const key_search *p, const view *v) {
    if (v->segment->kind == SEGMENT_MEMTABLE || !store_is_remote(v->segment->store)) return false;
    const key_index *index = key_index_loaded(v);
    if (!index || p->pending_count > 1) return true;
    blob_range slots = key_index_near_slots(index, p->keys->tags[p->pending[0]]);
    return !blob_has(slots.blob, slots.offset, slots.size);
}

/* The views `older` will be searched next, so one fetch serves both. */
static upw_status search_range(key_search *p, view_range views, view_range older, bool *is_fetched,
                               upw_error *err) {
    const view *all = p->snapshot->views.at;
    /* A lone key has no others to overlap with, so its lookups of all the views overlap instead. */
    bool lone = p->pending_count == 1;
    for (uint32_t at = views.first; lone && at < views.end; at++) {
        const key_index *index = all[at].rows >= UNCACHED_ROWS ? key_index_loaded(&all[at]) : NULL;
        if (!index) continue;
        uint32_t tag = p->keys->tags[p->pending[0]];
        __builtin_prefetch(&index->filter[key_index_word(index, tag)]);
        key_index_prefetch(index, tag);
    }
    for (uint32_t at = views.end; at > views.first && p->pending_count; at--) {
        const view *v = &all[at - 1];
        if (key_search_skips(p, at - 1)) continue;
        const key_index *index = lone ? key_index_loaded(v) : NULL;
        if (index && !key_index_may_hold(index, p->keys, p->pending[0])) {
            mapping_recheck(index->stored->mapping); /* A file cut short rules out every key. */
            continue;
        }
        if (!*is_fetched && UNLIKELY(*is_fetched = needs_fetch(p, v)))
            TRY(key_fetch(p, (view_range){views.first, at}, older, NULL, err));
        TRY(v->segment->kind == SEGMENT_MEMTABLE ? search_memtable(p, at - 1, err)
                                                 : search_files(p, at - 1, err));
    }
    return UPW_OK;
}

upw_status key_search_views(key_search *p, view_range views, upw_error *err) {
    return search_range(p, views, (view_range){0}, &(bool){false}, err);
}

upw_status key_search_older(key_search *p, view_range fresh, upw_error *err) {
    view_range base = {0, p->snapshot->base_count};
    bool is_fetched = false;
    TRY(search_range(p, fresh, base, &is_fetched, err));
    return search_range(p, base, (view_range){0}, &is_fetched, err);
}

/* Looks for each key in its own shard, and then in the base table. All keys are pending. */
static upw_status search_routed(key_search *p, uint32_t *shards, upw_error *err) {
    const snapshot *s = p->snapshot;
    view_range base = {0, s->base_count}, none = {0};
    TRY(snapshot_route(s, p->keys->columns[s->catalog->shard_key], shards, err));
    bool is_fetched = p->pending_count > 1 && snapshot_has_remote_files(s);
    if (is_fetched) TRY(key_fetch(p, none, base, shards, err));
    size_t kept = 0;
    for (uint32_t i = 0; i < p->keys->count; i++) {
        uint32_t key = i;
        key_search one = *p;
        one.pending = &key;
        one.pending_count = 1;
        if (shards[i] != NO_SHARD)
            TRY(search_range(&one, s->shards.at[shards[i]].views, base, &is_fetched, err));
        if (one.pending_count) p->pending[kept++] = i;
    }
    p->pending_count = kept;
    return search_range(p, base, none, &is_fetched, err);
}

static upw_status search_table(key_search p, upw_error *err) {
    const snapshot *s = p.snapshot;
    size_t count = p.keys->count;
    uint32_t few[2 * KEYS_INLINE]; /* The pending keys, and then the shard of each. */
    p.pending = few;
    if (count > KEYS_INLINE) TRY(ALLOC(p.pending, 2 * count, err));
    for (; p.pending_count < count; p.pending_count++)
        p.pending[p.pending_count] = (uint32_t)p.pending_count;
    upw_status rc = s->shards.count > 1 && s->catalog->shard_key >= 0 && snapshot_can_route(s)
                        ? search_routed(&p, p.pending + count, err)
                        : key_search_views(&p, (view_range){0, (uint32_t)s->views.count}, err);
    if (p.pending != few) mem_free(p.pending);
    return rc;
}

typedef struct {
    const snapshot *snapshot;
    found_row *each;
    key_rows *all;
} finding;

static upw_status keep_first(void *context, key_row at, upw_error *err) {
    (void)err;
    const finding *f = context;
    const view *v = &f->snapshot->views.at[at.view];
    if (f->each[at.key].state != UPW_KEY_ABSENT) return UPW_OK;
    if (!row_set_has(v->dead, at.row))
        f->each[at.key] = (found_row){UPW_KEY_LIVE, at.view, at.row};
    else if (row_set_has(v->tombstones, at.row))
        f->each[at.key] = (found_row){UPW_KEY_DELETED, at.view, at.row};
    return UPW_OK;
}

static upw_status keep_live(void *context, key_row at, upw_error *err) {
    const finding *f = context;
    return row_set_has(f->snapshot->views.at[at.view].dead, at.row) ? UPW_OK
                                                                    : VEC_PUSH(*f->all, at, err);
}

upw_status snapshot_find(const snapshot *s, const keys *k, row_peek *peek, found_row *out,
                         upw_error *err) {
    for (size_t i = 0; i < k->count; i++) out[i] = (found_row){UPW_KEY_ABSENT};
    finding f = {s, .each = out};
    return search_table(
        (key_search){s, k, .found = keep_first, .context = &f, .first_live = true, .peek = peek},
        err);
}

upw_status snapshot_find_all(const snapshot *s, const keys *k, key_rows *out, upw_error *err) {
    finding f = {s, .all = out};
    return search_table((key_search){s, k, .found = keep_live, .context = &f}, err);
}
