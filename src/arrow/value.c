#include "arrow/value.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <uuid/uuid.h>

#include "arrow/jsonb.h"
#include "arrow/time_zone.h"
#include "arrow/utf8.h"

_Static_assert((int)VALUE_TEXT_BYTES >= (int)DECIMAL_TEXT_BYTES, "decimals are the longest");

static upw_status refuse(const field *f, const upw_value *v, upw_error *err) {
    enum { MAX_SHOWN = 60 };
    char number[NUMBER_TEXT_BYTES];
    const char *shown = number;
    type_name type = field_type_name(f);
    switch (v->kind) {
    case UPW_BOOL: shown = v->as.boolean ? "true" : "false"; break;
    case UPW_INT: format_int(v->as.integer, number); break;
    case UPW_UINT: format_uint(v->as.uinteger, number); break;
    case UPW_FLOAT: format_double(v->as.real, number); break;
    case UPW_TEXT: {
        slice text = value_bytes(v), head = slice_of(text.data, MIN(text.size, MAX_SHOWN));
        while (!utf8_is_valid(head)) head.size--;
        return FAIL(err, UPW_INVALID, "'%.*s%s' is not a value of type %s", (int)head.size,
                    head.size ? v->as.bytes.data : "", head.size < text.size ? "..." : "",
                    type.text);
    }
    case UPW_BYTES:
        return FAIL(err, UPW_INVALID, "%zu bytes are not a value of type %s", v->as.bytes.size,
                    type.text);
    case UPW_LIST: shown = "a list"; break;
    case UPW_MAP: shown = "a UPW_MAP"; break;
    case UPW_UUID: shown = "a UUID"; break;
    default: return FAIL(err, UPW_INVALID, "unknown kind of value %d", (int)v->kind);
    }
    return FAIL(err, UPW_INVALID, "%s is not a value of type %s", shown, type.text);
}

static bool to_bool(const upw_value *v, bool *out) {
    if (v->kind == UPW_TEXT) {
        slice text = value_bytes(v);
        *out = is_word(text, "true") || is_word(text, "t") || is_word(text, "yes") ||
               is_word(text, "1");
        return *out || is_word(text, "false") || is_word(text, "f") || is_word(text, "no") ||
               is_word(text, "0");
    }
    if (v->kind == UPW_BOOL) {
        *out = v->as.boolean;
        return true;
    }
    *out = v->as.uinteger == 1;
    return (v->kind == UPW_INT || v->kind == UPW_UINT) && v->as.uinteger <= 1;
}

static bool to_whole(const upw_value *v, __int128 *out) {
    upw_value parsed;
    decimal d;
    switch (v->kind) {
    case UPW_INT: *out = v->as.integer; return true;
    case UPW_UINT: *out = v->as.uinteger; return true;
    case UPW_FLOAT:
        if (!(fabs(v->as.real) <= 0x1p64)) return false;
        *out = (__int128)v->as.real;
        return (double)*out == v->as.real;
    case UPW_TEXT:
        if (parse_integer(value_bytes(v), &parsed)) return to_whole(&parsed, out);
        if (!decimal_parse(value_bytes(v), 0, &d) || !decimal_fits(d, 20)) return false;
        memcpy(out, &d, sizeof *out);
        return true;
    default: return false;
    }
}

static bool to_integer(const upw_value *v, bool is_signed, size_t width, void *cell) {
    __int128 whole, span = (__int128)1 << (8 * width), least = is_signed ? -span / 2 : 0;
    if (!to_whole(v, &whole) || whole < least || whole >= least + span) return false;
    store_u64(cell, (uint64_t)whole);
    return true;
}

/* Returns the value as it was stored. */
static double store_float(type_id type, double value, void *cell) {
    if (type == TYPE_FLOAT16) {
        store_u16(cell, float16_from_double(value));
        return float16_to_float(load_u16(cell));
    }
    if (type == TYPE_FLOAT32) {
        float single = (float)value;
        memcpy(cell, &single, sizeof single);
        return single;
    }
    memcpy(cell, &value, sizeof value);
    return value;
}

