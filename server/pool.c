#include "pool.h"

#include <pthread.h>
#include <time.h>

#include "terminal.h"

enum { MAX_NAME_BYTES = 249 }; /* With ".lance", the longest name of a file. */
enum { POLL_NS = 20000000, NS_PER_SECOND = 1000000000 };
/* Asking S3 costs round trips. Dropping a table there takes longer than this. */
#define REMOTE_CHECK_SECONDS 1

struct pool {
    char *folder;
    upw_open_options opening;
    size_t most_open;
    pthread_mutex_t lock; /* Never held across a call of the library. */
    pthread_cond_t changed;
    pooled_table *first; /* Those that are open or pinned. */
    size_t count;
    uint64_t uses;
};

upw_status check_table_name(const char *name, upw_error *err) {
    size_t size = 0;
    while (is_letter(name[size]) || is_digit(name[size]) ||
           (name[size] && strchr("_-.", name[size])))
        size++;
    if (name[size] == '$') return FAIL(err, UPW_UNSUPPORTED, "namespaces are not supported");
    if (size > MAX_NAME_BYTES)
        return FAIL(err, UPW_LIMIT, "a table's name has at most %d bytes", MAX_NAME_BYTES);
    if (!name[size] && strspn(name, ".") < size) return UPW_OK;
    return INVALID(err, "a table's name has ASCII letters, digits, '_', '-' and '.', not '%s'",
                   excerpt(span_of(name)).text);
}

static void tell_log(void *context, upw_log_level level, const char *message) {
    const pooled_table *t = context;
    if (level >= UPW_LOG_WARNING) warn("table %s: %s", t->name, message);
}

upw_status pooled_open(pooled_table *t, upw_error *err) {
    if (t->table) return UPW_OK;
    upw_status rc = upw_open(t->uri, &t->opening, &t->table, err);
    if (rc == UPW_NOT_FOUND) prefix_error(err, "table '%s' was not found: ", t->name);
    return rc;
}

static bool close_handle(pooled_table *t) {
    upw_error err;
    bool whole = upw_close(t->table, &err) == UPW_OK;
    if (!whole) warn("closing table %s: %s", t->name, err.message);
    t->table = NULL;
    return whole;
}

void pooled_close(pooled_table *t) {
    pool *p = t->pool;
    pthread_mutex_lock(&p->lock);
    t->closing = true;
    while (t->leases[LEASE_TO_READ]) pthread_cond_wait(&p->changed, &p->lock);
    t->closing = t->stale = false;
    pthread_mutex_unlock(&p->lock);
    close_handle(t);
}

/* Whether the table at the path is no longer the handle's. The caller has a lease. If the check
 * fails for another reason, such as the network, the request itself will meet that failure. */
static bool must_reopen(pooled_table *t) {
    if (!t->table) return false;
    if (span_starts(span_of(t->uri), "s3://")) {
        double now = seconds_now();
        if (now < t->next_check) return false;
        t->next_check = now + REMOTE_CHECK_SECONDS;
    }
    upw_status rc = upw_confirm(t->table, NULL, NULL);
    return rc == UPW_NOT_FOUND || rc == UPW_EXPIRED || rc == UPW_CORRUPT;
}

/* ---- Under the lock ---- */

static pooled_table *pin(pool *p, const char *name) {
    pooled_table *t = p->first;
    while (t && strcmp(t->name, name) != 0) t = t->next;
    if (!t) {
        buffer uri = {0};
        buffer_printf(&uri, "%s/%s.lance", p->folder, name);
        t = allocate(1, sizeof *t);
        *t = (pooled_table){span_copy(span_of(name)), buffer_text(&uri), p->opening, .pool = p,
                            .next = p->first};
        t->opening.log = tell_log;
        t->opening.log_context = t;
        p->first = t;
        p->count++;
    }
    t->pins++;
    t->last_use = ++p->uses;
    return t;
}

static void unpin(pool *p, pooled_table *t) {
    if (--t->pins || t->table) return;
    pooled_table **link = &p->first;
    while (*link != t) link = &(*link)->next;
    *link = t->next;
    p->count--;
    free(t->name);
    free(t->uri);
    free(t);
}

static upw_status wait_for_change(pool *p, upw_interrupt stop, upw_error *err) {
    if (stop.requested && stop.requested(stop.context))
        return FAIL(err, UPW_CANCELLED,
                    "the wait for the table was interrupted; nothing was written");
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += POLL_NS;
    until = (struct timespec){until.tv_sec + until.tv_nsec / NS_PER_SECOND,
                              until.tv_nsec % NS_PER_SECOND};
    pthread_cond_timedwait(&p->changed, &p->lock, &until);
    return UPW_OK;
}

static void stop_holding(pool *p, pooled_table *t) {
    t->exclusive = false;
    pthread_cond_broadcast(&p->changed);
}

