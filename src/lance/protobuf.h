/* protobuf-c, made safe for bytes from a file.
 *
 * Messages live in a pool and are freed with it, all at once, whether they were unpacked or built
 * to be packed. Never call a generated *__free_unpacked. */
#ifndef UPW_LANCE_PROTOBUF_H
#define UPW_LANCE_PROTOBUF_H

#include <protobuf-c/protobuf-c.h>

#include "base/buffer.h"

/* Zeroed is empty. Not thread-safe. */
typedef struct pb_pool {
    struct pb_chunk *chunks;
    uint8_t *next;
    size_t left, total;
    bool exhausted; /* An allocation has failed. */
} pb_pool;

/* These return NULL when memory runs out. Zeroed memory, aligned to 8. */
void *pb_alloc(pb_pool *pool, size_t count, size_t size);
/* A message with its defaults. */
void *pb_message(pb_pool *pool, const ProtobufCMessageDescriptor *type);
char *pb_strdup(pb_pool *pool, const char *text);
char *pb_decimal(pb_pool *pool, uint64_t number);
void pb_pool_free(pb_pool *pool);

/* Expressions that assign `pointer` and give a status, as NEW does. */
#define PB_NEW(pool, pointer, count, err)                                                          \
    (((pointer) = pb_alloc(pool, count, sizeof *(pointer))) ? UPW_OK : FAIL_MEMORY(err))
#define PB_MESSAGE(pool, pointer, type, err)                                                       \
    (((pointer) = pb_message(pool, type)) ? UPW_OK : FAIL_MEMORY(err))

/* Appends a pointer to a repeated field, copying the list. `list` is the address of the field. */
STATUS pb_append(pb_pool *pool, void *list, size_t *count, void *item, upw_error *err);

enum { PB_MAX_DEPTH = 100 };

/* `out` is the address of a pointer to a message of that type, which borrows nothing from `data`.
 * UPW_CORRUPT for malformed bytes, nesting beyond PB_MAX_DEPTH, a single submessage given twice,
 * or a string that is not UTF-8 or holds a NUL. */
STATUS pb_unpack(pb_pool *pool, const ProtobufCMessageDescriptor *type, slice data, void *out,
                 upw_error *err);
/* Appends the packed message. */
STATUS pb_pack(const ProtobufCMessage *message, bytes *out, upw_error *err);

static inline slice pb_slice(ProtobufCBinaryData data) {
    return slice_of(data.data, data.len);
}

static inline ProtobufCBinaryData pb_borrow(slice s) {
    return (ProtobufCBinaryData){s.size, (uint8_t *)s.data};
}

#endif
