/* The state of one search, and what its three files share. search.c plans and runs it, costs.c says
 * how much effort is needed and which way is cheaper, and list_search.c scans the lists. */
#ifndef UPW_INDEX_VECTOR_SEARCHER_H
#define UPW_INDEX_VECTOR_SEARCHER_H

#include "index/vector/probe.h"

#define SHARE_POWER 0.3f

typedef struct vector_searcher {
    const vector_query *query;
    vector_segment *segments;
    uint32_t count;
    exact_ranker ranker;
    candidate_pool pool;
    size_t wanted; /* k, times the refine factor. */
    float miss;
    search_part *parts; /* The largest first. */
    probe **probes;     /* One for each part; NULL unless its lists are being scanned. */
    size_t part_count;
    float admitted, viable, positions; /* Sums over the parts. The first counts ids. */
    float share_weights; /* The sum of each one's share of the ids to the power 1 - SHARE_POWER. */
    VEC(row_range) unindexed;
    blob_ranges wanted_lists; /* Of remote indexes, for this round. */
} vector_searcher;

/* The share of the segment's rows that are admitted; at most, while the filter is pending. */
static inline float admitted_share(const vector_segment *s) {
    uint32_t most = s->filter_is_pending ? s->most_passing : UINT32_MAX;
    return (float)MIN(mask_admitted(&s->mask), most) / (float)s->mask.rows;
}

/* Supposing that the admitted rows are evenly spread. */
static inline float admitted_ids(const search_part *p) {
    return admitted_share(p->segment) * (float)p->ids;
}

/* ---- costs.c ---- */

/* The share of the true hits that the query may miss. */
float allowed_miss(const vector_query *query, size_t wanted);
/* The noise of codes to allow for, in standard deviations. */
float allowed_deviations(float miss);
/* `depth` is stop_rule_effort's, for the whole search. */
search_effort effort_at(const vector_searcher *q, const search_part *p, float depth,
                        float share_of_hits);
/* In bytes read in sequence, if that share of the rows is admitted. */
float code_scan_cost(const search_part *p, float share);
bool lists_are_cheaper(const vector_searcher *q, const search_part *p);
/* Whether it is cheaper to apply the filter to the whole segment than to go on testing rows. */
bool filter_is_worth_resolving(const vector_searcher *q, const search_part *p);
bool filter_avoids_query(const search_part *p);

/* ---- list_search.c ---- */

/* For the parts whose method is VECTOR_LIST_SCAN. One may turn to its codes instead. */
STATUS search_lists(vector_searcher *q, upw_error *err);

#endif
