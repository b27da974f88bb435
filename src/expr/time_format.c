#include "expr/time_format.h"

#include <locale.h>
#include <stdio.h>
#include <time.h>

#include "expr/convert.h"

/* Ordinary text, or "%", then any modifiers, then a letter. */
typedef struct format_piece {
    slice text, modifiers;
    uint8_t letter; /* 0 in ordinary text, and '!' if the format ends too soon. */
} format_piece;

static bool is_modifier(uint8_t c) {
    return c && strchr("-_0.:369", c);
}

static format_piece take_piece(slice *format) {
    format_piece piece = {0};
    size_t size = 1;
    if (format->data[0] != '%') {
        while (size < format->size && format->data[size] != '%') size++;
    } else {
        while (size < MIN(format->size, 3) && is_modifier(format->data[size])) size++;
        piece.modifiers = part_of(*format, 1, size);
        piece.letter = size < format->size && format->data[size++] ? format->data[size - 1] : '!';
    }
    piece.text = part_of(*format, 0, size);
    *format = part_of(*format, size, format->size);
    return piece;
}

static bool has_modifier(const format_piece *piece, char modifier) {
    return memchr(piece->modifiers.data, modifier, piece->modifiers.size) != NULL;
}

/* The digits that %3f, %.6f and the like ask for, or 0. */
static int fraction_digits(const format_piece *piece) {
    return has_modifier(piece, '3')   ? 3
           : has_modifier(piece, '6') ? 6
                                      : 9 * has_modifier(piece, '9');
}

/* ---- Writing ---- */

typedef struct clock_reading {
    struct tm fields;
    int64_t nanoseconds; /* Within the second. */
    const written_time *time;
} clock_reading;

static size_t format_fraction(const format_piece *piece, int64_t nanoseconds, char *to) {
    int digits = fraction_digits(piece);
    bool pointed = has_modifier(piece, '.');
    if (!digits && pointed && !nanoseconds) return 0;
    if (!digits) digits = !pointed || nanoseconds % 1000 ? 9 : nanoseconds % NS_PER_MS ? 6 : 3;
    return (size_t)sprintf(to, "%s%09d", pointed ? "." : "", (int)nanoseconds) - 9 + (size_t)digits;
}

static size_t format_offset(int32_t offset, bool with_colon, char *to) {
    size_t size = temporal_format_offset(offset - offset % 60, to);
    if (!with_colon) memmove(to + strlen("+00"), to + strlen("+00:"), 2);
    return size - !with_colon;
}

static upw_status write_specifier(text_writer *w, const format_piece *piece, const clock_reading *r,
                                  locale_t locale) {
    char text[TEMPORAL_TEXT_BYTES], specifier[8];
    size_t size;
    int128 instant = r->time->nanoseconds - r->time->offset * NS_PER_SECOND;
    switch (piece->letter) {
    case '+': return time_write(w, slice_of_text("%Y-%m-%dT%T%.f%:z"), r->time);
    case 'v': return time_write(w, slice_of_text("%e-%b-%Y"), r->time);
    case 'f': size = format_fraction(piece, r->nanoseconds, text); break;
    case 'q': size = format_int(r->fields.tm_mon / 3 + 1, text); break;
    case 's': size = format_int((int64_t)wide_floor_divide(instant, NS_PER_SECOND), text); break;
    case 'Z':
    case 'z':
        size =
            format_offset(r->time->offset, piece->letter == 'Z' || has_modifier(piece, ':'), text);
        break;
    default:
        if (!strchr("aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyY%", piece->letter) ||
            piece->modifiers.size > 1 ||
            (piece->modifiers.size && !strchr("-_0", piece->modifiers.data[0])))
            return FAIL(w->call->err, UPW_INVALID, "a time's format has no specifier '%.*s'",
                        (int)piece->text.size - (piece->letter >> 7),
                        (const char *)piece->text.data);
        snprintf(specifier, sizeof specifier, "%.*s", (int)piece->text.size, piece->text.data);
        size = strftime_l(text, sizeof text, strcmp(specifier, "%Y") ? specifier : "%04Y",
                          &r->fields, locale);
    }
    return text_write(w, slice_of(text, size));
}

upw_status time_write(text_writer *w, slice format, const written_time *time) {
    int64_t days = (int64_t)wide_floor_divide(time->nanoseconds, NS_PER_DAY);
    int64_t within = (int64_t)(time->nanoseconds - (int128)days * NS_PER_DAY);
    int seconds = (int)(within / NS_PER_SECOND);
    civil_date date = civil_from_days(days);
    if (date.year < INT32_MIN / 2 || date.year > INT32_MAX / 2)
        return FAIL(w->call->err, UPW_INVALID, "the year is too far away to format");
    clock_reading r = {{.tm_year = (int)date.year - 1900,
                        .tm_mon = date.month - 1,
                        .tm_mday = date.day,
                        .tm_yday = (int)(days - days_from_civil((civil_date){date.year, 1, 1})),
                        .tm_wday = (int)((days % 7 + 11) % 7),
                        .tm_hour = seconds / 3600,
                        .tm_min = seconds / 60 % 60,
                        .tm_sec = seconds % 60},
                       within % NS_PER_SECOND,
                       time};
    locale_t locale = newlocale(LC_ALL_MASK, "C", NULL);
    if (!locale) return FAIL_MEMORY(w->call->err);
    upw_status rc = text_write(w, (slice){0});
    while (rc == UPW_OK && format.size) {
        format_piece piece = take_piece(&format);
        rc = piece.letter ? write_specifier(w, &piece, &r, locale) : text_write(w, piece.text);
    }
    freelocale(locale);
    return rc;
}

