/* Locks, and the threads that the pool (pool.h) is made of. */
#ifndef UPW_BASE_THREAD_H
#define UPW_BASE_THREAD_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

typedef pthread_mutex_t mutex;
typedef pthread_cond_t condition;

/* Neither kind holds a resource, so neither has a destructor. */
void mutex_init(mutex *m);
void condition_init(condition *c);

static inline void mutex_lock(mutex *m) {
    pthread_mutex_lock(m);
}

static inline bool mutex_try(mutex *m) {
    return pthread_mutex_trylock(m) == 0;
}

static inline void mutex_unlock(mutex *m) {
    pthread_mutex_unlock(m);
}

static inline void condition_wait(condition *c, mutex *m) {
    pthread_cond_wait(c, m);
}

static inline void condition_wake_one(condition *c) {
    pthread_cond_signal(c);
}

static inline void condition_wake_all(condition *c) {
    pthread_cond_broadcast(c);
}

/* A deadline for a timed wait. */
struct timespec time_after(clockid_t clock, int64_t ns);
void condition_wait_ns(condition *c, mutex *m, int64_t ns);

/* Says whether it got the lock within that time. */
bool mutex_lock_within(mutex *m, int64_t ns);

/* A mutex that knows its holder, so that a function which needs it can say ASSERT(holds(&lock)). */
typedef struct checked_mutex {
    mutex inner;
    _Atomic pthread_t holder; /* 0 while it is free. */
} checked_mutex;

static inline bool holds(const checked_mutex *m) {
    return pthread_equal(atomic_load_explicit(&m->holder, memory_order_relaxed), pthread_self());
}

/* For a caller that has just locked `inner` in some other way. */
static inline void checked_note_locked(checked_mutex *m) {
    atomic_store_explicit(&m->holder, pthread_self(), memory_order_relaxed);
}

static inline void checked_lock(checked_mutex *m) {
    ASSERT(!holds(m));
    mutex_lock(&m->inner);
    checked_note_locked(m);
}

static inline bool checked_try(checked_mutex *m) {
    bool locked = mutex_try(&m->inner);
    if (locked) checked_note_locked(m);
    return locked;
}

static inline void checked_unlock(checked_mutex *m) {
    ASSERT(holds(m));
    atomic_store_explicit(&m->holder, 0, memory_order_relaxed);
    mutex_unlock(&m->inner);
}

/* Held by many, or by one alone, who does not wait behind a stream of the many. Not recursive. */
typedef pthread_rwlock_t shared_lock;
void shared_lock_init(shared_lock *l);

static inline void lock_shared(shared_lock *l) {
    pthread_rwlock_rdlock(l);
}

static inline void lock_exclusive(shared_lock *l) {
    pthread_rwlock_wrlock(l);
}

static inline void lock_release(shared_lock *l) {
    pthread_rwlock_unlock(l);
}

/* The thread blocks signals, so that the application's handlers run on its own threads. SIGBUS is
 * the exception: if that is blocked, reading a truncated file ends the process. */
STATUS thread_start(pthread_t *thread, void *(*run)(void *), void *context, upw_error *err);
void thread_join(pthread_t thread);
/* Lets other threads cut in on the calling one, and on those that it starts. It keeps a share of a
 * busy processor, since it may hold a lock. */
void thread_lower_priority(void);

/* The cores that this process may use. */
unsigned thread_cores(void);

#endif
