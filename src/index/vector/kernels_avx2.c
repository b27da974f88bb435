/* The kernels for AVX2 with FMA and F16C. */
#include "index/vector/kernels_plain.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define INLINE static inline __attribute__((always_inline)) TARGET_AVX2

INLINE __m256 load_floats(const uint8_t *from) {
    return _mm256_loadu_ps((const void *)from);
}

INLINE __m256i load_bytes(const void *from) {
    return _mm256_loadu_si256(from);
}

/* The first `size` bytes, below 32, followed by zeros. */
INLINE __m256 load_last_floats(const uint8_t *from, size_t size) {
    __m256i offsets = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    return _mm256_maskload_ps((const void *)from,
                              _mm256_cmpgt_epi32(_mm256_set1_epi32((int)size), offsets));
}

INLINE float sum_floats(__m256 v) {
    __m128 x = _mm_add_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    x = _mm_add_ps(x, _mm_movehl_ps(x, x));
    return _mm_cvtss_f32(_mm_add_ss(x, _mm_movehdup_ps(x)));
}

INLINE float sum_ints(__m256i v) {
    __m128i x = _mm_add_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1));
    x = _mm_add_epi32(x, _mm_unpackhi_epi64(x, x));
    return _mm_cvtss_f32(_mm_cvtepi32_ps(_mm_add_epi32(x, _mm_shuffle_epi32(x, 1))));
}

/* ---- float32 rows ---- */

typedef struct {
    __m256 main, squares; /* `squares` is for cosine, and optimised away elsewhere. */
} sums;

INLINE sums accumulate(sums s, __m256 query, __m256 row, bool squared_difference) {
    __m256 difference = _mm256_sub_ps(query, row);
    s.main = squared_difference ? _mm256_fmadd_ps(difference, difference, s.main)
                                : _mm256_fmadd_ps(query, row, s.main);
    s.squares = _mm256_fmadd_ps(row, row, s.squares);
    return s;
}

INLINE sums combine(sums a, sums b) {
    return (sums){_mm256_add_ps(a.main, b.main), _mm256_add_ps(a.squares, b.squares)};
}

/* A row's four independent chains of additions. */
typedef struct {
    sums a, b, c, d;
} chains;

enum { BLOCK_BYTES = 128 };

INLINE void add_block(chains *s, const uint8_t *query, const uint8_t *row, bool l2) {
    s->a = accumulate(s->a, load_floats(query), load_floats(row), l2);
    s->b = accumulate(s->b, load_floats(query + 32), load_floats(row + 32), l2);
    s->c = accumulate(s->c, load_floats(query + 64), load_floats(row + 64), l2);
    s->d = accumulate(s->d, load_floats(query + 96), load_floats(row + 96), l2);
}

/* Adds the rest of a row, from byte `i`. */
INLINE sums finish_row(chains s, const uint8_t *query, const uint8_t *row, size_t i, size_t size,
                       bool l2) {
    for (; i + BLOCK_BYTES <= size; i += BLOCK_BYTES) add_block(&s, query + i, row + i, l2);
    for (; i + 32 <= size; i += 32)
        s.a = accumulate(s.a, load_floats(query + i), load_floats(row + i), l2);
    if (i < size)
        s.b = accumulate(s.b, load_last_floats(query + i, size - i),
                         load_last_floats(row + i, size - i), l2);
    return combine(combine(s.a, s.b), combine(s.c, s.d));
}

INLINE float result_of(sums s, upw_metric metric) {
    float main = sum_floats(s.main);
    return metric == UPW_METRIC_COSINE ? cosine_of(main, sum_floats(s.squares)) : main;
}

INLINE float measure_row(const uint8_t *query, const uint8_t *row, size_t size, upw_metric metric) {
    return result_of(finish_row((chains){0}, query, row, 0, size, metric == UPW_METRIC_L2), metric);
}

INLINE float l2(const void *query, const uint8_t *row, size_t size) {
    return measure_row(query, row, size, UPW_METRIC_L2);
}

INLINE float dot(const void *query, const uint8_t *row, size_t size) {
    return measure_row(query, row, size, UPW_METRIC_DOT);
}

INLINE float cosine(const void *query, const uint8_t *row, size_t size) {
    return measure_row(query, row, size, UPW_METRIC_COSINE);
}

/* A row's additions keep their order, so its result has the same bits as alone. Returns how many of
 * the rows it measured. */
