/* An index for equality and ranges over one column: its rows, sorted by value. */
#ifndef UPW_INDEX_SCALAR_SCALAR_INDEX_H
#define UPW_INDEX_SCALAR_SCALAR_INDEX_H

#include "arrow/column.h"
#include "expr/expr.h"
#include "index/hits.h"

/* A view of built bytes, which must outlive it. It owns nothing, and threads may share it. */
typedef struct scalar_index {
    type_id type;
    uint32_t width; /* Bytes of a value; 0 if they vary. */
    uint32_t rows, distinct;
    const uint8_t *sorted_rows, *starts, *offsets;
    slice values;
} scalar_index;

typedef enum {
    CANDIDATES_DECLINED, /* The filter does not narrow this column, or a scan is faster. */
    CANDIDATES_SUPERSET, /* Every passing row is a candidate; the filter must still be run. */
    CANDIDATES_EXACT,    /* The candidates are the passing rows. */
} candidates_kind;

/* Booleans, numbers up to decimal128, temporal types, strings and binaries. */
bool scalar_index_supports(const field *f);
/* `control` may be NULL. The bytes hold no pointers and need no alignment. */
STATUS scalar_index_build(column *c, const build_control *control, buffer **out, upw_error *err);
/* O(1). UPW_CORRUPT unless the bytes index `rows` rows of f's type. */
STATUS scalar_index_open(slice stored, const field *f, size_t rows, scalar_index *out,
                         upw_error *err);
/* `position` is the indexed column's place in the filter's schema. Unless it declines, it writes
 * all bit_words(index->rows) words of `candidates`. It knows nothing of dead rows. */
STATUS scalar_index_search(const scalar_index *index, const expr *filter, size_t position,
                           uint64_t *candidates, candidates_kind *kind, upw_error *err);

/* For tests: reads all of the index, and gives UPW_CORRUPT with the first broken invariant. If
 * `values` is not NULL, it also checks that each row is listed under its value in that column. */
STATUS scalar_index_check(const scalar_index *index, column *values, upw_error *err);

#endif
