/* Runs threads one at a time, in an order and on a clock that a seed decides.
 *
 * A program that uses it is linked with --wrap for each pthread call that can block or wake
 * (tests/CMakeLists.txt), so the engine is the product's own. A thread may lose its turn at every
 * lock and unlock, which includes every call of a simulated store. Time passes when no thread can
 * run. A thread that waits for a lock or for another thread for a simulated hour fails the test. */
#ifndef UPW_TESTS_SCHEDULER_H
#define UPW_TESTS_SCHEDULER_H

#include "base/env.h"

/* Takes charge of this thread, of those that it starts from now on, and of the clock's sleeps. */
void scheduler_start(env *clock, uint64_t seed);
/* Any thread that has not been joined, as after a failed test, never runs again. Does nothing if
 * the scheduler is not running. */
void scheduler_stop(void);

/* Puts this thread, and those that it starts from now on, into a group, as of one process, with a
 * pool of its own. The same thread leaves it once the group's tables are closed. */
void scheduler_join_group(const void *group);
void scheduler_leave_group(void);
/* None of the group's threads runs for that long, as after SIGSTOP. */
void scheduler_suspend(const void *group, int64_t ns);

#endif
