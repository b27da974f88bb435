/* Sign codes: one bit for each item of a point's residual r = point - centroid (RaBitQ).
 *
 * With s the signs of r as 1 and -1, r is about step * s. The squared distance from a query q is
 *
 *     |q - centroid|^2 + |r|^2 - 2 (q - centroid).r
 *
 * and so about |q - centroid|^2 + base - 2 step q.s, where `base` does not depend on q. Only q.s is
 * left to compute for each row. Tables of q's sums over each four items give it for 16 rows at a
 * time, by byte shuffles (FastScan), and one set of tables serves all the lists of an index.
 *
 * For dot products `base` is 0, and the estimate is that of the centroid less step q.s. */
#ifndef UPW_INDEX_VECTOR_SIGNS_H
#define UPW_INDEX_VECTOR_SIGNS_H

#include "index/vector/codes.h"

static inline size_t sign_code_bytes(size_t dimension) {
    return point_items(dimension) / 8;
}

/* Writes one row of a block (kernels.h), and returns |r|^2. `excess` is code_to_point's, and
 * `scratch` has room for one code. */
float signs_encode(const vector_space *space, const float *point, float excess,
                   const float *centroid, uint8_t *scratch, uint8_t *block, size_t row);

/* Leaves rows whose results are NaN, to pad a list with. */
void signs_clear_block(uint8_t *block, size_t dimension);

/* One query's tables. */
typedef struct sign_query {
    sign_scan scan;
    float offset;         /* Of `scan`, without a margin. */
    float table_variance; /* What the tables' rounding adds to that of q.s. */
    float query_squares;  /* For dot products, |q|^2; otherwise negative. */
    float weight;         /* A result, times this, is in the metric's units. */
} sign_query;

static inline size_t sign_tables_bytes(size_t dimension) {
    return 2 * SIGN_ROWS * sign_code_bytes(dimension);
}

/* From the query or point that the quantiser holds. */
void sign_query_init(sign_query *q, const quantiser *p, uint8_t *tables);

/* Prepares to scan a list whose centroid is at `distance`. A row is within the limit if its
 * estimate, less so many deviations of its noise, is at most `bound`. Returns the deviation for a
 * step of 1. */
static inline float sign_query_aim(sign_query *q, float distance, float deviations, float bound) {
    /* Signs keep 2 / pi of a residual's energy, and the rest is noise in a random direction. */
    const float lost_share = 0.3634f;
    bool is_dot = q->query_squares >= 0;
    float squares = is_dot ? q->query_squares : MAX(distance, 0) / q->weight;
    float noise = (is_dot ? 1.0f : 2.0f) * sqrtf(lost_share * squares + q->table_variance);
    q->scan.offset = q->offset + deviations * noise;
    q->scan.shift = distance / q->weight;
    q->scan.limit = bound / q->weight;
    return q->weight * noise;
}

/* Of a row among consecutive blocks. */
static inline float sign_step(const uint8_t *blocks, size_t code_bytes, size_t row) {
    const uint8_t *factors =
        blocks + row / SIGN_ROWS * sign_block_bytes(code_bytes) + code_bytes * SIGN_ROWS;
    uint32_t bits = load_u32(factors + row % SIGN_ROWS * sizeof bits) << 16;
    return load_f32((const uint8_t *)&bits);
}

#endif
