#include "base/parallel.h"

#include "base/budget.h"
#include "base/env.h"
#include "base/interrupt.h"
#include "base/pool.h"

/* ---- Busy threads ---- */

static _Alignas(64) atomic_uint busy_threads;
static _Thread_local unsigned query_depth;
static unsigned process_cores;

/* The child has only the thread that forked, and may be given other cores. */
static void recount_in_child(void) {
    busy_threads = query_depth > 0;
    process_cores = thread_cores();
}

static void count_cores(void) {
    process_cores = thread_cores();
    pthread_atfork(NULL, NULL, recount_in_child);
}

static unsigned cores(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_cores);
    return process_cores;
}

void parallel_begin_query(void) {
    if (query_depth++) return;
    cores(); /* From here on a fork must be noticed. */
    atomic_fetch_add_explicit(&busy_threads, 1, memory_order_relaxed);
}

void parallel_end_query(void) {
    if (!--query_depth) atomic_fetch_sub_explicit(&busy_threads, 1, memory_order_relaxed);
}

/* Of the cores that the other threads leave, which may be none. */
static unsigned cores_left(void) {
    unsigned others = atomic_load_explicit(&busy_threads, memory_order_relaxed) - (query_depth > 0);
    unsigned all = cores();
    return others < all ? all - others : 0;
}

unsigned parallel_free_threads(unsigned most) {
    unsigned left = cores_left();
    return MAX(MIN(most, left), 1);
}

/* ---- Loops ---- */

typedef struct parallel_loop {
    parallel_task *task;
    void *context;
    size_t count;
    upw_error *err;
    bool computes;
    const atomic_bool *enough; /* May be NULL. */
    memory_budget *budget;     /* The caller's. */
    atomic_size_t next;
    atomic_uint workers;
    atomic_bool failed;
    atomic_bool interrupted; /* The caller's thread was, which helpers cannot ask themselves. */

    mutex lock; /* Guards these two, and `err`. */
    upw_status failure;
    size_t failed_index;
} parallel_loop;

static void note_failure(parallel_loop *loop, size_t index, upw_status rc, const upw_error *err) {
    mutex_lock(&loop->lock);
    if (!loop->failed || index < loop->failed_index) {
        loop->failure = rc;
        loop->failed_index = index;
        error_copy(loop->err, err);
    }
    loop->failed = true;
    if (rc == UPW_CANCELLED) loop->interrupted = true;
    mutex_unlock(&loop->lock);
}

static void take_tasks(parallel_loop *loop, bool gives_way) {
    unsigned worker = atomic_fetch_add(&loop->workers, 1);
    upw_error err;
    while (!loop->failed && !(loop->enough && *loop->enough) && !(gives_way && cores_left() == 0)) {
        size_t index = atomic_fetch_add(&loop->next, 1);
        if (index >= loop->count) break;
        upw_status rc = loop->task(loop->context, index, worker, &err);
        if (rc != UPW_OK) note_failure(loop, index, rc, &err);
    }
}

static bool caller_was_interrupted(void *context) {
    return ((parallel_loop *)context)->interrupted;
}

static void help(void *context) {
    parallel_loop *loop = context;
    interrupt_swap((upw_interrupt){caller_was_interrupted, loop});
    budget_enter(loop->budget);
    if (loop->computes) parallel_begin_query();
    take_tasks(loop, loop->computes);
    if (loop->computes) parallel_end_query();
    budget_enter(NULL);
    interrupt_swap((upw_interrupt){0});
}

static upw_status run_loop(parallel_loop *loop, unsigned threads) {
    unsigned wanted = (unsigned)MIN(threads, loop->count - loop->next);
    thread_pool *pool;
    loop->budget = budget_current();
    mutex_init(&loop->lock);
    if (wanted < 2 || pool_get(&pool, NULL) != UPW_OK) { /* Without helpers it is only slower. */
        take_tasks(loop, false);
    } else {
        helper_group helpers = {help, loop};
        pool_start_helpers(pool, &helpers, wanted - 1);
        take_tasks(loop, false);
        pool_await_helpers(pool, &helpers, &loop->interrupted);
        pool_unref(pool);
    }
    return loop->failure;
}

upw_status parallel_for(unsigned threads, size_t count, parallel_task *task, void *context,
                        upw_error *err) {
    return run_loop(&(parallel_loop){task, context, count, err}, threads);
}

upw_status parallel_compute(unsigned threads, size_t count, parallel_task *task, void *context,
                            upw_error *err) {
    return run_loop(&(parallel_loop){task, context, count, err, .computes = true}, threads);
}

int64_t parallel_clock_ns(void) {
    return env_system()->steady_ns(env_system());
}

/* A loop that may end early cannot tell how much is left, so it goes by what it has spent too. */
static bool is_worth_helping(int64_t spent_ns, size_t done, size_t left, bool may_end_early) {
    return left > 1 && (size_t)spent_ns / done * left >= 2 * (size_t)HELPER_WORTH_NS &&
           (!may_end_early || spent_ns >= HELPER_WORTH_NS);
}

upw_status parallel_if_worthwhile(unsigned most, size_t count, parallel_task *task, void *context,
                                  const atomic_bool *enough, upw_error *err) {
    bool may_share = most > 1 && count > 2;
    int64_t start_ns = may_share ? parallel_clock_ns() : 0;
    for (size_t done = 0; done < count && !(enough && *enough);) {
        TRY(task(context, done++, 0, err));
        unsigned threads = may_share ? parallel_free_threads(most) : 1;
        if (threads > 1 &&
            is_worth_helping(parallel_clock_ns() - start_ns, done, count - done, enough != NULL))
            return run_loop(&(parallel_loop){task, context, count, err, true, enough, .next = done},
                            threads);
    }
    return UPW_OK;
}
