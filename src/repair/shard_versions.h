/* Which versions of a shard's manifest should exist.
 *
 * All from 1 on should, except where they were pruned. Lance removes the oldest, and may leave only
 * the latest. We leave gaps anywhere but among the last few, and record how far they may reach
 * (gc/gc_manifests.c). */
#ifndef UPW_REPAIR_SHARD_VERSIONS_H
#define UPW_REPAIR_SHARD_VERSIONS_H

#include "lance/shard_manifest.h"

typedef struct shard_versions {
    number_list listed;
    uint64_t last;      /* The last that exists, or one more if there are signs of a later one. */
    uint64_t pruned;    /* From shard_pruned_path. */
    bool hint_misleads; /* It is missing or damaged, or lies before the end of a pruned gap. */
} shard_versions;

#define MISLEADING_HINT "it does not lead to the shard's latest manifest, so LanceDB may miss rows"

/* Free `out->listed.at`. */
STATUS shard_versions_survey(store *st, shard_address shard, shard_versions *out, upw_error *err);
/* If a gap that pruning left begins at `version`, the version after that gap. Else `version`. */
uint64_t shard_versions_skip_pruned(const shard_versions *all, uint64_t version);

#endif
