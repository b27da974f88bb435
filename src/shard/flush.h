/* Turning memtables into SSTables.
 *
 * A full or old memtable is first *frozen*, which is quick: writes go on into a new one. A job then
 * writes the frozen one out, lists it in the shard's manifest, and removes its WAL entries.
 *
 * L1. A memtable is frozen with nothing queued, so it holds exactly the WAL up to some entry.
 * L2. The manifest's `replay_after` passes an entry only when it also lists a synced SSTable with
 *     that entry's rows. So a shard's generations flush in order. Were one that failed passed over,
 *     the next would move `replay_after` beyond its rows, and a crash would lose them.
 * L3. WAL entries are removed only once that manifest is durable.
 * L4. Each of a shard's writers has the whole log in its own memtables, and freezes them where it
 *     likes. The first to list a generation decides where that ends. The others then drop their
 *     memtables, open its SSTable, and read the rest of the log again.
 *
 * This file's source decides what to freeze and when, and generation.h does one flush. */
#ifndef UPW_SHARD_FLUSH_H
#define UPW_SHARD_FLUSH_H

#include "shard/shard_set.h"

/* With the gate held and the shard claimed. Does nothing to an empty memtable. */
STATUS shard_freeze(shard_writer *sh, upw_error *err);
/* Freezes the memtables that are full or old. With `thorough`, also those that are slow to
 * replay. */
STATUS shards_freeze_due(shard_set *set, bool thorough, upw_error *err);
STATUS shards_flush_frozen(shard_set *set, upw_error *err);
/* Holds a writer back until the memtables fit their share of the memory. */
STATUS shards_make_room(shard_set *set, const catalog *c, upw_error *err);

/* With write_lock held, shared or exclusively. Flushes what the shards that are flagged in `which`,
 * or all if it is NULL, hold in `s`. It claims only those with rows to flush, and releases `s`. */
STATUS shards_flush(shard_set *set, snapshot *s, const bool *which, upw_error *err);
/* The same for every shard, as it is now. */
STATUS shards_flush_all(shard_set *set, upw_error *err);
/* Makes durable the flushes that others have published, which can be seen before they are. */
STATUS sync_flushes(store *st, const snapshot *s, upw_error *err);

#endif
