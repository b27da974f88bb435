/* Analyses a word or a phrase of a search for one column, and makes its terms a clause. */
#ifndef UPW_INDEX_TEXT_WORD_CLAUSES_H
#define UPW_INDEX_TEXT_WORD_CLAUSES_H

#include "index/text/analyzer.h"
#include "index/text/lexer.h"
#include "index/text/query.h"

enum { MAX_EDITS = 2 };

/* A term of the word or phrase being analysed. */
typedef struct query_term {
    term_pattern pattern;
    uint32_t position;
    bool unspaced;
    bool continues; /* It is unspaced, and so is the term that it touches on the left. */
    /* A row may have it in place of the term before: it is a respelling of that word, or the first
     * part of that identifier. */
    bool alternative;
} query_term;

typedef struct clause_maker {
    text_query_options options;
    text_query *query;
    text_analyzer *analyzers; /* One for each column. */
    VEC(query_term) terms;
} clause_maker;

/* With `whole`, the terms of a word like wi-fi are one condition rather than
 * several words. Gives NO_CLAUSE if there are no terms. */
STATUS word_clause_make(clause_maker *m, const search_token *token, uint32_t column_number,
                        bool whole, uint32_t *out, upw_error *err);

#endif
