#include "base/hash.h"

#include <xxhash.h>

#include "base/cpu.h"

uint64_t hash_bytes(const void *data, size_t size, uint64_t seed) {
    if (size > 240 && cpu_has_avx2()) return hash_bytes_avx2(data, size, seed);
    return XXH3_64bits_withSeed(data, size, seed);
}
