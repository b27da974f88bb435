#include "follow/bucket_scope.h"

#include <stdlib.h>

#include "arrow/cast.h"
#include "base/interrupt.h"
#include "follow/follow_shard.h"
#include "follow/read_ahead.h"
#include "snapshot/draft.h"

enum { STEP_ROWS = 4096, MAX_ATTEMPTS = 8 };

static upw_status require_divisible(const catalog *c, upw_error *err) {
    if (!c->has_spec || c->sharding.kind != SHARDING_BUCKET)
        return FAIL(err, UPW_INVALID,
                    "the table is not sharded by bucket, so it cannot be divided; give it a bucket "
                    "write spec");
    TRY(sharding_check(&c->sharding, &c->schema->root, err));
    if (!c->key_count || c->shard_key >= 0) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED,
                "the table cannot be divided, because its sharding column '%s' is outside the key",
                catalog_column(c, (size_t)c->shard_column)->name);
}

upw_status scope_init(resources *res, const catalog *c, upw_error *err) {
    static const uint32_t kept_in_scope;
    upw_open_options *o = &res->options;
    if (!o->buckets && o->bucket_count)
        return FAIL(err, UPW_INVALID, "`buckets` is NULL, but its count is %zu", o->bucket_count);
    if (!o->buckets) return UPW_OK;
    TRY(require_divisible(c, err));
    for (size_t i = 0; i < o->bucket_count; i++) {
        if (o->buckets[i] >= c->sharding.buckets)
            return FAIL(err, UPW_INVALID, "there is no bucket %u; the table has 0 to %u",
                        o->buckets[i], c->sharding.buckets - 1);
        bit_set(res->scope.words, o->buckets[i]);
    }
    o->buckets = &kept_in_scope;
    o->bucket_count = 0;
    return UPW_OK;
}

upw_status buckets_of_rows(const catalog *c, const field *root, const array *batch, uint16_t *out,
                           upw_error *err) {
    TRY(require_divisible(c, err));
    const field *wanted = catalog_column(c, (size_t)c->shard_column);
    size_t at;
    if (field_resolve_child(root, wanted->name, &at, NULL) != UPW_OK)
        return FAIL(err, UPW_INVALID, "the rows lack the sharding column '%s'", wanted->name);
    array *values;
    TRY(array_cast_rounding(&root->children[at], batch->children[at], wanted, &values, err));
    sharding_buckets(values, c->sharding.buckets, out);
    array_unref(values);
    return UPW_OK;
}

/* ---- Shards outside the scope ---- */

/* Lowers `*stamp` to that of the shard's fresh rows. UPW_NOT_FOUND if they cannot be read under
 * this catalog, or a file went away meanwhile. */
static upw_status read_stamp(resources *res, const catalog *c, shard_address where, uint64_t *stamp,
                             upw_error *err) {
    snapshot *d;
    TRY(draft_new(c, &d, err));
    row_dates dates = {0};
    follow_pass result = {&dates};
    read_ahead ahead = {res, d};
    shard_source source;
    upw_status rc;
    CHECK(draft_add_shards(d, &where, 1, err));
    CHECK(read_ahead_source(&ahead, 0, &source, err));
    CHECK(draft_follow(res, d, 0, source, &result, err));
    if (result.needs_base)
        CHECK(FAIL(err, UPW_NOT_FOUND, "shard %s has rows of a later version of the base table",
                   lance_uuid_text(where.id).text));
    for (size_t i = 0; i < d->views.count; i++)
        if (d->views.at[i].rows) *stamp = MIN(*stamp, d->views.at[i].stamp);
done:
    mem_free(dates.runs.at);
    read_ahead_free(&ahead);
    snapshot_unref(d);
    return rc;
}

static upw_status read_latest_stamp(follower *f, shard_address where, uint64_t *stamp,
                                    upw_error *err) {
    upw_status rc = UPW_NOT_FOUND;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && rc == UPW_NOT_FOUND; attempt++) {
        snapshot *s;
        TRY(follower_latest(f, &s, err));
        rc = read_stamp(f->res, s->catalog, where, stamp, err);
        snapshot_unref(s);
    }
    return rc;
}

upw_status scope_oldest_stamp(follower *f, uint64_t *out, upw_error *err) {
    shard_list all = {0};
    snapshot *s = current_get(f->current);
    upw_status rc = list_shards(f->res->store, s->mem_wal, &all, err);
    snapshot_unref(s);
    *out = UINT64_MAX;
    for (size_t i = 0; rc == UPW_OK && i < all.count; i++)
        rc = read_latest_stamp(f, all.at[i], out, err);
    mem_free(all.at);
    return rc;
}

