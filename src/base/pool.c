/* Workers sleep on a condition each, and work is handed to one of them directly. The lowest idle
 * slot is chosen, so that the others run out their idle time and end.
 *
 * A thread that has lowered its priority cannot raise it again, and those that it starts inherit
 * it. So a worker keeps one priority for life, and only the dispatcher, a thread that runs no job,
 * starts workers for jobs. It also wakes the jobs whose delay is over. */
#include "base/pool.h"

#include <time.h>

#include "base/env.h"
#include "base/interrupt.h"
#include "base/mem.h"

#define NEVER INT64_MAX
#define IDLE_LIFE_NS (5 * NS_PER_SECOND)
#define LONG_RUN_NS (100 * NS_PER_MS)  /* After this a job no longer holds the next one back. */
#define TIMER_GRID_NS (50 * NS_PER_MS) /* Delays end on these marks, so many end together. */

enum {
    MAX_WORKERS = 256,
    JOBS_AT_ONCE = 2,        /* Of each priority, apart from those that have run for long. */
    MAX_JOBS_OF_A_KIND = 32, /* These mostly wait for a disk or the network. */
    MIN_CORES = 4,           /* Low-priority jobs compute, so a kind has one for each core. */
};

typedef enum {
    WORKER_UNUSED,
    WORKER_IDLE,
    WORKER_ASSIGNED,
    WORKER_BUSY,
    WORKER_ENDED
} worker_state;

typedef struct worker {
    thread_pool *pool;
    pthread_t thread;
    condition woken;
    worker_state state;
    bool low_priority, inherits_priority;
    pool_job *job;       /* Either this, */
    helper_group *group; /* or this, while it is assigned or busy. */
    int64_t assigned_ns;
} worker;

typedef struct job_list {
    pool_job *first, *last;
} job_list;

struct thread_pool {
    unsigned refs; /* Guarded by registry_lock. */
    unsigned cores;

    mutex lock; /* Guards the rest. */
    condition dispatcher_woken, job_ended;
    pthread_t dispatcher;
    bool has_dispatcher, stopping;
    int64_t alarm_ns;    /* When the dispatcher will next look. */
    int64_t next_due_ns; /* No sleeping job is due before this. */
    job_list sleeping, ready[POOL_JOB_KINDS];
    uint64_t turns, last_turn[POOL_JOB_KINDS];
    upw_error start_failure;
    size_t slots_used;
    worker workers[MAX_WORKERS];
};

static mutex registry_lock = PTHREAD_MUTEX_INITIALIZER;
static thread_pool *process_pool;
static _Thread_local thread_pool *chosen_pool;
static _Thread_local worker *this_worker;

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* ---- Lists of jobs ---- */

static job_list *list_of(thread_pool *p, const pool_job *job) {
    return job->state == JOB_SLEEPING ? &p->sleeping
           : job->state == JOB_READY  ? &p->ready[job->kind]
                                      : NULL;
}

/* Changes the job's state, and moves it to the end of that state's list. */
static void move_job(thread_pool *p, pool_job *job, job_state state) {
    job_list *list = list_of(p, job);
    if (list) {
        *(job->previous ? &job->previous->next : &list->first) = job->next;
        *(job->next ? &job->next->previous : &list->last) = job->previous;
    }
    job->state = state;
    if (!(list = list_of(p, job))) return;
    job->next = NULL;
    job->previous = list->last;
    *(list->last ? &list->last->next : &list->first) = job;
    list->last = job;
}

/* ---- Workers ---- */

static void *work(void *context);

static worker *idle_worker(thread_pool *p, bool low_priority) {
    worker *own = this_worker; /* Going on with the next job spares a switch of threads. */
    if (own && own->pool == p && own->state == WORKER_IDLE && own->low_priority == low_priority)
        return own;
    for (worker *w = p->workers; w < p->workers + p->slots_used; w++)
        if (w->state == WORKER_IDLE && w->low_priority == low_priority) return w;
    return NULL;
}

static void join_ended_workers(thread_pool *p) {
    for (worker *w = p->workers; w < p->workers + p->slots_used; w++) {
        if (w->state != WORKER_ENDED) continue;
        thread_join(w->thread);
        w->state = WORKER_UNUSED;
    }
}

