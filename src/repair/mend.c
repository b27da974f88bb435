/* Undoing a flipped bit: each is tried in turn until the checksum holds. There are at most 2^25
 * tries against 64 bits, so a wrong one passes about once in 2^39 damaged files.
 *
 * Each function here gives UPW_OK if the bytes are intact now, and UPW_CORRUPT if they are not. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/interrupt.h"
#include "lance/publish.h"
#include "repair/run.h"
#include "repair/verify.h"

/* The work grows with the square of the bytes under one checksum. */
enum { MAX_SPAN_BYTES = 32 << 10, MAX_ENTRY_BYTES = 4 << 20, MAX_BLOCKS = 256 };

typedef struct mender {
    buffer *file; /* A copy of our own. */
    upw_status (*check)(const struct mender *m);
    slice span;
    uint64_t wanted, seed;
} mender;

static upw_status intact_if(bool holds) {
    return holds ? UPW_OK : UPW_CORRUPT;
}

static upw_status try_bits(const mender *m, size_t start, size_t size) {
    uint8_t *at = m->file->data + start;
    for (size_t bit = 0; bit < size * 8; bit++) {
        if (bit % 1024 == 0) TRY(interrupt_check(NULL));
        at[bit / 8] ^= (uint8_t)(1u << bit % 8);
        upw_status rc = m->check(m);
        if (rc == UPW_OK || rc == UPW_NO_MEMORY) return rc;
        at[bit / 8] ^= (uint8_t)(1u << bit % 8);
    }
    return UPW_CORRUPT;
}

static upw_status check_span(const mender *m) {
    return intact_if(hash_bytes(m->span.data, m->span.size, m->seed) == m->wanted);
}

/* For a span whose hash, plus `offset`, is stored at `sum_at`. The bit may be in either. */
static upw_status mend_span(buffer *file, size_t start, size_t size, size_t sum_at, uint64_t seed,
                            uint64_t offset) {
    uint64_t stored = load_u64(file->data + sum_at);
    mender m = {file, check_span, slice_of(file->data + start, size), stored - offset, seed};
    uint64_t found = hash_bytes(m.span.data, size, seed) + offset;
    if (__builtin_popcountll(found ^ stored) != 1) return try_bits(&m, start, size);
    store_u64(file->data + sum_at, found);
    return UPW_OK;
}

/* ---- Manifests and deletion files ---- */

static upw_status check_seal(slice file, size_t position) {
    slice message = slice_of(file.data + position, file.size - position);
    unsigned marks;
    return intact_if(seal_open(file, &message, &marks, NULL) == UPW_OK && marks);
}

static upw_status check_shard_manifest(const mender *m) {
    return check_seal(buffer_slice(m->file), 0);
}

static upw_status check_manifest(const mender *m) {
    enum { FOOTER = 16, SECTION_SIZE = 4 };
    slice file = buffer_slice(m->file);
    if (file.size < FOOTER) return UPW_CORRUPT;
    uint64_t position = load_u64(file.data + file.size - FOOTER);
    TRY(intact_if(range_fits(position, SECTION_SIZE, file.size)));
    return check_seal(file, position + SECTION_SIZE);
}

static upw_status mend_whole(buffer *file, upw_status (*check)(const mender *)) {
    TRY(intact_if(file->size <= MAX_SPAN_BYTES));
    return try_bits(&(mender){file, check}, 0, file->size);
}

static upw_status mend_deletions(buffer *file, const char *path) {
    const char *id = strrchr(path, '-');
    size_t size = file->size - sizeof(uint64_t);
    if (!id || file->size <= sizeof(uint64_t) || size > MAX_SPAN_BYTES) return UPW_CORRUPT;
    return mend_span(file, 0, size, size, strtoull(id + 1, NULL, 10), 0);
}

/* ---- WAL entries, whose trailer wal/entry.h describes ---- */

enum { TRAILER_BYTES = 24, CHECKSUM_AT = 8, SUM_BLOCK = 4096 };

static upw_status check_entry(const mender *m) {
    wal_entry entry = {0};
    upw_status rc = wal_decode(m->file, 0, &entry, NULL);
    if (rc != UPW_NO_MEMORY) rc = intact_if(rc == UPW_OK && !entry.foreign);
    wal_entry_free(&entry);
    return rc;
}

static uint64_t unhash_u64(uint64_t x) {
    x = (x ^ x >> 31 ^ x >> 62) * UINT64_C(0x319642b2d24d8ec3);
    x = (x ^ x >> 27 ^ x >> 54) * UINT64_C(0x96de1b173f119089);
    return x ^ x >> 30 ^ x >> 60;
}

