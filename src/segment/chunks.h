/* A memtable's rows: an immutable list of batches in the table's current schema.
 *
 * Appending makes a new list that shares the batches of the old, so readers need no lock. Small
 * batches are merged eight at a time until they are large, which keeps the list short and scans
 * fast however small the writes are. A column in which a batch has no value takes no memory there.
 */
#ifndef UPW_SEGMENT_CHUNKS_H
#define UPW_SEGMENT_CHUNKS_H

#include "arrow/array.h"
#include "arrow/column.h"

typedef struct chunk {
    array *rows;
    uint32_t first_row;
    uint32_t merges; /* How often its rows have been merged. */
    size_t bytes;
} chunk;

typedef struct chunks {
    refcount refs;
    const schema *schema;
    uint32_t rows;
    size_t bytes, count;
    chunk at[];
} chunks;

STATUS chunks_new(const schema *s, chunks **out, upw_error *err);
/* Keeps a reference to `batch`, which must not share memory with anything much larger. */
STATUS chunks_append(const chunks *to, const array *batch, chunks **out, upw_error *err);
chunks *chunks_ref(const chunks *c);
void chunks_unref(const chunks *shared);

enum { ALL_COLUMNS = -1 };
/* The column at a position, or with ALL_COLUMNS whole batches. The list must outlive it. */
STATUS chunks_column(const chunks *c, ptrdiff_t position, column **out, upw_error *err);

#endif
