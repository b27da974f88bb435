#include "index/text/word_clauses.h"

#include "index/text/lance_filters.h"
#include "index/text/tokenizer.h"

static bool has_more_words(word_splitter splitter) {
    text_word word;
    return splitter_next(&splitter, &word);
}

/* Leaves the term empty if the word is neither indexed nor a prefix. */
static upw_status analyze_word(clause_maker *m, text_word *word, bool as_prefix,
                               term_pattern *pattern, upw_error *err) {
    text_analyzer *analyzer = &m->analyzers[pattern->column];
    if (as_prefix) {
        text_word folded = *word;
        analyzer_fold(analyzer, &folded);
        TRY(query_add_text(m->query, word_slice(&folded), &pattern->prefix, err));
    }
    TRY(analyzer_make_term(analyzer, word, err));
    pattern->term = pattern->prefix;
    return word->size ? query_add_text(m->query, word_slice(word), &pattern->term, err) : UPW_OK;
}

static upw_status add_respellings(clause_maker *m, const text_word *word, const text_word *term,
                                  query_term of, upw_error *err) {
    respellings others;
    TRY(analyzer_respell(&m->analyzers[of.pattern.column], word, term, &others, err));
    of.alternative = true;
    for (size_t i = 0; i < others.count; i++) {
        TRY(query_add_text(m->query, word_slice(&others.terms[i]), &of.pattern.term, err));
        TRY(VEC_PUSH(m->terms, of, err));
    }
    return UPW_OK;
}

/* Both stop just past the limit on terms, which adding them then reports. */
static upw_status split_words(clause_maker *m, const search_token *token, uint32_t column_number,
                              upw_error *err) {
    word_splitter splitter = {token->text, m->analyzers[column_number].options.keep_case};
    const uint8_t *unspaced_end = NULL;
    text_word word;
    for (uint32_t position = 0;
         m->terms.count <= TEXT_MAX_QUERY_TERMS && splitter_next(&splitter, &word); position++) {
        query_term found = {{column_number},
                            position,
                            word.unspaced,
                            word.unspaced && splitter.rest.data - word.size == unspaced_end};
        bool as_prefix = token->kind != SEARCH_PHRASE && token->star && !word.unspaced &&
                         !has_more_words(splitter);
        text_word term = word;
        TRY(analyze_word(m, &term, as_prefix, &found.pattern, err));
        unspaced_end = found.unspaced && found.pattern.term.size ? splitter.rest.data : NULL;
        if (found.pattern.term.size) TRY(VEC_PUSH(m->terms, found, err));
        TRY(add_respellings(m, &word, &term, found, err));
    }
    return UPW_OK;
}

static upw_status split_tokens(clause_maker *m, const search_token *token, uint32_t column_number,
                               upw_error *err) {
    text_analyzer *analyzer = &m->analyzers[column_number];
    bool has_prefix = token->kind != SEARCH_PHRASE && token->star;
    tokenizer t;
    text_token each, next;
    tokenizer_start(&t, &analyzer->options, token->text);
    for (bool more = tokenizer_next(&t, &next); more && m->terms.count <= TEXT_MAX_QUERY_TERMS;) {
        each = next;
        more = tokenizer_next(&t, &next);
        query_term found = {{column_number}, (uint32_t)each.position};
        found.alternative = analyzer->options.tokenizer == TOKENIZER_CODE && m->terms.count &&
                            m->terms.at[m->terms.count - 1].position == found.position;
        text_word word;
        if (has_prefix && !more && each.text.size) {
            TRY(lance_fold(analyzer, each.text, &word, err));
            TRY(query_add_text(m->query, word_slice(&word), &found.pattern.prefix, err));
        }
        found.pattern.term = found.pattern.prefix;
        TRY(lance_make_term(analyzer, each.text, &word, err));
        if (word.size) TRY(query_add_text(m->query, word_slice(&word), &found.pattern.term, err));
        if (found.pattern.term.size) TRY(VEC_PUSH(m->terms, found, err));
    }
    return UPW_OK;
}

static upw_status split_terms(clause_maker *m, const search_token *token, uint32_t column_number,
                              upw_error *err) {
    m->terms.count = 0;
    return analyzer_is_lances(&m->analyzers[column_number])
               ? split_tokens(m, token, column_number, err)
               : split_words(m, token, column_number, err);
}

/* The term and its alternatives. */
static size_t count_choices(const query_term *first, const query_term *end) {
    const query_term *at = first + 1;
    while (at < end && at->alternative) at++;
    return (size_t)(at - first);
}

