#include "base/parallel.h"

#include "base/budget.h"
#include "base/interrupt.h"
#include "base/pool.h"

typedef struct parallel_loop {
    parallel_task *task;
    void *context;
    size_t count;
    memory_budget *budget; /* The caller's. */
    upw_error *err;
    atomic_size_t next;
    atomic_uint workers;
    atomic_int failure;      /* Whoever sets it first owns `err`. */
    atomic_bool interrupted; /* The caller's thread was, which helpers cannot ask themselves. */
} parallel_loop;

static void take_tasks(parallel_loop *loop) {
    unsigned worker = atomic_fetch_add(&loop->workers, 1);
    upw_error err;
    while (atomic_load(&loop->failure) == UPW_OK) {
        size_t index = atomic_fetch_add(&loop->next, 1);
        if (index >= loop->count) break;
        upw_status rc = loop->task(loop->context, index, worker, &err);
        int none = UPW_OK;
        if (rc != UPW_OK && atomic_compare_exchange_strong(&loop->failure, &none, (int)rc))
            error_copy(loop->err, &err);
    }
}

static bool caller_was_interrupted(void *context) {
    parallel_loop *loop = context;
    return loop->interrupted || loop->failure == UPW_CANCELLED;
}

static void help(void *context) {
    parallel_loop *loop = context;
    interrupt_swap((upw_interrupt){caller_was_interrupted, loop});
    budget_enter(loop->budget);
    take_tasks(loop);
    budget_enter(NULL);
    interrupt_swap((upw_interrupt){0});
}

upw_status parallel_for(unsigned threads, size_t count, parallel_task *task, void *context,
                        upw_error *err) {
    parallel_loop loop = {task, context, count, budget_current(), err};
    unsigned wanted = (unsigned)MIN(threads, count);
    thread_pool *pool;
    if (wanted < 2 || pool_get(&pool, NULL) != UPW_OK) { /* Without helpers it is only slower. */
        take_tasks(&loop);
    } else {
        helper_group helpers = {help, &loop};
        pool_start_helpers(pool, &helpers, wanted - 1);
        take_tasks(&loop);
        pool_await_helpers(pool, &helpers, &loop.interrupted);
        pool_unref(pool);
    }
    return (upw_status)atomic_load(&loop.failure);
}
