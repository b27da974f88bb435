/* Locks on keys, for tables whose keys can move between shards (placement.h).
 *
 * Keys fall into 64 classes by their hash, and a set of classes is a word. A write first keeps out
 * the other threads of its handle, and then other handles, by one turn (turns.h) for each class. */
#ifndef UPW_SHARD_KEY_LOCKS_H
#define UPW_SHARD_KEY_LOCKS_H

#include "segment/keys.h"
#include "segment/resources.h"

#define ALL_KEY_CLASSES UINT64_MAX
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

#endif
