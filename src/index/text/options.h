/* The languages, and what a text index's options imply. */
#ifndef UPW_INDEX_TEXT_OPTIONS_H
#define UPW_INDEX_TEXT_OPTIONS_H

#include "index/text/text.h"

/* How a language is typed where a keyboard lacks its letters. */
typedef enum {
    SPELT_ONE_WAY,
    SPELT_WITHOUT_ACCENTS,
    SPELT_WITH_DIGRAPHS /* Both without accents, and with "ue" for "ü" and the like. */
} language_spelling;

typedef struct text_language {
    const char *name, *code;
    language_spelling spelling;
} text_language;

/* NULL if it is unknown, which checked options rule out. */
const text_language *language_of(const text_options *options);
bool language_is_english(const text_language *language);
/* English, and the language "none". */
bool language_has_english_stop_words(const text_language *language);

/* Both take checked options. */
bool options_stem(const text_options *options);
/* Whether analyzer_respell can give any terms. */
bool options_respell(const text_options *options);

#endif
