/* The kernels for AArch64's baseline NEON. */
#include "index/vector/kernels_plain.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define INLINE static inline __attribute__((always_inline))

INLINE float32x4_t add_term(float32x4_t sum, const uint8_t *a, const uint8_t *b,
                            bool squared_difference) {
    float32x4_t x = vreinterpretq_f32_u8(vld1q_u8(a)), y = vreinterpretq_f32_u8(vld1q_u8(b));
    if (squared_difference) x = y = vsubq_f32(x, y);
    return vfmaq_f32(sum, x, y);
}

INLINE float sum_terms(const uint8_t *a, const uint8_t *b, size_t size, bool squared_difference) {
    float32x4_t s0 = vdupq_n_f32(0), s1 = s0, s2 = s0, s3 = s0;
    size_t i = 0;
    for (; i + 64 <= size; i += 64) {
        s0 = add_term(s0, a + i, b + i, squared_difference);
        s1 = add_term(s1, a + i + 16, b + i + 16, squared_difference);
        s2 = add_term(s2, a + i + 32, b + i + 32, squared_difference);
        s3 = add_term(s3, a + i + 48, b + i + 48, squared_difference);
    }
    for (; i + 16 <= size; i += 16) s0 = add_term(s0, a + i, b + i, squared_difference);
    float sum = vaddvq_f32(vaddq_f32(vaddq_f32(s0, s1), vaddq_f32(s2, s3)));
    for (; i < size; i += 4) {
        float x = load_f32(a + i), y = load_f32(b + i);
        sum = squared_difference ? fmaf(x - y, x - y, sum) : fmaf(x, y, sum);
    }
    return sum;
}

INLINE float l2(const void *query, const uint8_t *row, size_t size) {
    return sum_terms(query, row, size, true);
}

INLINE float dot(const void *query, const uint8_t *row, size_t size) {
    return sum_terms(query, row, size, false);
}

INLINE float cosine(const void *query, const uint8_t *row, size_t size) {
    return cosine_of(dot(query, row, size), dot(row, row, size));
}

INLINE float hamming(const uint8_t *query, const uint8_t *row, size_t size) {
    uint32x4_t sum = vdupq_n_u32(0);
    size_t i = 0;
    for (; i + 16 <= size; i += 16) {
        uint8x16_t bits = vcntq_u8(veorq_u8(vld1q_u8(query + i), vld1q_u8(row + i)));
        sum = vpadalq_u16(sum, vpaddlq_u8(bits));
    }
    return (float)(vaddvq_u32(sum) + differing_bits(query + i, row + i, size - i));
}

/* 16-bit sums of two products each. The items are below 128, so they are their own int8. */
INLINE int16x8_t products(const int8_t *query, uint8x16_t items) {
    int8x16_t q = vld1q_s8(query), x = vreinterpretq_s8_u8(items);
    return vmlal_high_s8(vmull_s8(vget_low_s8(q), vget_low_s8(x)), q, x);
}

INLINE int16x8_t dot4_half_block(const int8_t *query, const uint8_t *code, size_t size) {
    uint8x16_t both = vld1q_u8(code);
    return vaddq_s16(products(query, vandq_u8(both, vdupq_n_u8(15))),
                     products(query + size, vshrq_n_u8(both, 4)));
}

INLINE float dot4(const int8_t *query, const uint8_t *code, size_t size) {
    int32x4_t sum = vdupq_n_s32(0);
    for (size_t i = 0; i < size; i += 32)
        sum = vpadalq_s16(sum, vaddq_s16(dot4_half_block(query + i, code + i, size),
                                         dot4_half_block(query + i + 16, code + i + 16, size)));
    return (float)vaddvq_s32(sum);
}

INLINE float dot7(const int8_t *query, const uint8_t *code, size_t size) {
    int32x4_t even = vdupq_n_s32(0), odd = even;
    for (size_t i = 0; i < size; i += 32) {
        even = vpadalq_s16(even, products(query + i, vld1q_u8(code + i)));
        odd = vpadalq_s16(odd, products(query + i + 16, vld1q_u8(code + i + 16)));
    }
    return (float)vaddvq_s32(vaddq_s32(even, odd));
}