static size_t format_float_of(type_id type, double value, char *to) {
    if (type == TYPE_FLOAT16) return format_float16(float16_from_double(value), to);
    return type == TYPE_FLOAT32 ? format_float((float)value, to) : format_double(value, to);
}

/* Whether the text spells an integer that is not the float which it was stored as.
 *
 * Say that a file has 16777217 for a float32, which gives 16777216: the last digit is lost. But
 * JavaScript and Go print the float32 123456792 as 123456790, its shortest digits and then zeros,
 * and that loses nothing. So the digits must be the float's exact ones, or its shortest. */
static bool loses_integer(slice text, type_id type, double stored) {
    double magnitude = fabs(stored);
    double all_exact_below = type == TYPE_FLOAT16 ? 0x1p11 : type == TYPE_FLOAT32 ? 0x1p24 : 0x1p53;
    numeral given, shortest;
    if (magnitude < all_exact_below || !scan_numeral(text, &given)) return false;
    bool is_integer = given.digits.data + given.digits.size == text.data + text.size &&
                      !memchr(given.digits.data, '.', given.digits.size);
    if (!is_integer) return false;
    const uint8_t *digits = given.digits.data + given.digits.size - given.significant;
    char printed[DBL_MAX_10_EXP + 2];
    size_t size = (size_t)snprintf(printed, sizeof printed, "%.0f", magnitude);
    if (size == given.significant && memcmp(printed, digits, size) == 0) return false;
    size = format_float_of(type, magnitude, printed);
    if (!scan_numeral(slice_of(printed, size), &shortest) ||
        (int64_t)shortest.significant + shortest.exponent != (int64_t)given.significant)
        return true;
    const uint8_t *at = shortest.digits.data, *end = at + shortest.digits.size;
    for (size_t i = 0; i < given.significant; i++) {
        at += at < end && *at == '.';
        if (digits[i] != (at < end ? *at++ : '0')) return true;
    }
    return false;
}

static upw_status to_float(const upw_value *v, const field *f, void *cell, upw_error *err) {
    double real = 0;
    float single = 0;
    __int128 whole = 0;
    bool is_text = v->kind == UPW_TEXT, is_number = true;
    if (v->kind == UPW_FLOAT) {
        real = v->as.real;
    } else if (!is_text) {
        is_number = to_whole(v, &whole);
        real = (double)whole;
    } else if (f->type == TYPE_FLOAT32) {
        is_number = parse_float(value_bytes(v), &single);
        real = single;
    } else {
        is_number = parse_double(value_bytes(v), &real);
    }
    double stored = store_float(f->type, real, cell);
    if (!is_number || (isfinite(real) && !isfinite(stored))) return refuse(f, v, err);
    if (v->kind == UPW_FLOAT ||
        (is_text ? !loses_integer(value_bytes(v), f->type, stored) : (__int128)stored == whole))
        return UPW_OK;
    upw_status rc = refuse(f, v, err);
    error_append(err, ", which would round this integer to %.0f", stored);
    return rc;
}

/* 0.1 + 0.2 is 0.30000000000000004, but by the 15 digits that any double keeps it is 0.3. */
static bool float_to_decimal(double real, int32_t scale, decimal *d, bool *rounded) {
    char text[2 * NUMBER_TEXT_BYTES], *to = text;
    if (decimal_parse(slice_of(text, format_double(real, text)), scale, d)) return true;
    if (!rounded || !isfinite(real)) return false;
    *rounded = true;
    snprintf(text, sizeof text, "%.14e", real);
    /* Without its point, which depends on the locale, the number is 10^14 times as large. */
    for (const char *c = text; *c; c++)
        if (strchr("0123456789+-e", *c)) *to++ = *c;
    return decimal_parse(slice_of(text, (size_t)(to - text)), scale - 14, d);
}

