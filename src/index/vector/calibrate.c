#include "index/vector/calibrate.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/parallel.h"
#include "index/vector/probe.h"

enum {
    MIN_QUERIES = 64,
    MAX_QUERIES = 768,
    POINTS_PER_QUERY = 256,
    DEEP_SHARE = 6, /* A deep query has ten times the hits, so fewer are needed. */
    TASK_QUERIES = 8,
    CANDIDATES_PER_HIT = 100, /* With more, codes are too blurred to say which rows are hits. */
    RELATIVES_SHARE = 64,     /* Of the rows, on each side of a query. */
};

#define THOROUGH_GAIN 150
#define THOROUGH_DEVIATIONS 3.0f
/* A row within this share of the nearest centroid's distance is a near copy of the query. */
#define NEAR_COPY_SHARE 0.4f

typedef struct calibration {
    const vector_index *index;
    column *vectors;
    uint32_t first_row;
    const point_set *points;
    const build_control *control;
    size_t depth, queries;
    /* For each query, and for each of its hits. They stay 0 where there are too few. */
    float *spreads, *remotenesses, *gains, *deviations;
} calibration;

/* What one thread searches with. Zeroed is safe to free. */
typedef struct trial {
    vector_space space;
    uint64_t *passing;
    float *values;
    top_hits no_hits;
    exact_ranker ranker;
    vector_segment segment;
    search_part part;
    candidate_pool pool;
    probe probe;
} trial;

static void trial_free(trial *t) {
    probe_free(&t->probe);
    quantiser_free(&t->part.quantiser);
    ranker_free(&t->ranker);
    candidates_free(&t->pool);
    mem_free(t->values);
    mem_free(t->passing);
}

static upw_status trial_init(trial *t, const calibration *c, upw_error *err) {
    uint32_t rows = vector_index_rows(c->index);
    TRY(space_init(&t->space, c->vectors->field, (upw_metric)c->index->header.metric, err));
    TRY(ALLOC(t->values, t->space.dimension, err));
    TRY(ALLOC(t->passing, bit_words(rows), err));
    memset(t->passing, 0xff, bit_words(rows) * sizeof *t->passing);
    t->no_hits.k = 1;
    t->segment.mask = (row_mask){.rows = rows, .passing = t->passing, .passing_count = rows};
    t->part = (search_part){&t->segment, .index = c->index, .ids = c->index->header.count};
    TRY(quantiser_init(&t->part.quantiser, &t->space, err));
    return probe_init(&t->probe, &t->pool, &t->part, err);
}

/* Leaves the query's own vector out too, wherever its copies are. */
static void admit_relatives(trial *t, uint32_t id, bool admitted) {
    const vector_index *x = t->part.index;
    uint32_t side = x->header.count / RELATIVES_SHARE;
    uint32_t first = index_row(x, id - MIN(id, side));
    uint32_t last = index_row(x, MIN(id + side, x->header.count - 1));
    bits_fill(t->passing, first, last + 1 - first, admitted);
    for (; id != NO_ID; id = index_next_duplicate(x, id))
        bits_fill(t->passing, index_row(x, id), 1, admitted);
}

/* A dot product is no measure of likeness. */
static void leave_out_near_copies(trial *t) {
    if (t->space.metric == UPW_METRIC_DOT) return;
    const router *r = &t->probe.router;
    float nearest = INFINITY;
    for (size_t i = 0; i < r->count; i++) nearest = MIN(nearest, r->distances[i]);
    t->ranker.least = NEAR_COPY_SHARE * nearest;
}

static float spread_so_far(trial *t) {
    candidates_tally(&t->pool, &t->part, 1);
    return hit_spread(t->part.viable ? t->part.positions / t->part.viable : 1);
}

static upw_status search_thoroughly(trial *t, upw_error *err) {
    probe *p = &t->probe;
    p->deviations = THOROUGH_DEVIATIONS;
    while (!p->is_finished && !part_is_blurred(&t->part) && p->least_gain < THOROUGH_GAIN) {
        /* Steps of a few percent are fine enough. */
        TRY(probe_advance(p, p->position * 1.05f, UINT64_MAX, err));
        if (candidates_bound(&t->pool) < INFINITY)
            p->least_gain = MAX(p->least_gain, p->position * 1.025f / spread_so_far(t));
    }
    return UPW_OK;
}

static void record(const calibration *c, trial *t, size_t query) {
    float bound = candidates_bound(&t->pool);
    c->spreads[query] = spread_so_far(t);
    c->remotenesses[query] = t->probe.remoteness;
    for (size_t i = 0; i < t->pool.upper_bounds.hits.count; i++) {
        provenance from = t->pool.all.at[t->pool.upper_bounds.hits.at[i].row].from;
        c->gains[query * c->depth + i] = from.least_gain;
        c->deviations[query * c->depth + i] =
            from.deviation > 0 ? fmaxf((from.estimate - bound) / from.deviation, -9) : 0;
    }
}

