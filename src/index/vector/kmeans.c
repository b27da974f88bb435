#include "index/vector/kmeans.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/parallel.h"
#include "index/vector/index.h"
#include "index/vector/router.h"

enum {
    ROUNDS = 3,           /* More give no better lists. */
    SAMPLE_PER_LIST = 12, /* Twice as many in the last round. */
    /* The centroids to compare by their fine codes, for a point's first list and for both. */
    PROPOSED_FOR_ONE = 6,
    PROPOSED_FOR_TWO = 20,
    REACH_SAMPLE = 128,
    TASK_POINTS = 512,
    PREFETCHED_POINTS = 4,
};

/* Zeroed is safe to free. */
typedef struct clustering {
    vector_space space; /* With the L2 metric. */
    const point_set *points;
    list_set *lists, *groups;
    const build_control *control;
    router *routers; /* One for each thread. */
    float *point;    /* Room for one, for each thread. */
    uint32_t reach;  /* The groups to look into. */

    /* The step in hand labels `sampled` of the points with `copies` lists each. */
    uint32_t sampled, copies;
    uint64_t seed;
    uint32_t *labels;
    float *sums;
    uint32_t *sizes;
} clustering;

static upw_status clustering_init(clustering *c, size_t copies, upw_error *err) {
    c->space.metric = UPW_METRIC_L2;
    TRY(NEW(c->routers, c->control->threads, err));
    for (unsigned i = 0; i < c->control->threads; i++)
        TRY(router_init(&c->routers[i], &c->space, c->lists, c->groups, err));
    TRY(ALLOC(c->point, c->control->threads * point_items(c->space.dimension), err));
    TRY(ALLOC(c->labels, copies * c->points->count, err));
    TRY(ALLOC(c->sums, c->lists->count * c->space.dimension, err));
    return ALLOC(c->sizes, c->lists->count, err);
}

static void clustering_free(clustering *c) {
    for (unsigned i = 0; c->routers && i < c->control->threads; i++) router_free(&c->routers[i]);
    mem_free(c->routers);
    mem_free(c->point);
    mem_free(c->labels);
    mem_free(c->sums);
    mem_free(c->sizes);
}

static void choose_sample(clustering *c, uint64_t size) {
    c->sampled = (uint32_t)MIN(size, c->points->count);
    ASSERT(c->sampled > 0);
    random_next(&c->seed);
}

/* One from each stretch of the points, at random, since data may repeat every so many rows. */
static uint32_t sampled_id(const clustering *c, uint64_t i) {
    uint64_t total = c->points->count, start = i * total / c->sampled;
    uint64_t length = (i + 1) * total / c->sampled - start;
    return point_entry(c->points, start + (length * (uint32_t)hash_u64(c->seed + i) >> 32)) &
           ~HAS_COPIES;
}

static void load_sampled(const clustering *c, uint32_t i, float *out) {
    const code_table *t = c->points->table;
    if (c->sampled - i > PREFETCHED_POINTS) code_prefetch(t, sampled_id(c, i + PREFETCHED_POINTS));
    code_to_point(c->space.kernels, t, sampled_id(c, i), &c->lists->centroids, out);
}

/* ---- Labelling ---- */

/* Gives the nearest one's place among those that the router has found. */
static size_t find_centroids(const clustering *c, unsigned worker, uint32_t sampled, size_t groups,
                             size_t wanted) {
    router *r = &c->routers[worker];
    float *point = c->point + worker * point_items(c->space.dimension);
    load_sampled(c, sampled, point);
    quantiser_set_point(&r->quantiser, &c->lists->centroids, point);
    router_begin(r);
    router_extend(r, groups, wanted);
    size_t nearest = 0;
    float least = r->distances[0];
    for (size_t i = 1; i < r->count; i++) {
        nearest = r->distances[i] < least ? i : nearest;
        least = MIN(r->distances[i], least);
    }
    return nearest;
}

/* The best second list for the point, or NO_ID. A query misses a point mostly when it lies along
 * the point's residual. So the second residual should be short, and at right angles to the first
 * (SOAR, by Sun and others). */
