/* Sets of vectors for tests, and a double-precision model of searching them. */
#ifndef UPW_TESTS_VECTORS_H
#define UPW_TESTS_VECTORS_H

#include "index/vector/vector.h"
#include "support/check.h"
#include "support/page_table.h"

/* Fill in `values` and `nulls`, then seal it. It must not move once sealed. */
typedef struct vector_set {
    size_t rows, dimension;
    float *values;
    uint64_t *nulls, *dead, *passing;
    page_table dead_pages;
    bool filtered; /* Whether `passing` applies. */
    bool lazily;   /* It does so as a pending filter. */
    field field;
    column *column;
    vector_index *index, *later; /* The second, if any, has the rows after the first's. */
    const vector_index *parts[2];
} vector_set;

/* All zeros, with no row null or dead. */
void set_init(vector_set *s, size_t rows, size_t dimension);
void set_free(vector_set *s);

static inline float *set_row(const vector_set *s, size_t row) {
    return s->values + row * s->dimension;
}

float random_normal(uint64_t *seed);
/* A point near a 12-dimensional subspace, which is as hard to search as real embeddings are. */
void random_embedding(uint64_t *seed, float *out, size_t dimension);
void set_fill(vector_set *s, uint64_t *seed);
/* Sets each of the first `rows` bits with that probability, and all the bits beyond them. */
void random_rows(uint64_t *bits, size_t rows, double share, uint64_t *seed);

/* Makes the column, first rounding the values to what the item type holds. With `page_rows` it is
 * read in pages of that many rows and cannot be peeked at, like a compressed one. */
void set_seal(vector_set *s, type_id item, size_t page_rows);
/* Indexes the sealed set's first `rows` rows, in place of any earlier index. */
void set_index(vector_set *s, vector_options options, size_t rows, unsigned threads);
/* Gives the rows after the index's one of their own. */
void set_index_rest(vector_set *s, vector_options options);
/* The set as a segment, with its dead rows, filter and index. */
vector_segment set_segment(vector_set *s);

/* Searches the sets, checks V1 to V3 against the model, and returns the share of the true nearest
 * rows that were found. Hamming takes its bytes from query.values. `segments` receives the plans.
 */
double check_search(vector_query query, size_t k, vector_set *sets, size_t count,
                    vector_segment *segments);
/* The mean of check_search over `queries` embeddings, each moved by `offset` if that is given. */
double mean_recall(vector_query query, size_t queries, const float *offset, vector_set *sets,
                   size_t count, vector_segment *segments);

#endif
