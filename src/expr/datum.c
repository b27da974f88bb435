#include "expr/datum.h"

#include <math.h>

#include "expr/sort_key.h"

datum_kind kind_of(const field *f) {
    switch (f->type) {
    case TYPE_NULL: return KIND_NULL;
    case TYPE_BOOL: return KIND_BOOL;
    case TYPE_FLOAT16:
    case TYPE_FLOAT32:
    case TYPE_FLOAT64: return KIND_REAL;
    case TYPE_DATE32:
    case TYPE_DATE64:
    case TYPE_TIMESTAMP: return KIND_INSTANT;
    case TYPE_TIME32:
    case TYPE_TIME64: return KIND_TIME;
    case TYPE_DURATION: return KIND_DURATION;
    case TYPE_STRING:
    case TYPE_LARGE_STRING: return KIND_TEXT;
    case TYPE_FIXED_BINARY:
    case TYPE_BINARY:
    case TYPE_LARGE_BINARY: return KIND_BYTES;
    case TYPE_LIST:
    case TYPE_LARGE_LIST:
    case TYPE_FIXED_LIST: return KIND_LIST;
    case TYPE_MAP: return KIND_MAP;
    case TYPE_STRUCT: return KIND_STRUCT;
    default: return KIND_EXACT;
    }
}

int64_t tick_of(const field *f) {
    return type_is_temporal(f->type) ? temporal_tick(f) : 1;
}

int128 exact_power(int32_t digits) {
    int128 power = 1;
    for (; digits >= 6; digits -= 6) power *= 1000000;
    for (; digits > 0; digits--) power *= 10;
    return power;
}

bool exact_shift(int128 *value, int32_t digits) {
    if (digits > DECIMAL128_DIGITS) return *value == 0;
    return !__builtin_mul_overflow(*value, exact_power(digits), value);
}

void exact_bounds(const field *f, int128 *least, int128 *greatest) {
    if (type_is_decimal(f->type)) {
        *greatest = exact_power(MIN(f->precision, DECIMAL128_DIGITS)) - 1;
        *least = -*greatest;
        return;
    }
    sort_key_bounds(f, least, greatest);
    *least *= tick_of(f);
    *greatest *= tick_of(f);
}

double real_round(type_id type, double value) {
    if (type == TYPE_FLOAT16) return float16_to_float(float16_from_double(value));
    return type == TYPE_FLOAT32 ? (float)value : value;
}

/* Whether value_compare can take a row of each. It reads each array by its own widths. */
static bool rows_compare(const field *x, const field *y, bool by_name) {
    type_id l = x->type, r = y->type;
    if (l == TYPE_NULL || r == TYPE_NULL) return true;
    if (!kind_is_nested(kind_of(x)))
        return (type_is_signed(l) && type_is_signed(r)) || (type_is_float(l) && type_is_float(r)) ||
               (type_is_string(l) && type_is_string(r)) || field_same_type(x, y);
    if (kind_of(x) != kind_of(y) || x->child_count != y->child_count) return false;
    for (size_t i = 0; i < x->child_count; i++) {
        const field *a = &x->children[i], *b = &y->children[i];
        if (by_name && l == TYPE_STRUCT && strcmp(a->name, b->name) != 0) return false;
        if (!rows_compare(a, b, l != TYPE_MAP)) return false;
    }
    return true;
}

bool ordering_between(const field *left, const field *right, ordering *out) {
    datum_kind l = kind_of(left), r = kind_of(right);
    *out = (ordering){BY_EXACT, scale_of(left), scale_of(right)};
    if (kind_is_bytes(l) && kind_is_bytes(r))
        out->method = BY_BYTES;
    else if (l == KIND_REAL && kind_is_number(r))
        out->method = r == KIND_REAL ? BY_REAL : BY_REAL_EXACT;
    else if (l == KIND_EXACT && r == KIND_REAL)
        out->method = BY_EXACT_REAL;
    else if (l != r || (kind_is_nested(l) && !rows_compare(left, right, true)))
        return false;
    else if (kind_is_nested(l))
        out->method = BY_ITEMS;
    else if (out->left_scale != out->right_scale)
        out->method = BY_SCALED;
    return true;
}

static int compare_exact(int128 a, int128 b) {
    return (a > b) - (a < b);
}

static int compare_real(double a, double b) {
    if (isnan(a) || isnan(b)) return !isnan(b) - !isnan(a);
    return (a > b) - (a < b);
}

/* a * 10^digits against b. */
static int compare_shifted(int128 a, int32_t digits, int128 b) {
    int sign = compare_exact(a, 0);
    return exact_shift(&a, digits) ? compare_exact(a, b) : sign;
}

/* An integer is compared exactly; a fraction as the nearest double. */
static int compare_exact_real(int128 a, int32_t scale, double b) {
    int order = compare_real(exact_to_real(a, scale), b);
    if (order || scale) return order;
    return b >= 0x1p127 ? -1 : compare_exact(a, (int128)b);
}

