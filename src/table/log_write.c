#include "table/log_write.h"

#include "shard/flush.h"
#include "shard/split_write.h"
#include "table/placed_write.h"

upw_status table_write(table *t, const row_changes *changes, log_options options, uint64_t *ticket,
                       upw_error *err) {
    const catalog *c = changes->catalog;
    TRY(shards_begin_write(&t->shards, err));
    upw_status rc = shards_make_room(&t->shards, c, err);
    if (rc == UPW_OK)
        rc = UNLIKELY(catalog_keys_can_move(c))
                 ? placed_write(t, changes, options, ticket, err)
                 : split_write_run(split_write_of(&t->shards, c, options), changes, ticket, err);
    shards_end_write(&t->shards);
    return rc;
}
