/* Finds the terms of a part that a prefix or a fuzzy term stands for, and joins their postings into
 * one list without positions. If it kept only the first so many terms, whether a row matched would
 * depend on the other rows of its part, against FT1. So none is left out. */
#ifndef UPW_INDEX_TEXT_EXPAND_H
#define UPW_INDEX_TEXT_EXPAND_H

#include "index/text/dictionary.h"
#include "index/text/query.h"

/* Zeroed is ready. */
typedef struct term_expander {
    VEC(posting_list) found;
    postings joined;
    VEC(bytes) lists; /* What the joined lists point into. */
} term_expander;

/* `*list` comes as that of the pattern's own term, and becomes that of all its terms. If `missing`
 * has any range afterwards, it is of no use; it reads the part's lengths only otherwise. It is
 * valid until the expander forgets it or is freed. */
STATUS expander_find(term_expander *e, const text_part *part, const text_query *query,
                     const term_pattern *pattern, missing_ranges *missing, posting_list *list,
                     upw_error *err);
void expander_forget(term_expander *e);
void expander_free(term_expander *e);

#endif
