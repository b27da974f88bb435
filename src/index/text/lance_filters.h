/* Turns the tokens of Lance's tokenizers into the terms that Lance makes of them. The steps, each
 * of which an option turns off, are in this order: dropping long tokens, lower case, stemming,
 * dropping stop words, folding to ASCII. So a stop word is dropped only if it is its own stem. */
#ifndef UPW_INDEX_TEXT_LANCE_FILTERS_H
#define UPW_INDEX_TEXT_LANCE_FILTERS_H

#include "index/text/analyzer.h"

/* The term is empty if the token is not indexed. One that would be longer than a word ends in a
 * hash of the whole instead, so that it still equals only itself. */
STATUS lance_make_term(text_analyzer *a, slice token, text_word *out, upw_error *err);
/* Only lower case and folding, for a prefix. */
STATUS lance_fold(text_analyzer *a, slice token, text_word *out, upw_error *err);

#endif
