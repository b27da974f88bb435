/* Keeping few descriptors open, however many tables are.
 *
 * An opening holds up to three: its directory, _versions and the lock file. Once too many openings
 * do, one that has not been used lately is *parked*. It notes which directories it had, and closes
 * them. Its next call opens them by path again, and fails as any opening would if another table is
 * there by now. */
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "store/kinds.h"
#include "store/local.h"

enum { DESCRIPTORS_EACH = 3, SHARE_OF_LIMIT = 4, MAX_UNPARKED = 64 };

/* The unparked stores, oldest first. Guarded by the registry's lock. */
static local_store *listed, **listed_end = &listed;
static size_t listed_count;

/* File systems that keep no time of birth, such as NFS, have a generation in a file's handle. */
static bool hash_handle(int directory, uint64_t *out) {
    _Alignas(struct file_handle) char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
    struct file_handle *handle = (struct file_handle *)room;
    handle->handle_bytes = MAX_HANDLE_SZ;
    if (name_to_handle_at(directory, "", handle, &(int){0}, AT_EMPTY_PATH) != 0) return false;
    *out = hash_bytes(handle->f_handle, handle->handle_bytes, 0);
    return true;
}

/* A new directory often gets the inode of one that was just removed, so that is not enough. */
static bool identify(int directory, directory_id *out) {
    struct statx info;
    if (statx(directory, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &info) != 0) return false;
    *out = (directory_id){(uint64_t)info.stx_dev_major << 32 | info.stx_dev_minor, info.stx_ino,
                          (uint64_t)info.stx_btime.tv_sec * NS_PER_SECOND + info.stx_btime.tv_nsec};
    return info.stx_mask & STATX_BTIME || hash_handle(directory, &out->birth);
}

/* ---- Parking ---- */

typedef enum { PARKED, IN_USE, UNPARKABLE } parking_outcome;

static parking_outcome close_descriptors(local_store *s) {
    s->had_versions = s->versions >= 0;
    if (!identify(s->root, &s->root_id) ||
        (s->had_versions && !identify(s->versions, &s->versions_id)) || !local_park_locks(s))
        return UNPARKABLE;
    close(atomic_exchange(&s->root, -1));
    if (s->had_versions) close(atomic_exchange(&s->versions, -1));
    return PARKED;
}

/* This sets `parked` and then reads `users`, and local_enter does the reverse, so one sees the
 * other. */
static parking_outcome park(local_store *s) {
    if (atomic_exchange(&s->was_used, false) || local_holds_exclusive_locks(s) ||
        !mutex_try(&s->parking_lock))
        return IN_USE;
    s->parked = true;
    parking_outcome outcome = s->users ? IN_USE : close_descriptors(s);
    s->parked = outcome == PARKED;
    s->is_listed = outcome != PARKED; /* One that cannot be parked is never listed again. */
    mutex_unlock(&s->parking_lock);
    return outcome;
}

static void append(local_store *s) {
    s->next_listed = NULL;
    *listed_end = s;
    listed_end = &s->next_listed;
    listed_count++;
}

static local_store *take_out(local_store **link) {
    local_store *s = *link;
    if (!(*link = s->next_listed)) listed_end = link;
    listed_count--;
    return s;
}

static size_t max_unparked(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return MAX_UNPARKED;
    return MIN(limit.rlim_cur / SHARE_OF_LIMIT / DESCRIPTORS_EACH, MAX_UNPARKED);
}

static void list_and_make_room(local_store *s) {
    size_t most = max_unparked();
    local_lock_registry();
    append(s);
    for (size_t turns = 2 * listed_count; listed_count > most && turns; turns--) {
        local_store *oldest = take_out(&listed);
        if (park(oldest) == IN_USE) append(oldest);
    }
    local_unlock_registry();
}

void local_unlist(local_store *s) {
    local_lock_registry();
    local_store **link = &listed;
    while (*link && *link != s) link = &(*link)->next_listed;
    if (*link) take_out(link);
    local_unlock_registry();
}

/* ---- Using a store ---- */

/* -1 on failure, with ENOENT if another directory is there. */
static int reopen(int from, const char *path, const directory_id *wanted) {
    int opened = openat(from, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    directory_id found;
    if (opened < 0 || (identify(opened, &found) && memcmp(&found, wanted, sizeof found) == 0))
        return opened;
    close(opened);
    errno = ENOENT;
    return -1;
}

static upw_status unpark(local_store *s, upw_error *err) {
    if (s->gone) return store_fail_gone(&s->base, err);
    int root = reopen(AT_FDCWD, s->base.uri, &s->root_id);
    int versions = root >= 0 && s->had_versions ? reopen(root, "_versions", &s->versions_id) : -1;
    if (root >= 0 && (versions >= 0 || !s->had_versions)) {
        s->root = root;
        s->versions = versions;
        s->parked = false;
        return UPW_OK;
    }
    s->gone = errno == ENOENT || errno == ENOTDIR;
    upw_status rc = s->gone ? store_fail_gone(&s->base, err) : local_fail(s, "open", "", err);
    if (root >= 0) close(root);
    if (s->gone) local_drop_locks(s);
    return rc;
}

upw_status local_enter(local_store *s, upw_error *err) {
    s->users++;
    if (LIKELY(!s->parked)) return UPW_OK;
    mutex_lock(&s->parking_lock);
    upw_status rc = s->parked ? unpark(s, err) : UPW_OK;
    mutex_unlock(&s->parking_lock);
    return rc;
}

void local_leave(local_store *s) {
    if (!atomic_load_explicit(&s->was_used, memory_order_relaxed)) s->was_used = true;
    if (UNLIKELY(!s->is_listed) && s->root >= 0 && !atomic_exchange(&s->is_listed, true))
        list_and_make_room(s);
    s->users--;
}
