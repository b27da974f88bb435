/* The result of a lookup. */
#ifndef UPW_QUERY_ONE_ROW_H
#define UPW_QUERY_ONE_ROW_H

#include "segment/row_peek.h"

/* A copy of the columns that `peek` wants, as a batch. It may have peeked at this row already. */
STATUS row_fetch(const view *v, uint32_t row, row_peek *peek, array **out, upw_error *err);

#endif
