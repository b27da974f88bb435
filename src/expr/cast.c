/* CAST. A cast to an integer drops the fraction, one to a decimal rounds half away from zero, and
 * one to a coarser unit of time rounds down. A value out of range is an error.
 *
 * A timestamp with a zone gives that zone's date, time of day and text. A date, or a time without
 * an offset, is read in the zone that it is cast to. Between other timestamps the instant is kept,
 * so dropping the zone leaves UTC, as in Arrow. */
#include "expr/cast.h"

#include <math.h>

#include "expr/convert.h"

bool can_cast(const field *from, const field *to) {
    datum_kind f = kind_of(from), t = kind_of(to);
    if (f == KIND_NULL || field_same_type(from, to)) return true;
    if (t == KIND_NULL) return false;
    if (kind_is_nested(f) || kind_is_nested(t)) return can_cast_nested(from, to);
    if (field_is_jsonb(to)) return kind_is_bytes(f) || kind_is_number(f) || f == KIND_BOOL;
    if (field_is_jsonb(from) && (kind_is_number(t) || t == KIND_BOOL)) return true;
    if (f == t || f == KIND_TEXT || t == KIND_TEXT) return true;
    if (f == KIND_BYTES || t == KIND_BYTES) return false;
    if (type_is_temporal(from->type))
        return type_is_integer(to->type) || (from->type == TYPE_TIMESTAMP && t == KIND_TIME);
    return !type_is_temporal(to->type) || type_is_integer(from->type);
}

/* Moves `digits` from one scale to that of `to`. */
static bool rescale(int128 *digits, int32_t scale, const field *to) {
    int32_t dropped = scale - scale_of(to);
    if (dropped <= 0) return exact_shift(digits, -dropped);
    if (dropped > DECIMAL128_DIGITS) {
        *digits = 0;
        return true;
    }
    int128 divisor = exact_power(dropped), rest = *digits % divisor;
    *digits /= divisor;
    if (type_is_decimal(to->type)) *digits += (rest >= divisor / 2) - (-rest >= divisor / 2);
    return true;
}

static bool real_to_exact(const field *from, const field *to, datum *value) {
    double real = value->real;
    if (!(fabs(real) < 1e38)) return false;
    if (!type_is_decimal(to->type)) {
        value->exact = (int128)real;
        return true;
    }
    /* By its shortest digits, so that 1.005 rounds as it reads. */
    value_text room;
    int32_t scale;
    if (text_to_exact(datum_format(from, value, &room), &value->exact, &scale))
        return rescale(&value->exact, scale, to);
    double scaled = round(real * pow(10, to->scale));
    if (!(fabs(scaled) < 1e38)) return false;
    value->exact = (int128)scaled;
    return true;
}

static bool to_exact(const field *from, const field *to, datum *value) {
    int32_t scale = scale_of(from);
    if (kind_of(from) == KIND_REAL) return real_to_exact(from, to, value);
    if (kind_of(from) != KIND_TEXT) {
        *value = sort_key_of(from, value);
    } else if (!text_to_exact(text_without_spaces(value->text), &value->exact, &scale) ||
               (scale && type_is_integer(to->type))) {
        return false;
    }
    return rescale(&value->exact, scale, to);
}

static bool to_real(const field *from, const field *to, datum *value) {
    double real;
    if (kind_of(from) == KIND_REAL)
        real = value->real;
    else if (kind_of(from) != KIND_TEXT)
        real = exact_to_real(value->exact, scale_of(from));
    else if (!parse_double(text_without_spaces(value->text), &real))
        return false;
    value->real = real_round(to->type, real);
    return !isinf(value->real) || isinf(real);
}

static bool to_bool(const field *from, datum *value) {
    bool truth = kind_of(from) == KIND_REAL ? value->real != 0 : value->exact != 0;
    if (kind_of(from) == KIND_TEXT && !text_to_bool(text_without_spaces(value->text), &truth))
        return false;
    value->exact = truth;
    return true;
}

static bool is_in_range(const field *to, const datum *value) {
    int128 least, greatest;
    exact_bounds(to, &least, &greatest);
    return value->exact >= least && value->exact <= greatest;
}

