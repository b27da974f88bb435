/* Keeping clean-up away from the table's history while something relies on it.
 *
 * A restore, a tag or a repair takes up files that only an old version or a compacted SSTable has.
 * Between its look at them and its commit, clean-up would see nothing that needs them.
 *
 * Advisory locks are exclusive, and several processes may clean up at once. So there are several
 * locks: a clean-up holds any one, and whoever locks it out holds them all. */
#ifndef UPW_GC_GC_LOCK_H
#define UPW_GC_GC_LOCK_H

#include "gc/gc.h"

/* These wait for up to `timeout_ms`, and then give UPW_BUSY. */
STATUS gc_lock_out(store *st, env *e, int64_t timeout_ms, upw_error *err);
void gc_let_in(store *st);

/* The same through a handle, whose own clean-up it also keeps out. */
STATUS collector_lock_out(collector *gc, upw_error *err);
void collector_let_in(collector *gc);

/* Around a clean-up. `*lock` is for the second. */
STATUS collector_begin(collector *gc, bool waits, uint64_t *lock, upw_error *err);
void collector_end(collector *gc, uint64_t lock);

#endif
