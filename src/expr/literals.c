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
    if (value->kind == UPW_BYTES) return bind_constant(b, plain_type(TYPE_BINARY), kept, out);
    if (given.size != UUID_BYTES) return REFUSE(b, "a UUID has %d bytes", UUID_BYTES);
    return bind_constant(b, uuid_type(), kept, out);
}

static upw_status bind_value(binder *b, const upw_value *value, size_t depth, term **out);

static upw_status bind_list_parameter(binder *b, const upw_value *value, size_t depth, term **out) {
    size_t count = value->as.list.count;
    if (count && !value->as.list.items) return REFUSE(b, "the parameter has a count but no items");
    if (depth == UPW_MAX_NESTING)
        return FAIL(b->err, UPW_LIMIT, "lists are nested more than %d deep", UPW_MAX_NESTING);
    term **items;
    TRY(TAKE(b->memory, items, count, b->err));
    b->max_weight += WEIGHT_PER_BYTE * count;
    for (size_t i = 0; i < count; i++)
        TRY(bind_value(b, &value->as.list.items[i], depth + 1, &items[i]));
    return bind_list(b, items, count, out);
}

upw_status bind_parameter(binder *b, const upw_value *value, term **out) {
    return bind_value(b, value, 0, out);
}

static upw_status bind_value(binder *b, const upw_value *value, size_t depth, term **out) {
    switch (value->kind) {
    case UPW_NULL: return bind_null(b, plain_type(TYPE_NULL), out);
    case UPW_BOOL:
        return bind_constant(b, plain_type(TYPE_BOOL), (datum){.exact = value->as.boolean}, out);
    case UPW_INT: return bind_integer(b, value->as.integer, out);
    case UPW_UINT: return bind_integer(b, value->as.uinteger, out);
    case UPW_FLOAT: return bind_real(b, value->as.real, (slice){0}, out);
    case UPW_TEXT:
    case UPW_BYTES:
    case UPW_UUID: return bind_bytes_parameter(b, value, out);
    case UPW_MAP: return REFUSE(b, "a parameter cannot be a map; write a struct as {a: ?, b: ?}");
    case UPW_LIST: return bind_list_parameter(b, value, depth, out);
    default: return REFUSE(b, "the parameter has the unknown kind %d", (int)value->kind);
    }
}

/* The likeliest type of that kind that holds the value, or NULL. */
static const field *type_holding(datum_kind kind, int128 nanoseconds) {
    static const time_unit preferred[] = {UNIT_MICRO, UNIT_NANO, UNIT_MILLI, UNIT_SECOND};
    for (size_t i = 0; i < COUNT_OF(preferred); i++) {
        const field *type = temporal_type(kind, preferred[i]);
        int128 count = nanoseconds / tick_of(type);
        if (count * tick_of(type) == nanoseconds && fits_int64(count)) return type;
    }
    return NULL;
}

static upw_status bind_interval(binder *b, slice text, term **out) {
    interval given;
    if (!text_to_interval(text_without_spaces(text), &given))
        return refuse_text(b, text, "an interval such as '1 day 2 hours'");
    const field *type = type_holding(KIND_DURATION, given.nanoseconds);
    if (!type) return refuse_text(b, text, "in range");
    if (type->unit == UNIT_MICRO && given.nanoseconds == (int128)given.days * NS_PER_DAY)
        type = calendar_days_type();
    TRY(bind_constant(b, type, (datum){.exact = given.nanoseconds}, out));
    (*out)->constant.months = given.months;
    (*out)->constant.days = given.days;
    return UPW_OK;
}

/* Beside a date, a time with an offset falls on the day that it names, as when it is written. */
static upw_status bind_clock_text(binder *b, datum_kind kind, slice text, bool beside_date,
                                  term **out) {
    written_time time;
    if (!text_to_time(kind, text_without_spaces(text), &time))
        return refuse_text(b, text,
                           kind == KIND_INSTANT
                               ? "a date or timestamp such as '2024-02-29 13:45:00'"
                               : "a time such as '13:45:00'");
    bool is_instant = time.has_offset && !beside_date;
    datum value = {.exact = time.nanoseconds - (is_instant ? time.offset * NS_PER_SECOND : 0)};
    const field *type = type_holding(kind, value.exact);
    if (!type) return refuse_text(b, text, "in range");
    if (is_instant) TRY(timestamp_type(b, type->unit, UNNAMED_UTC, &type));
    return bind_constant(b, type, value, out);
}

upw_status bind_temporal(binder *b, datum_kind kind, slice text, term **out) {
    return kind == KIND_DURATION ? bind_interval(b, text, out)
                                 : bind_clock_text(b, kind, text, false, out);
}

