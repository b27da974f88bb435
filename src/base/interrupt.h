/* Stopping a call at its caller's wish (upw_set_interrupt).
 *
 * Long loops ask after each block of work. Ask only where a failure leaves nothing half done: never
 * between a write's first durable step and its return, and never in work done for other callers. */
#ifndef UPW_BASE_INTERRUPT_H
#define UPW_BASE_INTERRUPT_H

#include <stdatomic.h>

#include "base/thread.h"

/* Sets this thread's, and returns the one before. */
upw_interrupt interrupt_swap(upw_interrupt next);
bool interrupt_is_set(void);
bool interrupt_requested(void);

static inline STATUS interrupt_check(upw_error *err) {
    return UNLIKELY(interrupt_requested()) ? FAIL(err, UPW_CANCELLED, "the call was interrupted")
                                           : UPW_OK;
}

/* For a loop whose steps are too small to ask after each. It adds a step's cost, in about the
 * number of bytes touched, to `*work`, which starts at 0, and asks every few milliseconds. */
static inline STATUS interrupt_pace(size_t *work, size_t cost, upw_error *err) {
    enum { WORK_PER_QUESTION = 4 << 20 };
    if (LIKELY((*work += cost) < WORK_PER_QUESTION)) return UPW_OK;
    *work = 0;
    return interrupt_check(err);
}

/* How often a thread that waits looks up to ask. */
#define INTERRUPT_POLL_NS (10 * NS_PER_MS)

/* For locks that may be held for long. Each is held only after a success. */
STATUS checked_lock_interruptibly(checked_mutex *m, upw_error *err);
STATUS mutex_lock_interruptibly(mutex *m, upw_error *err);
STATUS lock_shared_interruptibly(shared_lock *l, upw_error *err);
/* It gives up its place to ask, so the caller must keep new sharers away meanwhile. */
STATUS lock_exclusive_interruptibly(shared_lock *l, upw_error *err);
/* It may return without being woken. The mutex is held again whatever the outcome. */
STATUS condition_wait_interruptibly(condition *c, mutex *m, upw_error *err);

#endif
