#include "shard/placement.h"

#include "segment/seen_keys.h"
#include "shard/routing.h"
#include "snapshot/key_search.h"

static upw_status append_list(builder *to, const row_list *from, size_t position, upw_error *err) {
    if (!from->count) return UPW_OK;
    const array *values = from->batch->children[position];
    return from->rows ? builder_append_rows(to, values, from->rows, from->count, err)
                      : builder_append_range(to, values, 0, from->count, err);
}

upw_status placement_init(placement *p, const row_changes *changes, upw_error *err) {
    const catalog *c = changes->catalog;
    size_t count = changes->deletions.count + changes->upserts.count;
    TRY(ALLOC(p->shards, count, err));
    TRY(array_new_struct(c->key_count, count, &p->key_columns, err));
    for (size_t i = 0; i < c->key_count; i++) {
        builder b;
        TRY(builder_init(&b, catalog_column(c, c->key[i]), err));
        upw_status rc = append_list(&b, &changes->deletions, c->key[i], err);
        if (rc == UPW_OK) rc = append_list(&b, &changes->upserts, c->key[i], err);
        TRY(builder_conclude(&b, rc, &p->key_columns->children[i], err));
    }
    return keys_init(&p->keys, (const array *const *)p->key_columns->children, c->key_count, err);
}

/* ---- The shards that have fresh rows of the keys ---- */

typedef struct key_holder {
    uint32_t key, shard;
} key_holder;

typedef struct key_holders {
    VEC(key_holder) list;
    uint32_t shard; /* The one being searched. */
} key_holders;

static upw_status note_holder(void *context, key_row at, upw_error *err) {
    key_holders *h = context;
    return VEC_PUSH(h->list, ((key_holder){at.key, h->shard}), err);
}

static upw_status find_holders(const snapshot *s, const keys *k, key_holders *out, upw_error *err) {
    key_search p = {s, k, NULL, 0, note_holder, out};
    TRY(ALLOC(p.pending, k->count, err));
    upw_status rc = UPW_OK;
    for (out->shard = 0; out->shard < s->shards.count && rc == UPW_OK; out->shard++) {
        view_range views = s->shards.at[out->shard].views;
        if (views.first == views.end) continue;
        for (p.pending_count = 0; p.pending_count < k->count; p.pending_count++)
            p.pending[p.pending_count] = (uint32_t)p.pending_count;
        rc = key_search_views(&p, views, err);
    }
    mem_free(p.pending);
    return rc;
}

static upw_status clear_the_way(placement *p, const snapshot *s, upw_error *err) {
    mem_free(p->in_the_way);
    p->is_blocked = false;
    return NEW(p->in_the_way, s->shards.count, err);
}

/* ---- Planning ---- */

/* A deletion of a key that only the base table has goes to the shard of that row's value. */
static upw_status route_base_deletions(placement *p, shard_set *set, const snapshot *s,
                                       size_t count, upw_error *err) {
    size_t position = (size_t)s->catalog->shard_column;
    VEC(uint32_t) routed = {0};
    found_row *found = NULL;
    uint32_t *shards = NULL;
    array *values = NULL;
    builder b = {0};
    upw_status rc;
    CHECK(ALLOC(found, p->keys.count, err));
    CHECK(snapshot_find(s, &p->keys, NULL, found, err));
    CHECK(builder_init(&b, catalog_column(s->catalog, position), err));
    for (uint32_t i = 0; i < count; i++) {
        if (p->shards[i] != NO_SHARD || found[i].state != UPW_KEY_LIVE) continue;
        column *stored;
        CHECK(view_column(&s->views.at[found[i].view], position, &stored, err));
        CHECK(column_take(stored, &found[i].row, 1, &b, err));
        CHECK(VEC_PUSH(routed, i, err));
    }
    CHECK(builder_finish(&b, &values, err));
    CHECK(ALLOC(shards, routed.count, err));
    CHECK(route_values(set, s->catalog, values, shards, err));
    for (size_t i = 0; i < routed.count; i++) p->shards[routed.at[i]] = shards[i];
done:
    builder_free(&b);
    array_unref(values);
    mem_free(shards);
    mem_free(found);
    mem_free(routed.at);
    return rc;
}

