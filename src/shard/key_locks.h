/* Locks on keys, for tables whose keys can move between shards (placement.h).
 *
 * Keys fall into 64 classes by their hash, and a set of classes is a word. A write first keeps out
 * the other threads of its handle, and then other handles, by one advisory lock for each class. */
#ifndef UPW_SHARD_KEY_LOCKS_H
#define UPW_SHARD_KEY_LOCKS_H

#include "segment/keys.h"
#include "segment/resources.h"

#define ALL_KEY_CLASSES UINT64_MAX
/* How long a handle that takes over waits for another's lock, before it goes on without it. Any
 * other handle waits at least as long, even if it would not wait for a shard. */
enum { KEY_LOCK_PATIENCE_MS = 1000 };

typedef struct key_locks {
    mutex lock;
    condition released;
    uint64_t held;
} key_locks;

void key_locks_init(key_locks *l);
uint64_t key_classes_of(const keys *k);

/* After an interrupt, `*classes` are those that it got, which must still be unlocked. */
STATUS keys_lock_in_handle(key_locks *l, uint64_t *classes, upw_error *err);
void keys_unlock_in_handle(key_locks *l, uint64_t classes);

/* With those classes locked in the handle, or write_gate held exclusively. `*locked` gets the
 * classes that are locked: none on a store without locks, and not all if the handle takes over from
 * a rival that has stopped. After a failure none is. */
STATUS keys_lock_in_store(resources *res, uint64_t classes, uint64_t *locked, upw_error *err);
void keys_unlock_in_store(resources *res, uint64_t locked);

#endif
