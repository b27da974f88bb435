#include "input/numbers.h"

const char *scan_exponent(const char *at, const char *end, numeral *n) {
    const char *digit = at + 1;
    bool negative = digit < end && *digit == '-';
    if (negative || (digit < end && *digit == '+')) digit++;
    if (digit == end || !is_digit(*digit)) return at;
    for (; digit < end && is_digit(*digit); digit++)
        if (n->exponent < 100000) n->exponent = n->exponent * 10 + (*digit - '0');
    if (negative) n->exponent = -n->exponent;
    n->has_exponent = true;
    return digit;
}

bool is_not_finite(span text) {
    return is_one_of(text, "nan|inf|-inf|+inf|infinity|-infinity|+infinity");
}

static bool take(span *text, const char *prefix) {
    if (!span_starts(*text, prefix)) return false;
    *text = span_after(*text, strlen(prefix));
    return true;
}

static size_t copy_digits(span *text, normal_form *out) {
    size_t count = 0;
    for (; count < text->size && is_digit(text->data[count]); count++)
        out->text[out->size++] = text->data[count];
    *text = span_after(*text, count);
    return count;
}

/* Takes the sign off either end, and says whether it is one that codes have too. */
static bool copy_sign(span *text, normal_form *out) {
    char last = text->data[text->size - 1];
    bool minus = take(text, "-") || take(text, "\u2212");
    bool after = !minus && (last == '-' || (last == ')' && take(text, "(")));
    text->size -= after;
    if (minus || after)
        out->text[out->size++] = '-';
    else
        out->doubtful = take(text, "+");
    return after;
}

/* Groups have three digits, or two before the last in India. */
static bool copy_whole_part(span *text, convention mark, normal_form *out) {
    const char *const separators[] = {
        mark == DECIMAL_POINT ? "," : ".", " ", "\u00a0", "\u202f", "\u2009", "'", "\u2019"};
    bool zero = span_starts(*text, "0");
    size_t first = copy_digits(text, out), kind = 0, groups = 1;
    while (kind < COUNT_OF(separators) && !span_starts(*text, separators[kind])) kind++;
    if (kind == COUNT_OF(separators)) return true;
    if (first == 0 || first > 3 || zero) return false;
    char separator = separators[kind][0];
    for (size_t last = 0; take(text, separators[kind]); groups++) {
        size_t digits = copy_digits(text, out);
        bool indian =
            digits == 2 && separator == ',' && first < 3 && last < 3 && span_starts(*text, ",");
        if (digits != 3 && !indian) return false;
        last = digits;
    }
    out->doubtful |= text->size == 0 && (separator == ' ' || (separator == '.' && groups == 4));
    return true;
}

bool normalize_number(span text, convention mark, normal_form *out) {
    out->size = 0;
    out->doubtful = false;
    if (text.size == 0 || text.size >= sizeof out->text) return false;
    bool trailing_sign = copy_sign(&text, out);
    if (!copy_whole_part(&text, mark, out)) return false;
    if (take(&text, mark == DECIMAL_POINT ? "." : ",")) {
        out->text[out->size++] = '.';
        copy_digits(&text, out);
        out->doubtful = false;
    } else {
        out->doubtful |= trailing_sign;
    }
    if (text.size && lower(text.data[0]) != 'e') return false;
    memcpy(out->text + out->size, text.data, text.size);
    out->size += text.size;
    out->text[out->size] = '\0';
    numeral n;
    return is_numeral(normal_text(out), &n);
}
