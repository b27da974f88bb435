#include "input/names.h"

#include <jansson.h>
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

size_t find_exact_column(const upw_field *parent, span name) {
    for (size_t i = 0, count = upw_field_child_count(parent); i < count; i++)
        if (span_equal(name, span_of(child_name(parent, i)))) return i;
    return NO_COLUMN;
}

size_t find_column(const upw_field *parent, span name) {
    size_t count = upw_field_child_count(parent), found = find_exact_column(parent, name);
    if (found != NO_COLUMN) return found;
    for (size_t i = 0; i < count && name.size; i++) {
        if (!names_match(name, span_of(child_name(parent, i)))) continue;
        if (found != NO_COLUMN) return NO_COLUMN;
        found = i;
    }
    return found;
}

void suggest_column(const upw_field *parent, span name, upw_error *err) {
    enum { MAX_LISTED = 12 };
    size_t count = upw_field_child_count(parent);
    suggestion nearest = {name};
    for (size_t i = 0; i < count; i++) suggestion_offer(&nearest, child_name(parent, i));
    if (nearest.best) {
        extend_error(err, " (did you mean '%s'?)", nearest.best);
        return;
    }
    extend_error(err, " (the columns are");
    for (size_t i = 0; i < MIN(count, MAX_LISTED); i++)
        extend_error(err, "%s %s", i ? "," : "", excerpt(span_of(child_name(parent, i))).text);
    extend_error(err, "%s)", count > MAX_LISTED ? ", ..." : "");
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

/* `taken` maps each name in use to the last number that was tried after it. */
static bool take_name(json_t *taken, const char *name) {
    if (json_object_get(taken, name)) return false;
    json_object_set_new_nocheck(taken, name, json_integer(1));
    return true;
}

static void invent_name(json_t *taken, const char *name, size_t position, buffer *out) {
    if (!*name) buffer_printf(out, "column_%zu", position + 1);
    for (; *name; name++) buffer_add(out, *name == '.' ? span_of("_") : (span){name, 1});
    json_t *number = json_object_get(taken, buffer_text(out));
    for (size_t stem = out->size; !take_name(taken, buffer_text(out));) {
        json_integer_set(number, json_integer_value(number) + 1);
        out->size = stem;
        buffer_printf(out, "_%" JSON_INTEGER_FORMAT, json_integer_value(number));
    }
}

void make_names_usable(text_list *names, const upw_field *columns, buffer *told) {
    json_t *taken = json_object();
    bool *usable = allocate(names->count, sizeof *usable);
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        usable[i] = *name && !strchr(name, '.') && take_name(taken, name);
    }
    for (size_t i = 0; i < names->count; i++) {
        if (usable[i]) continue;
        buffer name = {0};
        invent_name(taken, names->items[i], i, &name);
        if (!columns || find_exact_column(columns, buffer_span(&name)) != NO_COLUMN) {
            buffer_printf(told, "%s'%s' as '%s'", told->size ? ", " : "", names->items[i],
                          name.data);
            free(names->items[i]);
            names->items[i] = span_copy(buffer_span(&name));
        }
        buffer_free(&name);
    }
    free(usable);
    json_decref(taken);
}
