/* Quantised codes, and distances estimated from them.
 *
 * A vector x (of length 1 for cosine) is stored as r = R(x - centre), rounded to a grid of 16 or
 * 128 levels that spans its own largest item. R is a fixed rotation that spreads every item over
 * the others, so rounding errors behave like independent noise whatever the data. No range is
 * shared between rows, so none can be outgrown: a poor centre only makes the noise larger.
 *
 * A code's scale is chosen to leave the rounding error at right angles to r. The error of an
 * estimated L2 distance then shrinks with the distance itself, and probe_noise can say how large it
 * is. A query is treated alike, on 255 levels. For Hamming the code is the vector, without noise.
 */
#ifndef UPW_INDEX_VECTOR_CODES_H
#define UPW_INDEX_VECTOR_CODES_H

#include "index/vector/space.h"

#define NO_ID UINT32_MAX
#define TIE_DISTANCE 0x1p-92f

enum { BITS_BINARY = 1, BITS_COARSE = 4, BITS_FINE = 7 };

typedef struct code_factors {
    float squares; /* Of r's items. NaN for a row without a code, and so then is any estimate. */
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

/* A vector in the form that is compared with codes. Zeroed is safe to free. */
typedef struct probe {
    const vector_space *space;
    const code_table *table;
    const void *operand; /* `levels`, or the bytes for Hamming. */
    /* estimate = base + weight * squares - scale * the row's scale * (kernel's sum - offset) */
    float base, weight, scale, offset;
    float squares; /* Of its own items, once centred. */
    /* For queries, with s the row's scale: variance = per_distance * estimate * (s^2 + own_step) +
     * per_step * s^2 + per_squares * squares. Arithmetic adds `rounding` to the deviation. */
    struct noise_terms {
        float per_distance, own_step, per_step, per_squares, rounding;
    } noise;
    uint32_t id;   /* That it is aimed at, or NO_ID for a query. */
    float *values; /* Room for one vector. */
    int8_t *levels;
    buffer *memory;
} probe;

STATUS probe_init(probe *p, const vector_space *space, upw_error *err);
void probe_free(probe *p);

/* Puts a column's row in p->values, as it is to be coded. False if it cannot be: it has a value
 * that is extreme or not finite, or for cosine no direction. */
bool probe_load(probe *p, const uint8_t *row);
/* Writes the code and factors of a column's row. False, with nothing written, if it can have none.
 * The probe serves as scratch space. */
bool probe_encode(probe *p, const code_table *t, uint32_t id, const uint8_t *value);

/* Aims the probe at a query, in the form that a meter holds; this may be p->values. False if the
 * query cannot be coded. */
bool probe_set_query(probe *p, const code_table *t, const void *query);
/* Aims it at a row's code. Estimates are then L2 or Hamming distances between codes. Rows that the
 * codes cannot tell apart get distances below TIE_DISTANCE, as if they lay along a very short line
 * in row order: a crowd of near copies then still links up into a connected graph. */
void probe_set_id(probe *p, const code_table *t, uint32_t id);
void probe_estimate(const probe *p, const uint32_t *ids, size_t count, float *out);

/* The standard deviation of the error in a query's estimate for a row. */
static inline float probe_noise(const probe *p, uint32_t id, float estimate) {
    const struct noise_terms *n = &p->noise;
    code_factors f = p->table->factors[id];
    float step = f.scale * f.scale;
    float variance = n->per_distance * MAX(estimate, 0) * (step + n->own_step) +
                     n->per_step * step + n->per_squares * f.squares;
    return sqrtf(variance) + n->rounding;
}

#endif
