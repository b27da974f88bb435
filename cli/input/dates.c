#include "input/dates.h"

#include <stdio.h>
#include <time.h>

#define MONTHS                                                                                     \
    "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|january|february|march|april|may|june|july|"  \
    "august|september|october|november|december"
#define WEEKDAYS                                                                                   \
    "mon|tue|wed|thu|fri|sat|sun|monday|tuesday|wednesday|thursday|friday|saturday|sunday"

static span take_while(span *text, bool (*belongs)(char)) {
    span run = {text->data, 0};
    while (run.size < text->size && belongs(text->data[run.size])) run.size++;
    *text = span_after(*text, run.size);
    return run;
}

static bool take_any(span *text, const char *characters) {
    if (!text->size || !text->data[0] || !strchr(characters, text->data[0])) return false;
    *text = span_after(*text, 1);
    return true;
}

static bool is_separator(char c) {
    return c == ' ' || c == ',' || c == '.' || c == '/' || c == '-';
}

/* -1 unless it has `least` to `most` digits. */
static int number_in(span digits, size_t least, size_t most) {
    uint64_t value = 0;
    const char *end = digits.data + digits.size;
    if (digits.size < least || digits.size > most) return -1;
    return scan_digits(digits.data, end, &value) == end ? (int)value : -1;
}

static int take_number(span *text, size_t least, size_t most) {
    return number_in(take_while(text, is_digit), least, most);
}

/* Takes the next word and the spaces before it, if it is one of these. */
static int take_word(span *text, const char *words) {
    span rest = span_trim(*text);
    if (span_starts(rest, "\u202f")) rest = span_after(rest, strlen("\u202f"));
    int index = word_index(take_while(&rest, is_letter), words);
    if (index >= 0) *text = rest;
    return index;
}

static int month_named(span word) {
    return is_one_of(word, "sept") ? 9 : word_index(word, MONTHS) % 12 + 1;
}

static int days_in(int year, int month) {
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return days[month - 1] + (month == 2 && year % 4 == 0 && (year % 100 || year % 400 == 0));
}

static span take_part(span *text) {
    span part = take_while(text, is_digit);
    if (part.size == 0) return take_while(text, is_letter);
    if (text->size && is_letter(text->data[0])) take_word(text, "st|nd|rd|th");
    return part;
}

static bool take_date(span *text, convention order, datetime *m) {
    span first = take_part(text), gap = take_while(text, is_separator);
    span second = take_part(text), second_gap = take_while(text, is_separator);
    span third = take_part(text);
    if (!first.size || !second.size || !gap.size || !second_gap.size) return false;
    bool named = is_letter(first.data[0]) || is_letter(second.data[0]);
    if (!named && (!span_equal(gap, second_gap) || gap.size > 1 || !strchr("-/.", gap.data[0])))
        return false;
    span year = third, month = second, day = first;
    if (number_in(first, 4, 4) >= 0) {
        year = first;
        day = third;
    } else if (named ? is_letter(first.data[0]) : order == MONTH_FIRST && gap.data[0] != '.') {
        month = first;
        day = second;
    }
    m->short_year = year.size == 2;
    m->year = m->short_year ? number_in(year, 2, 2) : number_in(year, 4, 4);
    if (m->short_year && m->year >= 0) m->year += m->year < 69 ? 2000 : 1900;
    m->month = named ? month_named(month) : number_in(month, 1, 2);
    m->day = number_in(day, 1, 2);
    return m->year >= 0 && m->month >= 1 && m->month <= 12 && m->day >= 1 &&
           m->day <= days_in(m->year, m->month);
}

static bool take_time(span *text, datetime *m) {
    m->has_time = true;
    m->hour = take_number(text, 1, 2);
    m->minute = take_any(text, ":") ? take_number(text, 2, 2) : -1;
    if (take_any(text, ":")) {
        m->second = take_number(text, 2, 2);
        if (take_any(text, ".,")) m->fraction = take_while(text, is_digit);
    }
    int half = take_word(text, "am|pm");
    if (half >= 0) {
        if (m->hour < 1 || m->hour > 12) return false;
        m->hour = m->hour % 12 + 12 * half;
    }
    return m->hour >= 0 && m->hour < 24 && m->minute >= 0 && m->minute < 60 && m->second >= 0 &&
           m->second < 60 && m->fraction.size <= 9;
}

