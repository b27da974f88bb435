#include "base/thread.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/env.h"

enum { MAX_CORES = 256, STACK_BYTES = 8 << 20 };

void mutex_init(mutex *m) {
    pthread_mutex_init(m, NULL);
}

void condition_init(condition *c) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(c, &attributes);
    pthread_condattr_destroy(&attributes);
}

void shared_lock_init(shared_lock *l) {
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(l, &attributes);
    pthread_rwlockattr_destroy(&attributes);
}

struct timespec time_after(clockid_t clock, int64_t ns) {
    struct timespec now;
    clock_gettime(clock, &now);
    ns += now.tv_nsec;
    return (struct timespec){now.tv_sec + ns / NS_PER_SECOND, ns % NS_PER_SECOND};
}

void condition_wait_ns(condition *c, mutex *m, int64_t ns) {
    struct timespec until = time_after(CLOCK_MONOTONIC, ns);
    pthread_cond_timedwait(c, m, &until);
}

bool mutex_lock_within(mutex *m, int64_t ns) {
    if (mutex_try(m)) return true;
    struct timespec until = time_after(CLOCK_REALTIME, ns);
    return pthread_mutex_timedlock(m, &until) == 0;
}

upw_status thread_start(pthread_t *thread, void *(*run)(void *), void *context, upw_error *err) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, &attributes, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return failure ? FAIL(err, UPW_NO_MEMORY, "cannot start a thread: %s", strerror(failure))
                   : UPW_OK;
}

void thread_join(pthread_t thread) {
    pthread_join(thread, NULL);
}

/* Since Linux 6.12, a thread that wakes takes the core at once from one with a longer slice. */
void thread_lower_priority(void) {
    enum { NICER = 5, NICEST = 19, SLICE_NS = 20 * NS_PER_MS };
    struct { /* The first version of the kernel's sched_attr, which the C library may not declare.
              */
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.nice = MIN(attributes.nice + NICER, NICEST);
    attributes.runtime_ns = SLICE_NS;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

unsigned thread_cores(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
    return (unsigned)MIN(MAX(CPU_COUNT(&allowed), 1), MAX_CORES);
}