INLINE size_t measure_streams(const uint8_t *query, const uint8_t *const *rows, size_t count,
                              size_t size, float *out, upw_metric metric) {
    size_t part = rows_per_stream(rows, count, size);
    bool l2 = metric == UPW_METRIC_L2;
    for (size_t row = 0; row < part; row++) {
        chains s[STREAMS] = {0};
        size_t i = 0;
        for (; i + BLOCK_BYTES <= size; i += BLOCK_BYTES) {
#pragma GCC unroll 4
            for (size_t k = 0; k < STREAMS; k++)
                add_block(&s[k], query + i, rows[k * part + row] + i, l2);
        }
#pragma GCC unroll 4
        for (size_t k = 0; k < STREAMS; k++) {
            size_t at = k * part + row;
            out[at] = result_of(finish_row(s[k], query, rows[at], i, size, l2), metric);
        }
    }
    return STREAMS * part;
}

/* ---- Bits and codes ---- */

/* POPCNT on words keeps up with memory. */
INLINE float hamming(const uint8_t *query, const uint8_t *row, size_t size) {
    return (float)differing_bits(query, row, size);
}

/* 16-bit sums of four products each, so at most 4 * 15 * 127 in magnitude. */
INLINE __m256i dot4_block(const int8_t *query, const uint8_t *code, size_t size) {
    __m256i both = load_bytes(code), mask = _mm256_set1_epi8(15);
    __m256i low = _mm256_and_si256(both, mask);
    __m256i high = _mm256_and_si256(_mm256_srli_epi16(both, 4), mask);
    return _mm256_add_epi16(_mm256_maddubs_epi16(low, load_bytes(query)),
                            _mm256_maddubs_epi16(high, load_bytes(query + size)));
}

INLINE __m256i add_widened(__m256i sum, __m256i shorts) {
    return _mm256_add_epi32(sum, _mm256_madd_epi16(shorts, _mm256_set1_epi16(1)));
}

INLINE float dot4(const int8_t *query, const uint8_t *code, size_t size) {
    __m256i sum = _mm256_setzero_si256();
    size_t i = 0;
    for (; i + 96 <= size; i += 96) {
        __m256i shorts = _mm256_add_epi16(dot4_block(query + i, code + i, size),
                                          dot4_block(query + i + 32, code + i + 32, size));
        shorts = _mm256_add_epi16(shorts, dot4_block(query + i + 64, code + i + 64, size));
        sum = add_widened(sum, shorts);
    }
    for (; i < size; i += 32) sum = add_widened(sum, dot4_block(query + i, code + i, size));
    return sum_ints(sum);
}

/* Codes have 7 bits, not 8, so that two products fit the 16 bits that VPMADDUBSW gives them. */
INLINE float dot7(const int8_t *query, const uint8_t *code, size_t size) {
    __m256i sum = _mm256_setzero_si256();
    for (size_t i = 0; i < size; i += 32)
        sum = add_widened(sum, _mm256_maddubs_epi16(load_bytes(code + i), load_bytes(query + i)));
    return sum_ints(sum);
}

/* Defines the row_kernel NAME_streams, which leaves to NAME_rows what is not worth streaming. */
#define DEFINE_FLOAT_KERNEL(name, metric)                                                          \
    DEFINE_ROW_KERNEL(TARGET_AVX2, name)                                                           \
    static TARGET_AVX2 void name##_streams(const void *query, const uint8_t *const *rows,          \
                                           size_t count, size_t size, float *out) {                \
        size_t done = measure_streams(query, rows, count, size, out, metric);                      \
        name##_rows(query, rows + done, count - done, size, out + done);                           \
    }

DEFINE_FLOAT_KERNEL(l2, UPW_METRIC_L2)
DEFINE_FLOAT_KERNEL(dot, UPW_METRIC_DOT)
DEFINE_FLOAT_KERNEL(cosine, UPW_METRIC_COSINE)
DEFINE_ROW_KERNEL(TARGET_AVX2, hamming)
DEFINE_ROW_KERNEL(TARGET_AVX2, dot4)
DEFINE_ROW_KERNEL(TARGET_AVX2, dot7)

/* ---- Sign codes ---- */

