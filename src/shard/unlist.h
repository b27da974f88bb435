/* Taking generations and WAL entries out of a shard's manifest once nothing needs them. None of
 * this needs a claim, and all of it is safe beside the shard's writer. */
#ifndef UPW_SHARD_UNLIST_H
#define UPW_SHARD_UNLIST_H

#include "lance/shard_manifest.h"
#include "segment/resources.h"

/* Unlists the generations up to `through`, durably. With `leave_mark` the manifest's
 * `removed_through` says that they were compacted, for readers of a base version that does not.
 * Otherwise that is cleared. */
STATUS shard_unlist_generations(resources *res, shard_address where, uint64_t through,
                                bool leave_mark, upw_error *err);

/* How far one shard of a stray MemWAL has been written. */
typedef struct shard_end {
    shard_address shard;
    uint64_t position, generation;
} shard_end;

STATUS shard_find_end(store *st, shard_address where, shard_end *out, upw_error *err);
/* Records that nothing up to there is needed any more, and fences the shard's writer. `leave_mark`
 * is as for shard_unlist_generations. */
STATUS shard_give_up(resources *res, shard_end end, bool leave_mark, upw_error *err);

#endif
