/* Two processes that write one table, with one of them stopped at an awkward moment.
 *
 * The other runs inside a hook of the first one's store. The first shows no pulse meanwhile, so its
 * turns lapse as the simulated clock moves on. */
#ifndef UPW_TESTS_STAGE_H
#define UPW_TESTS_STAGE_H

#include "support/pairs.h"

typedef struct stage stage;
typedef void stage_action(stage *s);

struct stage {
    pairs pairs;
    upw_table *first, *rival;
    const char *watched; /* Only puts whose path has this text count. At first, those to the log. */

    /* What happens while the first is stopped. NULL once it has, unless it set another. */
    stage_action *action;
    uint64_t calls_left; /* Until then, or 0 to stop it at a put. */
    bool after_put;
    unsigned puts;    /* The first's, since the action was set. */
    store_path entry; /* The first of them. */
    bool rival_came_later;
};

/* The test's state is non-NULL for an object store. `columns` and `spec` may be NULL. */
void stage_begin_with(stage *s, void **state, const char *columns, const upw_write_spec *spec,
                      uint64_t seed);
/* With that many buckets of `id`, or with no sharding. */
void stage_begin(stage *s, void **state, uint32_t buckets);
/* Both handles have these rows, and so has a new one after the power is lost. */
void stage_end(stage *s, const char *rows);

void stop_before_put(stage *s, stage_action *action);
void stop_after_put(stage *s, stage_action *action);
void stop_at_call(stage *s, uint64_t n, stage_action *action);
/* Says whether the first was stopped. From now on it will not be. */
bool was_stopped(stage *s);

/* Adds one to `v`, and gives how many rows it changed. */
uint64_t add_one(upw_table *t, const char *where);

#define REMOTELY(test)                                                                             \
    {                                                                                              \
#test "_remotely", test, NULL, NULL, (char[1]) {                                           \
            0                                                                                      \
        }                                                                                          \
    }
#define ON_BOTH_STORES(test) cmocka_unit_test(test), REMOTELY(test)

#endif
