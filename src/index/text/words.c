#include "index/text/words.h"

#include <utf8proc.h>

typedef enum { SEPARATOR, LETTER, UNSPACED_LETTER, MARK } character_class;

static bool is_unspaced(int32_t c) {
    static const int32_t ranges[][2] = {
        {0x0e00, 0x0eff},   /* Thai, Lao */
        {0x1000, 0x109f},   /* Myanmar */
        {0x1100, 0x11ff},   /* Hangul jamo */
        {0x1780, 0x17ff},   /* Khmer */
        {0x3000, 0x9fff},   /* Kana, Bopomofo, Han */
        {0xac00, 0xd7ff},   /* Hangul syllables */
        {0xf900, 0xfaff},   /* Han compatibility forms */
        {0xff66, 0xffdc},   /* Half-width kana and Hangul */
        {0x20000, 0x3ffff}, /* Han extensions */
    };
    for (size_t i = 0; i < COUNT_OF(ranges) && c >= ranges[i][0]; i++)
        if (c <= ranges[i][1]) return true;
    return false;
}

/* Letters by category that compose with the character before them: Hangul vowels and final
 * consonants, and the half-width voicing signs. */
static bool composes_backwards(int32_t c) {
    return (c >= 0x1160 && c <= 0x11ff) || c == 0xff9e || c == 0xff9f;
}

static character_class classify(int32_t c) {
    enum { ZERO_WIDTH_SPACE = 0x200b };
    switch (utf8proc_category(c)) {
    case UTF8PROC_CATEGORY_LU:
    case UTF8PROC_CATEGORY_LL:
    case UTF8PROC_CATEGORY_LT:
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_LO:
    case UTF8PROC_CATEGORY_ND:
    case UTF8PROC_CATEGORY_NL:
    case UTF8PROC_CATEGORY_NO:
        if (composes_backwards(c)) return MARK;
        return is_unspaced(c) ? UNSPACED_LETTER : LETTER;
    case UTF8PROC_CATEGORY_MN:
    case UTF8PROC_CATEGORY_MC:
    case UTF8PROC_CATEGORY_ME: return MARK;
    case UTF8PROC_CATEGORY_CF: return c == ZERO_WIDTH_SPACE ? SEPARATOR : MARK;
    default: return SEPARATOR;
    }
}

static character_class peek(const word_splitter *s, size_t *size) {
    uint8_t first = *s->rest.data;
    *size = 1;
    if (first < 0x80) return ascii_word_bytes(first) ? LETTER : SEPARATOR;
    int32_t c;
    utf8proc_ssize_t used = utf8proc_iterate(s->rest.data, MIN(s->rest.size, 4), &c);
    *size = used > 0 ? (size_t)used : 1;
    return used > 0 ? classify(c) : SEPARATOR;
}

bool splitter_next_unicode(word_splitter *s, text_word *word) {
    size_t size = 0;
    character_class first = SEPARATOR;
    for (; s->rest.size; splitter_skip(s, size)) {
        first = peek(s, &size);
        if (first == LETTER || first == UNSPACED_LETTER) break;
    }
    if (!s->rest.size) return false;

    const uint8_t *start = s->rest.data;
    size_t kept = 0;
    character_class next;
    do {
        splitter_skip(s, size);
        if (s->rest.data - start <= WORD_BYTES) kept += size;
        next = s->rest.size ? peek(s, &size) : SEPARATOR;
    } while (next == MARK || (next == LETTER && first == LETTER));

    memcpy(word->text, start, kept);
    word_end_at(word, kept);
    word->normal = false;
    word->unspaced = first == UNSPACED_LETTER;
    return true;
}
