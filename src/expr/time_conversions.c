/* Functions that make dates and times from text, numbers or each other, and that format them. */
#include "expr/convert.h"
#include "expr/functions.h"
#include "expr/time_format.h"

/* ---- Formats ---- */

static upw_status to_char(call *c) {
    const time_zone *zone = c->term->call.state;
    int128 instant = c->args[0].exact;
    written_time time = {wall_time_of(zone, instant), time_zone_offset(zone, instant)};
    return time_write(&(text_writer){.call = c}, c->args[1].text, &time);
}

static upw_status bind_to_char(binder *b, const sql_function *f, term **args, size_t count,
                               term **out) {
    if (term_kind(args[0]) == KIND_DURATION)
        return REFUSE(b, "%s cannot format a duration; cast it to a string", f->name);
    return bind_in_zone(b, to_char, 0, plain_type(TYPE_STRING), args, count, out);
}

/* By the first of a list of formats that fits. Only a timestamp heeds an offset. */
static upw_status read_by_formats(call *c) {
    slice text = c->args[0].text;
    const field *type = c->term->type;
    item_span formats = datum_items(&c->args[1]);
    for (size_t i = formats.start; i < formats.end; i++) {
        written_time time;
        TRY(eval_spend(c->run, MAX_TIME_TEXT_BYTES));
        if (array_is_null(formats.items, i) ||
            !time_read(text, array_value(formats.items, i), &time))
            continue;
        int128 ns = time.nanoseconds;
        if (type->type == TYPE_TIMESTAMP) ns -= time.offset * NS_PER_SECOND;
        if (kind_of(type) == KIND_TIME) ns -= wide_floor_divide(ns, NS_PER_DAY) * NS_PER_DAY;
        return give_instant(c, wide_floor_divide(ns, tick_of(type)) * tick_of(type));
    }
    return FAIL(c->err, UPW_INVALID, "'%.*s' is not a time in the format given", quoted_size(text),
                (const char *)text.data);
}

/* A cast of the first argument, which is read by the formats after it if there are any. */
static upw_status bind_conversion(binder *b, const field *type, term **args, size_t count,
                                  term **out) {
    if (count == 1) return bind_cast(b, args[0], type, false, out);
    if (term_kind(args[0]) != KIND_TEXT && term_kind(args[0]) != KIND_NULL)
        return REFUSE(b, "only text is read by a format, not %s",
                      field_type_name(args[0]->type).text);
    for (size_t i = 1; i < count && type->type == TYPE_TIMESTAMP; i++)
        if (args[i]->op == OP_CONSTANT && !term_is_null(args[i]) &&
            format_has_offset(args[i]->constant.value.text))
            TRY(timestamp_type(b, type->unit, UNNAMED_UTC, &type));
    term *both[2] = {args[0]};
    TRY(bind_list(b, args + 1, count - 1, &both[1]));
    return bind_call(b, read_by_formats, 0, type, both, 2, out);
}

/* ---- Conversions ---- */

/* The option is the unit that a number counts, and that anything else is cut to. to_timestamp
 * itself, which has no `result`, counts seconds and cuts to microseconds. */
static upw_status bind_to_timestamp(binder *b, const sql_function *f, term **args, size_t count,
                                    term **out) {
    time_unit counted = (time_unit)f->option, unit = MAX(counted, UNIT_MICRO);
    term *t = args[0], *factor;
    if (count == 1 && kind_is_number(term_kind(t))) {
        datum each = {.exact = units_per_second(unit) / units_per_second(counted)};
        TRY(bind_constant(b, plain_type(TYPE_INT64), each, &factor));
        TRY(bind_arithmetic(b, '*', t, factor, &t));
        TRY(bind_function(b, "round", &t, 1, &t));
        TRY(bind_cast(b, t, plain_type(TYPE_INT64), false, &t));
    } else {
        TRY(bind_conversion(b, temporal_type(KIND_INSTANT, f->result ? counted : unit), args, count,
                            &t));
    }
    return bind_cast(b, t, temporal_type(KIND_INSTANT, unit), false, out);
}

static upw_status bind_to_unixtime(binder *b, const sql_function *f, term **args, size_t count,
                                   term **out) {
    term *t = args[0];
    if (count > 1 || !kind_is_number(term_kind(t)))
        TRY(bind_conversion(b, temporal_type(KIND_INSTANT, UNIT_SECOND), args, count, &t));
    return bind_cast(b, t, plain_type(f->result), false, out);
}

static upw_status bind_to_date(binder *b, const sql_function *f, term **args, size_t count,
                               term **out) {
    bool is_date = f->result == TYPE_DATE32;
    return bind_conversion(b,
                           is_date ? plain_type(TYPE_DATE32) : temporal_type(KIND_TIME, UNIT_NANO),
                           args, count, out);
}

