/* A loop that writes a byte for each of 64 items vectorises, where one that sets bits would not. */
#ifndef UPW_BASE_FLAGS_H
#define UPW_BASE_FLAGS_H

#include "base/buffer.h"

/* A bit for each of 64 bytes that are 0 or 1. A product gathers eight of them in its top byte. */
static inline __attribute__((always_inline)) uint64_t pack_flags(const uint8_t flags[64]) {
    uint64_t word = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < 64; i += 8)
        word |= (load_u64(flags + i) * UINT64_C(0x0102040810204080)) >> 56 << i;
    return word;
}

#endif
