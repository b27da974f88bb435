/* The scalar kernels, and the choice among the tables. */
#include "index/vector/kernels_plain.h"

/* Independent partial sums keep the rounding error of long vectors near that of the wide tables. */
enum { LANES = 8 };

static float total(const float sums[LANES]) {
    return ((sums[0] + sums[4]) + (sums[2] + sums[6])) +
           ((sums[1] + sums[5]) + (sums[3] + sums[7]));
}

static inline float term(const uint8_t *a, const uint8_t *b, size_t i, bool squared_difference) {
    float x = load_f32(a + 4 * i), y = load_f32(b + 4 * i);
    return squared_difference ? (x - y) * (x - y) : x * y;
}

static inline float sum_terms(const uint8_t *a, const uint8_t *b, size_t count,
                              bool squared_difference) {
    float sums[LANES] = {0};
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            sums[lane] += term(a, b, i + lane, squared_difference);
    float sum = total(sums);
    for (; i < count; i++) sum += term(a, b, i, squared_difference);
    return sum;
}

static float l2(const void *query, const uint8_t *row, size_t size) {
    return sum_terms(query, row, size / 4, true);
}

static float dot(const void *query, const uint8_t *row, size_t size) {
    return sum_terms(query, row, size / 4, false);
}

static float cosine(const void *query, const uint8_t *row, size_t size) {
    return cosine_of(dot(query, row, size), dot(row, row, size));
}

static float hamming(const uint8_t *query, const uint8_t *row, size_t size) {
    return (float)differing_bits(query, row, size);
}

static float dot4(const int8_t *query, const uint8_t *code, size_t size) {
    int32_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += query[i] * (code[i] & 15) + query[size + i] * (code[i] >> 4);
    return (float)sum;
}

static float dot7(const int8_t *query, const uint8_t *code, size_t size) {
    int32_t sum = 0;
    for (size_t i = 0; i < size; i++) sum += query[i] * code[i];
    return (float)sum;
}

DEFINE_ROW_KERNEL(, l2)
DEFINE_ROW_KERNEL(, dot)
DEFINE_ROW_KERNEL(, cosine)
DEFINE_ROW_KERNEL(, hamming)
DEFINE_ROW_KERNEL(, dot4)
DEFINE_ROW_KERNEL(, dot7)

static void scan_signs(const sign_scan *s, const uint8_t *blocks, size_t count,
                       const uint8_t *upcoming, float *out, uint16_t *within) {
    (void)upcoming;
    size_t size = s->code_bytes * SIGN_ROWS;
    for (size_t b = 0; b < count; b++, blocks += sign_block_bytes(s->code_bytes)) {
        within[b] = 0;
        for (size_t row = 0; row < SIGN_ROWS; row++, out++) {
            uint32_t sum = 0, word;
            for (size_t at = 0; at < size; at += SIGN_ROWS) {
                uint8_t both = blocks[at + row];
                sum += s->tables[at + (both & 15)] + s->tables[size + at + (both >> 4)];
            }
            const uint8_t *factors = blocks + size + row * sizeof word;
            memcpy(&word, factors, sizeof word);
            word <<= 16;
            float step = load_f32((const uint8_t *)&word);
            *out = s->shift + load_f32(factors) - step * (s->scale * (float)sum + s->offset);
            within[b] |= (uint16_t)((*out <= s->limit) << row);
        }
    }
}

static residual_sums take_signs(const float *point, const float *centroid, size_t count,
                                uint8_t *code) {
    float squares[LANES] = {0}, magnitudes[LANES] = {0}, along[LANES] = {0};
    for (size_t i = 0; i < count; i += LANES) {
        unsigned bits = 0;
        for (size_t lane = 0; lane < LANES; lane++) {
            float c = centroid[i + lane], r = point[i + lane] - c;
            squares[lane] += r * r;
            magnitudes[lane] += fabsf(r);
            along[lane] += r > 0 ? c : -c;
            bits |= (unsigned)(r > 0) << lane;
        }
        code[i / LANES] = (uint8_t)bits;
    }
    return (residual_sums){total(squares), total(magnitudes), total(along)};
}

static size_t select_within(const float *values, size_t count, float limit, uint32_t *out) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (values[i] <= limit) out[found++] = (uint32_t)i;
    return found;
}

static float half_to_float(uint32_t half) {
    uint32_t exponent = half >> 10 & 31, fraction = half & 1023;
    float magnitude = (float)fraction * 0x1p-24f;
    if (exponent) {
        uint32_t bits = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
        memcpy(&magnitude, &bits, sizeof bits);
    }
    return half >> 15 ? -magnitude : magnitude;
}

static void widen_f16(const uint8_t *items, size_t count, float *out) {
    for (size_t i = 0; i < count; i++)
        out[i] = half_to_float(items[2 * i] | (uint32_t)items[2 * i + 1] << 8);
}

static void hadamard(float *values, const float *signs, size_t count) {
    for (size_t i = 0; i < count; i++) values[i] *= signs[i];
    for (size_t span = 1; span < count; span *= 2)
        for (size_t start = 0; start < count; start += 2 * span)
            for (size_t i = start; i < start + span; i++) {
                float a = values[i], b = values[i + span];
                values[i] = a + b;
                values[i + span] = a - b;
            }
}

static float largest(const float *values, size_t count) {
    float most = 0;
    for (size_t i = 0; i < count; i++) most = fabsf(values[i]) > most ? fabsf(values[i]) : most;
    return most;
}

static float quantise(const float *values, size_t count, float factor, float shift, int8_t *out) {
    float sum = 0;
    for (size_t i = 0; i < count; i++) {
        float level = rintf(values[i] * factor + shift);
        out[i] = (int8_t)level;
        sum += values[i] * (level - shift);
    }
    return sum;
}

DEFINE_PLAIN_KERNELS()

const kernels kernels_scalar = {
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

const kernels *kernels_for(simd_level level) {
    static const kernels *const tables[SIMD_AVX512 + 1] = {
        [SIMD_SCALAR] = &kernels_scalar,
#if defined(__x86_64__)
        [SIMD_AVX2] = &kernels_avx2,
        [SIMD_AVX512] = &kernels_avx512,
#elif defined(__aarch64__)
        [SIMD_NEON] = &kernels_neon,
#endif
    };
    return tables[level];
}
