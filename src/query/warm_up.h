/* Fetching from a remote store what a read will begin with. Each takes a snapshot that may be out
 * of date, and arguments that have not been checked. They fit table_snapshot_warming. */
#ifndef UPW_QUERY_WARM_UP_H
#define UPW_QUERY_WARM_UP_H

#include "query/lookup.h"

typedef struct one_key {
    const upw_value *values;
    size_t count;
    const char *const *select;
    size_t select_count;
} one_key;

/* These fetch the rows of a `one_key`, and of a `key_batch`. */
STATUS warm_key(const void *key, const snapshot *s, upw_error *err);
STATUS warm_keys(const void *keys_given, const snapshot *s, upw_error *err);
/* Opens the indexes that a `upw_query` searches. */
STATUS warm_search(const void *query, const snapshot *s, upw_error *err);

#endif
