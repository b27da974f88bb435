/* The first half of a build: quantising a column's vectors, and finding the duplicates among
 * them. */
#ifndef UPW_INDEX_VECTOR_ENCODE_H
#define UPW_INDEX_VECTOR_ENCODE_H

#include "index/vector/index.h"

enum { SAMPLE_ROWS = FETCH_ROWS, ENCODE_TASK_ROWS = 1024 };

/* Zeroed is safe to free. */
typedef struct vector_encoder {
    const vector_space *space;
    column *vectors;
    uint32_t first_row;
    const build_control *control;
    quantiser *quantisers; /* One for each thread. */
    unsigned threads;
    uint64_t *hashes; /* Of each row's bytes. */
    /* Vectors from all over the column, as quantiser_load gives them. None for Hamming. */
    float *sample;
    size_t sample_count;
    vector_index *index;
} vector_encoder;

/* For `count` vectors of the column. `row_map` has the row of each, counting from `first_row`, or
 * is NULL if there is no null among them. */
STATUS encoder_init(vector_encoder *e, const vector_space *space, column *vectors,
                    uint32_t first_row, const uint32_t *row_map, uint32_t count,
                    const build_control *control, upw_error *err);
void encoder_free(vector_encoder *e);

/* Fills in the zeroed code table and `uncoded` of `x`, with their header fields. */
STATUS encoder_run(vector_encoder *e, vector_index *x, upw_error *err);
/* Afterwards: fills in `duplicates`, and lists an entry (lists.h) for the first of each chain. */
STATUS encoder_find_distinct(vector_encoder *e, uint32_t *entries, size_t *count, upw_error *err);
/* Last: how well the codes order near neighbours. That is the gap between a typical vector's 10th
 * and 40th nearest, in standard deviations of the codes' noise. Infinite where there are too few
 * vectors to tell. */
STATUS encoder_separation(vector_encoder *e, const uint32_t *entries, size_t count, float *out,
                          upw_error *err);

#endif
