/* Appending to a shard's WAL, which any number of processes may do at once.
 *
 * An entry is put at the next position only if that is free. A writer that finds it taken reads the
 * log to its end, and tries there. So the log has one order, with no gap, and every writer knows
 * all that lies before its own entry. That is also how it learns that it is fenced (fence.h).
 *
 * One entry takes these steps, and then wal_writer_end whatever the outcome:
 *
 *   wal_begin, wal_add    give `encoder` its rows
 *   wal_writer_prepare    writes the bytes, which name their position
 *   wal_writer_publish    gives them their name
 *   wal_confirm_entry     makes sure that readers will come by that position (receipt.h)
 *   wal_writer_complete   makes it durable, with all before it, and moves on */
#ifndef UPW_WAL_WRITER_H
#define UPW_WAL_WRITER_H

#include "wal/reader.h"

/* Zero all but the first two. One thread at a time may use it. */
typedef struct wal_writer {
    resources *res;
    board_reader *own_news; /* The handle's, which need not hear of the rows that it logs itself. */
    shard_address address;
    uint64_t author, epoch;
    wal_progress at;

    /* The latest manifest that it knows, which had not passed `at`. It was read at the first of
     * these times, and last seen to be the latest at the second. */
    uint64_t manifest_version;
    clock_pair manifest_read, manifest_confirmed;
    bool manifest_has_changed;
    uint64_t synced_manifest; /* The last version that it has made sure is durable. */

    /* The entry in hand. */
    wal_encoder encoder;
    prepared_put prepared;
    store_path path;
    uint64_t entry_bytes;
} wal_writer;

/* Whatever a remote store has taken is durable, and its entries say so. */
static inline bool wal_syncs(const resources *res, upw_durability durability) {
    return durability == UPW_DURABILITY_SYNC || store_is_remote(res->store);
}

/* Whether so many entries are unsynced that nobody should be kept waiting while they are synced. */
static inline bool wal_has_backlog(const wal_writer *w) {
    enum { FEW_ENTRIES = 16 };
    return w->at.next_position > w->at.synced_through + FEW_ENTRIES;
}

/* WAL_SYNCED needs the next position, and first syncs the entries before it. */
STATUS wal_writer_prepare(wal_writer *w, uint64_t position, wal_sync sync, upw_error *err);

static inline bool wal_writer_is_prepared_for_next(const wal_writer *w) {
    return w->prepared.store && w->encoder.label.position == w->at.next_position;
}

/* UPW_EXISTS if another entry has the position. UPW_OUTCOME_UNKNOWN if it cannot be told whether
 * ours is there. */
STATUS wal_writer_publish(wal_writer *w, upw_error *err);
/* A failure is UPW_OUTCOME_UNKNOWN. */
STATUS wal_writer_complete(wal_writer *w, upw_error *err);
void wal_writer_end(wal_writer *w);

/* All of the steps for an entry without rows, except that the caller must read the log afterwards
 * to confirm it. */
STATUS wal_writer_put_sentinel(wal_writer *w, bool removable, bool sync, upw_error *err);

/* Sets the error to UPW_OUTCOME_UNKNOWN for the entry in hand. */
STATUS wal_fail_in_doubt(const wal_writer *w, upw_error *err);

/* Frees its buffers. It may be used again. */
void wal_writer_reset(wal_writer *w);

#endif
