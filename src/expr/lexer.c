#include "expr/lexer.h"

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Every byte of a character outside ASCII counts as a letter. */
static bool starts_word(char c) {
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || (c & 0x80);
}

static const char *skip_digits(const char *at) {
    while (is_digit(*at)) at++;
    return at;
}

static upw_status skip_blanks(const char **at, upw_error *err) {
    for (;;) {
        const char *text = *at;
        if (*text == ' ' || (*text >= '\t' && *text <= '\r')) {
            ++*at;
        } else if (text[0] == '-' && text[1] == '-') {
            *at += strcspn(text, "\n");
        } else if (text[0] == '/' && text[1] == '*') {
            const char *end = strstr(text + 2, "*/");
            if (!end) return FAIL(err, UPW_INVALID, "this comment is never closed");
            *at = end + 2;
        } else {
            return UPW_OK;
        }
    }
}

/* A doubled quote stands for itself. */
static upw_status read_quoted(const char *opening, sql_token *t, upw_error *err) {
    const char *at = opening;
    do {
        at = strchr(at + 1, *opening);
        if (!at) return FAIL(err, UPW_INVALID, "this quote (%c) is never closed", *opening);
    } while (*++at == *opening);
    t->end = at;
    return UPW_OK;
}

static upw_status read_number(sql_token *t, upw_error *err) {
    const char *at = skip_digits(t->start);
    if (*at == '.') at = skip_digits(at + 1);
    if ((*at | 0x20) == 'e') {
        const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
        if (is_digit(*exponent)) at = skip_digits(exponent);
    }
    t->end = at;
    if (!starts_word(*at) && *at != '.') return UPW_OK;
    return FAIL(err, UPW_INVALID,
                "malformed number; a name that starts with a digit goes in backticks");
}

static void read_word(sql_token *t) {
    const char *at = t->start;
    size_t size = 0;
    for (; starts_word(*at) || is_digit(*at); at++, size++)
        if (size < sizeof t->word) t->word[size] = *at >= 'A' && *at <= 'Z' ? *at | 0x20 : *at;
    if (size >= sizeof t->word) memset(t->word, 0, sizeof t->word);
    t->end = at;
}

static size_t symbol_size(const char *at) {
    switch (*at) {
    case '<': return at[1] == '=' || at[1] == '>' || at[1] == '<' ? 2 : 1;
    case '>': return at[1] == '=' || at[1] == '>' ? 2 : 1;
    case '=': return at[1] == '=' ? 2 : 1;
    case '|':
    case ':': return at[1] == at[0] ? 2 : 1;
    case '~': return at[1] == '*' ? 2 : 1;
    case '!': return at[1] == '=' ? 2 : at[1] == '~' ? 1 + symbol_size(at + 1) : 0;
    default: return strchr("()[]{},.+-*/%&", *at) != NULL;
    }
}

static upw_status read_symbol(sql_token *t, upw_error *err) {
    size_t size = symbol_size(t->start);
    if (size == 0 && *t->start > ' ')
        return FAIL(err, UPW_INVALID, "unexpected character '%c'", *t->start);
    if (size == 0) return FAIL(err, UPW_INVALID, "unexpected byte 0x%02x", *t->start);
    for (size_t i = 0; i < size; i++) t->word[i] = t->start[i];
    t->end = t->start + size;
    return UPW_OK;
}

upw_status sql_next_token(const char *text, sql_token *out, upw_error *err) {
    *out = (sql_token){.start = text};
    TRY(skip_blanks(&out->start, err));
    const char *at = out->end = out->start;
    if (!*at) return UPW_OK;
    if (*at == '\'' || *at == '"' || *at == '`') {
        out->kind = *at == '\'' ? SQL_STRING : SQL_QUOTED_NAME;
        return read_quoted(at, out, err);
    }
    if ((*at | 0x20) == 'x' && at[1] == '\'') {
        out->kind = SQL_HEX_STRING;
        return read_quoted(at + 1, out, err);
    }
    if (is_digit(*at) || (*at == '.' && is_digit(at[1]))) {
        out->kind = SQL_NUMBER;
        return read_number(out, err);
    }
    if (*at == '?' || (*at == '$' && is_digit(at[1]))) {
        out->kind = SQL_PARAMETER;
        out->end = *at == '?' ? at + 1 : skip_digits(at + 1);
        return UPW_OK;
    }
    if (starts_word(*at)) {
        out->kind = SQL_WORD;
        read_word(out);
        return UPW_OK;
    }
    out->kind = SQL_SYMBOL;
    return read_symbol(out, err);
}

size_t sql_unquote(const sql_token *t, char *to) {
    const char *at = t->start + (t->kind == SQL_HEX_STRING), *end = t->end;
    char quote = '\0';
    if (t->kind != SQL_WORD) {
        quote = *at++;
        end--;
    }
    size_t size = 0;
    for (; at < end; at += *at == quote ? 2 : 1) to[size++] = *at;
    to[size] = '\0';
    return size;
}
