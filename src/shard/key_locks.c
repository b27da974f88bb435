#include "shard/key_locks.h"

#include "base/interrupt.h"

enum { CLASS_BITS = 6, CLASSES = 1 << CLASS_BITS };

void key_locks_init(key_locks *l) {
    mutex_init(&l->lock);
    condition_init(&l->released);
}

uint64_t key_classes_of(const keys *k) {
    uint64_t classes = 0;
    for (size_t i = 0; i < k->count; i++) classes |= UINT64_C(1) << k->tags[i] % CLASSES;
    return classes;
}

upw_status keys_lock_in_handle(key_locks *l, uint64_t *classes, upw_error *err) {

    upw_status rc = UPW_OK;
    uint64_t left = *classes;
    mutex_lock(&l->lock);
    /* In rising order, and keeping what it has, so that a stream of small writes cannot starve a
     * large one. */
    for (; left; left &= left - 1) {
        uint64_t lowest = left & -left;
        while (l->held & lowest) CHECK(condition_wait_interruptibly(&l->released, &l->lock, err));
        l->held |= lowest;
    }
done:
    mutex_unlock(&l->lock);
    *classes &= ~left;
    return rc;
}

void keys_unlock_in_handle(key_locks *l, uint64_t classes) {

    mutex_lock(&l->lock);
    l->held &= ~classes;
    mutex_unlock(&l->lock);
    condition_wake_all(&l->released);
}
