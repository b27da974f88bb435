/* LIKE and ILIKE. A pattern is first rewritten without escapes, its wildcards becoming two bytes
 * that UTF-8 never uses. That step is an ordinary call, so a constant pattern is rewritten once. */
#include "expr/functions.h"

enum { ANY_ONE = 0xfe, ANY_RUN = 0xff };

static upw_status rewrite_pattern(call *c) {
    slice pattern = c->args[0].text;
    slice escape = c->term->arg_count > 1 ? c->args[1].text : slice_of_text("\\");
    if (escape.size && character_end(escape, 0) < escape.size)
        return FAIL(c->err, UPW_INVALID, "ESCAPE takes one character");
    uint8_t *to;
    size_t size = 0;
    TRY(call_room(c, pattern.size, &to));
    for (size_t at = 0; at < pattern.size; at++) {
        uint8_t byte = pattern.data[at];
        if (escape.size && escape.size < pattern.size - at &&
            memcmp(pattern.data + at, escape.data, escape.size) == 0) {
            at += escape.size;
            to[size++] = pattern.data[at];
        } else if (byte != '%') {
            to[size++] = byte == '_' ? ANY_ONE : byte;
        } else if (!size || to[size - 1] != ANY_RUN) {
            to[size++] = ANY_RUN;
        }
    }
    c->result.text = slice_of(to, size);
    return UPW_OK;
}

/* The pattern's bytes from `at` up to a wildcard. */
static slice literal_at(slice pattern, size_t at) {
    size_t end = at;
    while (end < pattern.size && pattern.data[end] < ANY_ONE) end++;
    return slice_of(pattern.data + at, end - at);
}

/* Matches the pattern from `*p` up to its next ANY_RUN or its end, and moves both places on. */
static bool match_piece(slice text, size_t *t, slice pattern, size_t *p) {
    for (; *p < pattern.size && pattern.data[*p] != ANY_RUN; ++*p) {
        if (*t == text.size) return false;
        if (pattern.data[*p] == ANY_ONE)
            *t = character_end(text, *t);
        else if (pattern.data[*p] != text.data[(*t)++])
            return false;
    }
    return true;
}

/* The same, at the first place that works. Taking the first never loses a match, so nothing
 * earlier is tried again, and the time is at most text * pattern. */
static bool find_piece(slice text, size_t *t, slice pattern, size_t *p) {
    size_t piece = *p;
    slice literal = literal_at(pattern, piece);
    if (piece + literal.size == pattern.size) {
        if (literal.size > text.size - *t) return false;
        *t = text.size - literal.size;
        return match_piece(text, t, pattern, p);
    }
    for (size_t start = *t; start < text.size; start = character_end(text, start)) {
        if ((start = find_bytes(text, start, literal)) == SIZE_MAX) break;
        *t = start + literal.size;
        *p = piece + literal.size;
        if (match_piece(text, t, pattern, p) && (*p < pattern.size || *t == text.size)) return true;
    }
    return false;
}

static upw_status like(call *c) {
    slice text = c->args[0].text, pattern = c->args[1].text;
    size_t t = 0, p = 0;
    bool matches = match_piece(text, &t, pattern, &p);
    while (matches && p < pattern.size) {
        p++;
        matches = find_piece(text, &t, pattern, &p);
    }
    c->result.exact = matches && t == text.size;
    return UPW_OK;
}

static upw_status check_text(binder *b, const term *t) {
    if (!t || term_kind(t) == KIND_TEXT || term_kind(t) == KIND_NULL) return UPW_OK;
    return REFUSE(b, "LIKE takes text, not %s", field_type_name(t->type).text);
}

upw_status bind_like(binder *b, term *text, term *pattern, term *escape, bool any_case,
                     term **out) {
    TRY(check_text(b, text));
    TRY(check_text(b, pattern));
    TRY(check_text(b, escape));
    TRY(bind_call(b, rewrite_pattern, 0, plain_type(TYPE_STRING), (term *[]){pattern, escape},
                  escape ? 2 : 1, &pattern));
    if (any_case) {
        TRY(bind_function(b, "lower", &text, 1, &text));
        TRY(bind_function(b, "lower", &pattern, 1, &pattern));
    }
    if (pattern->op == OP_CONSTANT && !pattern->constant.is_null) {
        slice whole = pattern->constant.value.text, literal = literal_at(whole, 0);
        if (literal.size == whole.size) return bind_compare(b, WHEN_EQUAL, text, pattern, out);
        if (literal.size + 1 == whole.size && whole.data[literal.size] == ANY_RUN) {
            TRY(bind_constant(b, pattern->type, (datum){.text = literal}, &pattern));
            return bind_prefix(b, text, pattern, out);
        }
    }
    return bind_call(b, like, 0, plain_type(TYPE_BOOL), (term *[]){text, pattern}, 2, out);
}
