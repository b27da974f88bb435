#include "store/blob.h"

#include <inttypes.h>

#include "base/bits.h"
#include "base/hash.h"
#include "base/interrupt.h"
#include "base/sort.h"
#include "store/cache_trust.h"

enum { SUM_BYTES = 8 };

typedef struct checked_blob {
    blob base;
    blob *inner;
    uint64_t sums_offset;
    char *name;
    _Atomic uint64_t verified[];
} checked_blob;

static upw_status verify_blocks(blob *self, uint64_t first, uint64_t end, upw_error *err);

static bool is_ready(const blob *b, uint64_t block) {
    return atomic_load_explicit(&b->ready[block / 64], memory_order_acquire) >> block % 64 & 1;
}

static uint64_t blocks_in(uint64_t size) {
    return (size + BLOB_BLOCK_BYTES - 1) >> BLOB_BLOCK_SHIFT;
}

/* The first block from `block` on that is not ready, or at least `end` if all before that are. */
static uint64_t first_missing(const blob *b, uint64_t block, uint64_t end) {
    for (; block < end; block = (block | 63) + 1) {
        uint64_t missing =
            ~atomic_load_explicit(&b->ready[block / 64], memory_order_acquire) >> block % 64;
        if (missing) return block + (uint64_t)__builtin_ctzll(missing);
    }
    return block;
}

bool blob_has(const blob *b, uint64_t offset, uint64_t size) {
    if (!range_fits(offset, size, b->bytes.size)) return false;
    uint64_t end = blocks_in(offset + size);
    return !b->ready || size == 0 || first_missing(b, offset >> BLOB_BLOCK_SHIFT, end) >= end;
}

static const checked_blob *as_checked(const blob *b) {
    return b->prepare == verify_blocks ? (const checked_blob *)b : NULL;
}

/* What a checked blob reads to verify a range: its whole blocks, and their sums. */
static void find_sources(const checked_blob *b, uint64_t offset, uint64_t size, blob_range out[2]) {
    uint64_t first = offset >> BLOB_BLOCK_SHIFT, end = blocks_in(offset + size);
    uint64_t start = first << BLOB_BLOCK_SHIFT;
    out[0] =
        (blob_range){b->inner, start, MIN(end << BLOB_BLOCK_SHIFT, b->base.bytes.size) - start};
    out[1] = (blob_range){b->inner, b->sums_offset + first * SUM_BYTES, (end - first) * SUM_BYTES};
}

bool blob_is_cached(const blob *b, uint64_t offset, uint64_t size) {
    if (!range_fits(offset, size, b->bytes.size)) return false;
    if (!b->is_remote || size == 0) return true;
    if (!as_checked(b)) return b->remote->is_cached(b, offset, size);
    blob_range sources[2];
    find_sources(as_checked(b), offset, size, sources);
    return blob_is_cached(sources[0].blob, sources[0].offset, sources[0].size);
}

/* ---- Making ranges ready ---- */

/* Lists the ranges of remote objects that this one lacks. */
static upw_status add_remote(blob_ranges *list, blob_range r, upw_error *err) {
    if (!r.blob->is_remote || !range_fits(r.offset, r.size, r.blob->bytes.size) ||
        blob_has(r.blob, r.offset, r.size))
        return UPW_OK;
    if (!as_checked(r.blob)) return VEC_PUSH(*list, r, err);
    blob_range sources[2];
    find_sources(as_checked(r.blob), r.offset, r.size, sources);
    TRY(add_remote(list, sources[0], err));
    return add_remote(list, sources[1], err);
}

static int compare_ranges(const void *a, const void *b) {
    const blob_range *x = a, *y = b;
    if (x->blob != y->blob) return (uintptr_t)x->blob < (uintptr_t)y->blob ? -1 : 1;
    return (x->offset > y->offset) - (x->offset < y->offset);
}

