/* The lists that make up a snapshot: copying and editing them, and finding a shard. */
#include "snapshot/snapshot.h"

#include <stdlib.h>

#include "snapshot/draft.h"

struct shard_map {
    refcount refs;
    uint32_t *by_id; /* Positions, in order of id. */
    size_t count;
    uint32_t buckets;
    lance_uuid *bucket_ids;
    uint32_t *bucket_shards;
    size_t routed; /* The shards that the write spec can send rows to. */
};

static void map_unref(shard_map *m) {
    if (!m || !refs_drop(&m->refs)) return;
    mem_free(m->by_id);
    mem_free(m->bucket_ids);
    mem_free(m->bucket_shards);
    mem_free(m);
}

void snapshot_unref(const snapshot *shared) {
    snapshot *s = (snapshot *)shared;
    if (!s || !refs_drop(&s->refs)) return;
    for (size_t i = 0; i < s->views.count; i++) view_free(&s->views.at[i]);
    mem_free(s->views.at);
    mem_free(s->shards.at);
    map_unref(s->map);
    catalog_unref(s->catalog);
    budget_unref(s->budget);
    mem_free(s);
}

uint64_t snapshot_fresh_rows(const snapshot *s) {
    uint64_t rows = 0;
    for (size_t at = s->base_count; at < s->views.count; at++) rows += s->views.at[at].rows;
    return rows;
}

bool snapshot_has_repeated_keys(const snapshot *s) {
    for (uint32_t at = 0; at < s->base_count; at++)
        if (s->views.at[at].repeated) return true;
    return false;
}

bool snapshot_has_remote_files(const snapshot *s) {
    for (size_t at = 0; at < s->views.count; at++)
        if (s->views.at[at].segment->kind != SEGMENT_MEMTABLE)
            return store_is_remote(s->views.at[at].segment->store);
    return false;
}

upw_status draft_new(const catalog *c, snapshot **out, upw_error *err) {
    TRY(NEW(*out, 1, err));
    refs_init(&(*out)->refs);
    (*out)->catalog = catalog_ref(c);
    (*out)->schema_since = c->version;
    (*out)->mem_wal = manifest_mem_wal_directory(c->manifest);
    return UPW_OK;
}

upw_status draft_copy(const snapshot *from, snapshot **out, upw_error *err) {
    snapshot *d;
    TRY(draft_new(from->catalog, &d, err));
    upw_status rc;
    CHECK(VEC_RESERVE(d->views, from->views.count + 1, err));
    CHECK(VEC_RESERVE(d->shards, from->shards.count, err));
    for (size_t i = 0; i < from->views.count; i++)
        d->views.at[d->views.count++] = view_copy(&from->views.at[i]);
    for (size_t i = 0; i < from->shards.count; i++)
        d->shards.at[d->shards.count++] = from->shards.at[i];
    d->budget = budget_ref(from->budget);
    d->schema_since = from->schema_since;
    d->mem_wal = from->mem_wal;

    d->unchecked_rows = from->unchecked_rows;
    d->needs_row_order = from->needs_row_order;
    d->base_count = from->base_count;
    d->unrouted_rows = from->unrouted_rows;
    d->shards_listed = from->shards_listed;
    d->fully_loaded = from->fully_loaded;
    d->has_outside_writers = from->has_outside_writers;
    d->has_stale_kills = from->has_stale_kills;
    d->hidden_rows = from->hidden_rows;
    if ((d->map = from->map)) refs_add(&d->map->refs);
    *out = d;
    d = NULL;
done:
    snapshot_unref(d);
    return rc;
}

