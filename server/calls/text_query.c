/* LanceDB's structured text queries, as clauses. */
#include "calls/calls.h"

enum { MOST_DEPTH = 32, LANCE_MAX_EXPANSIONS = 50 };

static upw_status read_clause(const members *outer, json_t *given, unsigned depth,
                              upw_text_clause *out);

/* The library would take 0 for 1. */
static void check_boost(members *m, float boost) {
    if (!(boost > 0)) members_fail(m, UPW_INVALID, "a boost must be a number above 0");
}

static void read_word_options(members *m, upw_text_clause *out) {
    out->literal = true;
    out->match_all = take_choice(m, "operator", "or|and") == 1;
    out->fuzziness = (uint32_t)take_number(m, "fuzziness", UINT32_MAX);
    if (is_null_member(m, "fuzziness"))
        members_fail(m, UPW_UNSUPPORTED,
                     "a 'fuzziness' of null, which goes by each word's length, is not supported; "
                     "give 0, 1 or 2");
    /* A fuzzy word stands for every term that is near. Clients always send their default limit. */
    uint64_t expansions = take_number(m, "max_expansions", INT64_MAX);
    if (out->fuzziness && has_member(m, "max_expansions") && expansions != LANCE_MAX_EXPANSIONS)
        members_fail(m, UPW_UNSUPPORTED, "the option 'max_expansions' is not supported");
    take_choice(m, "document_granularity", "row");
    if (take_number(m, "prefix_length", UINT32_MAX))
        members_fail(m, UPW_UNSUPPORTED, "the option 'prefix_length' is not supported");
}

static void read_match(members *m, upw_text_clause *out) {
    out->words = need_text(m, "terms");
    out->column = take_text(m, "column");
    if (take_real(m, "boost", &out->boost)) check_boost(m, out->boost);
    read_word_options(m, out);
}

static void read_phrase(members *m, upw_text_clause *out) {
    buffer quoted = {0};
    buffer_put_char(&quoted, '"');
    for (const char *at = need_text(m, "terms"); *at; at++)
        buffer_put_char(&quoted, *at == '"' ? ' ' : *at);
    buffer_printf(&quoted, "\"~%u", (unsigned)take_number(m, "slop", INT32_MAX));
    out->words = memcpy(scratch_allocate(m->scratch, quoted.size + 1, 1), quoted.data, quoted.size);
    out->column = take_text(m, "column");
    take_choice(m, "document_granularity", "row");
    buffer_free(&quoted);
}

/* Since LanceDB 0.41 each column has a match of its own, with its own options. */
static upw_status read_column_matches(members *m, upw_text_clause *out) {
    const json_t *matches = need_list(m, "match_queries");
    ignore_members(m, "query|columns|boost"); /* A summary of the matches, for older servers. */
    TRY(m->rc);
    out->clause_count = json_array_size(matches);
    if (out->clause_count > UPW_MAX_FIELDS)
        return FAIL(m->err, UPW_LIMIT, "there are too many columns");
    upw_text_clause *clauses = scratch_allocate(m->scratch, out->clause_count, sizeof *clauses);
    out->clauses = clauses;
    for (size_t i = 0; i < out->clause_count; i++) {
        members one = members_within(m, json_array_get(matches, i), "each of 'match_queries'");
        read_match(&one, &clauses[i]);
        TRY(members_end(&one));
    }
    return UPW_OK;
}

static void read_multi_match(members *m, upw_text_clause *out) {
    upw_text_clause each = {.words = need_text(m, "query")};
    read_word_options(m, &each);
    const char *const *columns = take_texts(m, "columns", &out->clause_count);
    const json_t *boosts = take_list(m, "boost");
    if (boosts && json_array_size(boosts) != out->clause_count)
        members_fail(m, UPW_INVALID, "'boost' needs one number for each column");
    if (out->clause_count > UPW_MAX_FIELDS)
        members_fail(m, UPW_LIMIT, "there are too many columns");
    if (m->rc != UPW_OK) return;
    upw_text_clause *clauses = scratch_allocate(m->scratch, out->clause_count, sizeof *clauses);
    out->clauses = clauses;
    for (size_t i = 0; i < out->clause_count; i++) {
        clauses[i] = each;
        clauses[i].column = columns[i];
        clauses[i].boost =
            boosts ? (float)MIN(json_number_value(json_array_get(boosts, i)), 1e30) : 1;
        check_boost(m, clauses[i].boost);
    }
}

