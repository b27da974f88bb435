#include "base/interrupt.h"

#include <time.h>

#include "base/env.h"

static _Thread_local upw_interrupt current;

upw_interrupt interrupt_swap(upw_interrupt next) {
    upw_interrupt before = current;
    current = next;
    return before;
}

bool interrupt_is_set(void) {
    return current.requested != NULL;
}

bool interrupt_requested(void) {
    return current.requested && current.requested(current.context);
}

static struct timespec next_poll(void) {
    return time_after(CLOCK_REALTIME, INTERRUPT_POLL_NS);
}

upw_status mutex_lock_interruptibly(mutex *m, upw_error *err) {
    while (interrupt_is_set()) {
        TRY(interrupt_check(err));
        struct timespec until = next_poll();
        if (pthread_mutex_timedlock(m, &until) == 0) return UPW_OK;
    }
    mutex_lock(m);
    return UPW_OK;
}

upw_status lock_shared_interruptibly(shared_lock *l, upw_error *err) {
    if (!interrupt_is_set()) {
        lock_shared(l);
        return UPW_OK;
    }
    for (int busy = pthread_rwlock_tryrdlock(l); UNLIKELY(busy);) {
        TRY(interrupt_check(err));
        struct timespec until = next_poll();
        busy = pthread_rwlock_timedrdlock(l, &until);
    }
    return UPW_OK;
}

upw_status lock_exclusive_interruptibly(shared_lock *l, upw_error *err) {
    while (interrupt_is_set()) {
        struct timespec until = next_poll();
        if (pthread_rwlock_timedwrlock(l, &until) == 0) return UPW_OK;
        TRY(interrupt_check(err));
    }
    lock_exclusive(l);
    return UPW_OK;
}

/* It asks before it waits, so a thread that is woken never leaves with a wake-up meant for one. */
upw_status condition_wait_interruptibly(condition *c, mutex *m, upw_error *err) {
    TRY(interrupt_check(err));
    if (interrupt_is_set())
        condition_wait_ns(c, m, INTERRUPT_POLL_NS);
    else
        condition_wait(c, m);
    return UPW_OK;
}

upw_status checked_lock_interruptibly(checked_mutex *m, upw_error *err) {
    ASSERT(!holds(m));
    if (!mutex_try(&m->inner)) TRY(mutex_lock_interruptibly(&m->inner, err));
    checked_note_locked(m);
    return UPW_OK;
}
