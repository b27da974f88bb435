/* The ways in which people write numbers. */
#ifndef UPW_CLI_NUMBERS_H
#define UPW_CLI_NUMBERS_H

#include "support.h"

/* Numbers and dates each have two rival conventions, and some text fits both. */
typedef enum {
    DECIMAL_POINT = 0,
    DECIMAL_COMMA = 1,
    DAY_FIRST = 0,
    MONTH_FIRST = 1,
    CONVENTIONS = 2,
    UNSETTLED = 2,
} convention;

/* A number in plain notation: an optional minus, digits around a point, and an exponent. */
typedef struct numeral {
    bool negative, has_point, has_exponent;
    bool padded;     /* It has a leading zero, as 007 does. */
    size_t digits;   /* Before the exponent. */
    size_t fraction; /* Those of them after the point. */
    uint64_t value;  /* Of the digits, modulo 2^64. */
    int exponent;
} numeral;

static inline const char *scan_digits(const char *at, const char *end, uint64_t *value) {
    uint64_t sum = *value;
    for (; at < end && is_digit(*at); at++) sum = sum * 10 + (uint64_t)(*at - '0');
    *value = sum;
    return at;
}

/* The same, for a run that is likely to be long: it takes eight digits at a time. */
static inline const char *scan_many_digits(const char *at, const char *end, uint64_t *value) {
    const uint64_t ones = UINT64_MAX / 255;
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, sizeof word);
        word ^= '0' * ones;
        if ((word | (word + 0x76 * ones)) & 0x80 * ones) break;
        word = (word * 10 + (word >> 8)) & UINT64_C(0x00ff00ff00ff00ff);
        word = (word * 100 + (word >> 16)) & UINT64_C(0x0000ffff0000ffff);
        *value = *value * 100000000 + (uint32_t)(word * 10000 + (word >> 32));
    }
    return scan_digits(at, end, value);
}

const char *scan_exponent(const char *at, const char *end, numeral *n);

/* The end of the numeral that starts the text, or NULL if none does. */
static inline const char *scan_numeral(span text, numeral *n) {
    const char *end = text.data + text.size;
    *n = (numeral){.negative = text.size && text.data[0] == '-'};
    const char *start = text.data + n->negative, *at = scan_digits(start, end, &n->value);
    n->digits = (size_t)(at - start);
    n->padded = n->digits > 1 && *start == '0';
    if (at < end && *at == '.') {
        start = at + 1;
        at = scan_many_digits(start, end, &n->value);
        n->has_point = true;
        n->fraction = (size_t)(at - start);
        n->digits += n->fraction;
    }
    if (n->digits == 0) return NULL;
    return at < end && (*at | 0x20) == 'e' ? scan_exponent(at, end, n) : at;
}

static inline bool is_numeral(span text, numeral *n) {
    const char *end = scan_numeral(text, n);
    return end && end == text.data + text.size;
}

/* NaN and the infinities. */
bool is_not_finite(span text);

/* A number or a date, in the notation that the library reads. */
typedef struct normal_form {
    char text[120];
    size_t size;
    /* The original might as well be a telephone number, an address or a code. */
    bool doubtful;
} normal_form;

static inline span normal_text(const normal_form *r) {
    return (span){r->text, r->size};
}

/* Takes thousands separators, a plus, the typographic minus, a minus at the end and accountants'
 * brackets, and gives a numeral. */
bool normalize_number(span text, convention mark, normal_form *out);

#endif
