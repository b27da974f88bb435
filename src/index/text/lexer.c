#include "index/text/lexer.h"

static bool starts_with(const search_lexer *l, size_t at, const char *text) {
    size_t size = strlen(text);
    return size <= l->text.size - at && memcmp(l->text.data + at, text, size) == 0;
}

/* The size of the space at `at`, or 0. */
static size_t space_at(const search_lexer *l, size_t at) {
    if (l->text.data[at] <= ' ') return 1;
    if (l->text.data[at] < 0x80) return 0;
    if (starts_with(l, at, "\u00a0")) return 2;
    return starts_with(l, at, "\u3000") ? 3 : 0;
}

static bool is_digit(uint8_t c) {
    return c >= '0' && c <= '9';
}

size_t text_quote_size(slice text) {
    if (text.size && text.data[0] == '"') return 1;
    bool curly = text.size >= 3 && text.data[0] == 0xe2 && text.data[1] == 0x80 &&
                 text.data[2] >= 0x9c && text.data[2] <= 0x9e; /* U+201C to U+201E. */
    return curly ? 3 : 0;
}

static size_t quote_at(const search_lexer *l, size_t at) {
    return text_quote_size(slice_of(l->text.data + at, l->text.size - at));
}

/* In `24" or 27" monitor` the marks are inches, so one that ends a word opens no phrase. */
static bool opens_phrase(const search_lexer *l, size_t at) {
    if (l->syntax == SYNTAX_LITERAL || !quote_at(l, at)) return false;
    uint8_t before = at ? l->text.data[at - 1] : ' ';
    return !is_digit(before) && !((before | 0x20) >= 'a' && (before | 0x20) <= 'z');
}

static bool delimiter_at(const search_lexer *l, size_t at) {
    uint8_t c = l->text.data[at];
    return (l->syntax == SYNTAX_OPERATORS && (c == '(' || c == ')')) || opens_phrase(l, at);
}

/* The bytes up to the next space, bracket or quote. */
static slice peek_word(const search_lexer *l) {
    size_t end = l->at;
    while (end < l->text.size && !space_at(l, end) && !delimiter_at(l, end)) end++;
    return slice_of(l->text.data + l->at, end - l->at);
}

/* Digits with at most one point. */
static bool parse_number(slice text, double *value) {
    enum { MAX_DIGITS = 12 };
    double digits = 0, scale = 1;
    bool point = false;
    if (text.size == 0 || text.size > MAX_DIGITS) return false;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '.') {
            if (point) return false;
            point = true;
            continue;
        }
        digits = digits * 10 + (text.data[i] - '0');
        if (point) scale *= 10;
    }
    *value = digits / scale;
    return is_digit(text.data[text.size - 1]);
}

/* Moves a final *, ~, ~N or ^N from the text to the token. */
static bool take_suffix(slice *text, search_token *token) {
    size_t start = text->size;
    while (start && (is_digit(text->data[start - 1]) || text->data[start - 1] == '.')) start--;
    if (start == 0) return false;
    uint8_t mark = text->data[start - 1];
    bool bare = start == text->size;
    double number = 1;
    if (!bare && !parse_number(slice_of(text->data + start, text->size - start), &number))
        return false;
    if (mark == '*' && bare)
        token->star = true;
    else if (mark == '^' && !bare)
        token->boost = (float)number;
    else if (mark == '~' && number == floor(number))
        token->distance = (int)MIN(number, TEXT_MAX_SLOP);
    else
        return false;
    text->size = start - 1;
    return true;
}

static void take_suffixes(slice *text, search_token *token) {
    while (take_suffix(text, token)) continue;
}

/* After a closing quote or bracket. */
static void read_suffixes(search_lexer *l, search_token *token) {
    slice word = peek_word(l), rest = word;
    search_token with_suffixes = *token;
    take_suffixes(&rest, &with_suffixes);
    if (rest.size) return;
    *token = with_suffixes;
    l->at += word.size;
}

static bool operand_at(const search_lexer *l, size_t at) {
    return at < l->text.size && !space_at(l, at) && l->text.data[at] != ')';
}

static bool is_sign(uint8_t c) {
    return c == '+' || c == '-';
}

static void read_sign(search_lexer *l, search_token *token) {
    const uint8_t *at = l->text.data + l->at;
    bool hyphen = l->at && (at[-1] == ')' || at[-1] == '"');
    if (token->sign || hyphen || !is_sign(*at) || !operand_at(l, l->at + 1) || is_sign(at[1]))
        return;
    token->sign = (char)*at;
    l->at++;
}

static void read_column(search_lexer *l, search_token *token) {
    for (size_t i = 0; i < l->column_count; i++) {
        const char *name = l->columns[i].name;
        if (!name || !starts_with(l, l->at, name)) continue;
        size_t colon = l->at + strlen(name);
        if (!starts_with(l, colon, ":") || !operand_at(l, colon + 1)) continue;
        token->column = (ptrdiff_t)i;
        l->at = colon + 1;
        return;
    }
}

static bool read_phrase(search_lexer *l, search_token *token) {
    size_t end = l->at += quote_at(l, l->at);
    while (end < l->text.size && !quote_at(l, end)) end++;
    if (end == l->text.size) return false;
    token->kind = SEARCH_PHRASE;
    token->text = slice_of(l->text.data + l->at, end - l->at);
    l->at = end + quote_at(l, end);
    if (l->syntax == SYNTAX_OPERATORS) read_suffixes(l, token);
    return true;
}

/* False if the quote or bracket is only punctuation. */
static bool read_delimited(search_lexer *l, search_token *token) {
    if (quote_at(l, l->at)) return read_phrase(l, token);
    uint8_t c = l->text.data[l->at++];
    token->kind = c == '(' ? SEARCH_OPEN : SEARCH_CLOSE;
    if (c == '(') return ++l->depth <= TEXT_MAX_QUERY_NESTING;
    if (l->depth == 0) return false;
    read_suffixes(l, token);
    return l->depth-- <= TEXT_MAX_QUERY_NESTING;
}

static void read_word(search_lexer *l, search_token *token) {
    token->kind = SEARCH_WORD;
    token->text = peek_word(l);
    l->at += token->text.size;
    if (l->syntax != SYNTAX_OPERATORS) return;
    if (!token->sign && token->column == ANY_COLUMN) {
        if (slice_equal(token->text, slice_of_text("AND"))) token->kind = SEARCH_AND;
        if (slice_equal(token->text, slice_of_text("OR"))) token->kind = SEARCH_OR;
        if (slice_equal(token->text, slice_of_text("NOT"))) token->kind = SEARCH_NOT;
    }
    take_suffixes(&token->text, token);
}

search_token search_lexer_next(search_lexer *l) {
    for (;;) {
        search_token token = {.column = ANY_COLUMN, .distance = NO_DISTANCE, .boost = 1};
        while (l->at < l->text.size && space_at(l, l->at)) l->at += space_at(l, l->at);
        if (l->at == l->text.size) return token;
        if (l->syntax == SYNTAX_OPERATORS) {
            read_sign(l, &token);
            read_column(l, &token);
            read_sign(l, &token);
        }
        if (!delimiter_at(l, l->at))
            read_word(l, &token);
        else if (!read_delimited(l, &token))
            continue;
        return token;
    }
}
