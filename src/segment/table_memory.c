#include "segment/table_memory.h"

#include "base/thread.h"

typedef struct shared_memory {
    struct shared_memory *next;
    uint64_t limit_bytes;
    unsigned users;
    memory_budget *budget;
    page_cache *cache;
} shared_memory;

static mutex list_lock = PTHREAD_MUTEX_INITIALIZER;
static shared_memory *list;

static void lock_list(void) {
    mutex_lock(&list_lock);
}

static void unlock_list(void) {
    mutex_unlock(&list_lock);
}

/* The parent's tables would count against the child's limit for ever, since it cannot close them.
 */
static void forget_list_in_child(void) {
    list = NULL;
    unlock_list();
}

static void watch_forks(void) {
    pthread_atfork(lock_list, unlock_list, forget_list_in_child);
}

static void shared_free(shared_memory *s) {
    page_cache_unref(s->cache);
    budget_unref(s->budget);
    mem_free(s);
}

static upw_status shared_new(uint64_t limit_bytes, shared_memory **out, upw_error *err) {
    shared_memory *s;
    TRY(NEW(s, 1, err));
    s->limit_bytes = limit_bytes;
    upw_status rc = budget_new((budget_options){limit_bytes}, &s->budget, err);
    if (rc == UPW_OK) rc = page_cache_within(s->budget, &s->cache, err);
    if (rc == UPW_OK)
        *out = s;
    else
        shared_free(s);
    return rc;
}

static shared_memory *find_shared(uint64_t limit_bytes) {
    shared_memory *s = list;
    while (s && s->limit_bytes != limit_bytes) s = s->next;
    return s;
}

/* A new one is made before the lock is taken, as making it takes the budget's own locks. */
static upw_status join_shared(uint64_t limit_bytes, shared_memory **out, upw_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    shared_memory *spare;
    TRY(shared_new(limit_bytes, &spare, err));
    lock_list();
    if (!(*out = find_shared(limit_bytes))) {
        spare->next = list;
        *out = list = spare;
    }
    (*out)->users++;
    unlock_list();
    if (*out != spare) shared_free(spare);
    return UPW_OK;
}

static void leave_shared(shared_memory *s) {
    lock_list();
    bool is_last = !--s->users;
    shared_memory **link = &list;
    while (*link && *link != s) link = &(*link)->next;
    if (is_last && *link) *link = s->next;
    unlock_list();
    if (is_last) shared_free(s);
}

upw_status table_memory_init(table_memory *m, const store *st, const upw_open_options *o,
                             upw_error *err) {
    *m = (table_memory){0};
    if (o->share_memory) TRY(join_shared(o->memory_bytes, &m->shared, err));
    budget_options options = {
        .limit_bytes = o->memory_bytes,
        .parent = m->shared ? m->shared->budget : NULL,
        /* The table's own disk is the likeliest to have room, and not to be memory itself. */
        .directory = st->uri[0] == '/' && !o->read_only ? st->uri : NULL,
        /* The files of such a table are themselves allocations. */
        .ignores_work = strncmp(st->uri, "memory://", strlen("memory://")) == 0,
    };
    TRY(budget_new(options, &m->budget, err));
    if (!m->shared) return page_cache_within(m->budget, &m->cache, err);
    m->cache = page_cache_ref(m->shared->cache);
    return UPW_OK;
}

void table_memory_free(table_memory *m) {
    /* A snapshot may keep the budget alive, but other tables cannot make it flush any more. */
    if (m->budget) budget_note(m->budget, BUDGET_MEMTABLES, 0);
    page_cache_unref(m->cache);
    budget_unref(m->budget);
    if (m->shared) leave_shared(m->shared);
    *m = (table_memory){0};
}
