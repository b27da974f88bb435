/* The kernels for AVX-512 F, BW, VL and DQ. Masked loads take the end of a row. */
#include "index/vector/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define INLINE static inline __attribute__((always_inline)) TARGET_AVX512

/* Up to 64 of the `left` bytes, followed by zeros. */
INLINE __m512i load_up_to(const void *from, size_t left) {
    if (left >= 64) return _mm512_loadu_si512(from);
    return _mm512_maskz_loadu_epi8((UINT64_C(1) << left) - 1, from);
}

INLINE __m512 load_floats(const uint8_t *from, size_t left) {
    return _mm512_castsi512_ps(load_up_to(from, left));
}

INLINE __m512 add_term(__m512 sum, const uint8_t *a, const uint8_t *b, size_t left,
                       bool squared_difference) {
    __m512 x = load_floats(a, left), y = load_floats(b, left);
    if (squared_difference) x = y = _mm512_sub_ps(x, y);
    return _mm512_fmadd_ps(x, y, sum);
}

INLINE float sum_terms(const uint8_t *a, const uint8_t *b, size_t size, bool squared_difference) {
    __m512 even = _mm512_setzero_ps(), odd = even;
    size_t i = 0;
    for (; i + 128 <= size; i += 128) {
        even = add_term(even, a + i, b + i, 64, squared_difference);
        odd = add_term(odd, a + i + 64, b + i + 64, 64, squared_difference);
    }
    for (; i < size; i += 64) even = add_term(even, a + i, b + i, size - i, squared_difference);
    return _mm512_reduce_add_ps(_mm512_add_ps(even, odd));
}

INLINE float l2(const void *query, const uint8_t *row, size_t size) {
    return sum_terms(query, row, size, true);
}

INLINE float dot(const void *query, const uint8_t *row, size_t size) {
    return sum_terms(query, row, size, false);
}

INLINE float cosine(const void *query, const uint8_t *row, size_t size) {
    return cosine_of(sum_terms(query, row, size, false), sum_terms(row, row, size, false));
}

INLINE __m512i low_halves(__m512i v) {
    return _mm512_and_si512(v, _mm512_set1_epi8(15));
}

INLINE __m512i high_halves(__m512i v) {
    return low_halves(_mm512_srli_epi16(v, 4));
}

INLINE float hamming(const uint8_t *query, const uint8_t *row, size_t size) {
    __m512i bits_in =
        _mm512_broadcast_i32x4(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    __m512i zero = _mm512_setzero_si512(), sum = zero;
    for (size_t i = 0; i < size; i += 64) {
        __m512i x =
            _mm512_xor_si512(load_up_to(query + i, size - i), load_up_to(row + i, size - i));
        __m512i bits = _mm512_add_epi8(_mm512_shuffle_epi8(bits_in, low_halves(x)),
                                       _mm512_shuffle_epi8(bits_in, high_halves(x)));
        sum = _mm512_add_epi32(sum, _mm512_sad_epu8(bits, zero));
    }
    return (float)_mm512_reduce_add_epi32(sum);
}

INLINE __m512i add_pairs(__m512i sum, __m512i shorts) {
    return _mm512_add_epi32(sum, _mm512_madd_epi16(shorts, _mm512_set1_epi16(1)));
}

INLINE float dot4(const int8_t *query, const uint8_t *code, size_t size) {
    __m512i sum = _mm512_setzero_si512();
    for (size_t i = 0; i < size; i += 64) {
        size_t left = size - i;
        __m512i both = load_up_to(code + i, left);
        __m512i low = _mm512_maddubs_epi16(low_halves(both), load_up_to(query + i, left));
        __m512i high = _mm512_maddubs_epi16(high_halves(both), load_up_to(query + size + i, left));
        sum = add_pairs(sum, _mm512_add_epi16(low, high));
    }
    return (float)_mm512_reduce_add_epi32(sum);
}

INLINE float dot7(const int8_t *query, const uint8_t *code, size_t size) {
    __m512i sum = _mm512_setzero_si512();
    for (size_t i = 0; i < size; i += 64)
        sum = add_pairs(sum, _mm512_maddubs_epi16(load_up_to(code + i, size - i),
                                                  load_up_to(query + i, size - i)));
    return (float)_mm512_reduce_add_epi32(sum);
}

DEFINE_ROW_KERNEL(TARGET_AVX512, l2)
DEFINE_ROW_KERNEL(TARGET_AVX512, dot)
DEFINE_ROW_KERNEL(TARGET_AVX512, cosine)
DEFINE_ROW_KERNEL(TARGET_AVX512, hamming)
DEFINE_ROW_KERNEL(TARGET_AVX512, dot4)
DEFINE_ROW_KERNEL(TARGET_AVX512, dot7)

const kernels kernels_avx512 = {
    .widen_f16 = widen_f16_avx2,
    .hadamard = hadamard_avx2,
    .largest = largest_avx2,
    .quantise = quantise_avx2,
    .l2 = l2_rows,
    .dot = dot_rows,
    .cosine = cosine_rows,
    .hamming = hamming_rows,
    .dot4 = dot4_rows,
    .dot7 = dot7_rows,
};
#endif
