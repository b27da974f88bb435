/* Spreading one piece of work over the pool's threads (pool.h). */
#ifndef UPW_BASE_PARALLEL_H
#define UPW_BASE_PARALLEL_H

#include <stdatomic.h>

#include "base/error.h"

/* Runs task(context, i, worker) for each i below `count`, on up to `threads` threads, the caller's
 * included; `worker` is below `threads`. Tasks start in order. After a failure no more start, and
 * the failure with the lowest `i` is returned, as it would be on one thread. */
typedef upw_status parallel_task(void *context, size_t index, unsigned worker, upw_error *err);
STATUS parallel_for(unsigned threads, size_t count, parallel_task *task, void *context,
                    upw_error *err);

/* ---- Sharing the cores among queries ----
 *
 * A query that runs alone should take every core, but when there are as many queries as cores,
 * helpers would only get in their way. So the process counts its *busy* threads: those that run a
 * query, and their helpers. Background jobs do not count. */

/* The calling thread is busy from the one to the other. They may nest. */
void parallel_begin_query(void);
void parallel_end_query(void);

/* How many threads a query may use just now: from 1 to `most`, the caller's included. */
unsigned parallel_free_threads(unsigned most);

/* parallel_for, for a query's tasks that compute rather than wait, with `threads` from
 * parallel_free_threads. Its helpers are busy. If other queries begin meanwhile and need their
 * cores, they take no further task. Wake none for less work than HELPER_WORTH_NS. */
STATUS parallel_compute(unsigned threads, size_t count, parallel_task *task, void *context,
                        upw_error *err);

enum { HELPER_WORTH_NS = 100000 };

/* parallel_compute with up to `most` threads, for tasks of a like but unknown cost. The caller runs
 * them alone until their pace shows that a helper is worth waking. `enough` may be NULL; once it is
 * set, no more start. */
STATUS parallel_if_worthwhile(unsigned most, size_t count, parallel_task *task, void *context,
                              const atomic_bool *enough, upw_error *err);

/* A steady clock for timing such work. It is the system's even in a simulation. */
int64_t parallel_clock_ns(void);

#endif
