#include "input/csv.h"

static inline bool is_padding(char c, char delimiter) {
    return (c == ' ' || c == '\t') && c != delimiter;
}

static inline const char *skip_padding(const char *at, const char *end, char delimiter) {
    while (at < end && is_padding(*at, delimiter)) at++;
    return at;
}

/* The partner of the quote at `open`, or `end`. */
static inline const char *closing_quote(const char *open, const char *end, bool *doubled) {
    for (const char *at = open + 1;; at += 2) {
        at = find_any(at, end, '"', '"', '"');
        if (end - at < 2 || at[1] != '"') return at;
        *doubled = true;
    }
}

static bool starts_field(const char *start, const char *quote, char delimiter) {
    while (quote > start && is_padding(quote[-1], delimiter)) quote--;
    return quote == start || quote[-1] == delimiter;
}

const char *csv_record_end(span text, char delimiter, bool at_end, bool *quoted) {
    const char *at = text.data, *end = at + text.size;
    for (;; at++) {
        at = find_any(at, end, '\n', '\r', '"');
        if (at == end) return at_end ? end : NULL;
        if (*at != '"') return at;
        if (!starts_field(text.data, at, delimiter)) continue;
        bool doubled = false;
        const char *close = closing_quote(at, end, &doubled);
        const char *next = close < end ? skip_padding(close + 1, end, delimiter) : end;
        if (next == end && !at_end) return NULL;
        if (close < end && (next == end || *next == delimiter || *next == '\n' || *next == '\r')) {
            *quoted = true;
            at = close;
        }
    }
}

static span undouble_quotes(span text, buffer *room) {
    char *start = room->data + room->size, *to = start;
    for (size_t i = 0; i < text.size; i++) {
        *to++ = text.data[i];
        i += text.data[i] == '"';
    }
    room->size += (size_t)(to - start);
    return span_between(start, to);
}

/* Returns the end of the field, or NULL if the quote at `at` does not enclose it. */
static const char *take_quoted(const char *at, const char *end, char delimiter, buffer *room,
                               cell *out) {
    bool doubled = false;
    const char *close = closing_quote(at, end, &doubled);
    if (close == end) return NULL;
    const char *next = skip_padding(close + 1, end, delimiter);
    if (next < end && *next != delimiter) return NULL;
    span text = span_between(at + 1, close);
    if (doubled) text = undouble_quotes(text, room);
    *out = (cell){text, CELL_QUOTED};
    return next;
}

static inline cell bare_cell(span text) {
    if (text.size && ((int8_t)text.data[0] <= ' ' || (int8_t)text.data[text.size - 1] <= ' '))
        text = span_trim(text);
    bool null = text.size == 0 || (text.size == 2 && span_starts(text, "\\N"));
    return (cell){text, null ? CELL_NULL : CELL_BARE};
}

static inline bool is_ordinary(char c) {
    return (int8_t)c > '"' && (uint8_t)(c - '[') > '\\' - '[';
}

upw_status csv_split(span record, char delimiter, unsigned syntax, csv_fields *out,
                     upw_error *err) {
    const char *at = record.data, *end = at + record.size;
    out->count = out->unescaped.size = 0;
    buffer_room(&out->unescaped, record.size); /* So that it never moves under the cells. */
    for (;; at++) {
        if (out->count == out->capacity)
            out->cells = grow(out->cells, out->count, &out->capacity, sizeof *out->cells);
        cell *c = &out->cells[out->count++];
        /* Most fields start and end with a visible character that means nothing here. */
        const char *stop = find_any(at, end, delimiter, delimiter, delimiter);
        if (stop > at && is_ordinary(*at) && (int8_t)stop[-1] > ' ') {
            *c = (cell){span_between(at, stop), CELL_BARE};
            if (stop == end) return UPW_OK;
            at = stop;
            continue;
        }
        const char *start = skip_padding(at, end, delimiter);
        at = NULL;
        if (start < end && *start == '"' && !(syntax & CSV_UNQUOTED)) {
            at = take_quoted(start, end, delimiter, &out->unescaped, c);
            /* Much TSV is written with no thought of quoting. */
            if (!at && delimiter != '\t')
                return INVALID(err,
                               "field %zu opens a quote and does not end with one (a quote inside "
                               "it is written twice, or see --quoting): %s",
                               out->count--, excerpt(span_between(start, end)).text);
        }
        if (!at) {
            bool list = syntax & CSV_BRACKETS && start < end && *start == '[';
            at = list ? find_any(start, end, ']', ']', ']') : start;
            at = find_any(at, end, delimiter, delimiter, delimiter);
            *c = bare_cell(span_between(start, at));
        }
        if (at == end) return UPW_OK;
    }
}

size_t csv_filled(const csv_fields *fields) {
    size_t filled = 0;
    for (size_t i = 0; i < fields->count; i++) filled += fields->cells[i].text.size > 0;
    return filled;
}

void csv_fields_free(csv_fields *fields) {
    free(fields->cells);
    buffer_free(&fields->unescaped);
    *fields = (csv_fields){0};
}
