/* A slow check of a snapshot, for tests and the simulator. */
#ifndef UPW_SNAPSHOT_CHECK_H
#define UPW_SNAPSHOT_CHECK_H

#include "snapshot/snapshot.h"

/* UPW_CORRUPT, naming the view, unless its lists and sets are consistent and rule S2 holds. It
 * reads every fresh key, so it can also fail as any read can. */
STATUS snapshot_check(const snapshot *s, upw_error *err);

#endif
