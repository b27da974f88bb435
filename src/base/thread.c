#include "base/thread.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/budget.h"
#include "base/env.h"
#include "base/interrupt.h"

enum { MAX_WORKERS = 256, STACK_BYTES = 8 << 20 };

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

void condition_wait_ns(condition *c, mutex *m, int64_t ns) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    ns += until.tv_nsec;
    until.tv_sec += ns / NS_PER_SECOND;
    until.tv_nsec = ns % NS_PER_SECOND;
    pthread_cond_timedwait(c, m, &until);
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
void thread_give_way(void) {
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
    return (unsigned)MIN(MAX(CPU_COUNT(&allowed), 1), MAX_WORKERS);
}

typedef struct {
    parallel_task *task;
    void *context;
    size_t count;
    memory_budget *budget; /* The caller's. */
    atomic_size_t next;
    atomic_uint workers;
    atomic_int failure;      /* Whoever sets it first owns `err`. */
    atomic_bool interrupted; /* The caller's thread was, which helpers cannot ask themselves. */
    upw_error *err;
} parallel_job;

static void *work(void *context) {
    parallel_job *job = context;
    unsigned worker = atomic_fetch_add(&job->workers, 1);
    upw_error err;
    budget_enter(job->budget);
    while (atomic_load(&job->failure) == UPW_OK) {
        size_t index = atomic_fetch_add(&job->next, 1);
        if (index >= job->count) break;
        upw_status rc = job->task(job->context, index, worker, &err);
        int none = UPW_OK;
        if (rc != UPW_OK && atomic_compare_exchange_strong(&job->failure, &none, (int)rc))
            error_copy(job->err, &err);
    }
    return NULL;
}

static bool caller_was_interrupted(void *context) {
    parallel_job *job = context;
    return job->interrupted || job->failure == UPW_CANCELLED;
}

static void *help(void *job) {
    interrupt_swap((upw_interrupt){caller_was_interrupted, job});
    return work(job);
}

upw_status parallel_for(unsigned threads, size_t count, parallel_task *task, void *context,
                        upw_error *err) {
    parallel_job job = {
        .task = task, .context = context, .count = count, .budget = budget_current(), .err = err};
    pthread_t helpers[MAX_WORKERS];
    size_t wanted = MIN(MIN(threads, count), MAX_WORKERS), started = 0;
    /* A thread that cannot start only makes the job slower. */
    while (started + 1 < wanted && thread_start(&helpers[started], help, &job, NULL) == UPW_OK)
        started++;
    work(&job);
    while (started) thread_join_relaying(helpers[--started], &job.interrupted);
    return (upw_status)atomic_load(&job.failure);
}
