/* Planning and running a search over many segments. The *bound* is the distance beyond which no row
 * can be among the best k, given what has been seen so far.
 *
 * 1. Rows that no index serves are measured, which gives a first bound.
 * 2. Each index, the largest first, is walked or scanned for candidates: rows whose estimate, less
 *    its noise, is within the bound. The bound tightens as candidates come in.
 * 3. The candidates are reranked. The most promising are measured first, which rules out most of
 *    the others, and then whichever could still be hits.
 * 4. If that leaves fewer than k hits, the walked indexes are scanned instead (V3).
 * 5. Vectors that the indexes could not quantise are measured. */
#include "base/interrupt.h"
#include "index/vector/exact.h"
#include "index/vector/walk.h"

enum {
    FEW_ROWS = 32,   /* Measuring this many costs about as much as coding the query. */
    MIN_K = 10,      /* By default a walk seeks at least this many hits, */
    SPARE_EF = 10,   /* expands at least this many nodes more, */
    WIDEST_EF = 320, /* and at most 4 k and this many more, but for noise. */
    GUIDING_EF = 5,  /* Enough to find the way through a graph that is small beside the largest. */
    BEAM_SPARE = 2048, /* Room for excluded nodes, and for what noise cannot tell from a hit. */
    MAX_WALKED_EF = 16384,
    /* A walk costs about as much as scanning WALK_START + WALK_STEP * ef codes, divided by the
     * share of its nodes that are admitted. */
    WALK_START = 100,
    WALK_STEP = 12,
    /* A default walk that ends at its widest has met data without much structure, and may
     * have missed hits. It is redone as a scan if that compares at most this many times the codes.
     */
    CHEAP_SCAN = 12,
    ROW_COST = 128, /* For interrupt_pace: what a row costs besides its bytes. */
};

/* How far beyond the kth distance a default walk looks, as a share of it. */
#define SLACK_SHARE 0.15f
/* The noise allowed for, in standard deviations. A miss costs a little recall, but with a range it
 * could leave a result short, so there it is made all but impossible. */
#define DEVIATIONS 2.5f
#define RANGE_DEVIATIONS 6.0f

typedef struct {
    float lower_bound, upper_bound; /* Its distance is very likely between these. */
    uint32_t segment, row;
} rerank_candidate;

typedef struct {
    const vector_query *query;
    vector_segment *segments;
    uint32_t count;
    exact_ranker ranker;
    size_t wanted; /* k, times the refine factor. */
    size_t ef;
    uint32_t largest; /* The position of the segment whose index admits the most rows. */
    float outer;      /* The least `expand_limit` that a walk has ended with. */
    float deviations;
    quantiser quantiser;
    walker walker;
    VEC(rerank_candidate) candidates; /* Those of a segment lie together. */
    size_t work;                      /* For interrupt_pace. */
    top_hits upper_bounds; /* The `wanted` lowest among candidates that are not too near. */
} vector_searcher;

const char *vector_method_name(vector_method method) {
    static const char *const names[] = {"skipped", "exact scan", "code scan", "graph walk"};
    return names[method];
}

/* ---- Planning ---- */

static bool uses_index(const vector_segment *s) {
    return s->method == VECTOR_CODE_SCAN || s->method == VECTOR_GRAPH_WALK;
}

/* The rows that the segment's plan leaves to its index. */
static uint32_t indexed_rows(const vector_segment *s) {
    return uses_index(s) ? MIN(s->mask.rows, vector_index_rows(s->index)) : 0;
}

/* The number of ids whose rows exist for this query. */
static uint32_t visible_ids(const vector_segment *s) {
    const vector_index *x = s->index;
    if (!x->rows) return MIN(s->mask.rows, x->header.count);
    return s->mask.rows >= vector_index_rows(x) ? x->header.count : index_seek(x, 0, s->mask.rows);
}

/* How many of so many rows of the segment are admitted, supposing those evenly spread. */
static uint64_t admitted_among(const vector_segment *s, uint32_t rows) {
    return (uint64_t)mask_admitted(&s->mask) * rows / s->mask.rows;
}

