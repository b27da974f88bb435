/* JSONB as text. It is spelt as Lance spells it, since filters compare that text. */
#include <math.h>

#include "arrow/jsonb.h"
#include "arrow/number.h"
#include "arrow/utf8.h"
#include "base/interrupt.h"

/* A double whose first digit stands for a power of ten outside these gets an exponent. */
enum { MIN_PLAIN_POWER = -5, GREATEST_PLAIN_POWER = 15 };
enum { BYTES_BETWEEN_CHECKS = 1 << 17 };

static upw_status put(bytes *to, const char *text, upw_error *err) {
    return bytes_append(to, text, strlen(text), err);
}

/* The fewest digits that give the double back, which for 0 are none, and the power of ten of the
 * first. */
static size_t shortest_digits(double magnitude, char digits[NUMBER_TEXT_BYTES], int *power) {
    char text[NUMBER_TEXT_BYTES];
    numeral n;
    bool scanned = scan_numeral(slice_of(text, format_double(magnitude, text)), &n);
    ASSERT(scanned);
    size_t count = 0;
    for (const uint8_t *c = n.digits.data; c < END_OF(n.digits.data, n.digits.size); c++)
        if (*c != '.' && (count || *c != '0')) digits[count++] = (char)*c;
    *power = count ? (int)n.exponent + (int)count - 1 : 0;
    while (count && digits[count - 1] == '0') count--;
    return count;
}

/* Returns the end. */
static char *spell_double(double value, char *to) {
    char digits[NUMBER_TEXT_BYTES];
    int power, count = (int)shortest_digits(fabs(value), digits, &power);
    bool plain = power >= MIN_PLAIN_POWER && power <= GREATEST_PLAIN_POWER;
    /* Places count from the first digit; those outside the digits hold zeros. */
    int units = plain ? power : 0, last = plain ? MAX(count - 1, units + 1) : count - 1;
    if (signbit(value)) *to++ = '-';
    for (int place = MIN(units, 0); place <= last; place++) {
        *to++ = (char)(place >= 0 && place < count ? digits[place] : '0');
        if (place == units && place < last) *to++ = '.';
    }
    if (plain) return to;
    to = stpcpy(to, power < 0 ? "e" : "e+");
    return to + format_int(power, to);
}

upw_status jsonb_print_number(const jsonb_number *n, bytes *to, upw_error *err) {
    if (!isfinite(n->real))
        return put(to, isnan(n->real) ? "NaN" : n->real < 0 ? "-inf" : "inf", err);
    TRY(bytes_reserve(to, DECIMAL_TEXT_BYTES, err));
    char *at = (char *)to->data + to->size;
    if (n->form == NUMBER_IS_DECIMAL)
        to->size += decimal_format(n->digits, n->scale, at);
    else if (n->form == NUMBER_IS_DOUBLE)
        to->size += (size_t)(spell_double(n->real, at) - at);
    else if (n->integer < 0)
        to->size += format_int((int64_t)n->integer, at);
    else
        to->size += format_uint((uint64_t)n->integer, at);
    return UPW_OK;
}

static upw_status print_escape(uint8_t c, bytes *to, upw_error *err) {
    static const char meant[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *found = memchr(meant, c, sizeof meant - 1);
    if (!found) return bytes_format(to, err, "\\u%04x", c);
    return bytes_append(to, (char[]){'\\', letters[found - meant]}, 2, err);
}

static upw_status print_string(slice text, bytes *to, upw_error *err) {
    if (!utf8_is_valid(text)) return FAIL(err, UPW_CORRUPT, "a string in the JSONB is not UTF-8");
    TRY(put(to, "\"", err));
    size_t printed = 0;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];
        if (LIKELY(c >= ' ' && c != '"' && c != '\\')) continue;
        TRY(bytes_append(to, text.data + printed, i - printed, err));
        TRY(print_escape(c, to, err));
        printed = i + 1;
    }
    TRY(bytes_append(to, text.data + printed, text.size - printed, err));
    return put(to, "\"", err);
}

/* Kept apart, so that its room on the stack is not taken at each level of nesting. */
__attribute__((noinline)) static upw_status print_scalar(jsonb_value v, bytes *to, upw_error *err) {
    jsonb_number n;
    switch (v.kind) {
    case JSONB_STRING: return print_string(v.payload, to, err);
    case JSONB_FALSE: return put(to, "false", err);
    case JSONB_TRUE: return put(to, "true", err);
    case JSONB_NUMBER:
        TRY(jsonb_read_number(v, &n, err));
        return isfinite(n.real) ? jsonb_print_number(&n, to, err) : put(to, "null", err);
    default: return put(to, "null", err);
    }
}

static upw_status print_value(jsonb_value v, unsigned depth, bytes *to, upw_error *err) {
    if (!jsonb_is_container(v)) return print_scalar(v, to, err);
    if (depth == UPW_MAX_JSON_NESTING)
        return FAIL(err, UPW_LIMIT, "JSON nests at most %d deep", UPW_MAX_JSON_NESTING);
    bool is_object = v.kind == JSONB_OBJECT;
    jsonb_cursor c;
    TRY(jsonb_enter(v, &c, err));
    TRY(put(to, is_object ? "{" : "[", err));
    while (c.left) {
        slice key;
        jsonb_value item;
        TRY(jsonb_next(&c, &key, &item, err));
        if (is_object) {
            TRY(print_string(key, to, err));
            TRY(put(to, ":", err));
        }
        size_t blocks = to->size / BYTES_BETWEEN_CHECKS;
        TRY(print_value(item, depth + 1, to, err));
        if (c.left) TRY(put(to, ",", err));
        if (to->size / BYTES_BETWEEN_CHECKS != blocks) TRY(interrupt_check(err));
    }
    return put(to, is_object ? "}" : "]", err);
}

upw_status jsonb_print(jsonb_value v, bytes *to, upw_error *err) {
    return print_value(v, 0, to, err);
}

upw_status jsonb_text_of_stored(jsonb_coder *c, slice stored, slice *text, upw_error *err) {
    jsonb_value whole;
    TRY(jsonb_of_stored(c, stored, &stored, err));
    TRY(jsonb_open(stored, &whole, err));
    c->text.size = 0;
    TRY(jsonb_print(whole, &c->text, err));
    *text = bytes_slice(&c->text);
    return UPW_OK;
}
