/* Functions on dates and times. There is no time zone database, so the calendar is UTC's, and a
 * timestamp in any other zone is refused rather than given the wrong day. */
#include "expr/convert.h"
#include "expr/functions.h"

typedef struct moment {
    int64_t days, nanoseconds; /* Since 1970, and since midnight. */
} moment;

static moment moment_of(int128 instant) {
    int64_t days = (int64_t)exact_floor_divide(instant, NS_PER_DAY);
    return (moment){days, (int64_t)(instant - (int128)days * NS_PER_DAY)};
}

/* Monday is 0. */
static int64_t weekday(int64_t days) {
    return days + 3 - floor_divide(days + 3, 7) * 7;
}

static int64_t days_into_year(int64_t days) {
    return days - days_from_civil((civil_date){civil_from_days(days).year, 1, 1});
}

static upw_status check_utc(binder *b, const term *t) {
    static const char *const names[] = {"", "utc", "etc/utc", "gmt", "z", "+00:00"};
    const char *zone = t->type->type == TYPE_TIMESTAMP && t->type->zone ? t->type->zone : "";
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_is_word(slice_of_text(zone), names[i])) return UPW_OK;
    return FAIL(b->err, UPW_UNSUPPORTED,
                "the calendar of time zone %s is not known; cast to TIMESTAMP to use UTC's", zone);
}

static upw_status give_instant(call *c, int128 instant) {
    int128 least, greatest;
    exact_bounds(c->term->type, &least, &greatest);
    c->result->exact = instant;
    if (instant >= least && instant <= greatest) return UPW_OK;
    return FAIL(c->err, UPW_INVALID, "the result is outside the range of %s",
                field_type_name(c->term->type).text);
}

/* A day that the new month lacks becomes its last. */
static upw_status add_months(call *c) {
    moment m = moment_of(c->args[0].exact);
    civil_date date = civil_from_days(m.days);
    int64_t months = date.year * 12 + date.month - 1 + c->term->call.option;
    date.year = floor_divide(months, 12);
    date.month = (int)(months - date.year * 12) + 1;
    date.day = MIN(date.day, days_in_month(date.year, date.month));
    return give_instant(c, (int128)days_from_civil(date) * NS_PER_DAY + m.nanoseconds);
}

upw_status bind_add_months(binder *b, term *instant, int32_t months, term **out) {
    TRY(check_utc(b, instant));
    return bind_call(b, add_months, months, instant->type, &instant, 1, out);
}

/* Those from PART_HOUR on suit a time of day. */
enum {
    PART_YEAR,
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
    "year", "quarter", "month",  "week",        "day",         "dow",        "isodow", "doy",
    "hour", "minute",  "second", "millisecond", "microsecond", "nanosecond", "epoch",
};

static int64_t part_of_moment(int64_t part, moment m) {
    int64_t in_minute = m.nanoseconds % (60 * NS_PER_SECOND);
    switch (part) {
    case PART_YEAR: return civil_from_days(m.days).year;
    case PART_QUARTER: return (civil_from_days(m.days).month + 2) / 3;
    case PART_MONTH: return civil_from_days(m.days).month;
    /* An ISO week belongs to the year of its Thursday. */
    case PART_WEEK: return days_into_year(m.days - weekday(m.days) + 3) / 7 + 1;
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
    if (c->term->call.option == PART_EPOCH)
        c->result->real = exact_to_real(c->args[0].exact, 9);
    else
        c->result->exact = part_of_moment(c->term->call.option, moment_of(c->args[0].exact));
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
    if (part != PART_EPOCH) TRY(check_utc(b, t));
    const field *type = plain_type(part == PART_EPOCH ? TYPE_FLOAT64 : TYPE_INT64);
    return bind_call(b, date_part, (int64_t)part, type, &t, 1, out);
}

/* The option is a number of nanoseconds, or minus a number of months. */
static upw_status date_trunc(call *c) {
    int64_t step = c->term->call.option;
    moment m = moment_of(c->args[0].exact);
    if (step < 0) {
        civil_date date = civil_from_days(m.days);
        date.month -= (date.month - 1) % (int)-step;
        date.day = 1;
        m = (moment){days_from_civil(date), 0};
    } else {
        if (step > NS_PER_DAY) m.days -= weekday(m.days);
        m.nanoseconds -= m.nanoseconds % step;
    }
    return give_instant(c, (int128)m.days * NS_PER_DAY + m.nanoseconds);
}

static upw_status bind_trunc(binder *b, const sql_function *f, term **args, size_t count,
                             term **out) {
    term *t = args[count - 1];
    slice name;
    TRY(part_argument(b, f, args[0], &name));
    const time_part *unit = time_part_named(name);
    if (!unit) return refuse_part(b, name, t);
    TRY(check_utc(b, t));
    return bind_call(b, date_trunc, unit->nanoseconds - unit->months, t->type, &t, 1, out);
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
    return bind_cast(b, b->now, f->result ? plain_type(f->result) : b->now->type, false, out);
}

/* A number counts units since 1970, of which the option gives the microseconds. */
static upw_status bind_to_timestamp(binder *b, const sql_function *f, term **args, size_t count,
                                    term **out) {
    term *t = args[count - 1], *factor;
    if (kind_is_number(term_kind(t))) {
        TRY(bind_constant(b, plain_type(TYPE_INT64), (datum){.exact = f->option}, &factor));
        TRY(bind_arithmetic(b, '*', t, factor, &t));
        TRY(bind_function(b, "round", &t, 1, &t));
        TRY(bind_cast(b, t, plain_type(TYPE_INT64), false, &t));
    }
    return bind_cast(b, t, temporal_type(KIND_INSTANT, UNIT_MICRO), false, out);
}

static upw_status bind_to_date(binder *b, const sql_function *f, term **args, size_t count,
                               term **out) {
    return bind_cast(b, args[count - 1], plain_type(f->result), false, out);
}

const sql_function time_functions[] = {
    {"now", "", .bind = bind_now},
    {"current_timestamp", "", .bind = bind_now},
    {"current_date", "", TYPE_DATE32, .bind = bind_now},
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
    {"to_timestamp", "a", .option = 1000000, bind_to_timestamp},
    {"to_timestamp_seconds", "a", .option = 1000000, bind_to_timestamp},
    {"to_timestamp_millis", "a", .option = 1000, bind_to_timestamp},
    {"to_timestamp_micros", "a", .option = 1, bind_to_timestamp},
    {"to_date", "a", TYPE_DATE32, .bind = bind_to_date},
    {"date", "a", TYPE_DATE32, .bind = bind_to_date},
    {0},
};
