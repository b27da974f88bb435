/* The calendar: parts of dates and times, truncation, and moving by months and days. A timestamp
 * with a zone has that zone's calendar, and any other is taken as it stands. */
#include "expr/convert.h"
#include "expr/functions.h"

typedef struct moment {
    int64_t days, nanoseconds; /* Since 1970, and since midnight. */
} moment;

static moment moment_of(int128 instant) {
    int64_t days = (int64_t)wide_floor_divide(instant, NS_PER_DAY);
    return (moment){days, (int64_t)(instant - (int128)days * NS_PER_DAY)};
}

/* Monday is 0. */
static int64_t weekday(int64_t days) {
    return days + 3 - floor_divide(days + 3, 7) * 7;
}

static int64_t days_into_year(int64_t days) {
    return days - days_from_civil((civil_date){civil_from_days(days).year, 1, 1});
}

static int128 wall_time_at(moment m) {
    return (int128)m.days * NS_PER_DAY + m.nanoseconds;
}

/* The date and clock of the call's first argument. */
static moment local_moment(const call *c) {
    return moment_of(wall_time_of(c->term->call.state, c->args[0].exact));
}

upw_status bind_in_zone(binder *b, row_function *function, int64_t option, const field *type,
                        term *const *args, size_t count, term **out) {
    time_zone *zone;
    TRY(TAKE(b->memory, zone, 1, b->err));
    TRY(time_zone_find(args[0]->type->zone, zone, b->err));
    return bind_call_with(b, function, option, zone, type, args, count, out);
}

upw_status give_instant(call *c, int128 instant) {
    int128 least, greatest;
    exact_bounds(c->term->type, &least, &greatest);
    c->result->exact = instant;
    if (instant >= least && instant <= greatest) return UPW_OK;
    return FAIL(c->err, UPW_INVALID, "the result is outside the range of %s",
                field_type_name(c->term->type).text);
}

/* A day that the new month lacks becomes its last. */
static moment add_months(moment m, int64_t added) {
    civil_date date = civil_from_days(m.days);
    int64_t months = date.year * 12 + date.month - 1 + added;
    date.year = floor_divide(months, 12);
    date.month = (int)(months - date.year * 12) + 1;
    date.day = MIN(date.day, days_in_month(date.year, date.month));
    return (moment){days_from_civil(date), m.nanoseconds};
}

static upw_status move_date(call *c) {
    int64_t months = c->term->call.option;
    /* When clocks go back, 01:30 comes twice, and a wall time is read as the first. Adding no days
     * to the second must not turn it into the first. */
    if (!months && !c->args[1].exact) return give_instant(c, c->args[0].exact);
    int128 wall_time = wall_time_at(add_months(local_moment(c), months)) + c->args[1].exact;
    return give_instant(c, instant_of(c->term->call.state, wall_time));
}

upw_status bind_move_date(binder *b, term *instant, int32_t months, term *days, term **out) {
    return bind_in_zone(b, move_date, months, instant->type, (term *[]){instant, days}, 2, out);
}

/* Those from PART_HOUR on suit a time of day. */
enum {
    PART_YEAR,
    PART_ISOYEAR,
    PART_QUARTER,
    PART_MONTH,
    PART_WEEK,
    PART_DAY,
    PART_DOW,
    PART_ISODOW,
    PART_DOY,
    PART_HOUR,
    PART_MINUTE,
    PART_SECOND,
    PART_MILLISECOND,
    PART_MICROSECOND,
    PART_NANOSECOND,
    PART_EPOCH,
};

static const char *const part_names[] = {
    "year", "isoyear", "quarter", "month",  "week",        "day",         "dow",        "isodow",
    "doy",  "hour",    "minute",  "second", "millisecond", "microsecond", "nanosecond", "epoch",
};

