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

/* Sign codes (signs.h) lie in blocks of SIGN_ROWS rows. A block has the first byte of each row's
 * code, then the second of each, and so on, and last a 32-bit word of factors for each row. */
enum {
    SIGN_ROWS = 16,
    SIGN_UNIT = 8,        /* The size of a sign code is a multiple of this. */
    MAX_TABLE_ENTRY = 63, /* Four entries add up within a byte, */
    SIGN_STRETCH = 512,   /* and those of this many code bytes within 16 bits. */
    TABLE_FRACTION_BITS = 8,
};

static inline size_t sign_block_bytes(size_t code_bytes) {
    return SIGN_ROWS * (code_bytes + sizeof(uint32_t));
}

/* A row's result is shift + base - step * (scale * sum + offset). Its word of factors, read as a
 * float32, is `base`, and the word's low half is the high half of `step`. */
typedef struct sign_scan {
    /* 16 entries for the low half of each byte of a code, and then as many for the high halves.
     * A row's `sum` is that of the entries which its code picks. */
    const uint8_t *tables;
    size_t code_bytes;
    float scale, offset, shift, limit;
} sign_scan;

/* Of r = point - centroid, with s its signs as 1 and -1. */
typedef struct residual_sums {
    float squares, magnitudes;
    float centroid_along; /* centroid . s */
} residual_sums;

typedef struct kernels {
    /* On float32: the sum of squared differences, and the sum of products. */
    row_kernel *l2, *dot;
    /* For a query of length 1: see cosine_of. */
    row_kernel *cosine;
    row_kernel *hamming;
    /* Sums of products of an int8 query in [-127, 127] and codes. Byte i of a 4-bit code holds
     * items i (low half) and size + i; a 7-bit code has an item in each byte. */
    row_kernel *dot4, *dot7;

    /* For each of `count` blocks, writes SIGN_ROWS results, and a bit for each that is at most the
     * limit. Meanwhile it prefetches as many bytes from `upcoming`, which need not be valid. */
    void (*scan_signs)(const sign_scan *s, const uint8_t *blocks, size_t count,
                       const uint8_t *upcoming, float *out, uint16_t *within);
    /* Makes a sign_scan's tables. Entry v of four levels is the sum of the magnitudes of those
     * whose signs agree with v's bits, times `factor`, which has TABLE_FRACTION_BITS. */
    void (*fill_tables)(const int8_t *levels, size_t code_bytes, int factor, uint8_t *tables);
    /* Sets a bit for each item in which the point is the greater, and clears the others. `count`
     * is a multiple of 8. */
    residual_sums (*take_signs)(const float *point, const float *centroid, size_t count,
                                uint8_t *code);

    /* In these two `count` is a multiple of SIGN_ROWS, and NaN is never within a limit. The first
     * finds a limit that at least `wanted` values are within, and seldom over half as many again;
     * failing that, infinity. The second lists the positions of those within it, and counts them.
     * It may write SIGN_ROWS more, but not beyond `count`.
     */
    float (*cut)(const float *values, size_t count, size_t wanted);
    size_t (*select)(const float *values, size_t count, float limit, uint32_t *out);

    widen_kernel *widen_f16;
    /* out[i] = ((code[i] >> shift & mask) - middle) * scale. */
    void (*widen_code)(const uint8_t *code, size_t count, int shift, int mask, float middle,
                       float scale, float *out);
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
residual_sums take_signs_avx2(const float *point, const float *centroid, size_t count,
                              uint8_t *code);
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

enum { STREAMS = 4 };

/* A long run of adjacent rows is measured as four parts side by side, since one stream of loads
 * gets only about half of a core's memory bandwidth. For any other rows this is 0. */
static inline size_t rows_per_stream(const uint8_t *const *rows, size_t count, size_t size) {
    enum { LEAST_ROWS = 64, LEAST_BYTES = 128 };
    bool is_run = count >= LEAST_ROWS && size >= LEAST_BYTES &&
                  (uintptr_t)rows[count - 1] - (uintptr_t)rows[0] <= 2 * count * size;
    return is_run ? count / STREAMS : 0;
}

/* How far the row kernels fetch ahead of their arithmetic. */
enum { PREFETCH_BYTES = 2048, PREFETCH_ROW_BYTES = 4096 };

/* The hardware follows on by itself through a longer row. */
static inline __attribute__((always_inline)) void prefetch_row(const uint8_t *row, size_t size) {
    if (size > PREFETCH_ROW_BYTES) size = PREFETCH_ROW_BYTES;
    for (size_t at = 0; at < size; at += CACHE_LINE) __builtin_prefetch(row + at);
    __builtin_prefetch(row + size - 1);
}

static inline __attribute__((always_inline)) void prefetch_at(const uint8_t *base, size_t offset) {
    __builtin_prefetch(
        (const void *)((uintptr_t)base + offset)); // NOLINT(performance-no-int-to-ptr)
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
