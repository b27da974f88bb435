/* Scanning one index's lists for a query, nearest first. The caller says how far (stop_rule.h).
 *
 * A row whose sign code puts it within the bound, allowing for noise, is proposed as a candidate.
 * Under a filter that few rows pass it is cheaper to look at a list's entries first, and to skip
 * its sign codes if it has few that pass. */
#ifndef UPW_INDEX_VECTOR_PROBE_H
#define UPW_INDEX_VECTOR_PROBE_H

#include "index/vector/candidates.h"
#include "index/vector/router.h"

enum { PENDING_ROWS = 64, LISTS_AHEAD = 4 };

typedef struct routed_list {
    list_view list;
    float distance; /* Of its centroid. */
} routed_list;

/* Zeroed is safe to free. It must not move. */
typedef struct probe {
    candidate_pool *pool;
    search_part *part;
    vector_space space;
    router router;
    /* For the caller to set. */
    float deviations, least_gain;

    /* The lists scanned. One that has fewer than its share of the admitted rows counts as less. */
    float position;
    /* The logarithm of how far the query is from its nearest centroids, beside their lists' radii.
     * For dot products it goes by how little of their length lies along the query. */
    float remoteness;
    uint64_t cost; /* About the bytes read. */
    bool is_finished;

    VEC(uint64_t) queue; /* A heap of the routes not yet scanned: a rank, and a place. */
    size_t queued, taken, scanned, reach, planned;
    routed_list
        ahead[LISTS_AHEAD]; /* Those taken but not scanned, so that they can be prefetched. */
    /* Rows are proposed some at a time, so that their cache misses overlap. */
    const uint32_t *pending[PENDING_ROWS];
    provenance from[PENDING_ROWS];
    size_t pending_count;
} probe;

STATUS probe_init(probe *p, candidate_pool *pool, search_part *part, upw_error *err);
void probe_free(probe *p);
/* Starts on the query of the pool's ranker, unless that cannot be quantised. */
STATUS probe_begin(probe *p, bool *begun, upw_error *err);
/* Scans at least one more list, and goes on to that position or that cost. */
STATUS probe_advance(probe *p, float position, uint64_t cost, upw_error *err);

/* A round of a remote index: the first says what the lists up to about that position need, and the
 * second scans them, once those ranges are ready. */
STATUS probe_plan(probe *p, float position, blob_ranges *wanted, upw_error *err);
STATUS probe_scan_planned(probe *p, upw_error *err);

/* What scanning one entry costs, if that share of the rows is known to be admitted. */
float probe_entry_cost(const vector_index *x, float share);

#endif
