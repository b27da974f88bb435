/* How many rows to handle at once. A batch is cut by bytes, so that no column outgrows its 32-bit
 * offsets, a result of any size needs little memory, and an interrupt is soon noticed. */
#ifndef UPW_QUERY_BATCH_SIZE_H
#define UPW_QUERY_BATCH_SIZE_H

#include "segment/segment.h"

/* An aim rather than a bound: a row may be larger, and sizes are estimated before rows are copied.
 */
enum { BATCH_BYTES = 16 << 20 };

/* What the types of some columns say of a row's size. Zeroed is no columns. */
typedef struct row_size {
    size_t fixed_bytes;
    bool varies;
} row_size;

void row_size_add(row_size *size, const field *f);
/* The likely bytes of those columns in a row of the view. */
size_t row_size_in(row_size size, const view *v);

/* At least 1. */
static inline size_t rows_per_batch(size_t row_bytes) {
    return MAX(BATCH_BYTES / MAX(row_bytes, 1), 1);
}

/* The bytes that it holds, and a bit for each value, as a list of nulls has no bytes. */
size_t builder_size(const builder *b);

#endif
