/* Turns the record and dictionary batches of Arrow IPC into arrays. */
#ifndef UPW_ARROW_IPC_BATCH_H
#define UPW_ARROW_IPC_BATCH_H

#include "arrow/ipc_format.h"

/* A message's header, and its body within `owner`. */
typedef struct ipc_content {
    fb_table header;
    slice body;
    buffer *owner;
} ipc_content;

typedef struct ipc_decoder ipc_decoder;

/* Reads a Schema table. `allowance` is that of import_source, for each batch and dictionary. */
STATUS ipc_decoder_new(fb_table schema_table, size_t allowance, ipc_decoder **out, upw_error *err);
void ipc_decoder_free(ipc_decoder *d);
const schema *ipc_decoder_schema(const ipc_decoder *d);
void ipc_decoder_forget_dictionaries(ipc_decoder *d);

STATUS ipc_decode_dictionary(ipc_decoder *d, const ipc_content *content, upw_error *err);
STATUS ipc_decode_batch(ipc_decoder *d, const ipc_content *content, array **out, upw_error *err);

#endif
