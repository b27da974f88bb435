/* A JSON scanner that leaves numbers as text, so that no digit is lost before a type is known.
 * It also takes NaN, Infinity and a comma after the last item. */
#ifndef UPW_CLI_JSON_H
#define UPW_CLI_JSON_H

#include "input/cell.h"
#include "input/numbers.h"

typedef struct json_scanner {
    const char *at, *end;
    buffer *unescaped; /* Holds the last string, if it had escapes. */
    /* Also takes Python's and NumPy's way of printing: 'text', None, True and [1. 2.]. */
    bool relaxed;
    bool opened; /* No item has followed the last bracket yet. */
    unsigned depth;
} json_scanner;

static inline json_scanner json_scan(span text, buffer *unescaped, bool relaxed) {
    return (json_scanner){text.data, text.data + text.size, unescaped, relaxed};
}

/* The next character that is no space, or 0 at the end. */
static inline char json_peek(json_scanner *j) {
    for (; j->at < j->end; j->at++)
        if (*j->at > ' ' || (*j->at != ' ' && *j->at != '\n' && *j->at != '\r' && *j->at != '\t'))
            return *j->at;
    return 0;
}

static inline bool json_is_literal_character(char c) {
    return is_digit(c) || c == '.' || c == '-' || c == '+' || is_letter(c);
}

/* Takes the value that json_peek showed, if it is a number. */
static inline bool json_take_numeral(json_scanner *j, numeral *n, span *text) {
    const char *end = scan_numeral(span_between(j->at, j->end), n);
    if (!end || (end < j->end && json_is_literal_character(*end))) return false;
    *text = span_between(j->at, end);
    j->at = end;
    return true;
}

STATUS json_scalar(json_scanner *j, cell *out, upw_error *err);
/* Steps over the bracket or brace that json_peek showed. */
STATUS json_enter(json_scanner *j, upw_error *err);
/* These move to the next item or member, or with `*more` false past the end. */
STATUS json_next_item(json_scanner *j, bool *more, upw_error *err);
STATUS json_next_member(json_scanner *j, bool *more, span *name, upw_error *err);
/* Checks a value and steps over it. */
STATUS json_skip(json_scanner *j, upw_error *err);
/* Fails if anything but a comma is left. */
STATUS json_finish(json_scanner *j, upw_error *err);

/* Where the value at the start of `text` ends, going by brackets and quotes alone, or NULL if that
 * takes more text to tell. */
const char *json_value_end(span text, bool at_end);

#endif
