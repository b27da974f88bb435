/* Finds the terms of a part that a prefix or a fuzzy term stands for, and joins their postings into
 * one list without positions. If it kept only the first so many terms, whether a row matched would
 * depend on the other rows of its part, against FT1. So none is left out. */
#ifndef UPW_INDEX_TEXT_EXPAND_H
#define UPW_INDEX_TEXT_EXPAND_H

#include "index/text/part.h"
#include "index/text/query.h"

/* Zeroed is ready. */
typedef struct term_expander {
    VEC(posting_list) found;
    postings joined;
    VEC(bytes) lists; /* What the joined lists point into. */
} term_expander;

/* The list is valid until the expander is freed. */
STATUS expander_find(term_expander *e, const text_part *part, const text_query *query,
                     const term_pattern *pattern, posting_list *list, upw_error *err);
void expander_free(term_expander *e);

#endif
