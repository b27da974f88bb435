/* Fetching what a search for keys will read from a remote store, for all of its views at once.
 *
 * Each of these steps is one round trip, and is left out if its bytes are at hand:
 *
 *   1. The heads of the key indexes.
 *   2. Those Bloom filters that have by now been missed so often that they are worth their size.
 *   3. The slots of each key, in each view whose filter does not rule it out or is not at hand.
 *   4. The key columns of the rows that the slots name, and for live rows those of any `peek`.
 *
 * Damage is left for the search to find, and to mend. */
#ifndef UPW_SNAPSHOT_KEY_FETCH_H
#define UPW_SNAPSHOT_KEY_FETCH_H

#include "snapshot/key_search.h"

/* For the pending keys, in `views` and `older`. If `shards` is not NULL, each key is instead looked
 * for in `older` and in the views of the shard that this has for it, which may be NO_SHARD. */
STATUS key_fetch(const key_search *p, view_range views, view_range older, const uint32_t *shards,
                 upw_error *err);

#endif
