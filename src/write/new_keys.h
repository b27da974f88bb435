/* Refuses a write that chooses rows by their values and would leave two of them with one key.
 *
 * `SET id = 1` on three rows would lose two, and on one row it would lose the row that has id 1
 * already. `SET id = id + 1` on every row loses none: each key that is taken is also given up. */
#ifndef UPW_WRITE_NEW_KEYS_H
#define UPW_WRITE_NEW_KEYS_H

#include "query/rows.h"
#include "segment/seen_keys.h"

/* Set the first members, and zero the rest. */
typedef struct new_keys {
    const snapshot *snapshot;
    /* Whether the write deletes or replaces that row. */
    bool (*gives_up)(const void *context, row_ref row);
    const void *context;
    seen_keys seen;
} new_keys;

/* For each piece of the new rows in turn. */
STATUS new_keys_check(new_keys *n, const array *rows, upw_error *err);
void new_keys_free(new_keys *n);

#endif
