/* Integers packed at a fixed width of up to 31 bits, lowest bit first, and varints. */
#ifndef UPW_INDEX_TEXT_PACKING_H
#define UPW_INDEX_TEXT_PACKING_H

#include "base/buffer.h"

enum {
    PACKED_MAX_WIDTH = 31,
    PACKED_BLOCK = 128,  /* The most values that packed_read_sums takes. */
    PACKED_PADDING = 32, /* Bytes past packed values that may be read or overwritten. */
    PACKED_SPILL = 8,    /* Items past unpacked values that may be overwritten. */
    TEXT_VARINT_BYTES = 10
};

static inline uint64_t packed_size(uint64_t count, unsigned width) {
    return (count * width + 7) / 8;
}

static inline uint32_t packed_get(const uint8_t *packed, unsigned width, uint64_t index) {
    uint64_t bit = index * width;
    return (uint32_t)(load_u64(packed + bit / 8) >> bit % 8) & ((UINT32_C(1) << width) - 1);
}

static inline unsigned packed_width_of(uint32_t value) {
    return value ? 32 - (unsigned)__builtin_clz(value) : 0;
}

/* The width that the largest value needs. */
unsigned packed_width(const uint32_t *values, size_t count);
/* Returns the end of what it wrote. */
uint8_t *packed_write(uint8_t *to, unsigned width, const uint32_t *values, size_t count);
/* out[i] = value i + `add`. */
void packed_read(const uint8_t *packed, unsigned width, size_t count, uint32_t add, uint32_t *out);
/* out[i] = `base` + i + the sum of values 0 to i, for 1 to PACKED_BLOCK values. Returns the last
 * of them as it would be without wrapping. */
uint64_t packed_read_sums(const uint8_t *packed, unsigned width, size_t count, uint32_t base,
                          uint32_t *out);

static inline uint8_t *text_varint_write(uint8_t *to, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *to++ = (uint8_t)(value | 0x80);
    *to++ = (uint8_t)value;
    return to;
}

/* Reads at most TEXT_VARINT_BYTES, which the padding covers. Callers check the end afterwards. */
static inline const uint8_t *text_varint_read(const uint8_t *from, uint64_t *value) {
    uint64_t sum = *from & 0x7f;
    for (unsigned shift = 7; *from++ & 0x80 && shift < 64; shift += 7)
        sum |= (uint64_t)(*from & 0x7f) << shift;
    *value = sum;
    return from;
}

#endif
