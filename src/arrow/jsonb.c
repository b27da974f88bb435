/* Walking JSONB and putting its parts together. jsonb.h has the layout. */
#include "arrow/jsonb.h"

#include <math.h>

/* Dates, intervals and binary values, which no JSON text gives rise to. */
enum { TAG_EXTENSION = 6 };

static uint32_t word_at(const uint8_t *at) {
    return __builtin_bswap32(load_u32(at));
}

static size_t size_at(const uint8_t *entry) {
    return word_at(entry) & JSONB_SIZE_MASK;
}

static upw_status damaged(upw_error *err) {
    return FAIL(err, UPW_CORRUPT, "the JSONB is damaged");
}

/* False unless the bytes are framed. A scalar's document reads as an array of one. */
static bool start_cursor(slice framed, jsonb_cursor *out) {
    if (framed.size < 4) return false;
    uint32_t header = word_at(framed.data), kind = header & ~JSONB_COUNT_MASK;
    size_t count = header & JSONB_COUNT_MASK, keys = kind == JSONB_OBJECT_HEADER ? count : 0;
    if (header == JSONB_SCALAR_HEADER)
        count = 1;
    else if (kind != JSONB_OBJECT_HEADER && kind != JSONB_ARRAY_HEADER)
        return false;
    if (keys + count > (framed.size - 4) / 4) return false;
    const uint8_t *entries = framed.data + 4, *payloads = entries + 4 * (keys + count);
    size_t key_bytes = 0, value_bytes = 0;
    for (size_t i = 0; i < keys; i++) key_bytes += size_at(entries + 4 * i);
    for (size_t i = keys; i < keys + count; i++) value_bytes += size_at(entries + 4 * i);
    if (key_bytes + value_bytes != (size_t)(framed.data + framed.size - payloads)) return false;
    *out = (jsonb_cursor){count, keys ? entries : NULL, keys ? payloads : NULL, entries + 4 * keys,
                          payloads + key_bytes};
    return true;
}

bool jsonb_is_framed(slice document) {
    jsonb_cursor unused;
    return start_cursor(document, &unused);
}

static upw_status open_container(slice payload, jsonb_value *out, upw_error *err) {
    uint32_t kind = payload.size < 4 ? 0 : word_at(payload.data) & ~JSONB_COUNT_MASK;
    if (kind != JSONB_ARRAY_HEADER && kind != JSONB_OBJECT_HEADER) return damaged(err);
    *out = (jsonb_value){kind == JSONB_ARRAY_HEADER ? JSONB_ARRAY : JSONB_OBJECT, payload};
    return UPW_OK;
}

static upw_status open_entry(const uint8_t *entry, const uint8_t *payload, jsonb_value *out,
                             upw_error *err) {
    uint32_t tag = word_at(entry) >> JSONB_TAG_SHIFT;
    slice data = slice_of(payload, size_at(entry));
    if (tag == JSONB_ARRAY) return open_container(data, out, err);
    if (tag == TAG_EXTENSION)
        return FAIL(err, UPW_UNSUPPORTED,
                    "JSONB's extension values (binary, dates and intervals) are not supported");
    if (tag > TAG_EXTENSION || (data.size && tag != JSONB_STRING && tag != JSONB_NUMBER))
        return damaged(err);
    *out = (jsonb_value){(jsonb_kind)tag, data};
    return UPW_OK;
}

upw_status jsonb_open(slice document, jsonb_value *out, upw_error *err) {
    if (word_at(document.data) != JSONB_SCALAR_HEADER) return open_container(document, out, err);
    TRY(open_entry(document.data + 4, document.data + 8, out, err));
    return jsonb_is_container(*out) ? damaged(err) : UPW_OK;
}

upw_status jsonb_enter(jsonb_value container, jsonb_cursor *out, upw_error *err) {
    *out = (jsonb_cursor){0};
    if (!jsonb_is_container(container) || start_cursor(container.payload, out)) return UPW_OK;
    return damaged(err);
}

static void advance(jsonb_cursor *c) {
    if (c->key) {
        c->key += size_at(c->key_entry);
        c->key_entry += 4;
    }
    c->payload += size_at(c->entry);
    c->entry += 4;
    c->left--;
}

upw_status jsonb_next(jsonb_cursor *c, slice *key, jsonb_value *out, upw_error *err) {
    if (c->key && word_at(c->key_entry) >> JSONB_TAG_SHIFT != JSONB_STRING) return damaged(err);
    if (key) *key = slice_of(c->key, c->key ? size_at(c->key_entry) : 0);
    TRY(open_entry(c->entry, c->payload, out, err));
    advance(c);
    return UPW_OK;
}

void jsonb_skip(jsonb_cursor *c, size_t count) {
    for (; count; count--) advance(c);
}

upw_status jsonb_member(jsonb_value object, slice key, jsonb_value *out, bool *found,
                        upw_error *err) {
    *found = false;
    if (object.kind != JSONB_OBJECT) return UPW_OK;
    jsonb_cursor c;
    TRY(jsonb_enter(object, &c, err));
    ASSERT(!c.left || (c.key && c.key_entry));
    while (c.left && !slice_equal(slice_of(c.key, size_at(c.key_entry)), key)) advance(&c);
    *found = c.left > 0;
    return *found ? jsonb_next(&c, NULL, out, err) : UPW_OK;
}

/* ---- Numbers ---- */

static void copy_reversed(void *to, const void *from, size_t size) {
    for (size_t i = 0; i < size; i++) ((uint8_t *)to)[i] = ((const uint8_t *)from)[size - 1 - i];
}

