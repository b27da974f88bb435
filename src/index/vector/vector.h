/* Nearest-neighbour search over the vector columns of many segments. This is the folder's only
 * public header.
 *
 * A segment may have an index (index.h), or one for each of several runs of its rows. An index only
 * proposes rows. Each is then measured against the column itself (exact.h), and search.c has the
 * steps.
 *
 * V1. A hit's cost is its exact distance, computed from the column. It has the same bits whichever
 *     method found the row, so an index changes only which rows are found.
 * V2. Null rows, and rows whose distance is NaN, are never hits. A zero vector has the cosine
 *     distance 1 from everything, itself included.
 * V3. There are k hits whenever k rows qualify.
 *
 * Columns are those of field_is_vector. Hamming needs uint8 items; the other metrics take all four
 * item types, and compute in float32. UPW_METRIC_DEFAULT is Hamming for uint8 items, else L2. */
#ifndef UPW_INDEX_VECTOR_VECTOR_H
#define UPW_INDEX_VECTOR_VECTOR_H

#include "arrow/column.h"
#include "index/hits.h"
#include "store/blob.h"

/* "l2", "cosine", "dot", "hamming" or "default". */
const char *vector_metric_name(upw_metric metric);
/* Replaces the default. UPW_INVALID if the field is no vector or the metric does not suit it. */
STATUS vector_metric_choose(const field *f, upw_metric *metric, upw_error *err);

/* ---- The index ---- */

/* Immutable and thread-safe. */
typedef struct vector_index vector_index;

/* Zero is the default of each. */
typedef struct vector_options {
    upw_metric metric;
    uint32_t m, ef_construction; /* Of a graph. They are kept, but lists do not depend on them. */
} vector_options;

/* Whether a column of this field can be indexed so. Fills in the defaults. */
STATUS vector_options_check(vector_options *options, const field *f, upw_error *err);
/* Of checked options. It is the same in every process. */
uint64_t vector_options_fingerprint(const vector_options *options);

/* Indexes so many rows of `vectors`, which become the index's rows from 0. `control->advance` is
 * told of them all. The result holds no pointers, and is what vector_index_open takes. */
STATUS vector_index_build(const vector_options *options, column *vectors, size_t first_row,
                          size_t rows, const build_control *control, buffer **out, upw_error *err);

/* Uses the bytes of `stored` from `offset` to its end in place, and takes its own reference.
 * Constant time. Bytes aligned to 64 are fastest; if not aligned to 8 they are copied. Damage is
 * UPW_CORRUPT or costs recall, and never makes a search unsafe. */
STATUS vector_index_open(buffer *stored, size_t offset, vector_index **out, upw_error *err);
/* The same for aligned bytes that are made ready as searches need them. Whatever else reads the
 * index needs blob_need_all first. */
STATUS vector_index_open_lazily(blob *stored, size_t offset, vector_index **out, upw_error *err);
/* How many of its first bytes that call needs, and a guess at that for a column of so many rows. */
size_t vector_index_head_bytes(const vector_index *index);
size_t vector_index_expected_head_bytes(const vector_options *options, const field *f,
                                        uint32_t rows);
/* Whether such an index is searched so much that it is worth loading whole. */
bool vector_index_is_hot(const vector_index *index);
/* For tests: reads all of the index, and gives UPW_CORRUPT with the first broken invariant. If
 * `vectors` is not NULL, it also checks that just its non-null rows from `first_row` are indexed.
 */
STATUS vector_index_check(const vector_index *index, column *vectors, size_t first_row,
                          upw_error *err);
/* Both accept NULL. */
vector_index *vector_index_ref(const vector_index *index);
void vector_index_unref(const vector_index *index);

uint32_t vector_index_rows(const vector_index *index);
/* Whether release 0.1.0 made it, so that a new one would search faster. */
bool vector_index_is_outdated(const vector_index *index);
/* The bytes that it was opened on. */
slice vector_index_bytes(const vector_index *index);

/* ---- Searching ---- */

/* A filter that has not been applied to every segment yet. */
typedef struct pending_filter {
    /* Sets bit i of `passing` if the live row rows[i] passes. There are at most a few hundred. */
    upw_status (*test)(void *context, uint32_t segment, const uint32_t *rows, size_t count,
                       uint64_t *passing, upw_error *err);
    /* Gives the segment's mask with the filter applied. */
    upw_status (*resolve)(void *context, uint32_t segment, row_mask *out, upw_error *err);
    void *context;
} pending_filter;

typedef struct vector_query {
    const float *values; /* For every metric but Hamming. */
    const uint8_t *bits; /* For Hamming. */
    size_t dimension;    /* Of whichever is given: floats, or bytes. */
    upw_metric metric;
    bool has_lower, has_upper; /* Only rows with lower <= distance < upper qualify. */
    float lower, upper;
    bool exact;       /* Use no index. */
    double recall;    /* To aim for, below 1; or 0 to go by `ef`. */
    uint32_t ef;      /* As much effort as a graph walk that keeps so many; 0 for the default. */
    unsigned threads; /* The most that an exact scan may use. */
    bool is_remote;   /* Reading a row may take a request. */
    const pending_filter *filter;
    uint32_t refine_factor; /* Measure at least this many times k candidates exactly. */
} vector_query;

typedef enum {
    VECTOR_SKIPPED,    /* No row was admitted. */
    VECTOR_EXACT_SCAN, /* Every admitted row was measured exactly. */
    VECTOR_CODE_SCAN,  /* Every admitted row's quantised code was compared. */
    VECTOR_GRAPH_WALK,
    VECTOR_LIST_SCAN,
} vector_method;

/* "skipped", "exact scan", "code scan", "graph walk" or "list scan". */
const char *vector_method_name(vector_method method);

typedef struct vector_segment {
    row_mask mask;
    column *vectors; /* At least mask.rows rows. NULL if the segment predates the column. */
    /* Indexes of consecutive runs of rows, from the first. Rows that they have not reached are
     * scanned exactly, and so are all if they were built for another metric or dimension. */
    const vector_index *const *parts;
    size_t part_count;
    /* The mask lacks the query's filter, which at most so many rows pass. The search may apply it.
     */
    bool filter_is_pending;
    uint32_t most_passing;

    /* Set by the search. */
    vector_method method;
    uint64_t signs_compared, codes_compared, rows_measured, rows_tested;
} vector_segment;

/* Fills the empty `top`, unsorted; a hit's segment is its position in `segments`, whose columns
 * have one type.
 * A query of the wrong dimension, or with a value that is not finite, is UPW_INVALID. */
STATUS vector_search(const vector_query *query, vector_segment *segments, size_t count,
                     top_hits *top, upw_error *err);

#endif
