/* An index for equality and ranges: a column's rows, sorted by value. */
#ifndef UPW_INDEX_SCALAR_SCALAR_INDEX_H
#define UPW_INDEX_SCALAR_SCALAR_INDEX_H

#include "arrow/column.h"
#include "index/hits.h"
#include "index/missing.h"

struct column_ranges;

/* An *entry* lists a row under a value, or as null. This says how many entries a row has. */
typedef enum {
    ONE_ENTRY_EACH,
    NULLS_MAY_LACK_ENTRIES, /* They do if most rows are null. */
    ANY_NUMBER_OF_ENTRIES,  /* One for each item of a list. */
} entry_rule;

/* Distinct values, rising, with where the entries of each start. */
typedef struct value_table {
    uint32_t count;
    const uint8_t *starts, *offsets;
    slice bytes;
} value_table;

/* A view of built bytes, which must outlive it. It owns nothing, and threads may share it. */
typedef struct scalar_index {
    type_id type;
    uint32_t width; /* Bytes of a value; 0 if they vary. */
    uint32_t entries;
    uint32_t rows;
    entry_rule rule;
    const uint8_t *sorted_rows;
    value_table values;

    /* These are zero unless it has a summary (summary.h). */
    blob *source; /* That the bytes lie in. NULL if they are all ready. */
    uint32_t stride;
    value_table fences;
    const uint8_t *places;
} scalar_index;

/* Booleans, numbers up to decimal128, temporal types, strings and binaries. */
bool scalar_index_supports(const field *f);
/* With ANY_NUMBER_OF_ENTRIES, `owners` has the row that each of the values belongs to, rising.
 * Otherwise it is NULL. `control` may be NULL. The bytes hold no pointers and need no alignment. */
STATUS scalar_index_build(column *values, entry_rule rule, const uint32_t *owners,
                          const build_control *control, buffer **out, upw_error *err);
/* O(1). UPW_CORRUPT unless the bytes index `rows` rows with values of f's type. */
STATUS scalar_index_open(slice stored, const field *f, size_t rows, entry_rule rule,
                         scalar_index *out, upw_error *err);

/* Consecutive entries. */
typedef struct entry_run {
    uint32_t start, end;
} entry_run;

static inline slice scalar_index_rows_of(const scalar_index *index, entry_run run) {
    return slice_of(index->sorted_rows + 4 * (size_t)run.start, 4 * (size_t)(run.end - run.start));
}

/* Writes 1 + ranges->count runs: the nulls if they are wanted, then each range's entries. They come
 * out disjoint and rising, and may be empty. They are of no use if it adds to `missing`. */
STATUS scalar_index_find(const scalar_index *index, const struct column_ranges *ranges,
                         missing_ranges *missing, entry_run *runs, upw_error *err);

/* For tests: reads all of an index with ONE_ENTRY_EACH, and gives UPW_CORRUPT with the first broken
 * invariant. If `values` is not NULL, it also checks that each row is listed under its value in
 * that column. */
STATUS scalar_index_check(const scalar_index *index, column *values, upw_error *err);

#endif
