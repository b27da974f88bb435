/* An Arrow IPC stream as one buffer, which the engine itself never needs. */
#ifndef UPW_TESTS_IPC_BYTES_H
#define UPW_TESTS_IPC_BYTES_H

#include "arrow/ipc_write.h"

/* Everything written so far, copied together. */
static inline STATUS ipc_output_join(ipc_output *o, buffer **out, upw_error *err) {
    const slice *slices;
    size_t count, at = 0;
    TRY(ipc_output_slices(o, &slices, &count, err));
    TRY(buffer_new(o->size, out, err));
    for (size_t i = 0; i < count; at += slices[i++].size)
        memcpy((*out)->data + at, slices[i].data, slices[i].size);
    return UPW_OK;
}

#endif
