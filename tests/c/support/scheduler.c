/* The threads are real, and all but one wait for their turn. Only that one touches anything here,
 * and it only ever tries the real locks, so nothing blocks behind the scheduler's back. */
#include "support/scheduler.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>

#include "base/pool.h"
#include "support/check.h"

#define NEVER INT64_MAX
#define DEADLOCK_NS (3600 * NS_PER_SECOND)
enum { MAX_TASKS = 256, SWITCHES_PER_STALL = 16, WAITS_PER_SPURIOUS_WAKING = 64 };

typedef struct task {
    pthread_t thread;
    sem_t turn;
    void *(*run)(void *);
    void *context;
    const void *group;
    thread_pool *pool;   /* The group's. */
    const void *awaited; /* A lock, a condition or a task. */
    bool wants_exclusive_lock, finished;
    int64_t wakes_ns; /* 0 if it can run. */
    int64_t suspended_until_ns;
} task;

static struct {
    env *clock;
    void (*pass_time)(env *clock, int64_t ns);
    uint64_t chance, points_per_switch;
    task *tasks[MAX_TASKS];
    size_t count;
    cpu_set_t cores;
} world;

static _Thread_local task *self;

/* The real calls, and the declarations of their wrappers. */
#define WRAPPED(name, ...)                                                                         \
    int __real_##name(__VA_ARGS__);                                                                \
    int __wrap_##name(__VA_ARGS__)

WRAPPED(pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
        void *context);
WRAPPED(pthread_join, pthread_t thread, void **result);

WRAPPED(pthread_mutex_lock, pthread_mutex_t *m);
WRAPPED(pthread_mutex_timedlock, pthread_mutex_t *m, const struct timespec *until);
WRAPPED(pthread_mutex_unlock, pthread_mutex_t *m);
WRAPPED(pthread_rwlock_rdlock, pthread_rwlock_t *l);
WRAPPED(pthread_rwlock_timedrdlock, pthread_rwlock_t *l, const struct timespec *until);
WRAPPED(pthread_rwlock_wrlock, pthread_rwlock_t *l);
WRAPPED(pthread_rwlock_unlock, pthread_rwlock_t *l);
WRAPPED(pthread_cond_wait, pthread_cond_t *c, pthread_mutex_t *m);
WRAPPED(pthread_cond_timedwait, pthread_cond_t *c, pthread_mutex_t *m,
        const struct timespec *until);
WRAPPED(pthread_cond_signal, pthread_cond_t *c);
WRAPPED(pthread_cond_broadcast, pthread_cond_t *c);
WRAPPED(clock_gettime, clockid_t id, struct timespec *out);

static uint64_t roll(uint64_t bound) {
    return random_below(&world.chance, bound);
}

static int64_t now_ns(void) {
    return world.clock->steady_ns(world.clock);
}

static int64_t ns_of(const struct timespec *time) {
    return time->tv_sec * NS_PER_SECOND + time->tv_nsec;
}

/* ---- Turns ---- */

static task *choose(void) {
    for (;;) {
        task *ready[MAX_TASKS];
        size_t count = 0;
        int64_t now = now_ns(), soonest = NEVER;
        for (size_t i = 0; i < world.count; i++) {
            int64_t from = MAX(world.tasks[i]->wakes_ns, world.tasks[i]->suspended_until_ns);
            if (from <= now) ready[count++] = world.tasks[i];
            soonest = MIN(soonest, from);
        }
        if (count) return ready[roll(count)];
        if (soonest == NEVER) fail_msg("deadlock: every thread waits for another");
        world.pass_time(world.clock, soonest - now);
    }
}

static void await_turn(task *t) {
    while (sem_wait(&t->turn) != 0) continue;
}

/* Says whether the thread was woken before `until_ns`. */
static bool wait_on(const void *awaited, int64_t until_ns) {
    self->awaited = awaited;
    self->wakes_ns = until_ns;
    task *next = choose();
    if (next != self) {
        sem_post(&next->turn);
        await_turn(self);
    }
    bool woken = !self->wakes_ns;
    self->awaited = NULL;
    self->wakes_ns = 0;
    return woken;
}

