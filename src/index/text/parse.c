/* Parses search words into clauses.
 *
 *     list    = chain { [OR] chain }
 *     chain   = operand { AND operand }      with require_all, the AND may be left out
 *     operand = { NOT } [+|-] [column:] ( word | "phrase" | "(" list ")" ) suffixes
 *
 * An operator that lacks an operand is a word. */
#include "index/text/word_clauses.h"

typedef struct query_parser {
    search_lexer lexer;
    search_token token, next;
    clause_maker maker;
} query_parser;

typedef struct query_operand {
    uint32_t clause;
    clause_role role; /* Optional unless something said otherwise. */
} query_operand;

static void advance(query_parser *p) {
    p->token = p->next;
    p->next = search_lexer_next(&p->lexer);
}

static bool starts_operand(search_token_kind kind) {
    return kind != SEARCH_END && kind != SEARCH_CLOSE && kind != SEARCH_AND && kind != SEARCH_OR;
}

static bool at_operator(const query_parser *p, search_token_kind kind) {
    return p->token.kind == kind && starts_operand(p->next.kind);
}

static bool at_end_of_list(const query_parser *p) {
    return p->token.kind == SEARCH_END || p->token.kind == SEARCH_CLOSE;
}

static upw_status make_in_columns(query_parser *p, const search_token *token, bool whole,
                                  uint32_t *out, upw_error *err) {
    clause_list columns = {0};
    for (uint32_t i = 0; i < p->lexer.column_count; i++) {
        if (token->column != ANY_COLUMN && token->column != (ptrdiff_t)i) continue;
        uint32_t clause;
        TRY(word_clause_make(&p->maker, token, i, whole, &clause, err));
        if (p->lexer.columns[i].boost)
            query_boost(p->maker.query, clause, p->lexer.columns[i].boost);
        query_join_group(p->maker.query, &columns, clause, ROLE_OPTIONAL);
    }
    return query_close_list(p->maker.query, &columns, CLAUSE_GROUP, out, err);
}

static upw_status close_group(query_parser *p, const clause_list *list, query_operand *out,
                              upw_error *err) {
    bool negative = list->count && list->with_role[ROLE_EXCLUDED] == list->count;
    out->role = negative ? ROLE_EXCLUDED : ROLE_OPTIONAL;
    return query_close_list(p->maker.query, list, CLAUSE_GROUP, &out->clause, err);
}

static upw_status parse_list(query_parser *p, ptrdiff_t default_column, query_operand *out,
                             upw_error *err);

static upw_status parse_operand(query_parser *p, ptrdiff_t default_column, bool after_and,
                                query_operand *out, upw_error *err) {
    bool negated = false;
    for (; at_operator(p, SEARCH_NOT); advance(p)) negated = !negated;
    search_token token = p->token;
    advance(p);
    negated ^= token.sign == '-';
    if (token.column == ANY_COLUMN) token.column = default_column;
    if (token.kind == SEARCH_OPEN) {
        TRY(parse_list(p, token.column, out, err));
        negated ^= out->role == ROLE_EXCLUDED;
        token.boost = p->token.boost;
        advance(p);
    } else {
        bool whole = negated || token.sign || after_and || at_operator(p, SEARCH_AND);
        if (negated && token.distance == NO_DISTANCE) token.distance = 0;
        TRY(make_in_columns(p, &token, whole, &out->clause, err));
    }
    query_boost(p->maker.query, out->clause, token.boost);
    out->role = negated ? ROLE_EXCLUDED : token.sign == '+' ? ROLE_REQUIRED : ROLE_OPTIONAL;
    return UPW_OK;
}

static bool chain_goes_on(const query_parser *p) {
    if (at_operator(p, SEARCH_AND)) return true;
    return p->maker.options.require_all && !at_end_of_list(p) && !at_operator(p, SEARCH_OR);
}

