/* Dates, times, timestamps and durations as ISO 8601 text, in the proleptic Gregorian calendar.
 *
 *   date       2024-02-29; a year outside 0000..9999 has a sign
 *   time       13:45[:30[.123456789]]
 *   timestamp  date [("T" | " ") time [" "] ["Z" | "UTC" | ("+" | "-") hh [[":"] mm]]]
 *   duration   ["-"] "P" [n "W"] [n "D"] ["T" [n "H"] [n "M"] [n[.n] "S"]]
 *
 * There is no time zone database: a timestamp without an offset is UTC, whatever the column's zone,
 * and one with a zone is written in UTC, with a Z. */
#ifndef UPW_ARROW_TEMPORAL_H
#define UPW_ARROW_TEMPORAL_H

#include "arrow/schema.h"

enum { SECONDS_PER_DAY = 86400, TEMPORAL_TEXT_BYTES = 64 };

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

/* How many of a temporal type's counts make a day. */
int64_t temporal_units_per_day(const field *f);

/* The count that f's type stores. False if the text is malformed, out of range or finer than the
 * type; a date32 may be given as a timestamp at midnight. Only `type` and `unit` are read. */
bool temporal_parse(const field *f, slice text, int64_t *out);
/* Writes at most TEMPORAL_TEXT_BYTES, a NUL included, and returns the size without it. A fraction
 * of a second has 3, 6 or 9 digits, or is left out if it is zero. */
size_t temporal_format(const field *f, int64_t count, char *to);

#endif
