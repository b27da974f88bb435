#include "output/csv_text.h"

bool csv_needs_guard(span text) {
    while (text.size && text.data[0] == '\'') text = span_after(text, 1);
    return text.size && text.data[0] && strchr("=+-@\t\r", text.data[0]);
}

span csv_without_guard(span text) {
    return span_starts(text, "'") && csv_needs_guard(text) ? span_after(text, 1) : text;
}

/* Quotes go round whatever a reader might trim, split at, or take for null or for other syntax. */
bool csv_needs_quotes(span text) {
    if (text.size == 0 || span_trim(text).size != text.size || strchr("\\`#[{", text.data[0]))
        return true;
    const char *end = text.data + text.size;
    return csv_needs_guard(text) || find_any(text.data, end, ',', '"', '\n') < end ||
           find_any(text.data, end, '\r', ';', '\t') < end || memchr(text.data, '|', text.size);
}

static void put_quoted(buffer *to, span text) {
    buffer_put(to, csv_needs_guard(text) ? "\"'" : "\"");
    for (const char *quote; (quote = memchr(text.data, '"', text.size));) {
        buffer_add(to, span_between(text.data, quote));
        buffer_put(to, "\"\"");
        text = span_between(quote + 1, text.data + text.size);
    }
    buffer_add(to, text);
    buffer_put_char(to, '"');
}

void put_csv_text(buffer *to, span text) {
    (csv_needs_quotes(text) ? put_quoted : buffer_add)(to, text);
}

static bool is_word(const char *name) {
    while (is_letter(*name) || is_digit(*name) || *name == '_') name++;
    return !*name;
}

/* Some programs quote a name for a space or an accent, so the last plain word is preferred. */
static size_t name_to_sign(const text_list *names) {
    size_t chosen = SIZE_MAX;
    for (size_t i = names->count; i-- > 0;) {
        if (csv_needs_quotes(span_of(names->items[i]))) continue;
        if (is_word(names->items[i])) return i;
        if (chosen == SIZE_MAX) chosen = i;
    }
    return chosen;
}

void put_csv_header(buffer *to, const text_list *names, bool is_signed) {
    size_t chosen = is_signed ? name_to_sign(names) : SIZE_MAX;
    for (size_t i = 0; i < names->count; i++) {
        if (i) buffer_put_char(to, ',');
        (i == chosen ? put_quoted : put_csv_text)(to, span_of(names->items[i]));
    }
}
