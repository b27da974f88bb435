/* The words that an index may leave out. */
#ifndef UPW_INDEX_TEXT_STOP_WORDS_H
#define UPW_INDEX_TEXT_STOP_WORDS_H

#include "index/text/text.h"

/* Each list is in byte order, with a space after each word. */
typedef struct stop_word_lists {
    const char *language;
    const char *always, *until_lance_13, *since_lance_14;
} stop_word_lists;

enum { STOP_WORD_LANGUAGES = 18 };
extern const stop_word_lists built_in_stop_words[STOP_WORD_LANGUAGES];

/* The list is in byte order, with the terminator after each word. */
bool word_list_has(slice list, uint8_t terminator, slice word);

/* `language` is Snowball's name. */
bool stop_words_exist(const char *language);
/* Whether the word, exactly as it is, is in the list that the options choose. */
bool stop_words_have(const text_options *options, const char *language, slice word);

#endif
