/* Compaction: moving every shard's SSTables into the base table, in one commit that also records
 * how far it got. Any process may do it. The loser of a race finds less to do, or nothing.
 *
 * Say that key 1 is in the base table, and again in a memtable whose write did not wait for the
 * log. The snapshot has the base row as dead. Were that stored and the process then killed, key 1
 * would be gone altogether. So a snapshot's dead rows are not what goes to disk. They are worked
 * out anew, from the base table and the SSTables alone. */
#ifndef UPW_COMMIT_COMPACT_H
#define UPW_COMMIT_COMPACT_H

#include "commit/committer.h"
#include "commit/new_fragments.h"

bool compaction_is_due(const resources *res, const snapshot *s);
STATUS compact(committer *cm, upw_error *err);
/* For upw_flush, which also leaves the MemWAL's details as LanceDB needs them. It takes write_lock.
 */
STATUS flush_every_shard(committer *cm, upw_error *err);
/* With write_lock held, either way. Flushes the shards that are flagged in `which`, and compacts.
 */
STATUS checkpoint_shards(committer *cm, const snapshot *s, const bool *which, upw_error *err);

/* Adds the live rows of a snapshot's fresh views as fragments. */
STATUS copy_fresh_rows(new_fragments *to, const snapshot *s, upw_error *err);

#endif
