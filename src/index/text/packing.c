#include "index/text/packing.h"

#include "base/cpu.h"

unsigned packed_width(const uint32_t *values, size_t count) {
    uint32_t any = 0;
    for (size_t i = 0; i < count; i++) any |= values[i];
    return packed_width_of(any);
}

typedef struct bit_writer {
    uint8_t *to;
    uint64_t pending;
    unsigned bits;
} bit_writer;

enum { MAX_PUT_BITS = 56 };

static inline void put_bits(bit_writer *w, uint64_t value, unsigned width) {
    w->pending |= value << w->bits;
    w->bits += width;
    store_u64(w->to, w->pending);
    w->to += w->bits / 8;
    w->pending >>= w->bits & ~7u;
    w->bits %= 8;
}

uint8_t *packed_write(uint8_t *to, unsigned width, const uint32_t *values, size_t count) {
    if (width == 0) return to;
    bit_writer w = {to};
    size_t i = 0;
    for (; width * 4 <= MAX_PUT_BITS && i + 4 <= count; i += 4) {
        uint64_t low = values[i] | values[i + 1] << width;
        uint64_t high = values[i + 2] | values[i + 3] << width;
        put_bits(&w, low | high << width * 2, width * 4);
    }
    for (; i < count; i++) put_bits(&w, values[i], width);
    return w.to + (w.bits != 0);
}

#if defined(__x86_64__)
#include <immintrin.h>

/* Up to this width a value lies within four bytes, and a block's sum cannot wrap. */
enum { AVX2_MAX_WIDTH = 24 };

/* Eight values take `width` bytes. Each half of a register loads four of them. */
typedef struct simd_unpacker {
    __m256i bytes, shifts, mask;
    unsigned upper_half;
} simd_unpacker;

TARGET_AVX2 static inline simd_unpacker unpacker_for(unsigned width) {
    int skew = (int)(width * 4 % 8);
    __m256i bits = _mm256_add_epi32(_mm256_mullo_epi16(_mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3),
                                                       _mm256_set1_epi32((int)width)),
                                    _mm256_set_m128i(_mm_set1_epi32(skew), _mm_setzero_si128()));
    __m256i start = _mm256_mullo_epi32(_mm256_srli_epi32(bits, 3), _mm256_set1_epi32(0x01010101));
    return (simd_unpacker){.bytes = _mm256_add_epi32(start, _mm256_set1_epi32(0x03020100)),
                           .shifts = _mm256_and_si256(bits, _mm256_set1_epi32(7)),
                           .mask = _mm256_set1_epi32((1 << width) - 1),
                           .upper_half = width / 2};
}

TARGET_AVX2 static inline __m256i unpack_eight(const simd_unpacker *u, const uint8_t *packed) {
    __m256i raw =
        _mm256_loadu2_m128i((const __m128i *)(packed + u->upper_half), (const __m128i *)packed);
    return _mm256_and_si256(_mm256_srlv_epi32(_mm256_shuffle_epi8(raw, u->bytes), u->shifts),
                            u->mask);
}

TARGET_AVX2 static void read_avx2(const uint8_t *packed, unsigned width, size_t count, uint32_t add,
                                  uint32_t *out) {
    simd_unpacker u = unpacker_for(width);
    for (size_t i = 0; i < count; i += 8, packed += width)
        _mm256_storeu_si256((__m256i *)(out + i), _mm256_add_epi32(unpack_eight(&u, packed),
                                                                   _mm256_set1_epi32((int)add)));
}

TARGET_AVX2 static void read_sums_avx2(const uint8_t *packed, unsigned width, size_t count,
                                       uint32_t base, uint32_t *out) {
    simd_unpacker u = unpacker_for(width);
    __m256i carry =
        _mm256_add_epi32(_mm256_set1_epi32((int)base), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    for (size_t i = 0; i < count; i += 8, packed += width) {
        __m256i sums = unpack_eight(&u, packed);
        sums = _mm256_add_epi32(sums, _mm256_slli_si256(sums, 4));
        sums = _mm256_add_epi32(sums, _mm256_slli_si256(sums, 8));
        __m256i halves = _mm256_shuffle_epi32(sums, 0xff);
        __m256i lower = _mm256_permute2x128_si256(halves, halves, 0x08);
        sums = _mm256_add_epi32(sums, lower);
        _mm256_storeu_si256((__m256i *)(out + i), _mm256_add_epi32(sums, carry));
        __m256i total = _mm256_permutevar8x32_epi32(sums, _mm256_set1_epi32(7));
        carry = _mm256_add_epi32(carry, _mm256_add_epi32(total, _mm256_set1_epi32(8)));
    }
}

static bool suits_avx2(unsigned width, size_t count) {
    return count > 2 && width <= AVX2_MAX_WIDTH && cpu_has_avx2();
}
#endif

void packed_read(const uint8_t *packed, unsigned width, size_t count, uint32_t add, uint32_t *out) {
#if defined(__x86_64__)
    if (suits_avx2(width, count)) {
        read_avx2(packed, width, count, add, out);
        return;
    }
#endif
    for (size_t i = 0; i < count; i++) out[i] = packed_get(packed, width, i) + add;
}

uint64_t packed_read_sums(const uint8_t *packed, unsigned width, size_t count, uint32_t base,
                          uint32_t *out) {
#if defined(__x86_64__)
    if (suits_avx2(width, count)) {
        read_sums_avx2(packed, width, count, base, out);
        return (uint64_t)base + (out[count - 1] - base);
    }
#endif
    uint64_t next = base;
    for (size_t i = 0; i < count; i++) {
        next += packed_get(packed, width, i);
        out[i] = (uint32_t)next++;
    }
    return next - 1;
}
