/* Hashes. Both are stored in files, so neither may change. */
#ifndef UPW_BASE_HASH_H
#define UPW_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* XXH3, 64 bits. */
uint64_t hash_bytes(const void *data, size_t size, uint64_t seed);

/* A bijection that spreads every bit (SplitMix64's finaliser). */
static inline uint64_t hash_u64(uint64_t x) {
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

/* The next number of a seeded sequence. */
static inline uint64_t random_next(uint64_t *state) {
    return hash_u64(*state += UINT64_C(0x9e3779b97f4a7c15));
}

/* hash_bytes, compiled for AVX2. */
uint64_t hash_bytes_avx2(const void *data, size_t size, uint64_t seed);

#endif
