/* Which shard a row belongs to, by its value in the sharding column. */
#ifndef UPW_SHARD_ROUTING_H
#define UPW_SHARD_ROUTING_H

#include "shard/row_changes.h"
#include "shard/shard_set.h"

/* Writes the index in the table's shards of each row of the list, adding the shards that are
 * new. */
STATUS route_rows(shard_set *set, const catalog *c, const row_list *rows, uint32_t *shards,
                  upw_error *err);
/* The same for values of the sharding column that are no rows of a caller's. */
STATUS route_values(shard_set *set, const catalog *c, const array *values, uint32_t *shards,
                    upw_error *err);
/* The one shard of an unsharded table. */
STATUS route_unsharded(shard_set *set, uint32_t *shard_index, upw_error *err);

#endif
