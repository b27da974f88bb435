#include "index/vector/signs.h"

#include <stdlib.h>

static uint32_t bits_of(float value) {
    return load_u32(&value);
}

static float float_of(uint32_t bits) {
    return load_f32((const uint8_t *)&bits);
}

/* Each factor keeps 8 significant bits. `base` is worked out from the rounded step, so rounding
 * adds little to the noise. */
float signs_encode(const vector_space *space, const float *point, float excess,
                   const float *centroid, uint8_t *scratch, uint8_t *block, size_t row) {
    size_t size = sign_code_bytes(space->dimension);
    residual_sums r = space->kernels->take_signs(point, centroid, 8 * size, scratch);
    for (size_t i = 0; i < size; i++) block[i * SIGN_ROWS + row] = scratch[i];

    uint32_t step = r.magnitudes > 0 ? (bits_of(r.squares / r.magnitudes) + 0x8000) >> 16 : 0;
    float base = r.squares - excess + 2 * float_of(step << 16) * r.centroid_along;
    uint32_t wanted = space->metric == UPW_METRIC_DOT ? 0 : bits_of(base);
    /* Of the words that end in `step`, the nearest. For 0 that would be a denormal, which some
     * processors are slow to add. */
    uint32_t magnitude = MAX(wanted & INT32_MAX, bits_of(0x1p-120f));
    uint32_t word =
        (wanted & ~(uint32_t)INT32_MAX) | ((magnitude + 0x8000 - step) & 0x7fff0000) | step;
    store_u32(block + size * SIGN_ROWS + row * sizeof word, word);
    return r.squares;
}

void signs_clear_block(uint8_t *block, size_t dimension) {
    size_t size = sign_code_bytes(dimension) * SIGN_ROWS;
    memset(block, 0, size);
    for (size_t row = 0; row < SIGN_ROWS; row++)
        store_u32(block + size + row * sizeof(uint32_t), bits_of(NAN));
}

void sign_query_init(sign_query *q, const quantiser *p, uint8_t *tables) {
    size_t size = sign_code_bytes(p->space->dimension);
    const int8_t *levels = p->levels;
    int widest = 1, magnitudes = 0;
    for (size_t i = 0; i < 8 * size; i += 4) {
        int sum = abs(levels[i]) + abs(levels[i + 1]) + abs(levels[i + 2]) + abs(levels[i + 3]);
        widest = MAX(widest, sum);
        magnitudes += sum;
    }
    int factor = (MAX_TABLE_ENTRY << TABLE_FRACTION_BITS) / widest;
    p->space->kernels->fill_tables(levels, size, factor, tables);

    /* q.s is twice the magnitudes that agree, less all of them. */
    bool is_dot = p->weight == 0;
    float weight = is_dot ? 1 : p->weight, level = p->scale / (is_dot ? 1 : 2 * weight);
    float entry = 2 * level * (1 << TABLE_FRACTION_BITS) / (float)factor, times = is_dot ? 1 : 2;
    *q = (sign_query){.scan = {tables, size, times * entry},
                      .offset = -times * level * (float)magnitudes,
                      .table_variance = entry * entry * (float)(2 * size) / 12,
                      .query_squares = is_dot ? p->squares : -1,
                      .weight = weight};
}