/* An earlier write spec leaves its shards behind, empty. Rows in one would be in no scope. */
static upw_status require_bucket_or_empty(resources *res, const snapshot *s, shard_address where,
                                          upw_error *err) {
    for (uint32_t b = 0; b < s->catalog->sharding.buckets; b++)
        if (lance_uuid_equal(snapshot_bucket_id(s, b), where.id)) return UPW_OK;
    uint64_t stamp = UINT64_MAX;
    TRY(read_stamp(res, s->catalog, where, &stamp, err));
    if (stamp == UINT64_MAX) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED,
                "shard %s holds rows, but belongs to no bucket; checkpoint the table before "
                "dividing it",
                lance_uuid_text(where.id).text);
}

static int compare_ids(const void *a, const void *b) {
    return memcmp(&((const shard_address *)a)->id, &((const shard_address *)b)->id,
                  sizeof(lance_uuid));
}

upw_status scope_add_shards(resources *res, snapshot *d, upw_error *err) {
    shard_list found = {0}, own = {0};
    upw_status rc;
    for (uint32_t b = 0; b < d->catalog->sharding.buckets; b++)
        if (bit_get(res->scope.words, b))
            CHECK(VEC_PUSH(own, ((shard_address){d->mem_wal, snapshot_bucket_id(d, b)}), err));
    if (own.count) {
        CHECK(list_shards(res->store, d->mem_wal, &found, err));
        qsort(own.at, own.count, sizeof *own.at, compare_ids); /* As a listing has them. */
    }
    for (size_t i = 0; i < found.count; i++)
        CHECK(require_bucket_or_empty(res, d, found.at[i], err));
    CHECK(draft_add_shards(d, own.at, own.count, err));
    d->shards_listed = true;
done:
    mem_free(found.at);
    mem_free(own.at);
    return rc;
}

upw_status scope_require_rows(const resources *res, const catalog *c, const array *rows,
                              upw_error *err) {
    uint16_t *buckets;
    TRY(ALLOC(buckets, rows->length, err));
    sharding_buckets(rows->children[c->shard_column], c->sharding.buckets, buckets);
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < rows->length && rc == UPW_OK; i++)
        if (!bit_get(res->scope.words, buckets[i]))
            rc = FAIL(
                err, UPW_INVALID,
                "column '%s': a row belongs to bucket %u, which is outside this handle's scope",
                catalog_column(c, (size_t)c->shard_column)->name, buckets[i]);
    mem_free(buckets);
    return rc;
}

/* ---- Base rows outside the scope ----
 *
 * A fragment's "buckets" sidecar is the bucket_set of its rows. With it, a fragment that lies
 * wholly inside or outside the scope is not read. */

static upw_status load_buckets(const view *v, const sidecar_name *name, bucket_set *out,
                               bool *known, upw_error *err) {
    blob *stored = NULL;
    upw_status rc;
    CHECK(sidecar_open(v->segment->store, name, sizeof *out, &stored, err));
    CHECK(blob_need_all(stored, err));
    if ((*known = stored->bytes.size == SIDECAR_HEADER_BYTES + sizeof *out))
        memcpy(out, stored->bytes.data + SIDECAR_HEADER_BYTES, sizeof *out);
done:
    blob_unref(stored);
    return sidecar_is_lost(rc) ? UPW_OK : rc;
}

static upw_status hash_rows(const resources *res, const catalog *c, column *stored, view *v,
                            bucket_set *held, upw_error *err) {
    for (uint32_t row = 0; row < v->rows;) {
        uint16_t buckets[STEP_ROWS];
        array *values;
        TRY(interrupt_check(err));
        TRY(column_read(stored, row, MIN(v->rows - row, STEP_ROWS), &values, err));
        sharding_buckets(values, c->sharding.buckets, buckets);
        size_t count = values->length;
        array_unref(values);
        for (size_t i = 0; i < count; i++, row++) {
            bit_set(held->words, buckets[i]);
            if (bit_get(res->scope.words, buckets[i])) continue;
            if (!v->outside) TRY(row_set_edit(&v->outside, v->rows, err));
            row_set_add(v->outside, row);
        }
    }
    return UPW_OK;
}

upw_status scope_mark_outside(const resources *res, const catalog *c, view *v, upw_error *err) {
    column *stored;
    TRY(view_column(v, (size_t)c->shard_column, &stored, err));
    sidecar_name name;
    bucket_set held = {0};
    bool named = segment_sidecar(v->segment, "buckets", stored->field, c->sharding.buckets, &name);
    bool known = false, inside = false, outside = false;
    if (named) TRY(load_buckets(v, &name, &held, &known, err));
    for (size_t w = 0; w < COUNT_OF(held.words); w++) {
        inside |= (held.words[w] & res->scope.words[w]) != 0;
        outside |= (held.words[w] & ~res->scope.words[w]) != 0;
    }
    if (inside == outside) {
        TRY(hash_rows(res, c, stored, v, &held, err));
        if (named && !known && v->segment->may_write &&
            sidecar_write(res->store, &name, slice_of(&held, sizeof held), 0, NULL) != UPW_OK)
            log_message(res, UPW_LOG_INFO, "%s could not be stored", name.path.text);
    } else if (outside) {
        TRY(row_set_complement(NULL, v->rows, &v->outside, err));
    }
    return UPW_OK;
}
