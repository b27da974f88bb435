/* Writes to a table whose keys can move between shards. shard/placement.h has the rules. One may
 * need a checkpoint on its way, which is why this lies above commit/. All of it needs write_lock,
 * shared or exclusively. */
#ifndef UPW_TABLE_PLACED_WRITE_H
#define UPW_TABLE_PLACED_WRITE_H

#include "shard/split_write.h"
#include "table/table.h"

/* Keeps other handles from writing keys of those classes (shard/key_locks.h), if there is a board.
 */
STATUS take_key_turns(table *t, uint64_t classes, turn_set *out, upw_error *err);

/* For rows that are known already. */
STATUS placed_write(table *t, const row_changes *changes, log_options options, uint64_t *ticket,
                    upw_error *err);
/* Splits the write and logs it. The caller has locked its keys, and frees it afterwards. */
STATUS place_and_log(table *t, split_write *w, const turn_set *key_turns,
                     const row_changes *changes, upw_error *err);

#endif
