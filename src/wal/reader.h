/* Reading a shard's WAL in order, and judging where it ends.
 *
 * Say that entries up to 20 have been read, and 21 cannot be. There are four explanations:
 *
 *   - Nobody has written it yet, so 20 is the tail.
 *   - It was flushed and removed.
 *   - The machine lost power before it was synced. It and all after it are a *torn tail*.
 *   - It was damaged or lost although it was durable.
 *
 * F1. Entries are removed only after a shard manifest says so. If the manifest is unchanged after
 *     21 was missed, 21 was not removed.
 * F2. The log is listed whenever a new manifest is read, so that entries beyond a hole are seen.
 * F3. It is damage if 21 was synced, if any entry after it says that 21 was, or if one of them is
 *     another tool's. Otherwise it is a torn tail. So is an entry with a lower epoch than the one
 *     before it: it is left over from a torn tail whose positions were used again.
 * F4. A writer that slept may put an entry where one was flushed and removed (receipt.h). So what
 *     was read counts only once the manifest is seen not to have passed it. */
#ifndef UPW_WAL_READER_H
#define UPW_WAL_READER_H

#include "segment/resources.h"
#include "wal/entry.h"
#include "wal/files.h"

/* How far a log has been read. */
typedef struct wal_progress {
    uint64_t next_position;
    uint64_t epoch;           /* Of the last entry. */
    uint64_t author;          /* Likewise, or its epoch if it names none. */
    uint64_t fence_position;  /* Of the first entry of that epoch. */
    uint64_t synced_through;  /* The last entry known to survive power loss. */
    uint64_t flushed_through; /* By the manifest that the reading began from. */
    bool last_is_synced;      /* The last entry's author has synced it, or is doing so. */
    bool torn;                /* The log goes on at next_position, but with a torn tail. */
} wal_progress;

/* Set the first members, and zero the rest. */
typedef struct wal_reader {
    resources *res;
    store *source; /* The table's store, or a prefetcher of it (store/prefetcher.h). */
    shard_address address;

    wal_entry entry; /* The last one read. */
    uint64_t streak; /* How many were read in a row. */
    number_list listed;
    upw_error problem; /* Why the last one could not be read. */
    /* The last verdict on the tail that has yet to be confirmed, and the position it was for. */
    upw_status verdict;
    uint64_t judged_position;
} wal_reader;

/* F2. */
STATUS wal_reader_list(wal_reader *r, upw_error *err);
/* The same with a listing that is at hand. */
STATUS wal_reader_take_listing(wal_reader *r, const wal_files *listed, upw_error *err);
/* Reads the entry that `at` has come to, or clears `*found`. */
STATUS wal_reader_next(wal_reader *r, const wal_progress *at, bool *found, upw_error *err);
/* Moves past the entry that was just read. */
void wal_reader_advance(const wal_reader *r, wal_progress *at);

typedef enum {
    WAL_AT_TAIL,
    WAL_MANIFEST_CHANGED, /* Read the manifest, and then go on from where it says. */
    WAL_READ_AGAIN,
} wal_end;

/* After an entry was not found: says why. UPW_CORRUPT if it is damage. */
STATUS wal_reader_judge_end(wal_reader *r, wal_progress *at, uint64_t manifest_version,
                            wal_end *out, upw_error *err);
void wal_reader_free(wal_reader *r);

/* Reads a few entries from `position` on, so that a prefetcher that is recording has them. Says
 * whether it came to the end of the log. */
STATUS wal_prefetch(store *prefetcher, shard_address shard, uint64_t position, bool *ended,
                    upw_error *err);

/* The same for just `count` entries, of which up to `threads` are asked for at once. */
STATUS wal_prefetch_run(store *prefetcher, shard_address shard, uint64_t position, size_t count,
                        unsigned threads, bool *ended, upw_error *err);

/* The same for a reader that expects several, and so asks for them side by side. */
STATUS wal_prefetch_windows(store *prefetcher, shard_address shard, uint64_t position, bool *ended,
                            upw_error *err);

#endif
