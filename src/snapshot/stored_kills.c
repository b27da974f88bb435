#include "snapshot/stored_kills.h"

#include "lance/publish.h"
#include "segment/key_index.h"
#include "segment/kill_list.h"
#include "snapshot/key_search.h"

/* The shard's SSTables before the view `end`. */
static view_range sstables_of(const snapshot *s, uint32_t shard, uint32_t end) {
    view_range all = s->shards.at[shard].views, r = {all.first, all.first};
    while (r.end < MIN(all.end, end) && s->views.at[r.end].segment->kind == SEGMENT_SSTABLE)
        r.end++;
    return r;
}

/* A search for keys passes over any other. */
static bool has_rows_to_kill(const view *v) {
    return v->rows && !view_is_outside(v);
}

/* ---- Making one ---- */

bool kill_finder_suits(const snapshot *s, const catalog *c) {
    return c->key_count && c->version >= s->schema_since && c->version <= s->catalog->version &&
           catalogs_route_alike(c, s->catalog);
}

static upw_status note_row(void *context, key_row at, upw_error *err) {
    return VEC_PUSH(((kill_finder *)context)->found, (uint64_t)at.view << 32 | at.row, err);
}

/* Key i is left out if `skipped` has the row `first_row` + i. */
static upw_status find_keys(kill_finder *f, const keys *k, const row_set *skipped,
                            uint32_t first_row, upw_error *err) {
    key_search p = {f->snapshot, k, NULL, 0, note_row, f, .every_copy = true};
    TRY(ALLOC(p.pending, k->count, err));
    for (uint32_t i = 0; i < k->count; i++)
        if (!row_set_has(skipped, first_row + i)) p.pending[p.pending_count++] = i;
    upw_status rc = key_search_older(&p, sstables_of(f->snapshot, f->shard, UINT32_MAX), err);
    mem_free(p.pending);
    return rc;
}

upw_status kill_finder_add_batch(kill_finder *f, const catalog *c, const array *batch,
                                 upw_error *err) {
    keys k = {0};
    upw_status rc = keys_of_batch(&k, c, batch, err);
    if (rc == UPW_OK) rc = find_keys(f, &k, NULL, 0, err);
    keys_free(&k);
    return rc;
}

typedef struct view_keys {
    kill_finder *finder;
    const view *view;
} view_keys;

static upw_status find_keys_of_view(void *context, const keys *k, uint32_t first_row,
                                    upw_error *err) {
    const view_keys *of = context;
    return find_keys(of->finder, k, of->view->deleted, first_row, err);
}

upw_status kill_finder_add_view(kill_finder *f, const catalog *c, const view *v, upw_error *err) {
    return view_each_key(v, c, find_keys_of_view, &(view_keys){f, v}, err);
}

static upw_status write_views(const kill_finder *f, view_range views, size_t *next, bytes *out,
                              upw_error *err) {
    for (uint32_t at = views.first; at < views.end; at++) {
        const view *v = &f->snapshot->views.at[at];
        size_t first = *next;
        while (*next < f->found.count && f->found.at[*next] >> 32 == at) ++*next;
        uint64_t identity = key_index_identity(v, f->snapshot->catalog);
        if (!identity || !has_rows_to_kill(v)) continue;
        TRY(kill_list_add_segment(out, identity, (uint32_t)(*next - first), err));
        for (size_t i = first; i < *next; i++)
            TRY(kill_list_add_row(out, (uint32_t)f->found.at[i], err));
    }
    return UPW_OK;
}

upw_status kill_finder_write(kill_finder *f, bytes *out, upw_error *err) {
    size_t next = 0;
    f->found.count = sort_distinct(f->found.at, f->found.count);
    TRY(write_views(f, (view_range){0, f->snapshot->base_count}, &next, out, err));
    return write_views(f, sstables_of(f->snapshot, f->shard, UINT32_MAX), &next, out, err);
}

void kill_finder_free(kill_finder *f) {
    mem_free(f->found.at);
}

/* ---- Applying one ---- */

static upw_status kill_rows(view *v, slice rows, upw_error *err) {
    if (rows.size) TRY(row_set_reserve(&v->dead, v->rows, err));
    for (size_t at = 0; at < rows.size; at += sizeof(uint32_t)) {
        TRY(row_set_own_row(v->dead, load_u32(rows.data + at), err));
        row_set_add(v->dead, load_u32(rows.data + at));
    }
    return UPW_OK;
}

static upw_status apply_to_views(snapshot *d, view_range views, kill_list_reader *list,
                                 bool *unnamed, upw_error *err) {
    for (uint32_t at = views.first; at < views.end; at++) {
        view *v = &d->views.at[at];
        if (!has_rows_to_kill(v)) continue;
        uint64_t identity = list->list.size ? key_index_identity(v, d->catalog) : 0;
        slice rows;
        if (identity && kill_list_find(list, identity, v->rows, &rows))
            TRY(kill_rows(v, rows, err));
        else
            unnamed[at] = true;
    }
    return UPW_OK;
}

upw_status draft_apply_kill_list(snapshot *d, uint32_t shard, uint32_t end, slice list,
                                 bool *unnamed, upw_error *err) {
    kill_list_reader reader = {list};
    if (!d->catalog->key_count) return UPW_OK;
    TRY(apply_to_views(d, (view_range){0, d->base_count}, &reader, unnamed, err));
    return apply_to_views(d, sstables_of(d, shard, end), &reader, unnamed, err);
}
