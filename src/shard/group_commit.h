/* A shard's queue of writes, and their way into the WAL and the memtable.
 *
 * Say that three threads write at once. Each joins the queue. The first to find nobody logging
 * takes all three writes, logs them as one entry with one sync, applies them to the memtable, and
 * wakes the other two. There is no timer, and no hand-over to a log thread.
 *
 * Q1. Writes are applied in the order of the log. An ordinary one is applied after it is logged. A
 *     no-wait one is applied as it joins the queue, and therefore first waits for the ordinary ones
 *     ahead of it. A job logs it if no writer comes by.
 * Q2. If a write that was acknowledged cannot be logged, nothing after it is. The shard fails, and
 *     is loaded again from its WAL.
 * Q3. Each entry names the base version that was the latest when it was logged. If another tool
 *     commits meanwhile, the entry is logged again: rule W2 of follow/foreign_writes.h.
 * Q4. If another process's entry comes first, the no-wait writes are taken out of the memtable
 *     again, and applied once they are logged. That takes a replay of the whole memtable. So for as
 *     long as the shard is shared, every write waits for the log.
 *
 * append.h logs a group, and apply_writes.h applies it. */
#ifndef UPW_SHARD_GROUP_COMMIT_H
#define UPW_SHARD_GROUP_COMMIT_H

#include "indexing/indexer.h"
#include "shard/shard.h"

/* One write to one shard. */
typedef struct queued_write {
    struct queued_write *next;
    catalog *catalog;
    array *deletions, *upserts; /* In that order. Either may be NULL. */
    batch_indexes *indexes;     /* Of `upserts`, or NULL. */
    size_t rows;
    size_t bytes; /* With their nulls at full width, as a group may have to encode them. */
    uint64_t ticket;
    bool sync;
    bool is_callers; /* `upserts` is the caller's, who waits. The memtable must get a copy. */
    bool no_wait;    /* Applied before it is logged, and freed by whoever logs it. */
    /* For a write that was worked out from the shard's rows: the position up to which it had read
     * the log. It is logged there or not at all. Otherwise 0. */
    uint64_t read_up_to;
    uint64_t number; /* Among the shard's writes, from 1. */

    write_counts *counts;    /* The caller's, or NULL. Valid until the write is applied. */
    size_t marked_deletions; /* How many of its first deletions `counts->marked` flags. */

    upw_status status;
    upw_error error;
} queued_write;

/* Accepts NULL. */
void queued_write_free(queued_write *w);

/* With the gate held and the shard claimed. If the write need not wait, the shard takes it over and
 * sets `*write` to NULL. Otherwise it clears `no_wait`. */
STATUS shard_submit(shard_writer *sh, queued_write **write, upw_error *err);
/* Waits for a submitted write. UPW_BUSY if it was not logged because of another process: it may be
 * submitted again once the shard has been claimed anew, unless it has a `read_up_to`. */
STATUS shard_await(shard_writer *sh, queued_write *w, upw_error *err);
/* Returns once all that is queued now has been logged, or has failed. */
void shard_drain(shard_writer *sh);

#endif
