#include "input/candidates.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "input/dates.h"

bool means_missing(span text) {
    return text.size == 0 ||
           (text.size <= 6 && is_one_of(text, "na|n/a|#n/a|n.a.|<na>|null|(null)|none|nil|nat|-|"
                                              "--|\u2013|\u2014|\\n"));
}

/* The digits from the first that is not 0 to the last, times 10^power. */
typedef struct scaled_digits {
    size_t digits;
    uint64_t exact;
    int64_t power;
} scaled_digits;

static scaled_digits significant_digits(const numeral *n, span text) {
    const char *first = text.data + n->negative, *end = first + n->digits + n->has_point;
    scaled_digits s = {.power = n->exponent - (int64_t)n->fraction};
    while (first < end && (*first == '0' || *first == '.')) first++;
    for (; end > first && (end[-1] == '0' || end[-1] == '.'); end--) s.power += end[-1] == '0';
    uint64_t value = 0;
    const char *point = scan_many_digits(first, end, &value);
    if (point < end) scan_many_digits(point + 1, end, &value);
    s.digits = (size_t)(end - first) - (point < end);
    s.exact = value;
    return s;
}

/* Whether the nearest float32 rounds back to the digits that were written. */
static bool fits_single(const scaled_digits *s) {
    int64_t magnitude = s->power + (int64_t)s->digits;
    if (s->digits == 0) return true;
    if (magnitude < FLT_MIN_10_EXP || magnitude > FLT_MAX_10_EXP) return false;
    if (s->digits <= FLT_DIG) return true;
    double unit = pow(10, (double)s->power), exact = (double)s->exact * unit;
    return fabs((float)exact - exact) <= unit / 2 + 4 * DBL_EPSILON * exact;
}

static unsigned integer_candidates(const numeral *n, span text) {
    if (n->digits > 20 ||
        (n->digits == 20 && memcmp(text.data + n->negative, "18446744073709551615", 20) > 0))
        return 0;
    return (n->value <= (uint64_t)INT64_MAX + n->negative ? READ_INT : 0) |
           (n->negative ? 0 : READ_UINT) | (n->value <= UINT64_C(1) << 53 ? READ_FLOAT : 0) |
           (n->value <= 1 << 24 ? READ_SINGLE : 0);
}

/* Whether the nearest double rounds back to the digits that were written. */
static bool fits_double(const scaled_digits *s) {
    char written[48], nearest[48];
    snprintf(written, sizeof written, "%" PRIu64 "e%" PRId64, s->exact, s->power);
    snprintf(nearest, sizeof nearest, "%.*e", (int)s->digits - 1, strtod(written, NULL));
    return nearest[0] == written[0] && memcmp(nearest + 2, written + 1, s->digits - 1) == 0;
}

unsigned candidates_by_precision(const numeral *n, span text) {
    if (!n->has_point && !n->has_exponent) return integer_candidates(n, text);
    scaled_digits s = significant_digits(n, text);
    int64_t magnitude = s.power + (int64_t)s.digits;
    /* A double needs 17 digits at most, but NumPy writes 19 before an exponent. */
    if (s.digits > (n->has_exponent ? 19 : 17)) return 0;
    if (s.digits && (magnitude < DBL_MIN_10_EXP || magnitude > DBL_MAX_10_EXP)) return 0;
    /* The last digits of a long fraction are noise, but those of 99999999999999.99 are cents. */
    if (s.digits > DBL_DIG && !n->has_exponent && n->fraction <= 4 && !fits_double(&s)) return 0;
    return READ_FLOAT | (fits_single(&s) ? READ_SINGLE : 0);
}

static unsigned number_candidates(cell c, convention mark) {
    numeral n;
    normal_form plain;
    if (c.kind == CELL_LITERAL) mark = DECIMAL_POINT;
    if (mark == DECIMAL_POINT && is_numeral(c.text, &n))
        return numeral_candidates(&n, c.text, READ_NUMBERS);
    if (!normalize_number(c.text, mark, &plain) || plain.doubtful) return 0;
    return is_numeral(normal_text(&plain), &n)
               ? numeral_candidates(&n, normal_text(&plain), READ_NUMBERS)
               : 0;
}

static unsigned datetime_candidates(span text, convention order) {
    datetime m;
    if (!read_datetime(text, order, &m)) return 0;
    /* 1.2.10 is more likely a version than a day in 2010, which is written 01.02.10. */
    if (m.short_year && text.size < strlen("01.02.10") && memchr(text.data, '.', text.size))
        return 0;
    unsigned candidates = m.fraction.size <= 6 ? READ_LOCAL_MICROS | READ_UTC_MICROS : 0;
    if (m.year > 1677 && m.year < 2262) candidates |= READ_LOCAL_NANOS | READ_UTC_NANOS;
    candidates &=
        m.zone.size ? READ_UTC_MICROS | READ_UTC_NANOS : READ_LOCAL_MICROS | READ_LOCAL_NANOS;
    return candidates | (m.has_time ? 0 : READ_DATE) | (m.short_year ? READ_SHORT_YEAR : 0);
}

unsigned cell_candidates(cell c, convention by) {
    c.text = span_trim(c.text);
    if (c.kind == CELL_NULL || c.text.size == 0) return READ_ANYTHING;
    if (!is_digit(c.text.data[c.text.size - 1]) && c.text.size <= strlen("-infinity")) {
        if (c.kind != CELL_STRING && is_one_of(c.text, "true|false|yes|no"))
            return READ_BOOL | READ_TEXT;
        if (means_missing(c.text)) return READ_ANYTHING;
        if (is_not_finite(c.text)) return READ_FLOAT | READ_TEXT;
    }
    unsigned candidates = c.kind == CELL_STRING ? 0 : number_candidates(c, by);
    return (candidates ? candidates : datetime_candidates(c.text, by)) | READ_TEXT;
}
