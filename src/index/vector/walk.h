/* Beam search over an index's graph (HNSW's SEARCH-LAYER), for queries and for builds.
 *
 * A walk estimates the distance of each node that it visits, once. The node joins the beam `found`
 * if it may be a hit, and otherwise `excluded`. The nearest unexpanded node of either beam is
 * expanded next, which visits its neighbours. So if a filter rejects every row between the entry
 * and the answer, the walk still passes through them. It ends when that node lies beyond
 * `expand_limit`, which only `found` determines.
 *
 * Unlike in the paper, the beams are kept from one level to the next. A node of an upper level is
 * on every lower one too, so it need not be estimated again. */
#ifndef UPW_INDEX_VECTOR_WALK_H
#define UPW_INDEX_VECTOR_WALK_H

#include "index/vector/index.h"

typedef struct candidate {
    float cost;
    uint32_t id : 31, expanded : 1;
} candidate;

/* Candidates, nearest first. */
typedef struct beam {
    candidate *at;
    size_t count, capacity;
    size_t next; /* The first that is not expanded, or `count`. */
    float lost;  /* The least cost that there was no room for. */
} beam;

/* When a walk may stop. A build sets only `min_ef`, which is then HNSW's ef. */
typedef struct walk_goal {
    /* Always expand the nearest `min_ef` found, which is at least 1. Go on to the nearest `ef`,
     * but only within the distance `outer`. That is how far the walks of other segments had to go,
     * so a segment that has nothing so near is left early. */
    size_t min_ef, ef;
    float outer;

    /* Let d be the distance of the kth found, or `bound` if that is less. Estimates are noisy, so a
     * node that seems a little beyond d may be a hit. Keep those within `deviations` of noise. */
    size_t k;
    float bound, deviations;
    /* If `widest` is set, expand those too, and up to the `widest` nearest found that lie within
     * d + slack + d * slack_share. So a hard query gets a wider walk than an easy one. */
    size_t widest;
    float slack, slack_share;

    const row_mask *mask;  /* The rows that may be hits; NULL for all. */
    const uint64_t *nodes; /* Without a mask: the ids that may be found; NULL for all. */
    bool has_least;        /* Nodes that may be nearer than `least` are excluded. */
    float least;
    uint64_t budget; /* Give up after this many estimates; 0 for never. */
} walk_goal;

/* Zeroed is safe to free. */
typedef struct walker {
    const vector_index *index;
    const quantiser *quantiser;
    walk_goal goal;
    beam found, excluded;
    candidate nearest;
    float expand_limit,
        keep_limit; /* Nodes are expanded up to the first, and kept below the second. */
    uint64_t estimates;
    uint64_t *visited;
} walker;

/* For indexes of up to `count` ids, with beams of `capacity` candidates. */
STATUS walker_init(walker *w, uint32_t count, size_t capacity, upw_error *err);
void walker_free(walker *w);

/* Starts a walk that has visited no node. */
void walk_begin(walker *w, const vector_index *x, const quantiser *p, const walk_goal *goal);
/* Visits up to MAX_LINKS nodes. A number that is no id ends the list. */
void walk_visit(walker *w, const uint32_t *ids, size_t count);
/* Visits the entry node, and moves greedily through the levels above `level`. */
void walk_descend(walker *w, uint32_t level);
/* Explores a level from the nodes visited. False if it gave up, for want of budget or of room. */
bool walk_level(walker *w, uint32_t level);

#endif