/* NULL if no thread can start. `err` may be NULL. */
static worker *start_worker(thread_pool *p, bool low_priority, upw_error *err) {
    join_ended_workers(p);
    worker *w = p->workers;
    while (w < p->workers + p->slots_used && w->state != WORKER_UNUSED) w++;
    if (w == p->workers + MAX_WORKERS) return NULL;
    *w = (worker){p, .state = WORKER_IDLE, .low_priority = low_priority,
                  .inherits_priority = this_worker && this_worker->low_priority};
    condition_init(&w->woken);
    if (thread_start(&w->thread, work, w, err) != UPW_OK) {
        w->state = WORKER_UNUSED;
        return NULL;
    }
    p->slots_used = MAX(p->slots_used, (size_t)(w - p->workers) + 1);
    return w;
}

static void assign(worker *w, pool_job *job, helper_group *group) {
    w->state = WORKER_ASSIGNED;
    w->job = job;
    w->group = group;
    condition_wake_one(&w->woken);
}

static void make_idle(worker *w) {
    w->state = WORKER_IDLE;
    w->job = NULL;
    w->group = NULL;
}

/* ---- Dispatching, with the lock held ---- */

/* When the jobs that are running leave room for this one. NEVER if one of them must end first. */
static int64_t earliest_start(const thread_pool *p, const pool_job *job, int64_t now) {
    unsigned of_kind = 0, recent = 0;
    int64_t oldest_ns = NEVER;
    for (const worker *w = p->workers; w < p->workers + p->slots_used; w++) {
        if (!w->job) continue;
        of_kind += w->job->kind == job->kind;
        if (w->low_priority != job->low_priority || now - w->assigned_ns >= LONG_RUN_NS) continue;
        recent++;
        oldest_ns = MIN(oldest_ns, w->assigned_ns);
    }
    if (of_kind >= (job->low_priority ? MAX(p->cores, MIN_CORES) : MAX_JOBS_OF_A_KIND))
        return NEVER;
    return recent < JOBS_AT_ONCE ? now : oldest_ns + LONG_RUN_NS;
}

/* The ready job that may start and whose kind has waited longest, or NULL. It lowers `*again_ns` to
 * when another may. A kind that is flagged in `passed` is left out. */
static pool_job *next_job(const thread_pool *p, const bool *passed, int64_t now,
                          int64_t *again_ns) {
    pool_job *best = NULL;
    for (unsigned kind = 0; kind < POOL_JOB_KINDS; kind++) {
        pool_job *job = p->ready[kind].first;
        if (!job || passed[kind]) continue;
        int64_t start_ns = earliest_start(p, job, now);
        if (start_ns > now)
            *again_ns = MIN(*again_ns, start_ns);
        else if (!best || p->last_turn[kind] < p->last_turn[best->kind])
            best = job;
    }
    return best;
}

/* Hands ready jobs to workers. Gives the time by which the dispatcher must look again. */
static int64_t dispatch(thread_pool *p, bool is_dispatcher) {
    int64_t now = now_ns(), again_ns = p->next_due_ns;
    bool lacks_worker[POOL_JOB_KINDS] = {0};
    for (pool_job *job; (job = next_job(p, lacks_worker, now, &again_ns));) {
        worker *w = idle_worker(p, job->low_priority);
        if (!w && is_dispatcher) w = start_worker(p, job->low_priority, &p->start_failure);
        if (!w) {
            lacks_worker[job->kind] = true;
            again_ns = MIN(again_ns, is_dispatcher ? now + LONG_RUN_NS : now);
            continue;
        }
        move_job(p, job, JOB_RUNNING);
        p->last_turn[job->kind] = ++p->turns;
        w->assigned_ns = now;
        assign(w, job, NULL);
    }
    return again_ns;
}

/* For any thread but the dispatcher, after a job has become ready or has ended. */
static void dispatch_or_alert(thread_pool *p) {
    int64_t again_ns = dispatch(p, false);
    if (again_ns >= p->alarm_ns) return;
    p->alarm_ns = again_ns;
    condition_wake_one(&p->dispatcher_woken);
}

