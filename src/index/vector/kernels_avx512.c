/* The kernels for AVX-512 with VNNI and VPOPCNTDQ. Masked loads take the end of a row. */
#include "index/vector/kernels_plain.h"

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

/* ---- float32 rows ---- */

/* Two independent chains of additions. `squares` is for cosine, and optimised away elsewhere. */
typedef struct {
    __m512 main[2], squares[2];
} sums;

INLINE void add_terms(sums *s, size_t chain, const uint8_t *query, const uint8_t *row, size_t left,
                      upw_metric metric) {
    __m512 x = load_floats(query, left), y = load_floats(row, left);
    if (metric == UPW_METRIC_L2) x = y = _mm512_sub_ps(x, y);
    s->main[chain] = _mm512_fmadd_ps(x, y, s->main[chain]);
    s->squares[chain] = _mm512_fmadd_ps(y, y, s->squares[chain]);
}

/* Measures rows side by side. A row's additions keep their order, however many there are. */
INLINE void measure_together(const uint8_t *query, const uint8_t *const *rows, size_t count,
                             size_t stride, size_t size, float *out, upw_metric metric) {
    sums s[STREAMS] = {0};
    size_t i = 0;
    for (; i + 128 <= size; i += 128) {
#pragma GCC unroll 4
        for (size_t k = 0; k < count; k++) {
            add_terms(&s[k], 0, query + i, rows[k * stride] + i, 64, metric);
            add_terms(&s[k], 1, query + i + 64, rows[k * stride] + i + 64, 64, metric);
        }
    }
#pragma GCC unroll 4
    for (size_t k = 0; k < count; k++) {
        for (size_t at = i; at < size; at += 64)
            add_terms(&s[k], 0, query + at, rows[k * stride] + at, size - at, metric);
        float main = _mm512_reduce_add_ps(_mm512_add_ps(s[k].main[0], s[k].main[1]));
        float squares = _mm512_reduce_add_ps(_mm512_add_ps(s[k].squares[0], s[k].squares[1]));
        out[k * stride] = metric == UPW_METRIC_COSINE ? cosine_of(main, squares) : main;
    }
}

#define DEFINE_FLOAT_KERNEL(name, metric)                                                          \
    INLINE float name(const void *query, const uint8_t *row, size_t size) {                        \
        float result;                                                                              \
        measure_together(query, &row, 1, 1, size, &result, metric);                                \
        return result;                                                                             \
    }                                                                                              \
    DEFINE_ROW_KERNEL(TARGET_AVX512, name)                                                         \
    static TARGET_AVX512 void name##_streams(const void *query, const uint8_t *const *rows,        \
                                             size_t count, size_t size, float *out) {              \
        size_t part = rows_per_stream(rows, count, size), done = STREAMS * part;                   \
        for (size_t i = 0; i < part; i++)                                                          \
            measure_together(query, rows + i, STREAMS, part, size, out + i, metric);               \
        name##_rows(query, rows + done, count - done, size, out + done);                           \
    }

DEFINE_FLOAT_KERNEL(l2, UPW_METRIC_L2)
DEFINE_FLOAT_KERNEL(dot, UPW_METRIC_DOT)
DEFINE_FLOAT_KERNEL(cosine, UPW_METRIC_COSINE)

/* ---- Bits and codes ---- */

INLINE __m512i low_halves(__m512i v) {
    return _mm512_and_si512(v, _mm512_set1_epi8(15));
}

INLINE __m512i high_halves(__m512i v) {
    return low_halves(_mm512_srli_epi16(v, 4));
}

/* Each of these gives 16 partial sums. */
INLINE __m512i hamming(const uint8_t *query, const uint8_t *row, size_t size) {
    __m512i sum = _mm512_setzero_si512();
    for (size_t i = 0; i < size; i += 64) {
        __m512i x =
            _mm512_xor_si512(load_up_to(query + i, size - i), load_up_to(row + i, size - i));
        sum = _mm512_add_epi32(sum, _mm512_popcnt_epi32(x));
    }
    return sum;
}

INLINE __m512i dot4(const uint8_t *query, const uint8_t *code, size_t size) {
    __m512i low = _mm512_setzero_si512(), high = low;
    for (size_t i = 0; i < size; i += 64) {
        __m512i both = load_up_to(code + i, size - i);
        low = _mm512_dpbusd_epi32(low, low_halves(both), load_up_to(query + i, size - i));
        high = _mm512_dpbusd_epi32(high, high_halves(both), load_up_to(query + size + i, size - i));
    }
    return _mm512_add_epi32(low, high);
}

INLINE __m512i dot7(const uint8_t *query, const uint8_t *code, size_t size) {
    __m512i sum = _mm512_setzero_si512();
    size_t i = 0;
    for (; i + 64 <= size; i += 64)
        sum = _mm512_dpbusd_epi32(sum, _mm512_loadu_si512(code + i), _mm512_loadu_si512(query + i));
    if (i == size) return sum;
    return _mm512_dpbusd_epi32(sum, load_up_to(code + i, size - i),
                               load_up_to(query + i, size - i));
}

INLINE __m512i add_pairs(__m512i a, __m512i b) {
    return _mm512_add_epi32(_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b));
}

/* Adding up the lanes costs more than a short row does, so four rows share that work. */
INLINE __m128 total_of_four(__m512i a, __m512i b, __m512i c, __m512i d) {
    __m512i ab = add_pairs(a, b), cd = add_pairs(c, d);
    __m512i all = _mm512_add_epi32(_mm512_unpacklo_epi64(ab, cd), _mm512_unpackhi_epi64(ab, cd));
    __m256i half = _mm256_add_epi32(_mm512_castsi512_si256(all), _mm512_extracti64x4_epi64(all, 1));
    return _mm_cvtepi32_ps(
        _mm_add_epi32(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1)));
}

