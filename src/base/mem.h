/* The one allocator beneath the library. Nothing else in src/ calls malloc, so that an embedder
 * can replace it and a test can make any allocation fail. budget.h bounds what it holds. */
#ifndef UPW_BASE_MEM_H
#define UPW_BASE_MEM_H

#include "base/error.h"

/* NULL restores malloc. A replacement must be able to release what is still allocated. */
void mem_set_allocator(const upw_allocator *allocator);

/* These return NULL on failure or overflow, and never for a size of zero. */
void *mem_alloc(size_t count, size_t size);
void *mem_zalloc(size_t count, size_t size);
/* Keeps at least the first `kept` items. */
void *mem_realloc(void *memory, size_t kept, size_t count, size_t size);
void *mem_dup(const void *bytes, size_t size);
char *mem_strdup(const char *text);
char *mem_strndup(const char *text, size_t size);
char *mem_format(const char *format, ...) PRINTF(1, 2);
void mem_free(void *memory);

/* Expressions that assign `pointer` and give a status: TRY(NEW(p, n, err)). NEW zeroes. */
#define ALLOC(pointer, count, err)                                                                 \
    (((pointer) = mem_alloc(count, sizeof *(pointer))) ? UPW_OK : FAIL_MEMORY(err))
#define NEW(pointer, count, err)                                                                   \
    (((pointer) = mem_zalloc(count, sizeof *(pointer))) ? UPW_OK : FAIL_MEMORY(err))
#define STRDUP(pointer, text, err) (((pointer) = mem_strdup(text)) ? UPW_OK : FAIL_MEMORY(err))

/* A growable array: `VEC(uint32_t) rows = {0}; TRY(VEC_PUSH(rows, 7, err)); mem_free(rows.at);` */
#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *at; /* NOLINT(bugprone-macro-parentheses) */                                         \
        size_t count, capacity;                                                                    \
    }
#define VEC_RESERVE(vec, extra, err)                                                               \
    (LIKELY((vec).at && (extra) <= (vec).capacity - (vec).count)                                   \
         ? UPW_OK                                                                                  \
         : vec_grow(&(vec).at, &(vec).capacity, (vec).count, extra, sizeof *(vec).at, err))
#define VEC_PUSH(vec, value, err)                                                                  \
    (VEC_RESERVE(vec, 1, err) == UPW_OK ? ((vec).at[(vec).count++] = (value), UPW_OK)              \
                                        : UPW_NO_MEMORY)
STATUS vec_grow(void *at, size_t *capacity, size_t count, size_t extra, size_t size,
                upw_error *err);

#endif