static uint64_t admitted_in_index(const vector_segment *s) {
    return admitted_among(s, visible_ids(s));
}

static bool index_applies(const vector_searcher *q, const vector_segment *s) {
    const vector_space *space = &q->ranker.space;
    return s->vectors && s->index && s->mask.rows && !q->query->exact && !q->ranker.directionless &&
           s->index->header.metric == space->metric &&
           s->index->header.dimension == space->dimension;
}

/* Say that one segment has a million rows and another a thousand. The small one probably holds none
 * of the hits, so it gets only a share of ef. If its nodes turn out to be as near as the large
 * one's, walk_goal's `outer` lets it go on to the whole ef. */
static size_t min_ef(const vector_searcher *q, const vector_segment *s) {
    double share =
        (double)admitted_in_index(s) / (double)admitted_in_index(&q->segments[q->largest]);
    return MAX((size_t)((double)q->ef * sqrt(share)), MIN(q->ef, GUIDING_EF));
}

static vector_method plan(const vector_searcher *q, const vector_segment *s) {
    if (!s->vectors || !q->wanted || !mask_admitted(&s->mask)) return VECTOR_SKIPPED;
    if (!index_applies(q, s)) return VECTOR_EXACT_SCAN;
    /* An exact scan visits null rows too, so its cost goes by rows and not by vectors. */
    uint64_t rows = admitted_among(s, MIN(s->mask.rows, vector_index_rows(s->index)));
    if (rows <= FEW_ROWS || (rows / 2 <= q->wanted && !q->query->has_upper))
        return VECTOR_EXACT_SCAN;
    uint64_t admitted = admitted_in_index(s);
    if (admitted <= FEW_ROWS || q->ef > MAX_WALKED_EF) return VECTOR_CODE_SCAN;
    /* A graph for dot products leads to the greatest ones only. */
    if (q->ranker.space.metric == UPW_METRIC_DOT && q->query->has_lower) return VECTOR_CODE_SCAN;
    /* Slack about doubles a default walk. */
    uint64_t steps = min_ef(q, s) * (q->query->ef ? 1 : 2);
    uint64_t walk_cost = (WALK_START + WALK_STEP * steps) * s->index->header.count / admitted;
    return walk_cost < admitted ? VECTOR_GRAPH_WALK : VECTOR_CODE_SCAN;
}

static void plan_all(vector_searcher *q) {
    uint64_t most = 0;
    for (uint32_t i = 0; i < q->count; i++) {
        const vector_segment *s = &q->segments[i];
        if (!index_applies(q, s) || admitted_in_index(s) <= most) continue;
        most = admitted_in_index(s);
        q->largest = i;
    }
    for (uint32_t i = 0; i < q->count; i++) {
        vector_segment *s = &q->segments[i];
        s->codes_compared = s->rows_measured = 0;
        s->method = plan(q, s);
    }
}

static upw_status start(vector_searcher *q, top_hits *top, upw_error *err) {
    const vector_query *query = q->query;
    const field *first = NULL;
    for (uint32_t i = 0; i < q->count; i++) {
        const column *c = q->segments[i].vectors;
        if (!c) continue;
        if (!first) TRY(ranker_init(&q->ranker, query, first = c->field, top, err));
        if (c->field != first && !field_same_type(c->field, first))
            return FAIL(err, UPW_INVALID, "column '%s' differs in type between segments",
                        first->name);
    }
    q->wanted = q->upper_bounds.k = MIN(top->k, UINT32_MAX) * MAX(query->refine_factor, 1);
    q->ef = query->ef ? MAX(query->ef, q->wanted) : MAX(q->wanted, MIN_K) + SPARE_EF;
    q->outer = INFINITY;
    /* No distance but a dot product's is negative, so a range from zero has no lower end. */
    if (q->ranker.least <= 0 && q->ranker.space.metric != UPW_METRIC_DOT)
        q->ranker.least = -INFINITY;
    q->deviations = query->has_upper || q->ranker.least > -INFINITY ? RANGE_DEVIATIONS : DEVIATIONS;
    plan_all(q);
    return UPW_OK;
}

