/* Evaluates a filter over rows of a view, reading just the columns that it needs. */
#ifndef UPW_QUERY_FILTER_ROWS_H
#define UPW_QUERY_FILTER_ROWS_H

#include "expr/expr.h"
#include "query/batch_size.h"

enum { MAX_RUN_ROWS = 4 * ZONE_ROWS, MAX_LISTED_ROWS = 1024 };
/* With fewer than one candidate in this many rows, they are gathered rather than scanned. */
enum { SPARSE_RATIO = 32 };

/* It never changes, so threads may share it. */
typedef struct row_filter {
    const expr *filter;
    const uint32_t *positions; /* The columns that it reads. */
    size_t position_count;
    row_size size; /* Of those. */
    struct verdict_memo *memo;
} row_filter;

/* It borrows the memo (lance/file/verdicts.h). */
row_filter row_filter_of(const catalog *c, const expr *filter, struct verdict_memo *memo);
/* How many of the view's rows to take at once: at least 1. */
size_t row_filter_batch_rows(const row_filter *f, const view *v);

/* Sets bit i of `passing` if rows[i] passes, and clears it otherwise. There are up to
 * MAX_LISTED_ROWS. */
STATUS row_filter_listed(const row_filter *f, const view *v, const uint32_t *rows, size_t count,
                         uint64_t *passing, upw_error *err);
/* `words` has a bit for each of up to MAX_RUN_ROWS rows from `start`, of which it clears those that
 * do not pass. Only those that are set can raise an error, after which some may have been cleared.
 * UPW_LIMIT may mean just that the rows are too large to be taken together. */
STATUS row_filter_run(const row_filter *f, const view *v, size_t start, size_t count,
                      uint64_t *words, upw_error *err);

#endif
