/* Writing one frozen memtable out as its shard's next generation. flush.h has the rules. */
#ifndef UPW_SHARD_GENERATION_H
#define UPW_SHARD_GENERATION_H

#include "shard/shard_set.h"

/* Of the shards' first frozen memtables, flushes the one that was started earliest, or finds that
 * another process has flushed its rows. `only` may be NULL. It does nothing, and clears `*flushed`,
 * if there is none or if the memtables hold no more bytes than `above`. */
STATUS flush_generation(shard_set *set, const shard_writer *only, uint64_t above, bool *flushed,
                        upw_error *err);

/* Removes the flushed WAL entries whose grace has run out (wal/receipt.h). */
void shards_trim_due(shard_set *set);

#endif