static bool to_decimal(const upw_value *v, const field *f, decimal *d, bool *rounded) {
    __int128 whole;
    if (v->kind == UPW_TEXT) {
        if (!decimal_parse(value_bytes(v), f->scale, d)) return false;
    } else if (v->kind == UPW_FLOAT) {
        if (!float_to_decimal(v->as.real, f->scale, d, rounded)) return false;
    } else if (v->kind == UPW_BYTES && v->as.bytes.size == field_width(f)) {
        *d = decimal_load(v->as.bytes.data, v->as.bytes.size);
    } else {
        if (!to_whole(v, &whole)) return false;
        *d = decimal_load(&whole, sizeof whole);
        if (!decimal_rescale(d, f->scale)) return false;
    }
    return decimal_fits(*d, f->precision);
}

static bool to_temporal(const upw_value *v, const builder *b, void *cell, bool *rounded) {
    const field *f = b->field;
    if (v->kind == UPW_TEXT) {
        int64_t count;
        if (rounded ? !temporal_parse_rounding(f, value_bytes(v), &count, rounded)
                    : !temporal_parse(f, value_bytes(v), &count))
            return false;
        store_u64(cell, (uint64_t)count);
        return true;
    }
    if (v->kind == UPW_FLOAT || !to_integer(v, true, b->width, cell)) return false;
    bool time = f->type == TYPE_TIME32 || f->type == TYPE_TIME64;
    return !time || load_u64(cell) < (uint64_t)temporal_units_per_day(f);
}

/* The text may be valid, and the column's zone at fault. */
static upw_status refuse_temporal(const field *f, const upw_value *v, upw_error *err) {
    written_time written;
    if (v->kind == UPW_TEXT && temporal_read(f->type, value_bytes(v), &written) &&
        !written.has_offset)
        TRY(time_zone_find(f->zone, &(time_zone){0}, err));
    return refuse(f, v, err);
}

static bool holds_dense_items(const builder *b) {
    return b->layout == LAYOUT_FIXED_LIST && b->children[0].layout == LAYOUT_FIXED;
}

enum { UUID_TEXT_BYTES = 36 };

bool uuid_from_text(slice text, uint8_t out[UUID_BYTES]) {
    char ended[UUID_TEXT_BYTES + 1] = {0};
    const char *digits = (const char *)text.data;
    if (text.size == 2 * UUID_BYTES)
        snprintf(ended, sizeof ended, "%.8s-%.4s-%.4s-%.4s-%.12s", digits, digits + 8, digits + 12,
                 digits + 16, digits + 20);
    else if (text.size == UUID_TEXT_BYTES)
        memcpy(ended, digits, text.size);
    return uuid_parse(ended, out) == 0;
}

slice uuid_to_text(const uint8_t *uuid, value_text *room) {
    uuid_unparse_lower(uuid, room->text);
    return slice_of(room->text, UUID_TEXT_BYTES);
}

/* Text of 16 letters is a fixed binary's own bytes, but it is no UUID. */
static upw_status append_sixteen_bytes(builder *b, const upw_value *v, upw_error *err) {
    uint8_t uuid[UUID_BYTES];
    if (uuid_from_text(value_bytes(v), uuid)) return builder_append_dense(b, uuid, 1, err);
    if (b->field->extension == EXTENSION_UUID) return refuse(b->field, v, err);
    return builder_append_value(b, value_bytes(v), err);
}

static upw_status append_json(builder *b, const upw_value *v, upw_error *err) {
    char number[NUMBER_TEXT_BYTES];
    slice given;
    switch (v->kind) {
    case UPW_BOOL: given = slice_of_text(v->as.boolean ? "true" : "false"); break;
    case UPW_INT: given = slice_of(number, format_int(v->as.integer, number)); break;
    case UPW_UINT: given = slice_of(number, format_uint(v->as.uinteger, number)); break;
    case UPW_FLOAT: given = slice_of(number, format_double(v->as.real, number)); break;
    case UPW_TEXT:
    case UPW_BYTES: given = value_bytes(v); break;
    default: return refuse(b->field, v, err);
    }
    jsonb_coder coder = {0};
    upw_status rc = UPW_OK;
    if (field_is_jsonb(b->field) || jsonb_is_framed(given)) {
        CHECK(jsonb_accept(&coder, given, &given, err));
        if (!field_is_jsonb(b->field)) CHECK(jsonb_text_of_stored(&coder, given, &given, err));
    } else if (!utf8_is_valid(given)) {
        CHECK(FAIL(err, UPW_INVALID, "the text is not valid UTF-8"));
    }
    rc = builder_append_value(b, given, err);
done:
    jsonb_coder_free(&coder);
    return rc;
}

