/* The writer's side of one shard. snapshot/shard_state.h has its states.
 *
 * A write enters the shard's *gate*, claims the shard if need be (claim.h), joins its queue, leaves
 * the gate, and waits for the queue (group_commit.h). So the gate is held for long only by a claim,
 * a freeze, or a write that must first read the rows that it changes. It is a mutex that can be
 * waited for interruptibly, and that another thread may release. */
#ifndef UPW_SHARD_SHARD_H
#define UPW_SHARD_SHARD_H

#include "shard/memtable_limits.h"
#include "wal/trim.h"
#include "wal/writer.h"

typedef struct shard_writer {
    struct shard_set *set;
    lance_uuid id;
    uint32_t index; /* Among the shards of every snapshot. */
    writer_status status;
    atomic_bool memtable_is_full;  /* The next write should freeze it. */
    atomic_int_fast64_t logged_ns; /* When it last logged an entry. */

    /* Guarded by change_lock. The position after its last entry, which a snapshot may lack. */
    uint64_t logged_end;

    /* Guarded by flush_lock. The flushed entries that are to be removed at that time. */
    wal_range untrimmed;
    int64_t trim_ns;

    /* Changed only with the gate held and nothing queued, or by the thread that is logging. */
    wal_writer log;
    bool must_catch_up; /* With the log, before the next entry. */
    /* Without a board (append.c): when it last looked for rivals that wait, and if it found one. */
    int64_t looked_ns;
    bool must_yield;
    bool was_overtaken; /* Others' entries came between its last two. */

    mutex lock; /* Guards the rest. Never held across I/O. */
    condition gate_opened, joined, progressed;
    bool gated;
    struct queued_write *first, *last;
    size_t queued_bytes;
    uint64_t submitted, finished; /* Counts of writes. */
    uint64_t last_waiting;        /* The number of the latest write that waits for the log. */
    uint64_t crowd;               /* How many writes were in the last group or behind it. */
    bool logging;                 /* A thread is writing an entry, and owns the next group. */
    upw_error failure;            /* Why it failed, unless a refresh was the first to notice. */
} shard_writer;

void shard_enter(shard_writer *sh);
STATUS shard_enter_interruptibly(shard_writer *sh, upw_error *err);
void shard_leave(shard_writer *sh);

/* For assertions. A write's helper threads may work under a gate that its own thread entered, so
 * this cannot say who holds it. */
static inline bool shard_is_gated(const shard_writer *sh) {
    return sh->gated;
}

static inline shard_state shard_state_of(const shard_writer *sh) {
    return sh->status.state;
}

static inline bool shard_is_healthy(const shard_writer *sh) {
    return shard_state_is_healthy(shard_state_of(sh));
}

/* Whether another process has written it lately. */
bool shard_is_shared(const shard_writer *sh);

/* Moves the shard's `log` to where a snapshot has read to. */
void shard_take_position(shard_writer *sh, const shard_view *sv);

/* Ends the shard's writing, and has it loaded anew. */
void shard_fail(shard_writer *sh, const upw_error *why, bool lost_writes);
/* Why the shard has failed, or UPW_OK. The second is for a caller that holds `lock`. */
STATUS shard_failure(shard_writer *sh, upw_error *err);
STATUS shard_failure_locked(const shard_writer *sh, upw_error *err);

#endif
