/* Parses search words, and analyses them for each column.
 *
 *     list    = chain { [OR] chain }
 *     chain   = operand { AND operand }      with require_all, the AND may be left out
 *     operand = { NOT } [+|-] [column:] ( word | "phrase" | "(" list ")" ) suffixes
 *
 * An operator that lacks an operand is a word. */
#include "index/text/lance_filters.h"
#include "index/text/lexer.h"
#include "index/text/query.h"
#include "index/text/tokenizer.h"

enum { MAX_EDITS = 2 };

/* A term of the word or phrase being analysed. */
typedef struct piece {
    term_pattern pattern;
    uint32_t position;
    bool unspaced;
    bool continues; /* It is unspaced, and so is the piece that it touches on the left. */
    /* A row may have it in place of the piece before: it is a respelling of that word, or the first
     * part of that identifier. */
    bool alternative;
} piece;

typedef struct parser {
    search_lexer lexer;
    search_token token, next;
    text_query_options options;
    text_query *query;
    text_analyzer *analyzers;
    VEC(piece) pieces;
} parser;

typedef struct operand {
    uint32_t clause;
    clause_role role; /* Optional unless something said otherwise. */
} operand;

static void advance(parser *p) {
    p->token = p->next;
    p->next = search_lexer_next(&p->lexer);
}

static bool starts_operand(search_token_kind kind) {
    return kind != SEARCH_END && kind != SEARCH_CLOSE && kind != SEARCH_AND && kind != SEARCH_OR;
}

static bool at_operator(const parser *p, search_token_kind kind) {
    return p->token.kind == kind && starts_operand(p->next.kind);
}

static bool at_end_of_list(const parser *p) {
    return p->token.kind == SEARCH_END || p->token.kind == SEARCH_CLOSE;
}

static bool has_more_words(word_splitter splitter) {
    text_word word;
    return splitter_next(&splitter, &word);
}

/* Leaves the term empty if the word is neither indexed nor a prefix. */
static upw_status analyze_word(parser *p, text_word *word, bool as_prefix, term_pattern *pattern,
                               upw_error *err) {
    text_analyzer *analyzer = &p->analyzers[pattern->column];
    if (as_prefix) {
        text_word folded = *word;
        analyzer_fold(analyzer, &folded);
        TRY(query_add_text(p->query, word_slice(&folded), &pattern->prefix, err));
    }
    TRY(analyzer_make_term(analyzer, word, err));
    pattern->term = pattern->prefix;
    return word->size ? query_add_text(p->query, word_slice(word), &pattern->term, err) : UPW_OK;
}

static upw_status add_respellings(parser *p, const text_word *word, const text_word *term, piece of,
                                  upw_error *err) {
    respellings others;
    TRY(analyzer_respell(&p->analyzers[of.pattern.column], word, term, &others, err));
    of.alternative = true;
    for (size_t i = 0; i < others.count; i++) {
        TRY(query_add_text(p->query, word_slice(&others.terms[i]), &of.pattern.term, err));
        TRY(VEC_PUSH(p->pieces, of, err));
    }
    return UPW_OK;
}

/* Both stop just past the limit on terms, which adding them then reports. */
static upw_status split_words(parser *p, const search_token *token, uint32_t scope,
                              upw_error *err) {
    word_splitter splitter = {token->text, p->analyzers[scope].options.keep_case};
    const uint8_t *unspaced_end = NULL;
    text_word word;
    for (uint32_t position = 0;
         p->pieces.count <= TEXT_MAX_QUERY_TERMS && splitter_next(&splitter, &word); position++) {
        piece found = {{scope},
                       position,
                       word.unspaced,
                       word.unspaced && splitter.rest.data - word.size == unspaced_end};
        bool as_prefix = token->kind != SEARCH_PHRASE && token->star && !word.unspaced &&
                         !has_more_words(splitter);
        text_word term = word;
        TRY(analyze_word(p, &term, as_prefix, &found.pattern, err));
        unspaced_end = found.unspaced && found.pattern.term.size ? splitter.rest.data : NULL;
        if (found.pattern.term.size) TRY(VEC_PUSH(p->pieces, found, err));
        TRY(add_respellings(p, &word, &term, found, err));
    }
    return UPW_OK;
}

