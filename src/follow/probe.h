/* Asking the store whether a snapshot is behind, without a lock and without reading any rows. */
#ifndef UPW_FOLLOW_PROBE_H
#define UPW_FOLLOW_PROBE_H

#include "follow/follower.h"

typedef enum { BASE_UNASKED, BASE_QUICKLY, BASE_THOROUGHLY } base_probe;

/* Set the first members, and zero the rest. */
typedef struct table_probe {
    follower *follower;
    const snapshot *snapshot;
    base_probe base;
    bool asks_shards;
    shard_choice shards;
    /* R2. It asks only about the shards that have news, or that another tool writes. */
    bool trusts_announcements;
    const board_news *news; /* NULL without a board. */
    bool reads_notice;

    /* The findings. It stops at the first change that no news explains. */
    atomic_bool base_changed, announced_change, other_change;
    uint64_t notice;
} table_probe;

STATUS table_probe_run(table_probe *p, upw_error *err);

static inline bool table_probe_found_change(const table_probe *p) {
    return p->base_changed || p->announced_change || p->other_change;
}

#endif