static bool read_zone(span text, datetime *m) {
    if (take_word(&text, "z|utc|gmt") >= 0) m->zone = span_of("Z");
    text = span_trim(text);
    if (text.size == 0) return true;
    m->zone = text;
    if (!take_any(&text, "+-") || text.size < 2) return false;
    int hours = number_in((span){text.data, 2}, 2, 2);
    text = span_after(text, 2);
    int minutes = take_any(&text, ":") || text.size ? number_in(text, 2, 2) : 0;
    return hours >= 0 && hours < 24 && minutes >= 0 && minutes < 60;
}

bool read_datetime(span text, convention order, datetime *out) {
    *out = (datetime){.fraction = span_of(""), .zone = span_of("")};
    if (text.size < 6 || text.size > 64) return false;
    if (is_letter(text.data[0]) && take_word(&text, WEEKDAYS) >= 0) take_while(&text, is_separator);
    if (!take_date(&text, order, out)) return false;
    if (text.size == 0) return true;
    if (!take_any(&text, "Tt, ")) return false;
    text = span_trim(text);
    return take_time(&text, out) && read_zone(text, out);
}

static void put_time(const datetime *m, const char *before, normal_form *out) {
    out->size += (size_t)snprintf(out->text + out->size, sizeof out->text - out->size,
                                  "%s%02d:%02d:%02d%s%.*s%.*s", before, m->hour, m->minute,
                                  m->second, m->fraction.size ? "." : "", (int)m->fraction.size,
                                  m->fraction.data, (int)m->zone.size, m->zone.data);
}

void normalize_datetime(const datetime *m, normal_form *out) {
    out->doubtful = m->short_year;
    out->size =
        (size_t)snprintf(out->text, sizeof out->text, "%04d-%02d-%02d", m->year, m->month, m->day);
    if (m->has_time) put_time(m, "T", out);
}

bool normalize_time(span text, normal_form *out) {
    datetime m = {.fraction = span_of(""), .zone = span_of("")};
    if (!take_time(&text, &m) || text.size) return false;
    out->size = 0;
    put_time(&m, "", out);
    return true;
}

static bool count_nanos(const numeral *count, epoch_unit unit, __int128 *out) {
    const int64_t second = 1000000000, day = 86400 * second;
    const int64_t per_unit[] = {day, second, 1000000, 1000, 1, day};
    if (count->digits > 19 || count->has_exponent) return false;
    __int128 scaled = (__int128)count->value * per_unit[unit], divisor = 1;
    for (size_t i = 0; i < count->fraction; i++) divisor *= 10;
    *out = (count->negative ? -scaled : scaled) / divisor;
    if (unit != EPOCH_SPREADSHEET) return scaled % divisor == 0;
    /* Day 25,569 is 1970-01-01. Days before March 1900 are off by a leap day that never was, and a
     * fraction of a day only approximates its second. */
    if (*out < (__int128)61 * day) return false;
    *out = (*out + second / 2) / second * second - (__int128)25569 * day;
    return true;
}

bool normalize_count(const numeral *count, epoch_unit unit, normal_form *out) {
    const int second = 1000000000;
    __int128 nanos;
    if (!count_nanos(count, unit, &nanos)) return false;
    int within = (int)((nanos % second + second) % second);
    __int128 whole = (nanos - within) / second;
    time_t seconds = (time_t)whole;
    struct tm civil;
    if (seconds != whole || !gmtime_r(&seconds, &civil) || civil.tm_year > 9999 - 1900)
        return false;
    char fraction[16];
    snprintf(fraction, sizeof fraction, "%09d", within);
    /* Seconds since 1970 name an instant. Days name a date or a time on the column's own clock. */
    bool is_instant = unit != EPOCH_DAYS && unit != EPOCH_SPREADSHEET;
    datetime m = {
        civil.tm_year + 1900, civil.tm_mon + 1, civil.tm_mday,     civil.tm_hour,
        civil.tm_min,         civil.tm_sec,     span_of(fraction), span_of(is_instant ? "Z" : ""),
        .has_time = true};
    normalize_datetime(&m, out);
    return true;
}