static bool read_integer(slice digits, bool is_signed, jsonb_number *out) {
    if (digits.size != 1 && digits.size != 2 && digits.size != 4 && digits.size != 8) return false;
    uint64_t bits = 0;
    copy_reversed(&bits, digits.data, digits.size);
    out->form = NUMBER_IS_INTEGER;
    out->integer = bits;
    if (is_signed && digits.data[0] >= 0x80) out->integer -= (__int128)1 << 8 * digits.size;
    out->real = is_signed ? (double)(int64_t)out->integer : (double)bits;
    return true;
}

/* An older layout has a byte of precision before the scale. */
static bool read_decimal(slice rest, jsonb_number *out) {
    size_t width = rest.size & ~(size_t)7, extra = rest.size - width;
    if ((width != 8 && width != 16 && width != 32) || extra == 0 || extra > 1 + (width > 8))
        return false;
    uint8_t digits[32];
    copy_reversed(digits, rest.data, width);
    out->form = NUMBER_IS_DECIMAL;
    out->digits = decimal_load(digits, width);
    out->scale = rest.data[rest.size - 1];
    if (out->scale > (width == 32 ? DECIMAL256_DIGITS : DECIMAL128_DIGITS) ||
        !decimal_fits(out->digits, DECIMAL256_DIGITS))
        return false;
    out->real = decimal_to_double(out->digits, out->scale);
    return true;
}

static bool read_number(uint8_t form, slice rest, jsonb_number *out) {
    *out = (jsonb_number){NUMBER_IS_DOUBLE};
    switch (form) {
    case JSONB_ZERO: out->form = NUMBER_IS_INTEGER; break;
    case JSONB_NAN: out->real = NAN; break;
    case JSONB_INFINITY: out->real = INFINITY; break;
    case JSONB_MINUS_INFINITY: out->real = -INFINITY; break;
    case JSONB_SIGNED:
    case JSONB_UNSIGNED: return read_integer(rest, form == JSONB_SIGNED, out);
    case JSONB_DOUBLE:
        if (rest.size == sizeof out->real) copy_reversed(&out->real, rest.data, rest.size);
        return rest.size == sizeof out->real;
    case JSONB_DECIMAL: return read_decimal(rest, out);
    default: return false;
    }
    return rest.size == 0;
}

upw_status jsonb_read_number(jsonb_value v, jsonb_number *out, upw_error *err) {
    slice p = v.payload;
    if (p.size && read_number(p.data[0], slice_of(p.data + 1, p.size - 1), out)) return UPW_OK;
    return damaged(err);
}

static upw_status append_form(bytes *to, uint8_t form, const void *digits, size_t width,
                              upw_error *err) {
    TRY(bytes_reserve(to, 1 + width, err));
    to->data[to->size] = form;
    copy_reversed(to->data + to->size + 1, digits, width);
    to->size += 1 + width;
    return UPW_OK;
}

static upw_status append_integer(__int128 value, bytes *to, upw_error *err) {
    if (value == 0) return append_form(to, JSONB_ZERO, NULL, 0, err);
    /* A negative number needs one bit more, for its sign. */
    uint64_t needed = value < 0 ? (uint64_t)~value << 1 : (uint64_t)value;
    size_t width = needed <= UINT8_MAX    ? 1
                   : needed <= UINT16_MAX ? 2
                   : needed <= UINT32_MAX ? 4
                                          : 8;
    return append_form(to, value < 0 ? JSONB_SIGNED : JSONB_UNSIGNED, &value, width, err);
}

upw_status jsonb_append_number(const jsonb_number *n, bytes *payload, upw_error *err) {
    if (n->form == NUMBER_IS_INTEGER) return append_integer(n->integer, payload, err);
    if (n->form == NUMBER_IS_DOUBLE)
        return append_form(payload, JSONB_DOUBLE, &n->real, sizeof n->real, err);
    bool narrow = n->scale <= DECIMAL128_DIGITS && decimal_fits(n->digits, DECIMAL128_DIGITS);
    TRY(append_form(payload, JSONB_DECIMAL, &n->digits, narrow ? 16 : 32, err));
    return bytes_append(payload, &(uint8_t){(uint8_t)n->scale}, 1, err);
}

/* ---- Documents ---- */

upw_status jsonb_check_size(size_t size, upw_error *err) {
    _Static_assert(UPW_MAX_JSON_BYTES <= JSONB_SIZE_MASK, "an entry can count any part");
    if (LIKELY(size <= UPW_MAX_JSON_BYTES)) return UPW_OK;
    return FAIL(err, UPW_LIMIT, "a JSON value takes at most %d MiB", UPW_MAX_JSON_BYTES >> 20);
}

static upw_status append_framed(uint32_t header, const jsonb_value *items, size_t count, bytes *to,
                                upw_error *err) {
    size_t size = 4 + 4 * count;
    for (size_t i = 0; i < count; i++) size += items[i].payload.size;
    TRY(jsonb_check_size(size, err));
    TRY(bytes_reserve(to, size, err));
    uint8_t *at = jsonb_put_word(to->data + to->size, header);
    for (size_t i = 0; i < count; i++)
        at = jsonb_put_word(at, jsonb_entry(items[i].kind, items[i].payload.size));
    to->size += 4 + 4 * count;
    for (size_t i = 0; i < count; i++)
        TRY(bytes_append(to, items[i].payload.data, items[i].payload.size, err));
    return UPW_OK;
}

upw_status jsonb_append_value(jsonb_value v, bytes *to, upw_error *err) {
    if (jsonb_is_container(v)) return bytes_append(to, v.payload.data, v.payload.size, err);
    return append_framed(JSONB_SCALAR_HEADER, &v, 1, to, err);
}

upw_status jsonb_append_array(const jsonb_value *items, size_t count, bytes *to, upw_error *err) {
    return append_framed(JSONB_ARRAY_HEADER | (uint32_t)count, items, count, to, err);
}
