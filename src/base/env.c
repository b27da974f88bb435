#include "base/env.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <uuid/uuid.h>

#include "base/buffer.h"
#include "base/hash.h"

static int64_t read_clock(clockid_t id) {
    struct timespec now;
    clock_gettime(id, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static int64_t wall_ns(env *self) {
    (void)self;
    return read_clock(CLOCK_REALTIME);
}

static int64_t steady_ns(env *self) {
    (void)self;
    return read_clock(CLOCK_MONOTONIC);
}

static void sleep_ns(env *self, int64_t ns) {
    (void)self;
    struct timespec left = {ns / NS_PER_SECOND, ns % NS_PER_SECOND};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) continue;
}

static uint64_t system_random(env *self) {
    (void)self;
    uuid_t id;
    uuid_generate_random(id);
    return hash_u64(load_u64(id)) ^ load_u64(id + 8);
}

static void sleep_on(env *self, atomic_uint *word, unsigned value, int64_t ns) {
    (void)self;
    struct timespec most = {ns / NS_PER_SECOND, ns % NS_PER_SECOND};
    syscall(SYS_futex, word, FUTEX_WAIT, value, &most, NULL, 0);
}

void env_wake(atomic_uint *word) {
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

env *env_system(void) {
    static env system = {wall_ns, steady_ns, sleep_ns, system_random, sleep_on};
    return &system;
}
