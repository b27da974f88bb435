/* Exact distances. Every hit passes through here, which is what makes V1 and V2 hold. */
#ifndef UPW_INDEX_VECTOR_EXACT_H
#define UPW_INDEX_VECTOR_EXACT_H

#include "index/vector/space.h"

/* Measures rows against one query, and offers those in range. Zeroed is safe to free. */
typedef struct exact_ranker {
    vector_space space;
    const void *query;  /* Bytes for Hamming, else float32: of length 1 for cosine. */
    bool directionless; /* A cosine query of zeros. */
    /* The least and the greatest distance that qualify. */
    float least, greatest;
    top_hits *top;
    float *scratch;
} exact_ranker;

STATUS ranker_init(exact_ranker *m, const vector_query *query, const field *f, top_hits *top,
                   upw_error *err);
void ranker_free(exact_ranker *m);

/* No row further than this can become a hit. */
static inline float ranker_bound(const exact_ranker *m) {
    return MIN(top_hits_bound(m->top), m->greatest);
}

/* Fetches scattered rows together, if they are in a remote file. */
STATUS fetch_vectors(const vector_segment *s, const uint32_t *rows, size_t count, upw_error *err);
/* Measures up to FETCH_ROWS rows of the segment at `position`. */
STATUS ranker_measure(exact_ranker *m, vector_segment *s, uint32_t position, const uint32_t *rows,
                      size_t count, upw_error *err);

/* The same, but it gives their distances, and offers none. That of a null row is NaN. */
STATUS ranker_distances(exact_ranker *m, vector_segment *s, const uint32_t *rows, size_t count,
                        float *out, upw_error *err);

typedef struct row_range {
    vector_segment *segment;
    uint32_t position, start, end;
} row_range;

/* Measures the admitted rows of the ranges, on up to so many threads if they are worth it. */
STATUS ranker_scan(exact_ranker *m, const row_range *ranges, size_t count, unsigned threads,
                   upw_error *err);

#endif
