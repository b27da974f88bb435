/* Making lists: k-means finds the centroids, and each point then joins two lists.
 *
 * Each round of k-means takes a fresh sample of the points. The result does not depend on the
 * number of threads. */
#ifndef UPW_INDEX_VECTOR_KMEANS_H
#define UPW_INDEX_VECTOR_KMEANS_H

#include "index/vector/lists.h"

enum { LIST_COPIES = 2 };

/* Fills in both sets, which have their counts, their frame, and room. `space` is the frame's.
 * `control->advance` is told of each point. `*reach` is for the stop rule. */
STATUS make_lists(const vector_space *space, const point_set *points, list_set *lists,
                  list_set *groups, uint32_t *reach, const build_control *control, upw_error *err);

#endif
