/* Reading one shard from the store into a draft: its manifest, its SSTables, and then its WAL. */
#ifndef UPW_FOLLOW_FOLLOW_SHARD_H
#define UPW_FOLLOW_FOLLOW_SHARD_H

#include "follow/preload.h"
#include "follow/row_dates.h"
#include "snapshot/snapshot.h"

/* What a shard is read from. */
typedef struct shard_source {
    store *store;           /* For its manifests and WAL: a prefetcher, or a local store itself. */
    shard_preload *preload; /* May be NULL. Following the shard uses it up. */
} shard_source;

/* What a pass over a shard is given, and what it finds. */
typedef struct follow_pass {
    row_dates *dates; /* The rows that are read are added to it. */
    /* For a stray MemWAL (stray.h): how far it was compacted, which the base table does not say. */
    bool stray;
    const shard_generation *progress;
    size_t progress_count;

    /* The findings. */
    bool manifest_changed;
    bool skips_generations; /* A manifest does not begin where the base table ends. */
    bool found_rows;        /* In the log, and not this handle's. */
    bool needs_base;        /* It stopped at rows of a later base version. */
} follow_pass;

/* Whether a probe for the next manifest can still be trusted (lance/shard_manifest.h). */
static inline bool shard_manifest_is_recent(const shard_view *sv, env *e) {
    return clock_pair_is_within(sv->manifest_read, clock_pair_now(e), SHARD_MANIFEST_TRUST_NS);
}

/* Brings one shard of the draft up to date. UPW_NOT_FOUND if a file went away meanwhile.
 * `source` is from read_ahead_source. */
STATUS draft_follow(resources *res, snapshot *d, uint32_t shard_index, shard_source source,
                    follow_pass *result, upw_error *err);

#endif