static void wake_due_jobs(thread_pool *p) {
    int64_t now = now_ns();
    if (now < p->next_due_ns) return;
    p->next_due_ns = NEVER;
    for (pool_job *job = p->sleeping.first, *next; job; job = next) {
        next = job->next;
        if (job->due_ns <= now)
            move_job(p, job, JOB_READY);
        else
            p->next_due_ns = MIN(p->next_due_ns, job->due_ns);
    }
}

static void *run_dispatcher(void *context) {
    thread_pool *p = context;
    mutex_lock(&p->lock);
    while (!p->stopping) {
        join_ended_workers(p);
        wake_due_jobs(p);
        p->start_failure.code = UPW_OK;
        p->alarm_ns = dispatch(p, true);
        if (p->alarm_ns == NEVER)
            condition_wait(&p->dispatcher_woken, &p->lock);
        else
            condition_wait_ns(&p->dispatcher_woken, &p->lock, MAX(p->alarm_ns - now_ns(), 0));
    }
    mutex_unlock(&p->lock);
    return NULL;
}

/* ---- A worker's life, with the lock held but for the work itself ---- */

static void run_job(thread_pool *p, worker *w) {
    pool_job *job = w->job;
    job->woken = false;
    mutex_unlock(&p->lock);
    job_delay delay = job->run(job);
    mutex_lock(&p->lock);

    job->ignores_wakes = delay.ignores_wakes;
    job->due_ns = (now_ns() + delay.ns + TIMER_GRID_NS - 1) / TIMER_GRID_NS * TIMER_GRID_NS;
    if (job->state == JOB_CANCELLED) {
        condition_wake_all(&p->job_ended);
    } else if (job->woken && !delay.ignores_wakes) {
        move_job(p, job, JOB_READY);
    } else {
        move_job(p, job, JOB_SLEEPING);
        p->next_due_ns = MIN(p->next_due_ns, job->due_ns);
    }
    make_idle(w);
    dispatch_or_alert(p);
}

static void run_helper(thread_pool *p, worker *w) {
    helper_group *g = w->group;
    mutex_unlock(&p->lock);
    g->run(g->context);
    mutex_lock(&p->lock);
    make_idle(w);
    if (!--g->busy) condition_wake_one(&g->finished);
}

/* False if the worker should end instead. */
static bool await_work(thread_pool *p, worker *w) {
    for (int64_t end_ns = now_ns() + IDLE_LIFE_NS; w->state == WORKER_IDLE;) {
        int64_t left_ns = end_ns - now_ns();
        if (p->stopping || left_ns <= 0) return false;
        condition_wait_ns(&w->woken, &p->lock, left_ns);
    }
    return true;
}

static void *work(void *context) {
    worker *w = this_worker = context;
    thread_pool *p = chosen_pool = w->pool;
    if (w->low_priority && !w->inherits_priority) thread_lower_priority();
    mutex_lock(&p->lock);
    while (await_work(p, w)) {
        w->state = WORKER_BUSY;
        (w->job ? run_job : run_helper)(p, w);
    }
    w->state = WORKER_ENDED;
    mutex_unlock(&p->lock);
    return NULL;
}

/* ---- Jobs ---- */

void pool_wake(thread_pool *p, pool_job *job) {
    if (job->woken) return;
    mutex_lock(&p->lock);
    if (!p->has_dispatcher)
        p->has_dispatcher =
            thread_start(&p->dispatcher, run_dispatcher, p, &p->start_failure) == UPW_OK;
    job->woken = p->has_dispatcher; /* Without one, the next call tries again. */
    if (job->state == JOB_UNSCHEDULED || (job->state == JOB_SLEEPING && !job->ignores_wakes)) {
        move_job(p, job, JOB_READY);
        if (p->has_dispatcher) dispatch_or_alert(p);
    }
    mutex_unlock(&p->lock);
}

static bool is_with_a_worker(const thread_pool *p, const pool_job *job) {
    for (const worker *w = p->workers; w < p->workers + p->slots_used; w++)
        if (w->job == job) return true;
    return false;
}

