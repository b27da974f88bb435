/* Runs of bytes: borrowed (slice), being written (bytes), and shared (buffer). */
#ifndef UPW_BASE_BUFFER_H
#define UPW_BASE_BUFFER_H

#include <string.h>

#include "base/mem.h"
#include "base/refs.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the formats are used in place");

typedef struct slice {
    const uint8_t *data;
    size_t size;
} slice;

static inline slice slice_of(const void *data, size_t size) {
    return (slice){data, size};
}

static inline slice slice_of_text(const char *text) {
    return slice_of(text, strlen(text));
}

static inline bool slice_equal(slice a, slice b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline int slice_compare(slice a, slice b) {
    int order = a.size && b.size ? memcmp(a.data, b.data, MIN(a.size, b.size)) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* Whether [offset, offset + size) lies within `total` bytes, without overflow. */
static inline bool range_fits(uint64_t offset, uint64_t size, uint64_t total) {
    return offset <= total && size <= total - offset;
}

static inline uint64_t round_up(uint64_t value, uint64_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

/* Unaligned little-endian loads and stores: load_u16, store_u16, and so on. */
#define DEFINE_LOAD_STORE(bits)                                                                    \
    static inline uint##bits##_t load_u##bits(const void *from) {                                  \
        uint##bits##_t value;                                                                      \
        memcpy(&value, from, sizeof value);                                                        \
        return value;                                                                              \
    }                                                                                              \
    static inline void store_u##bits(void *to, uint##bits##_t value) {                             \
        memcpy(to, &value, sizeof value);                                                          \
    }
DEFINE_LOAD_STORE(16)
DEFINE_LOAD_STORE(32)
DEFINE_LOAD_STORE(64)

/* Shared, immutable once shared. `destroy` frees the bytes and the struct, which may be the first
 * member of something larger (a mapping, an imported Arrow array). */
typedef struct buffer {
    refcount refs;
    uint8_t *data;
    size_t size;
    void (*destroy)(struct buffer *self);
} buffer;

/* Uninitialised bytes, aligned to 64. */
STATUS buffer_new(size_t size, buffer **out, upw_error *err);
STATUS buffer_copy(slice from, buffer **out, upw_error *err);

/* Both accept NULL. */
static inline buffer *buffer_ref(buffer *b) {
    if (b) refs_add(&b->refs);
    return b;
}

static inline void buffer_unref(buffer *b) {
    if (b && refs_drop(&b->refs)) b->destroy(b);
}

static inline slice buffer_slice(const buffer *b) {
    return slice_of(b->data, b->size);
}

/* Growable bytes, aligned to 16. Zeroed is empty. */
typedef struct bytes {
    uint8_t *data;
    size_t size, capacity;
} bytes;

STATUS bytes_grow(bytes *b, size_t extra, upw_error *err);

static inline STATUS bytes_reserve(bytes *b, size_t extra, upw_error *err) {
    return LIKELY(b->data && extra <= b->capacity - b->size) ? UPW_OK : bytes_grow(b, extra, err);
}

static inline STATUS bytes_append(bytes *b, const void *data, size_t size, upw_error *err) {
    TRY(bytes_reserve(b, size, err));
    if (size) memcpy(b->data + b->size, data, size);
    b->size += size;
    return UPW_OK;
}

static inline slice bytes_slice(const bytes *b) {
    return slice_of(b->data, b->size);
}

STATUS bytes_append_zeros(bytes *b, size_t size, upw_error *err);
/* Leaves a NUL after the text, outside `size`. */
STATUS bytes_format(bytes *b, upw_error *err, const char *format, ...) PRINTF(3, 4);
/* Hands the bytes over without copying or allocating, and leaves `b` empty. NULL if `b` never
 * had room reserved. */
buffer *bytes_finish(bytes *b);
void bytes_free(bytes *b);

#endif
