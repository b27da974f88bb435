/* The versions that this process's queries are reading, which its clean-up must leave.
 *
 * A local file that is mapped outlives its name, so only a remote store's snapshots are pinned. */
#ifndef UPW_SNAPSHOT_PINS_H
#define UPW_SNAPSHOT_PINS_H

#include <sys/types.h>

#include "snapshot/snapshot.h"

/* Zeroed is released. It must not move while it is held. */
typedef struct pin {
    struct pin *next, **link;
    const store *store;
    uint64_t version;
    pid_t process;
} pin;

/* The snapshot must outlive the pin. */
void pin_snapshot(pin *p, const snapshot *s);
void pin_release(pin *p);
/* Through any handle on the store's table. UINT64_MAX if none is pinned. */
uint64_t oldest_pinned_version(const store *st);

#endif
