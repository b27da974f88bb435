/* The least and greatest value in each block of a column's rows, for scans to skip blocks.
 * It takes the types that scalar_index_supports. */
#ifndef UPW_INDEX_SCALAR_ZONE_MAP_H
#define UPW_INDEX_SCALAR_ZONE_MAP_H

#include "arrow/column.h"
#include "expr/expr.h"

enum { ZONE_ROWS = 4096 }; /* Of each block but the last. */

/* A view of built bytes, which must outlive it. It owns nothing, and threads may share it. */
typedef struct zone_map {
    type_id type;
    size_t rows, blocks;
    const uint8_t *zones;
} zone_map;

/* The bytes hold no pointers and need no alignment. */
STATUS zone_map_build(column *c, buffer **out, upw_error *err);
/* O(1). UPW_CORRUPT unless the bytes describe `rows` rows of f's type. */
STATUS zone_map_open(slice stored, const field *f, size_t rows, zone_map *out, upw_error *err);
/* Clears, in a set of map->blocks bits, each block in which no row can pass. Start with all set,
 * and call it for each column of the filter. `position` is the column's place in the filter's
 * schema. */
STATUS zone_map_prune(const zone_map *map, const expr *filter, size_t position, uint64_t *blocks,
                      upw_error *err);

/* For tests: UPW_CORRUPT unless each block has the bounds of its rows in `values`. */
STATUS zone_map_check(const zone_map *map, column *values, upw_error *err);

#endif
