#include "store/local.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Below this, reading beats mapping, and spares one of the process's limited mappings. */
enum { SMALLEST_MAPPING_BYTES = 32 << 10 };

upw_status local_fail(const local_store *s, const char *verb, const char *path, upw_error *err) {
    char room[128];
    upw_status code = errno == ENOENT ? UPW_NOT_FOUND : errno == ENOMEM ? UPW_NO_MEMORY : UPW_IO;
    const char *reason = strerror_r(errno, room, sizeof room);
    return FAIL(err, code, "cannot %s %s/%s: %s", verb, s->base.uri, path, reason);
}

static bool is_missing(void) {
    return errno == ENOENT || errno == ENOTDIR;
}

int local_root(local_store *s) {
    int known = atomic_load(&s->root);
    if (LIKELY(known >= 0)) return known;
    int opened = open(s->base.uri, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (opened < 0 || atomic_compare_exchange_strong(&s->root, &known, opened)) return opened;
    close(opened);
    return known;
}

int local_open(local_store *s, const char *path, int flags) {
    int root = local_root(s);
    if (root < 0) return -1;
    return (int)TEMP_FAILURE_RETRY(openat(root, *path ? path : ".", flags | O_CLOEXEC, 0666));
}

static upw_status open_object(local_store *s, const char *path, int *fd, size_t *size,
                              upw_error *err) {
    *fd = local_open(s, path, O_RDONLY | O_NONBLOCK); /* A stray FIFO must not hang us. */
    if (*fd < 0 && !is_missing()) return local_fail(s, "open", path, err);
    if (*fd < 0) return store_fail_missing(&s->base, path, err);
    struct stat info;
    upw_status rc = UPW_OK;
    if (fstat(*fd, &info) != 0)
        rc = local_fail(s, "examine", path, err);
    else if (!S_ISREG(info.st_mode))
        rc = FAIL(err, UPW_NOT_FOUND, "%s/%s is not a file", s->base.uri, path);
    else
        *size = (size_t)info.st_size;
    if (rc != UPW_OK) close(*fd);
    return rc;
}

static upw_status read_whole(local_store *s, const char *path, int fd, size_t size, buffer **out,
                             upw_error *err) {
    buffer *whole;
    TRY(buffer_new(size, &whole, err));
    for (size_t done = 0; done < whole->size;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, whole->data + done, size - done));
        if (got < 0) {
            upw_status rc = local_fail(s, "read", path, err);
            buffer_unref(whole);
            return rc;
        }
        done += (size_t)got;
        if (got == 0) whole->size = done;
    }
    *out = whole;
    return UPW_OK;
}

static upw_status local_get(store *base, const char *path, buffer **out, upw_error *err) {
    local_store *s = (local_store *)base;
    int fd;
    size_t size = 0;
    TRY(open_object(s, path, &fd, &size, err));
    upw_status rc = read_whole(s, path, fd, size, out, err);
    close(fd);
    return rc;
}

static void unmap(buffer *self) {
    mapping_free(((blob *)self)->mapping);
    mem_free(self);
}

static upw_status map_whole(local_store *s, const char *path, int fd, size_t size, blob **out,
                            upw_error *err) {
    blob *b;
    TRY(NEW(b, 1, err));
    void *address = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    upw_status rc = address == MAP_FAILED ? local_fail(s, "map", path, err)
                                          : mapping_register(s->base.mappings, address, size,
                                                             s->base.uri, path, &b->mapping, err);
    if (rc != UPW_OK) {
        mem_free(b);
        return rc;
    }
    mapping_choose_witness(b->mapping, size - sizeof(uint64_t));
    b->bytes = (buffer){.data = address, .size = size, .destroy = unmap};
    refs_init(&b->bytes.refs);
    *out = b;
    return UPW_OK;
}

static upw_status local_map(store *base, const char *path, blob **out, upw_error *err) {
    local_store *s = (local_store *)base;
    int fd;
    size_t size = 0;
    TRY(open_object(s, path, &fd, &size, err));
    buffer *whole = NULL;
    upw_status rc = size < SMALLEST_MAPPING_BYTES ? read_whole(s, path, fd, size, &whole, err)
                                                  : map_whole(s, path, fd, size, out, err);
    close(fd);
    if (whole) rc = blob_from_buffer(whole, out, err);
    buffer_unref(whole);
    return rc;
}