static upw_status append_uuid(builder *b, const upw_value *v, upw_error *err) {
    const field *f = b->field;
    if (!v->as.bytes.data || v->as.bytes.size != UUID_BYTES)
        return FAIL(err, UPW_INVALID, "a UUID has %d bytes", UUID_BYTES);
    value_text room;
    slice text = uuid_to_text(value_bytes(v).data, &room);
    if (field_is_json(f)) {
        char quoted[UUID_TEXT_BYTES + 3];
        snprintf(quoted, sizeof quoted, "\"%s\"", room.text);
        upw_value string = upw_text(quoted);
        return append_json(b, &string, err);
    }
    if (f->type < TYPE_FIXED_BINARY || f->type > TYPE_LARGE_BINARY) return refuse(f, v, err);
    return builder_append_value(b, type_is_string(f->type) ? text : value_bytes(v), err);
}

upw_status value_append(builder *b, const upw_value *value, upw_error *err) {
    return value_append_rounding(b, value, NULL, err);
}

upw_status value_append_rounding(builder *b, const upw_value *value, bool *rounded,
                                 upw_error *err) {
    if (value->kind == UPW_NULL) return builder_append_nulls(b, 1, err);
    if (value->kind == UPW_UUID) return append_uuid(b, value, err);
    type_id type = b->field->type;
    bool has_bytes = value->kind == UPW_TEXT || value->kind == UPW_BYTES, fits = false, truth;
    if (has_bytes && !value->as.bytes.data && value->as.bytes.size)
        return FAIL(err, UPW_INVALID, "a value of %zu bytes has no data", value->as.bytes.size);
    decimal cell; /* Wide enough for any number. */
    if (type_is_integer(type)) {
        fits = to_integer(value, type_is_signed(type), b->width, &cell);
    } else if (type_is_float(type)) {
        TRY(to_float(value, b->field, &cell, err));
        fits = true;
    } else if (type_is_temporal(type)) {
        fits = to_temporal(value, b, &cell, rounded);
        if (!fits) return refuse_temporal(b->field, value, err);
    } else if (type_is_decimal(type)) {
        fits = to_decimal(value, b->field, &cell, rounded);
    } else if (type == TYPE_BOOL && to_bool(value, &truth)) {
        return builder_append_bool(b, truth, err);
    } else if (field_is_json(b->field)) {
        return append_json(b, value, err);
    } else if (value->kind == UPW_TEXT && type == TYPE_FIXED_BINARY && b->width == UUID_BYTES) {
        return append_sixteen_bytes(b, value, err);
    } else if (has_bytes && (b->layout == LAYOUT_VARIABLE || type == TYPE_FIXED_BINARY ||
                             (value->kind == UPW_BYTES && holds_dense_items(b)))) {
        if (type_is_string(type) && !utf8_is_valid(value_bytes(value)))
            return FAIL(err, UPW_INVALID, "the text is not valid UTF-8");
        return builder_append_value(b, value_bytes(value), err);
    }
    return fits ? builder_append_dense(b, &cell, 1, err) : refuse(b->field, value, err);
}

static inline int64_t signed_at(const array *a, size_t i) {
    switch (a->width) {
    case 1: return ((const int8_t *)a->values)[i];
    case 2: return ((const int16_t *)a->values)[i];
    case 4: return ((const int32_t *)a->values)[i];
    default: return ((const int64_t *)a->values)[i];
    }
}

static inline uint64_t unsigned_at(const array *a, size_t i) {
    return (uint64_t)signed_at(a, i) & UINT64_MAX >> (64 - 8 * a->width);
}

static inline double real_at(const array *a, size_t i) {
    if (a->type == TYPE_FLOAT16) return float16_to_float(((const uint16_t *)a->values)[i]);
    return a->type == TYPE_FLOAT32 ? ((const float *)a->values)[i] : ((const double *)a->values)[i];
}

