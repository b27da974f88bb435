/* Reading text as values, for literals and casts alike. These return false if they cannot. */
#ifndef UPW_EXPR_CONVERT_H
#define UPW_EXPR_CONVERT_H

#include "expr/datum.h"

/* How much of a text a message shows: a few whole characters. */
int quoted_size(slice text);
slice text_without_spaces(slice text);
/* Whether it is that lower-case word, in any case. */
bool text_is_word(slice text, const char *word);

bool text_to_bool(slice text, bool *out);
/* Decimal notation, exactly: the digits, and the fewest decimal places that hold them. */
bool text_to_exact(slice text, int128 *digits, int32_t *scale);
/* Pairs of hexadecimal digits. `to` has room for half as many bytes. */
bool text_to_bytes(slice text, uint8_t *to);
/* An instant, a time or a duration in ISO 8601. */
bool text_to_time(datum_kind kind, slice text, written_time *out);

typedef struct interval {
    int32_t months;
    int32_t days; /* The part of `nanoseconds` that was written as whole days or weeks. */
    int128 nanoseconds;
} interval;

/* "1 year 2 days", "90 minutes", "1.5 hours", "3 days 04:05:06" or ISO 8601. */
bool text_to_interval(slice text, interval *out);

typedef struct time_part {
    const char *name;
    int32_t months;
    int64_t nanoseconds; /* One of the two is zero. */
} time_part;

/* "year" to "nanosecond", singular or plural; otherwise NULL. */
const time_part *time_part_named(slice name);

#endif