upw_status bind_at_time_zone(binder *b, term *t, const term *zone, term **out) {
    char *name;
    const field *type;
    TRY(constant_name(b, zone, "a time zone", &name));
    if (!*name) return REFUSE(b, "the time zone is empty");
    TRY(time_zone_find(name, &(time_zone){0}, b->err));
    TRY(timestamp_type(b, t->type->type == TYPE_TIMESTAMP ? t->type->unit : UNIT_MICRO, name,
                       &type));
    if (term_kind(t) != KIND_INSTANT && term_kind(t) != KIND_TEXT && term_kind(t) != KIND_NULL)
        return REFUSE(b, "%s has no time zone", field_type_name(t->type).text);
    return bind_cast(b, t, type, false, out);
}

static upw_status bind_from_unixtime(binder *b, const sql_function *f, term **args, size_t count,
                                     term **out) {
    (void)f;
    TRY(bind_cast(b, args[0], plain_type(TYPE_INT64), false, out));
    TRY(bind_cast(b, *out, temporal_type(KIND_INSTANT, UNIT_SECOND), false, out));
    return count == 2 ? bind_at_time_zone(b, *out, args[1], out) : UPW_OK;
}

static upw_status to_local_time(call *c) {
    return give_instant(c, wall_time_of(c->term->call.state, c->args[0].exact));
}

static upw_status bind_to_local_time(binder *b, const sql_function *f, term **args, size_t count,
                                     term **out) {
    const field *type = temporal_type(KIND_INSTANT, unit_of(args[0]->type));
    return bind_in_zone(b, f->row, 0, type, args, count, out);
}

/* ---- From parts ---- */

static upw_status make_date(call *c) {
    int64_t year = call_integer(c, 0, 0), month = call_integer(c, 1, 0),
            day = call_integer(c, 2, 0);
    if (year != (int32_t)year || month < 1 || month > 12 || day < 1 ||
        day > days_in_month(year, (int)month))
        return FAIL(c->err, UPW_INVALID, "there is no date %lld-%lld-%lld", (long long)year,
                    (long long)month, (long long)day);
    return give_instant(c, (int128)days_from_civil((civil_date){year, (int)month, (int)day}) *
                               NS_PER_DAY);
}

static upw_status make_time(call *c) {
    int64_t hour = call_integer(c, 0, 0), minute = call_integer(c, 1, 0);
    int64_t second = call_integer(c, 2, 0);
    if (hour < 0 || hour > 23 || minute < 0 || minute > 59 || second < 0 || second > 59)
        return FAIL(c->err, UPW_INVALID, "there is no time %lld:%lld:%lld", (long long)hour,
                    (long long)minute, (long long)second);
    c->result->exact = (hour * 3600 + minute * 60 + second) * NS_PER_SECOND;
    return UPW_OK;
}

static upw_status bind_make_time(binder *b, const sql_function *f, term **args, size_t count,
                                 term **out) {
    return bind_call(b, f->row, 0, temporal_type(KIND_TIME, UNIT_SECOND), args, count, out);
}

const sql_function time_conversions[] = {
    {"to_char", "wt", .bind = bind_to_char},
    {"date_format", "wt", .bind = bind_to_char},
    {"to_timestamp", "a|t*", .option = UNIT_SECOND, bind_to_timestamp},
    {"to_timestamp_seconds", "a|t*", TYPE_TIMESTAMP, .option = UNIT_SECOND, bind_to_timestamp},
    {"to_timestamp_millis", "a|t*", TYPE_TIMESTAMP, .option = UNIT_MILLI, bind_to_timestamp},
    {"to_timestamp_micros", "a|t*", TYPE_TIMESTAMP, .option = UNIT_MICRO, bind_to_timestamp},
    {"to_timestamp_nanos", "a|t*", TYPE_TIMESTAMP, .option = UNIT_NANO, bind_to_timestamp},
    {"to_unixtime", "a|t*", TYPE_INT64, .bind = bind_to_unixtime},
    {"from_unixtime", "n|t", .bind = bind_from_unixtime},
    {"to_date", "a|t*", TYPE_DATE32, .bind = bind_to_date},
    {"date", "a", TYPE_DATE32, .bind = bind_to_date},
    {"to_time", "a|t*", TYPE_TIME64, .bind = bind_to_date},
    {"to_local_time", "d", .row = to_local_time, .bind = bind_to_local_time},
    {"make_date", "iii", TYPE_DATE32, make_date},
    {"make_time", "iii", .row = make_time, .bind = bind_make_time},
    {0},
};
