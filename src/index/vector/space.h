/* What a column's vectors are, how they are compared, and how their rows are fetched. */
#ifndef UPW_INDEX_VECTOR_SPACE_H
#define UPW_INDEX_VECTOR_SPACE_H

#include "index/vector/kernels.h"
#include "index/vector/vector.h"

typedef struct vector_space {
    const kernels *kernels;
    upw_metric metric;
    type_id item;
    size_t dimension; /* Items. */
    size_t row_bytes;
} vector_space;

STATUS space_init(vector_space *s, const field *f, upw_metric metric, upw_error *err);
/* A row's items as float32. */
void space_widen(const vector_space *s, const uint8_t *row, float *out);
/* Scales to length 1. False, and no change, if the length is zero or not finite. */
bool space_normalise(const vector_space *s, float *values);

static inline float space_dot(const vector_space *s, const float *a, const float *b) {
    const uint8_t *row = (const uint8_t *)b;
    float sum;
    s->kernels->dot(a, &row, 1, s->dimension * sizeof *a, &sum);
    return sum;
}

/* The bytes of a row of a vector array, or NULL if it or any of its items is null. */
static inline const uint8_t *space_row(const vector_space *s, const array *a, size_t row) {
    const array *items = a->children[0];
    if (array_is_null(a, row)) return NULL;
    if (items->null_count &&
        bits_count(items->validity, row * s->dimension, s->dimension) != s->dimension)
        return NULL;
    return (const uint8_t *)items->values + row * s->row_bytes;
}

/* How many rows to ask a column for at once. It may have to decode them all. */
static inline size_t space_run_rows(const vector_space *s) {
    return (4 << 20) / s->row_bytes;
}

enum { FETCH_ROWS = 256 };

/* Points out[i] at the bytes of rows[i], or at NULL for a null, for up to FETCH_ROWS rows. Those
 * that could not be used in place lie in `*copies`, which the caller releases. */
STATUS space_fetch(const vector_space *s, column *c, const uint32_t *rows, size_t count,
                   const uint8_t **out, array **copies, upw_error *err);

/* Lists admitted rows from `*next` up to `end`, at most FETCH_ROWS of them, and moves `*next` past
 * them. Returns 0 only at the end. */
size_t mask_next_rows(const row_mask *mask, uint32_t *next, uint32_t end, uint32_t *rows);

#endif
