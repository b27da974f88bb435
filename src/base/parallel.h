/* Spreading one piece of work over the pool's threads (pool.h). */
#ifndef UPW_BASE_PARALLEL_H
#define UPW_BASE_PARALLEL_H

#include "base/error.h"

/* Runs task(context, i, worker) for each i below `count`, on up to `threads` threads, the caller's
 * included; `worker` is below `threads`. Tasks start in order. After a failure no more start, and
 * the first failure is returned. With one thread the order is deterministic. */
typedef upw_status parallel_task(void *context, size_t index, unsigned worker, upw_error *err);
STATUS parallel_for(unsigned threads, size_t count, parallel_task *task, void *context,
                    upw_error *err);

#endif
