/* Quantised codes, and distances estimated from them.
 *
 * A vector x (of length 1 for cosine) is stored as r = R(x - centre), rounded to a grid of 16 or
 * 128 levels that spans its own largest item. R is a fixed rotation that spreads every item over
 * the others, so rounding errors behave like independent noise whatever the data. Each vector has
 * its own grid, so nothing is trained that later data could outgrow: a poor centre only makes the
 * noise larger.
 *
 * A code's scale is chosen to leave the rounding error at right angles to r. The error of an
 * estimated L2 distance then shrinks with the distance itself, and quantiser_noise can say how
 * large it is. A query is treated alike, on 255 levels. For Hamming the code is the vector, without
 * noise.
 *
 * The rotation, that choice of scale and the error bar follow RaBitQ (Gao and Long). Where this
 * departs from it:
 *
 * - A code has 4 or 7 bits for each item, not 1. RaBitQ's multi-bit extension searches for the best
 *   grid, where this takes the one that just spans the vector.
 * - R is two randomised Hadamard transforms, not a dense random matrix, so it costs d log d.
 * - A segment has one centre, not one for each cluster.
 * - The error bar is a standard deviation from a model of rounding noise, not a proven bound. */
#ifndef UPW_INDEX_VECTOR_CODES_H
#define UPW_INDEX_VECTOR_CODES_H

#include "index/vector/space.h"

#define NO_ID UINT32_MAX

enum { BITS_BINARY = 1, BITS_COARSE = 4, BITS_FINE = 7 };

typedef struct code_factors {
    float squares; /* Of r's items. NaN for an id without a code, and so then is any estimate. */
    float scale;   /* r is about scale * (item - the middle level). */
} code_factors;

/* A view of an index's sections. */
typedef struct code_table {
    upw_metric metric;
    uint32_t dimension, bits;
    size_t code_bytes;
    float *centre;
    float *signs; /* Of R: rotation_signs(dimension) of them. */
    code_factors *factors;
    uint8_t *codes;
} code_table;

size_t code_size(uint32_t dimension, uint32_t bits);
size_t rotation_signs(uint32_t dimension);
void rotation_init(code_table *t);

static inline bool has_code(const code_table *t, uint32_t id) {
    return !isnan(t->factors[id].squares);
}

/* A compiler may drop a call that only prefetches, unless it is inlined first. */
static inline __attribute__((always_inline)) void code_prefetch(const code_table *t, uint32_t id) {
    __builtin_prefetch(&t->factors[id]);
    const uint8_t *code = t->codes + id * t->code_bytes;
    for (size_t at = 0; at < MIN(t->code_bytes, PREFETCH_ROW_BYTES); at += CACHE_LINE)
        __builtin_prefetch(code + at);
    if (t->code_bytes % CACHE_LINE) __builtin_prefetch(code + t->code_bytes - 1);
}

/* Quantises one vector at a time, and estimates its distances from stored codes. It is for one
 * thread. Zeroed is safe to free. */
typedef struct quantiser {
    const vector_space *space;
    const code_table *table;
    const void *operand; /* `levels`, or the bytes for Hamming. */
    /* estimate = base + weight * squares - scale * the row's scale * (kernel's sum - offset) */
    float base, weight, scale, offset;
    float squares; /* Of its own items, once centred. */
    /* For queries, with s the row's scale: variance = per_distance * (reach * s^2 + estimate *
     * own_step) + per_step * s^2 + per_squares * squares. Arithmetic adds `rounding` to the
     * deviation. `reach` is the estimate, or the query's distance from the centre if that is less.
     */
    struct noise_terms {
        float per_distance, own_step, per_step, per_squares, rounding;
    } noise;
    float *values; /* Room for one vector. */
    int8_t *levels;
    buffer *memory;
} quantiser;

STATUS quantiser_init(quantiser *p, const vector_space *space, upw_error *err);
void quantiser_free(quantiser *p);

/* Puts a column's row in p->values, as it is to be coded. False if it cannot be: it has a value
 * that is extreme or not finite, or for cosine no direction. */
bool quantiser_load(quantiser *p, const uint8_t *row);
/* Stores the code and factors of a column's row under that id. False, with nothing written, if the
 * row can have none. The quantiser serves as scratch space. */
bool quantiser_encode(quantiser *p, const code_table *t, uint32_t id, const uint8_t *value);

/* Makes later estimates those of distances from this query. It has the form that an exact_ranker
 * holds, and may be p->values. False if it cannot be quantised. */
bool quantiser_set_query(quantiser *p, const code_table *t, const void *query);
void quantiser_estimate(const quantiser *p, const uint32_t *ids, size_t count, float *out);
/* The same for codes that lie far apart in a table too large for the cache. */
void quantiser_estimate_scattered(const quantiser *p, const uint32_t *ids, size_t count,
                                  float *out);

/* ---- Points: vectors as they lie once centred and rotated, which is where lists are made ---- */

/* Room for a point, with zeros after it up to a whole sign code (signs.h). */
static inline size_t point_items(size_t dimension) {
    return round_up(dimension, 8 * SIGN_UNIT);
}

/* The point that a code stands for. `frame` has the centre and the rotation, and differs from `t`
 * only for Hamming, where each bit is an item. Returns by how much the point's squared length
 * exceeds that of the vector which was coded. */
float code_to_point(const kernels *k, const code_table *t, uint32_t id, const code_table *frame,
                    float *out);
/* Stores a point as a fine code, whose factors are those of the rounded point. */
void quantiser_store_point(quantiser *p, const code_table *t, uint32_t id, const float *point);
/* Makes later estimates those of squared distances from this point. */
void quantiser_set_point(quantiser *p, const code_table *t, const float *point);
/* The same for a point that is stored as a fine code. */
void quantiser_set_id(quantiser *p, const code_table *t, uint32_t id);

/* The standard deviation of the error in a query's estimate for that id. */
static inline float quantiser_noise(const quantiser *p, uint32_t id, float estimate) {
    const struct noise_terms *n = &p->noise;
    code_factors f = p->table->factors[id];
    float step = f.scale * f.scale, distance = MAX(estimate, 0);
    float variance = n->per_distance * (MIN(distance, p->base) * step + distance * n->own_step) +
                     n->per_step * step + n->per_squares * f.squares;
    return sqrtf(variance) + n->rounding;
}

#endif
