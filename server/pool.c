#include "pool.h"

#include <pthread.h>
#include <unistd.h>

#include "terminal.h"

enum { MOST_NAME_BYTES = 249 }; /* With ".lance", the longest name of a file. */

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
    if (size > MOST_NAME_BYTES)
        return FAIL(err, UPW_LIMIT, "a table's name has at most %d bytes", MOST_NAME_BYTES);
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
    close_handle(t);
}

/* ---- Under the lock ---- */

static pooled_table *pin(pool *p, const char *name) {
    pooled_table *t = p->first;
    while (t && strcmp(t->name, name) != 0) t = t->next;
    if (!t) {
        buffer uri = {0};
        buffer_printf(&uri, "%s/%s.lance", p->folder, name);
        t = allocate(1, sizeof *t);
        *t = (pooled_table){span_copy(span_of(name)), buffer_text(&uri), p->opening,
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

static void wait_for_holder(pool *p, const pooled_table *t) {
    while (t->held) pthread_cond_wait(&p->changed, &p->lock);
}

/* Returns without the lock. */
static void become_holder(pool *p, pooled_table *t) {
    t->held = true;
    while (t->users) pthread_cond_wait(&p->changed, &p->lock);
    bool stale = t->stale;
    t->stale = false;
    pthread_mutex_unlock(&p->lock);
    if (stale) pooled_close(t);
}

static void stop_holding(pool *p, pooled_table *t) {
    t->held = false;
    pthread_cond_broadcast(&p->changed);
}

static pooled_table *least_recently_used(const pool *p) {
    pooled_table *oldest = NULL;
    size_t open = 0;
    for (pooled_table *t = p->first; t; t = t->next) {
        open += !t->held && t->table;
        if (!t->pins && (!oldest || t->last_use < oldest->last_use)) oldest = t;
    }
    return open > p->most_open ? oldest : NULL;
}

static void close_surplus(pool *p) {
    for (pooled_table *t; p->count > p->most_open && (t = least_recently_used(p));) {
        t->pins++;
        t->stale = true;
        become_holder(p, t);
        pthread_mutex_lock(&p->lock);
        stop_holding(p, t);
        unpin(p, t);
    }
}

/* ---- Leases ---- */

/* A handle would go on answering from memory after another process has dropped its table. */
static bool was_removed(const pooled_table *t) {
    return !strstr(t->uri, "://") && access(t->uri, F_OK) != 0;
}

upw_status pool_share(pool *p, const char *name, pooled_table **out, upw_error *err) {
    upw_status rc = UPW_OK;
    pthread_mutex_lock(&p->lock);
    pooled_table *t = pin(p, name);
    pthread_mutex_unlock(&p->lock);
    bool removed = was_removed(t);
    pthread_mutex_lock(&p->lock);
    wait_for_holder(p, t);
    t->stale |= removed;
    if (!t->table || t->stale) {
        become_holder(p, t);
        rc = pooled_open(t, err);
        pthread_mutex_lock(&p->lock);
        stop_holding(p, t);
    }
    if (rc == UPW_OK) {
        t->users++;
        *out = t;
    } else {
        unpin(p, t);
    }
    pthread_mutex_unlock(&p->lock);
    return rc;
}

pooled_table *pool_hold(pool *p, const char *name) {
    pthread_mutex_lock(&p->lock);
    pooled_table *t = pin(p, name);
    wait_for_holder(p, t);
    become_holder(p, t);
    if (was_removed(t)) pooled_close(t);
    return t;
}

pooled_table **pool_share_open(pool *p) {
    pthread_mutex_lock(&p->lock);
    pooled_table **all = allocate(p->count + 1, sizeof *all), **next = all;
    for (pooled_table *t = p->first; t; t = t->next) {
        if (t->held || !t->table || t->stale) continue;
        t->pins++;
        t->users++;
        *next++ = t;
    }
    pthread_mutex_unlock(&p->lock);
    return all;
}

void pool_release(pool *p, pooled_table *t, bool stale) {
    pthread_mutex_lock(&p->lock);
    t->stale |= stale;
    if (t->users == 0)
        stop_holding(p, t);
    else if (--t->users == 0 && t->held)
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
