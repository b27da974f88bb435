/* Writes to a table whose keys can move between shards. shard/placement.h has the rules. One may
 * need a checkpoint on its way, which is why this lies above commit/. All of it needs write_gate,
 * shared or exclusively. */
#ifndef UPW_TABLE_PLACED_WRITE_H
#define UPW_TABLE_PLACED_WRITE_H

#include "shard/row_changes.h"
#include "table/table.h"

/* What keeps other handles from writing the same keys meanwhile. */
typedef struct key_guard {
    uint64_t classes, locked;
    int64_t since_ns;
    bool has_rivals; /* Another handle could write a shard without taking it from this one. */
} key_guard;

/* Locks the guard's classes in the store, and gives a snapshot with every write that held them
 * before. */
STATUS guard_keys(table *t, key_guard *g, snapshot **out, upw_error *err);
void unguard_keys(table *t, key_guard *g);

/* For rows that are known already. */
STATUS placed_write(table *t, const row_changes *changes, log_options options, uint64_t *ticket,
                    upw_error *err);
/* For rows that were worked out from `s` under that guard. It lets go of both, whatever the
 * outcome. */
STATUS placed_write_modified(table *t, key_guard *g, const snapshot *s, const row_changes *changes,
                             log_options options, uint64_t *ticket, upw_error *err);

#endif
