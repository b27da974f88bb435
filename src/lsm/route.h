/* Which shard each row of a write goes to.
 *
 * A key lives in one shard. When the sharding column lies outside the key, that holds only if the
 * key determines it: a row that would visibly move its key is refused, and a deletion goes to
 * wherever its key is found. */
#ifndef UPW_LSM_ROUTE_H
#define UPW_LSM_ROUTE_H

#include "lsm/table.h"

/* Writes each row's position in the table's shards, adding those that are new. A deletion that has
 * nowhere to go, because its key does not exist, gets NO_SHARD. */
STATUS route_rows(table *t, const row_changes *changes, uint32_t *shards, upw_error *err);
/* The one shard of an unsharded table. */
STATUS route_unsharded(table *t, uint32_t *position, upw_error *err);

#endif
