/* Best-first walks over an index's graph, for searches and for builds.
 *
 * Every node that a walk meets is estimated once. It joins `found` if it may be a hit, else
 * `detours`: dead and filtered rows still carry the walk. The nearest unexpanded node of either
 * beam is expanded next, until that lies beyond a reach which only `found` determines. What the
 * upper levels met stays in the beams, since their nodes are also nodes of every lower level. */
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

/* A build sets `least_ef` alone. */
typedef struct walk_goal {
    /* Expand the nearest `least_ef` found, at least 1, and up to the nearest `ef` that lie within
     * `outer`, which is how far walks of other graphs have had to go. */
    size_t least_ef, ef;
    float outer;

    /* Also keep whatever lies within `deviations` of noise beyond the kth found, or beyond `bound`
     * if that is nearer. Call that distance d. */
    size_t k;
    float bound, deviations;
    /* If `widest` is set, expand those too, and up to the `widest` nearest found that lie within
     * d + slack + d * slack_share. So a hard query gets a wider walk than an easy one. */
    size_t widest;
    float slack, slack_share;

    const row_mask *mask;  /* The rows that may be hits; NULL for all. */
    const uint64_t *nodes; /* Without a mask: the ids that may be found; NULL for all. */
    bool has_least;        /* Nodes that may be nearer than `least` are detours. */
    float least;
    uint64_t budget; /* Give up after this many estimates; 0 for never. */
} walk_goal;

/* Zeroed is safe to free. */
typedef struct walker {
    const vector_index *index;
    const probe *probe;
    walk_goal goal;
    beam found, detours;
    candidate nearest;
    float reach, horizon; /* Nodes are expanded up to the first, and kept below the second. */
    uint64_t estimates;
    uint64_t *visited;
} walker;

/* For indexes of up to `ids` rows, with beams of `capacity` candidates. */
STATUS walker_init(walker *w, uint32_t count, size_t capacity, upw_error *err);
void walker_free(walker *w);

/* Starts a walk that has met no node. */
void walk_begin(walker *w, const vector_index *x, const probe *p, const walk_goal *goal);
/* Meets up to MAX_LINKS nodes. A number that is no row ends the list. */
void walk_meet(walker *w, const uint32_t *ids, size_t count);
/* Meets the entry node, and moves greedily through the levels above `level`. */
void walk_descend(walker *w, uint32_t level);
/* Explores a level from the nodes met. False if it gave up, for want of budget or of room. */
bool walk_level(walker *w, uint32_t level);

#endif
