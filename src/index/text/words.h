/* Splits text into words: runs of letters and digits, with their combining marks. In scripts that
 * are written without spaces, each character is a word. Everything else separates words, invalid
 * UTF-8 included. ASCII is classified eight bytes at a time. */
#ifndef UPW_INDEX_TEXT_WORDS_H
#define UPW_INDEX_TEXT_WORDS_H

#include "base/buffer.h"

/* Longer words and terms are cut, between characters. */
enum { WORD_BYTES = 128 };

typedef struct text_word {
    uint8_t text[WORD_BYTES + 8]; /* Holds no NUL; 1 to 8 follow it, up to a multiple of 8. */
    uint32_t size;
    bool normal;   /* ASCII, and its case is already folded if it is to be. */
    bool unspaced; /* One character of a script without spaces. */
} text_word;

typedef struct word_splitter {
    slice rest;
    bool keep_case;
} word_splitter;

static inline slice word_slice(const text_word *word) {
    return slice_of(word->text, word->size);
}

static inline void word_end_at(text_word *word, size_t size) {
    word->size = (uint32_t)size;
    store_u64(word->text + size, 0);
}

#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

/* Sets the top bit of each byte that is an ASCII letter or digit. */
static inline uint64_t ascii_word_bytes(uint64_t chunk) {
    uint64_t low = chunk & EACH_BYTE(0x7f), lower = low | EACH_BYTE(0x20);
    uint64_t letters = (lower + EACH_BYTE(0x80 - 'a')) & ~(lower + EACH_BYTE(0x7f - 'z'));
    uint64_t digits = (low + EACH_BYTE(0x80 - '0')) & ~(low + EACH_BYTE(0x7f - '9'));
    return (letters | digits) & ~chunk & EACH_BYTE(0x80);
}

/* Eight bytes from `at`, with zeros past the end. */
static inline uint64_t text_chunk(slice text, size_t at) {
    if (LIKELY(text.size - at >= 8)) return load_u64(text.data + at);
    uint64_t chunk = 0;
    for (size_t i = text.size; i > at; i--) chunk = chunk << 8 | text.data[i - 1];
    return chunk;
}

static inline void splitter_skip(word_splitter *s, size_t size) {
    s->rest = slice_of(s->rest.data + size, s->rest.size - size);
}

/* The general case of splitter_next. */
bool splitter_next_unicode(word_splitter *s, text_word *word);

/* The top bit of the chunk's first byte that is no ASCII letter or digit, or 0. */
static inline uint64_t ascii_first_stop(uint64_t chunk) {
    uint64_t stops = ~ascii_word_bytes(chunk) & EACH_BYTE(0x80);
    return stops & -stops;
}

static inline bool splitter_give_ascii(word_splitter *s, text_word *word, size_t size) {
    word->size = (uint32_t)size;
    word->normal = true;
    word->unspaced = false;
    splitter_skip(s, size);
    return true;
}

/* False when no word is left. */
static inline bool splitter_next(word_splitter *s, text_word *word) {
    for (;;) {
        uint64_t chunk = text_chunk(s->rest, 0);
        uint64_t starts = ascii_word_bytes(chunk) | (chunk & EACH_BYTE(0x80));
        if (!starts && s->rest.size <= 8) return false;
        splitter_skip(s, starts ? (size_t)__builtin_ctzll(starts) / 8 : 8);
        if (starts) break;
    }
    uint64_t lower = s->keep_case ? 0 : EACH_BYTE(0x20); /* Digits have this bit already. */
    if (s->rest.size >= 16) { /* A word of under 16 bytes, with no branch on its size. */
        uint64_t low = load_u64(s->rest.data), high = load_u64(s->rest.data + 8);
        uint64_t low_stop = ascii_first_stop(low), goes_on = -(uint64_t)(low_stop == 0);
        uint64_t high_stop = ascii_first_stop(high) & goes_on, stop = low_stop | high_stop;
        if (LIKELY(stop && !((low & low_stop) | (high & high_stop)))) {
            store_u64(word->text, (low | lower) & ((low_stop >> 7) - 1));
            store_u64(word->text + 8, (high | lower) & ((high_stop >> 7) - 1) & goes_on);
            return splitter_give_ascii(s, word, (goes_on & 8) + (size_t)__builtin_ctzll(stop) / 8);
        }
    }
    for (size_t size = 0; size < WORD_BYTES; size += 8) {
        uint64_t chunk = text_chunk(s->rest, size), stop = ascii_first_stop(chunk);
        if (chunk & stop) break;
        store_u64(word->text + size, (chunk | lower) & ((stop >> 7) - 1));
        if (stop) return splitter_give_ascii(s, word, size + (size_t)__builtin_ctzll(stop) / 8);
    }
    return splitter_next_unicode(s, word);
}

#endif