/* A query's length does not change the order of dot products. But 1 - dot keeps few of their digits
 * if they are tiny, so this makes them about 1. */
static void scale_for_dot(trial *t) {
    float squares = space_dot(&t->space, t->values, t->values);
    for (size_t i = 0; squares > 1e-15f && i < t->space.dimension; i++) t->values[i] /= squares;
}

static upw_status try_query(const calibration *c, trial *t, size_t query, upw_error *err) {
    uint64_t total = c->points->count;
    size_t at = query * total / c->queries + hash_u64(query + c->depth) % (total / c->queries);
    uint32_t id = point_entry(c->points, at) & ~HAS_COPIES;
    uint32_t row = c->first_row + index_row(c->index, id);
    const uint8_t *stored;
    array *copy;
    upw_status rc;
    TRY(space_fetch(&t->space, c->vectors, &row, 1, &stored, &copy, err));
    space_widen(&t->space, stored, t->values);
    if (t->space.metric == UPW_METRIC_DOT) scale_for_dot(t);
    vector_query q = {t->values, stored, t->space.dimension, t->space.metric};
    ranker_free(&t->ranker);
    candidates_free(&t->pool);
    t->pool = (candidate_pool){&t->ranker, NULL, CODE_DEVIATIONS, .upper_bounds.k = c->depth};
    t->part.tested = t->part.admitted = t->part.candidates = 0;
    t->part.most_candidates = CANDIDATES_PER_HIT * c->depth;
    CHECK(ranker_init(&t->ranker, &q, c->vectors->field, &t->no_hits, err));
    bool begun = quantiser_set_query(&t->part.quantiser, &c->index->table, t->ranker.query);
    if (begun) CHECK(probe_begin(&t->probe, &begun, err));
    if (!begun) goto done;
    leave_out_near_copies(t);
    admit_relatives(t, id, false);
    CHECK(search_thoroughly(t, err));
    admit_relatives(t, id, true);
    record(c, t, query);
done:
    array_unref(copy);
    return rc;
}

static upw_status run_task(void *context, size_t task, unsigned worker, upw_error *err) {
    (void)worker;
    const calibration *c = context;
    trial t = {0};
    upw_status rc = trial_init(&t, c, err);
    for (size_t i = 0; i < TASK_QUERIES && rc == UPW_OK; i++)
        rc = try_query(c, &t, task * TASK_QUERIES + i, err);
    trial_free(&t);
    return rc == UPW_OK ? build_advance(c->control, 0, err) : rc;
}

static int compare_descending(const void *a, const void *b) {
    float first = *(const float *)a, second = *(const float *)b;
    return (first < second) - (first > second);
}

static void take_quantiles(float *values, size_t count, float out[2]) {
    qsort(values, count, sizeof *values, compare_descending);
    out[0] = values[(size_t)((float)count * LOOSE_MISS)];
    out[1] = values[(size_t)((float)count * TIGHT_MISS)];
}

static upw_status measure(calibration c, size_t depth, size_t queries, measured_needs *out,
                          upw_error *err) {
    c.depth = depth;
    c.queries = round_up(queries, TASK_QUERIES);
    size_t hits = c.queries * depth;
    TRY(NEW(c.spreads, 2 * c.queries + 2 * hits, err));
    c.remotenesses = c.spreads + c.queries;
    c.gains = c.remotenesses + c.queries;
    c.deviations = c.gains + hits;
    upw_status rc = parallel_for(c.control->threads, c.queries / TASK_QUERIES, run_task, &c, err);
    take_quantiles(c.gains, hits, out->gain);
    take_quantiles(c.deviations, hits, out->deviations);
    out->spread = 0;
    for (size_t i = 0; i < c.queries; i++) out->spread += c.spreads[i] / (float)c.queries;
    qsort(c.remotenesses, c.queries, sizeof *c.remotenesses, compare_descending);
    /* A query that is further from a centroid than its own rows are is remote in any case. */
    float most = c.index->header.metric == UPW_METRIC_DOT ? INFINITY : 0;
    if (depth == SHALLOW) c.index->rule->remoteness = MIN(c.remotenesses[c.queries / 2], most);
    mem_free(c.spreads);
    return rc;
}

upw_status calibrate(const vector_index *x, column *vectors, uint32_t first_row,
                     const point_set *points, const build_control *control, upw_error *err) {
    calibration c = {x, vectors, first_row, points, control};
    size_t queries = MIN(MAX(points->count / POINTS_PER_QUERY, MIN_QUERIES), MAX_QUERIES);
    TRY(measure(c, SHALLOW, queries, &x->rule->shallow, err));
    return measure(c, DEEP, queries / DEEP_SHARE, &x->rule->deep, err);
}
