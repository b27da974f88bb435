#include "members.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "names.h"

static void *scratch_own(scratch *s, void *memory, void (*release)(void *)) {
    s->blocks = grow(s->blocks, s->count, &s->capacity, sizeof *s->blocks);
    s->blocks[s->count++] = (struct scratch_block){memory, release};
    return memory;
}

void *scratch_allocate(scratch *s, size_t count, size_t size) {
    return scratch_own(s, allocate(count, size), free);
}

void scratch_free(scratch *s) {
    for (size_t i = 0; i < s->count; i++) s->blocks[i].release(s->blocks[i].memory);
    free(s->blocks);
    *s = (scratch){0};
}

void members_fail(members *m, upw_status code, const char *format, ...) {
    if (m->rc != UPW_OK) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(m->err->message, sizeof m->err->message, format, arguments);
    va_end(arguments);
    m->rc = m->err->code = code;
}

static void expected(members *m, const char *name, const char *kind) {
    members_fail(m, UPW_INVALID, "'%s' must be %s", name, kind);
}

members members_within(const members *outer, json_t *value, const char *what) {
    members inner = {value, outer->scratch, outer->err, outer->rc};
    if (!json_is_object(value)) members_fail(&inner, UPW_INVALID, "%s must be an object", what);
    return inner;
}

/* Unlike is_one_of, it heeds case. */
static bool is_among(const char *name, const char *names) {
    for (const char *end;; names = end + 1) {
        end = strchrnul(names, '|');
        if (span_equal(span_of(name), span_between(names, end))) return true;
        if (!*end) return false;
    }
}

static bool is_taken(const members *m, const char *name) {
    for (size_t i = 0; i < m->taken_count; i++)
        if (is_among(name, m->taken[i])) return true;
    return m->all_taken;
}

upw_status members_end(members *m) {
    const char *name;
    json_t *value;
    json_object_foreach(m->object, name, value) {
        if (is_taken(m, name)) continue;
        members_fail(m, UPW_UNSUPPORTED, "the option '%s' is not supported",
                     excerpt(span_of(name)).text);
        break;
    }
    return m->rc;
}

void ignore_members(members *m, const char *names) {
    assert(m->taken_count < MAX_MEMBERS);
    m->taken[m->taken_count++] = names;
}

bool has_member(const members *m, const char *name) {
    const json_t *value = json_object_get(m->object, name);
    return value && !json_is_null(value);
}

void refuse_if_set(members *m, const char *name) {
    const json_t *value = take_value(m, name);
    if (value && !json_is_false(value))
        members_fail(m, UPW_UNSUPPORTED, "the option '%s' is not supported", name);
}

json_t *take_value(members *m, const char *name) {
    ignore_members(m, name);
    return m->rc == UPW_OK && has_member(m, name) ? json_object_get(m->object, name) : NULL;
}

json_t *take_list(members *m, const char *name) {
    json_t *value = take_value(m, name);
    if (!value || json_is_array(value)) return value;
    expected(m, name, "a list");
    return NULL;
}

json_t *need_list(members *m, const char *name) {
    json_t *list = take_list(m, name);
    if (json_array_size(list) == 0) expected(m, name, "a list of one or more");
    return list;
}

const char *take_text(members *m, const char *name) {
    json_t *value = take_value(m, name);
    if (value && !json_is_string(value)) expected(m, name, "text");
    return json_string_value(value);
}

const char *need_text(members *m, const char *name) {
    const char *text = take_text(m, name);
    if (!text) members_fail(m, UPW_INVALID, "'%s' is missing", name);
    return text ? text : "";
}

bool take_flag_or(members *m, const char *name, bool otherwise) {
    json_t *value = take_value(m, name);
    if (!value) return otherwise;
    if (json_is_boolean(value)) return json_is_true(value);
    const char *text = json_string_value(value);
    int word = text ? word_index(span_of(text), "false|true") : -1;
    if (word < 0) expected(m, name, "true or false");
    return word == 1;
}

