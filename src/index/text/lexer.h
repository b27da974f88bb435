/* Cuts a user's search words into tokens. What is not well-formed syntax stays inside a word, where
 * the analyzer sees punctuation, so nothing is an error. */
#ifndef UPW_INDEX_TEXT_LEXER_H
#define UPW_INDEX_TEXT_LEXER_H

#include "index/text/text.h"

typedef enum {
    SEARCH_END,
    SEARCH_WORD,
    SEARCH_PHRASE,
    SEARCH_OPEN,
    SEARCH_CLOSE,
    SEARCH_AND,
    SEARCH_OR,
    SEARCH_NOT
} search_token_kind;

enum { ANY_COLUMN = -1, NO_DISTANCE = -1 };

typedef struct search_token {
    search_token_kind kind;
    slice text;
    /* Before a word, a phrase or an opening bracket. */
    char sign; /* '+', '-' or 0. */
    ptrdiff_t column;
    /* After a word, a phrase or a closing bracket. */
    bool star;
    int distance;
    float boost;
} search_token;

typedef struct search_lexer {
    slice text;
    size_t at;
    text_syntax syntax;
    const text_column *columns;
    size_t column_count;
    size_t depth; /* Of open brackets. Those beyond TEXT_MAX_QUERY_NESTING give no tokens. */
} search_lexer;

/* Gives a closing bracket only for an opening one. */
search_token search_lexer_next(search_lexer *lexer);

#endif
