/* Making kill lists (segment/kill_list.h) from a snapshot, and applying them to a draft. */
#ifndef UPW_SNAPSHOT_STORED_KILLS_H
#define UPW_SNAPSHOT_STORED_KILLS_H

#include "snapshot/snapshot.h"

/* Gathers the rows of the base table and of one shard's SSTables that hold some keys. Set the first
 * two members, and zero the rest. The keys must be of the snapshot's key columns. */
typedef struct kill_finder {
    const snapshot *snapshot;
    uint32_t shard;
    number_list found; /* The view in each one's high half, and the row in the low. */
} kill_finder;

/* Whether rows in the terms of that catalog have such keys. */
bool kill_finder_suits(const snapshot *s, const catalog *c);
STATUS kill_finder_add_batch(kill_finder *f, const catalog *c, const array *batch, upw_error *err);
/* The keys of its rows that are not `deleted`. */
STATUS kill_finder_add_view(kill_finder *f, const catalog *c, const view *v, upw_error *err);
/* Appends the list. */
STATUS kill_finder_write(kill_finder *f, bytes *out, upw_error *err);
void kill_finder_free(kill_finder *f);

/* Kills the list's rows in the base table, and in the shard's SSTables before the view `end`. For
 * each of those views that the list does not name, it sets the flag in `unnamed`. */
STATUS draft_apply_kill_list(snapshot *d, uint32_t shard, uint32_t end, slice list, bool *unnamed,
                             upw_error *err);

#endif
