/* Time and chance, behind one table so that a test can supply its own. */
#ifndef UPW_BASE_ENV_H
#define UPW_BASE_ENV_H

#include <stdint.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

typedef struct env {
    int64_t (*wall_ns)(struct env *self);   /* Since the Unix epoch; may jump. */
    int64_t (*steady_ns)(struct env *self); /* Never goes back; may be a few ms coarse. */
    void (*sleep_ns)(struct env *self, int64_t ns);
    uint64_t (*random)(struct env *self); /* Unique enough to name files, also across forks. */
} env;

env *env_system(void);

#endif
