/* Turns words into terms: compatibility normalisation, case and accent folding, stop words and
 * stemming. The tokens of Lance's tokenizers take the steps of lance_filters.h instead. */
#ifndef UPW_INDEX_TEXT_ANALYZER_H
#define UPW_INDEX_TEXT_ANALYZER_H

#include "index/text/options.h"
#include "index/text/stemmer.h"
#include "index/text/words.h"

/* For one thread. Zeroed is safe to free. */
typedef struct text_analyzer {
    text_options options;
    const text_language *language;
    bool english; /* It stems English. */
    bool respells;
    stemmer stemmer;       /* Zeroed without stemming. */
    bytes lowered, folded; /* Room for Lance's filters. */
} text_analyzer;

STATUS analyzer_init(text_analyzer *a, const text_options *options, upw_error *err);
void analyzer_free(text_analyzer *a);

static inline bool analyzer_is_lances(const text_analyzer *a) {
    return a->options.tokenizer != TOKENIZER_WORDS;
}

/* The plain spelling of a Latin letter that Unicode does not decompose, or NULL. */
const char *plain_spelling(int32_t c);
/* Folds the word in place, and neither stems nor drops it. */
void analyzer_fold(const text_analyzer *a, text_word *word);
/* Makes the word its term, which is empty if the word is not indexed. */
STATUS analyzer_make_term(text_analyzer *a, text_word *word, upw_error *err);

/* People type "informacion" for "información", and "Mueller" for "Müller". A stemmer goes by the
 * accents, so such spellings may have other stems than the proper one. A word with accents
 * therefore stands for those stems too, in rows and in queries alike. */
enum { MAX_RESPELLINGS = 2 };

typedef struct respellings {
    text_word terms[MAX_RESPELLINGS];
    size_t count;
} respellings;

/* The further terms of a word as it was split, whose own term is `term`. */
STATUS analyzer_respell(text_analyzer *a, const text_word *word, const text_word *term,
                        respellings *out, upw_error *err);

#endif
