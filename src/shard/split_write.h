/* One write on its way into the shards: split by shard, claim every shard, and only then log the
 * sub-batches. All of it runs with write_lock held. */
#ifndef UPW_SHARD_SPLIT_WRITE_H
#define UPW_SHARD_SPLIT_WRITE_H

#include "shard/group_commit.h"
#include "shard/row_changes.h"
#include "shard/shard_set.h"

typedef enum { SUB_BATCH_UNWRITTEN, SUB_BATCH_LOGGED, SUB_BATCH_IN_DOUBT } sub_batch_outcome;

typedef struct sub_batch {
    shard_writer *shard;
    queued_write *queued; /* NULL once the shard owns it. */
    sub_batch_outcome outcome;
} sub_batch;

#define ALREADY_WRITTEN UINT64_MAX

/* Set the first members, and zero the rest. It must not be moved once it is split. */
typedef struct split_write {
    shard_set *set;
    upw_durability durability; /* Not the default. */
    bool no_wait;
    write_counts *counts; /* May be NULL. */
    bool *is_partly_written;
    /* For a write that was worked out from old rows, whose shards were claimed beforehand: each
     * shard's `read_up_to` (group_commit.h), or ALREADY_WRITTEN to leave its rows out. */
    const uint64_t *read_up_to;
    size_t read_shards;
    bool gates_held; /* By the caller. */

    turn table_turn;
    bool lost_race; /* It has a `read_up_to`, and failed since some shard had moved on. */
    const catalog *catalog;
    uint64_t ticket;
    size_t bytes; /* Of the batches that its rows are in. */
    sub_batch *sub_batches, only_sub_batch;
    size_t sub_batch_count;
} split_write;

/* Sets the first members from the caller's options. */
split_write split_write_of(shard_set *set, const catalog *c, log_options options);
/* Checks the limits, and only then copies each shard's rows. `shards` has the shard of each
 * deletion and then of each upsert, or NO_SHARD to leave it out. If it is NULL the rows are routed
 * here. */
STATUS split_write_init(split_write *w, const row_changes *changes, const uint32_t *shards,
                        upw_error *err);
/* Claims the shards if need be. One that read old rows fails with UPW_CONFLICT instead. */
STATUS split_write_log(split_write *w, upw_error *err);
void split_write_free(split_write *w);

/* All of those steps, for rows that are routed by their values. */
STATUS split_write_run(split_write w, const row_changes *changes, uint64_t *ticket, upw_error *err);

/* For a write that depends on every shard: it loses its race if one has rows that it has not read.
 */
STATUS split_write_require_unchanged(split_write *w, const snapshot *s, upw_error *err);

#endif
