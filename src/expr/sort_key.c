#include "expr/sort_key.h"

#include <math.h>

#define LOAD_ORDINALS(type, convert)                                                               \
    for (size_t i = 0; i < count; i++) out[i].exact = convert(((const type *)a->values)[start + i])

static void load_signed(const array *a, size_t start, size_t count, datum *out) {
    const uint8_t *values = a->values;
    switch (a->width) {
    case 1: LOAD_ORDINALS(int8_t, (int128)); break;
    case 2: LOAD_ORDINALS(int16_t, (int128)); break;
    case 4: LOAD_ORDINALS(int32_t, (int128)); break;
    case 8: LOAD_ORDINALS(int64_t, (int128)); break;
    default: memcpy(out, values + start * sizeof(int128), count * sizeof(int128));
    }
}

static void load_strings(const array *a, size_t start, size_t count, datum *out) {
    const int32_t *offsets = (const int32_t *)a->offsets + start;
    const uint8_t *values = a->values;
    for (size_t i = 0; i < count; i++)
        out[i].text = slice_of(values + offsets[i], (size_t)(offsets[i + 1] - offsets[i]));
}

void sort_keys_load(const array *a, size_t start, size_t count, datum *out) {
    switch (a->type) {
    case TYPE_BOOL:
        for (size_t i = 0; i < count; i++) out[i].exact = bit_get(a->values, start + i);
        break;
    case TYPE_UINT8: LOAD_ORDINALS(uint8_t, (int128)); break;
    case TYPE_UINT16: LOAD_ORDINALS(uint16_t, (int128)); break;
    case TYPE_UINT32: LOAD_ORDINALS(uint32_t, (int128)); break;
    case TYPE_UINT64: LOAD_ORDINALS(uint64_t, (int128)); break;
    case TYPE_FLOAT16: LOAD_ORDINALS(int16_t, float16_ordinal); break;
    case TYPE_FLOAT32: LOAD_ORDINALS(int32_t, float32_ordinal); break;
    case TYPE_FLOAT64: LOAD_ORDINALS(int64_t, float64_ordinal); break;
    case TYPE_STRING:
    case TYPE_BINARY: load_strings(a, start, count, out); break;
    case TYPE_FIXED_BINARY:
    case TYPE_LARGE_STRING:
    case TYPE_LARGE_BINARY:
        for (size_t i = 0; i < count; i++) out[i].text = array_value(a, start + i);
        break;
    default: load_signed(a, start, count, out);
    }
}

uint64_t real_bits(type_id type, double value) {
    if (type == TYPE_FLOAT16) return float16_from_double(value);
    if (type == TYPE_FLOAT64) return load_u64(&value);
    float narrow = (float)value;
    return load_u32(&narrow);
}

static int64_t real_ordinal(type_id type, double value) {
    uint64_t bits = real_bits(type, value);
    if (type == TYPE_FLOAT16) return float16_ordinal((int16_t)bits);
    return type == TYPE_FLOAT32 ? float32_ordinal((int32_t)bits) : float64_ordinal((int64_t)bits);
}

static double real_of_ordinal(type_id type, int64_t ordinal) {
    uint64_t bits = (uint64_t)(ordinal < 0 ? -ordinal : ordinal);
    double magnitude;
    float narrow;
    memcpy(&magnitude, &bits, sizeof magnitude);
    memcpy(&narrow, &bits, sizeof narrow);
    if (type == TYPE_FLOAT32) magnitude = narrow;
    if (type == TYPE_FLOAT16) magnitude = float16_to_float((uint16_t)bits);
    return ordinal < 0 ? -magnitude : magnitude;
}

datum sort_key_of(const field *f, const datum *value) {
    if (type_is_float(f->type)) return (datum){.exact = real_ordinal(f->type, value->real)};
    if (!type_is_temporal(f->type)) return *value;
    return (datum){.exact = wide_floor_divide(value->exact, tick_of(f))};
}

datum sort_key_value(const field *f, const datum *key) {
    if (type_is_float(f->type))
        return (datum){.real = real_of_ordinal(f->type, (int64_t)key->exact)};
    return type_is_temporal(f->type) ? (datum){.exact = key->exact * tick_of(f)} : *key;
}

void sort_key_bounds(const field *f, int128 *least, int128 *greatest) {
    if (type_is_float(f->type)) {
        *least = real_ordinal(f->type, -INFINITY);
        *greatest = real_ordinal(f->type, NAN);
    } else if (type_is_decimal(f->type)) {
        *greatest = exact_power(DECIMAL128_DIGITS) - 1;
        *least = -*greatest;
    } else {
        int128 values = f->type == TYPE_BOOL ? 2 : (int128)1 << 8 * field_width(f);
        *least = f->type == TYPE_BOOL || type_is_unsigned(f->type) ? 0 : -values / 2;
        *greatest = *least + values - 1;
    }
}

int cut_compare(bool by_bytes, const cut *a, const cut *b) {
    bool keyed = (a->side == CUT_BEFORE || a->side == CUT_AFTER) &&
                 (b->side == CUT_BEFORE || b->side == CUT_AFTER);
    int order = keyed ? sort_key_compare(by_bytes, &a->key, &b->key) : 0;
    return order ? order : (int)a->side - (int)b->side;
}

typedef struct placing {
    const field *type;
    const datum *value;
    ordering order;
    int128 least, greatest;
} placing;

static int compare_ordinal(const placing *p, int128 ordinal) {
    datum stored = sort_key_value(p->type, &(datum){.exact = ordinal});
    return datum_compare(&p->order, &stored, p->value);
}

/* The first ordinal that compares at least as `order`; one past the greatest if none does. */
static int128 first_ordinal(const placing *p, int order) {
    int128 low = p->least, high = p->greatest + 1;
    while (low < high) {
        int128 middle = low + (int128)(((uint128)high - (uint128)low) / 2);
        if (compare_ordinal(p, middle) >= order)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* An ordinal next to the value, where a conversion finds one. */
static bool nearby_ordinal(const placing *p, int128 *out) {
    datum value = *p->value;
    int32_t digits = p->order.left_scale - p->order.right_scale;
    switch (p->order.method) {
    case BY_SCALED:
        if (digits < 0 || !exact_shift(&value.exact, digits)) return false;
        break;
    case BY_REAL_EXACT: value.real = exact_to_real(value.exact, p->order.right_scale); break;
    case BY_EXACT_REAL:
        if (!type_is_integer(p->type->type) || !(fabs(value.real) < 0x1p65)) return false;
        value.exact = (int128)value.real;
        break;
    default: break;
    }
    *out = sort_key_of(p->type, &value).exact;
    return *out >= p->least && *out <= p->greatest;
}

key_range keys_equal_to(const field *f, const field *value_type, const datum *value) {
    if (keys_are_bytes(f->type)) return (key_range){{*value, CUT_BEFORE}, {*value, CUT_AFTER}};
    placing p = {.type = f, .value = value};
    ASSERT(ordering_between(f, value_type, &p.order));
    sort_key_bounds(f, &p.least, &p.greatest);

    int128 first, last;
    if (nearby_ordinal(&p, &first)) {
        int order = compare_ordinal(&p, first);
        last = first - (order > 0);
        first += order < 0;
    } else {
        first = first_ordinal(&p, 0);
        last = first_ordinal(&p, 1) - 1;
    }
    cut low = {{.exact = first}, CUT_BEFORE};
    return (key_range){low, first > last ? low : (cut){{.exact = last}, CUT_AFTER}};
}
