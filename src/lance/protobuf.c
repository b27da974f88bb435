#include "lance/protobuf.h"

#include <inttypes.h>
#include <stdio.h>

#include "arrow/utf8.h"

enum { FIRST_CHUNK_BYTES = 2048, LARGEST_CHUNK_BYTES = 1 << 20, MAX_FIELD_NUMBER = (1 << 29) - 1 };

struct pb_chunk {
    struct pb_chunk *next;
    uint64_t room[];
};

static void *take(pb_pool *pool, size_t size) {
    size = size > PTRDIFF_MAX ? PTRDIFF_MAX : round_up(MAX(size, 1), 8);
    if (size > pool->left) {
        size_t room = MAX(size, MIN(MAX(pool->total, FIRST_CHUNK_BYTES), LARGEST_CHUNK_BYTES));
        struct pb_chunk *chunk = mem_alloc(sizeof *chunk + room, 1);
        if (!chunk) {
            pool->exhausted = true;
            return NULL;
        }
        chunk->next = pool->chunks;
        pool->chunks = chunk;
        pool->total += room;
        if (room == size) return chunk->room; /* What is left of the last chunk stays in use. */
        pool->next = (uint8_t *)chunk->room;
        pool->left = room;
    }
    void *memory = pool->next;
    pool->next += size;
    pool->left -= size;
    return memory;
}

void *pb_alloc(pb_pool *pool, size_t count, size_t size) {
    size_t total;
    if (__builtin_mul_overflow(count, size, &total)) total = SIZE_MAX;
    void *memory = take(pool, total);
    return memory ? memset(memory, 0, total) : NULL;
}

void *pb_message(pb_pool *pool, const ProtobufCMessageDescriptor *type) {
    void *message = take(pool, type->sizeof_message);
    if (message) protobuf_c_message_init(type, message);
    return message;
}

char *pb_strdup(pb_pool *pool, const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = take(pool, size);
    return copy ? memcpy(copy, text, size) : NULL;
}

char *pb_decimal(pb_pool *pool, uint64_t number) {
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    return pb_strdup(pool, text);
}

upw_status pb_append(pb_pool *pool, void *list, size_t *count, void *item, upw_error *err) {
    void **old, **grown;
    TRY(PB_NEW(pool, grown, *count + 1, err));
    memcpy(&old, list, sizeof old);
    if (*count) memcpy(grown, old, *count * sizeof *old);
    memcpy(grown + (*count)++, &item, sizeof item);
    memcpy(list, &grown, sizeof grown);
    return UPW_OK;
}

void pb_pool_free(pb_pool *pool) {
    for (struct pb_chunk *chunk = pool->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        mem_free(chunk);
    }
    *pool = (pb_pool){0};
}

static bool read_varint(slice *rest, uint64_t *value) {
    *value = 0;
    for (unsigned shift = 0; shift < 64 && rest->size; shift += 7) {
        uint8_t byte = *rest->data++;
        rest->size--;
        *value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) return true;
    }
    return false;
}

/* Steps over one field's value, and gives its bytes unless it is a varint. */
static bool read_value(slice *rest, unsigned wire_type, slice *value) {
    uint64_t size;
    switch (wire_type) {
    case PROTOBUF_C_WIRE_TYPE_VARINT: return read_varint(rest, &size);
    case PROTOBUF_C_WIRE_TYPE_64BIT: size = 8; break;
    case PROTOBUF_C_WIRE_TYPE_32BIT: size = 4; break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        if (!read_varint(rest, &size)) return false;
        break;
    default: return false;
    }
    if (size > rest->size) return false;
    *value = slice_of(rest->data, size);
    *rest = slice_of(rest->data + size, rest->size - size);
    return true;
}

static bool is_text(slice s) {
    return !memchr(s.data, 0, s.size) && utf8_is_valid(s);
}

/* protobuf-c recurses without a bound, cuts a string at a NUL, and merges a repeated submessage in
 * quadratic time, so those are ruled out before it sees the bytes. */
static upw_status validate(const ProtobufCMessageDescriptor *type, slice rest, unsigned depth,
                           upw_error *err) {
    if (depth > PB_MAX_DEPTH)
        return FAIL(err, UPW_CORRUPT, "messages are nested over %d deep", PB_MAX_DEPTH);
    ASSERT(type->n_fields <= 64);
    uint64_t seen = 0;
    while (rest.size) {
        uint64_t tag;
        slice value = {0};
        if (!read_varint(&rest, &tag) || tag >> 3 == 0 || tag >> 3 > MAX_FIELD_NUMBER ||
            !read_value(&rest, tag & 7, &value))
            return FAIL(err, UPW_CORRUPT, "a %s message is malformed", type->short_name);
        if ((tag & 7) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) continue;
        const ProtobufCFieldDescriptor *f = protobuf_c_message_descriptor_get_field(type, tag >> 3);
        if (f && f->type == PROTOBUF_C_TYPE_STRING && !is_text(value))
            return FAIL(err, UPW_CORRUPT, "%s.%s is not UTF-8 without NULs", type->short_name,
                        f->name);
        if (!f || f->type != PROTOBUF_C_TYPE_MESSAGE) continue;
        uint64_t bit = UINT64_C(1) << (f - type->fields);
        if (f->label != PROTOBUF_C_LABEL_REPEATED && (seen & bit))
            return FAIL(err, UPW_CORRUPT, "%s.%s is given twice", type->short_name, f->name);
        seen |= bit;
        TRY(validate(f->descriptor, value, depth + 1, err));
    }
    return UPW_OK;
}

static void *pool_allocate(void *pool, size_t size) {
    return take(pool, size);
}

static void pool_keep(void *pool, void *memory) {
    (void)pool, (void)memory;
}

upw_status pb_unpack(pb_pool *pool, const ProtobufCMessageDescriptor *type, slice data, void *out,
                     upw_error *err) {
    if (data.size > INT32_MAX)
        return FAIL(err, UPW_CORRUPT, "a %s message is over 2 GiB", type->short_name);
    TRY(validate(type, data, 1, err));
    ProtobufCAllocator allocator = {pool_allocate, pool_keep, pool};
    pool->exhausted = false;
    ProtobufCMessage *message = protobuf_c_message_unpack(type, &allocator, data.size, data.data);
    if (pool->exhausted) return FAIL_MEMORY(err);
    if (!message) return FAIL(err, UPW_CORRUPT, "a %s message is malformed", type->short_name);
    memcpy(out, &message, sizeof message);
    return UPW_OK;
}

upw_status pb_pack(const ProtobufCMessage *message, bytes *out, upw_error *err) {
    size_t size = protobuf_c_message_get_packed_size(message);
    if (size > INT32_MAX)
        return FAIL(err, UPW_LIMIT, "a %s message would be over 2 GiB",
                    message->descriptor->short_name);
    TRY(bytes_reserve(out, size, err));
    out->size += protobuf_c_message_pack(message, out->data + out->size);
    return UPW_OK;
}
