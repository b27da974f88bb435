#include "lance/file/bit_packing.h"

#include <string.h>

#include "base/cpu.h"

/* Lanes of every size are shifted as u64. That moves bits into a neighbouring lane, and the masks
 * then clear them. */
typedef uint64_t words __attribute__((vector_size(32), aligned(1), may_alias));
enum { WORDS_PER_ROW = PACKED_ROW_BYTES / sizeof(words) };

static inline __attribute__((always_inline)) void unpack_rows(const uint8_t *packed, unsigned bits,
                                                              unsigned width, uint8_t *values) {
    uint64_t each_lane = UINT64_MAX / low_bits(bits), mask = each_lane * low_bits(width);
    const words *from = (const words *)packed;
    for (unsigned position = 0, shift = 0; position < bits; position++) {
        words *to = (words *)(values + packed_row_start(position) * (bits / 8));
        unsigned left = bits - shift;
        if (width <= left) {
#pragma GCC unroll 4
            for (size_t i = 0; i < WORDS_PER_ROW; i++) to[i] = from[i] >> shift & mask;
        } else {
            uint64_t low = each_lane * low_bits(left), high = mask & ~low;
#pragma GCC unroll 4
            for (size_t i = 0; i < WORDS_PER_ROW; i++)
                to[i] = (from[i] >> shift & low) | (from[i + WORDS_PER_ROW] << left & high);
        }
        shift += width;
        if (shift >= bits) {
            shift -= bits;
            from += WORDS_PER_ROW;
        }
    }
}

TARGET_AVX2 static void unpack_rows_avx2(const uint8_t *packed, unsigned bits, unsigned width,
                                         uint8_t *values) {
    unpack_rows(packed, bits, width, values);
}

void unpack_block(const uint8_t *packed, unsigned bits, unsigned width, uint8_t *values) {
    if (width == 0)
        memset(values, 0, (size_t)bits * PACKED_ROW_BYTES);
    else if (cpu_has_avx2())
        unpack_rows_avx2(packed, bits, width, values);
    else
        unpack_rows(packed, bits, width, values);
}
