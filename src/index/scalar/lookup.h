/* Looks a clause of a filter up in a scalar index, and narrows a set of rows to those that meet it.
 * The first step takes a few binary searches, and tells what the second would cost. */
#ifndef UPW_INDEX_SCALAR_LOOKUP_H
#define UPW_INDEX_SCALAR_LOOKUP_H

#include "expr/clauses.h"
#include "index/scalar/scalar_index.h"

typedef struct scalar_lookup {
    const scalar_index *index;
    const entry_run *runs;
    size_t run_count;
    bool excludes;    /* The runs list the rows that fail the clause, not those that meet it. */
    uint32_t entries; /* In the runs. */
    uint32_t most;    /* At most how many rows meet it. Exact, unless the values are a list's. */
} scalar_lookup;

/* The result lasts while both the index and `memory` do. It is of no use if this adds to
 * `missing`. */
STATUS scalar_lookup_find(const scalar_index *index, const clause *wanted, scratch *memory,
                          missing_ranges *missing, scalar_lookup *out, upw_error *err);
/* Adds to `missing` what the next call would read, unless it is ready. */
void scalar_lookup_check_rows(const scalar_lookup *found, missing_ranges *missing);
/* `words` has a bit for each row of the index, and `*count` of them are set. Clears those of the
 * rows that fail the clause, and updates the count. After a failure both are arbitrary. */
STATUS scalar_lookup_apply(const scalar_lookup *found, uint64_t *words, uint32_t *count,
                           upw_error *err);

#endif