/* Where the id is, or belongs, in `by_id`. */
static size_t rank_of(const snapshot *s, const shard_map *m, lance_uuid id) {
    size_t low = 0;
    for (size_t high = m->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (memcmp(&s->shards.at[m->by_id[middle]].id, &id, sizeof id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint32_t find_shard(const snapshot *s, const shard_map *m, lance_uuid id) {
    size_t rank = rank_of(s, m, id);
    return rank < m->count && lance_uuid_equal(s->shards.at[m->by_id[rank]].id, id) ? m->by_id[rank]
                                                                                    : NO_SHARD;
}

uint32_t snapshot_shard(const snapshot *s, lance_uuid id) {
    return s->map ? find_shard(s, s->map, id) : NO_SHARD;
}

lance_uuid snapshot_bucket_id(const snapshot *s, uint32_t bucket) {
    return s->map->bucket_ids[bucket];
}

static void map_buckets(const snapshot *d, const shard_map *old, shard_map *m) {
    for (uint32_t b = 0; b < m->buckets; b++) {
        m->bucket_ids[b] = old && b < old->buckets ? old->bucket_ids[b] : shard_id_of_bucket(b);
        m->bucket_shards[b] = find_shard(d, m, m->bucket_ids[b]);
    }
}

/* The id of every bucket, and of the one shard of an unsharded table, in order. */
static lance_uuid fixed_ids[MAX_BUCKETS + 1];

static int compare_ids(const void *a, const void *b) {
    return memcmp(a, b, sizeof(lance_uuid));
}

static void list_fixed_ids(void) {
    for (uint32_t b = 0; b < MAX_BUCKETS; b++) fixed_ids[b] = shard_id_of_bucket(b);
    fixed_ids[MAX_BUCKETS] = shard_id_unsharded();
    qsort(fixed_ids, COUNT_OF(fixed_ids), sizeof *fixed_ids, compare_ids);
}

/* Any other id could be that of some value. */
static bool cannot_be_identity(lance_uuid id) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_fixed_ids);
    return bsearch(&id, fixed_ids, COUNT_OF(fixed_ids), sizeof id, compare_ids) != NULL;
}

static void mark_unrouted(snapshot *d, shard_map *m) {
    const catalog *c = d->catalog;
    bool unsharded = c->has_spec && c->sharding.kind == SHARDING_UNSHARDED;
    bool identity = c->shard_column >= 0 && c->sharding.kind == SHARDING_IDENTITY;
    for (size_t i = 0; i < d->shards.count; i++)
        d->shards.at[i].unrouted =
            unsharded || m->buckets || (identity && cannot_be_identity(d->shards.at[i].id));
    uint32_t only = unsharded ? find_shard(d, m, shard_id_unsharded()) : NO_SHARD;
    if (only != NO_SHARD) d->shards.at[only].unrouted = false;
    for (uint32_t b = 0; b < m->buckets; b++)
        if (m->bucket_shards[b] != NO_SHARD) d->shards.at[m->bucket_shards[b]].unrouted = false;
    for (size_t i = 0; i < d->shards.count; i++) m->routed += !d->shards.at[i].unrouted;
}

static upw_status remap(snapshot *d, const shard_address *shards, size_t count, upw_error *err) {
    const catalog *c = d->catalog;
    shard_map *m;
    TRY(NEW(m, 1, err));
    refs_init(&m->refs);
    m->buckets =
        c->shard_column >= 0 && c->sharding.kind == SHARDING_BUCKET ? c->sharding.buckets : 0;
    upw_status rc;
    CHECK(ALLOC(m->by_id, d->shards.count + count, err));
    CHECK(ALLOC(m->bucket_ids, m->buckets, err));
    CHECK(ALLOC(m->bucket_shards, m->buckets, err));
    CHECK(VEC_RESERVE(d->shards, count, err));
    for (; d->map && m->count < d->map->count; m->count++)
        m->by_id[m->count] = d->map->by_id[m->count];
    for (size_t i = 0; i < count; i++) {
        if (find_shard(d, m, shards[i].id) != NO_SHARD) continue;
        size_t rank = rank_of(d, m, shards[i].id);
        memmove(m->by_id + rank + 1, m->by_id + rank, (m->count++ - rank) * sizeof *m->by_id);
        m->by_id[rank] = (uint32_t)d->shards.count;
        uint32_t end = (uint32_t)d->views.count;
        d->shards.at[d->shards.count++] = (shard_view){.id = shards[i].id, .views = {end, end}};
    }
    map_buckets(d, d->map, m);
    mark_unrouted(d, m);
    shard_map *old = d->map;
    d->map = m;
    m = old;
done:
    map_unref(m);
    return rc;
}

upw_status draft_map_shards(snapshot *d, upw_error *err) {
    return remap(d, NULL, 0, err);
}

upw_status draft_add_shards(snapshot *d, const shard_address *shards, size_t count,
                            upw_error *err) {
    for (size_t i = 0; i < count; i++)
        if (snapshot_shard(d, shards[i].id) == NO_SHARD)
            return remap(d, shards + i, count - i, err);
    return UPW_OK;
}

bool snapshot_can_route(const snapshot *s) {
    return s->catalog->shard_column >= 0 && s->map && !s->unrouted_rows;
}

size_t snapshot_routed_shards(const snapshot *s) {
    return s->map ? s->map->routed : 0;
}

upw_status snapshot_route(const snapshot *s, const array *values, uint32_t *shards,
                          upw_error *err) {
    if (!s->map || !s->map->buckets) {
        for (size_t i = 0; i < values->length; i++) {
            lance_uuid id;
            shards[i] = shard_id_of_value(values, i, &id, NULL) == UPW_OK ? snapshot_shard(s, id)
                                                                          : NO_SHARD;
        }
        return UPW_OK;
    }
    uint16_t few[KEYS_INLINE], *buckets = few;
    if (values->length > COUNT_OF(few)) TRY(ALLOC(buckets, values->length, err));
    sharding_buckets(values, s->map->buckets, buckets);
    for (size_t i = 0; i < values->length; i++) shards[i] = s->map->bucket_shards[buckets[i]];
    if (buckets != few) mem_free(buckets);
    return UPW_OK;
}

/* Leaves a gap of `room` views in the place of the dropped ones. */
static void make_gap(snapshot *d, uint32_t shard, uint32_t first, uint32_t count, uint32_t room) {
    for (uint32_t i = 0; i < count; i++) view_free(&d->views.at[first + i]);
    size_t after = d->views.count - first - count;
    if (after)
        memmove(d->views.at + first + room, d->views.at + first + count, after * sizeof(view));
    d->views.count = first + room + after;
    uint32_t growth = room - count; /* Wraps when it shrinks, and so do the sums. */
    if (shard == NO_SHARD)
        d->base_count += growth;
    else
        d->shards.at[shard].views.end += growth;
    for (size_t i = shard == NO_SHARD ? 0 : shard + 1; i < d->shards.count; i++) {
        d->shards.at[i].views.first += growth;
        d->shards.at[i].views.end += growth;
    }
}

void draft_drop_views(snapshot *d, uint32_t shard, uint32_t first, uint32_t count) {
    if (count) make_gap(d, shard, first, count, 0);
}

void draft_unload(snapshot *d, uint32_t shard_index) {
    shard_view *sv = &d->shards.at[shard_index];
    draft_drop_views(d, shard_index, sv->views.first, sv->views.end - sv->views.first);
    d->has_stale_kills |= sv->unlogged_rows > 0;
    *sv = (shard_view){.id = sv->id,
                       .views = sv->views,
                       .unrouted = sv->unrouted,
                       .writer = sv->writer,
                       .hidden_rows = sv->hidden_rows + sv->unlogged_rows};
}

void draft_disown(snapshot *d, uint32_t shard_index) {
    draft_unload(d, shard_index);
    d->shards.at[shard_index].writer = NULL;
    d->shards.at[shard_index].hidden_rows = 0;
}

void draft_finish(snapshot *d, bool follows_shards) {
    follows_shards &= d->catalog->has_spec;
    d->fully_loaded = (!follows_shards || d->shards_listed) && !d->has_stale_kills;
    d->unrouted_rows = d->has_outside_writers = false;
    d->hidden_rows = 0;
    for (const shard_view *sv = d->shards.at; sv < END_OF(d->shards.at, d->shards.count); sv++) {
        d->fully_loaded &= !follows_shards || sv->loaded;
        d->has_outside_writers |= shard_has_outside_writer(sv);
        d->hidden_rows += sv->hidden_rows;
        d->unrouted_rows |= sv->unrouted && sv->views.first < sv->views.end;
    }
}

upw_status draft_splice(snapshot *d, uint32_t shard, uint32_t first, uint32_t count, view *added,
                        uint32_t added_count, upw_error *err) {
    if (added_count > count) TRY(VEC_RESERVE(d->views, added_count - count, err));
    make_gap(d, shard, first, count, added_count);
    d->unrouted_rows |= shard != NO_SHARD && d->shards.at[shard].unrouted;
    for (uint32_t i = 0; i < added_count; i++) {
        d->views.at[first + i] = added[i];
        added[i] = (view){0};
    }
    return UPW_OK;
}

upw_status snapshot_of_tiers(const snapshot *s, upw_tiers tiers, snapshot **out, upw_error *err) {
    bool as_is =
        tiers == UPW_TIERS_FRESH ? !s->base_count : tiers != UPW_TIERS_BASE || !s->shards.count;
    if (as_is) {
        *out = snapshot_ref(s);
        return UPW_OK;
    }
    TRY(draft_copy(s, out, err));
    snapshot *d = *out;
    if (tiers == UPW_TIERS_FRESH) {
        draft_drop_views(d, NO_SHARD, 0, d->base_count);
        return UPW_OK;
    }
    while (d->views.count > d->base_count) view_free(&d->views.at[--d->views.count]);
    d->shards.count = 0;
    map_unref(d->map);
    d->map = NULL;
    for (size_t i = 0; i < d->views.count; i++) {
        view *v = &d->views.at[i];
        row_set_unref(v->dead);
        v->dead = row_set_ref(v->deleted);
        upw_status rc = row_set_unite(&v->dead, v->outside, v->rows, err);
        if (rc == UPW_OK) continue;
        snapshot_unref(d);
        return rc;
    }
    return UPW_OK;
}
