/* The writing side of an open table: its shards, and the locks that span them.
 *
 * Locks, outermost first. A thread may skip any, but never takes an earlier one while it holds a
 * later one. docs/architecture.md places them among those of the other layers.
 *
 *   exclusion_lock   taken before write_lock by exclusive work, so that waits can be interrupted
 *   write_lock       shared by writes; held exclusively by work that must see no write
 *   key_locks        one write at a time decides where a key goes (placement.h)
 *   a shard's gate   one writer at a time prepares a write, or freezes the memtable (shard.h)
 *   flush_lock       one flush at a time
 *   list_lock        `shards`, the writers' lock and the lost writes
 *
 * docs/architecture.md places the turns (turns.h), by which it waits for other processes, too. */
#ifndef UPW_SHARD_SHARD_SET_H
#define UPW_SHARD_SHARD_SET_H

#include "follow/follower.h"
#include "indexing/indexer.h"
#include "shard/key_locks.h"
#include "shard/shard.h"
#include "shard/turns.h"

typedef struct ticket_range {
    uint64_t first, end;
    upw_error why;
} ticket_range;

typedef struct shard_set {
    resources *res;
    current_snapshot *current;
    follower *follower;
    indexer *indexer;
    lance_uuid unsharded_id;

    checked_mutex exclusion_lock;
    atomic_bool excluding; /* Someone holds exclusion_lock for its work. */
    shared_lock write_lock;
    turns turns;
    key_locks key_locks;
    checked_mutex flush_lock;

    mutex list_lock;
    /* At their indexes in every snapshot. Made when they are first needed. */
    VEC(shard_writer *) shards;
    bool has_writers_lock; /* segment/advisory_locks.h. It is held while any shard is claimed. */
    unsigned claims_under_way;
    /* The writes that did not wait, and failed. A range ends when the writers close. */
    ticket_range lost;
    VEC(ticket_range) lost_earlier;

    atomic_uint_fast64_t last_ticket;
    atomic_int_fast64_t frozen_ns; /* When a memtable was last frozen. */
} shard_set;

/* `set` is zeroed. */
void shards_init(shard_set *set, follower *f, indexer *x);
void shards_free(shard_set *set);

/* The shard at an index of the current snapshot. It lasts as long as the table. */
STATUS shards_get(shard_set *set, uint32_t shard_index, shard_writer **out, upw_error *err);
/* The same, but NULL from the first index on that nothing has needed yet. */
shard_writer *shards_at(shard_set *set, size_t shard_index);
/* Whether the handle has a healthy claim on the snapshot's shard at that index. */
bool shards_own(shard_set *set, const snapshot *s, size_t shard_index);

/* ---- The write lock ---- */

/* Takes it shared. */
STATUS shards_begin_write(shard_set *set, upw_error *err);
void shards_end_write(shard_set *set);
/* Takes it exclusively, for work that may be long. That and the writes that wait for it notice an
 * interrupt. */
STATUS shards_exclude_writes(shard_set *set, upw_error *err);
void shards_admit_writes(shard_set *set);

static inline bool shards_are_excluded(const shard_set *set) {
    return holds(&set->exclusion_lock);
}

/* ---- All the shards at once ---- */

/* The durability that a write gets when it asks for this one, which may be the default. */
upw_durability shards_durability(const shard_set *set, const catalog *c, upw_durability asked);
/* Logs all that is queued. */
void shards_drain(shard_set *set);

/* Records that a write which was acknowledged could not be logged. */
void shards_note_loss(shard_set *set, uint64_t ticket, const upw_error *why);
/* Fails if that has happened since the writers were last closed. */
STATUS shards_report_losses(shard_set *set, upw_error *err);

/* For upw_wait, upw_open_writers and upw_close_writers. */
STATUS shards_wait(shard_set *set, uint64_t ticket, upw_error *err);
STATUS shards_open_writers(shard_set *set, upw_error *err);
STATUS shards_close_writers(shard_set *set, upw_error *err);

#endif