static upw_status local_exists(store *base, const char *path, bool *out, upw_error *err) {
    local_store *s = (local_store *)base;
    int root = local_root(s);
    struct stat info;
    bool found = root >= 0 && fstatat(root, path, &info, 0) == 0;
    *out = found && S_ISREG(info.st_mode);
    return found || is_missing() ? UPW_OK : local_fail(s, "examine", path, err);
}

/* A symbolic link never counts as a directory, so that removing a tree stays inside it. */
static upw_status list_entries(local_store *s, const char *directory, DIR *stream, unsigned flags,
                               store_listing *out, upw_error *err) {
    for (;;) {
        errno = 0;
        const struct dirent *d = readdir(stream);
        if (!d) return !errno || is_missing() ? UPW_OK : local_fail(s, "list", directory, err);
        if (strcmp(d->d_name, ".") == 0 || strcmp(d->d_name, "..") == 0) continue;
        store_entry entry = {.is_directory = d->d_type == DT_DIR};
        if ((flags & LIST_DETAILS) || d->d_type == DT_UNKNOWN) {
            struct stat info;
            if (fstatat(dirfd(stream), d->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0) {
                if (is_missing()) continue;
                return local_fail(s, "list", directory, err);
            }
            entry.is_directory = S_ISDIR(info.st_mode);
            entry.size = entry.is_directory ? 0 : (uint64_t)info.st_size;
            int64_t seconds = MIN(MAX(info.st_mtim.tv_sec, 0), INT64_MAX / NS_PER_SECOND - 1);
            entry.modified_ns = seconds * NS_PER_SECOND + info.st_mtim.tv_nsec;
        }
        TRY(store_listing_add(out, slice_of_text(d->d_name), entry, err));
    }
}

static upw_status local_list(store *base, const char *directory, unsigned flags, store_listing *out,
                             upw_error *err) {
    local_store *s = (local_store *)base;
    int fd = local_open(s, directory, O_RDONLY | O_DIRECTORY);
    if (fd < 0) return is_missing() ? UPW_OK : local_fail(s, "list", directory, err);
    DIR *stream = fdopendir(fd);
    if (!stream) {
        upw_status rc = local_fail(s, "list", directory, err);
        close(fd);
        return rc;
    }
    upw_status rc = list_entries(s, directory, stream, flags, out, err);
    closedir(stream);
    return rc;
}

static int remove_root(const local_store *s, int root) {
    struct stat held, named;
    if (fstat(root, &held) != 0 || lstat(s->base.uri, &named) != 0) return -1;
    return held.st_dev == named.st_dev && held.st_ino == named.st_ino ? rmdir(s->base.uri) : 0;
}

static int remove_entry(local_store *s, int root, const char *path) {
    if (unlinkat(root, path, 0) == 0) return 0;
    if (errno != EISDIR) return -1;
    if (unlinkat(root, path, AT_REMOVEDIR) != 0) return -1;
    local_forget_directory(s, path);
    return 0;
}

static upw_status local_remove(store *base, const char *path, upw_error *err) {
    local_store *s = (local_store *)base;
    int root = local_root(s);
    if (root >= 0 && (*path ? remove_entry(s, root, path) : remove_root(s, root)) == 0)
        return UPW_OK;
    if (is_missing() || errno == ENOTEMPTY || errno == EEXIST) return UPW_OK;
    return local_fail(s, "remove", path, err);
}

static void local_destroy(store *base) {
    local_store *s = (local_store *)base;
    local_unlist(s);
    local_drop_locks(s);
    mem_free(s->locks.at);
    local_forget_identity(s);
    mapping_free(s->board_mapping);
    if (s->root >= 0) close(s->root);
    mem_free(s->durable.at);
    mem_free(s);
}

/* Defines entered_NAME, which calls local_NAME with the store's descriptors open. */
#define ENTERED(name, parameters, arguments)                                                       \
    static upw_status entered_##name parameters {                                                  \
        upw_status rc = local_enter((local_store *)s, err);                                        \
        if (rc == UPW_OK) rc = local_##name arguments;                                             \
        local_leave((local_store *)s);                                                             \
        return rc;                                                                                 \
    }