static upw_status split_tokens(parser *p, const search_token *token, uint32_t scope,
                               upw_error *err) {
    text_analyzer *analyzer = &p->analyzers[scope];
    bool has_prefix = token->kind != SEARCH_PHRASE && token->star;
    tokenizer t;
    text_token each, next;
    tokenizer_start(&t, &analyzer->options, token->text);
    for (bool more = tokenizer_next(&t, &next); more && p->pieces.count <= TEXT_MAX_QUERY_TERMS;) {
        each = next;
        more = tokenizer_next(&t, &next);
        piece found = {{scope}, (uint32_t)each.position};
        found.alternative = analyzer->options.tokenizer == TOKENIZER_CODE && p->pieces.count &&
                            p->pieces.at[p->pieces.count - 1].position == found.position;
        text_word word;
        if (has_prefix && !more && each.text.size) {
            TRY(lance_fold(analyzer, each.text, &word, err));
            TRY(query_add_text(p->query, word_slice(&word), &found.pattern.prefix, err));
        }
        found.pattern.term = found.pattern.prefix;
        TRY(lance_make_term(analyzer, each.text, &word, err));
        if (word.size) TRY(query_add_text(p->query, word_slice(&word), &found.pattern.term, err));
        if (found.pattern.term.size) TRY(VEC_PUSH(p->pieces, found, err));
    }
    return UPW_OK;
}

static upw_status split_pieces(parser *p, const search_token *token, uint32_t scope,
                               upw_error *err) {
    p->pieces.count = 0;
    return analyzer_is_lances(&p->analyzers[scope]) ? split_tokens(p, token, scope, err)
                                                    : split_words(p, token, scope, err);
}

/* The piece and its alternatives. */
static size_t count_choices(const piece *first, const piece *end) {
    const piece *at = first + 1;
    while (at < end && at->alternative) at++;
    return (size_t)(at - first);
}

/* At each position it takes that choice, or else the last. */
static upw_status make_one_phrase(parser *p, const piece *pieces, size_t count, size_t choice,
                                  uint32_t slop, uint32_t *out, upw_error *err) {
    clause_list terms = {0};
    for (size_t i = 0, choices; i < count; i += choices) {
        choices = count_choices(pieces + i, pieces + count);
        uint32_t term;
        TRY(query_add_term(p->query, pieces[i + MIN(choice, choices - 1)].pattern, &term, err));
        query_join_phrase(p->query, &terms, term, pieces[i].position - pieces[0].position);
    }
    TRY(query_close_list(p->query, &terms, CLAUSE_PHRASE, out, err));
    if (terms.count < 2) return UPW_OK;
    text_clause *phrase = &p->query->clauses.at[*out];
    phrase->slop = slop;
    phrase->slop_each = slop && analyzer_is_lances(&p->analyzers[pieces->pattern.column]);
    return UPW_OK;
}

/* One phrase of the first choices, one of the second, and so on. */
static upw_status make_phrase(parser *p, const piece *pieces, size_t count, uint32_t slop,
                              uint32_t *out, upw_error *err) {
    size_t most = 0;
    for (size_t i = 0, choices; i < count; i += choices) {
        choices = count_choices(pieces + i, pieces + count);
        most = MAX(most, choices);
    }
    clause_list phrases = {0};
    for (size_t choice = 0; choice < most; choice++) {
        TRY(make_one_phrase(p, pieces, count, choice, slop, out, err));
        query_join_best(p->query, &phrases, *out);
    }
    return query_close_best(p->query, &phrases, out, err);
}

