/* Which shard a row belongs to, by its value in the sharding column. */
#ifndef UPW_LSM_ROUTE_H
#define UPW_LSM_ROUTE_H

#include "lsm/table.h"

/* Writes the position in the table's shards of each row of the list, adding the shards that are
 * new. */
STATUS route_rows(table *t, const catalog *c, const row_list *rows, uint32_t *shards,
                  upw_error *err);
/* The same for values of the sharding column that are no rows of a caller's. */
STATUS route_values(table *t, const catalog *c, const array *values, uint32_t *shards,
                    upw_error *err);
/* The one shard of an unsharded table. */
STATUS route_unsharded(table *t, uint32_t *position, upw_error *err);

#endif
