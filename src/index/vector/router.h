/* Finding the centroids that are nearest to a query, or to a point in a build.
 *
 * A few centroids are simply all compared. More are themselves kept in lists, called *groups*. The
 * sign codes of the nearest groups then propose centroids, and their fine codes give distances. */
#ifndef UPW_INDEX_VECTOR_ROUTER_H
#define UPW_INDEX_VECTOR_ROUTER_H

#include "index/vector/lists.h"

/* For one thread. Zeroed is safe to free. */
typedef struct router {
    const list_set *lists, *groups; /* There may be no groups. */
    quantiser quantiser;
    sign_query signs;
    /* The centroids found so far, in no order. */
    uint32_t *found;
    float *distances;
    size_t count;

    /* A value that has been taken, and the padding to a multiple of SIGN_ROWS, is NaN. */
    float *group_distances;
    float *rough;                   /* An estimate for each centroid of the groups taken. */
    const uint32_t **rough_entries; /* For each block of those. */
    uint32_t *chosen;
    size_t rough_count, groups_left;
    uint8_t *tables;
} router;

/* The lists may change between searches, but not their numbers. */
STATUS router_init(router *r, const vector_space *space, const list_set *lists,
                   const list_set *groups, upw_error *err);
void router_free(router *r);

/* Starts a search for what the quantiser holds. */
void router_begin(router *r);
/* Looks into about `groups` more groups, and finds about `wanted` more centroids: at least one,
 * unless all have been found. */
void router_extend(router *r, size_t groups, size_t wanted);

#endif
