#include "index/text/lance_filters.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "index/text/characters.h"
#include "index/text/stop_words.h"

enum {
    MAX_DECOMPOSED = 18, /* U+FDFA. */
    HASH_DIGITS = 16,
    CAPITAL_I_WITH_DOT = 0x130,
    COMBINING_DOT = 0x307
};

/* A term cannot be empty, so this noncharacter stands for the raw token of an empty string. */
#define EMPTY_TERM "\xef\xbf\xbe"

/* There is room for it. */
static void put_character(bytes *to, int32_t c) {
    to->size += (size_t)utf8proc_encode_char(c, to->data + to->size);
}

/* Copies the token, in lower case if that is asked for. A term cannot hold a NUL either. */
static upw_status lower(text_analyzer *a, slice token, slice *out, upw_error *err) {
    bytes *to = &a->lowered;
    to->size = 0;
    TRY(bytes_reserve(to, 3 * token.size, err));
    for (size_t at = 0; at < token.size;) {
        int32_t c = character_next(token, &at);
        if (c == 0) c = REPLACEMENT_CHARACTER;
        put_character(to, a->options.keep_case ? c : utf8proc_tolower(c));
        if (c == CAPITAL_I_WITH_DOT && !a->options.keep_case) put_character(to, COMBINING_DOT);
    }
    *out = bytes_slice(to);
    return UPW_OK;
}

/* The letters beyond those of plain_spelling that Lance folds. */
static const char *lances_plain_spelling(int32_t c) {
    switch (c) {
    case 0x138: return "k";
    case 0x14a: return "N";
    case 0x14b: return "n";
    case 0x166: return "T";
    case 0x167: return "t";
    case 0x1e9e: return "SS";
    default: return plain_spelling(c);
    }
}

/* Keeps what the character's compatibility decomposition has of ASCII, or if that is nothing, the
 * character. So "é" becomes "e" and "½" becomes "12", but "й" stays. */
static upw_status fold_character(int32_t c, bytes *to, upw_error *err) {
    TRY(bytes_reserve(to, 2 * (size_t)MAX_DECOMPOSED, err));
    int32_t parts[MAX_DECOMPOSED] = {c};
    utf8proc_ssize_t count =
        c < 0x80 ? 1
                 : utf8proc_decompose_char(c, parts, MAX_DECOMPOSED,
                                           UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT, &(int){0});
    size_t before = to->size;
    for (utf8proc_ssize_t i = 0; i < MIN(count, MAX_DECOMPOSED); i++) {
        if (parts[i] < 0x80) put_character(to, parts[i]);
        for (const char *plain = lances_plain_spelling(parts[i]); plain && *plain; plain++)
            put_character(to, *plain);
    }
    if (to->size == before) put_character(to, c);
    return UPW_OK;
}

static upw_status fold(text_analyzer *a, slice *text, upw_error *err) {
    if (a->options.keep_accents) return UPW_OK;
    a->folded.size = 0;
    for (size_t at = 0; at < text->size;)
        TRY(fold_character(character_next(*text, &at), &a->folded, err));
    *text = bytes_slice(&a->folded);
    return UPW_OK;
}

/* Copies up to `most` bytes, and ends between characters. */
static void copy_start(slice text, size_t most, text_word *out) {
    size_t size = MIN(text.size, most);
    while (size && size < text.size && (text.data[size] & 0xc0) == 0x80) size--;
    if (size) memcpy(out->text, text.data, size);
    word_end_at(out, size);
}

upw_status lance_make_term(text_analyzer *a, slice token, text_word *out, upw_error *err) {
    const text_options *o = &a->options;
    word_end_at(out, 0);
    if (o->drop_long_tokens && token.size >= o->long_token_bytes) return UPW_OK;
    slice text;
    TRY(lower(a, token, &text, err));
    if (a->stemmer.library) TRY(stemmer_stem(&a->stemmer, text, &text, err));
    if (o->drop_stop_words && stop_words_have(o, a->language->name, text)) return UPW_OK;
    TRY(fold(a, &text, err));
    if (text.size == 0) text = slice_of_text(EMPTY_TERM);
    if (text.size <= WORD_BYTES) {
        copy_start(text, WORD_BYTES, out);
        return UPW_OK;
    }
    copy_start(text, WORD_BYTES - HASH_DIGITS, out);
    snprintf((char *)out->text + out->size, HASH_DIGITS + 1, "%016" PRIx64,
             hash_bytes(text.data, text.size, 0));
    word_end_at(out, out->size + HASH_DIGITS);
    return UPW_OK;
}

upw_status lance_fold(text_analyzer *a, slice token, text_word *out, upw_error *err) {
    slice text;
    TRY(lower(a, token, &text, err));
    TRY(fold(a, &text, err));
    copy_start(text, WORD_BYTES - HASH_DIGITS, out);
    return UPW_OK;
}