/* Say that a write deletes key 1, which the table lacks, and upserts key 2. Before it is logged,
 * another process may log both keys in that shard. So the deletion goes there too, or the write
 * would come before the other for one key, and after it for the second. */
static void route_deletions_of_absent_keys(placement *p, size_t deletions) {
    size_t placed = p->keys.count;
    while (placed && p->shards[placed - 1] == NO_SHARD) placed--;
    for (size_t i = 0; placed && i < deletions; i++)
        if (p->shards[i] == NO_SHARD) p->shards[i] = p->shards[placed - 1];
}

/* Two rows of one key could otherwise go to two shards. */
static upw_status keep_last_of_each_key(placement *p, const catalog *c, upw_error *err) {
    if (p->keys.count == 1) return UPW_OK;
    seen_keys seen = {0};
    uint32_t *earlier;
    TRY(ALLOC(earlier, p->keys.count, err));
    upw_status rc = seen_keys_add(&seen, c, &p->keys, earlier, err);
    for (size_t i = 0; rc == UPW_OK && i < p->keys.count; i++)
        if (earlier[i] != NOT_SEEN) p->shards[earlier[i]] = NO_SHARD;
    seen_keys_free(&seen);
    mem_free(earlier);
    return rc;
}

upw_status placement_plan(placement *p, shard_set *set, const snapshot *s,
                          const row_changes *changes, upw_error *err) {
    size_t deletions = changes->deletions.count;
    key_holders holders = {0};
    upw_status rc;
    CHECK(clear_the_way(p, s, err));
    CHECK(route_rows(set, changes->catalog, &changes->upserts, p->shards + deletions, err));
    CHECK(find_holders(s, &p->keys, &holders, err));
    for (size_t i = 0; i < deletions; i++) p->shards[i] = NO_SHARD;
    for (size_t i = 0; i < holders.list.count; i++)
        if (holders.list.at[i].key < deletions)
            p->shards[holders.list.at[i].key] = holders.list.at[i].shard;
    size_t placed = 0;
    while (placed < deletions && p->shards[placed] != NO_SHARD) placed++;
    if (placed < deletions) CHECK(route_base_deletions(p, set, s, deletions, err));
    route_deletions_of_absent_keys(p, deletions);
    CHECK(keep_last_of_each_key(p, changes->catalog, err));
    for (size_t i = 0; i < holders.list.count; i++) {
        const key_holder *holder = &holders.list.at[i];
        if (p->shards[holder->key] == NO_SHARD || p->shards[holder->key] == holder->shard) continue;
        p->is_blocked = p->in_the_way[holder->shard] = true;
    }
done:
    mem_free(holders.list.at);
    return rc;
}

upw_status placement_find_rivals(placement *p, const snapshot *s, upw_error *err) {
    key_holders holders = {0};
    bool *has_rival = NULL;
    upw_status rc;
    CHECK(clear_the_way(p, s, err));
    CHECK(NEW(has_rival, p->keys.count, err));
    CHECK(find_holders(s, &p->keys, &holders, err));
    const key_holder *first = holders.list.at, *end = END_OF(first, holders.list.count);
    for (const key_holder *h = first; h < end; h++)
        has_rival[h->key] |= h->shard != p->shards[h->key];
    for (const key_holder *h = first; h < end; h++)
        if (has_rival[h->key] && h->shard == p->shards[h->key])
            p->is_blocked = p->in_the_way[h->shard] = true;
done:
    mem_free(has_rival);
    mem_free(holders.list.at);
    return rc;
}

void placement_free(placement *p) {
    keys_free(&p->keys);
    array_unref(p->key_columns);
    mem_free(p->shards);
    mem_free(p->in_the_way);
}