static upw_status parse_chain(query_parser *p, ptrdiff_t default_column, query_operand *out,
                              upw_error *err) {
    TRY(parse_operand(p, default_column, false, out, err));
    if (!chain_goes_on(p)) return UPW_OK;
    clause_list chain = {0};
    for (;;) {
        query_join_group(p->maker.query, &chain, out->clause,
                         out->role == ROLE_EXCLUDED ? ROLE_EXCLUDED : ROLE_REQUIRED);
        if (!chain_goes_on(p)) return close_group(p, &chain, out, err);
        bool after_and = at_operator(p, SEARCH_AND);
        if (after_and) advance(p);
        TRY(parse_operand(p, default_column, after_and, out, err));
    }
}

static upw_status parse_list(query_parser *p, ptrdiff_t default_column, query_operand *out,
                             upw_error *err) {
    clause_list list = {0};
    while (!at_end_of_list(p)) {
        query_operand chain;
        TRY(parse_chain(p, default_column, &chain, err));
        query_join_group(p->maker.query, &list, chain.clause, chain.role);
        if (at_operator(p, SEARCH_OR)) advance(p);
    }
    return close_group(p, &list, out, err);
}

static upw_status start_query(query_parser *p, const text_column *columns, size_t count,
                              upw_error *err) {
    enum { USUAL_TEXT_BYTES = 128 };
    if (!(p->maker.query = mem_zalloc(sizeof *p->maker.query + count * sizeof(uint64_t), 1)))
        return FAIL_MEMORY(err);
    p->maker.query->column_count = count;
    TRY(bytes_reserve(&p->maker.query->texts, USUAL_TEXT_BYTES, err));
    TRY(NEW(p->maker.analyzers, count, err));
    for (size_t i = 0; i < count; i++) {
        if (!(columns[i].boost >= 0 && columns[i].boost <= TEXT_MAX_BOOST))
            return FAIL(err, UPW_INVALID, "the boost of column '%s' must be between 0 and %.0f",
                        columns[i].name ? columns[i].name : "", TEXT_MAX_BOOST);
        TRY(analyzer_init(&p->maker.analyzers[i], &columns[i].options, err));
        p->maker.query->fingerprints[i] = text_options_fingerprint(&columns[i].options);
    }
    return UPW_OK;
}

static upw_status end_query(query_parser *p, size_t column_count, upw_status rc, text_query **out) {
    for (size_t i = 0; p->maker.analyzers && i < column_count; i++)
        analyzer_free(&p->maker.analyzers[i]);
    mem_free(p->maker.analyzers);
    mem_free(p->maker.terms.at);
    if (rc == UPW_OK)
        *out = p->maker.query;
    else
        text_query_free(p->maker.query);
    return rc;
}

/* Exclusions alone match nothing. */
static uint32_t matched_by(query_operand whole) {
    return whole.role == ROLE_EXCLUDED ? NO_CLAUSE : whole.clause;
}

static upw_status parse_all(query_parser *p, search_lexer lexer, ptrdiff_t default_column,
                            uint32_t *out, upw_error *err) {
    query_operand whole;
    p->lexer = lexer;
    advance(p);
    advance(p);
    TRY(parse_list(p, default_column, &whole, err));
    *out = matched_by(whole);
    return UPW_OK;
}

/* Whether the words use none of the syntax, but for brackets, which then mean nothing. */
static bool are_plain(search_lexer lexer) {
    for (;;) {
        search_token t = search_lexer_next(&lexer);
        if (t.kind == SEARCH_END) return true;
        if ((t.kind != SEARCH_WORD && t.kind != SEARCH_OPEN && t.kind != SEARCH_CLOSE) || t.sign ||
            t.column != ANY_COLUMN || t.star || t.distance != NO_DISTANCE || t.boost != 1)
            return false;
    }
}

/* Lance gives a column's tokenizer the whole text, so that "new york" is one raw token and its
 * n-grams span the space. It searches each column apart, and a row scores as in its best. */
