#include "support.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

void set_error(upw_error *err, upw_status code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    err->code = code;
}

void prefix_error(upw_error *err, const char *format, ...) {
    upw_error cause = *err;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    extend_error(err, "%s", cause.message);
}

void extend_error(upw_error *err, const char *format, ...) {
    size_t size = strlen(err->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message + size, sizeof err->message - size, format, arguments);
    va_end(arguments);
}

static void *present(void *memory) {
    if (memory) return memory;
    fputs("upwell: out of memory\n", stderr);
    _exit(1);
}

void *allocate(size_t count, size_t size) {
    return present(calloc(MAX(count, 1), size));
}

void *reallocate(void *memory, size_t count, size_t size) {
    return present(reallocarray(memory, MAX(count, 1), size));
}

void *grow(void *array, size_t count, size_t *capacity, size_t size) {
    if (array && count < *capacity) return array;
    *capacity = MAX(2 * count, 8);
    return reallocate(array, *capacity, size);
}

static bool is_space(char c) {
    return c == ' ' || c == '\t' || c == '\n' || c == '\r';
}

span span_trim(span text) {
    const char *no_break = "\xc2\xa0";
    while (text.size) {
        if (is_space(text.data[0]))
            text = span_after(text, 1);
        else if (is_space(text.data[text.size - 1]))
            text.size--;
        else if (span_starts(text, no_break))
            text = span_after(text, 2);
        else if (text.size >= 2 && span_starts(span_after(text, text.size - 2), no_break))
            text.size -= 2;
        else
            break;
    }
    return text;
}

char *span_copy(span text) {
    char *copy = allocate(text.size + 1, 1);
    if (text.size) memcpy(copy, text.data, text.size);
    return copy;
}

int word_index(span text, const char *words) {
    for (int index = 0;; index++, words++) {
        size_t i = 0;
        while (i < text.size && words[i] && words[i] != '|' && words[i] == lower(text.data[i])) i++;
        if (i == text.size && (words[i] == '|' || !words[i])) return index;
        for (words += i; *words != '|'; words++)
            if (!*words) return -1;
    }
}

void buffer_grow(buffer *b, size_t more) {
    b->capacity = MAX(2 * b->capacity, b->size + more + 64);
    b->data = reallocate(b->data, b->capacity, 1);
}

void buffer_printf(buffer *b, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    vsnprintf(buffer_room(b, size), size + 1, format, arguments);
    va_end(arguments);
    b->size += size;
}

void buffer_repeat(buffer *b, const char *text, size_t times) {
    while (times--) buffer_put(b, text);
}

void buffer_drop_front(buffer *b, size_t size) {
    if (size == 0) return;
    b->size -= size;
    memmove(b->data, b->data + size, b->size);
}

char *buffer_text(buffer *b) {
    *buffer_room(b, 0) = '\0';
    return b->data;
}

void buffer_free(buffer *b) {
    free(b->data);
    *b = (buffer){0};
}

void text_list_add(text_list *list, span text) {
    list->items = grow(list->items, list->count, &list->capacity, sizeof *list->items);
    list->items[list->count++] = span_copy(text);
}

void text_list_split(text_list *list, const char *text) {
    const char *start = text;
    char quote = 0;
    for (int depth = 0;; text++) {
        if (!*text || (*text == ',' && !quote && depth <= 0)) {
            text_list_add(list, span_trim(span_between(start, text)));
            if (!*text) return;
            start = text + 1;
        } else if (quote) {
            if (*text == quote) quote = 0;
        } else if (strchr("'\"`", *text) && strchr(text + 1, *text)) {
            quote = *text;
        } else {
            depth += (*text == '(' || *text == '[') - (*text == ')' || *text == ']');
        }
    }
}

void text_list_free(text_list *list) {
    for (size_t i = 0; i < list->count; i++) free(list->items[i]);
    free(list->items);
    *list = (text_list){0};
}

short_text excerpt(span text) {
    short_text p;
    size_t size = MIN(text.size, 60);
    while (size && size < text.size && (text.data[size] & 0xc0) == 0x80) size--;
    snprintf(p.text, sizeof p.text, "%.*s%s", (int)size, size ? text.data : "",
             size < text.size ? "..." : "");
    return p;
}

short_text grouped(uint64_t number) {
    short_text p = {0};
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, number);
    for (int i = 0, size = 0; i < count; i++) {
        if (i && (count - i) % 3 == 0) p.text[size++] = ',';
        p.text[size++] = digits[i];
    }
    return p;
}

short_text counted(uint64_t number, const char *noun) {
    short_text p;
    snprintf(p.text, sizeof p.text, "%s %s%s", grouped(number).text, noun, number == 1 ? "" : "s");
    return p;
}

short_text byte_size(uint64_t bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    short_text p;
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 999.95; unit++) amount /= 1000;
    snprintf(p.text, sizeof p.text, "%.*f %s", unit ? 1 : 0, amount, units[unit]);
    return p;
}

enum { MAX_COMPARED = 63 };

/* Insertions, deletions, changes and swaps of neighbours each count 1. */
static size_t edit_distance(span a, span b) {
    uint8_t d[MAX_COMPARED + 1][MAX_COMPARED + 1] = {0};
    for (size_t i = 0; i <= a.size; i++) {
        for (size_t j = 0; j <= b.size; j++) {
            int cost = (int)(i + j);
            if (i && j) {
                int change = d[i - 1][j - 1] + (lower(a.data[i - 1]) != lower(b.data[j - 1]));
                cost = MIN(change, MIN(d[i - 1][j], d[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && a.data[i - 1] == b.data[j - 2] && a.data[i - 2] == b.data[j - 1])
                cost = MIN(cost, d[i - 2][j - 2] + 1);
            d[i][j] = (uint8_t)cost;
        }
    }
    return d[a.size][b.size];
}

void suggestion_offer(suggestion *s, const char *name) {
    span offered = span_of(name);
    if (s->typed.size > MAX_COMPARED || offered.size > MAX_COMPARED) return;
    size_t distance = edit_distance(s->typed, offered);
    bool begins = s->typed.size >= 3 && strncmp(name, s->typed.data, s->typed.size) == 0;
    if (!begins && distance > (s->typed.size + 1) / 3) return;
    if (s->best && distance >= s->distance) return;
    s->best = name;
    s->distance = distance;
}