/* A cast that needs no memory and no zone. */
static bool convert(call *c, const field *from, const field *to, datum *value) {
    switch (kind_of(to)) {
    case KIND_BOOL: return to_bool(from, value);
    case KIND_REAL: return to_real(from, to, value);
    case KIND_TEXT: return kind_of(from) == KIND_TEXT || text_is_utf8(c, value->text);
    case KIND_BYTES: return to->type != TYPE_FIXED_BINARY || value->text.size == (size_t)to->size;
    default: return to_exact(from, to, value) && is_in_range(to, value);
    }
}

static upw_status cast_row(call *c);

static upw_status refuse_value(call *c, const field *from, const field *to, const datum *value) {
    /* TRY_CAST needs no message. */
    if (c->term->call.function == cast_row && c->term->call.option) return UPW_INVALID;
    if (kind_of(from) == KIND_BYTES)
        return FAIL(c->err, UPW_INVALID, "cannot cast these %zu bytes to %s", value->text.size,
                    field_type_name(to).text);
    value_text room;
    slice text = kind_of(from) == KIND_TEXT ? value->text : datum_format(from, value, &room);
    return FAIL(c->err, UPW_INVALID, "cannot cast '%.*s' to %s", quoted_size(text),
                (const char *)text.data, field_type_name(to).text);
}

static bool read_time(slice text, datum_kind kind, written_time *out) {
    interval length;
    if (kind != KIND_DURATION) return text_to_time(kind, text, out);
    if (!text_to_interval(text, &length) || length.months) return false;
    *out = (written_time){length.nanoseconds};
    return true;
}

static upw_status to_temporal(call *c, const field *from, const field *to, datum *value) {
    datum_kind kind = kind_of(to);
    written_time time = {value->exact};
    time_zone zone;
    if (kind_of(from) == KIND_TEXT) {
        if (!read_time(text_without_spaces(value->text), kind, &time))
            return refuse_value(c, from, to, value);
    } else if (type_is_integer(from->type)) {
        time = (written_time){value->exact * tick_of(to), .has_offset = true};
    } else if (from->zone && to->type == TYPE_TIMESTAMP) {
        time.has_offset = true;
    } else if (from->zone) {
        TRY(time_zone_find(from->zone, &zone, c->err));
        time.nanoseconds = wall_time_of(&zone, time.nanoseconds);
    }
    int128 ns = time.nanoseconds;
    if (to->type == TYPE_TIMESTAMP) {
        zone = (time_zone){.offset = time.offset};
        if (to->zone && !time.has_offset) TRY(time_zone_find(to->zone, &zone, c->err));
        ns = instant_of(&zone, ns);
    } else if (kind == KIND_TIME && !type_is_integer(from->type)) {
        ns -= wide_floor_divide(ns, NS_PER_DAY) * NS_PER_DAY;
    }
    int64_t step = to->type == TYPE_DATE64 ? NS_PER_DAY : tick_of(to);
    datum result = {.exact = wide_floor_divide(ns, step) * step};
    if (!is_in_range(to, &result) || (kind == KIND_TIME && (ns < 0 || ns >= NS_PER_DAY)))
        return refuse_value(c, from, to, value);
    *value = result;
    return UPW_OK;
}

/* A timestamp in a zone is written as its wall time and offset. */
static upw_status format_text(call *c, const field *from, datum *value) {
    value_text room;
    if (!field_has_local_zone(from)) return keep_text(c, datum_format(from, value, &room), value);
    time_zone zone;
    TRY(time_zone_find(from->zone, &zone, c->err));
    const field *naive = temporal_type(KIND_INSTANT, from->unit);
    datum wall = {.exact = wall_time_of(&zone, value->exact)};
    if (!is_in_range(naive, &wall)) return keep_text(c, datum_format(from, value, &room), value);
    int32_t offset = time_zone_offset(&zone, value->exact);
    slice text = datum_format(naive, &wall, &room);
    if (offset)
        text.size += temporal_format_offset(offset, room.text + text.size);
    else
        room.text[text.size++] = 'Z';
    return keep_text(c, text, value);
}

