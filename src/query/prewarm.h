/* Loading what later queries will read, ahead of them: into a remote store's cache, or else into
 * the system's page cache. */
#ifndef UPW_QUERY_PREWARM_H
#define UPW_QUERY_PREWARM_H

#include "snapshot/snapshot.h"

/* Loads and verifies what the options name, in every segment of the snapshot, and builds any such
 * index that is not stored. `*size` is how many stored bytes that covers. UPW_LIMIT, before the
 * loading begins, if the cache cannot hold them. */
STATUS prewarm(const snapshot *s, const store *st, const upw_prewarm_options *options,
               unsigned threads, uint64_t *size, upw_error *err);

#endif
