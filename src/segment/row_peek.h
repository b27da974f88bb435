/* Where one row's values lie. A lookup mostly waits for memory, so they are found and asked for as
 * soon as a row is a candidate, while its key is still to be compared. */
#ifndef UPW_SEGMENT_ROW_PEEK_H
#define UPW_SEGMENT_ROW_PEEK_H

#include "lance/file/cell.h"
#include "segment/segment.h"

enum { PEEKED_COLUMNS = 32 };

typedef struct row_peek {
    /* The columns wanted, by position; from 0 up if `positions` is NULL. */
    const size_t *positions;
    size_t count;

    /* The row that the rest describes, if `view` is not NULL. */
    const view *view;
    uint32_t row;
    column *columns[PEEKED_COLUMNS];
    stored_cell cells[PEEKED_COLUMNS];
    uint8_t room[16 << 10]; /* For the values that had to be decoded. */
} row_peek;

static inline void row_peek_init(row_peek *p, const size_t *positions, size_t count) {
    p->positions = positions;
    p->count = count;
    p->view = NULL;
}

/* Peeks at up to PEEKED_COLUMNS of the wanted columns, from the `first` on. From a remote
 * file, all the wanted columns are first fetched together (lance/file/prefetch.h). */
STATUS row_peek_at(row_peek *p, const view *v, uint32_t row, size_t first, upw_error *err);

#endif
