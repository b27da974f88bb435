#include "gc/gc_lock.h"

#include "base/interrupt.h"
#include "segment/advisory_locks.h"

enum { LOCKS = 4, END_OF_LOCKS = FIRST_GC_LOCK_NAME + LOCKS, PAUSE_MS = 10 };
enum { MIN_WAIT_MS = 5000 }; /* A clean-up is no writer, so even a call that waits for none does. */

static upw_status pause_within(env *e, int64_t *left_ms, const char *reason, upw_error *err) {
    if (*left_ms <= 0) return FAIL(err, UPW_BUSY, "the table is busy: %s; try again", reason);
    TRY(interrupt_check(err));
    e->sleep_ns(e, PAUSE_MS * NS_PER_MS);
    *left_ms -= PAUSE_MS;
    return UPW_OK;
}

static void unlock_below(store *st, uint64_t end) {
    while (end > FIRST_GC_LOCK_NAME) store_unlock(st, --end);
}

upw_status gc_lock_out(store *st, env *e, int64_t timeout_ms, upw_error *err) {
    uint64_t next = FIRST_GC_LOCK_NAME;
    int64_t left_ms = MAX(timeout_ms, MIN_WAIT_MS);
    upw_status rc = UPW_OK;
    while (rc == UPW_OK && next < END_OF_LOCKS) {
        bool acquired;
        if ((rc = store_lock(st, next, &acquired, err)) != UPW_OK) break;
        if (acquired)
            next++;
        else
            rc = pause_within(e, &left_ms, "it is being cleaned up, restored or repaired", err);
    }
    if (rc != UPW_OK) unlock_below(st, next);
    return rc;
}

void gc_let_in(store *st) {
    unlock_below(st, END_OF_LOCKS);
}

upw_status collector_lock_out(collector *gc, upw_error *err) {
    TRY(checked_lock_interruptibly(&gc->lock, err));
    upw_status rc =
        gc_lock_out(gc->res->store, gc->res->env, gc->res->options.busy_timeout_ms, err);
    if (rc != UPW_OK) checked_unlock(&gc->lock);
    return rc;
}

void collector_let_in(collector *gc) {
    gc_let_in(gc->res->store);
    checked_unlock(&gc->lock);
}

static upw_status take_any_lock(collector *gc, int64_t left_ms, uint64_t *lock, upw_error *err) {
    for (;;) {
        for (*lock = FIRST_GC_LOCK_NAME; *lock < END_OF_LOCKS; ++*lock) {
            bool acquired;
            TRY(store_lock(gc->res->store, *lock, &acquired, err));
            if (acquired) return UPW_OK;
        }
        TRY(pause_within(gc->res->env, &left_ms, "a repair, a restore or a tag is under way", err));
    }
}

upw_status collector_begin(collector *gc, bool waits, uint64_t *lock, upw_error *err) {
    TRY(checked_lock_interruptibly(&gc->lock, err));
    upw_status rc = take_any_lock(gc, waits ? gc->res->options.busy_timeout_ms : 0, lock, err);
    if (rc != UPW_OK) checked_unlock(&gc->lock);
    return rc;
}

void collector_end(collector *gc, uint64_t lock) {
    store_unlock(gc->res->store, lock);
    checked_unlock(&gc->lock);
}