/* Two bytes of each row's code, one in each half of the register. */
INLINE __m256i look_up(const uint8_t *codes, const uint8_t *tables, size_t size) {
    __m256i both = load_bytes(codes), mask = _mm256_set1_epi8(15);
    __m256i high = _mm256_and_si256(_mm256_srli_epi16(both, 4), mask);
    return _mm256_add_epi8(_mm256_shuffle_epi8(load_bytes(tables), _mm256_and_si256(both, mask)),
                           _mm256_shuffle_epi8(load_bytes(tables + size), high));
}

INLINE __m128i add_halves(__m256i v) {
    return _mm_add_epi16(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1));
}

INLINE unsigned finish_signs(const sign_scan *s, __m256i totals, const uint8_t *factors,
                             float *out) {
    __m256i words = load_bytes(factors);
    __m256 along = _mm256_fmadd_ps(_mm256_cvtepi32_ps(totals), _mm256_set1_ps(s->scale),
                                   _mm256_set1_ps(s->offset));
    __m256 results =
        _mm256_fnmadd_ps(_mm256_castsi256_ps(_mm256_slli_epi32(words, 16)), along,
                         _mm256_add_ps(_mm256_castsi256_ps(words), _mm256_set1_ps(s->shift)));
    _mm256_storeu_ps(out, results);
    return (unsigned)_mm256_movemask_ps(
        _mm256_cmp_ps(results, _mm256_set1_ps(s->limit), _CMP_LE_OQ));
}

/* A 16-bit lane holds two rows' entries. `pairs` adds up whole lanes and `odd` their upper bytes,
 * from which the sums of the lower bytes follow. */
static TARGET_AVX2 void scan_signs(const sign_scan *scan, const uint8_t *blocks, size_t count,
                                   const uint8_t *upcoming, float *out, uint16_t *within) {
    const sign_scan s = *scan;
    size_t size = s.code_bytes * SIGN_ROWS;
    for (size_t b = 0, start = 0; b < count; b++, start += size + CACHE_LINE, out += SIGN_ROWS) {
        const uint8_t *block = blocks + start;
        __m256i first = _mm256_setzero_si256(), last = first;
        for (size_t at = 0; at < size;) {
            __m256i pairs = _mm256_setzero_si256(), odd = pairs;
            for (size_t end = MIN(at + SIGN_STRETCH * SIGN_ROWS, size); at < end; at += 128) {
#pragma GCC unroll 2
                for (size_t i = at; i != at + 128; i += 64) {
                    prefetch_at(upcoming, start + i);
                    __m256i four =
                        _mm256_add_epi8(look_up(block + i, s.tables + i, size),
                                        look_up(block + i + 32, s.tables + i + 32, size));
                    pairs = _mm256_add_epi16(pairs, four);
                    odd = _mm256_add_epi16(odd, _mm256_srli_epi16(four, 8));
                }
            }
            __m128i odds = add_halves(odd);
            __m128i evens = _mm_sub_epi16(add_halves(pairs), _mm_slli_epi16(odds, 8));
            first = _mm256_add_epi32(first, _mm256_cvtepu16_epi32(_mm_unpacklo_epi16(evens, odds)));
            last = _mm256_add_epi32(last, _mm256_cvtepu16_epi32(_mm_unpackhi_epi16(evens, odds)));
        }
        prefetch_at(upcoming, start + size);
        within[b] = (uint16_t)(finish_signs(&s, first, block + size, out) |
                               finish_signs(&s, last, block + size + 32, out + 8) << 8);
    }
}

TARGET_AVX2 residual_sums take_signs_avx2(const float *point, const float *centroid, size_t count,
                                          uint8_t *code) {
    __m256 squares = _mm256_setzero_ps(), magnitudes = squares, along = squares, zero = squares;
    for (size_t i = 0; i < count; i += 8) {
        __m256 c = _mm256_loadu_ps(centroid + i), r = _mm256_sub_ps(_mm256_loadu_ps(point + i), c);
        __m256 greater = _mm256_cmp_ps(r, zero, _CMP_GT_OQ);
        __m256 flip = _mm256_andnot_ps(greater, _mm256_set1_ps(-0.0f));
        squares = _mm256_fmadd_ps(r, r, squares);
        magnitudes = _mm256_add_ps(magnitudes, _mm256_xor_ps(r, flip));
        along = _mm256_add_ps(along, _mm256_xor_ps(c, flip));
        code[i / 8] = (uint8_t)_mm256_movemask_ps(greater);
    }
    return (residual_sums){sum_floats(squares), sum_floats(magnitudes), sum_floats(along)};
}

