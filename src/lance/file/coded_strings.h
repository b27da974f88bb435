/* Collects what each of an array's strings is compressed to, as an array of the same type. */
#ifndef UPW_LANCE_FILE_CODED_STRINGS_H
#define UPW_LANCE_FILE_CODED_STRINGS_H

#include "arrow/array.h"

typedef struct coded_strings {
    const array *from;
    bytes offsets, data; /* The caller appends to `data`. */
    size_t offset_bytes;
} coded_strings;

/* The bytes of all an array's strings. */
static inline size_t text_bytes_of(const array *strings) {
    return array_offset(strings, strings->length) - array_offset(strings, 0);
}

/* Free it even after a failure. */
STATUS coded_strings_init(coded_strings *c, const array *from, upw_error *err);
void coded_strings_free(coded_strings *c);

/* The next string ends at that position of `data`. */
static inline void coded_strings_end_one(coded_strings *c, size_t end) {
    store_u64(c->offsets.data + c->offsets.size, end);
    c->offsets.size += c->offset_bytes;
}

/* The array has the nulls of `from`. */
STATUS coded_strings_finish(coded_strings *c, array **out, upw_error *err);

#endif
