#include "base/interrupt.h"

#include <time.h>

#include "base/env.h"

/* How often a thread that waits looks up from it. */
#define POLL_NS (10 * NS_PER_MS)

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
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t ns = now.tv_nsec + POLL_NS;
    return (struct timespec){now.tv_sec + ns / NS_PER_SECOND, ns % NS_PER_SECOND};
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

upw_status lock_alone_interruptibly(shared_lock *l, upw_error *err) {
    while (interrupt_is_set()) {
        struct timespec until = next_poll();
        if (pthread_rwlock_timedwrlock(l, &until) == 0) return UPW_OK;
        TRY(interrupt_check(err));
    }
    lock_alone(l);
    return UPW_OK;
}

/* It asks before it waits, so a thread that is woken never leaves with a wake-up meant for one. */
upw_status condition_wait_interruptibly(condition *c, mutex *m, upw_error *err) {
    TRY(interrupt_check(err));
    if (interrupt_is_set())
        condition_wait_ns(c, m, POLL_NS);
    else
        condition_wait(c, m);
    return UPW_OK;
}

void thread_join_relaying(pthread_t thread, atomic_bool *stop) {
    while (interrupt_is_set() && !*stop) {
        struct timespec until = next_poll();
        if (pthread_timedjoin_np(thread, NULL, &until) == 0) return;
        *stop = interrupt_requested();
    }
    thread_join(thread);
}
