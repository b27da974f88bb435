/* Tests of a column against constants, on its values as they are stored. */
#ifndef UPW_EXPR_SCAN_H
#define UPW_EXPR_SCAN_H

#include "expr/sort_key.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* A bit for each of 64 bytes that are 0 or 1. */
ALWAYS_INLINE uint64_t pack_flags(const uint8_t flags[64]) {
    uint64_t word = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < 64; i += 8)
        word |= (load_u64(flags + i) * UINT64_C(0x0102040810204080)) >> 56 << i;
    return word;
}

/* All set the bit of each row that passes, counting from `start`, which is a multiple of 8, and
 * leave the other bits below `count` alone. The bits of null rows and past `count` are arbitrary.
 */

/* For a type whose keys are ordinals. */
void scan_range(const field *f, const array *a, size_t start, size_t count, const key_range *range,
                uint64_t *hits);
/* For a type whose keys are bytes. It looks only at the `wanted` rows. */
void scan_byte_range(const array *a, size_t start, size_t count, const key_range *range,
                     const uint64_t *wanted, uint64_t *hits);
/* For TYPE_STRING and TYPE_BINARY. */
void scan_equal_bytes(const array *a, size_t start, size_t count, slice value, uint64_t *hits);

#endif
