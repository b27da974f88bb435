/* Filters the candidates of some views, on as many cores as are free and worth waking.
 *
 * The candidates are cut into *blocks*, which threads take in order. The outcome is always that of
 * one thread which takes them one by one, and stops at an error or once it has enough rows. */
#ifndef UPW_QUERY_FILTER_BLOCKS_H
#define UPW_QUERY_FILTER_BLOCKS_H

#include "query/filter_rows.h"
#include "query/scan.h"

typedef struct filter_block filter_block;

/* Set the first three members, and zero the rest. */
typedef struct filter_blocks {
    const row_filter *filter;
    unsigned threads;
    uint64_t enough;

    VEC(filter_block) blocks;
    atomic_uint_fast64_t found;
    atomic_bool has_enough;
} filter_blocks;

/* Whether so few rows are selected that they will be gathered rather than scanned. */
bool selection_is_sparse(const selection *sel, const view *v);

/* Takes the selected rows as candidates, and borrows `sel` until the run. */
STATUS filter_blocks_add(filter_blocks *fb, const view *v, selection *sel, upw_error *err);
/* Leaves selected only those that pass. If it ends early, `*unfinished` is the first selection that
 * has rows which were not reached, and is otherwise NULL. After a success no such row is left
 * selected. After an error the selections before that one are good. */
STATUS filter_blocks_run(filter_blocks *fb, selection **unfinished, upw_error *err);
void filter_blocks_free(filter_blocks *fb);

/* Whether the error would come again, so that it can wait until its rows are wanted. */
static inline bool error_can_wait(upw_status rc) {
    return rc == UPW_INVALID || rc == UPW_LIMIT || rc == UPW_UNSUPPORTED || rc == UPW_CORRUPT;
}

#endif
