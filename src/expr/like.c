/* LIKE and ILIKE. A pattern is first rewritten without escapes, its wildcards becoming two bytes
 * that UTF-8 never uses. That step is an ordinary call, so a constant pattern is rewritten once. */
#include "expr/functions.h"
#include "expr/text_screen.h"

enum { ANY_ONE = 0xfe, ANY_RUN = 0xff };

/* Bytes that one row may compare in attempts that fail. */
enum { MAX_WASTED_BYTES = 1 << 28 };

static upw_status rewrite_pattern(call *c) {
    slice pattern = c->args[0].text;
    slice escape = c->term->arg_count > 1 ? c->args[1].text : slice_of_text("\\");
    if (escape.size && character_end(escape, 0) < escape.size)
        return FAIL(c->err, UPW_INVALID, "ESCAPE takes one character");
    uint8_t *to;
    size_t size = 0;
    TRY(call_room(c, pattern.size, &to));
    for (size_t at = 0; at < pattern.size && !eval_stops(c->run, 1); at++) {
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
    c->result->text = slice_of(to, size);
    return UPW_OK;
}

/* The pattern's bytes from `at` up to a wildcard. */
static slice literal_at(slice pattern, size_t at) {
    size_t end = at;
    while (end < pattern.size && pattern.data[end] < ANY_ONE) end++;
    return slice_of(pattern.data + at, end - at);
}

typedef struct like_match {
    call *call;
    slice text, pattern;
    size_t in_text, in_pattern;
    size_t wasted_bytes;
} like_match;

/* Matches the pattern up to its next ANY_RUN or its end, and moves on in both. */
static bool match_piece(like_match *m) {
    for (; m->in_pattern < m->pattern.size; m->in_pattern++) {
        uint8_t wanted = m->pattern.data[m->in_pattern];
        if (wanted == ANY_RUN) break;
        if (m->in_text == m->text.size) return false;
        if (wanted == ANY_ONE)
            m->in_text = character_end(m->text, m->in_text);
        else if (wanted != m->text.data[m->in_text++])
            return false;
    }
    return true;
}

/* The same, at the first place that works. In '%a%b', matching the earliest "a" leaves the most
 * text for "b". So the first place never loses a match, and there is no backtracking. */
static bool find_piece(like_match *m) {
    slice text = m->text, literal = literal_at(m->pattern, m->in_pattern);
    size_t after_literal = m->in_pattern + literal.size;
    if (after_literal == m->pattern.size) {
        if (literal.size > text.size - m->in_text) return false;
        m->in_text = text.size - literal.size;
        return match_piece(m);
    }
    for (size_t start = m->in_text; start < text.size; start = character_end(text, start)) {
        start = find_bytes(m->call, text, start, literal);
        if (start == SIZE_MAX || m->wasted_bytes > MAX_WASTED_BYTES) break;
        m->in_text = start + literal.size;
        m->in_pattern = after_literal;
        if (match_piece(m) && (m->in_pattern < m->pattern.size || m->in_text == text.size))
            return true;
        m->wasted_bytes += m->in_text - start;
        if (eval_stops(m->call->run, 1 + m->in_text - start)) break;
    }
    return false;
}

static upw_status like(call *c) {
    like_match m = {c, c->args[0].text, c->args[1].text};
    bool matches = match_piece(&m);
    while (matches && m.in_pattern < m.pattern.size) {
        m.in_pattern++;
        matches = find_piece(&m) && !eval_stops(c->run, 1);
    }
    if (m.wasted_bytes > MAX_WASTED_BYTES)
        return FAIL(c->err, UPW_LIMIT,
                    "LIKE gave up: the pattern nearly matches in too many places");
    c->result->exact = matches && m.in_text == m.text.size;
    return UPW_OK;
}

static upw_status check_text(binder *b, const term *t) {
    if (!t || term_kind(t) == KIND_TEXT || term_kind(t) == KIND_NULL) return UPW_OK;
    return REFUSE(b, "LIKE takes text, not %s", field_type_name(t->type).text);
}

/* Screens a call of `like` by the longest literal of its constant pattern. */
static upw_status screen_by_literal(binder *b, term *test, slice pattern) {
    slice longest = {0};
    for (size_t at = 0; at < pattern.size; at++) {
        slice literal = literal_at(pattern, at);
        if (literal.size > longest.size) longest = literal;
        at += literal.size;
    }
    bool floats = pattern.data[0] == ANY_RUN && pattern.data[pattern.size - 1] == ANY_RUN;
    return text_screen_add(b, test, longest, floats ? PLACE_FLOATING : PLACE_FIXED);
}

upw_status bind_like(binder *b, term *text, term *pattern, term *escape, bool any_case,
                     term **out) {
    TRY(bind_as_text(b, &text));
    TRY(check_text(b, text));
    TRY(check_text(b, pattern));
    TRY(check_text(b, escape));
    TRY(bind_call(b, rewrite_pattern, 0, plain_type(TYPE_STRING), (term *[]){pattern, escape},
                  escape ? 2 : 1, &pattern));
    if (any_case) {
        TRY(bind_function(b, "lower", &text, 1, &text));
        TRY(bind_function(b, "lower", &pattern, 1, &pattern));
    }
    bool is_constant = pattern->op == OP_CONSTANT && !pattern->constant.is_null;
    if (is_constant) {
        slice whole = pattern->constant.value.text, literal = literal_at(whole, 0);
        if (literal.size == whole.size) return bind_compare(b, WHEN_EQUAL, text, pattern, out);
        if (literal.size + 1 == whole.size && whole.data[literal.size] == ANY_RUN) {
            TRY(bind_constant(b, pattern->type, (datum){.text = literal}, &pattern));
            return bind_prefix(b, text, pattern, out);
        }
        slice inner = literal_at(whole, 1);
        bool ends = inner.size + 1 == whole.size;
        bool floats = inner.size + 2 == whole.size && whole.data[inner.size + 1] == ANY_RUN;
        if (whole.data[0] == ANY_RUN && (ends || floats)) {
            TRY(bind_constant(b, pattern->type, (datum){.text = inner}, &pattern));
            return bind_function(b, ends ? "ends_with" : "contains", (term *[]){text, pattern}, 2,
                                 out);
        }
    }
    TRY(bind_call(b, like, 0, plain_type(TYPE_BOOL), (term *[]){text, pattern}, 2, out));
    return is_constant ? screen_by_literal(b, *out, pattern->constant.value.text) : UPW_OK;
}
