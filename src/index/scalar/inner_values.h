/* The values that lie within a column, gathered into a column of their own for an index to sort: a
 * struct's field, a list's items, or what a function reads at a path in JSON. */
#ifndef UPW_INDEX_SCALAR_INNER_VALUES_H
#define UPW_INDEX_SCALAR_INNER_VALUES_H

#include "arrow/column.h"
#include "expr/value_path.h"
#include "index/hits.h"

typedef struct value_page {
    array *values;
    size_t start; /* How many values the earlier pages have. */
} value_page;

/* Zeroed is safe to free. */
typedef struct inner_values {
    column column; /* It can only be read by column_read. */
    VEC(value_page) pages;
    /* For a list, the row of each value. A null list gives one null, and a null item nothing. */
    VEC(uint32_t) owners;
    /* A row's JSON could not be read, or there are too many items. The values are incomplete. */
    bool unusable;
} inner_values;

/* `reading` matters only if the path goes into JSON. `control` may be NULL. Free `out` after a
 * failure too. */
STATUS inner_values_gather(column *from, const value_path *path, json_reading reading,
                           const build_control *control, inner_values *out, upw_error *err);
void inner_values_free(inner_values *v);

#endif
