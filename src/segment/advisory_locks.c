#include "segment/advisory_locks.h"

#include "base/interrupt.h"

upw_status advisory_lock_within(resources *res, uint64_t name, int64_t timeout_ms, bool *acquired,
                                upw_error *err) {
    int64_t left_ns = timeout_ms * NS_PER_MS;
    for (int64_t pause_ns = NS_PER_MS;; pause_ns = MIN(pause_ns * 2, 20 * NS_PER_MS)) {
        TRY(store_lock(res->store, name, acquired, err));
        if (*acquired || left_ns <= 0) return UPW_OK;
        TRY(interrupt_check(err));
        res->env->sleep_ns(res->env, pause_ns);
        left_ns -= pause_ns;
    }
}
