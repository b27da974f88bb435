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
    const build_control *control;
    quantiser *quantisers; /* One for each thread. */
    unsigned threads;
    uint64_t *hashes; /* Of each row's bytes. */
    /* Vectors from all over the column, as quantiser_load gives them. None for Hamming. */
    float *sample;
    size_t sample_count;
    vector_index *index;
} vector_encoder;

/* For the `count` vectors of the column. `row_map` has the row of each, or is NULL if they are the
 * first rows. */
STATUS encoder_init(vector_encoder *e, const vector_space *space, column *vectors,
                    const uint32_t *row_map, uint32_t count, const build_control *control,
                    unsigned threads, upw_error *err);
void encoder_free(vector_encoder *e);

/* Fills in the zeroed code table and `uncoded` of `x`, with their header fields. */
STATUS encoder_run(vector_encoder *e, vector_index *x, upw_error *err);
/* Afterwards: fills in `duplicates`, and sets the bits of the ids that are to be nodes. */
STATUS encoder_find_nodes(vector_encoder *e, uint64_t *nodes, upw_error *err);
/* Last: how well the codes order near neighbours. That is the gap between a typical vector's 10th
 * and 40th nearest, in standard deviations of the codes' noise. Infinite where there are too few
 * vectors to tell. */
STATUS encoder_separation(vector_encoder *e, const uint64_t *nodes, float *out, upw_error *err);

#endif
