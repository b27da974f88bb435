/* The unscaled integers of decimal128 and decimal256 values. */
#ifndef UPW_ARROW_DECIMAL_H
#define UPW_ARROW_DECIMAL_H

#include "base/buffer.h"

enum {
    DECIMAL128_DIGITS = 38,
    DECIMAL256_DIGITS = 76,
    DECIMAL_MAX_SCALE = 127, /* In either direction. */
    DECIMAL_TEXT_BYTES = 224
};

/* 256 bits of two's complement, lowest word first: its first 16 or 32 bytes are what is stored. */
typedef struct decimal {
    uint64_t words[4];
} decimal;

/* From a signed little-endian integer of 1 to 32 bytes. */
decimal decimal_load(const void *from, size_t width);
int decimal_compare(decimal a, decimal b);
/* Whether it has at most that many digits. */
bool decimal_fits(decimal d, int32_t precision);
/* Multiplies by 10^digits. False if that leaves a fraction or passes 76 digits. */
bool decimal_rescale(decimal *d, int32_t digits);
/* The nearest double to d / 10^scale. */
double decimal_to_double(decimal d, int32_t scale);

/* Decimal notation with an optional exponent, times 10^scale. False if it is malformed, if digits
 * other than zeros would be lost, or if it passes 76 digits. */
bool decimal_parse(slice text, int32_t scale, decimal *out);
/* Writes at most DECIMAL_TEXT_BYTES, a NUL included, and returns the size without it. */
size_t decimal_format(decimal d, int32_t scale, char *to);

#endif