/* ---- Finding candidates ---- */

static float shared_bound(const vector_searcher *q) {
    return MIN(ranker_bound(&q->ranker), top_hits_bound(&q->upper_bounds));
}

/* The caller fills in the row. */
static rerank_candidate bound_distance(const vector_searcher *q, uint32_t position, uint32_t id,
                                       float estimate) {
    float margin = q->deviations * quantiser_noise(&q->quantiser, id, estimate);
    return (rerank_candidate){estimate - margin, estimate + margin, position};
}

static bool could_be_hit(const vector_searcher *q, rerank_candidate p) {
    return p.lower_bound <= shared_bound(q) && p.upper_bound >= q->ranker.least;
}

static upw_status add_candidate(vector_searcher *q, rerank_candidate p, uint32_t row,
                                upw_error *err) {
    p.row = row;
    TRY(VEC_PUSH(q->candidates, p, err));
    if (p.lower_bound < q->ranker.least) return UPW_OK;
    return top_hits_offer(&q->upper_bounds, (hit){p.upper_bound, p.segment, p.row}, err);
}

/* The first admitted row from `row` on, or mask->rows or more if there is none. */
static uint32_t next_admitted_row(const row_mask *mask, uint32_t row) {
    for (; row < mask->rows; row = (row | 63) + 1) {
        uint64_t word = mask_word(mask, row / 64) >> row % 64;
        if (word) return row + (uint32_t)__builtin_ctzll(word);
    }
    return row;
}

/* As mask_next_rows, but lists the ids whose rows are admitted. The ids and the mask each skip
 * ahead to the other's next row, so the work follows whichever of the two is sparser. */
static size_t next_admitted_ids(const vector_segment *s, uint32_t *next, uint32_t end,
                                uint32_t *ids) {
    const vector_index *x = s->index;
    if (!x->rows) return mask_next_rows(&s->mask, next, end, ids);
    size_t count = 0;
    while (*next < end && count < FETCH_ROWS) {
        uint32_t id = (*next)++;
        if (mask_admits(&s->mask, x->rows[id]))
            ids[count++] = id;
        else
            *next = index_seek(x, *next, next_admitted_row(&s->mask, x->rows[id]));
    }
    return count;
}

static upw_status scan_codes(vector_searcher *q, uint32_t position, upw_error *err) {
    vector_segment *s = &q->segments[position];
    s->method = VECTOR_CODE_SCAN;
    uint32_t ids[FETCH_ROWS], next = 0, end = visible_ids(s);
    float estimates[FETCH_ROWS];
    for (size_t count; (count = next_admitted_ids(s, &next, end, ids));) {
        TRY(interrupt_pace(&q->work, count * (s->index->table.code_bytes + ROW_COST), err));
        quantiser_estimate(&q->quantiser, ids, count, estimates);
        s->codes_compared += count;
        float bound = shared_bound(q);
        for (size_t i = 0; i < count; i++) {
            rerank_candidate p = bound_distance(q, position, ids[i], estimates[i]);
            if (p.lower_bound <= bound && could_be_hit(q, p))
                TRY(add_candidate(q, p, index_row(s->index, ids[i]), err));
        }
    }
    return UPW_OK;
}

/* Makes candidates of a beam's nodes and their duplicates. Ties go to the lower row, so only the
 * first `wanted` admitted rows of a node matter. */
static upw_status collect_candidates(vector_searcher *q, uint32_t position, const beam *b,
                                     upw_error *err) {
    const vector_segment *s = &q->segments[position];
    for (size_t i = 0; i < b->count; i++) {
        rerank_candidate p = bound_distance(q, position, b->at[i].id, b->at[i].cost);
        if (!could_be_hit(q, p)) continue;
        size_t added = 0;
        for (uint32_t id = b->at[i].id; id != NO_ID && added < q->wanted;
             id = index_next_duplicate(s->index, id)) {
            uint32_t row = index_row(s->index, id);
            if (!mask_admits(&s->mask, row)) continue;
            TRY(add_candidate(q, p, row, err));
            added++;
        }
    }
    return UPW_OK;
}