/* A blob that has expired fails when its blocks are prepared, which tells whose fault it is. */
static upw_status fetch_together(const blob_range *ranges, size_t count, bool may_scan,
                                 upw_error *err) {
    upw_status rc = UPW_OK;
    blob_ranges wanted = {0};
    for (size_t i = 0; i < count; i++) CHECK(add_remote(&wanted, ranges[i], err));
    if (!wanted.count) goto done;
    CHECK(sort_interruptibly(wanted.at, wanted.count, sizeof *wanted.at, compare_ranges, err));
    rc = wanted.at->blob->remote->fetch(wanted.at, wanted.count, may_scan, err);
done:
    mem_free(wanted.at);
    return rc;
}

static upw_status prepare_range(blob *b, uint64_t offset, uint64_t size, upw_error *err) {
    if (!range_fits(offset, size, b->bytes.size))
        return FAIL(err, UPW_CORRUPT,
                    "%" PRIu64 " bytes at offset %" PRIu64 " lie outside a file of %zu bytes", size,
                    offset, b->bytes.size);
    if (!b->ready || size == 0) return UPW_OK;
    uint64_t block = offset >> BLOB_BLOCK_SHIFT, end = blocks_in(offset + size);
    for (uint64_t first; (first = first_missing(b, block, end)) < end;) {
        for (block = first + 1; block < end && !is_ready(b, block);) block++;
        TRY(b->prepare(b, first, block, err));
    }
    return UPW_OK;
}

upw_status blob_need_slow(blob *b, uint64_t offset, uint64_t size, upw_error *err) {
    if (b->is_remote) TRY(fetch_together(&(blob_range){b, offset, size}, 1, true, err));
    return prepare_range(b, offset, size, err);
}

upw_status blobs_need(const blob_range *ranges, size_t count, upw_error *err) {
    TRY(fetch_together(ranges, count, false, err));
    for (size_t i = 0; i < count; i++)
        TRY(prepare_range(ranges[i].blob, ranges[i].offset, ranges[i].size, err));
    return UPW_OK;
}

upw_status blob_need_all(blob *b, upw_error *err) {
    enum { STEP_BYTES = 64 << 20 };
    for (size_t at = 0; at < b->bytes.size && !b->is_whole; at += STEP_BYTES) {
        if (at) TRY(interrupt_check(err));
        TRY(blobs_need(&(blob_range){b, at, MIN(STEP_BYTES, b->bytes.size - at)}, 1, err));
    }
    b->is_whole = true;
    return UPW_OK;
}

/* ---- Kinds of blob ---- */

typedef struct buffer_blob {
    blob base;
    buffer *owner;
} buffer_blob;

static void destroy_buffer_blob(buffer *self) {
    buffer_unref(((buffer_blob *)self)->owner);
    mem_free(self);
}

upw_status blob_from_buffer(buffer *from, blob **out, upw_error *err) {
    buffer_blob *b;
    TRY(NEW(b, 1, err));
    b->base.bytes =
        (buffer){.data = from->data, .size = from->size, .destroy = destroy_buffer_blob};
    refs_init(&b->base.bytes.refs);
    b->owner = buffer_ref(from);
    *out = &b->base;
    return UPW_OK;
}

/* Adding the number catches a block that landed in the wrong place together with its sum. */
static uint64_t sum_block(const uint8_t *data, size_t size, uint64_t number) {
    return hash_bytes(data, size, 0) + number;
}

static upw_status append_sum(block_sums *s, const uint8_t *data, size_t size, upw_error *err) {
    uint64_t sum = sum_block(data, size, s->sums.size / sizeof sum);
    return bytes_append(&s->sums, &sum, sizeof sum, err);
}

