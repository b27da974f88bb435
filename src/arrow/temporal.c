#include "arrow/temporal.h"

#include "arrow/number.h"
#include "arrow/time_zone.h"

enum { NANOS_PER_SECOND = 1000000000, EPOCH_YEAR = 1970 };
enum { DAYS_FROM_FIRST_MARCH = 719468 }; /* From 0000-03-01 to 1970-01-01. */

static bool is_leap(int64_t year) {
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

static int days_before_month(int64_t year, int month) {
    static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    return before[month - 1] + (month > 2 && is_leap(year));
}

int days_in_month(int64_t year, int month) {
    return days_before_month(year, month + 1) - days_before_month(year, month);
}

static int64_t leap_days_before(int64_t year) {
    return floor_divide(year - 1, 4) - floor_divide(year - 1, 100) + floor_divide(year - 1, 400);
}

static int64_t first_day_of(int64_t year) {
    return (year - EPOCH_YEAR) * 365 + leap_days_before(year) - leap_days_before(EPOCH_YEAR);
}

int64_t days_from_civil(civil_date date) {
    return first_day_of(date.year) + days_before_month(date.year, date.month) + date.day - 1;
}

civil_date civil_from_days(int64_t days) {
    /* Years of average length are off by less than two days, so this is the year or the next. */
    int64_t year = EPOCH_YEAR + floor_divide((days + 2) * 400, DAYS_PER_400_YEARS);
    if (first_day_of(year) > days) year--;
    int day = (int)(days - first_day_of(year)), month = day / 32 + 1;
    if (day >= days_before_month(year, month + 1)) month++;
    return (civil_date){year, month, day - days_before_month(year, month) + 1};
}

int64_t temporal_units_per_day(const field *f) {
    if (f->type == TYPE_DATE32) return 1;
    return SECONDS_PER_DAY * units_per_second(f->type == TYPE_DATE64 ? UNIT_MILLI : f->unit);
}

int64_t temporal_tick(const field *f) {
    static const int64_t ticks[] = {NS_PER_SECOND, NS_PER_MS, 1000, 1};
    if (f->type == TYPE_DATE32) return NS_PER_DAY;
    return ticks[f->type == TYPE_DATE64 ? UNIT_MILLI : f->unit];
}

bool temporal_count(const field *f, __int128 nanoseconds, int64_t *out, bool *rounded) {
    int64_t tick = temporal_tick(f);
    __int128 count = wide_floor_divide(nanoseconds, tick);
    if (count * tick != nanoseconds) {
        *rounded = true;
        count += f->type == TYPE_DURATION && count < 0; /* The digits of -1.5 leave -1. */
    }
    *out = (int64_t)count;
    return f->type == TYPE_DATE32 || f->type == TYPE_TIME32 ? count == (int32_t)count
                                                            : count == *out;
}

/* Wider than any stored count, so that only the last step checks for overflow. */
typedef struct parsed_moment {
    __int128 seconds;
    int64_t nanos; /* Added to the seconds. */
    int32_t offset;
    bool has_offset, rounded;
} parsed_moment;

static inline bool at_digit(const slice *text) {
    return text->size && (unsigned)(text->data[0] - '0') < 10;
}

static inline uint8_t next(slice *text) {
    text->size--;
    return *text->data++;
}

/* Takes that character, or the same letter in lower case. */
static inline bool take(slice *text, uint8_t c) {
    if (!text->size || (text->data[0] != c && (c < 'A' || text->data[0] != (c | 0x20))))
        return false;
    next(text);
    return true;
}

/* -1 if there are too few digits. */
static inline int64_t take_digits(slice *text, size_t least, size_t most) {
    int64_t value = 0;
    size_t count = 0;
    for (; count < most && at_digit(text); count++) value = value * 10 + (next(text) - '0');
    return count < least ? -1 : value;
}

static bool take_fraction(slice *text, parsed_moment *m) {
    if (!take(text, '.')) return true;
    if (!at_digit(text)) return false;
    for (int64_t place = NANOS_PER_SECOND / 10; at_digit(text); place /= 10) {
        int digit = next(text) - '0';
        m->rounded |= place == 0 && digit;
        m->nanos += digit * place;
    }
    return true;
}

static bool take_date(slice *text, parsed_moment *m) {
    bool negative = take(text, '-');
    int64_t year = take_digits(text, 4, negative || take(text, '+') ? 12 : 4);
    if (year < 0 || !take(text, '-')) return false;
    civil_date date = {negative ? -year : year, (int)take_digits(text, 1, 2), 0};
    if (date.month < 1 || date.month > 12 || !take(text, '-')) return false;
    date.day = (int)take_digits(text, 1, 2);
    if (date.day < 1 || date.day > days_in_month(date.year, date.month)) return false;
    m->seconds = (__int128)days_from_civil(date) * SECONDS_PER_DAY;
    return true;
}

static bool take_time(slice *text, parsed_moment *m) {
    int64_t hour = take_digits(text, 1, 2), second = 0;
    if (hour < 0 || hour > 23 || !take(text, ':')) return false;
    int64_t minute = take_digits(text, 2, 2);
    if (take(text, ':')) {
        second = take_digits(text, 2, 2);
        if (!take_fraction(text, m)) return false;
    }
    m->seconds += hour * 3600 + minute * 60 + second;
    return minute >= 0 && minute < 60 && second >= 0 && second < 60;
}

static bool take_offset(slice *text, int32_t *out) {
    bool west = take(text, '-');
    if (!west && !take(text, '+')) return false;
    int64_t hours = take_digits(text, 2, 2);
    int64_t minutes = take(text, ':') || text->size ? take_digits(text, 2, 2) : 0;
    int64_t seconds = take(text, ':') ? take_digits(text, 2, 2) : 0;
    *out = (int32_t)((west ? -1 : 1) * (hours * 3600 + minutes * 60 + seconds));
    return hours >= 0 && hours < 24 && minutes >= 0 && minutes < 60 && seconds >= 0 && seconds < 60;
}

bool temporal_read_offset(slice text, int32_t *out) {
    int32_t offset;
    if (!take_offset(&text, &offset) || text.size) return false;
    *out = offset;
    return true;
}

static bool take_zone(slice *text, parsed_moment *m) {
    m->has_offset = true;
    take(text, ' ');
    if (take(text, 'Z')) return true;
    if (take(text, 'U')) return take(text, 'T') && take(text, 'C');
    return take_offset(text, &m->offset);
}

static bool take_timestamp(slice *text, parsed_moment *m) {
    if (!take_date(text, m)) return false;
    if (!take(text, 'T') && !take(text, ' ')) return true;
    return take_time(text, m) && (text->size == 0 || take_zone(text, m));
}

/* Takes a number and its letter, or leaves the text alone. */
static bool take_part(slice *text, uint8_t letter, int64_t seconds, parsed_moment *m) {
    slice rest = *text;
    parsed_moment sum = *m;
    int64_t count = take_digits(&rest, 1, 18);
    if (count < 0 || (seconds == 1 && !take_fraction(&rest, &sum)) || !take(&rest, letter))
        return false;
    sum.seconds += (__int128)count * seconds;
    *m = sum;
    *text = rest;
    return true;
}

static bool take_duration(slice *text, parsed_moment *m) {
    bool negative = take(text, '-');
    if (!take(text, 'P')) return false;
    bool any = take_part(text, 'W', 7 * SECONDS_PER_DAY, m);
    any |= take_part(text, 'D', SECONDS_PER_DAY, m);
    if (take(text, 'T')) {
        any = take_part(text, 'H', 3600, m);
        any |= take_part(text, 'M', 60, m);
        any |= take_part(text, 'S', 1, m);
    }
    if (negative) *m = (parsed_moment){-m->seconds, -m->nanos, .rounded = m->rounded};
    return any;
}

/* Whether the eight bytes match `form`: exactly where `marks` is set, and with any digit elsewhere.
 * `pairs` gets the value of each two neighbouring digits, in the byte of the first. */
static inline bool read_pairs(const uint8_t *at, const char form[8], uint64_t marks,
                              uint64_t *pairs) {
    const uint64_t ones = UINT64_MAX / 255;
    uint64_t digits = load_u64(at) ^ load_u64(form);
    *pairs = digits * 10 + (digits >> 8);
    return !((digits & marks) | ((digits | (digits + 0x76 * ones)) & 0x80 * ones));
}

/* 2026-03-04 and 2026-03-04T10:20:30, which bulk loads are made of. */
static inline bool parse_usual(const field *f, slice text, int64_t *out) {
    uint64_t head, tail, clock;
    if (!read_pairs(text.data, "0000-00-", UINT64_C(0xff0000ff00000000), &head) ||
        !read_pairs(text.data + 2, "00-00-00", UINT64_C(0x0000ff0000ff0000), &tail))
        return false;
    civil_date date = {(uint8_t)head * 100 + (uint8_t)tail, (uint8_t)(tail >> 24),
                       (uint8_t)(tail >> 48)};
    if (date.month < 1 || date.month > 12 || date.day < 1 ||
        (date.day > 28 && date.day > days_in_month(date.year, date.month)))
        return false;
    /* Years start in March here, and 400 early, so that all is unsigned and leap days come last. */
    uint32_t early = date.month < 3, year = (uint32_t)date.year + 400 - early;
    uint32_t month = (uint32_t)date.month + 12 * early - 3;
    *out = (int64_t)(year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5) +
           date.day - 1 - DAYS_PER_400_YEARS - DAYS_FROM_FIRST_MARCH;
    if (f->type == TYPE_DATE32) return true;
    if ((text.data[10] != 'T' && text.data[10] != ' ') ||
        !read_pairs(text.data + 11, "00:00:00", UINT64_C(0x0000ff0000ff0000), &clock))
        return false;
    uint8_t hour = (uint8_t)clock, minute = (uint8_t)(clock >> 24), second = (uint8_t)(clock >> 48);
    return hour < 24 && minute < 60 && second < 60 &&
           !__builtin_mul_overflow(*out * SECONDS_PER_DAY + hour * 3600 + minute * 60 + second,
                                   units_per_second(f->unit), out);
}

bool temporal_read(type_id type, slice text, written_time *out) {
    parsed_moment m = {0};
    bool time = type == TYPE_TIME32 || type == TYPE_TIME64;
    bool taken = type == TYPE_DURATION ? take_duration(&text, &m)
                 : time                ? take_time(&text, &m)
                                       : take_timestamp(&text, &m);
    *out = (written_time){m.seconds * NS_PER_SECOND + m.nanos, m.offset, m.has_offset, m.rounded};
    return taken && !text.size;
}

bool temporal_parse_rounding(const field *f, slice text, int64_t *out, bool *rounded) {
    bool utc_seconds =
        text.size == 19 ? !field_has_local_zone(f) : text.size == 20 && text.data[19] == 'Z';
    bool usual =
        f->type == TYPE_DATE32 ? text.size == 10 : f->type == TYPE_TIMESTAMP && utc_seconds;
    if (usual && parse_usual(f, text, out)) return true;
    written_time written;
    if (!temporal_read(f->type, text, &written)) return false;
    *rounded |= written.rounded;
    if (f->type == TYPE_TIMESTAMP) {
        time_zone zone = {.offset = written.offset};
        if (f->zone && !written.has_offset && time_zone_find(f->zone, &zone, NULL) != UPW_OK)
            return false;
        written.nanoseconds = instant_of(&zone, written.nanoseconds);
    }
    return temporal_count(f, written.nanoseconds, out, rounded);
}

bool temporal_parse(const field *f, slice text, int64_t *out) {
    bool rounded = false;
    return temporal_parse_rounding(f, text, out, &rounded) && !rounded;
}

static char *put_digits(char *to, char before, int64_t value, int count) {
    if (before) *to++ = before;
    for (int i = count; i-- > 0; value /= 10) to[i] = (char)('0' + value % 10);
    return to + count;
}

static char *put_fraction(char *to, int64_t nanos) {
    if (nanos == 0) return to;
    if (nanos % 1000000 == 0) return put_digits(to, '.', nanos / 1000000, 3);
    return nanos % 1000 == 0 ? put_digits(to, '.', nanos / 1000, 6) : put_digits(to, '.', nanos, 9);
}

static char *put_date(char *to, int64_t days) {
    civil_date date = civil_from_days(days);
    if (date.year < 0 || date.year > 9999) *to++ = date.year < 0 ? '-' : '+';
    int64_t year = date.year < 0 ? -date.year : date.year;
    to = year > 9999 ? to + format_int(year, to) : put_digits(to, 0, year, 4);
    return put_digits(put_digits(to, '-', date.month, 2), '-', date.day, 2);
}

static char *put_time(char *to, char before, int64_t count, int64_t per_second) {
    int64_t seconds = count / per_second;
    to = put_digits(to, before, seconds / 3600, 2);
    to = put_digits(put_digits(to, ':', seconds / 60 % 60, 2), ':', seconds % 60, 2);
    return put_fraction(to, count % per_second * (NANOS_PER_SECOND / per_second));
}

static char *put_part(char *to, uint64_t count, char letter) {
    if (count == 0) return to;
    to += format_uint(count, to);
    *to++ = letter;
    return to;
}

static char *put_duration(char *to, int64_t count, uint64_t per_second) {
    uint64_t magnitude = count < 0 ? -(uint64_t)count : (uint64_t)count;
    uint64_t seconds = magnitude / per_second;
    uint64_t nanos = magnitude % per_second * (NANOS_PER_SECOND / per_second);
    if (count < 0) *to++ = '-';
    *to++ = 'P';
    to = put_part(to, seconds / SECONDS_PER_DAY, 'D');
    if (count && !nanos && seconds % SECONDS_PER_DAY == 0) return to;
    *to++ = 'T';
    to = put_part(put_part(to, seconds / 3600 % 24, 'H'), seconds / 60 % 60, 'M');
    if (count && !nanos && seconds % 60 == 0) return to;
    to = put_fraction(to + format_uint(seconds % 60, to), (int64_t)nanos);
    *to++ = 'S';
    return to;
}

size_t temporal_format(const field *f, int64_t count, char *to) {
    int64_t per_day = temporal_units_per_day(f), per_second = MAX(per_day / SECONDS_PER_DAY, 1);
    int64_t days = floor_divide(count, per_day), within = count % per_day;
    if (within < 0) within += per_day;
    char *end;
    if (f->type == TYPE_DURATION) {
        end = put_duration(to, count, (uint64_t)per_second);
    } else if (f->type == TYPE_TIME32 || f->type == TYPE_TIME64) {
        /* Arrow forbids a time outside the day, but a file may hold one. */
        end = days ? to + format_int(count, to) : put_time(to, 0, count, per_second);
    } else {
        end = put_date(to, days);
        if (f->type == TYPE_TIMESTAMP || within) end = put_time(end, 'T', within, per_second);
        if (f->type == TYPE_TIMESTAMP && f->zone && *f->zone) *end++ = 'Z';
    }
    *end = '\0';
    return (size_t)(end - to);
}

size_t temporal_format_offset(int32_t offset, char *to) {
    char *end = put_time(to, offset < 0 ? '-' : '+', offset < 0 ? -offset : offset, 1);
    return (size_t)(end - to) - (offset % 60 ? 0 : strlen(":00"));
}
