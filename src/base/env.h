/* Time and chance, behind one table so that a test can supply its own. */
#ifndef UPW_BASE_ENV_H
#define UPW_BASE_ENV_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

typedef struct env {
    int64_t (*wall_ns)(struct env *self);   /* Since the Unix epoch; may jump. */
    int64_t (*steady_ns)(struct env *self); /* Never goes back; the same for every process. */
    void (*sleep_ns)(struct env *self, int64_t ns);
    uint64_t (*random)(struct env *self); /* Unique enough to name files, also across forks. */
    /* Optional. Sleeps while the word has that value, until any process calls env_wake on it. */
    void (*sleep_on)(struct env *self, atomic_uint *word, unsigned value, int64_t ns);
} env;

env *env_system(void);
void env_wake(atomic_uint *word);

/* A time by both clocks. The steady one stands still while the machine is suspended, and the other
 * may be set back. So where safety rests on something being recent, both must say so. */
typedef struct clock_pair {
    int64_t steady_ns, wall_ns;
} clock_pair;

static inline clock_pair clock_pair_now(env *e) {
    return (clock_pair){e->steady_ns(e), e->wall_ns(e)};
}

static inline bool clock_pair_is_within(clock_pair then, clock_pair now, int64_t ns) {
    return now.steady_ns - then.steady_ns < ns && now.wall_ns - then.wall_ns < ns;
}

#endif
