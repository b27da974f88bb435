/* Immutable, shared columns in Arrow's memory layout. A *batch* is a struct array of whole rows.
 *
 * AR1. Every array is valid: offsets rise and stay within the values, and children are long enough.
 *      Whatever makes one from outside bytes checks that first, so readers check nothing.
 * AR2. There is no array offset: row 0 is bit 0 of `validity` and item 0 of `values` or `offsets`.
 *      offsets[0] may be above 0. A struct's children have its length, and a fixed list's child has
 *      length * width.
 * AR3. `values` and `offsets` are aligned for their type (to 8 at most) and never NULL where the
 *      layout has them. Nothing may be read past their end. What lies under a null is arbitrary.
 * AR4. `validity` is NULL exactly when null_count is 0, except in TYPE_NULL, which has none. */
#ifndef UPW_ARROW_ARRAY_H
#define UPW_ARROW_ARRAY_H

#include "arrow/schema.h"
#include "base/bits.h"

enum { OWNER_VALIDITY, OWNER_OFFSETS, OWNER_VALUES };

typedef struct array {
    refcount refs;
    type_id type;
    uint32_t width; /* Bytes of a LAYOUT_FIXED value; items of a fixed list; else 0. */
    bool in_arena;  /* This struct lies in owners[OWNER_VALUES], and is not freed by itself. */
    bool blank;     /* It is from array_nulls, so its buffers take no memory. */
    size_t length, null_count;
    const uint8_t *validity;
    const void *offsets; /* length + 1 of int32, or of int64 if type_is_large. */
    const void *values;
    buffer *owners[3]; /* Each keeps its own of the three pointers above alive, or is NULL. */
    size_t child_count;
    struct array *children[];
} array;

/* What `values` and `offsets` may point to in an array without rows. */
extern const int64_t array_no_bytes[1];

static inline size_t array_struct_bytes(size_t children) {
    return sizeof(array) + children * sizeof(array *);
}

/* Starts an array in array_struct_bytes of memory: one reference, no buffers, NULL children. */
static inline void array_init(array *a, type_id type, uint32_t width, size_t children,
                              size_t length) {
    refs_init(&a->refs);
    a->type = type;
    a->width = width;
    a->in_arena = a->blank = false;
    a->length = length;
    a->null_count = type == TYPE_NULL ? length : 0;
    a->validity = a->offsets = a->values = NULL;
    for (size_t i = 0; i < COUNT_OF(a->owners); i++) a->owners[i] = NULL;
    a->child_count = children;
    for (size_t i = 0; i < children; i++) a->children[i] = NULL;
}

/* An array of f's type with no buffers and NULL children, for the caller to fill in. */
STATUS array_new(const field *f, size_t length, array **out, upw_error *err);
/* A batch with `columns` NULL children, for the caller to fill in. */
STATUS array_new_struct(size_t columns, size_t length, array **out, upw_error *err);
/* Sets null_count from a bitmap (NULL if all are valid) whose row 0 is bit `start`, and shares it
 * through `owner`, or copies it if that bit lies inside a byte. */
STATUS array_set_validity(array *a, const uint8_t *bits, size_t start, buffer *owner,
                          upw_error *err);
/* The same for the values of a TYPE_BOOL array. */
STATUS array_set_bits(array *a, const uint8_t *bits, size_t start, buffer *owner, upw_error *err);
/* Takes no memory for its rows, however many and wide they are, until they are copied. */
STATUS array_nulls(const field *f, size_t length, array **out, upw_error *err);
/* For an array that is being filled in: makes each child that is still NULL `length` nulls. */
STATUS array_fill_nulls(const field *f, array *a, size_t length, upw_error *err);
/* Shares the values; copies only bitmaps that would start inside a byte. */
STATUS array_slice(const array *a, size_t start, size_t length, array **out, upw_error *err);
/* The same rows of a LAYOUT_VARIABLE or LAYOUT_LIST array, with offsets that start at 0 and a child
 * that holds nothing else. Copies at most the offsets and bitmaps. */
STATUS array_rebase(const array *a, array **out, upw_error *err);
/* For an array that is being filled in: subtracts the first offset from all, in a copy. */
STATUS array_shift_offsets(array *a, upw_error *err);
/* These copy, so the result keeps nothing of its input alive. */
STATUS array_take(const field *f, const array *a, const uint32_t *rows, size_t count, array **out,
                  upw_error *err);
STATUS array_concat(const field *f, array *const *parts, size_t count, array **out, upw_error *err);
/* The bytes that its rows occupy. O(fields). */
size_t array_bytes(const array *a);
size_t array_range_bytes(const array *a, size_t start, size_t count);
/* The bytes of some rows, plus one for each value at each depth: a measure of the work of copying
 * them, which is above 0 even for types without buffers. */
size_t array_weight(const array *a, size_t start, size_t count);
/* Deep equality of two rows of the same type. Nulls are equal, and floats compare by their bits. */
bool array_rows_equal(const array *a, size_t i, const array *b, size_t j);

static inline array *array_ref(const array *a) {
    if (a) refs_add(&((array *)a)->refs);
    return (array *)a;
}

void array_unref(const array *a);

/* The end of filling in an array: hands it over if `rc` is UPW_OK, and otherwise releases it. */
static inline STATUS array_conclude(array *a, upw_status rc, array **out) {
    if (rc == UPW_OK)
        *out = a;
    else
        array_unref(a);
    return rc;
}

static inline bool array_is_null(const array *a, size_t i) {
    return a->null_count && (!a->validity || !bit_get(a->validity, i));
}

static inline bool array_is_all_null(const array *a) {
    return a->null_count == a->length;
}

static inline size_t array_offset(const array *a, size_t i) {
    return type_is_large(a->type) ? (size_t)((const int64_t *)a->offsets)[i]
                                  : (size_t)((const int32_t *)a->offsets)[i];
}

/* Where row i of any list or map begins in its child; row `length` gives the end. */
static inline size_t array_item_start(const array *a, size_t i) {
    return a->offsets ? array_offset(a, i) : i * a->width;
}

/* The bytes of row i of a LAYOUT_FIXED or LAYOUT_VARIABLE array, or of a fixed list of
 * LAYOUT_FIXED items. */
static inline slice array_value(const array *a, size_t i) {
    const uint8_t *values = a->values;
    if (a->offsets) {
        size_t start = array_offset(a, i);
        return slice_of(values + start, array_offset(a, i + 1) - start);
    }
    size_t width = a->width;
    if (a->type == TYPE_FIXED_LIST) {
        values = a->children[0]->values;
        width *= a->children[0]->width;
    }
    return slice_of(values + i * width, width);
}

#endif
