/* Scans the lists of all a search's indexes in turns, so that the bound from each shortens the
 * others' scans. */
#include "index/vector/proposals.h"
#include "index/vector/searcher.h"

enum {
    FIRST_LISTS = 2,
    BLURRED_CANDIDATES = 8, /* For each hit. */
};

/* A round of a remote index takes two or three round trips. So the first scans this share of the
 * lists that a usual query needs, and a later one goes this much beyond its goal. */
#define FIRST_ROUND_SHARE 0.7f
#define ROUND_MARGIN 1.25f

static void end_probe(vector_searcher *q, size_t part) {
    if (q->probes[part]) probe_free(q->probes[part]);
    mem_free(q->probes[part]);
    q->probes[part] = NULL;
}

/* The hits that are wanted, and the excluded rows that lie among them. */
static float depth_in(const vector_searcher *q, const search_part *p) {
    return (float)q->wanted * (float)(p->tested + 1) / (float)(p->admitted + 1);
}

static void tally(vector_searcher *q) {
    candidates_tally(&q->pool, q->parts, q->part_count);
    q->admitted = q->viable = q->positions = 0;
    for (const search_part *p = q->parts; p < q->parts + q->part_count; p++) {
        q->admitted += admitted_ids(p);
        q->viable += p->viable;
        q->positions += p->positions;
    }
    q->share_weights = 0;
    for (const search_part *p = q->parts; p < q->parts + q->part_count; p++)
        q->share_weights += powf(admitted_ids(p) / q->admitted, 1 - SHARE_POWER);
}

/* What its size suggests, or more if it has turned out to hold more. */
static float share_of_hits(const vector_searcher *q, const search_part *p) {
    return fmaxf(admitted_ids(p) / q->admitted, p->viable / MAX(q->viable, (float)q->wanted));
}

static float lists_to_scan(const vector_searcher *q, const search_part *p, const probe *lists,
                           float gain) {
    if (candidates_bound(&q->pool) == INFINITY) return INFINITY;
    /* A part with few candidates of its own goes by the others', which tell how hard the query is.
     */
    float usual = q->viable ? q->positions / q->viable : 1;
    usual *= powf(MIN((float)p->ids / (float)q->parts->ids, 1), 0.25f);
    float mean = (p->positions + usual) / (p->viable + 1);
    float goal = stop_rule_lists(p->index->rule, gain, mean, lists->remoteness);
    /* If codes cannot tell a great many rows apart, lists have those at random. While they keep
     * coming, their mean position is half way. */
    return p->viable > BLURRED_CANDIDATES * (float)q->wanted ? MAX(goal, 3 * mean) : goal;
}

/* Has one part scan the further lists that its rule calls for, if there are any. */
static upw_status advance(vector_searcher *q, size_t part, bool *advanced, upw_error *err) {
    search_part *p = &q->parts[part];
    probe *lists = q->probes[part];
    search_effort effort = effort_at(q, p, depth_in(q, p), share_of_hits(q, p));
    float goal = lists_to_scan(q, p, lists, effort.gain);
    if (lists->is_finished || part_is_blurred(p) || lists->position >= MAX(goal, FIRST_LISTS))
        return UPW_OK;
    *advanced = true;

    bool gives_way = false;
    if (p->segment->filter_is_pending && filter_is_worth_resolving(q, p)) {
        TRY(candidates_resolve_filter(&q->pool, p->segment, p->position, err));
        gives_way = !lists_are_cheaper(q, p);
    }
    uint64_t budget = (uint64_t)code_scan_cost(p, admitted_share(p->segment));
    if (gives_way || filter_avoids_query(p) || lists->cost > budget) {
        TRY(candidates_resolve_filter(&q->pool, p->segment, p->position, err));
        p->method = VECTOR_CODE_SCAN;
        end_probe(q, part);
        return UPW_OK;
    }
    lists->deviations = effort.deviations;
    if (p->residence == INDEX_REMOTE) {
        float first = MAX(FIRST_ROUND_SHARE * effort.expected_lists, FIRST_LISTS);
        float later = MIN(ROUND_MARGIN * MAX(goal, FIRST_LISTS), 8 * lists->position);
        return probe_plan(lists, lists->position ? later : first, &q->wanted_lists, err);
    }
    /* It looks up now and then, as what it learns of the filter may change the plan. */
    float step = lists->position ? 4 * lists->position : FIRST_LISTS;
    return probe_advance(lists, MIN(MAX(goal, FIRST_LISTS), step),
                         MIN(budget, 4 * lists->cost + (1 << 16)) + 1, err);
}

static upw_status scan_remote_lists(vector_searcher *q, upw_error *err) {
    TRY(blobs_need(q->wanted_lists.at, q->wanted_lists.count, err));
    q->wanted_lists.count = 0;
    for (size_t i = 0; i < q->part_count; i++)
        if (q->probes[i] && q->probes[i]->planned) TRY(probe_scan_planned(q->probes[i], err));
    return proposals_measure(&q->pool, err);
}

static upw_status run_probes(vector_searcher *q, upw_error *err) {
    bool advanced = false;
    for (size_t i = 0; i < q->part_count; i++) {
        if (q->parts[i].method != VECTOR_LIST_SCAN) continue;
        TRY(NEW(q->probes[i], 1, err));
        TRY(probe_init(q->probes[i], &q->pool, &q->parts[i], err));
        advanced = true;
        bool begun;
        TRY(probe_begin(q->probes[i], &begun, err));
        if (begun) continue;
        end_probe(q, i);
        TRY(candidates_scan_codes(&q->pool, &q->parts[i], err));
    }
    while (advanced) {
        advanced = false;
        tally(q);
        for (size_t i = 0; i < q->part_count; i++) {
            if (!q->probes[i]) continue;
            TRY(advance(q, i, &advanced, err));
            if (!q->probes[i]) TRY(candidates_scan_codes(&q->pool, &q->parts[i], err));
        }
        TRY(scan_remote_lists(q, err));
    }
    return UPW_OK;
}

upw_status search_lists(vector_searcher *q, upw_error *err) {
    TRY(NEW(q->probes, q->part_count, err));
    upw_status rc = run_probes(q, err);
    for (size_t i = 0; i < q->part_count; i++) end_probe(q, i);
    mem_free(q->probes);
    mem_free(q->wanted_lists.at);
    return rc;
}
