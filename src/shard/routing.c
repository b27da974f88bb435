#include "shard/routing.h"

#include "snapshot/draft.h"

static upw_status add_shards(current_snapshot *cur, const shard_address *shards, size_t count,
                             upw_error *err) {
    snapshot_edit edit;
    TRY(edit_begin(cur, &edit, err));
    return edit_finish(&edit, draft_add_shards(edit.draft, shards, count, err), err);
}

upw_status route_unsharded(shard_set *set, uint32_t *shard_index, upw_error *err) {
    current_snapshot *cur = set->current;
    mutex_lock(&cur->pointer_lock);
    *shard_index = snapshot_shard(cur->snapshot, set->unsharded_id);
    mutex_unlock(&cur->pointer_lock);
    if (LIKELY(*shard_index != NO_SHARD)) return UPW_OK;
    TRY(add_shards(cur, &(shard_address){.id = set->unsharded_id}, 1, err));
    return route_unsharded(set, shard_index, err);
}

/* `rows` has each value's row for messages, or is NULL if that is its position. */
static upw_status name_new_shards(const shard_set *set, const snapshot *s, const array *values,
                                  const uint32_t *rows, const uint32_t *shards, shard_list *ids,
                                  upw_error *err) {
    const catalog *c = s->catalog;
    uint16_t *buckets = NULL;
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < values->length; i++) {
        if (shards[i] != NO_SHARD) continue;
        size_t row = rows ? rows[i] : i;
        if (c->sharding.kind == SHARDING_BUCKET && !buckets) {
            CHECK(ALLOC(buckets, values->length, err));
            sharding_buckets(values, c->sharding.buckets, buckets);
        }
        if (buckets && is_scoped(set->res))
            CHECK(FAIL(err, UPW_INVALID,
                       "column '%s', row %zu: it belongs to bucket %u, which is outside this "
                       "handle's scope",
                       catalog_column(c, (size_t)c->shard_column)->name, row, buckets[i]));
        lance_uuid id;
        if (buckets)
            id = snapshot_bucket_id(s, buckets[i]);
        else if (array_is_null(values, i))
            CHECK(FAIL(err, UPW_INVALID,
                       "column '%s', row %zu: an identity sharding column cannot be null",
                       catalog_column(c, (size_t)c->shard_column)->name, row));
        else
            CHECK(shard_id_of_value(values, i, &id, err));
        CHECK(VEC_PUSH(*ids, ((shard_address){s->mem_wal, id}), err));
    }
done:
    mem_free(buckets);
    return rc;
}

static upw_status route(shard_set *set, const catalog *c, const array *values, const uint32_t *rows,
                        uint32_t *shards, upw_error *err) {
    for (;;) {
        snapshot *s = current_get(set->current);
        shard_list missing = {0};
        upw_status rc = catalog_require_same_spec(c, s->catalog, err);
        if (rc == UPW_OK) rc = snapshot_route(s, values, shards, err);
        if (rc == UPW_OK) rc = name_new_shards(set, s, values, rows, shards, &missing, err);
        snapshot_unref(s);
        if (rc == UPW_OK && missing.count)
            rc = add_shards(set->current, missing.at, missing.count, err);
        mem_free(missing.at);
        if (rc != UPW_OK || !missing.count) return rc;
    }
}

upw_status route_values(shard_set *set, const catalog *c, const array *values, uint32_t *shards,
                        upw_error *err) {
    return route(set, c, values, NULL, shards, err);
}

upw_status route_rows(shard_set *set, const catalog *c, const row_list *rows, uint32_t *shards,
                      upw_error *err) {
    if (c->shard_column < 0) return sharding_check(&c->sharding, &c->schema->root, err);
    if (!rows->count) return UPW_OK;
    const array *all = rows->batch->children[c->shard_column];
    if (!rows->rows) return route(set, c, all, NULL, shards, err);
    array *values;
    TRY(array_take(catalog_column(c, (size_t)c->shard_column), all, rows->rows, rows->count,
                   &values, err));
    upw_status rc = route(set, c, values, rows->rows, shards, err);
    array_unref(values);
    return rc;
}
