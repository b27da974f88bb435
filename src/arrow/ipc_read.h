/* Reads Arrow IPC streams and files, which it tells apart by their first bytes: metadata versions 4
 * and 5, either framing, LZ4 and zstd, and dictionaries with deltas and replacements. Types arrive
 * as import.h describes. Big-endian data is refused. A reader is for one thread at a time. */
#ifndef UPW_ARROW_IPC_READ_H
#define UPW_ARROW_IPC_READ_H

#include "arrow/array.h"

typedef struct ipc_reader ipc_reader;

/* Zero means the default, and so does a NULL pointer to the options. */
typedef struct ipc_read_options {
    bool stored; /* Bad bytes are UPW_CORRUPT, not UPW_INVALID. */
    /* What one batch may grow to by decompression and undoing encodings; 4 GiB by default. */
    size_t max_decoded_bytes;
} ipc_read_options;

/* Fills in up to `size` bytes, and sets `*got` to 0 only at the end of the input. */
typedef upw_status (*ipc_read_fn)(void *context, void *to, size_t size, size_t *got,
                                  upw_error *err);

/* Batches point into the buffer, and hold references to it. */
STATUS ipc_open_buffer(buffer *input, const ipc_read_options *options, ipc_reader **out,
                       upw_error *err);
/* Reads nothing beyond the message that it needs. Input in the file format is first read whole,
 * because its index is at the end. */
STATUS ipc_open_callback(ipc_read_fn read, void *context, const ipc_read_options *options,
                         ipc_reader **out, upw_error *err);
/* Starts again on other bytes. If their schema message is the same as the last stream's, it is not
 * parsed, and ipc_schema gives the same pointer. After a failure, reopen or close the reader. */
STATUS ipc_reopen_buffer(ipc_reader *r, buffer *input, upw_error *err);
void ipc_close(ipc_reader *r);

/* Borrowed until the reader is reopened or closed. Fields have the ids that were written. */
const schema *ipc_schema(const ipc_reader *r);
/* `*out` is NULL after the last batch. */
STATUS ipc_next(ipc_reader *r, array **out, upw_error *err);

/* Offsets in a stream's bytes. */
typedef struct ipc_progress {
    uint64_t schema_end;
    uint64_t position; /* After the last message read, or after the end marker. */
    bool ended;        /* The end marker was read. A stream may also just stop between messages. */
} ipc_progress;
ipc_progress ipc_get_progress(const ipc_reader *r);

#endif