/* The mean of the term, the terms within one edit, and so on: nearer ones score in more of them. */
static upw_status make_fuzzy(parser *p, term_pattern pattern, uint32_t edits, uint32_t *out,
                             upw_error *err) {
    slice text = query_text(p->query, pattern.term);
    uint32_t characters = 0;
    for (size_t i = 0; i < text.size; i++) characters += (text.data[i] & 0xc0) != 0x80;
    edits = pattern.prefix.size ? 0 : MIN(edits, characters - 1);
    clause_list rings = {0};
    for (; pattern.edits <= edits; pattern.edits++) {
        uint32_t term;
        TRY(query_add_term(p->query, pattern, &term, err));
        query_join_group(p->query, &rings, term, ROLE_OPTIONAL);
    }
    TRY(query_close_list(p->query, &rings, CLAUSE_GROUP, out, err));
    query_boost(p->query, *out, 1.0f / (float)(edits + 1));
    return UPW_OK;
}

/* The spellings of a word score as the best of them. Lance adds up an identifier and its parts. */
static upw_status make_choice(parser *p, const piece *pieces, size_t count, uint32_t edits,
                              uint32_t *out, upw_error *err) {
    if (count == 1) return make_fuzzy(p, pieces->pattern, edits, out, err);
    bool adds_up = analyzer_is_lances(&p->analyzers[pieces->pattern.column]);
    clause_list choices = {0};
    for (size_t i = 0; i < count; i++) {
        TRY(make_fuzzy(p, pieces[i].pattern, edits, out, err));
        if (adds_up)
            query_join_group(p->query, &choices, *out, ROLE_OPTIONAL);
        else
            query_join_best(p->query, &choices, *out);
    }
    return adds_up ? query_close_list(p->query, &choices, CLAUSE_GROUP, out, err)
                   : query_close_best(p->query, &choices, out, err);
}

/* Each piece on its own, except that unspaced characters go in overlapping pairs. */
static upw_status make_words(parser *p, uint32_t edits, clause_role role, uint32_t *out,
                             upw_error *err) {
    clause_list words = {0};
    const piece *end = p->pieces.at + p->pieces.count;
    for (const piece *at = p->pieces.at; at < end; at += count_choices(at, end)) {
        uint32_t clause = NO_CLAUSE;
        if (at + 1 < end && at[1].continues)
            TRY(make_phrase(p, at, 2, 0, &clause, err));
        else if (!at->continues)
            TRY(make_choice(p, at, count_choices(at, end), at->unspaced ? 0 : edits, &clause, err));
        query_join_group(p->query, &words, clause, role);
    }
    return query_close_list(p->query, &words, CLAUSE_GROUP, out, err);
}

/* With `whole`, the pieces of a word like wi-fi are one condition rather than several words. */
static upw_status make_in_column(parser *p, const search_token *token, uint32_t scope, bool whole,
                                 uint32_t *out, upw_error *err) {
    TRY(split_pieces(p, token, scope, err));
    *out = NO_CLAUSE;
    if (p->pieces.count == 0) return UPW_OK;
    if (token->kind == SEARCH_PHRASE)
        return make_phrase(p, p->pieces.at, p->pieces.count, MAX(token->distance, 0), out, err);
    if (whole && p->pieces.count > 1 && !token->star && token->distance <= 0)
        return make_phrase(p, p->pieces.at, p->pieces.count, 0, out, err);
    uint32_t edits = token->distance == NO_DISTANCE ? p->options.fuzziness
                                                    : (uint32_t)MIN(token->distance, MAX_EDITS);
    return make_words(p, edits, whole || p->options.require_all ? ROLE_REQUIRED : ROLE_OPTIONAL,
                      out, err);
}

static upw_status make_in_columns(parser *p, const search_token *token, bool whole, uint32_t *out,
                                  upw_error *err) {
    clause_list columns = {0};
    for (uint32_t i = 0; i < p->lexer.column_count; i++) {
        if (token->column != ANY_COLUMN && token->column != (ptrdiff_t)i) continue;
        uint32_t clause;
        TRY(make_in_column(p, token, i, whole, &clause, err));
        if (p->lexer.columns[i].boost) query_boost(p->query, clause, p->lexer.columns[i].boost);
        query_join_group(p->query, &columns, clause, ROLE_OPTIONAL);
    }
    return query_close_list(p->query, &columns, CLAUSE_GROUP, out, err);
}

