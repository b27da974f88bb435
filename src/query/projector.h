/* Works out a plan's operands for pieces of rows. */
#ifndef UPW_QUERY_PROJECTOR_H
#define UPW_QUERY_PROJECTOR_H

#include "query/plan.h"

/* Rows that a column gave in place, kept for the runs that follow. */
typedef struct held_page {
    array *rows;
    uint32_t view, start;
} held_page;

/* Zeroed is safe to free. It borrows the plan and the operands. */
typedef struct projector {
    const plan *plan;
    const operand *operands;
    size_t operand_count;
    size_t *needed; /* The inputs that they read. */
    size_t needed_count;
    size_t column_count; /* The first so many are the table's, */
    row_size size;       /* and have this size. */
    /* What an expression makes of a row is known only afterwards, so pieces start short if there is
     * one, and then grow by this factor as far as their results allow. */
    size_t max_rows, growth;
    bool computes;
    array **inputs;   /* By number. */
    held_page *pages; /* Likewise; made at the first run. */
} projector;

STATUS projector_init(projector *pr, const plan *p, const operand *list, size_t count,
                      upw_error *err);
/* A batch with a column for each operand. The piece may be shortened, to keep to a batch's bytes.
 * A run is shared rather than copied, and so also ends with a page. */
STATUS projector_read(projector *pr, row_piece *piece, array **out, upw_error *err);
void projector_free(projector *pr);

#endif
