/* The live rows that pass a filter, at one bit for each row of the table, and the size of the
 * pieces in which a write goes through them. */
#ifndef UPW_WRITE_SELECTED_H
#define UPW_WRITE_SELECTED_H

#include "query/rows.h"
#include "query/scan.h"

/* Zeroed is safe to free. */
typedef struct selected_rows {
    const snapshot *snapshot;
    selection *by_view;
    uint64_t count;
} selected_rows;

/* With `filter` NULL, every live row. */
STATUS selected_find(const snapshot *s, const expr *filter, selected_rows *out, upw_error *err);
bool selected_has(const selected_rows *rows, row_ref row);
/* The row need not be among them. */
void selected_leave_out(selected_rows *rows, row_ref row);
/* Lists up to `most` rows from `*next` on, all of one view, and moves it past them. It starts
 * zeroed. Gives 0 at the end. */
size_t selected_list(const selected_rows *rows, row_ref *next, row_ref *out, size_t most);
void selected_free(selected_rows *rows);

/* A write makes its new rows a piece at a time. How large a stored row is shows only once it is
 * read, so the pieces start small and follow the last one's size. */
enum { FIRST_PIECE_ROWS = 16, MAX_PIECE_ROWS = 1024 };
size_t rows_of_next_piece(const array *last);

#endif