static TARGET_AVX2 size_t select_within(const float *values, size_t count, float limit,
                                        uint32_t *out) {
    size_t found = 0;
    for (size_t i = 0; i < count; i += 64) {
        uint64_t bits = 0;
        for (size_t at = 0; at < MIN(64, count - i); at += 8) {
            __m256 within =
                _mm256_cmp_ps(_mm256_loadu_ps(values + i + at), _mm256_set1_ps(limit), _CMP_LE_OQ);
            bits |= (uint64_t)_mm256_movemask_ps(within) << at;
        }
        for (; bits; bits &= bits - 1) out[found++] = (uint32_t)i + (uint32_t)__builtin_ctzll(bits);
    }
    return found;
}

/* ---- Single vectors ---- */

TARGET_AVX2 void widen_f16_avx2(const uint8_t *items, size_t count, float *out) {
    size_t i = 0;
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps(out + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(items + 2 * i))));
    if (i < count) kernels_scalar.widen_f16(items + 2 * i, count - i, out + i);
}

/* The transform's first three stages, which stay within one register. */
INLINE __m256 hadamard8(__m256 v) {
    v = _mm256_fmadd_ps(v, _mm256_setr_ps(1, -1, 1, -1, 1, -1, 1, -1), _mm256_permute_ps(v, 0xb1));
    v = _mm256_fmadd_ps(v, _mm256_setr_ps(1, 1, -1, -1, 1, 1, -1, -1), _mm256_permute_ps(v, 0x4e));
    return _mm256_fmadd_ps(v, _mm256_setr_ps(1, 1, 1, 1, -1, -1, -1, -1),
                           _mm256_permute2f128_ps(v, v, 1));
}

TARGET_AVX2 void hadamard_avx2(float *values, const float *signs, size_t count) {
    if (count < 8) {
        kernels_scalar.hadamard(values, signs, count);
        return;
    }
    for (size_t i = 0; i < count; i += 8) {
        __m256 v = _mm256_mul_ps(_mm256_loadu_ps(values + i), _mm256_loadu_ps(signs + i));
        _mm256_storeu_ps(values + i, hadamard8(v));
    }
    for (size_t span = 8; span < count; span *= 2)
        for (size_t pair = 0; pair < count / 2; pair += 8) {
            float *first = values + pair + (pair & ~(span - 1));
            __m256 a = _mm256_loadu_ps(first), b = _mm256_loadu_ps(first + span);
            _mm256_storeu_ps(first, _mm256_add_ps(a, b));
            _mm256_storeu_ps(first + span, _mm256_sub_ps(a, b));
        }
}

TARGET_AVX2 float largest_avx2(const float *values, size_t count) {
    __m256 most = _mm256_setzero_ps(), sign = _mm256_set1_ps(-0.0f);
    size_t i = 0;
    for (; i + 8 <= count; i += 8)
        most = _mm256_max_ps(most, _mm256_andnot_ps(sign, _mm256_loadu_ps(values + i)));
    float rest[16];
    _mm256_storeu_ps(rest, most);
    memcpy(rest + 8, values + i, (count - i) * sizeof *values);
    return kernels_scalar.largest(rest, 8 + count - i);
}

TARGET_AVX2 float quantise_avx2(const float *values, size_t count, float factor, float shift,
                                int8_t *out) {
    __m256 factors = _mm256_set1_ps(factor), shifts = _mm256_set1_ps(shift);
    __m256 sum = _mm256_setzero_ps();
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256 v = _mm256_loadu_ps(values + i);
        __m256i levels = _mm256_cvtps_epi32(_mm256_fmadd_ps(v, factors, shifts));
        sum = _mm256_fmadd_ps(v, _mm256_sub_ps(_mm256_cvtepi32_ps(levels), shifts), sum);
        __m128i shorts =
            _mm_packs_epi32(_mm256_castsi256_si128(levels), _mm256_extracti128_si256(levels, 1));
        _mm_storel_epi64((void *)(out + i), _mm_packs_epi16(shorts, shorts));
    }
    float whole = sum_floats(sum);
    return whole + kernels_scalar.quantise(values + i, count - i, factor, shift, out + i);
}

DEFINE_PLAIN_KERNELS(TARGET_AVX2)

const kernels kernels_avx2 = {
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
    .widen_f16 = widen_f16_avx2,
    .hadamard = hadamard_avx2,
    .largest = largest_avx2,
    .quantise = quantise_avx2,
};
#endif
