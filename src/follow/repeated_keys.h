/* Keys that another tool has put in the base table a second time.
 *
 * Lance does not enforce the primary key, so LanceDB's `add` of a key that is there already leaves
 * two rows. Under a write spec the later one (lance/row_order.h) wins, as it would had we written
 * it: the earlier joins its view's `repeated`, and the next compaction deletes it.
 *
 * Each of our commits records how far the fragments are known to be free of such rows
 * (DISTINCT_BELOW_KEY), so only those that other tools have added since are read. Rows that
 * repeated a key before the table had a spec are the user's own, and stay. */
#ifndef UPW_FOLLOW_REPEATED_KEYS_H
#define UPW_FOLLOW_REPEATED_KEYS_H

#include "follow/follower.h"

/* Checks the keys of the base views that are flagged in `which` against all of them. */
STATUS draft_hide_repeated_keys(follower *f, snapshot *d, const bool *which, upw_error *err);
#endif