static upw_status close_group(parser *p, const clause_list *list, operand *out, upw_error *err) {
    bool negative = list->count && list->with_role[ROLE_EXCLUDED] == list->count;
    out->role = negative ? ROLE_EXCLUDED : ROLE_OPTIONAL;
    return query_close_list(p->query, list, CLAUSE_GROUP, &out->clause, err);
}

static upw_status parse_list(parser *p, ptrdiff_t scope, operand *out, upw_error *err);

static upw_status parse_operand(parser *p, ptrdiff_t scope, bool after_and, operand *out,
                                upw_error *err) {
    bool negated = false;
    for (; at_operator(p, SEARCH_NOT); advance(p)) negated = !negated;
    search_token token = p->token;
    advance(p);
    negated ^= token.sign == '-';
    if (token.column == ANY_COLUMN) token.column = scope;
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
    query_boost(p->query, out->clause, token.boost);
    out->role = negated ? ROLE_EXCLUDED : token.sign == '+' ? ROLE_REQUIRED : ROLE_OPTIONAL;
    return UPW_OK;
}

static bool chain_goes_on(const parser *p) {
    if (at_operator(p, SEARCH_AND)) return true;
    return p->options.require_all && !at_end_of_list(p) && !at_operator(p, SEARCH_OR);
}

static upw_status parse_chain(parser *p, ptrdiff_t scope, operand *out, upw_error *err) {
    TRY(parse_operand(p, scope, false, out, err));
    if (!chain_goes_on(p)) return UPW_OK;
    clause_list chain = {0};
    for (;;) {
        query_join_group(p->query, &chain, out->clause,
                         out->role == ROLE_EXCLUDED ? ROLE_EXCLUDED : ROLE_REQUIRED);
        if (!chain_goes_on(p)) return close_group(p, &chain, out, err);
        bool after_and = at_operator(p, SEARCH_AND);
        if (after_and) advance(p);
        TRY(parse_operand(p, scope, after_and, out, err));
    }
}

static upw_status parse_list(parser *p, ptrdiff_t scope, operand *out, upw_error *err) {
    clause_list list = {0};
    while (!at_end_of_list(p)) {
        operand chain;
        TRY(parse_chain(p, scope, &chain, err));
        query_join_group(p->query, &list, chain.clause, chain.role);
        if (at_operator(p, SEARCH_OR)) advance(p);
    }
    return close_group(p, &list, out, err);
}

static upw_status start_query(parser *p, const text_column *columns, size_t count, upw_error *err) {
    enum { USUAL_TEXT_BYTES = 128 };
    if (!(p->query = mem_zalloc(sizeof *p->query + count * sizeof(uint64_t), 1)))
        return FAIL_MEMORY(err);
    p->query->column_count = count;
    TRY(bytes_reserve(&p->query->texts, USUAL_TEXT_BYTES, err));
    TRY(NEW(p->analyzers, count, err));
    for (size_t i = 0; i < count; i++) {
        if (!(columns[i].boost >= 0 && columns[i].boost <= TEXT_MAX_BOOST))
            return FAIL(err, UPW_INVALID, "the boost of column '%s' must be between 0 and %.0f",
                        columns[i].name ? columns[i].name : "", TEXT_MAX_BOOST);
        TRY(analyzer_init(&p->analyzers[i], &columns[i].options, err));
        p->query->fingerprints[i] = text_options_fingerprint(&columns[i].options);
    }
    return UPW_OK;
}

static upw_status end_query(parser *p, size_t column_count, upw_status rc, text_query **out) {
    for (size_t i = 0; p->analyzers && i < column_count; i++) analyzer_free(&p->analyzers[i]);
    mem_free(p->analyzers);
    mem_free(p->pieces.at);
    if (rc == UPW_OK)
        *out = p->query;
    else
        text_query_free(p->query);
    return rc;
}

/* Exclusions alone match nothing. */
static uint32_t matched_by(operand whole) {
    return whole.role == ROLE_EXCLUDED ? NO_CLAUSE : whole.clause;
}

