/* The bytes of Arrow IPC.
 *
 *   message  u32 0xffffffff (absent in the legacy framing), i32 size, a Message flatbuffer, a body
 *   stream   a Schema message, dictionary and record batches, then a message of size 0
 *   file     "ARROW1" and padding, a stream, a Footer flatbuffer, its i32 size, "ARROW1"
 *
 * A batch lists a node for each field and then their buffers, parents first. */
#ifndef UPW_ARROW_IPC_FORMAT_H
#define UPW_ARROW_IPC_FORMAT_H

#include "arrow/flatbuffer.h"
#include "arrow/import.h"

#define IPC_CONTINUATION UINT32_MAX
#define IPC_MAGIC "ARROW1"

enum { IPC_MAGIC_BYTES = 6, IPC_ALIGNMENT = 8 };
enum { IPC_V4 = 3, IPC_V5 = 4 };
enum { HEADER_SCHEMA = 1, HEADER_DICTIONARY = 2, HEADER_BATCH = 3 };
enum { IPC_LZ4 = 0, IPC_ZSTD = 1 };

/* The slots of each table. */
enum { MESSAGE_VERSION, MESSAGE_HEADER_TYPE, MESSAGE_HEADER, MESSAGE_BODY_SIZE };
enum { BATCH_LENGTH, BATCH_NODES, BATCH_BUFFERS, BATCH_COMPRESSION, BATCH_VARIADIC_COUNTS };
enum { COMPRESSION_CODEC, COMPRESSION_METHOD };
enum { DICTIONARY_ID, DICTIONARY_BATCH, DICTIONARY_IS_DELTA };
enum { FOOTER_VERSION, FOOTER_SCHEMA, FOOTER_DICTIONARIES, FOOTER_BATCHES };

/* Where a file's footer finds a message. */
typedef struct ipc_block {
    uint64_t offset;
    uint32_t metadata_size, padding;
    uint64_t body_size;
} ipc_block;

/* A Schema table. Dictionaries are numbered from 0, parents first. */
void ipc_encode_schema(fb_writer *w, size_t link, const schema *s, bool field_ids);
STATUS ipc_decode_schema(fb_table table, import_schema *out, upw_error *err);

static inline STATUS ipc_check_metadata(const fb_reader *reader, upw_error *err) {
    return reader->damaged ? FAIL(err, UPW_INVALID, "the metadata points outside itself") : UPW_OK;
}

#endif
