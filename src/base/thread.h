/* Locks and threads. There is no standing pool: parallel work starts and joins its own threads,
 * which leaves nothing to repair after a fork. */
#ifndef UPW_BASE_THREAD_H
#define UPW_BASE_THREAD_H

#include <pthread.h>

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

void condition_wait_ns(condition *c, mutex *m, int64_t ns);

/* Held by many, or by one alone, who does not wait behind a stream of the many. Not recursive. */
typedef pthread_rwlock_t shared_lock;
void shared_lock_init(shared_lock *l);

static inline void lock_shared(shared_lock *l) {
    pthread_rwlock_rdlock(l);
}

static inline void lock_alone(shared_lock *l) {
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
void thread_give_way(void);

/* The cores that this process may use. */
unsigned thread_cores(void);

/* Runs task(context, i, worker) for each i below `count`, on up to `threads` threads, the caller's
 * included; `worker` is below `threads`. Tasks start in order. After a failure no more start, and
 * the first failure is returned. With one thread the order is deterministic. */
typedef upw_status parallel_task(void *context, size_t index, unsigned worker, upw_error *err);
STATUS parallel_for(unsigned threads, size_t count, parallel_task *task, void *context,
                    upw_error *err);

#endif