static int64_t part_of_moment(int64_t part, moment m) {
    int64_t in_minute = m.nanoseconds % (60 * NS_PER_SECOND);
    switch (part) {
    case PART_YEAR: return civil_from_days(m.days).year;
    case PART_QUARTER: return (civil_from_days(m.days).month + 2) / 3;
    case PART_MONTH: return civil_from_days(m.days).month;
    /* An ISO week belongs to the year of its Thursday. */
    case PART_WEEK: return days_into_year(m.days - weekday(m.days) + 3) / 7 + 1;
    case PART_ISOYEAR: return civil_from_days(m.days - weekday(m.days) + 3).year;
    case PART_DAY: return civil_from_days(m.days).day;
    case PART_DOW: return (weekday(m.days) + 1) % 7;
    case PART_ISODOW: return weekday(m.days) + 1;
    case PART_DOY: return days_into_year(m.days) + 1;
    case PART_HOUR: return m.nanoseconds / (3600 * NS_PER_SECOND);
    case PART_MINUTE: return m.nanoseconds / (60 * NS_PER_SECOND) % 60;
    case PART_SECOND: return in_minute / NS_PER_SECOND;
    case PART_MILLISECOND: return in_minute / NS_PER_MS;
    case PART_MICROSECOND: return in_minute / 1000;
    default: return in_minute;
    }
}

static upw_status date_part(call *c) {
    c->result->exact = part_of_moment(c->term->call.option, local_moment(c));
    return UPW_OK;
}

static upw_status epoch(call *c) {
    c->result->real = exact_to_real(c->args[0].exact, 9);
    return UPW_OK;
}

static upw_status part_argument(binder *b, const sql_function *f, const term *t, slice *name) {
    if (t->op != OP_CONSTANT || t->constant.is_null)
        return REFUSE(b, "the first argument of %s must be a constant such as 'year'", f->name);
    *name = t->constant.value.text;
    return UPW_OK;
}

static upw_status refuse_part(binder *b, slice name, const term *t) {
    return REFUSE(b, "%s has no part '%.*s'", field_type_name(t->type).text, quoted_size(name),
                  (const char *)name.data);
}

static upw_status bind_part(binder *b, const sql_function *f, term **args, size_t count,
                            term **out) {
    term *t = args[count - 1];
    slice name = slice_of_text(f->name);
    if (count == 2) TRY(part_argument(b, f, args[0], &name));
    const time_part *unit = time_part_named(name);
    slice singular = unit ? slice_of_text(unit->name) : name;
    size_t part = term_kind(t) == KIND_DURATION ? PART_EPOCH
                  : term_kind(t) == KIND_TIME   ? PART_HOUR
                                                : PART_YEAR;
    while (part <= PART_EPOCH && !text_is_word(singular, part_names[part])) part++;
    if (part > PART_EPOCH) return refuse_part(b, name, t);
    if (part == PART_EPOCH) return bind_call(b, epoch, 0, plain_type(TYPE_FLOAT64), &t, 1, out);
    return bind_in_zone(b, date_part, (int64_t)part, plain_type(TYPE_INT64), &t, 1, out);
}

/* The option is a number of nanoseconds, or minus a number of months. */
static upw_status date_trunc(call *c) {
    int64_t step = c->term->call.option;
    moment m = local_moment(c);
    /* When clocks go back, 01:00 to 02:00 comes twice. A time in the second of those hours is cut
     * to the start of that one, not of the first. */
    if (step > 0 && step < NS_PER_DAY)
        return give_instant(c, c->args[0].exact - m.nanoseconds % step);
    if (step < 0) {
        civil_date date = civil_from_days(m.days);
        date.month -= (date.month - 1) % (int)-step;
        date.day = 1;
        m.days = days_from_civil(date);
    } else if (step > NS_PER_DAY) {
        m.days -= weekday(m.days);
    }
    return give_instant(c, instant_of(c->term->call.state, (int128)m.days * NS_PER_DAY));
}

static upw_status bind_trunc(binder *b, const sql_function *f, term **args, size_t count,
                             term **out) {
    term *t = args[count - 1];
    slice name;
    TRY(part_argument(b, f, args[0], &name));
    const time_part *unit = time_part_named(name);
    if (!unit) return refuse_part(b, name, t);
    /* Text with an offset gives a bare instant, so a column without a zone that meets it stays UTC.
     */
    const field *type = t->type;
    if (t->op == OP_CONSTANT && type->zone && (type->zone[0] == '+' || type->zone[0] == '-'))
        TRY(timestamp_type(b, type->unit, UNNAMED_UTC, &type));
    return bind_in_zone(b, date_trunc, unit->nanoseconds - unit->months, type, &t, 1, out);
}

