/* A bucket comes from 32-bit Murmur3 with seed 0, over:
 *
 *   bool, integers and times of up to 32 bits   the value widened to 4 bytes
 *   the same of 64 bits                         its 8 bytes
 *   floats                                      their bits, with one zero and one NaN
 *   strings                                     their bytes; each of the last 1 to 3 is widened
 *                                               with its sign and mixed in as a whole block
 *
 * A shard's id is the version 5 UUID of "unsharded", "bucket-N" or "identity-" and the value. */
#include "lance/sharding.h"

#include <math.h>
#include <stdio.h>
#include <uuid/uuid.h>

static bool can_bucket(type_id t) {
    return t == TYPE_BOOL || type_is_integer(t) || type_is_string(t) || t == TYPE_FLOAT32 ||
           t == TYPE_FLOAT64 || (type_is_temporal(t) && t != TYPE_DATE64 && t != TYPE_DURATION);
}

const char *sharding_identity_type(type_id type) {
    static const char *const names[] = {[TYPE_BOOL] = "boolean",
                                        [TYPE_INT8] = "int8",
                                        [TYPE_INT16] = "int16",
                                        [TYPE_INT32] = "int32",
                                        [TYPE_INT64] = "int64",
                                        [TYPE_UINT8] = "uint8",
                                        [TYPE_UINT16] = "uint16",
                                        [TYPE_UINT32] = "uint32",
                                        [TYPE_UINT64] = "uint64",
                                        [TYPE_STRING] = "utf8",
                                        [TYPE_LARGE_STRING] = "large_utf8"};
    return type < COUNT_OF(names) ? names[type] : NULL;
}

upw_status sharding_check(const sharding *spec, const field *root, upw_error *err) {
    if (spec->kind == SHARDING_UNSHARDED) return UPW_OK;
    if (spec->kind == SHARDING_OTHER)
        return FAIL(err, UPW_UNSUPPORTED,
                    "the table is sharded by %s, and only bucket, identity and unsharded are "
                    "supported",
                    spec->description ? spec->description : "an unknown scheme");
    bool bucket = spec->kind == SHARDING_BUCKET;
    if (bucket && (spec->buckets < 1 || spec->buckets > MAX_BUCKETS))
        return FAIL(err, UPW_INVALID, "num_buckets must be from 1 to %d, not %u", MAX_BUCKETS,
                    spec->buckets);
    ptrdiff_t position = field_child_with_id(root, spec->field_id);
    if (position < 0)
        return FAIL(err, UPW_INVALID, "the sharding column, field %d, is not a top-level column",
                    spec->field_id);
    const field *f = &root->children[position];
    bool fits = bucket ? can_bucket(f->type) : sharding_identity_type(f->type) != NULL;
    if (fits && f->dictionary_index == TYPE_NULL) return UPW_OK;
    return FAIL(err, UPW_INVALID, "column \"%s\" is %s, but %s", f->name, field_type_name(f).text,
                bucket ? "bucket sharding takes bool, an integer, float32, float64, date32, a "
                         "time, a timestamp or a string"
                       : "identity sharding takes bool, an integer or a string");
}

static inline uint32_t rotate(uint32_t x, unsigned by) {
    return x << by | x >> (32 - by);
}

static inline uint32_t absorb(uint32_t state, uint32_t block) {
    return rotate(state ^ rotate(block * 0xcc9e2d51u, 15) * 0x1b873593u, 13) * 5 + 0xe6546b64u;
}

static inline uint32_t finish(uint32_t state, size_t size) {
    state ^= (uint32_t)size;
    state = (state ^ state >> 16) * 0x85ebca6bu;
    state = (state ^ state >> 13) * 0xc2b2ae35u;
    return state ^ state >> 16;
}

static inline uint32_t murmur_u32(uint32_t value) {
    return finish(absorb(0, value), 4);
}

static inline uint32_t murmur_u64(uint64_t value) {
    return finish(absorb(absorb(0, (uint32_t)value), value >> 32), 8);
}

static uint32_t murmur_text(slice text) {
    uint32_t state = 0;
    size_t at = 0;
    for (; at + 4 <= text.size; at += 4) state = absorb(state, load_u32(text.data + at));
    for (; at < text.size; at++) state = absorb(state, (text.data[at] ^ 0x80u) - 0x80u);
    return finish(state, text.size);
}

static inline uint32_t murmur_row(const array *a, size_t i) {
    const uint8_t *values = a->values;
    switch (a->type) {
    case TYPE_BOOL: return murmur_u32(bit_get(values, i));
    case TYPE_INT8: return murmur_u32((values[i] ^ 0x80u) - 0x80u);
    case TYPE_UINT8: return murmur_u32(values[i]);
    case TYPE_INT16: return murmur_u32((load_u16(values + i * 2) ^ 0x8000u) - 0x8000u);
    case TYPE_UINT16: return murmur_u32(load_u16(values + i * 2));
    case TYPE_FLOAT32: {
        float x = ((const float *)a->values)[i];
        return murmur_u32(x == 0 ? 0 : isnan(x) ? 0x7fc00000u : load_u32(&x));
    }
    case TYPE_FLOAT64: {
        double x = ((const double *)a->values)[i];
        return murmur_u64(x == 0 ? 0 : isnan(x) ? UINT64_C(0x7ff8) << 48 : load_u64(&x));
    }
    case TYPE_STRING:
    case TYPE_LARGE_STRING: return murmur_text(array_value(a, i));
    default:
        return a->width == 4 ? murmur_u32(load_u32(values + i * 4))
                             : murmur_u64(load_u64(values + i * 8));
    }
}

void sharding_buckets(const array *column, uint32_t buckets, uint16_t *out) {
    ASSERT(can_bucket(column->type) && buckets >= 1 && buckets <= MAX_BUCKETS);
    for (size_t i = 0; i < column->length; i++)
        out[i] = array_is_null(column, i) ? 0 : (murmur_row(column, i) & INT32_MAX) % buckets;
}

static lance_uuid shard_id_named(slice name) {
    lance_uuid id;
    uuid_generate_sha1(id.bytes, (const uint8_t *)"LSMWRITE_SHARD01", (const char *)name.data,
                       name.size);
    return id;
}

lance_uuid shard_id_unsharded(void) {
    return shard_id_named(slice_of_text("unsharded"));
}

lance_uuid shard_id_of_bucket(uint32_t bucket) {
    char name[24];
    snprintf(name, sizeof name, "bucket-%u", bucket);
    return shard_id_named(slice_of_text(name));
}

upw_status shard_id_of_value(const array *column, size_t row, lance_uuid *out, upw_error *err) {
    ASSERT(sharding_identity_type(column->type));
    if (array_is_null(column, row))
        return FAIL(err, UPW_INVALID, "row %zu: an identity sharding column cannot be null", row);
    bool is_bool = column->type == TYPE_BOOL;
    uint8_t truth = is_bool && bit_get(column->values, row);
    slice value = is_bool ? slice_of(&truth, 1) : array_value(column, row);
    bytes name = {0};
    upw_status rc;
    CHECK(bytes_format(&name, err, "identity-"));
    CHECK(bytes_append(&name, value.data, value.size, err));
    *out = shard_id_named(bytes_slice(&name));
done:
    bytes_free(&name);
    return rc;
}