static uint32_t second_list(router *r, size_t first) {
    float apart[FETCH_ROWS], own = r->distances[first], least = INFINITY;
    size_t count = MIN(r->count, FETCH_ROWS);
    uint32_t chosen = NO_ID;
    if (!(own > 0)) return NO_ID;
    quantiser_set_id(&r->quantiser, &r->lists->centroids, r->found[first]);
    quantiser_estimate(&r->quantiser, r->found, count, apart);
    r->distances[first] = INFINITY;
    float weight = 1 / own;
    for (size_t i = 0; i < count; i++) {
        float along = (own + r->distances[i] - apart[i]) / 2;
        float loss = r->distances[i] + weight * along * along;
        chosen = loss < least ? r->found[i] : chosen;
        least = MIN(loss, least);
    }
    return chosen;
}

static upw_status label_task(void *context, size_t task, unsigned worker, upw_error *err) {
    const clustering *c = context;
    router *r = &c->routers[worker];
    uint32_t start = (uint32_t)task * TASK_POINTS, end = MIN(start + TASK_POINTS, c->sampled);
    /* Training can do with a rougher answer. */
    size_t wanted = c->copies > 1 ? PROPOSED_FOR_TWO : PROPOSED_FOR_ONE;
    size_t reach = c->copies > 1 ? c->reach : c->reach / 2 + 1;
    for (uint32_t i = start; i < end; i++) {
        uint32_t *labels = c->labels + (size_t)i * c->copies;
        size_t nearest = find_centroids(c, worker, i, reach, wanted);
        labels[0] = r->found[nearest];
        if (c->copies > 1) labels[1] = second_list(r, nearest);
    }
    return build_advance(c->control, c->copies > 1 ? end - start : 0, err);
}

static upw_status label(clustering *c, uint64_t sample_size, uint32_t copies, upw_error *err) {
    choose_sample(c, sample_size);
    c->copies = copies;
    return parallel_for(c->control->threads, ((size_t)c->sampled + TASK_POINTS - 1) / TASK_POINTS,
                        label_task, c, err);
}

/* ---- Groups ---- */