/* The arguments are the instant, the origin and the bins' width, unless the option gives months. */
static upw_status date_bin(call *c) {
    int128 instant = c->args[0].exact, origin = c->args[1].exact, width = c->args[2].exact;
    int64_t months = c->term->call.option;
    if (!months) return give_instant(c, instant - ((instant - origin) % width + width) % width);
    const time_zone *zone = c->term->call.state;
    moment from = moment_of(wall_time_of(zone, origin));
    civil_date first = civil_from_days(from.days), own = civil_from_days(local_moment(c).days);
    int64_t bins = floor_divide((own.year - first.year) * 12 + own.month - first.month, months);
    int128 start = instant_of(zone, wall_time_at(add_months(from, bins * months)));
    if (start > instant)
        start = instant_of(zone, wall_time_at(add_months(from, (bins - 1) * months)));
    return give_instant(c, start);
}

/* date_bin(width, instant[, origin]). Without an origin, bins are laid out from 1970 in UTC. */
static upw_status bind_bin(binder *b, const sql_function *f, term **args, size_t count,
                           term **out) {
    term *width = args[0], *parts[3] = {args[1]};
    TRY(bind_adapt(b, &width, temporal_type(KIND_DURATION, UNIT_MICRO)));
    bool is_interval = width->op == OP_CONSTANT && term_kind(width) == KIND_DURATION;
    int32_t months = is_interval ? width->constant.months : 0;
    int128 length = is_interval ? width->constant.value.exact : 0;
    if (months < 0 || length < 0 || (months > 0) == (length > 0))
        return REFUSE(b,
                      "the first argument of %s must be a constant interval above zero, either "
                      "of months or of days and less",
                      f->name);
    const field *type;
    TRY(wider_type(b, parts[0]->type, temporal_type(KIND_INSTANT, width->type->unit), &type));
    if (count == 3) TRY(wider_type(b, type, args[2]->type, &type));
    TRY(timestamp_type(b, type->unit, parts[0]->type->zone, &type));
    TRY(count == 3 ? bind_cast(b, args[2], type, false, &parts[1])
                   : bind_constant(b, type, (datum){0}, &parts[1]));
    TRY(bind_constant(b, width->type, width->constant.value, &parts[2]));
    static const time_zone utc = {0};
    return months && count == 3 ? bind_in_zone(b, date_bin, months, type, parts, 3, out)
                                : bind_call_with(b, date_bin, months, &utc, type, parts, 3, out);
}

/* The time is read once, so that every row and every mention agree. */
static upw_status bind_now(binder *b, const sql_function *f, term **args, size_t count,
                           term **out) {
    (void)args, (void)count;
    if (!b->now) {
        static const field utc = {"", NO_FIELD_ID, TYPE_TIMESTAMP, true, .unit = UNIT_MICRO, "UTC"};
        env *clock = b->input->clock ? b->input->clock : env_system();
        datum now = {.exact = (int128)floor_divide(clock->wall_ns(clock), 1000) * 1000};
        TRY(bind_constant(b, &utc, now, &b->now));
    }
    const field *type = f->result == TYPE_DATE32   ? plain_type(TYPE_DATE32)
                        : f->result == TYPE_TIME64 ? temporal_type(KIND_TIME, UNIT_NANO)
                                                   : b->now->type;
    return bind_cast(b, b->now, type, false, out);
}

const sql_function time_functions[] = {
    {"now", "", .bind = bind_now},
    {"current_timestamp", "", .bind = bind_now},
    {"current_date", "", TYPE_DATE32, .bind = bind_now},
    {"today", "", TYPE_DATE32, .bind = bind_now},
    {"current_time", "", TYPE_TIME64, .bind = bind_now},
    {"datepart", "tw", .bind = bind_part},
    {"date_part", "tw", .bind = bind_part},
    {"extract", "tw", .bind = bind_part},
    {"year", "w", .bind = bind_part},
    {"quarter", "w", .bind = bind_part},
    {"month", "w", .bind = bind_part},
    {"week", "w", .bind = bind_part},
    {"day", "w", .bind = bind_part},
    {"hour", "w", .bind = bind_part},
    {"minute", "w", .bind = bind_part},
    {"second", "w", .bind = bind_part},
    {"epoch", "w", .bind = bind_part},
    {"date_trunc", "td", .bind = bind_trunc},
    {"datetrunc", "td", .bind = bind_trunc},
    {"date_bin", "ad|d", .bind = bind_bin},
    {0},
};
