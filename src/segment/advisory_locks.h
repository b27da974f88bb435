/* The advisory locks (store_lock), which keep apart work that must not overlap at all.
 *
 * Upwell's writers do not need them to get along: those take turns (shard/turns.h), which a stopped
 * process cannot keep. Other releases use the same names, so these may never change. */
#ifndef UPW_SEGMENT_ADVISORY_LOCKS_H
#define UPW_SEGMENT_ADVISORY_LOCKS_H

#include "segment/resources.h"

enum {
    TORN_TAIL_LOCK_NAME = 1 << 20, /* Rule C3 of wal/fence.h. */
    FIRST_GC_LOCK_NAME,            /* gc/gc_lock.h */
};

/* Writers share it, and a repair or a drop takes it alone. Release 0.1.0 locks each shard that it
 * writes by a hash of its id, and all of those lie within this lock. */
#define WRITERS_LOCK_NAME STORE_WIDE_LOCK

/* For a lock that is held only for a moment, which even a handle that never waits should wait for.
 */
static inline int64_t short_lock_timeout_ms(const resources *res) {
    return MAX(res->options.busy_timeout_ms, 1000);
}

/* Tries for a lock until the time is up. Only the writers' lock can be `shared`. */
STATUS advisory_lock_within(store *st, env *e, uint64_t name, bool shared, int64_t timeout_ms,
                            bool *acquired, upw_error *err);

#endif