static upw_status read_boolean(members *m, unsigned depth, upw_text_clause *out) {
    static const char *const names[] = {
        [UPW_SHOULD] = "should", [UPW_MUST] = "must", [UPW_MUST_NOT] = "must_not"};
    const json_t *lists[COUNT_OF(names)];
    for (size_t occur = 0; occur < COUNT_OF(names); occur++)
        out->clause_count += json_array_size(lists[occur] = take_list(m, names[occur]));
    TRY(m->rc);
    upw_text_clause *next = scratch_allocate(m->scratch, out->clause_count, sizeof *next);
    out->clauses = next;
    for (size_t occur = 0; occur < COUNT_OF(names); occur++) {
        for (size_t i = 0; i < json_array_size(lists[occur]); i++, next++) {
            next->occur = (upw_occur)occur;
            TRY(read_clause(m, json_array_get(lists[occur], i), depth + 1, next));
        }
    }
    return UPW_OK;
}

/* {KIND: {...}} */
static upw_status read_clause(const members *outer, json_t *given, unsigned depth,
                              upw_text_clause *out) {
    enum { MATCH, PHRASE, MULTI_MATCH, BOOLEAN };
    if (json_object_size(given) != 1)
        return INVALID(outer->err, "a text query must be an object with one member, its kind");
    if (depth > MOST_DEPTH)
        return FAIL(outer->err, UPW_LIMIT, "text queries nest at most %d deep", MOST_DEPTH);
    span kind = span_of(json_object_iter_key(json_object_iter(given)));
    members m =
        members_within(outer, json_object_iter_value(json_object_iter(given)), "a text query");
    switch (word_index(kind, "match|phrase|multi_match|boolean")) {
    case MATCH: read_match(&m, out); break;
    case PHRASE: read_phrase(&m, out); break;
    case MULTI_MATCH:
        if (has_member(&m, "match_queries"))
            TRY(read_column_matches(&m, out));
        else
            read_multi_match(&m, out);
        break;
    case BOOLEAN: TRY(read_boolean(&m, depth, out)); break;
    default:
        return FAIL(outer->err, UPW_UNSUPPORTED, "a text query of the kind '%s' is not supported",
                    excerpt(kind).text);
    }
    return members_end(&m);
}

static bool differ_only_by_column(const upw_text_clause *matches, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const upw_text_clause *c = &matches[i];
        if (!c->column || strcmp(c->words, matches->words) != 0 ||
            c->match_all != matches->match_all || c->fuzziness != matches->fuzziness)
            return false;
    }
    return count > 0;
}

/* The scores of clauses add up. Given as words and columns instead, a match in columns that LanceDB
 * has indexed scores as it does there, by the best column. */
static void search_columns(const members *m, const upw_text_clause *matches, size_t count,
                           upw_text_search *out) {
    const char **columns = scratch_allocate(m->scratch, count, sizeof *columns);
    float *boosts = scratch_allocate(m->scratch, count, sizeof *boosts);
    for (size_t i = 0; i < count; i++) {
        columns[i] = matches[i].column;
        boosts[i] = matches[i].boost;
    }
    *out = (upw_text_search){.struct_size = sizeof *out,
                             .words = matches->words,
                             .columns = columns,
                             .column_count = count,
                             .boosts = boosts,
                             .match_all = matches->match_all,
                             .literal = true,
                             .fuzziness = matches->fuzziness};
}

upw_status read_text_search(const members *query, json_t *given, upw_text_search *out) {
    members m = members_within(query, given, "'full_text_query'");
    *out = (upw_text_search){.struct_size = sizeof *out};
    out->columns = take_texts(&m, "columns", &out->column_count);
    json_t *words = take_value(&m, "query");
    TRY(members_end(&m));
    /* Older clients send just the words. */
    if ((out->words = json_string_value(words))) {
        out->literal = true;
        return UPW_OK;
    }
    upw_text_clause *root = scratch_allocate(m.scratch, 1, sizeof *root);
    out->clauses = root;
    out->clause_count = 1;
    TRY(read_clause(&m, words, 1, root));
    if (json_object_get(words, "multi_match") &&
        differ_only_by_column(root->clauses, root->clause_count))
        search_columns(&m, root->clauses, root->clause_count, out);
    return UPW_OK;
}