static upw_status parse_as_lance(query_parser *p, search_lexer lexer, ptrdiff_t default_column,
                                 uint32_t *out, upw_error *err) {
    search_token all = {SEARCH_WORD, lexer.text, .distance = NO_DISTANCE};
    clause_list columns = {0};
    p->lexer = lexer;
    for (all.column = 0; all.column < (ptrdiff_t)lexer.column_count; all.column++) {
        if (default_column != ANY_COLUMN && default_column != all.column) continue;
        TRY(analyzer_is_lances(&p->maker.analyzers[all.column])
                ? make_in_columns(p, &all, false, out, err)
                : parse_all(p, lexer, all.column, out, err));
        query_join_best(p->maker.query, &columns, *out);
    }
    return query_close_best(p->maker.query, &columns, out, err);
}

static upw_status parse_words(query_parser *p, search_lexer lexer, ptrdiff_t default_column,
                              uint32_t *out, upw_error *err) {
    if (p->maker.options.fuzziness > MAX_EDITS)
        return FAIL(err, UPW_INVALID, "fuzziness is %u, but can be at most %d",
                    p->maker.options.fuzziness, MAX_EDITS);
    bool has_lances = false;
    for (size_t i = 0; i < lexer.column_count; i++)
        has_lances |= analyzer_is_lances(&p->maker.analyzers[i]);
    return has_lances && are_plain(lexer) ? parse_as_lance(p, lexer, default_column, out, err)
                                          : parse_all(p, lexer, default_column, out, err);
}

upw_status text_query_parse(slice words, const text_column *columns, size_t column_count,
                            const text_query_options *options, text_query **out, upw_error *err) {
    query_parser p = {.maker.options = options ? *options : (text_query_options){0}};
    search_lexer lexer = {words, 0, p.maker.options.syntax, columns, column_count};
    upw_status rc = start_query(&p, columns, column_count, err);
    if (rc == UPW_OK) rc = parse_words(&p, lexer, ANY_COLUMN, &p.maker.query->root, err);
    return end_query(&p, column_count, rc, out);
}

typedef struct node_reader {
    const text_node *next;
    const text_column *columns;
    size_t default_count;
} node_reader;

static upw_status parse_node(query_parser *p, node_reader *r, uint32_t *out, upw_error *err) {
    static const clause_role roles[] = {
        [UPW_SHOULD] = ROLE_OPTIONAL, [UPW_MUST] = ROLE_REQUIRED, [UPW_MUST_NOT] = ROLE_EXCLUDED};
    const text_node *node = r->next++;
    const upw_text_clause *c = node->clause;
    if (c->words) {
        search_lexer lexer = {slice_of_text(c->words), 0, node->syntax, r->columns,
                              c->column ? p->maker.query->column_count : r->default_count};
        p->maker.options = (text_query_options){c->match_all, node->syntax, c->fuzziness};
        TRY(parse_words(p, lexer, c->column ? (ptrdiff_t)node->column : ANY_COLUMN, out, err));
    } else {
        clause_list list = {0};
        for (size_t i = 0; i < c->clause_count; i++) {
            TRY(parse_node(p, r, out, err));
            query_join_group(p->maker.query, &list, *out, roles[c->clauses[i].occur]);
        }
        query_operand whole;
        TRY(close_group(p, &list, &whole, err));
        *out = matched_by(whole);
    }
    if (c->boost) query_boost(p->maker.query, *out, c->boost);
    return UPW_OK;
}

upw_status text_query_combine(const text_node *nodes, const text_column *columns,
                              size_t column_count, size_t default_count, text_query **out,
                              upw_error *err) {
    query_parser p = {0};
    node_reader r = {nodes, columns, default_count};
    upw_status rc = start_query(&p, columns, column_count, err);
    if (rc == UPW_OK) rc = parse_node(&p, &r, &p.maker.query->root, err);
    return end_query(&p, column_count, rc, out);
}
