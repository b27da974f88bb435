/* JSONB, the binary form in which Lance stores JSON. All its integers are big-endian.
 *
 *   document  := array | object | header(scalar, 0) entry payload
 *   array     := header(array, n)  n entries                        n payloads
 *   object    := header(object, n) n key entries, n value entries   n keys, n payloads
 *   header    := u32: 3 bits of kind, 29 of count
 *   entry     := u32: 0, 3 bits of tag, 28 of the payload's size
 *
 * Null, true and false have no payload, a string has its UTF-8, and an array or object is its own.
 * A number has a byte that gives its form, and then its digits. Keys are sorted by their bytes.
 *
 * Bytes are "framed" if they start with a header whose entries account for exactly the rest. JSON
 * text never is. Lance does not check what is stored in a JSON column, and release 0.1.0 put text
 * there, so readers take unframed bytes for such a value (jsonb_mend), and not for damage. */
#ifndef UPW_ARROW_JSONB_H
#define UPW_ARROW_JSONB_H

#include "arrow/decimal.h"

#define JSONB_SCALAR_HEADER UINT32_C(0x20000000)
#define JSONB_OBJECT_HEADER UINT32_C(0x40000000)
#define JSONB_ARRAY_HEADER UINT32_C(0x80000000)
#define JSONB_COUNT_MASK UINT32_C(0x1fffffff)
#define JSONB_SIZE_MASK UINT32_C(0x0fffffff)
enum { JSONB_TAG_SHIFT = 28 };

/* Up to JSONB_ARRAY these are the tags of entries, where an object has an array's. */
typedef enum {
    JSONB_NULL,
    JSONB_STRING,
    JSONB_NUMBER,
    JSONB_FALSE,
    JSONB_TRUE,
    JSONB_ARRAY,
    JSONB_OBJECT,
} jsonb_kind;

/* The first byte of a number. */
enum {
    JSONB_ZERO = 0x00,
    JSONB_NAN = 0x10,
    JSONB_INFINITY = 0x20,
    JSONB_MINUS_INFINITY = 0x30,
    JSONB_SIGNED = 0x40,   /* Then 1, 2, 4 or 8 bytes. */
    JSONB_UNSIGNED = 0x50, /* Likewise. */
    JSONB_DOUBLE = 0x60,
    JSONB_DECIMAL = 0x70, /* Then 8, 16 or 32 bytes of digits, and one of scale. */
};

/* A document or a part of one, borrowed. */
typedef struct jsonb_value {
    jsonb_kind kind;
    slice payload;
} jsonb_value;

static inline bool jsonb_is_container(jsonb_value v) {
    return v.kind >= JSONB_ARRAY;
}

/* ---- Reading (jsonb.c). Damage is UPW_CORRUPT, and is noticed when it is reached. ---- */

bool jsonb_is_framed(slice document);
/* The document is framed. */
STATUS jsonb_open(slice document, jsonb_value *out, upw_error *err);

/* The items or members that a container claims to have. */
static inline size_t jsonb_count(jsonb_value container) {
    return __builtin_bswap32(load_u32(container.payload.data)) & JSONB_COUNT_MASK;
}

/* A place among the items of an array or the members of an object. */
typedef struct jsonb_cursor {
    size_t left;
    const uint8_t *key_entry, *key; /* NULL in an array. */
    const uint8_t *entry, *payload;
} jsonb_cursor;

/* A scalar has no items. */
STATUS jsonb_enter(jsonb_value container, jsonb_cursor *out, upw_error *err);
/* `c->left` is above 0. `key` may be NULL. */
STATUS jsonb_next(jsonb_cursor *c, slice *key, jsonb_value *out, upw_error *err);
/* Passes over that many of an array's items, of those that are left. */
void jsonb_skip(jsonb_cursor *c, size_t count);
/* Anything but an object has no members. */
STATUS jsonb_member(jsonb_value object, slice key, jsonb_value *out, bool *found, upw_error *err);

typedef struct jsonb_number {
    enum { NUMBER_IS_INTEGER, NUMBER_IS_DOUBLE, NUMBER_IS_DECIMAL } form;
    __int128 integer; /* Of an integer, which int64 or uint64 holds. */
    double real;      /* The nearest double, in every form. */
    decimal digits;   /* Of a decimal, as is `scale`. */
    int32_t scale;
} jsonb_number;

STATUS jsonb_read_number(jsonb_value v, jsonb_number *out, upw_error *err);

/* ---- Writing (jsonb.c) ---- */

STATUS jsonb_append_number(const jsonb_number *n, bytes *payload, upw_error *err);
/* These append a document. */
STATUS jsonb_append_value(jsonb_value v, bytes *to, upw_error *err);
STATUS jsonb_append_array(const jsonb_value *items, size_t count, bytes *to, upw_error *err);

static inline uint32_t jsonb_entry(jsonb_kind kind, size_t size) {
    return (uint32_t)MIN(kind, JSONB_ARRAY) << JSONB_TAG_SHIFT | (uint32_t)size;
}

/* Stores a header or an entry, and returns its end. */
static inline uint8_t *jsonb_put_word(uint8_t *to, uint32_t word) {
    store_u32(to, __builtin_bswap32(word));
    return to + 4;
}

/* UPW_LIMIT if an entry cannot count that many bytes. */
STATUS jsonb_check_size(size_t size, upw_error *err);

/* ---- To text (jsonb_print.c) ---- */

/* Appends what Lance would give: no spaces, and null for NaN and the infinities. A decimal keeps
 * every digit, where Lance rounds it to a double. */
STATUS jsonb_print(jsonb_value v, bytes *to, upw_error *err);
/* The same for a number, except that NaN and the infinities are "NaN", "inf" and "-inf". */
STATUS jsonb_print_number(const jsonb_number *n, bytes *to, upw_error *err);

/* ---- From text (jsonb_parse.c) ---- */

/* Working memory that serves one document after another. Zeroed is ready. */
typedef struct jsonb_coder {
    VEC(struct jsonb_node) nodes;
    VEC(struct jsonb_keyed) members;
    bytes scalars, document, text;
} jsonb_coder;

void jsonb_coder_free(jsonb_coder *c);

/* What these give lies in their input or in the coder, until its next use. */

/* Encodes JSON text (RFC 8259). UPW_INVALID gives the position of a mistake; a key that an object
 * has twice is one. UPW_LIMIT beyond UPW_MAX_JSON_NESTING or UPW_MAX_JSON_BYTES. */
STATUS jsonb_parse(jsonb_coder *c, slice text, slice *document, upw_error *err);
/* For a caller's bytes: valid JSONB stays as it is, and anything else must be JSON text. */
STATUS jsonb_accept(jsonb_coder *c, slice given, slice *document, upw_error *err);
/* Encodes whatever a table holds in place of JSON, and loses nothing. Text that jsonb_parse refuses
 * becomes a JSON string, and bytes that are not text a string of their hexadecimal digits. */
STATUS jsonb_mend(jsonb_coder *c, slice stored, slice *document, upw_error *err);

/* A value of a JSONB column, mended if it is not framed. */
static inline STATUS jsonb_of_stored(jsonb_coder *c, slice stored, slice *document,
                                     upw_error *err) {
    *document = stored;
    return LIKELY(jsonb_is_framed(stored)) ? UPW_OK : jsonb_mend(c, stored, document, err);
}

/* A value of a JSONB column as JSON text. */
STATUS jsonb_text_of_stored(jsonb_coder *c, slice stored, slice *text, upw_error *err);

#endif
