/* Reads a call's arguments, whose layout addon.h gives, and keeps its scratch memory. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "addon.h"

#define HEADER_BYTES 5
#define MAX_SAFE_INTEGER 9007199254740991.0

struct scratch {
    struct scratch *next;
    max_align_t bytes[];
};

upw_status job_fail(job *j, upw_status code, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(j->err.message, sizeof j->err.message, format, values);
    va_end(values);
    j->failure = code;
    return code;
}

void *job_allocate(job *j, size_t count, size_t size) {
    struct scratch *block = calloc(1, sizeof *block + count * size);
    if (!block) {
        job_fail(j, UPW_NO_MEMORY, "out of memory");
        return NULL;
    }
    block->next = j->scratch;
    j->scratch = block;
    return block->bytes;
}

void job_release(job *j) {
    while (j->scratch) {
        struct scratch *next = j->scratch->next;
        free(j->scratch);
        j->scratch = next;
    }
    for (size_t i = 0; i < sizeof j->options / sizeof *j->options; i++)
        upw_options_free(j->options[i]);
    upw_free(j->engine_text);
    free(j->ipc);
}

static bool report_progress(void *context, uint64_t done, uint64_t total) {
    progress_cells *cells = context;
    cells->total = total;
    cells->done = done;
    return !cells->cancelled;
}

upw_progress job_progress(job *j) {
    return (upw_progress){j->progress ? report_progress : NULL, j->progress};
}

bool wire_next(wire *rest, wire *out) {
    uint32_t size;
    if (rest->size < HEADER_BYTES) return false;
    memcpy(&size, rest->data + 1, sizeof size);
    if (size > rest->size - HEADER_BYTES) return false;
    *out = (wire){(wire_tag)rest->data[0], rest->data + HEADER_BYTES, size};
    rest->data = out->data + size;
    rest->size -= HEADER_BYTES + (size_t)size;
    return true;
}

size_t wire_count(wire list) {
    size_t count = 0;
    for (wire item; wire_next(&list, &item);) count++;
    return count;
}

wire wire_member(wire object, const char *name) {
    size_t size = strlen(name) + 1;
    wire key, value;
    while (object.tag == WIRE_OBJECT && wire_next(&object, &key) && wire_next(&object, &value))
        if (key.size == size && memcmp(key.data, name, size) == 0) return value;
    return (wire){0};
}

double wire_number(wire value) {
    double number = 0;
    if (value.size == sizeof number) memcpy(&number, value.data, sizeof number);
    return number;
}

upw_value wire_scalar(job *j, wire value) {
    upw_value out = {0};
    double number = wire_number(value);
    switch (value.tag) {
    case WIRE_NULL: break;
    case WIRE_BOOL:
        out.kind = UPW_BOOL;
        out.as.boolean = value.size && value.data[0];
        break;
    case WIRE_NUMBER:
        if (__builtin_fabs(number) <= MAX_SAFE_INTEGER && number == (double)(int64_t)number)
            return upw_int((int64_t)number);
        return upw_float(number);
    case WIRE_INT:
    case WIRE_UINT:
        out.kind = value.tag == WIRE_INT ? UPW_INT : UPW_UINT;
        if (value.size == sizeof out.as.integer) memcpy(&out.as.integer, value.data, value.size);
        break;
    case WIRE_TEXT:
    case WIRE_BYTES:
        out.kind = value.tag == WIRE_TEXT ? UPW_TEXT : UPW_BYTES;
        out.as.bytes.data = value.data;
        out.as.bytes.size = value.size - (value.tag == WIRE_TEXT && value.size);
        break;
    default: job_fail(j, UPW_INVALID, "expected a number, bigint, boolean, string or bytes");
    }
    return out;
}

const char *wire_text(job *j, wire value) {
    if (value.tag == WIRE_TEXT && strnlen(value.data, value.size) + 1 == value.size)
        return value.data;
    job_fail(j, UPW_INVALID, "a name or an expression must be a string without NUL characters");
    return NULL;
}

bool get_flag(wire object, const char *name) {
    wire value = wire_member(object, name);
    return value.tag == WIRE_BOOL && value.size && value.data[0];
}

int64_t get_integer(wire object, const char *name) {
    double number = wire_number(wire_member(object, name));
    return __builtin_fabs(number) <= MAX_SAFE_INTEGER ? (int64_t)number : 0;
}

const char *get_text(job *j, wire object, const char *name) {
    wire value = wire_member(object, name);
    return value.tag == WIRE_NULL ? NULL : wire_text(j, value);
}

/* Finds a list or an object, and makes room for its values. */
static void *room_for(job *j, wire object, const char *name, size_t width, wire *items) {
    *items = wire_member(object, name);
    if (items->tag == WIRE_LIST || items->tag == WIRE_OBJECT)
        return job_allocate(j, wire_count(*items), width);
    if (items->tag != WIRE_NULL) job_fail(j, UPW_INVALID, "%s must be an array", name);
    return NULL;
}

const char *const *get_names(job *j, wire object, const char *name, size_t *count) {
    wire items, item;
    const char **names = room_for(j, object, name, sizeof *names, &items);
    for (*count = 0; names && wire_next(&items, &item); ++*count)
        names[*count] = wire_text(j, item);
    return names;
}

const upw_setting *get_settings(job *j, wire object, const char *name, size_t *count) {
    wire items, key, value;
    upw_setting *settings = room_for(j, object, name, sizeof *settings, &items);
    for (*count = 0; settings && wire_next(&items, &key) && wire_next(&items, &value); ++*count)
        settings[*count] = (upw_setting){wire_text(j, key), wire_text(j, value)};
    return settings;
}

/* The value borrows its text from the arguments, whose depth src/wire.ts bounds. */
static upw_value value_of(job *j, wire given) {
    if (given.tag != WIRE_LIST && given.tag != WIRE_OBJECT) return wire_scalar(j, given);
    upw_value *items = job_allocate(j, wire_count(given), sizeof *items);
    upw_value made = {given.tag == WIRE_LIST ? UPW_LIST : UPW_MAP, .as.list.items = items};
    for (wire item; items && wire_next(&given, &item);)
        items[made.as.list.count++] = value_of(j, item);
    return made;
}

upw_status read_options(job *j, const char *type, const char *name, void *pointer) {
    upw_value given = value_of(j, wire_member(j->arguments, name));
    void **made = &j->options[j->options[0] != NULL];
    TRY(j->failure);
    TRY(upw_options_read(type, &given, made, &j->err));
    memcpy(pointer, made, sizeof *made);
    return UPW_OK;
}

const void *get_array(job *j, wire object, const char *name, size_t width, size_t *count) {
    wire bytes = wire_member(object, name);
    *count = bytes.size / width;
    void *copy = bytes.tag == WIRE_BYTES ? job_allocate(j, *count, width) : NULL;
    if (copy) memcpy(copy, bytes.data, *count * width);
    return copy;
}