static walk_goal goal_for(const vector_searcher *q, const vector_segment *s) {
    const index_header *h = &s->index->header;
    bool admits_all = mask_admitted(&s->mask) == s->mask.rows && visible_ids(s) == h->count;
    walk_goal goal = {.min_ef = min_ef(q, s),
                      .ef = q->ef,
                      .outer = q->outer,
                      .k = q->wanted,
                      .bound = shared_bound(q),
                      .deviations = q->deviations,
                      .mask = admits_all ? NULL : &s->mask,
                      .has_least = q->ranker.least > -INFINITY,
                      .least = q->ranker.least,
                      .budget = admitted_in_index(s)};
    if (q->query->ef) return goal;
    goal.k = MAX(q->wanted, MIN_K);
    goal.outer = goal.bound;
    goal.widest = 4 * q->wanted + WIDEST_EF;
    /* A dot product has no natural zero, so its slack is a share of a typical one instead. */
    if (h->metric == UPW_METRIC_DOT)
        goal.slack = SLACK_SHARE / 2 * sqrtf(q->quantiser.squares) * h->spread;
    else
        goal.slack_share = SLACK_SHARE;
    return goal;
}

static upw_status make_walker(vector_searcher *q, upw_error *err) {
    uint32_t most = 0;
    for (uint32_t i = 0; i < q->count; i++)
        if (q->segments[i].method == VECTOR_GRAPH_WALK)
            most = MAX(most, q->segments[i].index->header.count);
    return walker_init(&q->walker, most, 4 * q->ef + BEAM_SPARE, err);
}

static upw_status walk_graph(vector_searcher *q, uint32_t position, upw_error *err) {
    vector_segment *s = &q->segments[position];
    walker *w = &q->walker;
    if (!w->visited) TRY(make_walker(q, err));
    walk_goal goal = goal_for(q, s);
    walk_begin(w, s->index, &q->quantiser, &goal);
    walk_descend(w, 0);
    bool finished = walk_level(w, 0);
    s->codes_compared += w->estimates;
    TRY(interrupt_pace(&q->work, w->estimates * (s->index->table.code_bytes + ROW_COST), err));
    bool crowded = goal.widest && w->found.count >= goal.widest;
    if (!finished || (crowded && goal.budget <= CHEAP_SCAN * w->estimates))
        return scan_codes(q, position, err);
    q->outer = MIN(q->outer, w->expand_limit);
    TRY(collect_candidates(q, position, &w->found, err));
    return goal.has_least ? collect_candidates(q, position, &w->excluded, err) : UPW_OK;
}

static upw_status search_index(vector_searcher *q, uint32_t position, bool may_walk,
                               upw_error *err) {
    vector_segment *s = &q->segments[position];
    if (!q->quantiser.memory) TRY(quantiser_init(&q->quantiser, &q->ranker.space, err));
    if (!quantiser_set_query(&q->quantiser, &s->index->table, q->ranker.query)) {
        uint32_t end = indexed_rows(s);
        s->method = VECTOR_EXACT_SCAN;
        return ranker_scan(&q->ranker, s, position, 0, end, err);
    }
    if (may_walk && s->method == VECTOR_GRAPH_WALK) return walk_graph(q, position, err);
    return scan_codes(q, position, err);
}

/* ---- Reranking ---- */

/* Measures the candidates whose upper bound is at most `cut`, or else the others that could be
 * hits. */
static upw_status measure_candidates(vector_searcher *q, float cut, bool promising,
                                     upw_error *err) {
    const rerank_candidate *all = q->candidates.at;
    for (size_t i = 0; i < q->candidates.count;) {
        uint32_t rows[FETCH_ROWS], position = all[i].segment;
        size_t count = 0;
        float bound = ranker_bound(&q->ranker);
        for (; i < q->candidates.count && all[i].segment == position && count < FETCH_ROWS; i++) {
            rows[count] = all[i].row;
            count += promising ? all[i].upper_bound <= cut
                               : all[i].upper_bound > cut && all[i].lower_bound <= bound;
        }
        TRY(interrupt_pace(&q->work, count * (q->ranker.space.row_bytes + ROW_COST), err));
        if (count)
            TRY(ranker_measure(&q->ranker, &q->segments[position], position, rows, count, err));
    }
    return UPW_OK;
}

