#include "arrow/decimal.h"

#include "arrow/number.h"

typedef unsigned __int128 uint128;

enum { WORDS = 4, WORD_DIGITS = 19 };

static bool is_negative(decimal d) {
    return d.words[WORDS - 1] >> 63;
}

static bool is_zero(decimal d) {
    return !(d.words[0] | d.words[1] | d.words[2] | d.words[3]);
}

static decimal negated_if(bool negate, decimal d) {
    bool carry = true;
    for (size_t i = 0; negate && i < WORDS; i++) {
        d.words[i] = ~d.words[i] + carry;
        carry = carry && d.words[i] == 0;
    }
    return d;
}

/* On an unsigned magnitude. False if the result needs the sign bit, or more. */
static bool multiply_add(decimal *d, uint64_t factor, uint64_t carry) {
    for (size_t i = 0; i < WORDS; i++) {
        uint128 product = (uint128)d->words[i] * factor + carry;
        d->words[i] = (uint64_t)product;
        carry = (uint64_t)(product >> 64);
    }
    return carry == 0 && !is_negative(*d);
}

/* On an unsigned magnitude. Returns the remainder. */
static uint64_t divide(decimal *d, uint64_t divisor) {
    uint64_t remainder = 0;
    for (size_t i = WORDS; i-- > 0;) {
        uint128 part = (uint128)remainder << 64 | d->words[i];
        if (part == 0) continue;
        d->words[i] = (uint64_t)(part / divisor);
        remainder = (uint64_t)(part - (uint128)d->words[i] * divisor);
    }
    return remainder;
}

static uint64_t power_of_ten(int64_t digits) {
    uint64_t power = 1;
    while (digits-- > 0) power *= 10;
    return power;
}

decimal decimal_load(const void *from, size_t width) {
    decimal d;
    memset(&d, ((const uint8_t *)from)[width - 1] >> 7 ? 0xff : 0, sizeof d);
    memcpy(&d, from, width);
    return d;
}

int decimal_compare(decimal a, decimal b) {
    if (is_negative(a) != is_negative(b)) return is_negative(a) ? -1 : 1;
    for (size_t i = WORDS; i-- > 0;)
        if (a.words[i] != b.words[i]) return a.words[i] < b.words[i] ? -1 : 1;
    return 0;
}

bool decimal_fits(decimal d, int32_t precision) {
    d = negated_if(is_negative(d), d);
    for (; precision > 0 && !is_zero(d); precision -= WORD_DIGITS)
        divide(&d, power_of_ten(MIN(precision, WORD_DIGITS)));
    return is_zero(d);
}

bool decimal_rescale(decimal *d, int32_t digits) {
    if (is_zero(*d)) return true;
    decimal magnitude = negated_if(is_negative(*d), *d);
    for (int64_t up = digits; up > 0; up -= WORD_DIGITS)
        if (!multiply_add(&magnitude, power_of_ten(MIN(up, WORD_DIGITS)), 0)) return false;
    for (int64_t down = -(int64_t)digits; down > 0; down -= WORD_DIGITS)
        if (divide(&magnitude, power_of_ten(MIN(down, WORD_DIGITS)))) return false;
    if (!decimal_fits(magnitude, DECIMAL256_DIGITS)) return false;
    *d = negated_if(is_negative(*d), magnitude);
    return true;
}

double decimal_to_double(decimal d, int32_t scale) {
    char text[DECIMAL_TEXT_BYTES];
    size_t size = decimal_format(d, 0, text);
    text[size++] = 'e';
    size += format_int(-(int64_t)scale, text + size);
    double value;
    parse_double(slice_of(text, size), &value);
    return value;
}

bool decimal_parse(slice text, int32_t scale, decimal *out) {
    numeral n;
    if (!scan_numeral(text, &n)) return false;
    *out = (decimal){0};
    if (n.significant == 0) return true;
    int64_t digits = n.exponent + scale;
    size_t end = n.digits.size; /* Zeros at the end need no room. */
    for (; n.digits.data[end - 1] <= '0'; end--) digits += n.digits.data[end - 1] == '0';
    for (size_t i = 0; i < end; i++)
        if (n.digits.data[i] != '.' && !multiply_add(out, 10, n.digits.data[i] - '0')) return false;
    *out = negated_if(n.negative, *out);
    return digits >= 0 && digits <= DECIMAL256_DIGITS && decimal_rescale(out, (int32_t)digits);
}

size_t decimal_format(decimal d, int32_t scale, char *to) {
    ASSERT(scale >= -DECIMAL_MAX_SCALE && scale <= DECIMAL_MAX_SCALE);
    char digits[DECIMAL_MAX_SCALE + 1]; /* The lowest first. */
    memset(digits, '0', sizeof digits);
    size_t size = 0, count = 0, fraction = (size_t)MAX(scale, 0);
    size_t zeros = is_zero(d) ? 0 : (size_t)MAX(-scale, 0);
    if (is_negative(d)) to[size++] = '-';
    d = negated_if(is_negative(d), d);
    for (size_t first = 0; !is_zero(d); first += WORD_DIGITS) {
        count = first;
        for (uint64_t word = divide(&d, power_of_ten(WORD_DIGITS)); word; word /= 10)
            digits[count++] = (char)('0' + word % 10);
    }
    for (count = MAX(count, fraction + 1); count > 0; count--) {
        if (count == fraction) to[size++] = '.';
        to[size++] = digits[count - 1];
    }
    memset(to + size, '0', zeros);
    to[size + zeros] = '\0';
    return size + zeros;
}
