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

/* For a lock that may be held for long. It is held only after a success. */
STATUS mutex_lock_interruptibly(mutex *m, upw_error *err);
/* The same as thread_join, but sets `*stop` if this thread is interrupted meanwhile. */
void thread_join_relaying(pthread_t thread, atomic_bool *stop);

#endif