int datum_compare(const ordering *o, const datum *left, const datum *right) {
    int32_t digits = o->right_scale - o->left_scale;
    switch (o->method) {
    case BY_EXACT: return compare_exact(left->exact, right->exact);
    case BY_SCALED:
        return digits > 0 ? compare_shifted(left->exact, digits, right->exact)
                          : -compare_shifted(right->exact, -digits, left->exact);
    case BY_REAL: return compare_real(left->real, right->real);
    case BY_EXACT_REAL: return compare_exact_real(left->exact, o->left_scale, right->real);
    case BY_REAL_EXACT: return -compare_exact_real(right->exact, o->right_scale, left->real);
    case BY_ITEMS:
        return compare_exact(value_compare(left->nested.array, left->nested.row,
                                           right->nested.array, right->nested.row),
                             0);
    default: return compare_exact(slice_compare(left->text, right->text), 0);
    }
}

static void load_reals(const array *a, size_t start, size_t count, datum *out) {
    const uint16_t *halves = a->values;
    const float *floats = a->values;
    const double *doubles = a->values;
    if (a->type == TYPE_FLOAT64)
        for (size_t i = 0; i < count; i++) out[i].real = doubles[start + i];
    else if (a->type == TYPE_FLOAT32)
        for (size_t i = 0; i < count; i++) out[i].real = floats[start + i];
    else
        for (size_t i = 0; i < count; i++) out[i].real = float16_to_float(halves[start + i]);
}

void datums_load(const field *f, const array *a, size_t start, size_t count, datum *out) {
    datum_kind kind = kind_of(f);
    if (kind_is_nested(kind)) {
        for (size_t i = 0; i < count; i++) out[i] = (datum){.nested = {a, start + i}};
    } else if (kind == KIND_REAL) {
        load_reals(a, start, count, out);
    } else if (kind != KIND_NULL) {
        sort_keys_load(a, start, count, out);
        int64_t tick = tick_of(f);
        for (size_t i = 0; tick > 1 && i < count; i++)
            out[i].exact = (int128)(int64_t)out[i].exact * tick;
    }
}

upw_status datum_load(const field *f, const array *a, size_t row, datum *out, upw_error *err) {
    if (f->type != TYPE_DECIMAL256) {
        datums_load(f, a, row, 1, out);
        return UPW_OK;
    }
    decimal digits = decimal_load(array_value(a, row).data, sizeof digits);
    if (!decimal_fits(digits, DECIMAL128_DIGITS))
        return FAIL(err, UPW_UNSUPPORTED, "expressions take decimals of at most %d digits",
                    DECIMAL128_DIGITS);
    memcpy(&out->exact, digits.words, sizeof out->exact);
    return UPW_OK;
}

/* The bytes that a LAYOUT_FIXED bool, number or temporal type stores, at the start of the result.
 */
static decimal stored_form(const field *f, const datum *value) {
    decimal stored = {0};
    if (type_is_float(f->type)) {
        stored.words[0] = real_bits(f->type, value->real);
        return stored;
    }
    int128 count = sort_key_of(f, value).exact;
    memcpy(stored.words, &count, sizeof count);
    stored.words[2] = stored.words[3] = count < 0 ? UINT64_MAX : 0;
    return stored;
}

upw_status datum_append(builder *b, const datum *value, upw_error *err) {
    datum_kind kind = kind_of(b->field);
    if (kind == KIND_BOOL) return builder_append_bool(b, value->exact != 0, err);
    if (kind_is_bytes(kind)) return builder_append_value(b, value->text, err);
    if (kind_is_nested(kind))
        return builder_append_range(b, value->nested.array, value->nested.row, 1, err);
    decimal stored = stored_form(b->field, value);
    return builder_append_value(b, slice_of(stored.words, b->width), err);
}

slice datum_format(const field *f, const datum *value, value_text *room) {
    if (f->extension == EXTENSION_UUID) return uuid_to_text(value->text.data, room);
    decimal stored = stored_form(f, value);
    array one_row = {.type = f->type, .width = field_width(f), .length = 1, .values = &stored};
    return value_format(f, &one_row, 0, room);
}

item_span datum_items(const datum *list) {
    const array *a = list->nested.array;
    size_t row = list->nested.row;
    if (a->type == TYPE_FIXED_LIST)
        return (item_span){a->children[0], row * a->width, (row + 1) * a->width};
    return (item_span){a->children[0], array_offset(a, row), array_offset(a, row + 1)};
}

size_t builder_bytes(const builder *b) {
    size_t size = b->values.size + b->offsets.size + bit_bytes(b->length);
    for (size_t i = 0; i < b->field->child_count; i++) size += builder_bytes(&b->children[i]);
    return size;
}