static void block_on(const void *awaited) {
    if (!wait_on(awaited, now_ns() + DEADLOCK_NS))
        fail_msg("deadlock: a thread has waited for a simulated hour");
}

static void wake_all(const void *awaited) {
    for (size_t i = 0; i < world.count; i++)
        if (world.tasks[i]->awaited == awaited) world.tasks[i]->wakes_ns = 0;
}

static void maybe_switch(void) {
    if (roll(world.points_per_switch)) return;
    bool stalls = !roll(SWITCHES_PER_STALL);
    wait_on(NULL, stalls ? now_ns() + (INT64_C(1000) << roll(14)) : 0);
}

/* Whether a lock of the whole program is taken can depend on addresses, which no seed decides. */
static void maybe_switch_at(const pthread_mutex_t *m) {
    extern const char etext[], end[];
    if ((uintptr_t)m < (uintptr_t)etext || (uintptr_t)m >= (uintptr_t)end) maybe_switch();
}

static void sleep_in_turn(env *clock, int64_t ns) {
    (void)clock;
    wait_on(NULL, now_ns() + ns);
}

/* ---- Threads ---- */

static task *add_task(void) {
    task *t = calloc(1, sizeof *t);
    ASSERT(t && world.count < MAX_TASKS);
    sem_init(&t->turn, 0, 0);
    return world.tasks[world.count++] = t;
}

static void *run_task(void *context) {
    await_turn(self = context);
    pool_use(self->pool);
    void *result = self->run(self->context);
    self->finished = true;
    self->wakes_ns = NEVER;
    wake_all(self);
    self = NULL;
    sem_post(&choose()->turn);
    return result;
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *context) {
    if (!self) return __real_pthread_create(thread, attributes, run, context);
    task *t = add_task();
    t->run = run;
    t->context = context;
    t->group = self->group;
    t->pool = self->pool;
    ASSERT(__real_pthread_create(&t->thread, attributes, run_task, t) == 0);
    *thread = t->thread;
    maybe_switch();
    return 0;
}

static size_t position_of(pthread_t thread) {
    size_t at = 0;
    while (!pthread_equal(world.tasks[at]->thread, thread)) ASSERT(++at < world.count);
    return at;
}

int __wrap_pthread_join(pthread_t thread, void **result) {
    if (!self) return __real_pthread_join(thread, result);
    task *t = world.tasks[position_of(thread)];
    while (!t->finished) block_on(t);
    size_t at = position_of(thread);
    world.tasks[at] = world.tasks[--world.count];
    free(t);
    return __real_pthread_join(thread, result);
}

/* ---- Locks ---- */

int __wrap_pthread_mutex_lock(pthread_mutex_t *m) {
    if (!self) return __real_pthread_mutex_lock(m);
    maybe_switch_at(m);
    while (pthread_mutex_trylock(m) != 0) block_on(m);
    return 0;
}

int __wrap_pthread_mutex_timedlock(pthread_mutex_t *m, const struct timespec *until) {
    if (!self) return __real_pthread_mutex_timedlock(m, until);
    while (pthread_mutex_trylock(m) != 0)
        if (!wait_on(m, ns_of(until))) return ETIMEDOUT;
    return 0;
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *m) {
    int result = __real_pthread_mutex_unlock(m);
    if (!self) return result;
    wake_all(m);
    maybe_switch_at(m);
    return result;
}

static bool is_wanted_alone(const pthread_rwlock_t *l) {
    for (size_t i = 0; i < world.count; i++)
        if (world.tasks[i]->awaited == l && world.tasks[i]->wants_exclusive_lock) return true;
    return false;
}

/* As with the engine's shared_lock, a thread that waits to hold it alone goes first. */
int __wrap_pthread_rwlock_rdlock(pthread_rwlock_t *l) {
    if (!self) return __real_pthread_rwlock_rdlock(l);
    maybe_switch();
    while (is_wanted_alone(l) || pthread_rwlock_tryrdlock(l) != 0) block_on(l);
    return 0;
}

int __wrap_pthread_rwlock_timedrdlock(pthread_rwlock_t *l, const struct timespec *until) {
    if (!self) return __real_pthread_rwlock_timedrdlock(l, until);
    while (is_wanted_alone(l) || pthread_rwlock_tryrdlock(l) != 0)
        if (!wait_on(l, ns_of(until))) return ETIMEDOUT;
    return 0;
}

