/* Dates, times, timestamps and durations as ISO 8601 text, in the proleptic Gregorian calendar.
 *
 *   date       2024-02-29; a year outside 0000..9999 has a sign
 *   time       13:45[:30[.123456789]]
 *   timestamp  date [("T" | " ") time [" "] ["Z" | "UTC" | offset]]
 *   offset     ("+" | "-") hh [[":"] mm [":" ss]]
 *   duration   ["-"] "P" [n "W"] [n "D"] ["T" [n "H"] [n "M"] [n[.n] "S"]]
 *
 * A timestamp without an offset is a wall time in its column's zone (time_zone.h). One with an
 * offset goes into a column without a zone as UTC, and into a date as the day that it names. */
#ifndef UPW_ARROW_TEMPORAL_H
#define UPW_ARROW_TEMPORAL_H

#include "arrow/schema.h"
#include "base/env.h"

enum { SECONDS_PER_DAY = 86400, DAYS_PER_400_YEARS = 146097, TEMPORAL_TEXT_BYTES = 64 };

#define NS_PER_DAY (SECONDS_PER_DAY * NS_PER_SECOND)

typedef struct civil_date {
    int64_t year;
    int month, day; /* From 1. */
} civil_date;

/* Days since 1970-01-01. */
int64_t days_from_civil(civil_date date);
civil_date civil_from_days(int64_t days);
int days_in_month(int64_t year, int month);

static inline int64_t units_per_second(time_unit unit) {
    return unit == UNIT_SECOND  ? 1
           : unit == UNIT_MILLI ? 1000
           : unit == UNIT_MICRO ? 1000000
                                : 1000000000;
}

/* Rounds towards minus infinity. `divisor` is positive. */
static inline int64_t floor_divide(int64_t value, int64_t divisor) {
    return value / divisor - (value % divisor < 0);
}

/* The same for 128 bits, whose division is slow enough to avoid where 64 will do. */
static inline __int128 wide_floor_divide(__int128 value, int64_t divisor) {
    if (value == (int64_t)value) return floor_divide((int64_t)value, divisor);
    return value / divisor - (value % divisor < 0);
}

static inline bool type_is_date(type_id t) {
    return t == TYPE_DATE32 || t == TYPE_DATE64;
}

/* How many of a temporal type's counts make a day. */
int64_t temporal_units_per_day(const field *f);
/* How many nanoseconds make one of its counts. */
int64_t temporal_tick(const field *f);

/* The count that f's type stores for so many nanoseconds, or false if it is out of range. Digits
 * that are finer than the type are dropped, and then `*rounded` is set. */
bool temporal_count(const field *f, __int128 nanoseconds, int64_t *out, bool *rounded);

/* What a text says, before any zone is applied. */
typedef struct written_time {
    __int128 nanoseconds; /* Of a timestamp, the wall time. */
    int32_t offset;       /* Seconds east of UTC. */
    bool has_offset;
    bool rounded; /* It had digits that are finer than a nanosecond. */
} written_time;

/* Reads the syntax of that temporal type. A date may be written as a timestamp. */
bool temporal_read(type_id type, slice text, written_time *out);
bool temporal_read_offset(slice text, int32_t *out);

/* temporal_read and temporal_count, with the column's zone between them. Also false if that zone is
 * needed and is not known. */
bool temporal_parse_rounding(const field *f, slice text, int64_t *out, bool *rounded);
/* The same, but false if the text is finer than the type. */
bool temporal_parse(const field *f, slice text, int64_t *out);
/* Writes at most TEMPORAL_TEXT_BYTES, a NUL included, and returns the size without it. A fraction
 * of a second has 3, 6 or 9 digits, or is left out if it is zero. A timestamp with a zone is
 * written in UTC, with a Z, so that it can be read whatever zones the system knows. */
size_t temporal_format(const field *f, int64_t count, char *to);
/* Writes an offset as +05:30, and returns its size. Seconds are left out if they are zero. */
size_t temporal_format_offset(int32_t offset, char *to);

#endif
