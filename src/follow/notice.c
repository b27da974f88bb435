#include "follow/notice.h"

#include "base/hash.h"

#define NOTICE_PATH "_upwell/notice"
enum { FEW_BUCKETS = 4 };

bool table_uses_notices(const resources *res, const catalog *c) {
    return store_is_remote(res->store) && c->has_spec &&
           (c->sharding.kind == SHARDING_IDENTITY || c->sharding.buckets > FEW_BUCKETS);
}

/* With the lock held. Puts one unless the last began less than `ns` before `then`. */
static upw_status put_unless_within(notice_state *n, const resources *res, clock_pair then,
                                    int64_t ns, upw_error *err) {
    if (n->put.wall_ns && clock_pair_is_within(n->put, then, ns)) return UPW_OK;
    clock_pair started = clock_pair_now(res->env);
    uint64_t contents = res->env->random(res->env);
    slice whole = slice_of(&contents, sizeof contents);
    TRY(store_put(res->store, NOTICE_PATH, &whole, 1, 0, err));
    n->put = started;
    return UPW_OK;
}

void notice_renew(notice_state *n, const resources *res) {
    if (!mutex_try(&n->lock)) return;
    (void)!put_unless_within(n, res, clock_pair_now(res->env), NOTICE_NS / 2, NULL);
    mutex_unlock(&n->lock);
}

/* A tenth of the time allows for clocks that run at different rates. */
upw_status notice_cover_entry(notice_state *n, const resources *res, upw_error *err) {
    clock_pair logged = clock_pair_now(res->env);
    mutex_lock(&n->lock);
    upw_status rc = put_unless_within(n, res, logged, NOTICE_NS / 10 * 9, err);
    mutex_unlock(&n->lock);
    return rc;
}

upw_status notice_read(const resources *res, uint64_t *out, upw_error *err) {
    buffer *stored;
    upw_status rc = store_get(res->store, NOTICE_PATH, &stored, err);
    *out = 1;
    if (rc != UPW_OK) return rc == UPW_NOT_FOUND ? UPW_OK : rc;
    *out |= hash_bytes(stored->data, stored->size, 0);
    buffer_unref(stored);
    return UPW_OK;
}

/* The time is set before the notice and read after it, so a race only makes the wait longer. */
void notice_note_no_change(notice_state *n, const resources *res, uint64_t notice,
                           int64_t started_ns) {
    if (notice != n->seen) {
        n->seen_since_ns = steady_now(res);
        n->seen = notice;
    } else if (started_ns - n->seen_since_ns >= NOTICE_NS) {
        n->quiet = notice;
    }
}
