#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/budget.h"

static const upw_allocator system_allocator = {malloc, realloc, free};
static upw_allocator current = {malloc, realloc, free};

void mem_set_allocator(const upw_allocator *allocator) {
    current = allocator ? *allocator : system_allocator;
}

static bool total_bytes(size_t count, size_t size, size_t *bytes) {
    if (__builtin_mul_overflow(count, size, bytes) || *bytes > PTRDIFF_MAX) return false;
    if (*bytes == 0) *bytes = 1;
    return true;
}

static memory_budget *budget_to_charge(size_t bytes) {
    return UNLIKELY(bytes >= BUDGET_BLOCK_BYTES) ? budget_current() : NULL;
}

static bool may_be_charged(const void *memory) {
    return UNLIKELY((uintptr_t)memory % BUDGET_ALIGNMENT == 0);
}

void *mem_alloc(size_t count, size_t size) {
    size_t bytes;
    if (!total_bytes(count, size, &bytes)) return NULL;
    memory_budget *b = budget_to_charge(bytes);
    return b ? budget_allocate(b, bytes) : current.allocate(bytes);
}

void *mem_zalloc(size_t count, size_t size) {
    void *memory = mem_alloc(count, size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

void *mem_realloc(void *memory, size_t kept, size_t count, size_t size) {
    size_t bytes;
    if (!total_bytes(count, size, &bytes)) return NULL;
    if (!memory) return mem_alloc(count, size);
    if (!budget_to_charge(bytes) && !(may_be_charged(memory) && budget_owns(memory)))
        return current.reallocate(memory, bytes);
    void *moved = mem_alloc(count, size);
    if (!moved) return NULL;
    memcpy(moved, memory, MIN(kept, count) * size);
    mem_free(memory);
    return moved;
}

void *mem_dup(const void *bytes, size_t size) {
    void *copy = mem_alloc(size, 1);
    return copy && size ? memcpy(copy, bytes, size) : copy;
}

char *mem_strndup(const char *text, size_t size) {
    char *copy = size < SIZE_MAX ? mem_alloc(size + 1, 1) : NULL;
    if (!copy) return NULL;
    if (size) memcpy(copy, text, size);
    copy[size] = '\0';
    return copy;
}

char *mem_strdup(const char *text) {
    return mem_strndup(text, strlen(text));
}

char *mem_format(const char *format, ...) {
    va_list args;
    va_start(args, format);
    int size = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = size < 0 ? NULL : mem_alloc((size_t)size + 1, 1);
    if (!text) return NULL;
    va_start(args, format);
    vsnprintf(text, (size_t)size + 1, format, args);
    va_end(args);
    return text;
}

void mem_free(void *memory) {
    if (memory && !(may_be_charged(memory) && budget_release(memory))) current.release(memory);
}

upw_status vec_grow(void *at, size_t *capacity, size_t count, size_t extra, size_t size,
                    upw_error *err) {
    size_t wanted;
    if (__builtin_add_overflow(count, extra, &wanted)) return FAIL_MEMORY(err);
    size_t grown = MAX(MAX(wanted, *capacity * 2), 8);
    void *items;
    memcpy(&items, at, sizeof items);
    if (!(items = mem_realloc(items, *capacity, grown, size))) return FAIL_MEMORY(err);
    memcpy(at, &items, sizeof items);
    *capacity = grown;
    return UPW_OK;
}