#define DEFINE_CODE_KERNEL(name)                                                                   \
    static TARGET_AVX512 void name##_rows(const void *query, const uint8_t *const *rows,           \
                                          size_t count, size_t size, float *out) {                 \
        size_t i = 0;                                                                              \
        for (; i + 4 <= count; i += 4)                                                             \
            _mm_storeu_ps(out + i, total_of_four(name(query, rows[i], size),                       \
                                                 name(query, rows[i + 1], size),                   \
                                                 name(query, rows[i + 2], size),                   \
                                                 name(query, rows[i + 3], size)));                 \
        for (; i < count; i++)                                                                     \
            out[i] = (float)_mm512_reduce_add_epi32(name(query, rows[i], size));                   \
    }

DEFINE_CODE_KERNEL(hamming)
DEFINE_CODE_KERNEL(dot4)
DEFINE_CODE_KERNEL(dot7)

/* ---- Sign codes ---- */

/* Four bytes of each row's code, one in each quarter of the register. */
INLINE __m512i look_up(const uint8_t *codes, const uint8_t *tables, size_t size) {
    __m512i both = _mm512_loadu_si512(codes);
    return _mm512_add_epi8(
        _mm512_shuffle_epi8(_mm512_loadu_si512(tables), low_halves(both)),
        _mm512_shuffle_epi8(_mm512_loadu_si512(tables + size), high_halves(both)));
}

INLINE __m128i add_quarters(__m512i v) {
    __m256i halves = _mm256_add_epi16(_mm512_castsi512_si256(v), _mm512_extracti64x4_epi64(v, 1));
    return _mm_add_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
}

/* The sums are made as in kernels_avx2.c. */
static TARGET_AVX512 void scan_signs(const sign_scan *scan, const uint8_t *blocks, size_t count,
                                     const uint8_t *upcoming, float *out, uint16_t *within) {
    const sign_scan s = *scan;
    size_t size = s.code_bytes * SIGN_ROWS;
    for (size_t b = 0, start = 0; b < count; b++, start += size + CACHE_LINE, out += SIGN_ROWS) {
        const uint8_t *block = blocks + start;
        __m512i totals = _mm512_setzero_si512();
        for (size_t at = 0; at < size;) {
            __m512i pairs = _mm512_setzero_si512(), odd = pairs;
            for (size_t end = MIN(at + SIGN_STRETCH * SIGN_ROWS, size); at < end; at += 128) {
                prefetch_at(upcoming, start + at);
                prefetch_at(upcoming, start + at + 64);
                __m512i four = _mm512_add_epi8(look_up(block + at, s.tables + at, size),
                                               look_up(block + at + 64, s.tables + at + 64, size));
                pairs = _mm512_add_epi16(pairs, four);
                odd = _mm512_add_epi16(odd, _mm512_srli_epi16(four, 8));
            }
            __m128i odds = add_quarters(odd);
            __m128i evens = _mm_sub_epi16(add_quarters(pairs), _mm_slli_epi16(odds, 8));
            __m256i first = _mm256_cvtepu16_epi32(_mm_unpacklo_epi16(evens, odds));
            __m256i last = _mm256_cvtepu16_epi32(_mm_unpackhi_epi16(evens, odds));
            totals = _mm512_add_epi32(totals,
                                      _mm512_inserti64x4(_mm512_castsi256_si512(first), last, 1));
        }
        prefetch_at(upcoming, start + size);
        __m512i words = _mm512_loadu_si512(block + size);
        __m512 along = _mm512_fmadd_ps(_mm512_cvtepi32_ps(totals), _mm512_set1_ps(s.scale),
                                       _mm512_set1_ps(s.offset));
        __m512 results =
            _mm512_fnmadd_ps(_mm512_castsi512_ps(_mm512_slli_epi32(words, 16)), along,
                             _mm512_add_ps(_mm512_castsi512_ps(words), _mm512_set1_ps(s.shift)));
        _mm512_storeu_ps(out, results);
        within[b] = _mm512_cmp_ps_mask(results, _mm512_set1_ps(s.limit), _CMP_LE_OQ);
    }
}

static TARGET_AVX512 size_t select_within(const float *values, size_t count, float limit,
                                          uint32_t *out) {
    __m512i places = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    size_t found = 0;
    for (size_t i = 0; i < count; i += SIGN_ROWS) {
        __mmask16 within =
            _mm512_cmp_ps_mask(_mm512_loadu_ps(values + i), _mm512_set1_ps(limit), _CMP_LE_OQ);
        _mm512_storeu_si512(out + found, _mm512_maskz_compress_epi32(within, places));
        found += (size_t)__builtin_popcount(within);
        places = _mm512_add_epi32(places, _mm512_set1_epi32(SIGN_ROWS));
    }
    return found;
}

DEFINE_PLAIN_KERNELS(TARGET_AVX512)

const kernels kernels_avx512 = {
    .widen_f16 = widen_f16_avx2,
    .hadamard = hadamard_avx2,
    .largest = largest_avx2,
    .quantise = quantise_avx2,
    .l2 = l2_streams,
    .dot = dot_streams,
    .cosine = cosine_streams,
    .hamming = hamming_rows,
    .dot4 = dot4_rows,
    .dot7 = dot7_rows,
    .scan_signs = scan_signs,
    .take_signs = take_signs_avx2,
    .cut = cut,
    .widen_code = widen_code,
    .fill_tables = fill_tables,
    .select = select_within,
};
#endif
