/* The threads of the process, which all of its tables share.
 *
 * The pool does two kinds of work. A *job* is a table's recurring background work, such as
 * flushing: it runs when it is woken, and again after a delay that it chooses. *Helpers* join a
 * caller in one piece of work (parallel.h).
 *
 * Workers start when there is work for them and end after some idle seconds. One further thread
 * keeps the time. They all end when the last reference goes, so a process without an open table has
 * none. A forked child gets a new pool.
 *
 * Say that 500 tables each have a job due. Most return at once, and two threads get through them
 * all. But one may wait on a slow disk. So only two jobs of each priority start side by side, and
 * one that has run for a while stops counting as one of the two. */
#ifndef UPW_BASE_POOL_H
#define UPW_BASE_POOL_H

#include "base/thread.h"

typedef struct thread_pool thread_pool;

/* A new reference to the calling thread's pool, which is the process's unless pool_use chose one.
 */
STATUS pool_get(thread_pool **out, upw_error *err);
/* Accepts NULL. Every job must have been cancelled before the last reference goes. */
void pool_unref(thread_pool *p);
/* With these two, one program can play several processes, as the simulator does. pool_use borrows
 * the pool for the calling thread, and NULL goes back to the process's. */
STATUS pool_new(thread_pool **out, upw_error *err);
void pool_use(thread_pool *p);

/* ---- Jobs ---- */

enum { POOL_JOB_KINDS = 8 };

/* When a job is to run again. */
typedef struct job_delay {
    int64_t ns;
    bool ignores_wakes; /* Even if it is woken, as when it backs off after a failure. */
} job_delay;

typedef enum { JOB_UNSCHEDULED, JOB_SLEEPING, JOB_READY, JOB_RUNNING, JOB_CANCELLED } job_state;

/* Set the first three members, and zero the rest. It never runs beside itself. */
typedef struct pool_job {
    job_delay (*run)(struct pool_job *self);
    unsigned kind;     /* Kinds take turns, so that many jobs of one cannot hold up another. */
    bool low_priority; /* It is long, so callers' threads get the processor first. */

    atomic_bool woken; /* Since it last started. */
    /* Guarded by the pool's lock. */
    job_state state;
    bool ignores_wakes;
    int64_t due_ns;
    struct pool_job *next, *previous;
} pool_job;

/* Has the job run soon, or once more if it is running now. It costs one load if that is arranged
 * already. The pool's lock is innermost, so the caller may hold any other. */
void pool_wake(thread_pool *p, pool_job *job);
/* On return the job is not running, and never will be again. */
void pool_cancel(thread_pool *p, pool_job *job);
/* Fails while jobs are waiting because the system gives the process no further thread. */
STATUS pool_check(thread_pool *p, upw_error *err);

/* ---- Helpers ---- */

/* Set the first two members, and zero the rest. */
typedef struct helper_group {
    void (*run)(void *context);
    void *context;
    unsigned busy;
    condition finished;
} helper_group;

/* Calls `run` on up to `count` other threads, which have the caller's priority. There may be none,
 * so the caller must be able to do all the work itself. */
void pool_start_helpers(thread_pool *p, helper_group *g, unsigned count);
/* Calls off the helpers that have not begun, and waits for the others. Sets `*interrupted` if the
 * calling thread is interrupted meanwhile. */
void pool_await_helpers(thread_pool *p, helper_group *g, atomic_bool *interrupted);

#endif