/* A fixed binary that is no UUID also takes text of its own size, as its bytes. */
static upw_status text_to_sixteen_bytes(call *c, const field *from, const field *to, datum *value) {
    uint8_t *uuid;
    TRY(call_room(c, UUID_BYTES, &uuid));
    if (uuid_from_text(value->text, uuid))
        value->text = slice_of(uuid, UUID_BYTES);
    else if (to->extension == EXTENSION_UUID || value->text.size != UUID_BYTES)
        return refuse_value(c, from, to, value);
    return UPW_OK;
}

upw_status cast_datum(call *c, const field *from, const field *to, datum *value) {
    if (from->type >= TYPE_LIST || to->type >= TYPE_LIST) return cast_nested(c, from, to, value);
    if (field_is_jsonb(to)) return field_is_jsonb(from) ? UPW_OK : cast_to_json(c, from, value);
    if (field_is_jsonb(from) && kind_of(to) != KIND_BYTES) {
        TRY(cast_json_to_text(c, value));
        from = plain_type(TYPE_STRING);
    }
    if (kind_of(from) == KIND_TEXT && to->type == TYPE_FIXED_BINARY && to->size == UUID_BYTES)
        return text_to_sixteen_bytes(c, from, to, value);
    if (kind_of(to) == KIND_TEXT &&
        (!kind_is_bytes(kind_of(from)) || from->extension == EXTENSION_UUID))
        return format_text(c, from, value);
    if (type_is_temporal(to->type)) return to_temporal(c, from, to, value);
    datum before = *value;
    return convert(c, from, to, value) ? UPW_OK : refuse_value(c, from, to, &before);
}

static upw_status cast_row(call *c) {
    *c->result = c->args[0];
    upw_status rc = cast_datum(c, c->term->args[0]->type, c->term->type, c->result);
    if (rc != UPW_INVALID || !c->term->call.option) return rc;
    c->is_null = true;
    return UPW_OK;
}

/* The commonest cast, which numeric functions make, and which cannot fail. */
static upw_status exact_to_double(call *c) {
    c->result->real = exact_to_real(c->args[0].exact, scale_of(c->term->args[0]->type));
    return UPW_OK;
}

/* Whether the term, as a timestamp, is an instant and not a wall time. */
static bool counts_from_utc(const term *t) {
    written_time time;
    if (term_kind(t) != KIND_TEXT) return t->type->zone || type_is_integer(t->type->type);
    return t->op == OP_CONSTANT && !t->constant.is_null &&
           text_to_time(KIND_INSTANT, text_without_spaces(t->constant.value.text), &time) &&
           time.has_offset;
}

upw_status bind_cast(binder *b, term *t, const field *type, bool or_null, term **out) {
    *out = t;
    bool becomes_uuid = type->extension == EXTENSION_UUID && t->type->extension != EXTENSION_UUID;
    if (field_same_type(t->type, type) && !becomes_uuid) return UPW_OK;
    if (type->type == TYPE_TIMESTAMP && !type->zone && counts_from_utc(t))
        TRY(timestamp_type(b, type->unit, UNNAMED_UTC, &type));
    if (!can_cast(t->type, type))
        return REFUSE(b, "cannot cast %s to %s", field_type_name(t->type).text,
                      field_type_name(type).text);
    if (t->op == OP_CONSTANT && t->constant.adapts && type_is_decimal(type->type))
        TRY(bind_adapt(b, &t, type));
    bool widens = term_kind(t) == KIND_EXACT && type->type == TYPE_FLOAT64;
    return bind_call(b, widens ? exact_to_double : cast_row, or_null, type, &t, 1, out);
}

upw_status bind_as_text(binder *b, term **t) {
    if (!field_is_jsonb((*t)->type) && (*t)->type->extension != EXTENSION_UUID) return UPW_OK;
    return bind_cast(b, *t, plain_type(TYPE_STRING), false, t);
}

upw_status bind_written_cast(binder *b, term *t, const field *type, bool or_null, term **out) {
    /* A column of JSON text that has yet to be upgraded takes only JSON, as any other does. */
    if (field_is_json(type) && !field_is_jsonb(type))
        TRY(bind_written_cast(b, t, json_type(), or_null, &t));
    TRY(bind_cast(b, t, type, or_null, out));
    if (t->op != OP_CONSTANT) return UPW_OK;
    if ((*out)->op != OP_CONSTANT) return term_compute(b, out);
    return (*out)->constant.adapts ? bind_constant(b, type, t->constant.value, out) : UPW_OK;
}
