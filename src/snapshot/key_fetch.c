#include "snapshot/key_fetch.h"

#include "lance/file/prefetch.h"
#include "lance/publish.h"
#include "segment/key_index.h"

typedef struct fetching {
    const key_search *search;
    view_range views, older;
    const uint32_t *shards;

    uint32_t *lookups; /* For each view, how many keys are looked for in it. */
    blob_ranges ranges;
    number_list candidates; /* The view in each one's high half, and the row in the low. */
} fetching;

static const view *view_at(const fetching *f, uint32_t at) {
    return &f->search->snapshot->views.at[at];
}

typedef upw_status lookup_visitor(fetching *f, uint32_t at, uint32_t key, upw_error *err);

static upw_status visit_views(fetching *f, view_range views, const uint32_t *pending, size_t count,
                              lookup_visitor *visit, upw_error *err) {
    for (uint32_t at = views.first; at < views.end; at++) {
        if (view_at(f, at)->segment->kind == SEGMENT_MEMTABLE || key_search_skips(f->search, at))
            continue;
        for (size_t n = 0; n < count; n++) TRY(visit(f, at, pending[n], err));
    }
    return UPW_OK;
}

/* Visits each key with each fragment and SSTable that it may be looked for in. */
static upw_status visit_lookups(fetching *f, lookup_visitor *visit, upw_error *err) {
    const key_search *p = f->search;
    TRY(visit_views(f, f->older, p->pending, p->pending_count, visit, err));
    if (!f->shards) return visit_views(f, f->views, p->pending, p->pending_count, visit, err);
    for (size_t n = 0; n < p->pending_count; n++) {
        uint32_t shard = f->shards[p->pending[n]];
        if (shard != NO_SHARD)
            TRY(visit_views(f, p->snapshot->shards.at[shard].views, &p->pending[n], 1, visit, err));
    }
    return UPW_OK;
}

static upw_status fetch_ranges(fetching *f, upw_error *err) {
    upw_status rc = blobs_need(f->ranges.at, f->ranges.count, err);
    f->ranges.count = 0;
    return sidecar_is_lost(rc) ? UPW_OK : rc;
}

/* ---- Heads and filters ---- */

static upw_status count_lookup(fetching *f, uint32_t at, uint32_t key, upw_error *err) {
    (void)key, (void)err;
    f->lookups[at]++;
    return UPW_OK;
}

static upw_status open_indexes(const fetching *f, upw_error *err) {
    const snapshot *s = f->search->snapshot;
    VEC(const view *) closed = {0};
    upw_status rc;
    for (uint32_t at = 0; at < s->views.count; at++)
        if (f->lookups[at] && !key_index_loaded(view_at(f, at)))
            CHECK(VEC_PUSH(closed, view_at(f, at), err));
    rc = key_indexes_open(closed.at, closed.count, s->catalog, err);
done:
    mem_free(closed.at);
    return rc;
}

static upw_status fetch_filters(fetching *f, upw_error *err) {
    for (uint32_t at = 0; at < f->search->snapshot->views.count; at++)
        if (f->lookups[at])
            TRY(key_index_want_filter(key_index_loaded(view_at(f, at)), f->lookups[at], &f->ranges,
                                      err));
    return fetch_ranges(f, err);
}

/* ---- Slots and rows ---- */

static upw_status want_slots(fetching *f, uint32_t at, uint32_t key, upw_error *err) {
    const key_index *index = key_index_loaded(view_at(f, at));
    const keys *k = f->search->keys;
    if (!key_index_may_hold(index, k, key)) return UPW_OK;
    blob_range slots = key_index_near_slots(index, k->tags[key]);
    return blob_ranges_add(&f->ranges, slots.blob, slots.offset, slots.size, err);
}

static upw_status note_candidates(fetching *f, uint32_t at, uint32_t key, upw_error *err) {
    const view *v = view_at(f, at);
    const key_index *index = key_index_loaded(v);
    const uint64_t *slots;
    size_t count;
    if (!key_index_may_hold(index, f->search->keys, key)) return UPW_OK;
    upw_status rc = key_index_find(index, f->search->keys->tags[key], &slots, &count, err);
    if (rc != UPW_OK) return sidecar_is_lost(rc) ? UPW_OK : rc;
    for (size_t i = 0; i < count; i++)
        if (key_search_tries_row(f->search, v, key_slot_row(slots[i])))
            TRY(VEC_PUSH(f->candidates, (uint64_t)at << 32 | key_slot_row(slots[i]), err));
    return UPW_OK;
}

static upw_status want_row(const key_search *p, const view *v, uint32_t row, row_prefetch *ahead,
                           upw_error *err) {
    const catalog *c = p->snapshot->catalog;
    column *stored;
    for (size_t i = 0; i < c->key_count; i++) {
        TRY(view_column(v, c->key[i], &stored, err));
        TRY(row_prefetch_add(ahead, stored, &row, 1, err));
    }
    for (size_t i = 0; p->peek && !row_set_has(v->dead, row) && i < p->peek->count; i++)
        if (view_column(v, p->peek->positions ? p->peek->positions[i] : i, &stored, NULL) == UPW_OK)
            TRY(row_prefetch_add(ahead, stored, &row, 1, err));
    return UPW_OK;
}

static upw_status fetch_candidates(fetching *f, upw_error *err) {
    row_prefetch ahead = {0};
    upw_status rc;
    size_t count = sort_distinct(f->candidates.at, f->candidates.count);
    for (const uint64_t *at = f->candidates.at; at < END_OF(f->candidates.at, count); at++)
        CHECK(want_row(f->search, view_at(f, (uint32_t)(*at >> 32)), (uint32_t)*at, &ahead, err));
    rc = row_prefetch_run(&ahead, err);
done:
    row_prefetch_free(&ahead);
    return rc;
}

upw_status key_fetch(const key_search *p, view_range views, view_range older,
                     const uint32_t *shards, upw_error *err) {
    fetching f = {p, views, older, shards};
    upw_status rc;
    CHECK(NEW(f.lookups, p->snapshot->views.count, err));
    CHECK(visit_lookups(&f, count_lookup, err));
    CHECK(open_indexes(&f, err));
    CHECK(fetch_filters(&f, err));
    CHECK(visit_lookups(&f, want_slots, err));
    CHECK(fetch_ranges(&f, err));
    CHECK(visit_lookups(&f, note_candidates, err));
    rc = fetch_candidates(&f, err);
done:
    mem_free(f.lookups);
    mem_free(f.ranges.at);
    mem_free(f.candidates.at);
    return rc;
}