static upw_status rerank(vector_searcher *q, upw_error *err) {
    float cut = top_hits_bound(&q->upper_bounds);
    TRY(measure_candidates(q, cut, true, err));
    TRY(measure_candidates(q, cut, false, err));
    q->candidates.count = q->upper_bounds.hits.count = 0;
    return UPW_OK;
}

static upw_status search_indexes(vector_searcher *q, upw_error *err) {
    for (uint32_t i = 0; i < q->count; i++) {
        uint32_t position = (q->largest + i) % q->count;
        if (uses_index(&q->segments[position])) TRY(search_index(q, position, true, err));
    }
    return rerank(q, err);
}

static upw_status rescan_walked(vector_searcher *q, upw_error *err) {
    /* The scans will find the walks' hits again. The heap is rebuilt in place without them. */
    top_hits *top = q->ranker.top;
    size_t count = top->hits.count;
    top->hits.count = 0;
    for (size_t i = 0; i < count; i++) {
        hit h = top->hits.at[i];
        const vector_segment *s = &q->segments[h.segment];
        if (s->method != VECTOR_GRAPH_WALK || h.row >= indexed_rows(s))
            TRY(top_hits_insert(top, h, err));
    }
    for (uint32_t i = 0; i < q->count; i++)
        if (q->segments[i].method == VECTOR_GRAPH_WALK) TRY(search_index(q, i, false, err));
    return rerank(q, err);
}

static upw_status measure_uncoded(vector_searcher *q, uint32_t position, upw_error *err) {
    vector_segment *s = &q->segments[position];
    if (!uses_index(s) || !s->index->header.uncoded_count) return UPW_OK;
    /* For cosine these are the zero vectors, at distance 1, and rows that are never hits. */
    if (q->ranker.space.metric == UPW_METRIC_COSINE && ranker_bound(&q->ranker) < 1) return UPW_OK;
    row_mask uncoded = {.rows = visible_ids(s), .passing = s->index->uncoded};
    uint32_t rows[FETCH_ROWS], next = 0;
    for (size_t count; (count = mask_next_rows(&uncoded, &next, uncoded.rows, rows));) {
        size_t admitted = 0;
        for (size_t i = 0; i < count; i++) {
            uint32_t row = index_row(s->index, rows[i]);
            if (mask_admits(&s->mask, row)) rows[admitted++] = row;
        }
        TRY(interrupt_pace(&q->work, count * (q->ranker.space.row_bytes + ROW_COST), err));
        TRY(ranker_measure(&q->ranker, s, position, rows, admitted, err));
    }
    return UPW_OK;
}

static upw_status run(vector_searcher *q, upw_error *err) {
    for (uint32_t i = 0; i < q->count; i++) {
        vector_segment *s = &q->segments[i];
        if (s->method != VECTOR_SKIPPED)
            TRY(ranker_scan(&q->ranker, s, i, indexed_rows(s), s->mask.rows, err));
    }
    TRY(search_indexes(q, err));
    if (q->ranker.top->hits.count < q->ranker.top->k) TRY(rescan_walked(q, err));
    for (uint32_t i = 0; i < q->count; i++) TRY(measure_uncoded(q, i, err));
    return UPW_OK;
}

upw_status vector_search(const vector_query *query, vector_segment *segments, size_t count,
                         top_hits *top, upw_error *err) {
    ASSERT(count <= UINT32_MAX && top->hits.count == 0);
    vector_searcher q = {.query = query, .segments = segments, .count = (uint32_t)count};
    upw_status rc = start(&q, top, err);
    if (rc == UPW_OK && q.ranker.top) rc = run(&q, err);
    ranker_free(&q.ranker);
    quantiser_free(&q.quantiser);
    walker_free(&q.walker);
    mem_free(q.candidates.at);
    mem_free(q.upper_bounds.hits.at);
    return rc;
}
