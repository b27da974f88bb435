/* Floats of everyday size are converted exactly in 128-bit integers, using 10^k = 5^k * 2^k. The
 * rest go through the C library, in a notation without a decimal point, which no locale changes. */
#include "arrow/number.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef unsigned __int128 uint128;

enum {
    MAX_FIVES = 27,        /* 5^27 is the last power that fits in 64 bits. */
    DECIDING_DIGITS = 780, /* No rounding of a double depends on more. */
};

typedef enum { HALF, SINGLE, DOUBLE } precision;

float float16_to_float(uint16_t half) {
    uint32_t exponent = half >> 10 & 31, fraction = half & 1023;
    if (exponent == 0) return (half >> 15 ? -0x1p-24f : 0x1p-24f) * (float)fraction;
    uint32_t bits = (uint32_t)(half >> 15) << 31 | (exponent == 31 ? 255 : exponent + 112) << 23 |
                    fraction << 13;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

uint16_t float16_from_double(double value) {
    uint64_t bits = load_u64(&value);
    uint16_t sign = (uint16_t)(bits >> 48 & 0x8000);
    int exponent = (int)(bits >> 52 & 2047) - 1023;
    if (isnan(value)) return sign | 0x7e00;
    if (exponent > 15) return sign | 0x7c00;
    if (exponent < -25) return sign;
    uint64_t significand = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1) << 52;
    int dropped = 42 + MAX(-14 - exponent, 0);
    uint64_t odd = significand >> dropped & 1;
    uint64_t rounded = (significand + (UINT64_C(1) << (dropped - 1)) - 1 + odd) >> dropped;
    /* The leading one adds 1 to the exponent, and so does a carry out of the fraction. */
    return (uint16_t)(sign | (((uint64_t)MAX(exponent + 14, 0) << 10) + rounded));
}

static inline uint64_t power_of_five(int exponent) {
    uint64_t power = 1;
    for (uint64_t base = 5; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

static inline bool is_digit(uint8_t c) {
    return (unsigned)(c - '0') < 10;
}

/* Takes a sign off the text, and says whether it was a minus. */
static inline bool take_sign(slice *text) {
    if (text->size == 0 || (text->data[0] != '-' && text->data[0] != '+')) return false;
    text->size--;
    return *text->data++ == '-';
}

bool parse_integer(slice text, upw_value *out) {
    bool negative = take_sign(&text);
    uint64_t magnitude = 0;
    for (size_t i = 0; i < text.size; i++)
        if (!is_digit(text.data[i]) || __builtin_mul_overflow(magnitude, 10, &magnitude) ||
            __builtin_add_overflow(magnitude, text.data[i] - '0', &magnitude))
            return false;
    if (text.size == 0 || (negative && magnitude > UINT64_C(1) << 63)) return false;
    out->kind = !negative && magnitude > INT64_MAX ? UPW_UINT : UPW_INT;
    out->as.uinteger = negative ? -magnitude : magnitude;
    return true;
}

static bool scan_exponent(slice text, int64_t *out) {
    bool negative = take_sign(&text);
    int64_t magnitude = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!is_digit(text.data[i])) return false;
        if (magnitude < INT64_C(1) << 50) magnitude = magnitude * 10 + (text.data[i] - '0');
    }
    *out = negative ? -magnitude : magnitude;
    return text.size > 0;
}

bool scan_numeral(slice text, numeral *out) {
    numeral n = {.negative = take_sign(&text)};
    size_t at = 0, point = SIZE_MAX;
    for (; at < text.size; at++) {
        uint8_t c = text.data[at];
        if (LIKELY(is_digit(c))) {
            n.low_digits = n.low_digits * 10 + (uint64_t)(c - '0');
            n.significant += n.significant || c != '0';
        } else if (c == '.' && point == SIZE_MAX) {
            point = at;
        } else {
            break;
        }
    }
    if (at == (size_t)(point != SIZE_MAX)) return false;
    if (at < text.size &&
        ((text.data[at] | 0x20) != 'e' ||
         !scan_exponent(slice_of(text.data + at + 1, text.size - at - 1), &n.exponent)))
        return false;
    if (point != SIZE_MAX) n.exponent -= (int64_t)(at - point - 1);
    n.digits = slice_of(text.data, at);
    *out = n;
    return true;
}

