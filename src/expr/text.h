/* What the functions on text share.
 *
 * A value can have hundreds of megabytes, so whatever walks one stops early if the call is
 * interrupted (E2 in eval.h). Its answer is then wrong, but lies within the text. */
#ifndef UPW_EXPR_TEXT_H
#define UPW_EXPR_TEXT_H

#include "expr/eval.h"

/* How much is copied or searched in one go. */
enum { TEXT_BLOCK_BYTES = 256 << 10 };

static inline slice part_of(slice text, size_t start, size_t end) {
    return slice_of(text.data + start, end - start);
}

/* Where the character at `at` ends. Safe on any bytes. */
static inline size_t character_end(slice text, size_t at) {
    do at++;
    while (at < text.size && (text.data[at] & 0xc0) == 0x80);
    return at;
}

int64_t count_characters(call *c, slice text);
/* Where the text is after `count` more characters from `at`, or its end. */
size_t skip_characters(call *c, slice text, size_t at, int64_t count);
/* The character at `*at`, which it moves on. A byte that is not UTF-8 gives minus itself. */
int32_t next_code_point(slice text, size_t *at);
bool is_letter_or_digit(int32_t point);
bool text_is_utf8(call *c, slice text);
void copy_text(call *c, uint8_t *to, slice from);

size_t find_in_long_text(call *c, slice text, size_t from, slice needle);

/* The first place of `needle` from `from` on, or SIZE_MAX. */
static inline size_t find_bytes(call *c, slice text, size_t from, slice needle) {
    enum { SHORT_TEXT_BYTES = 32 }; /* Searched before memmem would have set up its table. */
    if (needle.size == 0) return from;
    if (needle.size > text.size - from) return SIZE_MAX;
    if (text.size - from > SHORT_TEXT_BYTES) return find_in_long_text(c, text, from, needle);
    for (size_t at = from; at <= text.size - needle.size; at++)
        if (text.data[at] == needle.data[0] &&
            text.data[at + needle.size - 1] == needle.data[needle.size - 1] &&
            memcmp(text.data + at, needle.data, needle.size) == 0)
            return at;
    return SIZE_MAX;
}

/* Gives a copy of the text that lasts as long as the chunk's datums. */
STATUS keep_text(call *c, slice text, datum *out);

/* Text that a call builds piece by piece. Start it as {.call = c}. */
typedef struct text_writer {
    call *call;
    uint8_t *data;
    size_t size, capacity;
} text_writer;

/* Appends, and sets the call's result to all that was written. */
STATUS text_write(text_writer *w, slice piece);

#endif