static pooled_table *least_recently_used(const pool *p) {
    pooled_table *oldest = NULL;
    size_t open = 0;
    for (pooled_table *t = p->first; t; t = t->next) {
        open += !t->exclusive && t->table;
        if (!t->pins && (!oldest || t->last_use < oldest->last_use)) oldest = t;
    }
    return open > p->most_open ? oldest : NULL;
}

static void close_surplus(pool *p) {
    for (pooled_table *t; p->count > p->most_open && (t = least_recently_used(p));) {
        t->pins++;
        t->exclusive = true;
        pthread_mutex_unlock(&p->lock);
        pooled_close(t);
        pthread_mutex_lock(&p->lock);
        stop_holding(p, t);
        unpin(p, t);
    }
}

/* ---- Leases ---- */

/* These two are called with the lock, and let go of it meanwhile. */
static upw_status take_exclusive_lease(pool *p, pooled_table *t, upw_interrupt stop,
                                       upw_error *err) {
    upw_status rc = UPW_OK;
    t->exclusive = true;
    while (rc == UPW_OK && t->leases[LEASE_TO_CHANGE]) rc = wait_for_change(p, stop, err);
    if (rc != UPW_OK) {
        stop_holding(p, t);
        return rc;
    }
    bool stale = t->stale;
    pthread_mutex_unlock(&p->lock);
    if (stale || must_reopen(t)) pooled_close(t);
    pthread_mutex_lock(&p->lock);
    return UPW_OK;
}

static upw_status take_lease(pool *p, pooled_table *t, lease_kind kind, upw_interrupt stop,
                             upw_error *err) {
    while (t->exclusive) TRY(wait_for_change(p, stop, err));
    if (kind == LEASE_EXCLUSIVE) return take_exclusive_lease(p, t, stop, err);
    if (!t->table || t->stale) {
        TRY(take_exclusive_lease(p, t, stop, err));
        pthread_mutex_unlock(&p->lock);
        upw_status rc = pooled_open(t, err);
        pthread_mutex_lock(&p->lock);
        stop_holding(p, t);
        TRY(rc);
    }
    t->leases[kind]++;
    return UPW_OK;
}

static upw_status lease_as_it_is(pool *p, const char *name, lease_kind kind, upw_interrupt stop,
                                 pooled_table **out, upw_error *err) {
    pthread_mutex_lock(&p->lock);
    pooled_table *t = pin(p, name);
    upw_status rc = take_lease(p, t, kind, stop, err);
    if (rc == UPW_OK)
        *out = t;
    else
        unpin(p, t);
    pthread_mutex_unlock(&p->lock);
    return rc;
}

upw_status pool_lease(pool *p, const char *name, lease_kind kind, upw_interrupt stop,
                      pooled_table **out, upw_error *err) {
    TRY(lease_as_it_is(p, name, kind, stop, out, err));
    if (kind == LEASE_EXCLUSIVE || !must_reopen(*out)) return UPW_OK;
    pool_release(p, *out, kind, true);
    *out = NULL;
    return lease_as_it_is(p, name, kind, stop, out, err);
}

pooled_table **pool_share_open(pool *p) {
    pthread_mutex_lock(&p->lock);
    pooled_table **all = allocate(p->count + 1, sizeof *all), **next = all;
    for (pooled_table *t = p->first; t; t = t->next) {
        if (t->exclusive || !t->table || t->stale) continue;
        t->pins++;
        t->leases[LEASE_TO_READ]++;
        *next++ = t;
    }
    pthread_mutex_unlock(&p->lock);
    return all;
}

void pool_release(pool *p, pooled_table *t, lease_kind kind, bool stale) {
    pthread_mutex_lock(&p->lock);
    t->stale |= stale;
    if (kind == LEASE_EXCLUSIVE)
        stop_holding(p, t);
    else if (--t->leases[kind] == 0 && t->exclusive)
        pthread_cond_broadcast(&p->changed);
    unpin(p, t);
    close_surplus(p);
    pthread_mutex_unlock(&p->lock);
}

/* ---- The pool ---- */

pool *pool_new(const char *folder, const upw_open_options *opening, size_t most_open) {
    span path = span_of(folder);
    while (path.size > 1 && path.data[path.size - 1] == '/') path.size--;
    pool *p = allocate(1, sizeof *p);
    *p = (pool){span_copy(path), *opening, most_open, PTHREAD_MUTEX_INITIALIZER,
                PTHREAD_COND_INITIALIZER};
    return p;
}

upw_status pool_list(const pool *p, char **json, upw_error *err) {
    return upw_list_tables(p->folder, &p->opening, json, err);
}

upw_status pool_free(pool *p, upw_error *err) {
    size_t failures = 0;
    while (p->first) {
        p->first->pins = 1;
        failures += !close_handle(p->first);
        unpin(p, p->first);
    }
    free(p->folder);
    free(p);
    if (failures == 0) return UPW_OK;
    return FAIL(err, UPW_IO, "%s did not close cleanly", counted(failures, "table").text);
}