DEFINE_ROW_KERNEL(, l2)
DEFINE_ROW_KERNEL(, dot)
DEFINE_ROW_KERNEL(, cosine)
DEFINE_ROW_KERNEL(, hamming)
DEFINE_ROW_KERNEL(, dot4)
DEFINE_ROW_KERNEL(, dot7)

/* One byte of each row's code. */
INLINE uint8x16_t look_up(const uint8_t *codes, const uint8_t *tables, size_t size) {
    uint8x16_t both = vld1q_u8(codes);
    return vaddq_u8(vqtbl1q_u8(vld1q_u8(tables), vandq_u8(both, vdupq_n_u8(15))),
                    vqtbl1q_u8(vld1q_u8(tables + size), vshrq_n_u8(both, 4)));
}

INLINE unsigned finish_signs(const sign_scan *s, uint32x4_t totals, const uint8_t *factors,
                             float *out) {
    uint32x4_t words = vreinterpretq_u32_u8(vld1q_u8(factors));
    float32x4_t along = vfmaq_n_f32(vdupq_n_f32(s->offset), vcvtq_f32_u32(totals), s->scale);
    float32x4_t results = vfmsq_f32(vaddq_f32(vreinterpretq_f32_u32(words), vdupq_n_f32(s->shift)),
                                    vreinterpretq_f32_u32(vshlq_n_u32(words, 16)), along);
    vst1q_f32(out, results);
    const uint32x4_t bits = {1, 2, 4, 8};
    return vaddvq_u32(vandq_u32(vcleq_f32(results, vdupq_n_f32(s->limit)), bits));
}

static void scan_signs(const sign_scan *scan, const uint8_t *blocks, size_t count,
                       const uint8_t *upcoming, float *out, uint16_t *within) {
    const sign_scan s = *scan;
    size_t size = s.code_bytes * SIGN_ROWS;
    for (size_t b = 0, start = 0; b < count; b++, start += size + CACHE_LINE) {
        const uint8_t *block = blocks + start;
        uint32x4_t totals[4] = {0};
        for (size_t at = 0; at < size;) {
            uint16x8_t first = vdupq_n_u16(0), last = first;
            for (size_t end = MIN(at + SIGN_STRETCH * SIGN_ROWS, size); at < end; at += 64) {
                prefetch_at(upcoming, start + at);
                for (size_t i = at; i != at + 64; i += 32) {
                    uint8x16_t four = vaddq_u8(look_up(block + i, s.tables + i, size),
                                               look_up(block + i + 16, s.tables + i + 16, size));
                    first = vaddw_u8(first, vget_low_u8(four));
                    last = vaddw_high_u8(last, four);
                }
            }
            totals[0] = vaddw_u16(totals[0], vget_low_u16(first));
            totals[1] = vaddw_high_u16(totals[1], first);
            totals[2] = vaddw_u16(totals[2], vget_low_u16(last));
            totals[3] = vaddw_high_u16(totals[3], last);
        }
        prefetch_at(upcoming, start + size);
        unsigned bits = 0;
        for (size_t i = 0; i < 4; i++, out += 4)
            bits |= finish_signs(&s, totals[i], block + size + 16 * i, out) << 4 * i;
        within[b] = (uint16_t)bits;
    }
}

static residual_sums take_signs(const float *point, const float *centroid, size_t count,
                                uint8_t *code) {
    float32x4_t squares = vdupq_n_f32(0), magnitudes = squares, along = squares;
    const uint32x4_t bits[2] = {{1, 2, 4, 8}, {16, 32, 64, 128}};
    for (size_t i = 0; i < count; i += 8) {
        uint32x4_t chosen = vdupq_n_u32(0);
        for (size_t half = 0; half < 2; half++) {
            float32x4_t c = vld1q_f32(centroid + i + 4 * half);
            float32x4_t r = vsubq_f32(vld1q_f32(point + i + 4 * half), c);
            uint32x4_t greater = vcgtzq_f32(r);
            squares = vfmaq_f32(squares, r, r);
            magnitudes = vaddq_f32(magnitudes, vabsq_f32(r));
            along = vaddq_f32(along, vbslq_f32(greater, c, vnegq_f32(c)));
            chosen = vorrq_u32(chosen, vandq_u32(greater, bits[half]));
        }
        code[i / 8] = (uint8_t)vaddvq_u32(chosen);
    }
    return (residual_sums){vaddvq_f32(squares), vaddvq_f32(magnitudes), vaddvq_f32(along)};
}

