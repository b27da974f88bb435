#include "input/json.h"

#include <utf8proc.h>

enum { DEEPEST = 200 };

static upw_status expected(const json_scanner *j, const char *what, upw_error *err) {
    if (j->at == j->end) return INVALID(err, "invalid JSON: expected %s, but the row ends", what);
    span rest = span_between(j->at, find_any(j->at + 1, j->end, '\n', '\r', '\r'));
    return INVALID(err, "invalid JSON: expected %s at: %s", what, excerpt(rest).text);
}

/* Takes \uXXXX, or returns -1. */
static int32_t take_code_unit(json_scanner *j) {
    if (j->end - j->at < 6 || j->at[0] != '\\' || j->at[1] != 'u') return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        char c = lower(j->at[i]);
        if (!is_digit(c) && (c < 'a' || c > 'f')) return -1;
        unit = unit * 16 + (is_digit(c) ? c - '0' : c - 'a' + 10);
    }
    j->at += 6;
    return unit;
}

static upw_status take_escape(json_scanner *j, upw_error *err) {
    static const char letters[] = "\"'\\/bfnrt", meanings[] = "\"'\\/\b\f\n\r\t";
    const char *start = j->at;
    const char *letter = j->end - start > 1 ? memchr(letters, start[1], sizeof letters - 1) : NULL;
    if (letter) {
        buffer_put_char(j->unescaped, meanings[letter - letters]);
        j->at += 2;
        return UPW_OK;
    }
    int32_t c = take_code_unit(j);
    if (c >= 0xd800 && c < 0xe000) {
        int32_t low = c < 0xdc00 ? take_code_unit(j) : -1;
        c = low >= 0xdc00 && low < 0xe000 ? 0x10000 + ((c - 0xd800) << 10) + (low - 0xdc00) : -1;
    }
    if (c < 0) {
        j->at = start;
        return expected(j, "an escape that stands for a whole character", err);
    }
    j->unescaped->size += (size_t)utf8proc_encode_char(c, (uint8_t *)buffer_room(j->unescaped, 4));
    return UPW_OK;
}

static inline upw_status take_string(json_scanner *j, span *out, upw_error *err) {
    char quote = *j->at++;
    j->unescaped->size = 0;
    for (;;) {
        const char *start = j->at;
        j->at = find_any(start, j->end, quote, '\\', '\\');
        if (j->at == j->end) return expected(j, "a closing quote", err);
        *out = span_between(start, j->at);
        if (*j->at == quote) break;
        buffer_add(j->unescaped, *out);
        TRY(take_escape(j, err));
    }
    j->at++;
    if (j->unescaped->size) {
        buffer_add(j->unescaped, *out);
        *out = buffer_span(j->unescaped);
    }
    return UPW_OK;
}

static inline bool at_string(json_scanner *j) {
    char c = json_peek(j);
    return c == '"' || (c == '\'' && j->relaxed);
}

upw_status json_scalar(json_scanner *j, cell *out, upw_error *err) {
    out->kind = CELL_STRING;
    if (at_string(j)) return take_string(j, &out->text, err);
    out->kind = CELL_LITERAL;
    numeral number;
    if (json_take_numeral(j, &number, &out->text)) return UPW_OK;
    const char *end = j->at;
    while (end < j->end && json_is_literal_character(*end)) end++;
    out->text = span_between(j->at, end);
    if (is_one_of(out->text, j->relaxed ? "null|none" : "null"))
        out->kind = CELL_NULL;
    else if (!is_one_of(out->text, "true|false") && !is_not_finite(out->text))
        return expected(j, "a value", err);
    j->at = end;
    return UPW_OK;
}

upw_status json_enter(json_scanner *j, upw_error *err) {
    if (++j->depth > DEEPEST) return INVALID(err, "the JSON nests deeper than %d levels", DEEPEST);
    j->at++;
    j->opened = true;
    return UPW_OK;
}

static inline upw_status advance(json_scanner *j, char close, bool *more, upw_error *err) {
    const char *before = j->at;
    *more = false;
    char c = json_peek(j);
    if (!j->opened && c == ',') {
        j->at++;
        c = json_peek(j);
    } else if (!j->opened && c != close && !(j->relaxed && j->at > before)) {
        return expected(j, close == ']' ? "',' or ']'" : "',' or '}'", err);
    }
    j->opened = false;
    *more = c != close;
    if (!*more) {
        j->at++;
        j->depth--;
    }
    return UPW_OK;
}

upw_status json_next_item(json_scanner *j, bool *more, upw_error *err) {
    return advance(j, ']', more, err);
}

upw_status json_next_member(json_scanner *j, bool *more, span *name, upw_error *err) {
    TRY(advance(j, '}', more, err));
    if (!*more) return UPW_OK;
    if (!at_string(j)) return expected(j, "a name in double quotes", err);
    TRY(take_string(j, name, err));
    if (json_peek(j) != ':') return expected(j, "':'", err);
    j->at++;
    return UPW_OK;
}

upw_status json_skip(json_scanner *j, upw_error *err) {
    char open = json_peek(j);
    cell ignored;
    if (open != '[' && open != '{') return json_scalar(j, &ignored, err);
    TRY(json_enter(j, err));
    for (bool more;;) {
        TRY(open == '[' ? json_next_item(j, &more, err)
                        : json_next_member(j, &more, &ignored.text, err));
        if (!more) return UPW_OK;
        TRY(json_skip(j, err));
    }
}

upw_status json_finish(json_scanner *j, upw_error *err) {
    if (json_peek(j) == ',' && !j->relaxed) j->at++;
    json_peek(j);
    return j->at == j->end ? UPW_OK : expected(j, "nothing more", err);
}

/* The closing quote, or `end`. A line break ends a string too, which confines the damage of a lost
 * quote. */
static const char *string_end(const char *at, const char *end) {
    for (;; at += 2) {
        at = find_any(at, end, '"', '\\', '\n');
        if (at < end && *at != '\\') return at;
        if (end - at < 2) return end;
    }
}

const char *json_value_end(span text, bool at_end) {
    const char *end = text.data + text.size;
    size_t depth = 0;
    for (const char *at = text.data; at < end; at++) {
        char c = *at;
        bool closes = c == '}' || c == ']';
        if (c == '"') {
            at = string_end(at + 1, end);
            if (at == end) break;
        } else if (c == '{' || c == '[') {
            depth++;
        } else if (depth) {
            if (closes && --depth == 0) return at + 1;
        } else if (at > text.data && (closes || c == ',' || c == '\n')) {
            return at;
        }
    }
    return at_end ? end : NULL;
}
