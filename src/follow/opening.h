/* The first requests of opening a table on a remote store, in two rounds that each run together.
 *
 *   1. The table's id; listings of the versions and of the shards; the spare manifest; and the
 *      names (preload.h) of the shard that an unsharded table has.
 *   2. The latest manifest; the fragments that the spare lists; and the shards' manifests.
 *
 * The spare is only a guess at the latest version. It saves a round trip if it is right.
 *
 * A long log of that one shard takes several rounds by itself. So it is fetched beside the second
 * round, which then goes on to the shard's SSTables without waiting for it. */
#ifndef UPW_FOLLOW_OPENING_H
#define UPW_FOLLOW_OPENING_H

#include "follow/preload.h"

/* Zeroed is safe to free. */
typedef struct first_reads {
    resources *res;
    int64_t started_ns;
    uint64_t latest_version;
    manifest *spare;
    catalog *catalog;  /* Of the latest version. */
    shard_list shards; /* Those in MEM_WAL_DIRECTORY. */
    shard_preload *preloads;
    size_t preload_count;
    view *fragments; /* Of the spare, with their deleted rows but no binding. */
    size_t fragment_count;
} first_reads;

/* Whether the handle begins with these requests. */
bool opening_is_useful(const resources *res);
/* Free it whatever the outcome. */
STATUS opening_read(resources *res, first_reads *out, upw_error *err);
/* Readies the fragments for follower_offer. They stay unbound, as the columns may yet change. */
void opening_gather_fragments(first_reads *o);
/* Moves what it has of the shard at `p->address`, if anything, into `p`. */
void opening_take_preload(first_reads *o, shard_preload *p);
void opening_free(first_reads *o);

#endif
