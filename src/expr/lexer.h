/* Splits an expression's text into tokens, skipping spaces and comments. */
#ifndef UPW_EXPR_LEXER_H
#define UPW_EXPR_LEXER_H

#include "base/buffer.h"

typedef enum {
    SQL_END,
    SQL_SYMBOL,
    SQL_WORD,
    SQL_QUOTED_NAME,
    SQL_STRING,
    SQL_HEX_STRING,
    SQL_NUMBER,
    SQL_PARAMETER,
} sql_token_kind;

typedef struct sql_token {
    sql_token_kind kind;
    const char *start, *end; /* With any quotes. */
    /* A symbol, or a word in lower case, padded with NULs. Empty for other tokens, and for words
     * too long to mean anything to the language. */
    char word[24];
} sql_token;

/* Reads the first token from `text` on. After an error, out->start is where the trouble is. */
STATUS sql_next_token(const char *text, sql_token *out, upw_error *err);

static inline slice sql_token_text(const sql_token *t) {
    return slice_of(t->start, (size_t)(t->end - t->start));
}

/* Writes what a word or a quoted token stands for, and a NUL. Returns the size without it. */
size_t sql_unquote(const sql_token *t, char *to);

#endif
