/* A shard's queue of writes, and their way into the WAL and the memtable.
 *
 * Say that three threads write at once. Each joins the queue. The first to find nobody logging
 * takes all three writes, logs them as one entry with one sync, applies them to the memtable, and
 * wakes the other two. There is no timer, and no hand-over to a log thread.
 *
 * Q1. Writes are applied in the order of the log. An ordinary one is applied after it is logged, so
 *     nobody sees it before it is durable. A no-wait one is applied as it joins the queue, and
 *     therefore first waits for the ordinary ones ahead of it. A job logs it if no writer comes by.
 * Q2. If a write that was acknowledged cannot be logged, nothing after it is. The shard fails, and
 *     is loaded again from its WAL.
 * Q3. Each entry names the base version that was the latest when it was logged. If another tool
 *     commits meanwhile, the entry is logged again: rule W2 of follow/foreign_writes.h. */
#ifndef UPW_SHARD_GROUP_COMMIT_H
#define UPW_SHARD_GROUP_COMMIT_H

#include "shard/shard.h"

/* One write to one shard. */
typedef struct queued_write {
    struct queued_write *next;
    catalog *catalog;
    array *deletions, *upserts; /* In that order. Either may be NULL. */
    size_t rows;
    size_t bytes; /* With their nulls at full width, as a group may have to encode them. */
    uint64_t ticket;
    bool sync;
    bool is_callers; /* `upserts` is the caller's, who waits. The memtable must get a copy. */
    bool no_wait;    /* Applied before it is logged, and freed by whoever logs it. */
    uint64_t number; /* Among the shard's writes, from 1. */

    write_counts *counts;    /* The caller's, or NULL. Valid until the write is applied. */
    size_t marked_deletions; /* How many of its first deletions `counts->marked` flags. */

    upw_status status;
    upw_error error;
} queued_write;

/* Accepts NULL. */
void queued_write_free(queued_write *w);

/* With the gate held and the shard claimed. Takes ownership of a no-wait write, whatever the
 * outcome. */
STATUS shard_submit(shard_writer *sh, queued_write *w, upw_error *err);
/* Waits for a submitted write that is not no-wait. */
STATUS shard_await(shard_writer *sh, queued_write *w, upw_error *err);
/* Returns once all that is queued now has been logged, or has failed. */
void shard_drain(shard_writer *sh);
/* With the gate held. Returns once every write so far is applied, and the queue is not too long. */
void shard_settle(shard_writer *sh);

#endif
