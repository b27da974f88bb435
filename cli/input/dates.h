/* The ways in which people write dates and times. Each is normalised to ISO 8601. */
#ifndef UPW_CLI_DATES_H
#define UPW_CLI_DATES_H

#include "input/numbers.h"

typedef struct datetime {
    int year, month, day, hour, minute, second;
    span fraction; /* The digits after the seconds' point. */
    span zone;     /* Z or an offset; empty if there is none. */
    bool has_time;
    bool short_year; /* Two digits, taken as 1969 to 2068. */
} datetime;

/* 2026-03-04, 2026/3/4, 4.3.2026, 4/3/2026, 4 Mar 2026 or Wed, March 4th, 2026, and then perhaps a
 * time. `order` matters for two numbers before a year, with slashes or hyphens. */
bool read_datetime(span text, convention order, datetime *out);
void normalize_datetime(const datetime *m, normal_form *out);
/* 9:30, 21:30:05.25 or 9:30 PM. */
bool normalize_time(span text, normal_form *out);

/* What a number in a date column counts, in the order of EPOCH_UNITS. */
#define EPOCH_UNITS "d|s|ms|us|ns|excel"
typedef enum {
    EPOCH_NONE = -1,
    EPOCH_DAYS,
    EPOCH_SECONDS,
    EPOCH_MILLIS,
    EPOCH_MICROS,
    EPOCH_NANOS,
    EPOCH_SPREADSHEET,
} epoch_unit;

bool normalize_count(const numeral *count, epoch_unit unit, normal_form *out);

#endif