upw_status block_sums_add(block_sums *s, slice data, upw_error *err) {
    while (data.size) {
        size_t taken = MIN(data.size, BLOB_BLOCK_BYTES - s->partial_size);
        if (taken == BLOB_BLOCK_BYTES) {
            TRY(append_sum(s, data.data, taken, err));
        } else {
            memcpy(s->partial + s->partial_size, data.data, taken);
            s->partial_size += taken;
            if (s->partial_size == BLOB_BLOCK_BYTES) TRY(block_sums_finish(s, err));
        }
        data = slice_of(data.data + taken, data.size - taken);
    }
    return UPW_OK;
}

upw_status block_sums_finish(block_sums *s, upw_error *err) {
    if (s->partial_size) TRY(append_sum(s, s->partial, s->partial_size, err));
    s->partial_size = 0;
    return UPW_OK;
}

void block_sums_free(block_sums *s) {
    bytes_free(&s->sums);
    s->partial_size = 0;
}

static void mark_verified(checked_blob *b, uint64_t block) {
    atomic_fetch_or_explicit(&b->verified[block / 64], UINT64_C(1) << block % 64,
                             memory_order_release);
}

static upw_status compare_sums(checked_blob *b, uint64_t first, uint64_t end, upw_error *err) {
    uint64_t size = b->base.bytes.size, start = first << BLOB_BLOCK_SHIFT;
    blob_range sources[2];
    find_sources(b, start, MIN(end << BLOB_BLOCK_SHIFT, size) - start, sources);
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        TRY(prepare_range(b->inner, sources[i].offset, sources[i].size, err));
    const uint8_t *data = b->base.bytes.data;
    for (uint64_t block = first; block < end; block++, start += BLOB_BLOCK_BYTES) {
        if (sum_block(data + start, MIN(BLOB_BLOCK_BYTES, size - start), block) !=
            load_u64(data + b->sums_offset + block * SUM_BYTES))
            return FAIL(err, UPW_CORRUPT, "%s: the block at offset %" PRIu64 " fails its checksum",
                        b->name, start);
        mark_verified(b, block);
    }
    return UPW_OK;
}

static upw_status verify_blocks(blob *self, uint64_t first, uint64_t end, upw_error *err) {
    upw_status rc = compare_sums((checked_blob *)self, first, end, err);
    if (rc == UPW_CORRUPT || rc == UPW_EXPIRED) self->fault = rc;
    if (rc == UPW_CORRUPT) blob_evict(((checked_blob *)self)->inner);
    return rc;
}

void blob_vouch(blob *checked, uint64_t size) {
    ASSERT(as_checked(checked) && size <= checked->bytes.size);
    uint64_t end = size == checked->bytes.size ? blocks_in(size) : size >> BLOB_BLOCK_SHIFT;
    for (uint64_t block = 0; block < end; block++) mark_verified((checked_blob *)checked, block);
}

static void destroy_checked_blob(buffer *self) {
    checked_blob *b = (checked_blob *)self;
    blob_unref(b->inner);
    mem_free(b->name);
    mem_free(b);
}

upw_status blob_checked(blob *inner, uint64_t size, uint64_t sums_offset, const char *name,
                        blob **out, upw_error *err) {
    uint64_t blocks = blocks_in(size);
    if (size > inner->bytes.size || !range_fits(sums_offset, blocks * SUM_BYTES, inner->bytes.size))
        return FAIL(err, UPW_CORRUPT, "%s: its checksums lie outside the file", name);
    checked_blob *b = mem_zalloc(1, sizeof *b + bit_words(blocks) * sizeof(uint64_t));
    if (!b || !(b->name = mem_strdup(name))) {
        mem_free(b);
        return FAIL_MEMORY(err);
    }
    b->base.bytes =
        (buffer){.data = inner->bytes.data, .size = size, .destroy = destroy_checked_blob};
    refs_init(&b->base.bytes.refs);
    b->base.ready = b->verified;
    b->base.prepare = verify_blocks;
    b->base.mapping = inner->mapping;
    b->base.is_remote = inner->is_remote;
    b->inner = blob_ref(inner);
    b->sums_offset = sums_offset;
    *out = &b->base;
    return UPW_OK;
}