upw_value value_at(const array *a, size_t i) {
    type_id type = a->type;
    if (array_is_null(a, i)) return (upw_value){.kind = UPW_NULL};
    if (type_is_signed(type) || type_is_temporal(type)) return value_of_int(signed_at(a, i));
    if (type_is_float(type)) return value_of_float(real_at(a, i));
    if (type_is_unsigned(type))
        return (upw_value){.kind = UPW_UINT, .as.uinteger = unsigned_at(a, i)};
    if (type == TYPE_BOOL)
        return (upw_value){.kind = UPW_BOOL, .as.boolean = bit_get(a->values, i)};
    bool dense = type == TYPE_FIXED_LIST && layout_of(a->children[0]->type) == LAYOUT_FIXED;
    if (type >= TYPE_LIST && !dense) return (upw_value){.kind = UPW_NULL};
    upw_value value = value_of_text(array_value(a, i));
    if (!type_is_string(type)) value.kind = UPW_BYTES;
    return value;
}

static decimal decimal_at(const array *a, size_t i) {
    return decimal_load(array_value(a, i).data, a->width);
}

slice value_format(const field *f, const array *a, size_t i, value_text *room) {
    type_id type = a->type;
    char *to = room->text;
    if (array_is_null(a, i)) return slice_of(to, (size_t)(stpcpy(to, "null") - to));
    ASSERT(type < TYPE_LIST);
    size_t size;
    if (f->extension == EXTENSION_UUID) return uuid_to_text(array_value(a, i).data, room);
    if (type >= TYPE_FIXED_BINARY) return array_value(a, i);
    if (type == TYPE_BOOL)
        size = (size_t)(stpcpy(to, bit_get(a->values, i) ? "true" : "false") - to);
    else if (type_is_signed(type))
        size = format_int(signed_at(a, i), to);
    else if (type_is_unsigned(type))
        size = format_uint(unsigned_at(a, i), to);
    else if (type == TYPE_FLOAT16)
        size = format_float16((uint16_t)unsigned_at(a, i), to);
    else if (type == TYPE_FLOAT32)
        size = format_float((float)real_at(a, i), to);
    else if (type == TYPE_FLOAT64)
        size = format_double(real_at(a, i), to);
    else if (type_is_decimal(type))
        size = decimal_format(decimal_at(a, i), f->scale, to);
    else
        size = temporal_format(f, signed_at(a, i), to);
    return slice_of(to, size);
}

#define ORDER(x, y) (((x) > (y)) - ((x) < (y)))

static int compare_nested(const array *a, size_t i, const array *b, size_t j) {
    int order = 0;
    if (a->type == TYPE_STRUCT) {
        for (size_t c = 0; c < a->child_count && !order; c++)
            order = value_compare(a->children[c], i, b->children[c], j);
        return order;
    }
    size_t x = array_item_start(a, i), x_end = array_item_start(a, i + 1);
    size_t y = array_item_start(b, j), y_end = array_item_start(b, j + 1);
    for (; x < x_end && y < y_end && !order; x++, y++)
        order = value_compare(a->children[0], x, b->children[0], y);
    return order ? order : ORDER(x_end - x, y_end - y);
}

int value_compare(const array *a, size_t i, const array *b, size_t j) {
    type_id type = a->type;
    bool a_null = array_is_null(a, i), b_null = array_is_null(b, j);
    if (a_null || b_null) return a_null - b_null;
    if (type_is_signed(type) || type_is_temporal(type))
        return ORDER(signed_at(a, i), signed_at(b, j));
    if (type_is_unsigned(type)) return ORDER(unsigned_at(a, i), unsigned_at(b, j));
    if (type_is_float(type)) {
        double x = real_at(a, i), y = real_at(b, j);
        return isunordered(x, y) ? !!isnan(x) - !!isnan(y) : ORDER(x, y);
    }
    if (type == TYPE_BOOL) return bit_get(a->values, i) - bit_get(b->values, j);
    if (type_is_decimal(type)) return decimal_compare(decimal_at(a, i), decimal_at(b, j));
    if (type >= TYPE_LIST) return compare_nested(a, i, b, j);
    return slice_compare(array_value(a, i), array_value(b, j));
}
