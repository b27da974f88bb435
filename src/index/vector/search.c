/* Planning and running a search over many segments, under one bound (candidates.h).
 *
 * 1. Rows that no index serves are measured, which gives a first bound.
 * 2. The codes of indexes without lists are compared, and so are those of the admitted rows where
 *    these are few.
 * 3. The nearest lists of every other index are scanned, the largest index first. Each then goes on
 *    as far as its stop rule asks, which depends on where the best candidates have come from.
 * 4. The candidates are reranked.
 * 5. If that leaves fewer than k hits, all the codes that were passed over are compared (V3).
 * 6. Vectors that the indexes could not quantise are measured.
 *
 * A filter stays pending for as long as it is cheaper to test the rows that are proposed than to
 * apply it to a whole segment. */
#include "base/interrupt.h"
#include "index/vector/graph.h"
#include "index/vector/searcher.h"

enum {
    FEW_ROWS = 32,       /* Measuring this many costs about as much as coding the query. */
    CANDIDATE_COST = 16, /* In rows of an exact scan. */
};

/* A miss for the noise of codes costs a little recall, but with a range it could leave a result
 * short, so there it is made all but impossible. */
#define RANGE_DEVIATIONS 6.0f

const char *vector_method_name(vector_method method) {
    static const char *const names[] = {"skipped", "exact scan", "code scan", "graph walk",
                                        "list scan"};
    return names[method];
}

/* ---- Planning ---- */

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
    p->residence = index_begin_reads(x);
    p->lacks_duplicates = p->residence != INDEX_LOADED;
    /* That keeps the hits of a local index from depending on what has been read of it. */
    if (p->residence == INDEX_LOCAL) TRY(part_need_duplicates(p, err));
    /* Only lists and the codes of a small part can do with testing single rows. */
    p->method = plan_part(q, p);
    if (s->filter_is_pending && p->method != VECTOR_LIST_SCAN &&
        (p->method != VECTOR_CODE_SCAN || x->lists.count || index_has_graph(x) ||
         s->most_passing < s->mask.rows / 4)) {
        TRY(candidates_resolve_filter(&q->pool, s, position, err));
        p->method = plan_part(q, p);
    }
    /* A scan in row order meets about k ln(n / k) rows that are among the best so far. */
    p->most_candidates =
        (uint64_t)admitted_ids(p) / CANDIDATE_COST + 32 * MIN(q->wanted, UINT32_MAX) + FETCH_ROWS;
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
    /* One or two hits would say too little about how hard the query is. */
    if (q->wanted) q->wanted = MAX(q->wanted, SHALLOW);
    /* No distance but a dot product's is negative, so a range from zero has no lower end. */
    if (q->ranker.least <= 0 && q->ranker.space.metric != UPW_METRIC_DOT)
        q->ranker.least = -INFINITY;
    bool has_range = query->has_upper || q->ranker.least > -INFINITY;
    float deviations = allowed_deviations(q->miss);
    q->pool = (candidate_pool){&q->ranker, query->filter, has_range ? RANGE_DEVIATIONS : deviations,
                               .upper_bounds.k = q->wanted, .has_remote_rows = query->is_remote};
    return UPW_OK;
}

/* ---- The other steps ---- */

static upw_status rerank(vector_searcher *q, upw_error *err) {
    q->unindexed.count = 0;
    for (search_part *p = q->parts; p < q->parts + q->part_count; p++) {
        if (!part_is_blurred(p) || p->method == VECTOR_EXACT_SCAN) continue;
        p->method = VECTOR_EXACT_SCAN;
        TRY(leave_unindexed(q, p->position, p->first_row,
                            (uint64_t)p->first_row + vector_index_rows(p->index), err));
    }
    TRY(ranker_scan(&q->ranker, q->unindexed.at, q->unindexed.count, q->query->threads, err));
    return candidates_rerank(&q->pool, err);
}

static upw_status search_indexes(vector_searcher *q, upw_error *err) {
    for (search_part *p = q->parts; p < q->parts + q->part_count; p++) {
        bool finished = p->method == VECTOR_LIST_SCAN;
        if (p->method == VECTOR_GRAPH_WALK)
            TRY(graph_walk(&q->pool, p, graph_ef(q), (uint64_t)admitted_ids(p), &finished, err));
        if (!finished) TRY(candidates_scan_codes(&q->pool, p, err));
    }
    TRY(search_lists(q, err));
    return rerank(q, err);
}

static upw_status scan_passed_over(vector_searcher *q, upw_error *err) {
    for (search_part *p = q->parts; p < q->parts + q->part_count; p++) {
        if (p->method == VECTOR_CODE_SCAN || p->method == VECTOR_EXACT_SCAN) continue;
        p->most_candidates = UINT64_MAX; /* An exact scan would find its hits a second time. */
        TRY(candidates_scan_codes(&q->pool, p, err));
    }
    return candidates_rerank(&q->pool, err);
}

static upw_status measure_uncoded(vector_searcher *q, search_part *p, upw_error *err) {
    if (!p->index->header.uncoded_count || p->method == VECTOR_EXACT_SCAN) return UPW_OK;
    /* For cosine these are the zero vectors, at distance 1, and rows that are never hits. */
    if (q->ranker.space.metric == UPW_METRIC_COSINE && ranker_bound(&q->ranker) < 1) return UPW_OK;
    TRY(candidates_resolve_filter(&q->pool, p->segment, p->position, err));
    if (p->residence != INDEX_LOADED)
        TRY(index_need(p->index, p->index->uncoded, bit_words(p->ids) * sizeof(uint64_t), err));
    row_mask uncoded = {.rows = p->ids, .passing = p->index->uncoded};
    uint32_t rows[FETCH_ROWS], next = 0;
    for (size_t count; (count = mask_next_rows(&uncoded, &next, uncoded.rows, rows));) {
        size_t admitted = 0;
        for (size_t i = 0; i < count; i++) {
            uint32_t row = part_row(p, rows[i]);
            if (mask_admits(&p->segment->mask, row)) rows[admitted++] = row;
        }
        TRY(interrupt_pace(&q->pool.work, count * (q->ranker.space.row_bytes + ROW_COST), err));
        TRY(fetch_vectors(p->segment, rows, admitted, err));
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
    for (size_t i = 0; i < q.part_count; i++) quantiser_free(&q.parts[i].quantiser);
    mem_free(q.parts);
    mem_free(q.unindexed.at);
    candidates_free(&q.pool);
    ranker_free(&q.ranker);
    return rc;
}
