#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

/* Growable bytes keep room for a buffer's header before their data, so finishing them is free. */
enum { HEADER_ROOM = 32, BUFFER_ALIGNMENT = 64 };
_Static_assert(sizeof(buffer) <= HEADER_ROOM, "the header fits before the data");

static void destroy_inline(buffer *b) {
    mem_free(b);
}

static buffer *start_buffer(void *memory, uint8_t *data, size_t size) {
    buffer *b = memory;
    refs_init(&b->refs);
    b->data = data;
    b->size = size;
    b->destroy = destroy_inline;
    return b;
}

upw_status buffer_new(size_t size, buffer **out, upw_error *err) {
    uint8_t *memory =
        size <= PTRDIFF_MAX ? mem_alloc(HEADER_ROOM + BUFFER_ALIGNMENT + size, 1) : NULL;
    if (!memory) return FAIL_MEMORY(err);
    uint8_t *data = memory + HEADER_ROOM;
    *out = start_buffer(memory, data + (-(uintptr_t)data & (BUFFER_ALIGNMENT - 1)), size);
    return UPW_OK;
}

upw_status buffer_copy(slice from, buffer **out, upw_error *err) {
    TRY(buffer_new(from.size, out, err));
    if (from.size) memcpy((*out)->data, from.data, from.size);
    return UPW_OK;
}

upw_status bytes_grow(bytes *b, size_t extra, upw_error *err) {
    if (extra > PTRDIFF_MAX - b->size) return FAIL_MEMORY(err);
    size_t capacity = MAX(MAX(b->size + extra, b->capacity * 2), 32);
    uint8_t *memory = mem_realloc(b->data ? b->data - HEADER_ROOM : NULL, HEADER_ROOM + b->capacity,
                                  HEADER_ROOM + capacity, 1);
    if (!memory) return FAIL_MEMORY(err);
    b->data = memory + HEADER_ROOM;
    b->capacity = capacity;
    return UPW_OK;
}

upw_status bytes_append_zeros(bytes *b, size_t size, upw_error *err) {
    TRY(bytes_reserve(b, size, err));
    memset(b->data + b->size, 0, size);
    b->size += size;
    return UPW_OK;
}

upw_status bytes_format(bytes *b, upw_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int size = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (size < 0) return FAIL_MEMORY(err);
    TRY(bytes_reserve(b, (size_t)size + 1, err));
    va_start(args, format);
    vsnprintf((char *)b->data + b->size, (size_t)size + 1, format, args);
    va_end(args);
    b->size += (size_t)size;
    return UPW_OK;
}

buffer *bytes_finish(bytes *b) {
    buffer *finished = b->data ? start_buffer(b->data - HEADER_ROOM, b->data, b->size) : NULL;
    *b = (bytes){0};
    return finished;
}

void bytes_free(bytes *b) {
    if (b->data) mem_free(b->data - HEADER_ROOM);
    *b = (bytes){0};
}
