/* FastLanes bit-packing, in blocks of 1,024 values.
 *
 * Values of T bits are dealt to 1024 / T lanes and cut to W bits each. The block is W rows of 128
 * bytes, each holding one T-bit word of every lane, so whole rows are shifted and masked at once.
 */
#ifndef UPW_LANCE_FILE_BIT_PACKING_H
#define UPW_LANCE_FILE_BIT_PACKING_H

#include "base/buffer.h"

enum { PACKED_BLOCK_VALUES = 1024, PACKED_ROW_BYTES = 128 };

static inline uint64_t low_bits(size_t count) {
    return count == 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

/* The order in which lanes hold groups of 16 values. It is its own inverse. */
static inline size_t packed_order(size_t group) {
    return 0x73516240u >> 4 * group & 7;
}

/* The first lane's value at that position of the lanes. Those of the other lanes follow it. */
static inline size_t packed_row_start(size_t position) {
    return packed_order(position / 8) * 16 + position % 8 * 128;
}

/* `bits` is T: 8, 16, 32 or 64. `width` is W, at most T. Neither pointer need be aligned. */
void unpack_block(const uint8_t *packed, unsigned bits, unsigned width, uint8_t *values);

/* An unaligned unsigned integer of 1, 2, 4 or 8 bytes. */
static inline uint64_t load_unsigned(const uint8_t *from, size_t size) {
    if (size == 4) return load_u32(from);
    if (size == 8) return load_u64(from);
    return size == 2 ? load_u16(from) : *from;
}

/* Where one value lies: `width` bits from bit `shift` of a word. What that does not hold is at the
 * start of the word one row further on. */
typedef struct packed_place {
    const uint8_t *word;
    uint8_t word_bits, shift, width;
} packed_place;

static inline packed_place packed_place_of(const uint8_t *packed, unsigned bits, unsigned width,
                                           size_t index) {
    static const uint8_t zero[1];
    if (width == 0) return (packed_place){zero, 8, 0, 1};
    unsigned log_bits = (unsigned)__builtin_ctz(bits);
    size_t lane = index & ((PACKED_BLOCK_VALUES >> log_bits) - 1);
    size_t bit = (packed_order((index % 128 - lane) / 16) * 8 + index / 128) * width;
    return (packed_place){packed + (bit >> log_bits) * PACKED_ROW_BYTES + lane * (bits / 8),
                          (uint8_t)bits, (uint8_t)(bit & (bits - 1)), (uint8_t)width};
}

/* The word itself, if that holds all of the value. */
static inline const uint8_t *packed_next_word(packed_place p) {
    return p.word + (size_t)(p.shift + p.width > p.word_bits) * PACKED_ROW_BYTES;
}

static inline void packed_prefetch(packed_place p) {
    __builtin_prefetch(p.word);
    __builtin_prefetch(packed_next_word(p));
}

static inline uint64_t packed_read(packed_place p) {
    uint64_t low = load_unsigned(p.word, p.word_bits / 8) >> p.shift;
    uint64_t high = load_unsigned(packed_next_word(p), p.word_bits / 8) << 1;
    return (low | high << (p.word_bits - 1 - p.shift)) & UINT64_MAX >> (64 - p.width);
}

#endif
