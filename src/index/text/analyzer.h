/* Turns words into terms: compatibility normalisation, case and accent folding, stop words and
 * stemming. Any change to the terms needs a new TEXT_FORMAT_VERSION. */
#ifndef UPW_INDEX_TEXT_ANALYZER_H
#define UPW_INDEX_TEXT_ANALYZER_H

#include "index/text/text.h"
#include "index/text/words.h"

/* For one thread. Zeroed is safe to free. */
typedef struct text_analyzer {
    text_options options;
    bool english;
    struct sb_stemmer *stemmer; /* NULL without stemming. */
} text_analyzer;

STATUS analyzer_init(text_analyzer *a, const text_options *options, upw_error *err);
void analyzer_free(text_analyzer *a);
/* Folds the word in place, and neither stems nor drops it. */
void analyzer_fold(const text_analyzer *a, text_word *word);
/* Makes the word its term, which is empty if the word is not indexed. */
STATUS analyzer_make_term(text_analyzer *a, text_word *word, upw_error *err);

#endif