void pool_cancel(thread_pool *p, pool_job *job) {
    mutex_lock(&p->lock);
    move_job(p, job, JOB_CANCELLED);
    while (is_with_a_worker(p, job)) condition_wait(&p->job_ended, &p->lock);
    mutex_unlock(&p->lock);
}

upw_status pool_check(thread_pool *p, upw_error *err) {
    mutex_lock(&p->lock);
    upw_status rc = p->start_failure.code == UPW_OK ? UPW_OK : error_copy(err, &p->start_failure);
    mutex_unlock(&p->lock);
    return rc;
}

/* ---- Helpers ---- */

void pool_start_helpers(thread_pool *p, helper_group *g, unsigned count) {
    bool low_priority = this_worker && this_worker->low_priority;
    condition_init(&g->finished);
    mutex_lock(&p->lock);
    for (; g->busy < count; g->busy++) {
        worker *w = idle_worker(p, low_priority);
        if (!w && !(w = start_worker(p, low_priority, NULL))) break;
        assign(w, NULL, g);
    }
    mutex_unlock(&p->lock);
}

void pool_await_helpers(thread_pool *p, helper_group *g, atomic_bool *interrupted) {
    mutex_lock(&p->lock);
    for (worker *w = p->workers; w < p->workers + p->slots_used; w++) {
        if (w->group != g || w->state != WORKER_ASSIGNED) continue;
        make_idle(w);
        g->busy--;
    }
    while (g->busy && interrupt_is_set() && !*interrupted) {
        condition_wait_ns(&g->finished, &p->lock, INTERRUPT_POLL_NS);
        if (!g->busy) break;
        mutex_unlock(&p->lock); /* The question runs the caller's code, which may be slow. */
        *interrupted = interrupt_requested();
        mutex_lock(&p->lock);
    }
    while (g->busy) condition_wait(&g->finished, &p->lock);
    mutex_unlock(&p->lock);
}

/* ---- The pool's life ---- */

static void lock_registry(void) {
    mutex_lock(&registry_lock);
}

static void unlock_registry(void) {
    mutex_unlock(&registry_lock);
}

/* The child has none of the pool's threads, and one of them may have held its lock. */
static void forget_pool_in_child(void) {
    process_pool = NULL;
    unlock_registry();
}

static void watch_forks(void) {
    pthread_atfork(lock_registry, unlock_registry, forget_pool_in_child);
}

upw_status pool_new(thread_pool **out, upw_error *err) {
    thread_pool *p;
    TRY(NEW(p, 1, err));
    p->refs = 1;
    p->cores = thread_cores();
    p->alarm_ns = p->next_due_ns = NEVER;
    mutex_init(&p->lock);
    condition_init(&p->dispatcher_woken);
    condition_init(&p->job_ended);
    *out = p;
    return UPW_OK;
}

void pool_use(thread_pool *p) {
    chosen_pool = p;
}

upw_status pool_get(thread_pool **out, upw_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    upw_status rc = UPW_OK;
    lock_registry();
    if ((*out = chosen_pool ? chosen_pool : process_pool))
        (*out)->refs++;
    else if ((rc = pool_new(out, err)) == UPW_OK)
        process_pool = *out;
    unlock_registry();
    return rc;
}

static void stop_threads(thread_pool *p) {
    mutex_lock(&p->lock);
    p->stopping = true;
    condition_wake_one(&p->dispatcher_woken);
    mutex_unlock(&p->lock);
    if (p->has_dispatcher) thread_join(p->dispatcher);
    for (worker *w = p->workers; w < p->workers + p->slots_used; w++) {
        mutex_lock(&p->lock);
        bool has_thread = w->state != WORKER_UNUSED;
        if (has_thread) condition_wake_one(&w->woken);
        mutex_unlock(&p->lock);
        if (has_thread) thread_join(w->thread);
    }
}

void pool_unref(thread_pool *p) {
    if (!p) return;
    lock_registry();
    bool is_last = !--p->refs;
    if (is_last && p == process_pool) process_pool = NULL;
    unlock_registry();
    if (!is_last) return;
    stop_threads(p);
    mem_free(p);
}
