/* Characters as Lance's tokenizers see them. */
#ifndef UPW_INDEX_TEXT_CHARACTERS_H
#define UPW_INDEX_TEXT_CHARACTERS_H

#include <utf8proc.h>

#include "base/buffer.h"

enum { REPLACEMENT_CHARACTER = 0xfffd };

/* Reads the character at `*at`, and moves past it. A byte that is not UTF-8 is a replacement
 * character. */
static inline int32_t character_next(slice text, size_t *at) {
    int32_t c = text.data[*at];
    utf8proc_ssize_t size =
        c < 0x80 ? 1 : utf8proc_iterate(text.data + *at, MIN(text.size - *at, 4), &c);
    *at += size > 0 ? (size_t)size : 1;
    return size > 0 ? c : REPLACEMENT_CHARACTER;
}

/* Must have succeeded before a character beyond ASCII is tested. */
STATUS characters_prepare(upw_error *err);
bool character_is_alphanumeric_beyond_ascii(int32_t c);

/* A number, or what Unicode calls alphabetic: letters, and such marks as the vowel signs of Indic
 * scripts, but not accents. */
static inline bool character_is_alphanumeric(int32_t c) {
    if (c >= 0x80) return character_is_alphanumeric_beyond_ascii(c);
    return (unsigned)((c | 0x20) - 'a') < 26 || (unsigned)(c - '0') < 10;
}

static inline bool character_is_mark(int32_t c) {
    utf8proc_category_t category = utf8proc_category(c);
    return category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME;
}

#endif
