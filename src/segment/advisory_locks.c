#include "segment/advisory_locks.h"

#include "base/interrupt.h"

upw_status advisory_lock_within(store *st, env *e, uint64_t name, bool shared, int64_t timeout_ms,
                                bool *acquired, upw_error *err) {
    ASSERT(!shared || name == WRITERS_LOCK_NAME);
    int64_t left_ns = timeout_ms * NS_PER_MS;
    for (int64_t pause_ns = NS_PER_MS;; pause_ns = MIN(pause_ns * 2, 20 * NS_PER_MS)) {
        TRY(shared ? store_share_wide_lock(st, acquired, err)
                   : store_lock(st, name, acquired, err));
        if (*acquired || left_ns <= 0) return UPW_OK;
        TRY(interrupt_check(err));
        e->sleep_ns(e, pause_ns);
        left_ns -= pause_ns;
    }
}
