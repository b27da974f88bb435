#include "shard/key_locks.h"

#include "base/interrupt.h"
#include "segment/advisory_locks.h"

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

static uint64_t lowest_lock_name(uint64_t classes) {
    return FIRST_KEY_LOCK_NAME + (uint64_t)__builtin_ctzll(classes);
}

void keys_unlock_in_store(resources *res, uint64_t locked) {
    for (; locked; locked &= locked - 1) store_unlock(res->store, lowest_lock_name(locked));
}

upw_status keys_lock_in_store(resources *res, uint64_t classes, uint64_t *locked, upw_error *err) {
    int64_t timeout_ms = res->options.takeover
                             ? KEY_LOCK_PATIENCE_MS
                             : MAX(res->options.busy_timeout_ms, KEY_LOCK_PATIENCE_MS);
    bool acquired = true;
    upw_status rc = UPW_OK;
    *locked = 0;
    if (store_is_remote(res->store)) return UPW_OK;
    for (uint64_t left = classes; left && acquired; left &= left - 1) {
        CHECK(advisory_lock_within(res, lowest_lock_name(left), timeout_ms, &acquired, err));
        if (acquired) *locked |= left & -left;
    }
    if (!acquired && !res->options.takeover)
        rc = FAIL(err, UPW_BUSY,
                  "the table is busy: another writer is in the middle of a write that may have "
                  "the same keys. Try again, or take over");
done:
    if (rc == UPW_OK) return UPW_OK;
    keys_unlock_in_store(res, *locked);
    *locked = 0;
    return rc;
}
