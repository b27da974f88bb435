/* Searching the HNSW graphs that release 0.1.0 stored (index.h). A writer replaces such an index by
 * lists in the background, and until then this keeps its searches quick.
 *
 * A walk moves greedily down the sparse upper levels, and then explores level 0 from the best node
 * that it has found. It passes through nodes that the mask excludes, but does not count them. */
#ifndef UPW_INDEX_VECTOR_GRAPH_H
#define UPW_INDEX_VECTOR_GRAPH_H

#include "index/vector/candidates.h"

/* Whether a walk that keeps `ef` nodes is cheaper than comparing the codes of the admitted rows. */
bool graph_is_worth_walking(const search_part *p, uint64_t ef, uint64_t admitted);
/* Proposes the `ef` nearest nodes that it finds. It gives up, and clears `*finished`, once it has
 * compared `budget` codes. The segment's filter is not pending. */
STATUS graph_walk(candidate_pool *pool, search_part *p, size_t ef, uint64_t budget, bool *finished,
                  upw_error *err);

#endif
