/* Writes an Arrow IPC stream as a list of slices, for a gathered write.
 *
 * A stream is a schema message, any number of batches and the end marker. A batch brings its own
 * dictionaries, so the pieces are independent: one schema message can be kept and used again.
 * Every piece is a multiple of 8 bytes. */
#ifndef UPW_ARROW_IPC_WRITE_H
#define UPW_ARROW_IPC_WRITE_H

#include "arrow/array.h"

enum {
    /* Writes "lance:field_id" on each field that has an id, except a vector's item. */
    IPC_FIELD_IDS = 1,
};

/* A field's length and null count, or a buffer's offset and size. */
typedef struct ipc_span {
    uint64_t first, second;
} ipc_span;

typedef struct ipc_buffer {
    slice data;
    bool compress;
} ipc_buffer;

/* Zeroed is empty. Large buffers are referred to, and their arrays kept alive; small ones are
 * copied, so a small batch is a single slice. After a failure it can only be cleared or freed. */
typedef struct ipc_output {
    size_t size; /* Of everything so far. The other members are private. */
    bytes copied;
    VEC(slice) pieces; /* One without data stands for the next bytes of `copied`. */
    VEC(slice) slices;
    VEC(array *) arrays;
    VEC(buffer *) compressed;
    VEC(ipc_span) nodes, spans; /* These and `body` describe the message being written. */
    VEC(ipc_buffer) body;
} ipc_output;

/* Empties it, and keeps its memory for the next use. */
void ipc_output_clear(ipc_output *o);
void ipc_output_free(ipc_output *o);
/* Any bytes, such as a kept schema message. They must last as long as the slices are used. */
STATUS ipc_output_add(ipc_output *o, slice data, upw_error *err);
/* Everything so far, valid until the next call on `o`. More may be added afterwards. */
STATUS ipc_output_slices(ipc_output *o, const slice **out, size_t *count, upw_error *err);

STATUS ipc_schema_message(const schema *s, unsigned flags, buffer **out, upw_error *err);
STATUS ipc_write_schema(ipc_output *o, const schema *s, unsigned flags, upw_error *err);
/* UPW_LIMIT if a dictionary column has more distinct values than its index type can count. */
STATUS ipc_write_batch(ipc_output *o, const schema *s, const array *batch, upw_error *err);
/* The same, but it compresses the buffers that lie mostly under nulls, such as those of a vector
 * column in which few rows have a value. The others are still referred to as they are. */
STATUS ipc_write_sparse_batch(ipc_output *o, const schema *s, const array *batch, upw_error *err);
STATUS ipc_write_end(ipc_output *o, upw_error *err);

#endif
