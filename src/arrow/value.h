/* Single cells of leaf types: to and from upw_value and text, and in order.
 *
 * Messages name the value and the type; callers add the column and row. */
#ifndef UPW_ARROW_VALUE_H
#define UPW_ARROW_VALUE_H

#include "arrow/builder.h"
#include "arrow/decimal.h"
#include "arrow/number.h"
#include "arrow/temporal.h"

static inline upw_value value_of_int(int64_t integer) {
    return (upw_value){.kind = UPW_INT, .as.integer = integer};
}

static inline upw_value value_of_float(double real) {
    return (upw_value){.kind = UPW_FLOAT, .as.real = real};
}

static inline upw_value value_of_text(slice text) {
    return (upw_value){.kind = UPW_TEXT, .as.bytes = {(const char *)text.data, text.size}};
}

/* The bytes of UPW_TEXT, UPW_BYTES or UPW_UUID. */
static inline slice value_bytes(const upw_value *v) {
    return slice_of(v->as.bytes.data, v->as.bytes.size);
}

/* Appends one row, converting only where nothing is lost; otherwise UPW_INVALID, and the builder
 * is as it was. UPW_NULL suits any type, nullable or not. The rest:
 *
 *   bool       UPW_BOOL; 0 and 1; text (true, false, t, f, yes, no, 1, 0)
 *   integers   integers in range; whole floats; text of either
 *   floats     floats, rounded unless they overflow; integers that it holds exactly; text of
 *              either, and the digits of an integer that the float is printed as
 *   decimals   integers; floats, by their shortest digits; text; UPW_BYTES as stored
 *   temporal   ISO 8601 text; an integer, as the count that is stored
 *   strings    UPW_TEXT or UPW_BYTES that is UTF-8
 *   binary     UPW_TEXT or UPW_BYTES; if it has 16 bytes, also the text of a UUID
 *   JSON       JSON text, which only JSONB checks; a boolean or a number; JSONB as UPW_BYTES
 *   vectors    UPW_BYTES, holding the items as stored (any fixed list of LAYOUT_FIXED items)
 *
 * UPW_UUID is its text in strings and JSON, and its bytes in binary. UPW_LIST suits nothing here.
 */
STATUS value_append(builder *b, const upw_value *value, upw_error *err);

/* The same for a value that is being written, which may lose digits that its column has no use for:
 * those of a time that are finer than the type, and the noise beyond a float's 15th digit on its
 * way into a decimal. Then it sets `*rounded`. If that is NULL, this is value_append. */
STATUS value_append_rounding(builder *b, const upw_value *value, bool *rounded, upw_error *err);

/* pandas marks a missing value of any type with NaN. So that is a null, in a type that has no NaN.
 */
static inline bool value_is_missing(const upw_value *v, const field *f) {
    return v->kind == UPW_FLOAT && __builtin_isnan(v->as.real) && !type_is_float(f->type);
}

/* Row i, borrowed from the array. Temporal types give their count as UPW_INT, unsigned integers
 * UPW_UINT, and decimals and vectors their stored UPW_BYTES. Other nested types give UPW_NULL. */
upw_value value_at(const array *a, size_t i);

enum { VALUE_TEXT_BYTES = 224 };
typedef struct value_text {
    char text[VALUE_TEXT_BYTES];
} value_text;

/* Reads the 32 digits of a UUID, in either case, with its four hyphens or without them. */
bool uuid_from_text(slice text, uint8_t out[UUID_BYTES]);
slice uuid_to_text(const uint8_t *uuid, value_text *room);

/* A leaf cell as text that value_append reads back as the same value. Strings and binary, but for
 * UUIDs, come in place; the rest is written to `room`, with a NUL after it. A null is "null". */
slice value_format(const field *f, const array *a, size_t i, value_text *room);

/* A total order on leaf cells of one type: negative, zero or positive. NaN follows all numbers and
 * equals itself, -0 equals 0, and null is last. Nested rows compare item by item. */
int value_compare(const array *a, size_t i, const array *b, size_t j);

#endif
