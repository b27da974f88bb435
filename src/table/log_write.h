/* Writes that go through the log: what each kind holds while it decides on its rows and commits
 * them. */
#ifndef UPW_TABLE_LOG_WRITE_H
#define UPW_TABLE_LOG_WRITE_H

#include "table/placed_write.h"

/* For rows that are known already. Routes them, claims their shards, and commits. UPW_CONFLICT,
 * with nothing written, if the write spec is no longer that of the changes' catalog. */
STATUS table_write(table *t, const row_changes *changes, log_options options, uint64_t *ticket,
                   upw_error *err);

/* A write that depends on the rows as they are, such as an update. Between its two calls no other
 * write can reach its shards, and the caller works it out from `snapshot`. */
typedef struct locked_write {
    const snapshot *snapshot; /* It has every earlier write. */

    table *table;
    log_options options;
    catalog *locked_for;
    bool is_exclusive; /* It holds off all writes. Otherwise it holds the gates that are flagged. */
    bool *gates;
    size_t gate_count;
    key_guard guard; /* If keys can move between shards. */
    memory_budget *outer_budget;
} locked_write;

/* Locks the shards that the upserts of `scope` route to, or all if it has no batch or cannot be
 * routed. After a failure nothing is held. */
STATUS locked_write_begin(table *t, const row_changes *scope, log_options options,
                          locked_write *out, upw_error *err);
/* Commits the changes, which have the snapshot's catalog, if `rc` is UPW_OK. It unlocks in any
 * case. UPW_CONFLICT, with nothing written, if the rows go to a shard that was not claimed: begin
 * again. */
STATUS locked_write_finish(locked_write *w, upw_status rc, const row_changes *changes,
                           uint64_t *ticket, upw_error *err);

#endif
