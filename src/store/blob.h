/* A stored object, addressable in memory.
 *
 * The whole object has addresses from the start, but a range may be read only after blob_need has
 * succeeded for it. That is where a checksum is verified, or a remote block fetched, once per
 * block; afterwards it costs a bit test. Opening is therefore O(1) in the object's size.
 *
 * Each blob_need of a remote blob may be a round trip. So a reader that knows several ranges, even
 * of different objects, first asks for them together with blobs_need. */
#ifndef UPW_STORE_BLOB_H
#define UPW_STORE_BLOB_H

#include "store/mapping.h"

enum { BLOB_BLOCK_SHIFT = 12, BLOB_BLOCK_BYTES = 1 << BLOB_BLOCK_SHIFT };

typedef struct blob_range {
    struct blob *blob;
    uint64_t offset, size;
} blob_range;
typedef VEC(blob_range) blob_ranges;

/* What a remote store's blobs can do besides `prepare`. */
typedef struct remote_blob_ops {
    /* Fetches ranges of its blobs together, but for those that another thread is fetching. The
     * ranges are in order of blob and offset. With `may_scan` they may be a step of a scan. */
    upw_status (*fetch)(const blob_range *ranges, size_t count, bool may_scan, upw_error *err);
    bool (*is_cached)(const struct blob *b, uint64_t offset, uint64_t size);
} remote_blob_ops;

typedef struct blob {
    buffer bytes; /* First, so that an array can hold the blob as the owner of its memory. */
    /* One bit per block, set with release order once it may be read. NULL: all may be. */
    _Atomic uint64_t *ready;
    /* Makes the blocks [first, end) ready. Thread-safe. */
    upw_status (*prepare)(struct blob *self, uint64_t first, uint64_t end, upw_error *err);
    mapping *mapping; /* That the bytes lie in, or NULL. */
    bool is_remote;   /* Some of its blocks may take a request. */
    const remote_blob_ops *remote;
    /* Of a checked blob: UPW_CORRUPT or UPW_EXPIRED once a block has failed so, for good. */
    _Atomic(upw_status) fault;
    _Atomic uint64_t misses; /* Ranges that lookups have found missing (index/missing.h). */
    atomic_bool is_whole;    /* blob_need_all has succeeded. */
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

/* Whether the range is within the object, and may be read already. */
bool blob_has(const blob *b, uint64_t offset, uint64_t size);
/* Whether the range is on this machine, if not yet verified, so that it takes no request. */
bool blob_is_cached(const blob *b, uint64_t offset, uint64_t size);

/* blob_need for each range, in one round trip. Ranges that lie close together share a request.
 * They may overlap, and come in any order. Unlike blob_need, it never reads ahead. */
STATUS blobs_need(const blob_range *ranges, size_t count, upw_error *err);

/* Adds the range to the list, unless it may be read already. */
static inline STATUS blob_ranges_add(blob_ranges *list, blob *b, uint64_t offset, uint64_t size,
                                     upw_error *err) {
    return blob_has(b, offset, size) ? UPW_OK
                                     : VEC_PUSH(*list, ((blob_range){b, offset, size}), err);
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
/* Tells a checked blob that the caller has verified its first `size` bytes by other means. */
void blob_vouch(blob *checked, uint64_t size);

#endif
