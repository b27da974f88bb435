/* Reading the sorted values of a scalar index, or those of its summary. */
#ifndef UPW_INDEX_SCALAR_VALUES_H
#define UPW_INDEX_SCALAR_VALUES_H

#include "expr/sort_key.h"
#include "index/scalar/scalar_index.h"

enum { SCALAR_HEADER_BYTES = 24 };

#define FAIL_SCALAR_DAMAGED(err, part)                                                             \
    FAIL(err, UPW_CORRUPT, "the scalar index has damaged %s", part)

static inline uint64_t value_table_size(const scalar_index *x, const value_table *t) {
    return ((uint64_t)t->count + 1) * (x->width ? 4 : 4 + 8) + t->bytes.size;
}

/* Points the table into bytes of that size. */
static inline void value_table_place(const scalar_index *x, value_table *t, const uint8_t *at) {
    size_t bounds = (size_t)t->count + 1;
    t->starts = at;
    t->offsets = at + 4 * bounds;
    t->bytes.data = t->offsets + (x->width ? 0 : 8 * bounds);
}

/* The first entry of a value, or with t->count the end of the last. */
static inline uint32_t value_start(const value_table *t, size_t value) {
    return load_u32(t->starts + 4 * value);
}

/* The stored bytes of a value. False if its offsets are damaged. */
static inline bool stored_value(const scalar_index *x, const value_table *t, size_t value,
                                slice *out) {
    uint64_t start = x->width ? value * x->width : load_u64(t->offsets + 8 * value);
    uint64_t end = x->width ? start + x->width : load_u64(t->offsets + 8 * value + 8);
    if (start > end || end > t->bytes.size) return false;
    *out = slice_of(t->bytes.data + start, end - start);
    return true;
}

/* The widths are spelt out, since a copy of a varying size is a call. */
static inline int128 load_ordinal(const scalar_index *x, const uint8_t *stored) {
    bool is_signed = !type_is_unsigned(x->type);
    int128 wide;
    switch (x->width) {
    case 1: return is_signed ? (int128)(int8_t)*stored : *stored;
    case 2: return is_signed ? (int128)(int16_t)load_u16(stored) : load_u16(stored);
    case 4: return is_signed ? (int128)(int32_t)load_u32(stored) : load_u32(stored);
    case 8: return is_signed ? (int128)(int64_t)load_u64(stored) : load_u64(stored);
    default: memcpy(&wide, stored, sizeof wide); return wide;
    }
}

static inline bool value_key(const scalar_index *x, const value_table *t, size_t value,
                             datum *key) {
    if (!x->width) return stored_value(x, t, value, &key->text);
    key->exact = load_ordinal(x, t->bytes.data + value * x->width);
    return true;
}

/* scalar_index_open for `stored`, of which it reads nothing: `header` is a copy of its first
 * bytes. */
STATUS scalar_index_place(const uint8_t *header, slice stored, const field *f, size_t rows,
                          entry_rule rule, scalar_index *out, upw_error *err);

#endif
