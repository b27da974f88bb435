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
/* An instant, a time or a duration in ISO 8601, as nanoseconds. */
bool text_to_nanoseconds(datum_kind kind, slice text, int128 *out);
/* "1 year 2 days", "90 minutes", "1.5 hours", "3 days 04:05:06" or ISO 8601. */
bool text_to_interval(slice text, int32_t *months, int128 *nanoseconds);

typedef struct time_part {
    const char *name;
    int32_t months;
    int64_t nanoseconds; /* One of the two is zero. */
} time_part;

/* "year" to "nanosecond", singular or plural; otherwise NULL. */
const time_part *time_part_named(slice name);

#endif
