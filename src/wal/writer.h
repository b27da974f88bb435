/* Appending to a shard's WAL.
 *
 * An entry is put at the next position only if that is free. So of two writers that both believe
 * the shard is theirs, one fails, and that is how it learns that it has been fenced (fence.h).
 *
 * A synced entry vouches for all before it: a reader that finds one takes a bad entry before it for
 * damage (reader.h). So any earlier entries that were not synced are synced first. */
#ifndef UPW_WAL_WRITER_H
#define UPW_WAL_WRITER_H

#include "segment/resources.h"
#include "wal/entry.h"

/* Zero all but `res`. The steps of fence.h then make it ready. One thread at a time may append. The
 * atomic members may be read meanwhile. */
typedef struct wal_writer {
    resources *res;
    shard_address address;
    atomic_uint_fast64_t epoch;
    atomic_uint_fast64_t next_position;
    atomic_uint_fast64_t trim_from; /* The first of its own entries that has not been removed. */
    uint64_t synced_through;
    uint64_t entry_bytes; /* Of the last entry. */
    wal_encoder encoder;
} wal_writer;

/* Whatever a remote store has taken is durable, and its entries say so. */
static inline bool wal_syncs(const resources *res, upw_durability durability) {
    return durability == UPW_DURABILITY_SYNC || store_is_remote(res->store);
}

/* Begins an entry of the catalog's columns, or with NULL a sentinel. wal_add then gives `encoder`
 * its rows. */
static inline void wal_writer_begin(wal_writer *w, const catalog *c, bool sync) {
    wal_begin(&w->encoder, c, w->epoch, sync);
}

/* Publishes the entry. UPW_EXISTS if another writer's entry has the position.
 * UPW_OUTCOME_UNKNOWN if it cannot be told whether the entry is there. */
STATUS wal_writer_put(wal_writer *w, idle_work work, upw_error *err);
/* Frees its buffers. It may be used again after another fencing. */
void wal_writer_reset(wal_writer *w);

#endif