static size_t select_within(const float *values, size_t count, float limit, uint32_t *out) {
    const uint32x4_t lanes = {1, 2, 4, 8};
    size_t found = 0;
    for (size_t i = 0; i < count; i += SIGN_ROWS) {
        uint32x4_t all = vdupq_n_u32(0);
        for (size_t at = SIGN_ROWS; at; at -= 4) {
            uint32x4_t within = vcleq_f32(vld1q_f32(values + i + at - 4), vdupq_n_f32(limit));
            all = vorrq_u32(vshlq_n_u32(all, 4), vandq_u32(within, lanes));
        }
        for (unsigned bits = vaddvq_u32(all); bits; bits &= bits - 1)
            out[found++] = (uint32_t)i + (uint32_t)__builtin_ctz(bits);
    }
    return found;
}

static void widen_f16(const uint8_t *items, size_t count, float *out) {
    size_t i = 0;
    for (; i + 4 <= count; i += 4)
        vst1q_f32(out + i, vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(items + 2 * i))));
    kernels_scalar.widen_f16(items + 2 * i, count - i, out + i);
}

static void hadamard(float *values, const float *signs, size_t count) {
    if (count < 4) {
        kernels_scalar.hadamard(values, signs, count);
        return;
    }
    const float32x4_t by_ones = {1, -1, 1, -1}, by_twos = {1, 1, -1, -1};
    for (size_t i = 0; i < count; i += 4) {
        float32x4_t v = vmulq_f32(vld1q_f32(values + i), vld1q_f32(signs + i));
        v = vfmaq_f32(vrev64q_f32(v), v, by_ones);
        vst1q_f32(values + i, vfmaq_f32(vextq_f32(v, v, 2), v, by_twos));
    }
    for (size_t span = 4; span < count; span *= 2)
        for (size_t pair = 0; pair < count / 2; pair += 4) {
            float *first = values + pair + (pair & ~(span - 1));
            float32x4_t a = vld1q_f32(first), b = vld1q_f32(first + span);
            vst1q_f32(first, vaddq_f32(a, b));
            vst1q_f32(first + span, vsubq_f32(a, b));
        }
}

static float largest(const float *values, size_t count) {
    float32x4_t most = vdupq_n_f32(0);
    size_t i = 0;
    for (; i + 4 <= count; i += 4) most = vmaxq_f32(most, vabsq_f32(vld1q_f32(values + i)));
    return fmaxf(vmaxvq_f32(most), kernels_scalar.largest(values + i, count - i));
}

static float quantise(const float *values, size_t count, float factor, float shift, int8_t *out) {
    float32x4_t shifts = vdupq_n_f32(shift), sum = vdupq_n_f32(0);
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        int16x4_t halves[2];
        for (size_t half = 0; half < 2; half++) {
            float32x4_t v = vld1q_f32(values + i + 4 * half);
            float32x4_t levels = vrndnq_f32(vfmaq_n_f32(shifts, v, factor));
            sum = vfmaq_f32(sum, v, vsubq_f32(levels, shifts));
            halves[half] = vmovn_s32(vcvtq_s32_f32(levels));
        }
        vst1_s8(out + i, vmovn_s16(vcombine_s16(halves[0], halves[1])));
    }
    return vaddvq_f32(sum) + kernels_scalar.quantise(values + i, count - i, factor, shift, out + i);
}

DEFINE_PLAIN_KERNELS()

const kernels kernels_neon = {
    .l2 = l2_rows,
    .dot = dot_rows,
    .cosine = cosine_rows,
    .hamming = hamming_rows,
    .dot4 = dot4_rows,
    .dot7 = dot7_rows,
    .scan_signs = scan_signs,
    .take_signs = take_signs,
    .cut = cut,
    .widen_code = widen_code,
    .fill_tables = fill_tables,
    .select = select_within,
    .widen_f16 = widen_f16,
    .hadamard = hadamard,
    .largest = largest,
    .quantise = quantise,
};
#endif
