/* Advisory locks: one byte each of the empty file _upwell/lock.
 *
 * They belong to the open file description, so openings in one process exclude each other and the
 * kernel releases them when the process dies. A forked child would share the description and keep
 * the locks alive after that; it therefore closes every lock file, which takes a process-wide list
 * of them. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "store/local.h"

static const char lock_path[] = "_upwell/lock";

static mutex lockers_lock = PTHREAD_MUTEX_INITIALIZER;
static local_store *lockers;

static void lock_lockers(void) {
    mutex_lock(&lockers_lock);
}

static void unlock_lockers(void) {
    mutex_unlock(&lockers_lock);
}

static void drop_locks_in_child(void) {
    for (local_store *s = lockers; s; s = s->next_locker) {
        close(s->lock_file);
        s->lock_file = -1;
    }
    lockers = NULL;
    unlock_lockers();
}

static void watch_forks(void) {
    pthread_atfork(lock_lockers, unlock_lockers, drop_locks_in_child);
}

static void enter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock_lockers();
}

/* A size of 0 means every byte from there on. */
static int set_lock(const local_store *s, short type, uint64_t name, off_t size) {
    struct flock range = {
        .l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)(name % INT64_MAX), .l_len = size};
    return fcntl(s->lock_file, F_OFD_SETLK, &range);
}

static upw_status open_lock_file(local_store *s, upw_error *err) {
    if (s->lock_file >= 0) return UPW_OK;
    if (local_make_parents(s, lock_path) == 0)
        s->lock_file = local_open(s, lock_path, O_RDWR | O_CREAT);
    if (s->lock_file < 0) return local_fail(s, "open", lock_path, err);
    s->next_locker = lockers;
    lockers = s;
    return UPW_OK;
}

upw_status local_lock(store *base, uint64_t name, bool *acquired, upw_error *err) {
    local_store *s = (local_store *)base;
    enter();
    upw_status rc = open_lock_file(s, err);
    if (rc == UPW_OK) {
        *acquired = set_lock(s, F_WRLCK, name, 1) == 0 || errno == ENOSYS || errno == EOPNOTSUPP ||
                    errno == EINVAL;
        if (!*acquired && errno != EAGAIN && errno != EACCES)
            rc = local_fail(s, "lock", lock_path, err);
    }
    unlock_lockers();
    return rc;
}

void local_unlock(store *base, uint64_t name) {
    local_store *s = (local_store *)base;
    enter();
    if (s->lock_file >= 0) set_lock(s, F_UNLCK, name, 1);
    unlock_lockers();
}

void local_drop_locks(local_store *s) {
    enter();
    if (s->lock_file >= 0) {
        /* Closing is not enough while a child that was spawned has yet to exec. */
        set_lock(s, F_UNLCK, 0, 0);
        close(s->lock_file);
        s->lock_file = -1;
        local_store **link = &lockers;
        while (*link != s) link = &(*link)->next_locker;
        *link = s->next_locker;
    }
    unlock_lockers();
}
