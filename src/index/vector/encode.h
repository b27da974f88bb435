/* The first half of a build: turning a column into an index's codes and twins. */
#ifndef UPW_INDEX_VECTOR_ENCODE_H
#define UPW_INDEX_VECTOR_ENCODE_H

#include "index/vector/index.h"

enum { SAMPLE_ROWS = FETCH_ROWS, ENCODE_TASK_ROWS = 1024 };

/* Zeroed is safe to free. */
typedef struct encoder {
    const vector_space *space;
    column *vectors;
    const build_control *control;
    probe *probes; /* One for each thread. */
    unsigned threads;
    uint64_t *hashes; /* Of each row's bytes. */
    /* Rows from all over the column, as probe_load gives them. None for Hamming. */
    float *sample;
    size_t sample_count;
    vector_index *index;
} encoder;

/* For the `count` vectors of the column. `row_map` has the row of each, or is NULL if they are the
 * first rows. */
STATUS encoder_init(encoder *e, const vector_space *space, column *vectors, const uint32_t *row_map,
                    uint32_t count, const build_control *control, unsigned threads, upw_error *err);
void encoder_free(encoder *e);

/* Fills in the zeroed code table and `odd` of `x`, with their header fields. */
STATUS encoder_run(encoder *e, vector_index *x, upw_error *err);
/* Afterwards: fills in `twins`, and sets the bits of the rows that are to be nodes. */
STATUS encoder_find_nodes(encoder *e, uint64_t *nodes, upw_error *err);
/* Last: the distance from a typical row's near neighbours to its next nearest, in standard
 * deviations of the codes' noise. Infinite where there are too few rows to tell. */
STATUS encoder_clarity(encoder *e, const uint64_t *nodes, float *out, upw_error *err);

#endif