static int compare_ranks(const void *a, const void *b) {
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

/* Data with clear clusters has a point's nearest centroid in one of its nearest few groups, and
 * text embeddings may have it anywhere. A sample shows how far to look. */
static void find_reach(clustering *c, const uint32_t *group_of) {
    uint32_t ranks[REACH_SAMPLE];
    choose_sample(c, REACH_SAMPLE);
    for (uint32_t i = 0; i < c->sampled; i++) {
        router *r = c->routers;
        uint32_t group =
            group_of[r->found[find_centroids(c, 0, i, c->groups->count, PROPOSED_FOR_TWO)]];
        router_begin(r);
        ranks[i] = 0;
        for (uint32_t other = 0; other < c->groups->count; other++)
            ranks[i] += r->group_distances[other] < r->group_distances[group];
    }
    qsort(ranks, c->sampled, sizeof *ranks, compare_ranks);
    c->reach = ranks[c->sampled * 19 / 20] + 3;
}

static upw_status train(clustering *c, upw_error *err);

/* Sorts the centroids into groups, to be scanned by the metric of `space`. */
static upw_status make_groups(clustering *c, const vector_space *space, upw_error *err) {
    if (!c->groups->count) return UPW_OK;
    upw_status rc;
    point_set centroids = {&c->lists->centroids, .count = c->lists->count};
    clustering upper = {c->space, &centroids, c->groups, &(list_set){0}, c->control};
    CHECK(clustering_init(&upper, 1, err));
    CHECK(train(&upper, err));
    CHECK(label(&upper, centroids.count, 1, err));
    /* The set keeps its room, as the routers go by that. */
    list_set filled = *c->groups;
    CHECK(lists_fill(&filled, space, &centroids, upper.labels, 1, c->control, err));
    if (space == &c->space) find_reach(c, upper.labels);
done:
    clustering_free(&upper);
    return rc;
}

/* ---- Training ---- */

static void add_point(float *restrict sum, const float *restrict point, size_t count) {
    for (size_t i = 0; i < count; i++) sum[i] += point[i];
}

/* How much the sampled point's list would gain from a further centroid. A list of near copies may
 * be crowded, but cannot be split. */
static float gain_of_split(const clustering *c, uint32_t sampled, float *point) {
    const float *sum = c->sums + c->labels[sampled] * c->space.dimension;
    float size = (float)c->sizes[c->labels[sampled]];
    load_sampled(c, sampled, point);
    for (size_t i = 0; i < c->space.dimension; i++) point[i] -= sum[i] / size;
    return size * space_dot(&c->space, point, point);
}

/* A place for a centroid that drew too few points: beside a crowded one, which it then splits. */
static void restart_centroid(clustering *c, uint64_t *seed, float *out) {
    enum { TRIES = 12 };
    const float offset = 0.1f;
    uint32_t chosen = 0;
    float most = -1;
    for (int i = 0; i < TRIES; i++) {
        uint32_t other = (uint32_t)(random_next(seed) % c->sampled);
        float gain = gain_of_split(c, other, out);
        if (gain > most) chosen = other;
        most = MAX(gain, most);
    }
    uint32_t crowded = c->labels[chosen];
    const float *sum = c->sums + crowded * c->space.dimension;
    load_sampled(c, chosen, out);
    for (size_t i = 0; i < c->space.dimension; i++)
        out[i] = offset * out[i] + (1 - offset) * sum[i] / (float)c->sizes[crowded];
}

static void move_centroids(clustering *c, bool may_restart) {
    size_t dimension = c->space.dimension, count = c->lists->count;
    memset(c->sums, 0, count * dimension * sizeof *c->sums);
    memset(c->sizes, 0, count * sizeof *c->sizes);
    for (uint32_t i = 0; i < c->sampled; i++) {
        load_sampled(c, i, c->point);
        add_point(c->sums + c->labels[i] * dimension, c->point, dimension);
        c->sizes[c->labels[i]]++;
    }
    uint64_t seed = c->seed;
    for (uint32_t list = 0; list < count; list++) {
        uint32_t size = c->sizes[list];
        if (may_restart && 4 * (size_t)size < c->sampled / count)
            restart_centroid(c, &seed, c->point);
        else if (size)
            for (size_t i = 0; i < dimension; i++)
                c->point[i] = c->sums[list * dimension + i] / (float)size;
        else
            continue;
        quantiser_store_point(&c->routers->quantiser, &c->lists->centroids, list, c->point);
    }
}

static upw_status train(clustering *c, upw_error *err) {
    choose_sample(c, c->lists->count);
    for (uint32_t list = 0; list < c->lists->count; list++) {
        load_sampled(c, list, c->point);
        quantiser_store_point(&c->routers->quantiser, &c->lists->centroids, list, c->point);
    }
    for (int round = 1; round <= ROUNDS; round++) {
        uint64_t sample = (uint64_t)c->lists->count * SAMPLE_PER_LIST;
        TRY(make_groups(c, &c->space, err));
        TRY(label(c, round < ROUNDS ? sample : 2 * sample, 1, err));
        move_centroids(c, round < ROUNDS);
    }
    return UPW_OK;
}

upw_status make_lists(const vector_space *space, const point_set *points, list_set *lists,
                      list_set *groups, uint32_t *reach, const build_control *control,
                      upw_error *err) {
    upw_status rc;
    clustering c = {*space, points, lists, groups, control};
    CHECK(clustering_init(&c, LIST_COPIES, err));
    CHECK(train(&c, err));
    CHECK(make_groups(&c, &c.space, err));
    *reach = c.reach;
    CHECK(label(&c, points->count, LIST_COPIES, err));
    if (space->metric == UPW_METRIC_DOT) CHECK(make_groups(&c, space, err));
    rc = lists_fill(lists, space, points, c.labels, LIST_COPIES, control, err);
done:
    clustering_free(&c);
    return rc;
}
