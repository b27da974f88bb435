/* A query's statistics as plain counts: the documents and length of each column, and then the
 * documents with each term. A prefix or fuzzy word counts as the one term that it scores as. */
#include "base/hash.h"
#include "index/text/plan.h"

size_t text_statistics_count(const text_query *query) {
    return 2 * query->column_count + query->terms;
}

uint64_t text_query_fingerprint(const text_query *query) {
    uint64_t hash = hash_bytes(query->fingerprints, query->column_count * sizeof(uint64_t), 0);
    for (size_t i = 0; i < query->clauses.count; i++) {
        const text_clause *clause = &query->clauses.at[i];
        if (clause->kind != CLAUSE_TERM) continue;
        const term_pattern *p = &clause->pattern;
        uint32_t facts[] = {p->column, p->edits, p->term.size, p->prefix.size};
        hash = hash_bytes(facts, sizeof facts, hash);
        hash = hash_bytes(query_text(query, p->term).data, p->term.size, hash);
        hash = hash_bytes(query_text(query, p->prefix).data, p->prefix.size, hash);
    }
    return hash;
}

upw_status text_statistics(const text_query *query, const text_segment *segments,
                           size_t segment_count, uint64_t *out, upw_error *err) {
    memset(out, 0, text_statistics_count(query) * sizeof *out);
    if (query->root == NO_CLAUSE) return UPW_OK;
    text_plan plan;
    upw_status rc = text_plan_init(&plan, query, segments, segment_count, err);
    for (size_t i = 0; rc == UPW_OK && i < query->column_count; i++) {
        *out++ = plan.columns[i].totals.documents;
        *out++ = plan.columns[i].totals.length;
    }
    if (rc == UPW_OK) memcpy(out, plan.counts, plan.term_count * sizeof *out);
    text_plan_free(&plan);
    return rc;
}

void text_query_use_statistics(text_query *query, const uint64_t *statistics) {
    query->statistics = statistics;
}

/* Say that the statistics were gathered, and then the first row with some term arrived. Its given
 * count is 0, and a search skips a term that no row has. So a count is never taken lower than what
 * these segments hold. */
void text_plan_use_statistics(text_plan *plan) {
    const uint64_t *given = plan->query->statistics;
    for (size_t i = 0; i < plan->query->column_count; i++, given += 2) {
        text_totals *own = &plan->columns[i].totals;
        *own = (text_totals){MAX(own->documents, given[0]), MAX(own->length, given[1])};
    }
    for (size_t i = 0; i < plan->term_count; i++) plan->counts[i] = MAX(plan->counts[i], given[i]);
}
