/* The inner loops of vector search, one table per instruction set. The scalar table defines the
 * answers. Integer results are equal in every table; float sums differ only in their rounding.
 * Nothing needs alignment, and nothing is read beyond the sizes given. */
#ifndef UPW_INDEX_VECTOR_KERNELS_H
#define UPW_INDEX_VECTOR_KERNELS_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/cpu.h"

enum {
    CACHE_LINE = 64,
    CODE_BLOCK = 32, /* The size of a quantised code is a multiple of this. */
};

/* Compares a query with `count` rows of `size` bytes. A row's result depends on that row alone. */
typedef void row_kernel(const void *query, const uint8_t *const *rows, size_t count, size_t size,
                        float *out);
typedef void widen_kernel(const uint8_t *items, size_t count, float *out);

typedef struct kernels {
    /* On float32: the sum of squared differences, and the sum of products. */
    row_kernel *l2, *dot;
    /* For a query of length 1: see cosine_of. */
    row_kernel *cosine;
    row_kernel *hamming;
    /* Sums of products of an int8 query in [-127, 127] and codes. Byte i of a 4-bit code holds
     * items i (low half) and size + i; a 7-bit code has an item in each byte. */
    row_kernel *dot4, *dot7;

    widen_kernel *widen_f16;
    /* Multiplies by `signs`, then applies the unnormalised Walsh-Hadamard transform. `count` is a
     * power of two. */
    void (*hadamard)(float *values, const float *signs, size_t count);
    /* The greatest magnitude among finite values. */
    float (*largest)(const float *values, size_t count);
    /* out[i] = values[i] * factor + shift, rounded to nearest, which must fit. Returns the sum of
     * values[i] * (out[i] - shift). */
    float (*quantise)(const float *values, size_t count, float factor, float shift, int8_t *out);
} kernels;

/* The level must be one that this architecture has. */
const kernels *kernels_for(simd_level level);

/* ---- For the files that define tables ---- */

extern const kernels kernels_scalar, kernels_avx2, kernels_avx512, kernels_neon;

/* Used once per vector, not per comparison, so the AVX-512 table shares them. */
void widen_f16_avx2(const uint8_t *items, size_t count, float *out);
void hadamard_avx2(float *values, const float *signs, size_t count);
float largest_avx2(const float *values, size_t count);
float quantise_avx2(const float *values, size_t count, float factor, float shift, int8_t *out);

static inline float load_f32(const uint8_t *from) {
    float value;
    memcpy(&value, from, sizeof value);
    return value;
}

/* The cosine distance, or NaN where float32 cannot hold the row's squared length accurately. */
static inline float cosine_of(float dot, float squared_length) {
    if (!(squared_length > 1e-30f && squared_length < 1e30f)) return NAN;
    float distance = 1 - dot / sqrtf(squared_length);
    return distance < 0 ? 0 : distance > 2 ? 2 : distance;
}

static inline uint32_t differing_bits(const uint8_t *a, const uint8_t *b, size_t size) {
    uint32_t bits = 0;
    size_t i = 0;
    for (uint64_t x, y; i + 8 <= size; i += 8) {
        memcpy(&x, a + i, 8);
        memcpy(&y, b + i, 8);
        bits += (uint32_t)__builtin_popcountll(x ^ y);
    }
    for (; i < size; i++) bits += (uint32_t)__builtin_popcount(a[i] ^ b[i]);
    return bits;
}

/* How far the row kernels fetch ahead of their arithmetic. */
enum { PREFETCH_BYTES = 2048, PREFETCH_ROW_BYTES = 4096 };

/* The hardware follows on by itself through a longer row. */
static inline __attribute__((always_inline)) void prefetch_row(const uint8_t *row, size_t size) {
    if (size > PREFETCH_ROW_BYTES) size = PREFETCH_ROW_BYTES;
    for (size_t at = 0; at < size; at += CACHE_LINE) __builtin_prefetch(row + at);
    __builtin_prefetch(row + size - 1);
}

/* Defines the row_kernel NAME_rows from `float NAME(query, row, size)`. */
#define DEFINE_ROW_KERNEL(target, name)                                                            \
    static target void name##_rows(const void *query, const uint8_t *const *rows, size_t count,    \
                                   size_t size, float *out) {                                      \
        size_t ahead = 0;                                                                          \
        for (; count > 1 && ahead < count && ahead * size < PREFETCH_BYTES; ahead++)               \
            prefetch_row(rows[ahead], size);                                                       \
        for (size_t i = 0; i < count; i++) {                                                       \
            if (ahead && i + ahead < count) prefetch_row(rows[i + ahead], size);                   \
            out[i] = name(query, rows[i], size);                                                   \
        }                                                                                          \
    }

#endif
