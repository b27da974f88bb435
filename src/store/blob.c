#include "store/blob.h"

#include <inttypes.h>

#include "base/bits.h"
#include "base/hash.h"
#include "base/interrupt.h"

static bool is_ready(const blob *b, uint64_t block) {
    return atomic_load_explicit(&b->ready[block / 64], memory_order_acquire) >> block % 64 & 1;
}

upw_status blob_need_slow(blob *b, uint64_t offset, uint64_t size, upw_error *err) {
    if (!range_fits(offset, size, b->bytes.size))
        return FAIL(err, UPW_CORRUPT,
                    "%" PRIu64 " bytes at offset %" PRIu64 " lie outside a file of %zu bytes", size,
                    offset, b->bytes.size);
    if (!b->ready || size == 0) return UPW_OK;
    uint64_t block = offset >> BLOB_BLOCK_SHIFT,
             end = ((offset + size - 1) >> BLOB_BLOCK_SHIFT) + 1;
    while (block < end) {
        uint64_t missing =
            ~atomic_load_explicit(&b->ready[block / 64], memory_order_acquire) >> block % 64;
        if (!missing) {
            block = (block | 63) + 1;
            continue;
        }
        uint64_t first = block + (uint64_t)__builtin_ctzll(missing);
        if (first >= end) break;
        for (block = first + 1; block < end && !is_ready(b, block);) block++;
        TRY(b->prepare(b, first, block, err));
    }
    return UPW_OK;
}

upw_status blob_need_all(blob *b, upw_error *err) {
    enum { STEP_BYTES = 32 << 20 };
    for (size_t at = 0; at < b->bytes.size; at += STEP_BYTES) {
        if (at) TRY(interrupt_check(err));
        TRY(blob_need(b, at, MIN(STEP_BYTES, b->bytes.size - at), err));
    }
    return UPW_OK;
}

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

typedef struct checked_blob {
    blob base;
    blob *inner;
    uint64_t sums_offset;
    char *name;
    _Atomic uint64_t verified[];
} checked_blob;

static upw_status verify_blocks(blob *self, uint64_t first, uint64_t end, upw_error *err) {
    checked_blob *b = (checked_blob *)self;
    uint64_t size = self->bytes.size, start = first << BLOB_BLOCK_SHIFT;
    TRY(blob_need(b->inner, start, MIN(end << BLOB_BLOCK_SHIFT, size) - start, err));
    TRY(blob_need(b->inner, b->sums_offset + first * 8, (end - first) * 8, err));
    const uint8_t *data = self->bytes.data;
    for (uint64_t block = first; block < end; block++, start += BLOB_BLOCK_BYTES) {
        if (sum_block(data + start, MIN(BLOB_BLOCK_BYTES, size - start), block) !=
            load_u64(data + b->sums_offset + block * 8))
            return FAIL(err, UPW_CORRUPT, "%s: the block at offset %" PRIu64 " fails its checksum",
                        b->name, start);
        atomic_fetch_or_explicit(&b->verified[block / 64], UINT64_C(1) << block % 64,
                                 memory_order_release);
    }
    return UPW_OK;
}

static void destroy_checked_blob(buffer *self) {
    checked_blob *b = (checked_blob *)self;
    blob_unref(b->inner);
    mem_free(b->name);
    mem_free(b);
}

upw_status blob_checked(blob *inner, uint64_t size, uint64_t sums_offset, const char *name,
                        blob **out, upw_error *err) {
    uint64_t blocks = (size + BLOB_BLOCK_BYTES - 1) >> BLOB_BLOCK_SHIFT;
    if (size > inner->bytes.size || !range_fits(sums_offset, blocks * 8, inner->bytes.size))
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
    b->inner = blob_ref(inner);
    b->sums_offset = sums_offset;
    *out = &b->base;
    return UPW_OK;
}
