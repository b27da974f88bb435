/* The least and greatest value in each block of a column's rows, for scans to skip blocks.
 * It takes the types that scalar_index_supports. */
#ifndef UPW_INDEX_SCALAR_ZONE_MAP_H
#define UPW_INDEX_SCALAR_ZONE_MAP_H

#include "arrow/column.h"

struct column_ranges;

enum { ZONE_ROWS = 4096 }; /* Of each block but the last. */

/* A view of built bytes, which must outlive it. It owns nothing, and threads may share it. */
typedef struct zone_map {
    type_id type;
    size_t rows, blocks;
    const uint8_t *zones;
} zone_map;

/* The bytes hold no pointers and need no alignment. */
STATUS zone_map_build(column *c, buffer **out, upw_error *err);
size_t zone_map_size(size_t rows);
/* O(1). UPW_CORRUPT unless the bytes describe `rows` rows of f's type. */
STATUS zone_map_open(slice stored, const field *f, size_t rows, zone_map *out, upw_error *err);
/* False if no row of the block has a value in the ranges. */
bool zone_may_pass(const zone_map *map, size_t block, const struct column_ranges *ranges);

/* For tests: UPW_CORRUPT unless each block has the bounds of its rows in `values`. */
STATUS zone_map_check(const zone_map *map, column *values, upw_error *err);

#endif