static double convert_by_library(const numeral *n, precision p) {
    char text[DECIDING_DIGITS + NUMBER_TEXT_BYTES + 2];
    size_t size = 0;
    int64_t exponent = n->exponent;
    bool inexact = false;
    for (size_t i = 0; i < n->digits.size; i++) {
        char c = (char)n->digits.data[i];
        if (c == '.' || (c == '0' && size == 0)) continue;
        if (size < DECIDING_DIGITS) {
            text[size++] = c;
        } else {
            inexact |= c != '0';
            exponent++;
        }
    }
    text[size++] = inexact ? '1' : '0';
    text[size++] = 'e';
    format_int(exponent - 1, text + size);
    return p == SINGLE ? strtof(text, NULL) : strtod(text, NULL);
}

static inline double power_of_two(int exponent) {
    double power;
    store_u64(&power, (uint64_t)(exponent + 1023) << 52);
    return power;
}

/* The magnitude, rounded once. */
static double convert(const numeral *n, precision p) {
    if (n->significant == 0) return 0;
    if (n->significant > 19 || n->exponent < -MAX_FIVES || n->exponent > MAX_FIVES)
        return convert_by_library(n, p);
    int exponent = (int)n->exponent;
    uint64_t fives = power_of_five(abs(exponent));
    if (exponent >= 0) {
        uint128 product = (uint128)n->low_digits * fives;
        return (p == SINGLE ? (float)product : (double)product) * power_of_two(exponent);
    }
    if (p != SINGLE && (n->low_digits | fives) >> 53 == 0)
        return (double)n->low_digits / (double)fives * power_of_two(exponent);
    /* A quotient of 62 bits or more, whose last bit says whether anything remained. */
    int up = __builtin_clzll(n->low_digits), down = __builtin_clzll(fives);
    uint128 dividend = (uint128)(n->low_digits << up) << 62;
    int64_t quotient = (int64_t)(dividend / (fives << down));
    quotient |= (uint128)quotient * (fives << down) != dividend;
    return (p == SINGLE ? (float)quotient : (double)quotient) *
           power_of_two(exponent + down - up - 62);
}

bool is_word(slice text, const char *lower) {
    if (text.size != strlen(lower)) return false;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];
        if ((c >= 'A' && c <= 'Z' ? c | 0x20 : c) != (uint8_t)lower[i]) return false;
    }
    return true;
}

static bool parse_real(slice text, precision p, double *out) {
    numeral n;
    if (LIKELY(scan_numeral(text, &n))) {
        double magnitude = convert(&n, p);
        *out = n.negative ? -magnitude : magnitude;
        return magnitude < (p == SINGLE ? 0x1p128 : INFINITY);
    }
    double infinity = take_sign(&text) ? -INFINITY : INFINITY;
    *out = is_word(text, "nan") ? NAN : infinity;
    return isnan(*out) || is_word(text, "inf") || is_word(text, "infinity");
}

bool parse_double(slice text, double *out) {
    return parse_real(text, DOUBLE, out);
}

bool parse_float(slice text, float *out) {
    double value;
    if (!parse_real(text, SINGLE, &value)) return false;
    *out = (float)value;
    return true;
}

size_t format_uint(uint64_t value, char *to) {
    char digits[20];
    size_t first = sizeof digits;
    do digits[--first] = (char)('0' + value % 10);
    while (value /= 10);
    size_t size = sizeof digits - first;
    memcpy(to, digits + first, size);
    to[size] = '\0';
    return size;
}

size_t format_int(int64_t value, char *to) {
    if (value >= 0) return format_uint((uint64_t)value, to);
    *to = '-';
    return 1 + format_uint(-(uint64_t)value, to + 1);
}

/* digits * 10^exponent. */
typedef struct scaled {
    uint64_t digits;
    int exponent;
} scaled;

/* Scales the interval of numbers that round to `value` until it spans whole numbers of 17 digits,
 * then drops digits while one still lies inside. False if that needs more than 128 bits. */
