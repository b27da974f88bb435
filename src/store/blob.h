/* A stored object, addressable in memory.
 *
 * The whole object has addresses from the start, but a range may be read only after blob_need has
 * succeeded for it. That is where a checksum is verified, or a remote block fetched, once per
 * block; afterwards it costs a bit test. Opening is therefore O(1) in the object's size. */
#ifndef UPW_STORE_BLOB_H
#define UPW_STORE_BLOB_H

#include "store/mapping.h"

enum { BLOB_BLOCK_SHIFT = 12, BLOB_BLOCK_BYTES = 1 << BLOB_BLOCK_SHIFT };

typedef struct blob {
    buffer bytes; /* First, so that an array can hold the blob as the owner of its memory. */
    /* One bit per block, set with release order once it may be read. NULL: all may be. */
    _Atomic uint64_t *ready;
    /* Makes the blocks [first, end) ready. Thread-safe. */
    upw_status (*prepare)(struct blob *self, uint64_t first, uint64_t end, upw_error *err);
    mapping *mapping; /* That the bytes lie in, or NULL. */
} blob;

STATUS blob_need_slow(blob *b, uint64_t offset, uint64_t size, upw_error *err);

/* UPW_CORRUPT if the range leaves the object or fails its checksum. */
static inline STATUS blob_need(blob *b, uint64_t offset, uint64_t size, upw_error *err) {
    if (LIKELY(range_fits(offset, size, b->bytes.size))) {
        if (!b->ready || size == 0) return UPW_OK;
        uint64_t first = offset >> BLOB_BLOCK_SHIFT, last = (offset + size - 1) >> BLOB_BLOCK_SHIFT;
        if (last - first <= 1 &&
            atomic_load_explicit(&b->ready[first / 64], memory_order_acquire) >> first % 64 &
                atomic_load_explicit(&b->ready[last / 64], memory_order_acquire) >> last % 64 & 1)
            return UPW_OK;
    }
    return blob_need_slow(b, offset, size, err);
}

/* blob_need for the whole object, which can be interrupted. */
STATUS blob_need_all(blob *b, upw_error *err);

static inline blob *blob_ref(blob *b) {
    if (b) refs_add(&b->bytes.refs);
    return b;
}

static inline void blob_unref(blob *b) {
    if (b) buffer_unref(&b->bytes);
}

/* A blob over bytes already in memory. Takes its own reference. */
STATUS blob_from_buffer(buffer *from, blob **out, upw_error *err);

/* Block checksums, gathered while a file is written front to back. Zeroed is empty. */
typedef struct block_sums {
    bytes sums; /* A u64 per block: hash_bytes of the block, seeded with 0, plus its number. */
    uint8_t partial[BLOB_BLOCK_BYTES];
    size_t partial_size;
} block_sums;

STATUS block_sums_add(block_sums *s, slice data, upw_error *err);
/* Sums the last, short block. `sums` is then complete. */
STATUS block_sums_finish(block_sums *s, upw_error *err);
void block_sums_free(block_sums *s);

/* A view of the first `size` bytes of `inner` that verifies each block against the sums stored at
 * `sums_offset` in `inner`. `name` appears in errors. Takes its own reference to `inner`. */
STATUS blob_checked(blob *inner, uint64_t size, uint64_t sums_offset, const char *name, blob **out,
                    upw_error *err);

#endif
