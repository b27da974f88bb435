#include "lsm/route.h"

#include "lsm/state.h"

static upw_status add_shards(table *t, snapshot *d, void *context, upw_error *err) {
    (void)t;
    const shard_list *ids = context;
    return draft_add_shards(d, ids->at, ids->count, err);
}

upw_status route_unsharded(table *t, uint32_t *position, upw_error *err) {
    mutex_lock(&t->state_lock);
    *position = snapshot_shard(t->current, t->unsharded_id);
    mutex_unlock(&t->state_lock);
    if (LIKELY(*position != NO_SHARD)) return UPW_OK;
    TRY(table_edit(t, add_shards, &(shard_list){&(shard_address){.id = t->unsharded_id}, 1, 1},
                   err));
    return route_unsharded(t, position, err);
}

/* `rows` has each value's row for messages, or is NULL if that is its position. */
static upw_status name_new_shards(const table *t, const snapshot *s, const array *values,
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
        if (buckets && table_is_scoped(t))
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

static upw_status route(table *t, const catalog *c, const array *values, const uint32_t *rows,
                        uint32_t *shards, upw_error *err) {
    for (;;) {
        snapshot *s = table_current(t);
        shard_list missing = {0};
        upw_status rc = require_same_spec(c, s->catalog, err);
        if (rc == UPW_OK) rc = snapshot_route(s, values, shards, err);
        if (rc == UPW_OK) rc = name_new_shards(t, s, values, rows, shards, &missing, err);
        snapshot_unref(s);
        if (rc == UPW_OK && missing.count) rc = table_edit(t, add_shards, &missing, err);
        mem_free(missing.at);
        if (rc != UPW_OK || !missing.count) return rc;
    }
}

upw_status route_values(table *t, const catalog *c, const array *values, uint32_t *shards,
                        upw_error *err) {
    return route(t, c, values, NULL, shards, err);
}

upw_status route_rows(table *t, const catalog *c, const row_list *rows, uint32_t *shards,
                      upw_error *err) {
    if (c->shard_column < 0) return sharding_check(&c->sharding, &c->schema->root, err);
    if (!rows->count) return UPW_OK;
    const array *all = rows->batch->children[c->shard_column];
    if (!rows->rows) return route(t, c, all, NULL, shards, err);
    array *values;
    TRY(array_take(catalog_column(c, (size_t)c->shard_column), all, rows->rows, rows->count,
                   &values, err));
    upw_status rc = route(t, c, values, rows->rows, shards, err);
    array_unref(values);
    return rc;
}
