/* Rows that a remote index's lists have proposed (reads.h).
 *
 * They wait until the lists of a round have all been scanned. The few dozen with the best sign
 * codes are then fetched together and measured, which gives a close bound. That rules out most
 * others, and the rest follow in larger steps. Each becomes a candidate whose bounds are its
 * distance. */
#ifndef UPW_INDEX_VECTOR_PROPOSALS_H
#define UPW_INDEX_VECTOR_PROPOSALS_H

#include "index/vector/candidates.h"

/* In place of candidates_propose. `deviations` is the sign codes' noise that is allowed for. */
STATUS proposals_add(candidate_pool *pool, search_part *p, uint32_t *entries, provenance *from,
                     size_t count, float deviations, upw_error *err);
/* Measures those that could be hits, and forgets the others. */
STATUS proposals_measure(candidate_pool *pool, upw_error *err);

#endif