/* At each position it takes that choice, or else the last. */
static upw_status make_one_phrase(clause_maker *m, const query_term *terms, size_t count,
                                  size_t choice, uint32_t slop, uint32_t *out, upw_error *err) {
    clause_list children = {0};
    for (size_t i = 0, choices; i < count; i += choices) {
        choices = count_choices(terms + i, terms + count);
        uint32_t term;
        TRY(query_add_term(m->query, terms[i + MIN(choice, choices - 1)].pattern, &term, err));
        query_join_phrase(m->query, &children, term, terms[i].position - terms[0].position);
    }
    TRY(query_close_list(m->query, &children, CLAUSE_PHRASE, out, err));
    if (children.count < 2) return UPW_OK;
    text_clause *phrase = &m->query->clauses.at[*out];
    phrase->slop = slop;
    phrase->slop_each = slop && analyzer_is_lances(&m->analyzers[terms->pattern.column]);
    return UPW_OK;
}

/* One phrase of the first choices, one of the second, and so on. */
static upw_status make_phrase(clause_maker *m, const query_term *terms, size_t count, uint32_t slop,
                              uint32_t *out, upw_error *err) {
    size_t most = 0;
    for (size_t i = 0, choices; i < count; i += choices) {
        choices = count_choices(terms + i, terms + count);
        most = MAX(most, choices);
    }
    clause_list phrases = {0};
    for (size_t choice = 0; choice < most; choice++) {
        TRY(make_one_phrase(m, terms, count, choice, slop, out, err));
        query_join_best(m->query, &phrases, *out);
    }
    return query_close_best(m->query, &phrases, out, err);
}

/* "cat~2" scores as the mean of three clauses: cat, all within one edit of it, and all within two.
 * A row with "cat" matches all three and one with "cart" only two, so nearer spellings rank
 * higher. */
static upw_status make_fuzzy(clause_maker *m, term_pattern pattern, uint32_t edits, uint32_t *out,
                             upw_error *err) {
    slice text = query_text(m->query, pattern.term);
    uint32_t characters = 0;
    for (size_t i = 0; i < text.size; i++) characters += (text.data[i] & 0xc0) != 0x80;
    edits = pattern.prefix.size ? 0 : MIN(edits, characters - 1);
    clause_list rings = {0};
    for (; pattern.edits <= edits; pattern.edits++) {
        uint32_t term;
        TRY(query_add_term(m->query, pattern, &term, err));
        query_join_group(m->query, &rings, term, ROLE_OPTIONAL);
    }
    TRY(query_close_list(m->query, &rings, CLAUSE_GROUP, out, err));
    query_boost(m->query, *out, 1.0f / (float)(edits + 1));
    return UPW_OK;
}

/* The spellings of a word score as the best of them. Lance adds up an identifier and its parts. */
static upw_status make_choice(clause_maker *m, const query_term *terms, size_t count,
                              uint32_t edits, uint32_t *out, upw_error *err) {
    if (count == 1) return make_fuzzy(m, terms->pattern, edits, out, err);
    bool adds_up = analyzer_is_lances(&m->analyzers[terms->pattern.column]);
    clause_list choices = {0};
    for (size_t i = 0; i < count; i++) {
        TRY(make_fuzzy(m, terms[i].pattern, edits, out, err));
        if (adds_up)
            query_join_group(m->query, &choices, *out, ROLE_OPTIONAL);
        else
            query_join_best(m->query, &choices, *out);
    }
    return adds_up ? query_close_list(m->query, &choices, CLAUSE_GROUP, out, err)
                   : query_close_best(m->query, &choices, out, err);
}

/* Each term on its own, except that unspaced characters go in overlapping pairs. */
static upw_status make_words(clause_maker *m, uint32_t edits, clause_role role, uint32_t *out,
                             upw_error *err) {
    clause_list words = {0};
    const query_term *end = m->terms.at + m->terms.count;
    for (const query_term *at = m->terms.at; at < end; at += count_choices(at, end)) {
        uint32_t clause = NO_CLAUSE;
        if (at + 1 < end && at[1].continues)
            TRY(make_phrase(m, at, 2, 0, &clause, err));
        else if (!at->continues)
            TRY(make_choice(m, at, count_choices(at, end), at->unspaced ? 0 : edits, &clause, err));
        query_join_group(m->query, &words, clause, role);
    }
    return query_close_list(m->query, &words, CLAUSE_GROUP, out, err);
}

upw_status word_clause_make(clause_maker *m, const search_token *token, uint32_t column_number,
                            bool whole, uint32_t *out, upw_error *err) {
    TRY(split_terms(m, token, column_number, err));
    *out = NO_CLAUSE;
    if (m->terms.count == 0) return UPW_OK;
    if (token->kind == SEARCH_PHRASE)
        return make_phrase(m, m->terms.at, m->terms.count, MAX(token->distance, 0), out, err);
    if (whole && m->terms.count > 1 && !token->star && token->distance <= 0)
        return make_phrase(m, m->terms.at, m->terms.count, 0, out, err);
    uint32_t edits = token->distance == NO_DISTANCE ? m->options.fuzziness
                                                    : (uint32_t)MIN(token->distance, MAX_EDITS);
    return make_words(m, edits, whole || m->options.require_all ? ROLE_REQUIRED : ROLE_OPTIONAL,
                      out, err);
}
