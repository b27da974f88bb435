/* Constants: literals, parameters, and how they are read beside a column of another type. */
#include <math.h>

#include "arrow/utf8.h"
#include "expr/bind.h"
#include "expr/convert.h"

static upw_status bind_integer(binder *b, int128 value, term **out) {
    const field *type = plain_type(fits_int64(value) ? TYPE_INT64 : TYPE_UINT64);
    if (value < INT64_MIN || value > UINT64_MAX) TRY(decimal_type(b, 0, &type));
    return bind_constant(b, type, (datum){.exact = value}, out);
}

static upw_status bind_real(binder *b, double value, slice spelling, term **out) {
    TRY(bind_constant(b, plain_type(TYPE_FLOAT64), (datum){.real = value}, out));
    (*out)->constant.adapts = true;
    (*out)->constant.spelling = spelling;
    return UPW_OK;
}

static upw_status refuse_text(binder *b, slice text, const char *what) {
    return REFUSE(b, "'%.*s' is not %s", quoted_size(text), (const char *)text.data, what);
}

static bool is_whole(slice spelling) {
    for (size_t i = 0; i < spelling.size; i++)
        if (spelling.data[i] == '.' || (spelling.data[i] | 0x20) == 'e') return false;
    return true;
}

upw_status bind_number(binder *b, slice spelling, bool negative, term **out) {
    int sign = negative ? -1 : 1;
    upw_value small;
    int128 digits;
    int32_t scale;
    double real;
    if (parse_integer(spelling, &small)) {
        digits = small.kind == UPW_INT ? (int128)small.as.integer : (int128)small.as.uinteger;
        return bind_integer(b, sign * digits, out);
    }
    if (is_whole(spelling) && text_to_exact(spelling, &digits, &scale))
        return bind_integer(b, sign * digits, out);
    if (!parse_double(spelling, &real)) return refuse_text(b, spelling, "a number in range");
    return bind_real(b, sign * real, spelling, out);
}

upw_status bind_text(binder *b, slice text, term **out) {
    if (!utf8_is_valid(text)) return REFUSE(b, "the text is not valid UTF-8");
    return bind_constant(b, plain_type(TYPE_STRING), (datum){.text = text}, out);
}

static upw_status bind_bytes_parameter(binder *b, const upw_value *value, term **out) {
    slice given = value_bytes(value);
    if (given.size && !given.data) return REFUSE(b, "the parameter has a size but no bytes");
    uint8_t *copy;
    TRY(TAKE(b->memory, copy, given.size, b->err));
    if (given.size) memcpy(copy, given.data, given.size);
    datum kept = {.text = slice_of(copy, given.size)};
    if (value->kind == UPW_TEXT) return bind_text(b, kept.text, out);
    return bind_constant(b, plain_type(TYPE_BINARY), kept, out);
}

upw_status bind_parameter(binder *b, const upw_value *value, term **out) {
    switch (value->kind) {
    case UPW_NULL: return bind_null(b, plain_type(TYPE_NULL), out);
    case UPW_BOOL:
        return bind_constant(b, plain_type(TYPE_BOOL), (datum){.exact = value->as.boolean}, out);
    case UPW_INT: return bind_integer(b, value->as.integer, out);
    case UPW_UINT: return bind_integer(b, value->as.uinteger, out);
    case UPW_FLOAT: return bind_real(b, value->as.real, (slice){0}, out);
    case UPW_TEXT:
    case UPW_BYTES: return bind_bytes_parameter(b, value, out);
    default: return REFUSE(b, "the parameter has the unknown kind %d", (int)value->kind);
    }
}

