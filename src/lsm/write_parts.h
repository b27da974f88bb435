/* One write on its way into the shards: split by shard, claim every shard, and only then commit the
 * parts. All of it runs with write_gate held. */
#ifndef UPW_LSM_WRITE_PARTS_H
#define UPW_LSM_WRITE_PARTS_H

#include "lsm/state.h"
#include "lsm/tally.h"

typedef struct part {
    shard *shard;
    request *request; /* NULL once the shard has taken it over. */
    bool committed;
} part;

/* Set the first members, and zero the rest. It must not be moved once it is split. */
typedef struct writing {
    table *table;
    upw_durability durability; /* Not the default. */
    bool no_wait;
    write_tally *tally; /* May be NULL. */
    bool resolved;      /* Worked out from the rows of shards that were claimed beforehand. */
    bool gates_held;    /* By the caller. */

    const catalog *catalog;
    uint64_t ticket;
    size_t bytes; /* Of the batches that its rows are in. */
    part *parts, only_part;
    size_t part_count;
} writing;

/* Checks the limits, and only then copies each shard's rows. `shards` has the shard of each
 * deletion and then of each upsert, or NO_SHARD to leave it out. If it is NULL the rows are routed
 * here. */
STATUS writing_split(writing *w, const row_changes *changes, const uint32_t *shards,
                     upw_error *err);
/* Whether the handle has claimed every shard of the write. */
bool writing_has_claims(const writing *w);
STATUS writing_claim(writing *w, upw_error *err);
/* Claims them if need be. A resolved write then fails with UPW_CONFLICT. */
STATUS writing_commit(writing *w, upw_error *err);
void writing_free(writing *w);

#endif
