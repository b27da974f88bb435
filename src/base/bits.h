/* Bit sets, lowest bit first: over bytes (Arrow's bitmaps) and over words (sets of rows). */
#ifndef UPW_BASE_BITS_H
#define UPW_BASE_BITS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline size_t bit_bytes(size_t bits) {
    return (bits + 7) / 8;
}

static inline size_t bit_words(size_t bits) {
    return (bits + 63) / 64;
}

static inline bool bit_get(const void *bits, size_t i) {
    return ((const uint8_t *)bits)[i >> 3] >> (i & 7) & 1;
}

static inline void bit_set(void *bits, size_t i) {
    ((uint8_t *)bits)[i >> 3] |= (uint8_t)(1u << (i & 7));
}

static inline void bit_clear(void *bits, size_t i) {
    ((uint8_t *)bits)[i >> 3] &= (uint8_t) ~(1u << (i & 7));
}

/* These touch only the bytes that hold the bits named. */
size_t bits_count(const void *bits, size_t start, size_t count);
void bits_fill(void *bits, size_t start, size_t count, bool value);
void bits_copy(void *to, size_t to_start, const void *from, size_t from_start, size_t count);

/* Writes `base` + the position of each set bit among the first `count`, and returns how many. */
size_t bits_to_rows(const uint64_t *words, size_t count, uint32_t base, uint32_t *rows);

#endif
