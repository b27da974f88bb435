/* Kernels in plain C, which the compiler vectorises for each table that includes them. */
#ifndef UPW_INDEX_VECTOR_KERNELS_PLAIN_H
#define UPW_INDEX_VECTOR_KERNELS_PLAIN_H

#include <float.h>

#include "base/error.h"
#include "index/vector/kernels.h"

#define INLINE_PLAIN static inline __attribute__((always_inline))

INLINE_PLAIN size_t count_within(const float *values, size_t count, float limit) {
    int32_t total = 0;
    for (size_t i = 0; i < count / SIGN_ROWS * SIGN_ROWS; i++) total += values[i] <= limit;
    return (size_t)total;
}

/* A heap or a sort would spend its time on mispredicted branches. This bisects the range of the
 * values instead, and each step only counts. */
INLINE_PLAIN float plain_cut(const float *values, size_t count, size_t wanted) {
    enum { MAX_STEPS = 24 };
    float lows[SIGN_ROWS], low = FLT_MAX, high = -FLT_MAX;
    for (size_t lane = 0; lane < SIGN_ROWS; lane++) lows[lane] = FLT_MAX;
    for (size_t i = 0; i < count; i += SIGN_ROWS)
#pragma GCC unroll 1
        for (size_t lane = 0; lane < SIGN_ROWS; lane++)
            lows[lane] = values[i + lane] < lows[lane] ? values[i + lane] : lows[lane];
    for (size_t lane = 0; lane < SIGN_ROWS; lane++) {
        low = lows[lane] < low ? lows[lane] : low;
        high = lows[lane] > high && lows[lane] < FLT_MAX ? lows[lane] : high;
    }
    /* The greatest of the lanes' least values has some 50 below it, which is a good first try. */
    float tried = high, enough = INFINITY, stride = high - low;
    for (int step = 0; step < MAX_STEPS; step++) {
        size_t within = count_within(values, count, tried);
        if (within >= wanted && within <= wanted + wanted / 2) return tried;
        if (within >= wanted)
            enough = tried;
        else
            low = tried;
        tried = enough < INFINITY ? low + 0.6f * (enough - low) : low + stride;
        stride *= 2;
    }
    return enough;
}

INLINE_PLAIN void plain_widen_code(const uint8_t *restrict code, size_t count, int shift, int mask,
                                   float middle, float scale, float *restrict out) {
    for (size_t i = 0; i < count; i++) out[i] = ((float)(code[i] >> shift & mask) - middle) * scale;
}

INLINE_PLAIN void fill_table(const int8_t *levels, int factor, uint8_t *restrict table) {
    static const int16_t has_bit[4][SIGN_ROWS] = {
        {0, -1, 0, -1, 0, -1, 0, -1, 0, -1, 0, -1, 0, -1, 0, -1},
        {0, 0, -1, -1, 0, 0, -1, -1, 0, 0, -1, -1, 0, 0, -1, -1},
        {0, 0, 0, 0, -1, -1, -1, -1, 0, 0, 0, 0, -1, -1, -1, -1},
        {0, 0, 0, 0, 0, 0, 0, 0, -1, -1, -1, -1, -1, -1, -1, -1}};
    int16_t scaled[4], start = 1 << (TABLE_FRACTION_BITS - 1);
    for (size_t i = 0; i < 4; i++) {
        scaled[i] = (int16_t)(levels[i] * factor);
        start = (int16_t)(start - MIN(scaled[i], 0));
    }
    for (size_t v = 0; v < SIGN_ROWS; v++) {
        int16_t sum = (int16_t)(start + (scaled[0] & has_bit[0][v]) + (scaled[1] & has_bit[1][v]) +
                                (scaled[2] & has_bit[2][v]) + (scaled[3] & has_bit[3][v]));
        table[v] = (uint8_t)(sum >> TABLE_FRACTION_BITS);
    }
}

INLINE_PLAIN void plain_fill_tables(const int8_t *levels, size_t code_bytes, int factor,
                                    uint8_t *tables) {
    for (size_t i = 0; i < code_bytes; i++) {
        fill_table(levels + 8 * i, factor, tables + i * SIGN_ROWS);
        fill_table(levels + 8 * i + 4, factor, tables + (code_bytes + i) * SIGN_ROWS);
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_PLAIN_KERNELS(target)                                                               \
    static target float cut(const float *values, size_t count, size_t wanted) {                    \
        return plain_cut(values, count, wanted);                                                   \
    }                                                                                              \
    static target void widen_code(const uint8_t *code, size_t count, int shift, int mask,          \
                                  float middle, float scale, float *out) {                         \
        plain_widen_code(code, count, shift, mask, middle, scale, out);                            \
    }                                                                                              \
    static target void fill_tables(const int8_t *levels, size_t code_bytes, int factor,            \
                                   uint8_t *tables) {                                              \
        plain_fill_tables(levels, code_bytes, factor, tables);                                     \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