// clang-format off
ENTERED(get, (store *s, const char *path, buffer **out, upw_error *err),
        (s, path, out, err))
ENTERED(map, (store *s, const char *path, blob **out, upw_error *err),
        (s, path, out, err))
ENTERED(exists, (store *s, const char *path, bool *out, upw_error *err),
        (s, path, out, err))
ENTERED(put, (store *s, const char *path, const slice *parts, size_t count, unsigned flags,
              upw_error *err),
        (s, path, parts, count, flags, err))
ENTERED(begin, (store *s, const char *path, upload **out, upw_error *err),
        (s, path, out, err))
ENTERED(copy, (store *s, const char *from, const char *to, unsigned flags, upw_error *err),
        (s, from, to, flags, err))
ENTERED(sync, (store *s, const char *const *paths, size_t count, upw_error *err),
        (s, paths, count, err))
ENTERED(list, (store *s, const char *directory, unsigned flags, store_listing *out, upw_error *err),
        (s, directory, flags, out, err))
ENTERED(remove, (store *s, const char *path, upw_error *err), (s, path, err))
ENTERED(lock, (store *s, uint64_t name, bool shared, bool *acquired, upw_error *err),
        (s, name, shared, acquired, err))
ENTERED(confirm, (store *s, upw_error *err), (s, err))
ENTERED(confirm_now, (store *s, const char *uri, upw_error *err), (s, uri, err))
// clang-format on

static const store_ops local_ops = {
    .get = entered_get,
    .map = entered_map,
    .exists = entered_exists,
    .put = entered_put,
    .prepared_puts = &local_prepared_puts,
    .open_board = local_open_board,
    .begin = entered_begin,
    .copy = entered_copy,
    .sync = entered_sync,
    .list = entered_list,
    .remove = entered_remove,
    .lock = entered_lock,
    .unlock = local_unlock,
    .destroy = local_destroy,
    .confirm = entered_confirm,
    .confirm_now = entered_confirm_now,
};

/* The path is made absolute now, in case the process changes directory before the root exists. */
static upw_status absolute_path(const char *directory, char path[PATH_MAX], upw_error *err) {
    size_t used = 0, size = strlen(directory);
    if (*directory != '/') {
        if (!getcwd(path, PATH_MAX))
            return FAIL(err, UPW_IO, "cannot find the current directory to resolve %s", directory);
        used = strlen(path);
        if (used > 1) path[used++] = '/';
    }
    while (size > 1 && directory[size - 1] == '/') size--;
    if (used + size >= PATH_MAX)
        return FAIL(err, UPW_INVALID, "the path \"%.80s...\" is too long", directory);
    memcpy(path + used, directory, size);
    path[used + size] = '\0';
    return UPW_OK;
}

upw_status local_store_open(const char *directory, unsigned flags, env *e, store **out,
                            upw_error *err) {
    char path[PATH_MAX];
    TRY(absolute_path(directory, path, err));
    local_store *s;
    TRY(NEW(s, 1, err));
    s->env = e;
    s->lock_file = -1;
    atomic_init(&s->root, -1);
    atomic_init(&s->versions, -1);
    atomic_init(&s->named_temporaries,
                (flags & LOCAL_NAMED_TEMPORARIES) || access("/proc/self/fd", X_OK) != 0);
    mutex_init(&s->board_lock);
    mutex_init(&s->durable_lock);
    mutex_init(&s->identity_lock);
    mutex_init(&s->parking_lock);
    upw_status rc = store_init(&s->base, &local_ops, path, err);
    if (rc == UPW_OK) rc = mapping_set_new(&s->base.mappings, err);
    if (rc == UPW_OK)
        *out = &s->base;
    else
        store_unref(&s->base);
    return rc;
}