int __wrap_pthread_rwlock_wrlock(pthread_rwlock_t *l) {
    if (!self) return __real_pthread_rwlock_wrlock(l);
    maybe_switch();
    self->wants_exclusive_lock = true;
    while (pthread_rwlock_trywrlock(l) != 0) block_on(l);
    self->wants_exclusive_lock = false;
    return 0;
}

int __wrap_pthread_rwlock_unlock(pthread_rwlock_t *l) {
    int result = __real_pthread_rwlock_unlock(l);
    if (!self) return result;
    wake_all(l);
    maybe_switch();
    return result;
}

/* ---- Conditions ---- */

static int await_signal(pthread_cond_t *c, pthread_mutex_t *m, int64_t until_ns) {
    __real_pthread_mutex_unlock(m);
    wake_all(m);
    bool woken = wait_on(c, roll(WAITS_PER_SPURIOUS_WAKING) ? until_ns : 0);
    __wrap_pthread_mutex_lock(m);
    return woken ? 0 : ETIMEDOUT;
}

int __wrap_pthread_cond_wait(pthread_cond_t *c, pthread_mutex_t *m) {
    if (!self) return __real_pthread_cond_wait(c, m);
    await_signal(c, m, NEVER);
    return 0;
}

int __wrap_pthread_cond_timedwait(pthread_cond_t *c, pthread_mutex_t *m,
                                  const struct timespec *until) {
    return self ? await_signal(c, m, ns_of(until)) : __real_pthread_cond_timedwait(c, m, until);
}

int __wrap_pthread_cond_signal(pthread_cond_t *c) {
    if (!self) return __real_pthread_cond_signal(c);
    task *waiting[MAX_TASKS];
    size_t count = 0;
    for (size_t i = 0; i < world.count; i++)
        if (world.tasks[i]->awaited == c && world.tasks[i]->wakes_ns)
            waiting[count++] = world.tasks[i];
    if (count) waiting[roll(count)]->wakes_ns = 0;
    return 0;
}

int __wrap_pthread_cond_broadcast(pthread_cond_t *c) {
    if (!self) return __real_pthread_cond_broadcast(c);
    wake_all(c);
    return 0;
}

/* The deadlines of timed waits are worked out from this. */
int __wrap_clock_gettime(clockid_t id, struct timespec *out) {
    if (!self) return __real_clock_gettime(id, out);
    int64_t now = now_ns();
    *out = (struct timespec){now / NS_PER_SECOND, now % NS_PER_SECOND};
    return 0;
}

/* ---- What tests call ---- */

/* Handing over the turn is several times quicker within one core. */
static void keep_to_one_core(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT(sched_getaffinity(0, sizeof world.cores, &world.cores) == 0);
    sched_setaffinity(0, sizeof one, &one);
}

void scheduler_start(env *clock, uint64_t seed) {
    world.clock = clock;
    world.pass_time = clock->sleep_ns;
    clock->sleep_ns = sleep_in_turn;
    world.chance = ~seed;
    /* Some races need a switch at one point only, and others at several in a row. */
    world.points_per_switch = UINT64_C(8) << roll(6);
    world.count = 0;
    keep_to_one_core();
    self = add_task();
    self->thread = pthread_self();
    scheduler_join_group(NULL);
}

void scheduler_stop(void) {
    if (!self) return;
    scheduler_leave_group();
    world.clock->sleep_ns = world.pass_time;
    sched_setaffinity(0, sizeof world.cores, &world.cores);
    free(self);
    self = NULL;
}

void scheduler_join_group(const void *group) {
    self->group = group;
    OK(pool_new(&self->pool, &test_err));
    pool_use(self->pool);
}

void scheduler_leave_group(void) {
    pool_use(NULL);
    pool_unref(self->pool);
    self->pool = NULL;
}

void scheduler_suspend(const void *group, int64_t ns) {
    int64_t until_ns = now_ns() + ns;
    for (size_t i = 0; i < world.count; i++)
        if (world.tasks[i]->group == group) world.tasks[i]->suspended_until_ns = until_ns;
    wait_on(NULL, 0);
}
