/* Advisory locks: one byte each of the empty file _upwell/lock.
 *
 * They belong to the open file description, so openings in one process exclude each other and the
 * kernel releases them when the process dies. A forked child would share the description and keep
 * the locks alive after that; it therefore closes every lock file, which takes a process-wide list
 * of them.
 *
 * A parked store (local_parking.c) has no descriptor. A mapping of the file keeps the description
 * alive in its place, and with it the shared lock, which a new description can take up before the
 * mapping goes. A store that holds any other lock is in the middle of some work, and is not parked.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "store/local.h"

static const char lock_path[] = "_upwell/lock";

static mutex registry_lock = PTHREAD_MUTEX_INITIALIZER;
static local_store *lockers;

static void lock_mutex(void) {
    mutex_lock(&registry_lock);
}

void local_unlock_registry(void) {
    mutex_unlock(&registry_lock);
}

static void drop_locks_in_child(void) {
    for (local_store *s = lockers; s; s = s->next_locker) {
        if (s->lock_file >= 0) close(s->lock_file);
        s->lock_file = -1;
        s->parked_locks = NULL; /* The child has no copy of it. */
        s->locks.count = 0;
    }
    lockers = NULL;
    local_unlock_registry();
}

static void watch_forks(void) {
    pthread_atfork(lock_mutex, local_unlock_registry, drop_locks_in_child);
}

void local_lock_registry(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock_mutex();
}

static int set_lock(const local_store *s, short type, uint64_t name) {
    struct flock range = {.l_type = type,
                          .l_whence = SEEK_SET,
                          .l_start = (off_t)(name % INT64_MAX),
                          .l_len = name == STORE_WIDE_LOCK ? 0 : 1};
    return fcntl(s->lock_file, F_OFD_SETLK, &range);
}

static bool is_locker(const local_store *s) {
    return s->lock_file >= 0 || s->parked_locks;
}

static void close_lock_file(local_store *s) {
    if (!is_locker(s)) return;
    if (s->lock_file >= 0) {
        /* Closing is not enough while a child that was spawned has yet to exec. */
        fcntl(s->lock_file, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
        close(s->lock_file);
    }
    if (s->parked_locks) munmap(s->parked_locks, 1);
    s->lock_file = -1;
    s->parked_locks = NULL;
    s->locks.count = 0;
    local_store **link = &lockers;
    while (*link != s) link = &(*link)->next_locker;
    *link = s->next_locker;
}

bool local_holds_exclusive_locks(const local_store *s) {
    return s->locks.count > 1 ||
           (s->locks.count && (s->locks.at[0] != STORE_WIDE_LOCK || !s->shares_wide_lock));
}

bool local_park_locks(local_store *s) {
    if (!s->locks.count) close_lock_file(s);
    if (s->lock_file < 0) return true;
    void *mapped = mmap(NULL, 1, PROT_NONE, MAP_SHARED, s->lock_file, 0);
    if (mapped == MAP_FAILED) return false;
    madvise(mapped, 1, MADV_DONTFORK);
    s->parked_locks = mapped;
    close(s->lock_file);
    s->lock_file = -1;
    return true;
}

static upw_status open_lock_file(local_store *s, upw_error *err) {
    if (s->lock_file >= 0) return UPW_OK;
    if (local_make_parents(s, lock_path) == 0)
        s->lock_file = local_open(s, lock_path, O_RDWR | O_CREAT);
    if (s->lock_file < 0) return local_fail(s, "open", lock_path, err);
    if (!s->parked_locks) {
        s->next_locker = lockers;
        lockers = s;
    } else if (set_lock(s, F_RDLCK, STORE_WIDE_LOCK) == 0) {
        munmap(s->parked_locks, 1);
        s->parked_locks = NULL;
    } else {
        upw_status rc = local_fail(s, "lock", lock_path, err);
        close(s->lock_file);
        s->lock_file = -1;
        return rc;
    }
    return UPW_OK;
}

static void forget_lock(local_store *s, uint64_t name) {
    for (size_t i = s->locks.count; i-- > 0;) {
        if (s->locks.at[i] != name) continue;
        s->locks.at[i] = s->locks.at[--s->locks.count];
        return;
    }
}

static upw_status try_lock(local_store *s, uint64_t name, bool shared, bool *acquired,
                           upw_error *err) {
    TRY(VEC_RESERVE(s->locks, 1, err));
    TRY(open_lock_file(s, err));
    if (set_lock(s, shared ? F_RDLCK : F_WRLCK, name) == 0) {
        if (name == STORE_WIDE_LOCK) s->shares_wide_lock = shared;
        forget_lock(s, name);
        s->locks.at[s->locks.count++] = name;
        *acquired = true;
        return UPW_OK;
    }
    *acquired =
        errno == ENOSYS || errno == EOPNOTSUPP || errno == EINVAL; /* There are no locks here. */
    return *acquired || errno == EAGAIN || errno == EACCES ? UPW_OK
                                                           : local_fail(s, "lock", lock_path, err);
}

upw_status local_lock(store *base, uint64_t name, bool shared, bool *acquired, upw_error *err) {
    local_lock_registry();
    upw_status rc = try_lock((local_store *)base, name, shared, acquired, err);
    local_unlock_registry();
    return rc;
}

void local_unlock(store *base, uint64_t name) {
    local_store *s = (local_store *)base;
    local_lock_registry();
    forget_lock(s, name);
    if (s->lock_file >= 0)
        set_lock(s, F_UNLCK, name);
    else if (!s->locks.count)
        close_lock_file(s);
    local_unlock_registry();
}

void local_drop_locks(local_store *s) {
    local_lock_registry();
    close_lock_file(s);
    local_unlock_registry();
}