upw_status bind_calendar_time(binder *b, term **t) {
    written_time time;
    bool has_zone =
        (*t)->op == OP_CONSTANT && !(*t)->constant.is_null && term_kind(*t) == KIND_TEXT &&
        text_to_time(KIND_INSTANT, text_without_spaces((*t)->constant.value.text), &time) &&
        time.offset;
    TRY(bind_adapt(b, t, temporal_type(KIND_INSTANT, UNIT_MICRO)));
    if (!has_zone) return UPW_OK;
    char *zone;
    const field *type;
    TRY(TAKE(b->memory, zone, sizeof "+00:00:00", b->err));
    zone[temporal_format_offset(time.offset, zone)] = '\0';
    TRY(timestamp_type(b, (*t)->type->unit, zone, &type));
    return bind_constant(b, type, (*t)->constant.value, t);
}

upw_status constant_name(binder *b, const term *t, const char *what, char **out) {
    if (t->op != OP_CONSTANT || t->constant.is_null || term_kind(t) != KIND_TEXT)
        return REFUSE(b, "%s must be constant text", what);
    slice text = t->constant.value.text;
    if (memchr(text.data, '\0', text.size)) return REFUSE(b, "%s cannot hold a NUL", what);
    TRY(TAKE(b->memory, *out, text.size + 1, b->err));
    *(char *)mempcpy(*out, text.data, text.size) = '\0';
    return UPW_OK;
}

upw_status constant_items(binder *b, const term *list, term_list *out) {
    for (size_t i = 0; i < list->arg_count; i++) TRY(term_list_push(b, out, list->args[i]));
    if (list->arg_count) return UPW_OK;
    const field *type = list->type->children;
    item_span span = datum_items(&list->constant.value);
    TRY(scratch_check_room(b->memory, span_size(span) * sizeof(term), b->err));
    b->max_weight += WEIGHT_PER_BYTE * span_size(span);
    for (size_t i = span.start; i < span.end; i++) {
        term *item;
        TRY(bind_null(b, type, &item));
        item->constant.is_null = array_is_null(span.items, i);
        if (!item->constant.is_null)
            TRY(datum_load(type, span.items, i, &item->constant.value, b->err));
        TRY(term_list_push(b, out, item));
    }
    return UPW_OK;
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
    if (type_is_date(other->type)) return bind_clock_text(b, kind, text, true, t);
    if (type_is_temporal(other->type)) {
        TRY(bind_temporal(b, kind, text, t));
        return bind_adapt(b, t, other);
    }
    if (kind == KIND_BOOL) return bind_cast(b, *t, other, false, t);
    if (field_is_jsonb(other) || other->extension == EXTENSION_UUID ||
        (other->type == TYPE_FIXED_BINARY && other->size == UUID_BYTES &&
         uuid_from_text(text, (uint8_t[UUID_BYTES]){0})))
        return bind_written_cast(b, *t, other, false, t);
    if (!kind_is_number(kind)) return UPW_OK;
    TRY(bind_number(b, text_without_spaces(text), false, t));
    return bind_adapt(b, t, other);
}

static upw_status adapt_wall_time(binder *b, term **t, const field *zoned) {
    const field *type;
    TRY(timestamp_type(b, unit_of((*t)->type), zoned->zone, &type));
    return bind_written_cast(b, *t, type, false, t);
}

static upw_status adapt_list(binder *b, term **t, const field *item_type) {
    term_list items = {0};
    TRY(constant_items(b, *t, &items));
    bool changed = false;
    for (size_t i = 0; i < items.count; i++) {
        const term *before = items.at[i];
        TRY(bind_adapt(b, &items.at[i], item_type));
        changed |= items.at[i] != before;
    }
    return changed ? bind_list(b, items.at, items.count, t) : UPW_OK;
}

/* A literal's fields take the spelling of the names that they meet, too. */
static upw_status adapt_struct(binder *b, term **t, const field *other) {
    size_t count = (*t)->arg_count, place;
    term **values;
    char **names;
    TRY(TAKE(b->memory, values, count, b->err));
    TRY(TAKE(b->memory, names, count, b->err));
    for (size_t i = 0; i < count; i++) {
        values[i] = (*t)->args[i];
        TRY(field_resolve_child(other, (*t)->type->children[i].name, &place, b->err));
        names[i] = other->children[place].name;
        TRY(bind_adapt(b, &values[i], &other->children[place]));
    }
    return bind_struct(b, names, values, count, t);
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
    else if (term_kind(*t) == KIND_STRUCT && kind_of(other) == KIND_STRUCT && (*t)->arg_count)
        TRY(adapt_struct(b, t, other));
    else if (is_wall_time((*t)->type) && field_has_local_zone(other))
        TRY(adapt_wall_time(b, t, other));
    b->position = position;
    return UPW_OK;
}
