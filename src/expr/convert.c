#include "expr/convert.h"

#include "expr/bind.h"

static bool is_space(uint8_t c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static bool is_letter(uint8_t c) {
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

int quoted_size(slice text) {
    size_t size = MIN(text.size, 60);
    while (size && size < text.size && (text.data[size] & 0xc0) == 0x80) size--;
    return (int)size;
}

slice text_without_spaces(slice text) {
    for (; text.size && is_space(text.data[0]); text.size--) text.data++;
    while (text.size && is_space(text.data[text.size - 1])) text.size--;
    return text;
}

bool text_is_word(slice text, const char *word) {
    if (text.size != strlen(word)) return false;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];
        if ((is_letter(c) ? c | 0x20 : c) != (uint8_t)word[i]) return false;
    }
    return true;
}

bool text_to_bool(slice text, bool *out) {
    static const char *const words[] = {"false", "true", "f", "t", "no", "yes", "n", "y", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        *out = i % 2;
        if (text_is_word(text, words[i])) return true;
    }
    return false;
}

bool text_to_exact(slice text, int128 *digits, int32_t *scale) {
    decimal d;
    if (!decimal_parse(text, DECIMAL128_DIGITS, &d)) return false;
    /* Whether the digits survive is monotonic in the scale. */
    int32_t low = 0, high = DECIMAL128_DIGITS;
    while (low < high) {
        int32_t middle = (low + high) / 2;
        decimal shorter = d;
        if (decimal_rescale(&shorter, middle - high)) {
            d = shorter;
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    *scale = high;
    memcpy(digits, d.words, sizeof *digits);
    return decimal_fits(d, DECIMAL128_DIGITS);
}

static int hex_digit(uint8_t c) {
    if (c >= '0' && c <= '9') return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

bool text_to_bytes(slice text, uint8_t *to) {
    for (size_t i = 0; i + 1 < text.size; i += 2) {
        int high = hex_digit(text.data[i]), low = hex_digit(text.data[i + 1]);
        if (high < 0 || low < 0) return false;
        to[i / 2] = (uint8_t)(high << 4 | low);
    }
    return text.size % 2 == 0;
}

bool text_to_time(datum_kind kind, slice text, written_time *out) {
    return temporal_read(temporal_type(kind, UNIT_NANO)->type, text, out) && !out->rounded;
}

const time_part *time_part_named(slice name) {
    static const time_part parts[] = {
        {"year", 12, 0},
        {"quarter", 3, 0},
        {"month", 1, 0},
        {"week", 0, 7 * NS_PER_DAY},
        {"day", 0, NS_PER_DAY},
        {"hour", 0, 3600 * NS_PER_SECOND},
        {"minute", 0, 60 * NS_PER_SECOND},
        {"second", 0, NS_PER_SECOND},
        {"millisecond", 0, NS_PER_MS},
        {"microsecond", 0, 1000},
        {"nanosecond", 0, 1},
    };
    if (name.size && (name.data[name.size - 1] | 0x20) == 's') name.size--;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (text_is_word(name, parts[i].name)) return &parts[i];
    return NULL;
}

/* Takes the leading letters, or the leading run of anything else but spaces. */
static slice take_run(slice *text, bool letters) {
    size_t size = 0;
    while (size < text->size && !is_space(text->data[size]) &&
           is_letter(text->data[size]) == letters)
        size++;
    slice run = slice_of(text->data, size);
    *text = text_without_spaces(slice_of(text->data + size, text->size - size));
    return run;
}

/* Adds amount * each, if that is whole and the total stays within `most`. */
static bool add_amount(slice amount, int64_t each, int128 most, int128 *total) {
    int128 digits;
    int32_t scale;
    if (!text_to_exact(amount, &digits, &scale) || __builtin_mul_overflow(digits, each, &digits))
        return false;
    int128 divisor = exact_power(scale);
    if (digits % divisor || __builtin_add_overflow(*total, digits / divisor, total)) return false;
    return *total >= -most && *total <= most;
}

/* The whole days in so many nanoseconds, or 0 if there are too many to matter to a calendar. */
static int32_t days_in(int128 nanoseconds) {
    int128 days = nanoseconds / NS_PER_DAY;
    return days > -INT32_MAX && days < INT32_MAX ? (int32_t)days : 0;
}

static bool iso_to_interval(slice text, interval *out) {
    written_time whole, days;
    if (!text_to_time(KIND_DURATION, text, &whole)) return false;
    size_t size = 0;
    while (size < text.size && (text.data[size] | 0x20) != 't') size++;
    bool has_days = text_to_time(KIND_DURATION, slice_of(text.data, size), &days);
    *out = (interval){0, has_days ? days_in(days.nanoseconds) : 0, whole.nanoseconds};
    return true;
}

bool text_to_interval(slice text, interval *out) {
    if (iso_to_interval(text, out)) return true;
    const int128 most = (int128)INT64_MAX * NS_PER_MS;
    int128 months = 0, in_days = 0, in_smaller_units = 0;
    written_time clock;
    do {
        slice amount = take_run(&text, false), unit = take_run(&text, true);
        const time_part *part = time_part_named(unit);
        if (part) {
            if (!add_amount(amount, part->months, INT32_MAX, &months) ||
                !add_amount(amount, part->nanoseconds, most,
                            part->nanoseconds >= NS_PER_DAY ? &in_days : &in_smaller_units))
                return false;
        } else if (!unit.size && !text.size && text_to_time(KIND_TIME, amount, &clock)) {
            in_smaller_units += clock.nanoseconds;
        } else {
            return false;
        }
    } while (text.size);
    *out = (interval){(int32_t)months, days_in(in_days), in_days + in_smaller_units};
    return true;
}
