/* Planning and running a search over many segments, under one bound (candidates.h).
 *
 * 1. Rows that no index serves are measured, which gives a first bound.
 * 2. The nearest lists of every index are scanned, the largest index first. Each then goes on as
 *    far as its stop rule asks, which depends on where all the best candidates have come from.
 * 3. The codes of indexes without lists are compared, and so are those of the admitted rows where
 *    these are few.
 * 4. The candidates are reranked.
 * 5. If that leaves fewer than k hits, all the codes that were passed over are compared (V3).
 * 6. Vectors that the indexes could not quantise are measured.
 *
 * A filter stays pending for as long as it is cheaper to test the rows that are proposed than to
 * apply it to a whole segment. */
#include "base/interrupt.h"
#include "index/vector/graph.h"
#include "index/vector/probe.h"

enum {
    FEW_ROWS = 32, /* Measuring this many costs about as much as coding the query. */
    FIRST_LISTS = 2,
    TESTS_PER_HIT = 12, /* Rows proposed for each that is a hit or is excluded in a hit's place. */
    /* Costs are in bytes read in sequence. These are for a filter: testing one row, evaluating it
     * in a run of rows, and taking a row from an index. */
    TEST_COST = 200,
    EVALUATION_COST = 5,
    INDEXED_ROW_COST = 16,
};

/* The share of the true hits that a default search aims to miss. It leaves room for queries that
 * are harder than the table's own rows. They differ less the deeper a search goes. */
#define SHALLOW_MISS 0.02f
#define DEEP_MISS 0.035f
/* The same room, for a search that names its recall. */
#define ASKED_MISS_SHARE 0.8
/* A miss for the noise of codes costs a little recall, but with a range it could leave a result
 * short, so there it is made all but impossible. */
#define RANGE_DEVIATIONS 6.0f

typedef struct {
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
    VEC(row_range) unindexed;
} vector_searcher;

const char *vector_method_name(vector_method method) {
    static const char *const names[] = {"skipped", "exact scan", "code scan", "graph walk",
                                        "list scan"};
    return names[method];
}

/* ---- Planning ---- */

/* `ef` is what users know from graphs, and gives about the recall that it does there. */
static float allowed_miss(const vector_query *query, size_t wanted) {
    if (query->recall) return (float)MAX(ASKED_MISS_SHARE * (1 - query->recall), 1e-9);
    if (!query->ef) return SHALLOW_MISS;
    return 0.12f * powf((float)wanted / (float)MAX(query->ef, wanted), 1.3f);
}

/* The share of the segment's rows that are admitted; at most, while the filter is pending. */
static float admitted_share(const vector_segment *s) {
    uint32_t most = s->filter_is_pending ? s->most_passing : UINT32_MAX;
    return (float)MIN(mask_admitted(&s->mask), most) / (float)s->mask.rows;
}

/* Supposing that the admitted rows are evenly spread. */
static float admitted_ids(const search_part *p) {
    return admitted_share(p->segment) * (float)p->ids;
}

static search_effort effort_at(const vector_searcher *q, const search_part *p, float depth) {
    float miss = q->miss;
    if (!q->query->recall && !q->query->ef && depth > SHALLOW)
        miss += (DEEP_MISS - SHALLOW_MISS) * MIN(log10f(depth / SHALLOW), 1);
    return stop_rule_effort(p->index->rule, miss, depth);
}

/* In these `share` is that of the rows which are admitted. */
static float code_scan_cost(const search_part *p, float share) {
    return ((float)p->index->table.code_bytes + ROW_COST * (1 - share)) * share * (float)p->ids;
}

static float entries_to_scan(const vector_searcher *q, const search_part *p, float share) {
    const list_set *lists = &p->index->lists;
    float expected = effort_at(q, p, (float)q->wanted / share).expected_lists;
    return (float)lists->block_count * SIGN_ROWS * MIN(expected / (float)lists->count, 1);
}

static bool lists_are_cheaper(const vector_searcher *q, const search_part *p) {
    float share = admitted_share(p->segment);
    return p->index->lists.count && share > 0 &&
           entries_to_scan(q, p, share) * probe_entry_cost(p->index, share) <
               code_scan_cost(p, share);
}