upw_status bind_temporal(binder *b, datum_kind kind, slice text, term **out) {
    const char *what = kind == KIND_INSTANT ? "a date or timestamp such as '2024-02-29 13:45:00'"
                       : kind == KIND_TIME  ? "a time such as '13:45:00'"
                                            : "an interval such as '1 day 2 hours'";
    slice bare = text_without_spaces(text);
    int32_t months = 0;
    datum value;
    if (kind == KIND_DURATION ? !text_to_interval(bare, &months, &value.exact)
                              : !text_to_nanoseconds(kind, bare, &value.exact))
        return refuse_text(b, text, what);
    static const time_unit preferred[] = {UNIT_MICRO, UNIT_NANO, UNIT_MILLI, UNIT_SECOND};
    for (size_t i = 0; i < COUNT_OF(preferred); i++) {
        const field *type = temporal_type(kind, preferred[i]);
        int128 count = value.exact / tick_of(type);
        if (count * tick_of(type) != value.exact || !fits_int64(count)) continue;
        TRY(bind_constant(b, type, value, out));
        (*out)->constant.months = months;
        return UPW_OK;
    }
    return refuse_text(b, text, "in range");
}

static upw_status adapt_real(binder *b, term **t, const field *other) {
    double value = (*t)->constant.value.real;
    if (type_is_float(other->type)) {
        datum rounded = {.real = real_round(other->type, value)};
        bool lost = (isinf(rounded.real) && !isinf(value)) || (rounded.real == 0 && value != 0);
        return lost || other->type == TYPE_FLOAT64 ? UPW_OK : bind_constant(b, other, rounded, t);
    }
    if (!type_is_decimal(other->type)) return UPW_OK;
    char shortest[NUMBER_TEXT_BYTES];
    slice spelling = (*t)->constant.spelling;
    if (!spelling.size) spelling = slice_of(shortest, format_double(value, shortest));
    datum exact;
    int32_t scale;
    if (!text_to_exact(spelling, &exact.exact, &scale)) return UPW_OK;
    if ((exact.exact < 0) != (value < 0)) exact.exact = -exact.exact;
    const field *type;
    TRY(decimal_type(b, scale, &type));
    return bind_constant(b, type, exact, t);
}

static upw_status adapt_text(binder *b, term **t, const field *other) {
    slice text = (*t)->constant.value.text;
    datum_kind kind = kind_of(other);
    if (type_is_temporal(other->type)) return bind_temporal(b, kind, text, t);
    if (kind == KIND_BOOL) return bind_cast(b, *t, other, false, t);
    if (field_is_jsonb(other) || other->extension == EXTENSION_UUID ||
        (other->type == TYPE_FIXED_BINARY && other->size == UUID_BYTES &&
         uuid_from_text(text, (uint8_t[UUID_BYTES]){0})))
        return bind_written_cast(b, *t, other, false, t);
    if (!kind_is_number(kind)) return UPW_OK;
    TRY(bind_number(b, text_without_spaces(text), false, t));
    return bind_adapt(b, t, other);
}

static upw_status adapt_list(binder *b, term **t, const field *item_type) {
    term **items;
    size_t count = (*t)->arg_count;
    TRY(TAKE(b->memory, items, count, b->err));
    bool changed = false;
    for (size_t i = 0; i < count; i++) {
        items[i] = (*t)->args[i];
        TRY(bind_adapt(b, &items[i], item_type));
        changed |= items[i] != (*t)->args[i];
    }
    return changed ? bind_list(b, items, count, t) : UPW_OK;
}

upw_status bind_adapt(binder *b, term **t, const field *other) {
    if ((*t)->op != OP_CONSTANT || (*t)->constant.is_null) return UPW_OK;
    uint32_t position = b->position;
    b->position = (*t)->position;
    if ((*t)->constant.adapts)
        TRY(adapt_real(b, t, other));
    else if (term_kind(*t) == KIND_TEXT)
        TRY(adapt_text(b, t, other));
    else if (term_kind(*t) == KIND_LIST && kind_of(other) == KIND_LIST)
        TRY(adapt_list(b, t, other->children));
    b->position = position;
    return UPW_OK;
}
