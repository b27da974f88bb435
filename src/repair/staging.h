/* A store that shows another with changes that have not been made yet.
 *
 * Puts and removals wait in memory, in order. Uploads are too large for that: they go straight
 * through, so they must have new names, and in a rehearsal they are thrown away. It has no locks,
 * and is for one thread at a time. */
#ifndef UPW_REPAIR_STAGING_H
#define UPW_REPAIR_STAGING_H

#include "store/store.h"

/* Takes its own reference to `real`. */
STATUS staging_open(store *real, bool rehearsal, store **out, upw_error *err);
/* Makes the changes in order, each durable before the next. A removal followed by a put of the same
 * path is one step. UPW_CONFLICT if a name that was to be absent has been taken. */
STATUS staging_apply(store *staging, upw_error *err);

#endif
