/* Text, memory and errors for the command. Running out of memory ends the process. */
#ifndef UPW_CLI_SUPPORT_H
#define UPW_CLI_SUPPORT_H

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "upwell.h"

#define STATUS UPW_MUST_USE upw_status
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Returns a failure. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        upw_status tried = (call);                                                                 \
        if (tried != UPW_OK) return tried;                                                         \
    } while (0)
/* Keeps a failure in `rc` and jumps to `done`. */
#define CHECK(call)                                                                                \
    do {                                                                                           \
        rc = (call);                                                                               \
        if (rc != UPW_OK) goto done;                                                               \
    } while (0)
#define FAIL(err, code, ...) (set_error(err, code, __VA_ARGS__), (upw_status)(code))
#define INVALID(err, ...) FAIL(err, UPW_INVALID, __VA_ARGS__)

PRINTF(3, 4) void set_error(upw_error *err, upw_status code, const char *format, ...);
/* These add text before and after the message. */
PRINTF(2, 3) void prefix_error(upw_error *err, const char *format, ...);
PRINTF(2, 3) void extend_error(upw_error *err, const char *format, ...);

/* Zeroed. */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);
__attribute__((returns_nonnull)) void *reallocate(void *memory, size_t count, size_t size);
/* Makes room in an array for the element at `count`. */
__attribute__((returns_nonnull)) void *grow(void *array, size_t count, size_t *capacity,
                                            size_t size);

typedef struct span {
    const char *data;
    size_t size;
} span;

static inline span span_of(const char *text) {
    return (span){text, strlen(text)};
}

static inline span span_between(const char *start, const char *end) {
    return (span){start, (size_t)(end - start)};
}

static inline span span_after(span text, size_t skipped) {
    return (span){text.data + skipped, text.size - skipped};
}

static inline bool span_equal(span a, span b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool span_starts(span text, const char *prefix) {
    return text.size >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool is_letter(char c) {
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static inline char lower(char c) {
    return is_letter(c) ? (char)(c | 0x20) : c;
}

/* Without the spaces, tabs, line breaks and no-break spaces at either end. */
span span_trim(span text);
char *span_copy(span text);
/* The text's place among lower-case words that `|` separates, ignoring its case, or -1. */
int word_index(span text, const char *words);

static inline bool is_one_of(span text, const char *words) {
    return word_index(text, words) >= 0;
}

/* The first of these bytes, or `end`. */
static inline const char *find_any(const char *at, const char *end, char a, char b, char c) {
#ifdef __SSE2__
    for (; end - at >= 16; at += 16) {
        __m128i block = _mm_loadu_si128((const __m128i *)at);
        int found = _mm_movemask_epi8(_mm_cmpeq_epi8(block, _mm_set1_epi8(a)) |
                                      _mm_cmpeq_epi8(block, _mm_set1_epi8(b)) |
                                      _mm_cmpeq_epi8(block, _mm_set1_epi8(c)));
        if (found) return at + __builtin_ctz((unsigned)found);
    }
#endif
    const uint64_t ones = UINT64_MAX / 255;
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, sizeof word);
        uint64_t x = word ^ ones * (uint8_t)a, y = word ^ ones * (uint8_t)b;
        uint64_t z = word ^ ones * (uint8_t)c;
        uint64_t zeros = (((x - ones) & ~x) | ((y - ones) & ~y) | ((z - ones) & ~z)) & ones << 7;
        if (zeros) return at + __builtin_ctzll(zeros) / 8;
    }
    while (at < end && *at != a && *at != b && *at != c) at++;
    return at;
}

/* Zeroed is empty. */
typedef struct buffer {
    char *data;
    size_t size, capacity;
} buffer;

void buffer_grow(buffer *b, size_t more);

/* Where the next `more` bytes go. The caller adds to `size`. */
static inline char *buffer_room(buffer *b, size_t more) {
    if (!b->data || b->capacity - b->size <= more) buffer_grow(b, more);
    return b->data + b->size;
}

static inline void buffer_add(buffer *b, span text) {
    if (text.size) memcpy(buffer_room(b, text.size), text.data, text.size);
    b->size += text.size;
}

static inline void buffer_put(buffer *b, const char *text) {
    buffer_add(b, span_of(text));
}

static inline void buffer_put_char(buffer *b, char c) {
    *buffer_room(b, 1) = c;
    b->size++;
}

static inline span buffer_span(const buffer *b) {
    return (span){b->data ? b->data : "", b->size};
}

PRINTF(2, 3) void buffer_printf(buffer *b, const char *format, ...);
void buffer_repeat(buffer *b, const char *text, size_t times);
void buffer_drop_front(buffer *b, size_t size);
/* The contents, followed by a NUL. */
char *buffer_text(buffer *b);
void buffer_free(buffer *b);

/* Owned strings. Zeroed is empty. */
typedef struct text_list {
    char **items;
    size_t count, capacity;
} text_list;

void text_list_add(text_list *list, span text);
/* Adds the trimmed parts between the commas that lie outside brackets and quotes. */
void text_list_split(text_list *list, const char *text);
void text_list_free(text_list *list);

static inline const char *const *text_list_items(const text_list *list) {
    return (const char *const *)list->items;
}

/* Words for a message, returned by value. */
typedef struct short_text {
    char text[72];
} short_text;

/* The start of a value, with "..." if there is more. */
short_text excerpt(span text);
/* "1,234", "1 row" and "1.2 MB". */
short_text grouped(uint64_t number);
short_text counted(uint64_t number, const char *noun);
short_text byte_size(uint64_t bytes);

/* Finds the name that a mistyped one resembles most. Start it with just `typed`. */
typedef struct suggestion {
    span typed;
    const char *best; /* NULL if none is near. */
    size_t distance;
} suggestion;

void suggestion_offer(suggestion *s, const char *name);

#endif
