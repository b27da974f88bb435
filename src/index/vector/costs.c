#include "index/vector/searcher.h"

enum {
    TESTS_PER_HIT = 12, /* Rows proposed for each that is a hit or is excluded in a hit's place. */
    /* Costs are in bytes read in sequence. These are for a filter: testing one row, evaluating it
     * in a run of rows, and taking a row from an index. */
    TEST_COST = 110,
    EVALUATION_COST = 5,
    INDEXED_ROW_COST = 22,
    ESTIMATE_COST = 32, /* Of a code, besides reading it. */
};

/* The share of the true hits that a default search aims to miss. It leaves room for queries that
 * are harder than the table's own rows. Under a filter that few rows pass, those queries are hardly
 * harder, and the room is dearer. */
#define DEFAULT_MISS 0.02f
#define FILTERED_MISS 0.03f
#define MOST_MISS 0.4f /* In an index that holds few of them. */
/* The same room, for a search that names its recall. */
#define ASKED_MISS_SHARE 0.8

/* `ef` is what users know from graphs, and gives about the recall that it does there. */
float allowed_miss(const vector_query *query, size_t wanted) {
    if (query->recall) return (float)MAX(ASKED_MISS_SHARE * (1 - query->recall), 1e-9);
    if (!query->ef) return DEFAULT_MISS;
    return 0.12f * powf((float)wanted / (float)MAX(query->ef, wanted), 1.3f);
}

float allowed_deviations(float miss) {
    return CODE_DEVIATIONS + 0.6f * logf(DEFAULT_MISS / miss);
}

search_effort effort_at(const vector_searcher *q, const search_part *p, float depth,
                        float share_of_hits) {
    float miss = q->miss, own_depth = MAX(depth, SHALLOW) * share_of_hits;
    if (!q->query->recall && !q->query->ef && depth > (float)q->wanted)
        miss += (FILTERED_MISS - DEFAULT_MISS) * MIN(log10f(depth / (float)q->wanted), 1);
    /* An index that holds few of the hits may miss more of them, and a large one then fewer. */
    float leeway = share_of_hits < 1 ? powf(share_of_hits, -SHARE_POWER) / q->share_weights : 1;
    /* Its very nearest rows are also easier to find than those that its rule was measured on. */
    if (own_depth < SHALLOW) leeway *= powf(SHALLOW / own_depth, SHARE_POWER);
    return stop_rule_effort(p->index->rule, MIN(miss * leeway, MAX(miss, MOST_MISS)), own_depth);
}

float code_scan_cost(const search_part *p, float share) {
    return ((float)p->index->table.code_bytes + ESTIMATE_COST + ROW_COST * (1 - share)) * share *
           (float)p->ids;
}

static float entries_to_scan(const vector_searcher *q, const search_part *p, float share) {
    const list_set *lists = &p->index->lists;
    float expected = effort_at(q, p, (float)q->wanted / share, 1).expected_lists;
    return (float)lists->block_count * SIGN_ROWS * MIN(expected / (float)lists->count, 1);
}

bool lists_are_cheaper(const vector_searcher *q, const search_part *p) {
    float share = admitted_share(p->segment);
    return p->index->lists.count && share > 0 &&
           entries_to_scan(q, p, share) * probe_entry_cost(p->index, share) <
               code_scan_cost(p, share);
}

bool filter_is_worth_resolving(const vector_searcher *q, const search_part *p) {
    const vector_segment *s = p->segment;
    float rows = (float)s->mask.rows, share = admitted_share(s);
    float applying =
        MIN(INDEXED_ROW_COST * (float)s->most_passing + rows / 8, EVALUATION_COST * rows);
    if ((float)s->rows_tested * TEST_COST > applying) return true;
    if (p->tested > TESTS_PER_HIT * q->wanted)
        share = MIN(share, (float)(p->admitted + 1) / (float)p->tested);
    /* A small index holds few of the hits, and so has few rows tested. */
    float hits = (float)q->wanted * MIN((float)p->ids / (float)q->parts->ids, 1);
    float entries = entries_to_scan(q, p, share);
    float testing =
        entries * probe_entry_cost(p->index, 1) + hits / share * TESTS_PER_HIT * TEST_COST;
    return applying + MIN(entries * probe_entry_cost(p->index, share), code_scan_cost(p, share)) <
           testing;
}

/* The nearest lists have far less than their share of the admitted rows, as when those are another
 * tenant's. The search may then have to look through every list to reach them. */
bool filter_avoids_query(const search_part *p) {
    enum { ENOUGH_TESTED = 1024, SHORTFALL = 4 };
    float share = admitted_share(p->segment);
    float entries = (float)p->index->lists.block_count * SIGN_ROWS;
    return !p->segment->filter_is_pending && p->tested >= ENOUGH_TESTED &&
           SHORTFALL * (float)p->admitted < share * (float)p->tested &&
           code_scan_cost(p, share) < entries * probe_entry_cost(p->index, 0);
}
