#include "input/names.h"

#include <utf8proc.h>

static bool is_ascii(span text) {
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] & 0x80) return false;
    return true;
}

static span skip_gaps(span name) {
    while (name.size && name.data[0] && strchr(" _-.\n", name.data[0])) name = span_after(name, 1);
    return name;
}

static bool letters_match(span a, span b) {
    for (;; a = span_after(a, 1), b = span_after(b, 1)) {
        a = skip_gaps(a);
        b = skip_gaps(b);
        if (!a.size || !b.size) return a.size == b.size;
        if (lower(a.data[0]) != lower(b.data[0])) return false;
    }
}

/* NULL if the name is not UTF-8. */
static char *fold(span name) {
    uint8_t *folded = NULL;
    utf8proc_map((const uint8_t *)name.data, (utf8proc_ssize_t)name.size, &folded,
                 UTF8PROC_COMPAT | UTF8PROC_COMPOSE | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
    return (char *)folded;
}

bool names_match(span a, span b) {
    if (is_ascii(a) && is_ascii(b)) return letters_match(a, b);
    char *x = fold(a), *y = fold(b);
    bool match = x && y && letters_match(span_of(x), span_of(y));
    free(x);
    free(y);
    return match;
}

static const char *child_name(const upw_field *parent, size_t index) {
    return upw_field_name(upw_field_child(parent, index));
}

size_t find_column(const upw_field *parent, span name) {
    size_t count = upw_field_child_count(parent), found = NO_COLUMN;
    for (size_t i = 0; i < count; i++)
        if (span_equal(name, span_of(child_name(parent, i)))) return i;
    for (size_t i = 0; i < count && name.size; i++) {
        if (!names_match(name, span_of(child_name(parent, i)))) continue;
        if (found != NO_COLUMN) return NO_COLUMN;
        found = i;
    }
    return found;
}

void suggest_column(const upw_field *parent, span name, upw_error *err) {
    enum { MOST_LISTED = 12 };
    size_t count = upw_field_child_count(parent);
    suggestion nearest = {name};
    for (size_t i = 0; i < count; i++) suggestion_offer(&nearest, child_name(parent, i));
    if (nearest.best) {
        extend_error(err, " (did you mean '%s'?)", nearest.best);
        return;
    }
    extend_error(err, " (the columns are");
    for (size_t i = 0; i < MIN(count, MOST_LISTED); i++)
        extend_error(err, "%s %s", i ? "," : "", excerpt(span_of(child_name(parent, i))).text);
    extend_error(err, "%s)", count > MOST_LISTED ? ", ..." : "");
}

bool names_column(const upw_error *err) {
    return span_starts(span_of(err->message), "column '");
}

upw_status require_column(const upw_field *parent, const char *name, size_t *out, upw_error *err) {
    *out = find_column(parent, span_of(name));
    if (*out != NO_COLUMN) return UPW_OK;
    set_error(err, UPW_INVALID, "there is no column '%s'", name);
    suggest_column(parent, span_of(name), err);
    return UPW_INVALID;
}
