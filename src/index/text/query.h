/* A parsed query: a tree of terms, phrases and groups, whose nodes lie in one array. */
#ifndef UPW_INDEX_TEXT_QUERY_H
#define UPW_INDEX_TEXT_QUERY_H

#include "index/text/text.h"

#define NO_CLAUSE UINT32_MAX

typedef enum { CLAUSE_TERM, CLAUSE_PHRASE, CLAUSE_GROUP } clause_kind;

/* A row matches a group if it matches every required child and no excluded one, and, when none is
 * required, some optional one. Its score is the sum over the children that it matches. */
typedef enum { ROLE_REQUIRED, ROLE_OPTIONAL, ROLE_EXCLUDED } clause_role;

/* Bytes of the query's `texts`. */
typedef struct text_span {
    uint32_t start, size;
} text_span;

/* What a term stands for. Several terms of the index score as if they were one. */
typedef struct term_pattern {
    uint32_t column;
    text_span term;
    text_span prefix; /* Unless empty, also every term that starts with it. */
    uint32_t edits;   /* Also every term within this many edits. */
} term_pattern;

typedef struct text_clause {
    clause_kind kind;
    clause_role role; /* In its parent. */
    float boost;
    uint32_t first_child, next; /* A phrase's children are its terms, in order. */
    term_pattern pattern;
    uint32_t position; /* Of a term in its phrase. */
    bool best_only;    /* A group of optional children scores as the best of them, not the sum. */
    uint32_t slop;     /* Other words that a phrase may have between its own. */
    bool slop_each;    /* That many in each gap, as in Lance, and not in all. */
} text_clause;

struct text_query {
    VEC(text_clause) clauses; /* Some may not be in the tree. */
    uint32_t root;            /* NO_CLAUSE matches nothing. */
    uint32_t terms, expansions;
    bytes texts;
    const uint64_t *statistics; /* NULL: those of the segments searched. */
    size_t column_count;
    uint64_t fingerprints[];
};

static inline slice query_text(const text_query *query, text_span span) {
    return slice_of(query->texts.data + span.start, span.size);
}

static inline bool pattern_expands(const term_pattern *pattern) {
    return pattern->prefix.size || pattern->edits;
}

/* The children of a group or phrase that is being put together. Zeroed is empty. */
typedef struct clause_list {
    uint32_t first, last, count;
    uint32_t with_role[3];
} clause_list;

STATUS query_add_text(text_query *query, slice text, text_span *out, upw_error *err);
STATUS query_add_term(text_query *query, term_pattern pattern, uint32_t *out, upw_error *err);
/* Scales a clause's scores. NO_CLAUSE is allowed. */
void query_boost(text_query *query, uint32_t clause, float boost);
void query_join_phrase(text_query *query, clause_list *list, uint32_t term, uint32_t position);
/* Adds a child, or its children where that means the same. NO_CLAUSE adds nothing. */
void query_join_group(text_query *query, clause_list *list, uint32_t child, clause_role role);
/* Adds an optional child whole, to a list that query_close_best will close. */
void query_join_best(text_query *query, clause_list *list, uint32_t child);
/* Makes the list a group that scores as its best child. */
STATUS query_close_best(text_query *query, const clause_list *list, uint32_t *out, upw_error *err);
/* Makes the list a clause. With one child that is the child, and with none NO_CLAUSE. A list of
 * exclusions alone becomes the group of what they exclude. */
STATUS query_close_list(text_query *query, const clause_list *list, clause_kind kind, uint32_t *out,
                        upw_error *err);

#endif