uint64_t take_number(members *m, const char *name, uint64_t most) {
    json_t *value = take_value(m, name);
    if (!value) return 0;
    const char *text = json_string_value(value);
    json_int_t number = json_is_integer(value) ? json_integer_value(value) : -1;
    if (text && is_digit(*text)) {
        char *end;
        errno = 0;
        number = strtoll(text, &end, 10);
        if (*end || errno) number = -1;
    }
    if (number >= 0 && (uint64_t)number <= most) return (uint64_t)number;
    members_fail(m, UPW_INVALID, "'%s' must be a whole number from 0 to %" PRIu64, name, most);
    return 0;
}

int take_choice(members *m, const char *name, const char *words) {
    const char *text = take_text(m, name);
    int choice = text ? word_index(span_of(text), words) : -1;
    if (text && choice < 0)
        members_fail(m, UPW_UNSUPPORTED, "'%s' is not supported for '%s'; choose from %s",
                     excerpt(span_of(text)).text, name, words);
    return choice;
}

const char *const *take_texts(members *m, const char *name, size_t *count) {
    json_t *value = take_value(m, name);
    *count = json_is_array(value) ? json_array_size(value) : value != NULL;
    if (!value) return NULL;
    const char **texts = scratch_allocate(m->scratch, *count, sizeof *texts);
    for (size_t i = 0; i < *count; i++) {
        texts[i] = json_string_value(json_is_array(value) ? json_array_get(value, i) : value);
        if (!texts[i]) expected(m, name, "a list of texts");
    }
    return texts;
}

const char *renamed_member(members *m, const char *old) {
    const char *current = current_name(NAME_OF_OPTION, old);
    if (!json_object_get(m->object, current)) return old;
    if (json_object_get(m->object, old))
        members_fail(m, UPW_INVALID, "'%s' and '%s' are the same option; give one", old, current);
    return current;
}

/* The value borrows its text from the JSON. */
static upw_value value_of(members *m, json_t *json, unsigned depth) {
    enum { MAX_DEPTH = 256 };
    if (json_is_string(json))
        return (upw_value){UPW_TEXT,
                           .as.bytes = {json_string_value(json), json_string_length(json)}};
    if (json_is_integer(json)) return upw_int(json_integer_value(json));
    if (json_is_real(json)) return upw_float(json_real_value(json));
    if (json_is_boolean(json)) return (upw_value){UPW_BOOL, .as.boolean = json_is_true(json)};
    if (depth > MAX_DEPTH) members_fail(m, UPW_LIMIT, "options nest at most %d deep", MAX_DEPTH);
    if (json_is_null(json) || m->rc != UPW_OK) return (upw_value){UPW_NULL};
    size_t count = json_array_size(json) + 2 * json_object_size(json), at = 0;
    upw_value *items = scratch_allocate(m->scratch, count, sizeof *items);
    const char *name;
    json_t *member;
    for (; at < json_array_size(json); at++)
        items[at] = value_of(m, json_array_get(json, at), depth + 1);
    json_object_foreach(json, name, member) {
        items[at++] = upw_text(name);
        items[at++] = value_of(m, member, depth + 1);
    }
    return (upw_value){json_is_array(json) ? UPW_LIST : UPW_MAP, .as.list = {items, count}};
}

upw_status take_options(members *m, const char *type, const char *names, void *pointer) {
    upw_value *items = scratch_allocate(m->scratch, 2 * json_object_size(m->object), sizeof *items);
    upw_value given = {UPW_MAP, .as.list.items = items};
    const char *name;
    json_t *value;
    json_object_foreach(m->object, name, value) {
        if (names ? !is_among(name, names) : is_taken(m, name)) continue;
        items[given.as.list.count++] = upw_text(name);
        items[given.as.list.count++] = value_of(m, value, 1);
    }
    if (names) ignore_members(m, names);
    m->all_taken |= !names;
    void *options;
    TRY(m->rc);
    TRY(m->rc = upw_options_read(type, &given, &options, m->err));
    scratch_own(m->scratch, options, upw_options_free);
    memcpy(pointer, &options, sizeof options);
    return UPW_OK;
}
