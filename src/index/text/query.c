#include "index/text/query.h"

void text_query_free(text_query *query) {
    if (!query) return;
    mem_free(query->clauses.at);
    bytes_free(&query->texts);
    mem_free(query);
}

upw_status query_add_text(text_query *query, slice text, text_span *out, upw_error *err) {
    *out = (text_span){(uint32_t)query->texts.size, (uint32_t)text.size};
    return bytes_append(&query->texts, text.data, text.size, err);
}

static upw_status add_clause(text_query *query, text_clause clause, uint32_t *out, upw_error *err) {
    clause.boost = 1;
    clause.next = NO_CLAUSE;
    *out = (uint32_t)query->clauses.count;
    return VEC_PUSH(query->clauses, clause, err);
}

upw_status query_add_term(text_query *query, term_pattern pattern, uint32_t *out, upw_error *err) {
    if (++query->terms > TEXT_MAX_QUERY_TERMS)
        return FAIL(err, UPW_LIMIT, "the search has more than %d terms", TEXT_MAX_QUERY_TERMS);
    if (pattern_expands(&pattern) && ++query->expansions > TEXT_MAX_QUERY_EXPANSIONS)
        return FAIL(err, UPW_LIMIT, "the search has more than %d prefixes and fuzzy terms",
                    TEXT_MAX_QUERY_EXPANSIONS);
    text_clause term = {.kind = CLAUSE_TERM, .first_child = NO_CLAUSE, .pattern = pattern};
    return add_clause(query, term, out, err);
}

void query_boost(text_query *query, uint32_t clause, float boost) {
    if (clause == NO_CLAUSE) return;
    double product = (double)query->clauses.at[clause].boost * boost;
    query->clauses.at[clause].boost = (float)MAX(MIN(product, TEXT_MAX_BOOST), 1 / TEXT_MAX_BOOST);
}

static void append(text_query *query, clause_list *list, uint32_t child, clause_role role) {
    query->clauses.at[child].role = role;
    query->clauses.at[child].next = NO_CLAUSE;
    if (list->count++)
        query->clauses.at[list->last].next = child;
    else
        list->first = child;
    list->last = child;
    list->with_role[role]++;
}

void query_join_phrase(text_query *query, clause_list *list, uint32_t term, uint32_t position) {
    query->clauses.at[term].position = position;
    append(query, list, term, ROLE_REQUIRED);
}

static bool same_pattern(const text_query *query, const term_pattern *a, const term_pattern *b) {
    return a->column == b->column && a->edits == b->edits &&
           slice_equal(query_text(query, a->term), query_text(query, b->term)) &&
           slice_equal(query_text(query, a->prefix), query_text(query, b->prefix));
}

/* A repeated term counts each time, but its postings are read once. */
static bool absorb_repeat(text_query *query, const clause_list *list, const text_clause *term,
                          clause_role role) {
    for (uint32_t i = 0, at = list->first; i < list->count; i++, at = query->clauses.at[at].next) {
        text_clause *earlier = &query->clauses.at[at];
        if (earlier->kind != CLAUSE_TERM || earlier->role != role ||
            !same_pattern(query, &earlier->pattern, &term->pattern))
            continue;
        earlier->boost += term->boost;
        return true;
    }
    return false;
}

static bool can_dissolve(const text_query *query, const text_clause *group, clause_role role) {
    if (group->best_only) return false;
    bool has[3] = {false};
    for (uint32_t at = group->first_child; at != NO_CLAUSE; at = query->clauses.at[at].next)
        has[query->clauses.at[at].role] = true;
    return role == ROLE_REQUIRED ? has[ROLE_REQUIRED] : !has[ROLE_REQUIRED] && !has[ROLE_EXCLUDED];
}

static void join_whole(text_query *query, clause_list *list, uint32_t child, clause_role role) {
    const text_clause *clause = &query->clauses.at[child];
    if (clause->kind != CLAUSE_TERM || !absorb_repeat(query, list, clause, role))
        append(query, list, child, role);
}

void query_join_group(text_query *query, clause_list *list, uint32_t child, clause_role role) {
    if (child == NO_CLAUSE) return;
    const text_clause *group = &query->clauses.at[child];
    if (group->kind != CLAUSE_GROUP || !can_dissolve(query, group, role)) {
        join_whole(query, list, child, role);
        return;
    }
    for (uint32_t at = group->first_child, next; at != NO_CLAUSE; at = next) {
        next = query->clauses.at[at].next;
        query_boost(query, at, group->boost);
        join_whole(query, list, at, role == ROLE_REQUIRED ? query->clauses.at[at].role : role);
    }
}

upw_status query_close_list(text_query *query, const clause_list *list, clause_kind kind,
                            uint32_t *out, upw_error *err) {
    if (list->count < 2) {
        *out = list->count ? list->first : NO_CLAUSE;
        return UPW_OK;
    }
    if (list->with_role[ROLE_EXCLUDED] == list->count)
        for (uint32_t at = list->first; at != NO_CLAUSE; at = query->clauses.at[at].next)
            query->clauses.at[at].role = ROLE_OPTIONAL;
    return add_clause(query, (text_clause){.kind = kind, .first_child = list->first}, out, err);
}

void query_join_best(text_query *query, clause_list *list, uint32_t child) {
    if (child != NO_CLAUSE) append(query, list, child, ROLE_OPTIONAL);
}

upw_status query_close_best(text_query *query, const clause_list *list, uint32_t *out,
                            upw_error *err) {
    TRY(query_close_list(query, list, CLAUSE_GROUP, out, err));
    if (list->count > 1) query->clauses.at[*out].best_only = true;
    return UPW_OK;
}