static slice entry_block(const buffer *file, size_t block) {
    size_t start = block * SUM_BLOCK;
    return slice_of(file->data + start, MIN(SUM_BLOCK, file->size - TRAILER_BYTES - start));
}

static uint64_t entry_block_hash(const buffer *file, size_t block) {
    slice content = entry_block(file, block);
    return hash_bytes(content.data, content.size, 0);
}

/* The checksum is a chain of the blocks' hashes, and each link can be undone. Going forwards to a
 * block and backwards to it gives the hash that it needs if all the others are intact. */
static upw_status mend_entry(buffer *file) {
    TRY(intact_if(file->size > TRAILER_BYTES && file->size <= MAX_ENTRY_BYTES));
    size_t body = file->size - TRAILER_BYTES, blocks = body / SUM_BLOCK + 1;
    upw_status rc = try_bits(&(mender){file, check_entry}, body, TRAILER_BYTES);
    uint64_t before[MAX_ENTRY_BYTES / SUM_BLOCK + 1] = {load_u64(file->data + body)};
    for (size_t i = 1; i < blocks; i++)
        before[i] = hash_u64(before[i - 1] + entry_block_hash(file, i - 1));
    uint64_t after = load_u64(file->data + body + CHECKSUM_AT);
    for (size_t i = blocks; i-- > 0 && rc == UPW_CORRUPT;) {
        mender m = {file, check_span, entry_block(file, i), unhash_u64(after) - before[i]};
        after = unhash_u64(after) - entry_block_hash(file, i);
        rc = try_bits(&m, i * SUM_BLOCK, m.span.size);
    }
    return rc;
}

/* ---- Data files ---- */

static upw_status check_tail(const mender *m) {
    uint64_t covered;
    return data_file_sealed_bytes(m->file, &covered, NULL);
}

static upw_status mend_data(buffer *file) {
    mender m = {file, check_tail};
    upw_status rc = check_tail(&m);
    size_t tail = MIN(file->size, MAX_SPAN_BYTES), flipped = rc != UPW_OK;
    if (flipped && rc != UPW_NO_MEMORY) rc = try_bits(&m, file->size - tail, tail);
    TRY(rc);
    uint64_t covered;
    TRY(data_file_sealed_bytes(file, &covered, NULL));
    for (uint64_t start = 0, block = 0; start < covered; start += BLOB_BLOCK_BYTES, block++) {
        if (block % 1024 == 0) TRY(interrupt_check(NULL));
        size_t size = MIN(BLOB_BLOCK_BYTES, covered - start), sum_at = covered + block * 8;
        if (hash_bytes(file->data + start, size, 0) + block == load_u64(file->data + sum_at))
            continue;
        TRY(intact_if(++flipped <= MAX_BLOCKS));
        TRY(mend_span(file, start, size, sum_at, 0, block));
    }
    return intact_if(flipped > 0); /* Else its fault is of another kind. */
}

static upw_status mend_by_name(buffer *file, const char *path) {
    const char *extension = strrchr(path, '.');
    if (!extension) return UPW_CORRUPT;
    if (strcmp(extension, ".lance") == 0) return mend_data(file);
    if (strcmp(extension, ".arrow") == 0) return mend_entry(file);
    if (strcmp(extension, ".bin") == 0) return mend_deletions(file, path);
    if (strcmp(extension, ".binpb") == 0) return mend_whole(file, check_shard_manifest);
    if (strcmp(extension, ".manifest") == 0) return mend_whole(file, check_manifest);
    return UPW_CORRUPT;
}

upw_status mend_bits(repair_run *r, finding *f, upw_error *err) {
    buffer *stored, *file;
    upw_status rc = store_get(r->store, f->path.text, &stored, err);
    if (rc != UPW_OK) return is_damage(rc) ? UPW_OK : rc;
    if ((rc = interrupt_check(err)) == UPW_OK) rc = buffer_copy(buffer_slice(stored), &file, err);
    buffer_unref(stored);
    TRY(rc);
    slice whole = buffer_slice(file);
    upw_status outcome = mend_by_name(file, f->path.text);
    if (outcome == UPW_NO_MEMORY) CHECK(FAIL_MEMORY(err));
    if (outcome == UPW_CANCELLED) CHECK(FAIL(err, outcome, "the repair was interrupted"));
    if (outcome != UPW_OK) goto done;
    CHECK(store_put(r->store, f->path.text, &whole, 1, PUT_SYNC, err));
    rc = finding_close(r, f, "restored", err, "Its checksum showed which bit had flipped.");
done:
    buffer_unref(file);
    return rc;
}