static bool shortest_exactly(double value, precision p, scaled *out) {
    static const int significand_bits[] = {11, 24, 53}, min_exponent[] = {-24, -149, -1074};
    uint64_t bits = load_u64(&value);
    int top = (int)(bits >> 52) - 1023;
    int tens = 16 - (top * 78913 >> 18); /* The factor is log10(2). */
    if (tens < 0 || tens > (p == DOUBLE ? 31 : 43)) return false;
    int exponent = MAX(top + 1 - significand_bits[p], min_exponent[p]);
    uint64_t significand = (bits << 12 >> 12 | UINT64_C(1) << 52) >> (52 - (top - exponent));
    bool nearer_below = bits << 12 == 0 && exponent > min_exponent[p];
    bool open = significand & 1; /* A tie goes to the even neighbour. */

    uint128 quarter = (uint128)power_of_five(tens / 2) * power_of_five(tens - tens / 2);
    int shift = 2 - exponent - tens;
    if (shift < 1) {
        quarter <<= 1 - shift;
        shift = 1;
    }
    ASSERT(shift < 128);
    uint128 middle = quarter * 4 * significand, one = (uint128)1 << shift;
    uint64_t low = (uint64_t)((middle - quarter * (nearer_below ? 1 : 2) + one - !open) >> shift);
    uint64_t high = (uint64_t)((middle + quarter * 2 - open) >> shift);
    uint64_t unit = 1;
    for (; (low + 9) / 10 <= high / 10; unit *= 10, tens--) {
        low = (low + 9) / 10;
        high /= 10;
    }
    uint64_t halves = (uint64_t)(middle >> (shift - 1));
    uint64_t digits = halves / (2 * unit), rest = halves % (2 * unit);
    digits += rest > unit || (rest == unit && ((middle & (one / 2 - 1)) || digits & 1));
    *out = (scaled){MIN(MAX(digits, low), high), -tens};
    return true;
}

static bool reads_back(scaled s, double value, precision p) {
    char text[2 * NUMBER_TEXT_BYTES];
    snprintf(text, sizeof text, "%llue%d", (unsigned long long)s.digits, s.exponent);
    return (p == SINGLE ? strtof(text, NULL) : strtod(text, NULL)) == value;
}

static scaled shortest_by_trial(double value, precision p) {
    /* Up to 15 digits (6 for a float) survive the trip, unless the value is subnormal. */
    bool normal = p == SINGLE ? isnormal((float)value) : isnormal(value);
    for (int count = !normal ? 1 : p == SINGLE ? 6 : 15;; count++) {
        char text[2 * NUMBER_TEXT_BYTES];
        snprintf(text, sizeof text, "%.*e", count - 1, value);
        const char *mark = strrchr(text, 'e');
        scaled s = {0, (int)strtol(mark + 1, NULL, 10) - (count - 1)};
        for (const char *c = text; c < mark; c++)
            if (is_digit((uint8_t)*c)) s.digits = s.digits * 10 + (uint64_t)(*c - '0');
        if (count == 17 || reads_back(s, value, p)) return s;
        s.digits++; /* At a power of two the interval reaches further up than down. */
        if (reads_back(s, value, p)) return s;
    }
}

static char *put(char *to, const char *text, int size) {
    memcpy(to, text, (size_t)size);
    return to + size;
}

static char *put_scaled(char *to, scaled s) {
    static const char zeros[] = "000000000000000000000";
    for (; s.digits && s.digits % 10 == 0; s.exponent++) s.digits /= 10;
    char digits[NUMBER_TEXT_BYTES];
    int count = (int)format_uint(s.digits, digits), whole = count + s.exponent;
    if (whole > 21 || whole < -5) {
        *to++ = digits[0];
        if (count > 1) to = put(put(to, ".", 1), digits + 1, count - 1);
        to = put(to, "e+", whole > 0 ? 2 : 1);
        return to + format_int(whole - 1, to);
    }
    if (whole <= 0) return put(put(put(to, "0.", 2), zeros, -whole), digits, count);
    if (whole >= count) return put(put(put(to, digits, count), zeros, whole - count), ".0", 2);
    return put(put(put(to, digits, whole), ".", 1), digits + whole, count - whole);
}

static size_t format_real(double value, precision p, char *to) {
    char *end = to;
    if (signbit(value) && !isnan(value)) *end++ = '-';
    value = fabs(value);
    if (isfinite(value)) {
        scaled s = {0};
        if (value != 0 && !shortest_exactly(value, p, &s)) s = shortest_by_trial(value, p);
        end = put_scaled(end, s);
    } else {
        end = isnan(value) ? put(end, "NaN", 3) : put(end, "Infinity", 8);
    }
    *end = '\0';
    return (size_t)(end - to);
}

size_t format_double(double value, char *to) {
    return format_real(value, DOUBLE, to);
}

size_t format_float(float value, char *to) {
    return format_real(value, SINGLE, to);
}

size_t format_float16(uint16_t half, char *to) {
    return format_real(float16_to_float(half), HALF, to);
}
