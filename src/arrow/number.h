/* Integers and floats as text, whatever the locale, and half-precision floats. */
#ifndef UPW_ARROW_NUMBER_H
#define UPW_ARROW_NUMBER_H

#include "base/buffer.h"

float float16_to_float(uint16_t half);
/* Rounds to the nearest, and overflows to infinity. */
uint16_t float16_from_double(double value);

/* Whether the text is that lower-case word, in any case. */
bool is_word(slice text, const char *lower);

/* A number in decimal notation: its digits, read as one integer, times 10^exponent. */
typedef struct numeral {
    bool negative;
    slice digits;        /* With the point, if there is one. */
    size_t significant;  /* How many digits follow the leading zeros. */
    uint64_t low_digits; /* Their value, modulo 2^64. */
    int64_t exponent;
} numeral;
bool scan_numeral(slice text, numeral *out);

/* Digits after an optional sign, and nothing else, as UPW_INT or (above INT64_MAX) UPW_UINT. */
bool parse_integer(slice text, upw_value *out);
/* Decimal notation with an optional exponent, or nan, inf or infinity in any case, correctly
 * rounded. False for anything else, and for a finite number too large for the type. */
bool parse_double(slice text, double *out);
bool parse_float(slice text, float *out);

/* These write at most NUMBER_TEXT_BYTES, a NUL included, and return the size without it. Floats
 * get the fewest digits that parse back: "1.0", "0.1", "1e+21", "NaN", "Infinity", "-Infinity". */
enum { NUMBER_TEXT_BYTES = 32 };
size_t format_int(int64_t value, char *to);
size_t format_uint(uint64_t value, char *to);
size_t format_double(double value, char *to);
size_t format_float(float value, char *to);
size_t format_float16(uint16_t half, char *to);

#endif
