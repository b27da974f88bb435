#include "support/poisoned_blob.h"

#include <sanitizer/asan_interface.h>

#include "base/bits.h"
#include "support/check.h"

enum { NONSENSE = 0xa5 };

typedef struct poisoned_blob {
    blob base;
    uint8_t *contents;
    blob_traffic *traffic;
    _Atomic uint64_t ready[];
} poisoned_blob;

static upw_status reveal_blocks(blob *self, uint64_t first, uint64_t end, upw_error *err) {
    (void)err;
    poisoned_blob *b = (poisoned_blob *)self;
    size_t start = first * BLOB_BLOCK_BYTES;
    size_t size = MIN(end * BLOB_BLOCK_BYTES, self->bytes.size) - start;
    ASAN_UNPOISON_MEMORY_REGION(self->bytes.data + start, size);
    memcpy(self->bytes.data + start, b->contents + start, size);
    for (uint64_t block = first; block < end; block++)
        b->ready[block / 64] |= UINT64_C(1) << block % 64;
    b->traffic->bytes += size;
    return UPW_OK;
}

static upw_status count_trip(const blob_range *ranges, size_t count, bool may_scan,
                             upw_error *err) {
    (void)count, (void)may_scan;
    blob_traffic *traffic = ((poisoned_blob *)ranges->blob)->traffic;
    traffic->round_trips++;
    return traffic->failure ? FAIL(err, traffic->failure, "the fetch failed") : UPW_OK;
}

static void destroy(buffer *self) {
    poisoned_blob *b = (poisoned_blob *)self;
    ASAN_UNPOISON_MEMORY_REGION(self->data, self->size);
    mem_free(self->data);
    mem_free(b->contents);
    mem_free(b);
}

blob *poisoned_blob_new(slice contents, size_t offset, blob_traffic *traffic) {
    static const remote_blob_ops remote = {count_trip, blob_has};
    size_t size = offset + contents.size, words = bit_words(size / BLOB_BLOCK_BYTES + 1);
    poisoned_blob *b = mem_zalloc(1, sizeof *b + words * sizeof *b->ready);
    uint8_t *shown = mem_alloc(size, 1);
    ASSERT(b && shown && (b->contents = mem_zalloc(size, 1)));
    memcpy(b->contents + offset, contents.data, contents.size);
    memset(shown, NONSENSE, size);
    ASAN_POISON_MEMORY_REGION(shown, size);
    b->base = (blob){{.data = shown, .size = size, .destroy = destroy},
                     b->ready,
                     reveal_blocks,
                     .is_remote = true,
                     .remote = &remote};
    refs_init(&b->base.bytes.refs);
    b->traffic = traffic;
    return &b->base;
}
