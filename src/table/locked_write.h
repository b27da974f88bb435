/* A write through the log that depends on the rows as they are, such as an update.
 *
 * It must be as if no other write came between its reading and its writing. This handle's other
 * threads are kept out by the shards' gates. Against other processes, each shard's rows are logged
 * only at the position up to which that shard was read. If that is taken, the write is worked out
 * again. To make this rare it first waits for its turn (shard/turns.h). On a store without a board
 * that costs requests, so it tries without at first, and holds the shards (shard/hold.h) at last.
 *
 * A write may thus reach some of its shards and lose its race for others. If each shard's rows
 * depend on that shard alone, it is then worked out again for just those others. */
#ifndef UPW_TABLE_LOCKED_WRITE_H
#define UPW_TABLE_LOCKED_WRITE_H

#include "table/placed_write.h"

enum { MAX_QUEUED_SHARDS = 4 };

/* Set the first members, and zero the rest. It must not be moved. */
typedef struct locked_write {
    table *table;
    log_options options;
    bool crosses_shards; /* One shard's new rows may depend on another's old ones. */

    const snapshot *snapshot; /* For the caller to work from. It has every earlier write. */

    /* Over all attempts. */
    unsigned losses;
    bool must_retry;
    size_t written_shards;
    uint64_t written_upserts;
    write_counts counts;      /* Of what the written shards got, if there are several. */
    VEC(uint64_t) read_up_to; /* As in split_write. */

    /* For one attempt. */
    catalog *locked_for;
    bool is_exclusive; /* It holds off all writes. Otherwise it holds the gates of `shards`. */
    VEC(shard_writer *) shards;
    size_t gate_count;
    turn_set keys, logs;
    turn table_turn, queued[MAX_QUEUED_SHARDS];
    memory_budget *outer_budget;
} locked_write;

/* Locks the shards that the upserts of `routing` go to, or all if it has no batch or cannot be
 * routed. After a failure nothing is held. */
STATUS locked_write_begin(locked_write *w, const row_changes *routing, upw_error *err);
/* Logs the changes, which have the snapshot's catalog, if `rc` is UPW_OK. It unlocks in any
 * case. If it fails with `must_retry` set, begin again. */
STATUS locked_write_finish(locked_write *w, upw_status rc, const row_changes *changes,
                           uint64_t *ticket, upw_error *err);
/* After the last attempt. Gives `rc`, with what the caller must know if only some shards have it.
 */
upw_status locked_write_end(locked_write *w, upw_status rc, upw_error *err);

#endif