/* ---- Reading ---- */

typedef struct time_reader {
    const char *at; /* In the text. NULL once it has failed to fit. */
    /* The pieces that strptime has yet to read. It gets them together, since it makes a date of a
     * year and a day's number only within one call. */
    char pending[MAX_TIME_TEXT_BYTES + 1];
    size_t pending_size;
    struct tm fields;
    bool is_afternoon;
    written_time *out;
    locale_t locale;
} time_reader;

static void read_pending(time_reader *r) {
    r->pending[r->pending_size] = '\0';
    if (r->at && r->pending_size) r->at = strptime_l(r->at, r->pending, &r->fields, r->locale);
    r->pending_size = 0;
}

/* Takes at most that many of these characters. */
static slice take_any_of(time_reader *r, const char *characters, size_t most) {
    slice run = slice_of(r->at, MIN(strspn(r->at, characters), most));
    r->at += run.size;
    return run;
}

/* %.f may be absent, and %f counts nanoseconds however many digits it has. */
static bool read_fraction(time_reader *r, const format_piece *piece) {
    bool pointed = has_modifier(piece, '.');
    if (pointed && !take_any_of(r, ".", 1).size) return true;
    int wanted = fraction_digits(piece);
    slice digits = take_any_of(r, "0123456789", wanted ? (size_t)wanted : 9);
    upw_value number;
    if (!parse_integer(digits, &number)) return false;
    int32_t missing = pointed || wanted ? 9 - (int32_t)digits.size : 0;
    r->out->nanoseconds += number.as.integer * exact_power(missing);
    return true;
}

static bool read_special(time_reader *r, const format_piece *piece) {
    upw_value number;
    slice word;
    switch (piece->letter) {
    case 'f': return read_fraction(r, piece);
    case 's':
        r->out->has_offset = true;
        if (!parse_integer(take_any_of(r, "-0123456789", 18), &number)) return false;
        r->out->nanoseconds += (int128)number.as.integer * NS_PER_SECOND;
        return true;
    case 'z':
        r->out->has_offset = true;
        return take_any_of(r, "Zz", 1).size ||
               temporal_read_offset(take_any_of(r, "+-:0123456789", 6), &r->out->offset);
    case '+':
        word = take_any_of(r, "+-:.0123456789TZ", MAX_TIME_TEXT_BYTES);
        return temporal_read(TYPE_TIMESTAMP, word, r->out);
    default:
        word = take_any_of(r, "AaPpMm", 2);
        r->is_afternoon = text_is_word(word, "pm");
        return r->is_afternoon || text_is_word(word, "am");
    }
}

static void read_pieces(time_reader *r, slice format) {
    while (format.size && r->at) {
        format_piece piece = take_piece(&format);
        if (piece.letter && strchr("fsz+pP", piece.letter)) {
            read_pending(r);
            if (r->at && !read_special(r, &piece)) r->at = NULL;
        } else if (piece.letter && !strchr("aAbBCdDeFhHIjklmMnrRStTuwxXyYc%", piece.letter)) {
            r->at = NULL;
        } else {
            memcpy(r->pending + r->pending_size, piece.text.data, piece.text.size);
            r->pending_size += piece.text.size;
        }
    }
    read_pending(r);
}

bool time_read(slice text, slice format, written_time *out) {
    char ended[MAX_TIME_TEXT_BYTES + 1] = {0};
    if (text.size > MAX_TIME_TEXT_BYTES || format.size > MAX_TIME_TEXT_BYTES) return false;
    *out = (written_time){0};
    time_reader r = {.at = memcpy(ended, text.data, text.size),
                     .fields = {.tm_year = 70, .tm_mday = 1},
                     .out = out,
                     .locale = newlocale(LC_ALL_MASK, "C", NULL)};
    if (!r.locale) return false;
    read_pieces(&r, format);
    freelocale(r.locale);
    const struct tm *t = &r.fields;
    civil_date date = {t->tm_year + 1900, t->tm_mon + 1, t->tm_mday};
    if (r.at != ended + text.size || date.month < 1 || date.month > 12 || date.day < 1 ||
        date.day > days_in_month(date.year, date.month))
        return false;
    int hour = t->tm_hour + (r.is_afternoon && t->tm_hour < 12 ? 12 : 0);
    int64_t seconds =
        days_from_civil(date) * SECONDS_PER_DAY + hour * 3600 + t->tm_min * 60 + t->tm_sec;
    out->nanoseconds += (int128)seconds * NS_PER_SECOND;
    return true;
}

bool format_has_offset(slice format) {
    while (format.size) {
        uint8_t letter = take_piece(&format).letter;
        if (letter == 'z' || letter == 's' || letter == '+') return true;
    }
    return false;
}
