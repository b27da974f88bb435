/* An index for equality and ranges: a column's rows, sorted by value. */
#ifndef UPW_INDEX_SCALAR_SCALAR_INDEX_H
#define UPW_INDEX_SCALAR_SCALAR_INDEX_H

#include "arrow/column.h"
#include "index/hits.h"

struct column_ranges;

/* An *entry* lists a row under a value, or as null. This says how many entries a row has. */
typedef enum {
    ONE_ENTRY_EACH,
    NULLS_MAY_LACK_ENTRIES, /* They do if most rows are null. */
    ANY_NUMBER_OF_ENTRIES,  /* One for each item of a list. */
} entry_rule;

/* A view of built bytes, which must outlive it. It owns nothing, and threads may share it. */
typedef struct scalar_index {
    type_id type;
    uint32_t width; /* Bytes of a value; 0 if they vary. */
    uint32_t entries, distinct;
    uint32_t rows;
    entry_rule rule;
    const uint8_t *sorted_rows, *starts, *offsets;
    slice values;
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

/* Writes 1 + ranges->count runs: the nulls if they are wanted, then each range's entries. They come
 * out disjoint and rising, and may be empty. */
STATUS scalar_index_find(const scalar_index *index, const struct column_ranges *ranges,
                         entry_run *runs, upw_error *err);

/* For tests: reads all of an index with ONE_ENTRY_EACH, and gives UPW_CORRUPT with the first broken
 * invariant. If `values` is not NULL, it also checks that each row is listed under its value in
 * that column. */
STATUS scalar_index_check(const scalar_index *index, column *values, upw_error *err);

#endif
