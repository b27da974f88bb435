/* Cuts text where Lance's tokenizers do: every text_tokenizer but TOKENIZER_WORDS. */
#ifndef UPW_INDEX_TEXT_TOKENIZER_H
#define UPW_INDEX_TEXT_TOKENIZER_H

#include "index/text/text.h"

typedef struct text_token {
    slice text; /* Within the tokenizer's text. Only a raw token can be empty. */
    /* From 0. It is that of the token before, or one more. The n-grams that start at one character
     * share a position, and so do an identifier and its first part. */
    size_t position;
} text_token;

typedef struct tokenizer {
    const text_options *options;
    slice text;
    size_t at;       /* Where the next token is looked for. */
    size_t position; /* Of the next token. */
    /* Where the last n-gram ended, or the identifier ends whose parts are being given. */
    size_t end;
    uint32_t length; /* The characters of that n-gram. */
} tokenizer;

STATUS tokenizer_check(const text_options *options, upw_error *err);
/* It borrows the options, which have been checked, and the text. */
void tokenizer_start(tokenizer *t, const text_options *options, slice text);
/* False when no token is left. */
bool tokenizer_next(tokenizer *t, text_token *out);

#endif
