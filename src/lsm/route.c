#include "lsm/route.h"

#include "lsm/memtable_keys.h"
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

static upw_status name_new_shards(const table *t, const snapshot *s, const array *values,
                                  const bool *skip, const uint32_t *shards, shard_list *ids,
                                  upw_error *err) {
    const catalog *c = s->catalog;
    uint16_t *buckets = NULL;
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < values->length; i++) {
        if (shards[i] != NO_SHARD || (skip && skip[i])) continue;
        if (c->sharding.kind == SHARDING_BUCKET && !buckets) {
            CHECK(ALLOC(buckets, values->length, err));
            sharding_buckets(values, c->sharding.buckets, buckets);
        }
        if (buckets && table_is_scoped(t))
            CHECK(FAIL(err, UPW_INVALID,
                       "column '%s', row %zu: it belongs to bucket %u, which is outside this "
                       "handle's scope",
                       catalog_column(c, (size_t)c->shard_column)->name, i, buckets[i]));
        lance_uuid id;
        if (buckets)
            id = snapshot_bucket_id(s, buckets[i]);
        else if ((rc = shard_id_of_value(values, i, &id, err)) != UPW_OK) {
            error_prefix(err, "column '%s', row %zu",
                         catalog_column(c, (size_t)c->shard_column)->name, i);
            break;
        }
        CHECK(VEC_PUSH(*ids, ((shard_address){s->mem_wal, id}), err));
    }
done:
    mem_free(buckets);
    return rc;
}

static upw_status route_values(table *t, const catalog *c, const array *values, const bool *skip,
                               uint32_t *shards, upw_error *err) {
    for (;;) {
        snapshot *s = table_current(t);
        shard_list missing = {0};
        upw_status rc = require_same_spec(c, s->catalog, err);
        if (rc == UPW_OK) rc = snapshot_route(s, values, shards, err);
        if (rc == UPW_OK) rc = name_new_shards(t, s, values, skip, shards, &missing, err);
        snapshot_unref(s);
        if (rc == UPW_OK && missing.count) rc = table_edit(t, add_shards, &missing, err);
        mem_free(missing.at);
        if (rc != UPW_OK || !missing.count) return rc;
    }
}

static upw_status shard_of_row(table *t, const snapshot *s, found_row at, uint32_t *out,
                               upw_error *err) {
    for (*out = 0; at.view >= s->base_count; ++*out)
        if (at.view < s->shards.at[*out].views.end) return UPW_OK;
    column *stored;
    array *value;
    TRY(view_column(&s->views.at[at.view], (size_t)s->catalog->shard_column, &stored, err));
    TRY(column_gather(stored, &at.row, 1, &value, err));
    upw_status rc = route_values(t, s->catalog, value, NULL, out, err);
    array_unref(value);
    return rc;
}

static uint32_t earlier_in_batch(const memtable_keys *seen, const keys *k, uint32_t i) {
    for (uint32_t row = memtable_keys_previous(seen, i); row != NO_ROW;
         row = memtable_keys_previous(seen, row)) {
        size_t c = 0;
        while (c < k->column_count && array_rows_equal(k->columns[c], row, k->columns[c], i)) c++;
        if (c == k->column_count) return row;
    }
    return NO_ROW;
}

static upw_status keep_keys_in_place(table *t, const row_changes *changes, uint32_t *shards,
                                     upw_error *err) {
    const catalog *c = changes->catalog;
    snapshot *s = NULL;
    keys k = {0};
    found_row *found = NULL;
    memtable_keys *seen = NULL;
    upw_status rc;
    /* A deletion would pass over a key that a stale snapshot lacks. */
    CHECK(changes->deletes ? table_snapshot_latest(t, &s, err) : table_snapshot(t, &s, err));
    CHECK(require_same_spec(c, s->catalog, err));
    CHECK(keys_of_batch(&k, c, changes->rows, err));
    CHECK(ALLOC(found, k.count, err));
    CHECK(snapshot_find(s, &k, NULL, found, err));
    CHECK(memtable_keys_new(&seen, err));
    CHECK(memtable_keys_add(seen, k.tags, k.count, err));
    for (uint32_t i = 0; i < k.count; i++) {
        uint32_t earlier = earlier_in_batch(seen, &k, i), home = NO_SHARD;
        if (earlier != NO_ROW)
            home = shards[earlier];
        else if (found[i].state != UPW_KEY_ABSENT)
            CHECK(shard_of_row(t, s, found[i], &home, err));
        if (changes->deletes && changes->deletes[i]) shards[i] = home;
        if (home != NO_SHARD && home != shards[i])
            CHECK(FAIL(
                err, UPW_INVALID,
                "column '%s', row %u: the table is sharded on this column, and the value would "
                "move the row's key to another shard; delete the key and checkpoint first",
                catalog_column(c, (size_t)c->shard_column)->name, i));
    }
done:
    memtable_keys_free(seen);
    mem_free(found);
    keys_free(&k);
    snapshot_unref(s);
    return rc;
}

upw_status route_rows(table *t, const row_changes *changes, uint32_t *shards, upw_error *err) {
    const catalog *c = changes->catalog;
    if (c->shard_column < 0) return sharding_check(&c->sharding, &c->schema->root, err);
    bool outside_key = c->key_count && c->shard_key < 0;
    TRY(route_values(t, c, changes->rows->children[c->shard_column],
                     outside_key ? changes->deletes : NULL, shards, err));
    return outside_key ? keep_keys_in_place(t, changes, shards, err) : UPW_OK;
}