/* Whether it is cheaper to apply the filter to the whole segment than to go on testing rows. */
static bool should_resolve(const vector_searcher *q, const search_part *p) {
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

static size_t graph_ef(const vector_searcher *q) {
    return q->query->ef && !q->query->recall ? MAX(q->query->ef, q->wanted)
                                             : q->wanted + (size_t)(4 / q->miss);
}

static vector_method plan_part(const vector_searcher *q, const search_part *p) {
    /* An exact scan visits null rows too, so its cost goes by rows and not by vectors. */
    float rows = admitted_share(p->segment) * (float)vector_index_rows(p->index);
    if (rows <= FEW_ROWS || (rows / 2 <= (float)q->wanted && !q->query->has_upper))
        return VECTOR_EXACT_SCAN;
    if (!index_has_graph(p->index))
        return lists_are_cheaper(q, p) ? VECTOR_LIST_SCAN : VECTOR_CODE_SCAN;
    /* A walk leads only to the nearest rows. */
    return q->ranker.least == -INFINITY &&
                   graph_is_worth_walking(p, graph_ef(q), (uint64_t)admitted_ids(p))
               ? VECTOR_GRAPH_WALK
               : VECTOR_CODE_SCAN;
}

static bool index_applies(const vector_searcher *q, const vector_index *x) {
    const vector_space *space = &q->ranker.space;
    return !q->query->exact && !q->ranker.directionless && x->header.metric == space->metric &&
           x->header.dimension == space->dimension;
}

static upw_status leave_unindexed(vector_searcher *q, uint32_t position, uint32_t start,
                                  uint64_t end, upw_error *err) {
    vector_segment *s = &q->segments[position];
    s->method = MAX(s->method, VECTOR_EXACT_SCAN);
    if (start >= s->mask.rows) return UPW_OK;
    TRY(candidates_resolve_filter(&q->pool, s, position, err));
    row_range rows = {s, position, start, (uint32_t)MIN(end, s->mask.rows)};
    return VEC_PUSH(q->unindexed, rows, err);
}

static upw_status add_part(vector_searcher *q, uint32_t position, const vector_index *x,
                           uint32_t first_row, upw_error *err) {
    vector_segment *s = &q->segments[position];
    search_part *p = &q->parts[q->part_count];
    *p = (search_part){s, position, x, first_row, index_seek(x, 0, s->mask.rows - first_row)};
    /* Only lists and the codes of a small part can do with testing single rows. */
    p->method = plan_part(q, p);
    if (s->filter_is_pending && p->method != VECTOR_LIST_SCAN &&
        (p->method != VECTOR_CODE_SCAN || x->lists.count || index_has_graph(x) ||
         s->most_passing < s->mask.rows / 4)) {
        TRY(candidates_resolve_filter(&q->pool, s, position, err));
        p->method = plan_part(q, p);
    }
    if (p->method != VECTOR_EXACT_SCAN) {
        q->part_count++;
        TRY(quantiser_init(&p->quantiser, &q->ranker.space, err));
        if (quantiser_set_query(&p->quantiser, &x->table, q->ranker.query)) return UPW_OK;
        quantiser_free(&p->quantiser);
        q->part_count--;
    }
    return leave_unindexed(q, position, first_row, (uint64_t)first_row + vector_index_rows(x), err);
}

static upw_status plan_segment(vector_searcher *q, uint32_t position, upw_error *err) {
    vector_segment *s = &q->segments[position];
    if (!s->vectors || !q->wanted || !s->mask.rows || !(admitted_share(s) > 0)) return UPW_OK;
    uint64_t row = 0;
    for (size_t i = 0; i < s->part_count && row < s->mask.rows && index_applies(q, s->parts[i]);
         row += vector_index_rows(s->parts[i++]))
        TRY(add_part(q, position, s->parts[i], (uint32_t)row, err));
    return leave_unindexed(q, position, (uint32_t)MIN(row, s->mask.rows), s->mask.rows, err);
}

static upw_status plan(vector_searcher *q, upw_error *err) {
    size_t most = 0;
    for (uint32_t i = 0; i < q->count; i++) most += q->segments[i].part_count;
    TRY(ALLOC(q->parts, most, err));
    TRY(NEW(q->probes, most, err));
    for (uint32_t i = 0; i < q->count; i++) TRY(plan_segment(q, i, err));
    for (size_t i = 1; i < q->part_count; i++) {
        if (admitted_ids(&q->parts[i]) <= admitted_ids(q->parts)) continue;
        search_part larger = q->parts[i];
        q->parts[i] = q->parts[0];
        q->parts[0] = larger;
    }
    return UPW_OK;
}

static upw_status start(vector_searcher *q, top_hits *top, upw_error *err) {
    const vector_query *query = q->query;
    const field *first = NULL;
    for (uint32_t i = 0; i < q->count; i++) {
        vector_segment *s = &q->segments[i];
        s->method = VECTOR_SKIPPED;
        s->signs_compared = s->codes_compared = s->rows_measured = s->rows_tested = 0;
        if (!s->vectors) continue;
        if (!first) TRY(ranker_init(&q->ranker, query, first = s->vectors->field, top, err));
        if (s->vectors->field != first && !field_same_type(s->vectors->field, first))
            return FAIL(err, UPW_INVALID, "column '%s' differs in type between segments",
                        first->name);
    }
    q->wanted = MIN(top->k, UINT32_MAX) * MAX(query->refine_factor, 1);
    q->miss = allowed_miss(query, q->wanted);
    /* No distance but a dot product's is negative, so a range from zero has no lower end. */
    if (q->ranker.least <= 0 && q->ranker.space.metric != UPW_METRIC_DOT)
        q->ranker.least = -INFINITY;
    bool has_range = query->has_upper || q->ranker.least > -INFINITY;
    float deviations = q->miss < 0.002f ? 2 * CODE_DEVIATIONS : CODE_DEVIATIONS;
    q->pool = (candidate_pool){&q->ranker, query->filter, has_range ? RANGE_DEVIATIONS : deviations,
                               .upper_bounds.k = q->wanted};
    return UPW_OK;
}

/* ---- Scanning lists ---- */

static void end_probe(vector_searcher *q, size_t part) {
    if (q->probes[part]) probe_free(q->probes[part]);
    mem_free(q->probes[part]);
    q->probes[part] = NULL;
}

/* The hits that are wanted, and the excluded rows that lie among them. */
static float depth_in(const vector_searcher *q, const search_part *p) {
    return (float)q->wanted * (float)(p->tested + 1) / (float)(p->admitted + 1);
}

/* Say that one index has a million rows and another ten thousand. The small one probably holds none
 * of the hits, so missing more of its own costs little. That ends once it turns out to have some.
 */
static float effort_share(const vector_searcher *q, const search_part *p) {
    if (p == q->parts) return 1;
    const top_hits *best = &q->pool.upper_bounds;
    float own = 0;
    for (size_t i = 0; i < best->hits.count; i++)
        own += q->pool.all.at[best->hits.at[i].row].part == p;
    float share = admitted_ids(p) / admitted_ids(q->parts) + 2 * own / (float)q->wanted;
    return share < 1 ? sqrtf(sqrtf(share)) : 1;
}

/* Has one part scan the further lists that its rule calls for, if there are any. */
static upw_status advance(vector_searcher *q, size_t part, float mean_position, bool *advanced,
                          upw_error *err) {
    search_part *p = &q->parts[part];
    probe *lists = q->probes[part];
    search_effort effort = effort_at(q, p, depth_in(q, p));
    float goal = lists_to_scan(effort.gain * effort_share(q, p), mean_position);
    if (candidates_bound(&q->pool) == INFINITY) goal = INFINITY;
    if (lists->is_finished || lists->position >= MAX(goal, FIRST_LISTS)) return UPW_OK;
    *advanced = true;

    bool gives_way = false;
    if (p->segment->filter_is_pending && should_resolve(q, p)) {
        TRY(candidates_resolve_filter(&q->pool, p->segment, p->position, err));
        gives_way = !lists_are_cheaper(q, p);
    }
    uint64_t budget = (uint64_t)code_scan_cost(p, admitted_share(p->segment));
    if (gives_way || lists->cost > budget) {
        TRY(candidates_resolve_filter(&q->pool, p->segment, p->position, err));
        p->method = VECTOR_CODE_SCAN;
        end_probe(q, part);
        return UPW_OK;
    }
    lists->deviations = effort.deviations;
    /* It looks up now and then, as what it learns of the filter may change the plan. */
    float step = lists->position ? 4 * lists->position : FIRST_LISTS;
    return probe_advance(lists, MIN(MAX(goal, FIRST_LISTS), step),
                         MIN(budget, 4 * lists->cost + (1 << 16)) + 1, err);
}

static upw_status scan_lists(vector_searcher *q, upw_error *err) {
    bool advanced = false;
    for (size_t i = 0; i < q->part_count; i++) {
        if (q->parts[i].method != VECTOR_LIST_SCAN) continue;
        TRY(NEW(q->probes[i], 1, err));
        TRY(probe_init(q->probes[i], &q->pool, &q->parts[i], err));
        advanced = true;
        if (probe_begin(q->probes[i])) continue;
        end_probe(q, i);
        TRY(candidates_scan_codes(&q->pool, &q->parts[i], err));
    }
    while (advanced) {
        float mean_position = probe_mean_position(&q->pool);
        advanced = false;
        for (size_t i = 0; i < q->part_count; i++) {
            if (!q->probes[i]) continue;
            TRY(advance(q, i, mean_position, &advanced, err));
            if (!q->probes[i]) TRY(candidates_scan_codes(&q->pool, &q->parts[i], err));
        }
    }
    return UPW_OK;
}

/* ---- The other steps ---- */

static upw_status search_indexes(vector_searcher *q, upw_error *err) {
    for (search_part *p = q->parts; p < q->parts + q->part_count; p++) {
        bool finished = p->method == VECTOR_LIST_SCAN;
        if (p->method == VECTOR_GRAPH_WALK)
            TRY(graph_walk(&q->pool, p, graph_ef(q), (uint64_t)admitted_ids(p), &finished, err));
        if (!finished) TRY(candidates_scan_codes(&q->pool, p, err));
    }
    TRY(scan_lists(q, err));
    return candidates_rerank(&q->pool, err);
}

static upw_status scan_passed_over(vector_searcher *q, upw_error *err) {
    for (search_part *p = q->parts; p < q->parts + q->part_count; p++)
        if (p->method != VECTOR_CODE_SCAN) TRY(candidates_scan_codes(&q->pool, p, err));
    return candidates_rerank(&q->pool, err);
}

static upw_status measure_uncoded(vector_searcher *q, search_part *p, upw_error *err) {
    if (!p->index->header.uncoded_count) return UPW_OK;
    /* For cosine these are the zero vectors, at distance 1, and rows that are never hits. */
    if (q->ranker.space.metric == UPW_METRIC_COSINE && ranker_bound(&q->ranker) < 1) return UPW_OK;
    TRY(candidates_resolve_filter(&q->pool, p->segment, p->position, err));
    row_mask uncoded = {.rows = p->ids, .passing = p->index->uncoded};
    uint32_t rows[FETCH_ROWS], next = 0;
    for (size_t count; (count = mask_next_rows(&uncoded, &next, uncoded.rows, rows));) {
        size_t admitted = 0;
        for (size_t i = 0; i < count; i++) {
            uint32_t row = part_row(p, rows[i]);
            if (mask_admits(&p->segment->mask, row)) rows[admitted++] = row;
        }
        TRY(interrupt_pace(&q->pool.work, count * (q->ranker.space.row_bytes + ROW_COST), err));
        TRY(ranker_measure(&q->ranker, p->segment, p->position, rows, admitted, err));
    }
    return UPW_OK;
}

static upw_status run(vector_searcher *q, upw_error *err) {
    TRY(plan(q, err));
    TRY(ranker_scan(&q->ranker, q->unindexed.at, q->unindexed.count, q->query->threads, err));
    TRY(search_indexes(q, err));
    if (q->ranker.top->hits.count < q->ranker.top->k) TRY(scan_passed_over(q, err));
    for (search_part *p = q->parts; p < q->parts + q->part_count; p++) {
        TRY(measure_uncoded(q, p, err));
        p->segment->method = MAX(p->segment->method, p->method);
    }
    return UPW_OK;
}

upw_status vector_search(const vector_query *query, vector_segment *segments, size_t count,
                         top_hits *top, upw_error *err) {
    ASSERT(count <= UINT32_MAX && top->hits.count == 0);
    vector_searcher q = {.query = query, .segments = segments, .count = (uint32_t)count};
    upw_status rc = start(&q, top, err);
    if (rc == UPW_OK && q.ranker.top) rc = run(&q, err);
    for (size_t i = 0; i < q.part_count; i++) {
        end_probe(&q, i);
        quantiser_free(&q.parts[i].quantiser);
    }
    mem_free(q.parts);
    mem_free(q.probes);
    mem_free(q.unindexed.at);
    candidates_free(&q.pool);
    ranker_free(&q.ranker);
    return rc;
}