static upw_status parse_all(parser *p, search_lexer lexer, ptrdiff_t scope, uint32_t *out,
                            upw_error *err) {
    operand whole;
    p->lexer = lexer;
    advance(p);
    advance(p);
    TRY(parse_list(p, scope, &whole, err));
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
static upw_status parse_as_lance(parser *p, search_lexer lexer, ptrdiff_t scope, uint32_t *out,
                                 upw_error *err) {
    search_token all = {SEARCH_WORD, lexer.text, .distance = NO_DISTANCE};
    clause_list columns = {0};
    p->lexer = lexer;
    for (all.column = 0; all.column < (ptrdiff_t)lexer.column_count; all.column++) {
        if (scope != ANY_COLUMN && scope != all.column) continue;
        TRY(analyzer_is_lances(&p->analyzers[all.column])
                ? make_in_columns(p, &all, false, out, err)
                : parse_all(p, lexer, all.column, out, err));
        query_join_best(p->query, &columns, *out);
    }
    return query_close_best(p->query, &columns, out, err);
}

static upw_status parse_words(parser *p, search_lexer lexer, ptrdiff_t scope, uint32_t *out,
                              upw_error *err) {
    if (p->options.fuzziness > MAX_EDITS)
        return FAIL(err, UPW_INVALID, "fuzziness is %u, but can be at most %d",
                    p->options.fuzziness, MAX_EDITS);
    bool has_lances = false;
    for (size_t i = 0; i < lexer.column_count; i++)
        has_lances |= analyzer_is_lances(&p->analyzers[i]);
    return has_lances && are_plain(lexer) ? parse_as_lance(p, lexer, scope, out, err)
                                          : parse_all(p, lexer, scope, out, err);
}

upw_status text_query_parse(slice words, const text_column *columns, size_t column_count,
                            const text_query_options *options, text_query **out, upw_error *err) {
    parser p = {.options = options ? *options : (text_query_options){0}};
    search_lexer lexer = {words, 0, p.options.literal, columns, column_count};
    upw_status rc = start_query(&p, columns, column_count, err);
    if (rc == UPW_OK) rc = parse_words(&p, lexer, ANY_COLUMN, &p.query->root, err);
    return end_query(&p, column_count, rc, out);
}

typedef struct node_reader {
    const text_node *next;
    const text_column *columns;
    size_t default_count;
} node_reader;

static upw_status parse_node(parser *p, node_reader *r, uint32_t *out, upw_error *err) {
    static const clause_role roles[] = {
        [UPW_SHOULD] = ROLE_OPTIONAL, [UPW_MUST] = ROLE_REQUIRED, [UPW_MUST_NOT] = ROLE_EXCLUDED};
    const text_node *node = r->next++;
    const upw_text_clause *c = node->clause;
    if (c->words) {
        search_lexer lexer = {slice_of_text(c->words), 0, c->literal, r->columns,
                              c->column ? p->query->column_count : r->default_count};
        p->options = (text_query_options){c->match_all, c->literal, c->fuzziness};
        TRY(parse_words(p, lexer, c->column ? (ptrdiff_t)node->column : ANY_COLUMN, out, err));
    } else {
        clause_list list = {0};
        for (size_t i = 0; i < c->clause_count; i++) {
            TRY(parse_node(p, r, out, err));
            query_join_group(p->query, &list, *out, roles[c->clauses[i].occur]);
        }
        operand whole;
        TRY(close_group(p, &list, &whole, err));
        *out = matched_by(whole);
    }
    if (c->boost) query_boost(p->query, *out, c->boost);
    return UPW_OK;
}

upw_status text_query_combine(const text_node *nodes, const text_column *columns,
                              size_t column_count, size_t default_count, text_query **out,
                              upw_error *err) {
    parser p = {0};
    node_reader r = {nodes, columns, default_count};
    upw_status rc = start_query(&p, columns, column_count, err);
    if (rc == UPW_OK) rc = parse_node(&p, &r, &p.query->root, err);
    return end_query(&p, column_count, rc, out);
}
