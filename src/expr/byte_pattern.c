/* Three bytes of the pattern are compared at many starts at once, and the whole only where they all
 * match. */
#include "expr/byte_pattern.h"

#include "base/cpu.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

void byte_pattern_init(byte_pattern *p, slice exact) {
    *p = (byte_pattern){MIN(exact.size, MAX_PATTERN_BYTES)};
    memcpy(p->bytes, exact.data, p->size);
}

void byte_pattern_admit(byte_pattern *p, size_t at, slice other) {
    for (size_t i = 0; i < other.size; i++, at++) {
        p->free[at] |= p->bytes[at] ^ other.data[i];
        p->bytes[at] |= p->free[at];
    }
}

/* Most letters of an alphabet share their first byte in UTF-8, so that one says little. */
static uint8_t telling_place(const byte_pattern *p, size_t at) {
    return (uint8_t)(at + (p->bytes[at] >= 0xc0 && at + 1 < p->size));
}

void byte_pattern_finish(byte_pattern *p) {
    p->probes[0] = p->size > PATTERN_PROBES ? telling_place(p, 0) : 0;
    p->probes[1] = telling_place(p, p->size / 2);
    p->probes[2] = (uint8_t)(p->size - 1);
}

typedef uint8_t bytes16 __attribute__((vector_size(16)));

static size_t find_portably(const byte_pattern *p, slice text, size_t at, size_t stop) {
    for (; at < stop && at + p->size + sizeof(bytes16) <= text.size; at += sizeof(bytes16)) {
        bytes16 alike = ~(bytes16){0}, loaded;
#pragma GCC unroll 3
        for (size_t i = 0; i < PATTERN_PROBES; i++) {
            size_t place = p->probes[i];
            memcpy(&loaded, text.data + at + place, sizeof loaded);
            alike &= (bytes16)((loaded | p->free[place]) == p->bytes[place]);
        }
        uint64_t halves[2];
        memcpy(halves, &alike, sizeof halves);
        if (LIKELY(!(halves[0] | halves[1]))) continue;
        for (size_t i = 0; i < sizeof alike; i++)
            if (alike[i] && byte_pattern_matches(p, text.data + at + i)) return MIN(at + i, stop);
    }
    while (at < stop && !byte_pattern_matches(p, text.data + at)) at++;
    return MIN(at, stop);
}

#if defined(__x86_64__)

/* Far enough ahead to cover memory's latency, which hardware prefetch does not across pages. */
enum { STEP_BYTES = 64, PREFETCH_BYTES = 4096 };

typedef struct probe {
    const uint8_t *text; /* From the probe's place on. */
    __m256i free, byte;
} probe;

TARGET_AVX2 static inline __m256i probe_at(const probe *p, size_t at) {
    __m256i loaded = _mm256_loadu_si256((const __m256i *)(p->text + at));
    return _mm256_cmpeq_epi8(_mm256_or_si256(loaded, p->free), p->byte);
}

/* A bit for each of 32 starts at which all the probes match. */
TARGET_AVX2 static inline uint64_t likely_starts(const probe *probes, size_t at) {
    __m256i outer = _mm256_and_si256(probe_at(&probes[0], at), probe_at(&probes[2], at));
    return (uint32_t)_mm256_movemask_epi8(_mm256_and_si256(outer, probe_at(&probes[1], at)));
}

TARGET_AVX2 static size_t find_avx2(const byte_pattern *p, slice text, size_t at, size_t stop) {
    probe probes[PATTERN_PROBES];
#pragma GCC unroll 3
    for (size_t i = 0; i < PATTERN_PROBES; i++) {
        size_t place = p->probes[i];
        probes[i] = (probe){text.data + place, _mm256_set1_epi8((char)p->free[place]),
                            _mm256_set1_epi8((char)p->bytes[place])};
    }
    for (; at < stop && at + p->size + STEP_BYTES <= text.size; at += STEP_BYTES) {
        __builtin_prefetch(text.data + at + PREFETCH_BYTES);
        uint64_t starts = likely_starts(probes, at) | likely_starts(probes, at + 32) << 32;
        for (; UNLIKELY(starts); starts &= starts - 1) {
            size_t start = at + (size_t)__builtin_ctzll(starts);
            if (byte_pattern_matches(p, text.data + start)) return MIN(start, stop);
        }
    }
    return find_portably(p, text, at, stop);
}

#endif

size_t byte_pattern_find(const byte_pattern *p, slice text, size_t from, size_t stop) {
#if defined(__x86_64__)
    if (cpu_has_avx2()) return find_avx2(p, text, from, stop);
#endif
    return find_portably(p, text, from, stop);
}
