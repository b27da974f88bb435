/* Publishing files on a local disk.
 *
 * A file is written without a name (O_TMPFILE), so a crash leaves no litter, and is then linked
 * into place, which fails if the name is taken. Where that is not available it is written as
 * ".tmpHEX" beside its destination. With PUT_SYNC the order is:
 *
 *   1. sync the bytes, so that the name never survives without them;
 *   2. sync the entries of the directories above, once per opening, whoever made them;
 *   3. confirm that the table is still at its path (local_identity.c), and link;
 *   4. sync the file's link count, which a file system without a journal does not write with the
 *      directory, and whose loss would have its checker discard the file;
 *   5. sync the directory.
 *
 * Only a failure after the link leaves the outcome unknown. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/interrupt.h"
#include "base/pages.h"
#include "store/local.h"

enum {
    WRITEBACK_BYTES = 4 << 20,
    EARLY_WRITEBACK_BYTES = 32 << 10,
    LARGE_FILE_BYTES = 48 << 20,
    PARTS_PER_WRITE = 256,
    UNINTERRUPTED_BYTES = 8 << 20,
    MAX_DURABLE_DIRECTORIES = 1 << 16,
    /* A clean-up elsewhere may remove a directory between its making and its use. */
    CREATE_ATTEMPTS = 4,
};

typedef struct path_text {
    char text[STORE_PATH_BYTES + 32];
} path_text;

static size_t directory_size(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) : 0;
}

static void copy_prefix(const char *path, size_t size, path_text *out) {
    memcpy(out->text, path, size);
    out->text[size] = '\0';
}

static void close_keeping_errno(int fd) {
    int cause = errno;
    close(fd);
    errno = cause;
}

/* ---- Directories ---- */

/* The caller holds durable_lock. */
static bool find_durable(const local_store *s, uint64_t hash, size_t *position) {
    size_t low = 0, high = s->durable.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (s->durable.at[middle] < hash)
            low = middle + 1;
        else
            high = middle;
    }
    *position = low;
    return low < s->durable.count && s->durable.at[low] == hash;
}

static bool is_durable(local_store *s, uint64_t hash) {
    size_t position;
    mutex_lock(&s->durable_lock);
    bool found = find_durable(s, hash, &position);
    mutex_unlock(&s->durable_lock);
    return found;
}

/* Forgetting, here or for want of memory, only costs another sync. */
static void note_durable(local_store *s, uint64_t hash) {
    size_t position;
    mutex_lock(&s->durable_lock);
    if (s->durable.count == MAX_DURABLE_DIRECTORIES) s->durable.count = 0;
    if (!find_durable(s, hash, &position) && VEC_RESERVE(s->durable, 1, NULL) == UPW_OK) {
        uint64_t *slot = s->durable.at + position;
        memmove(slot + 1, slot, (s->durable.count++ - position) * sizeof *slot);
        *slot = hash;
    }
    mutex_unlock(&s->durable_lock);
}

void local_forget_directory(local_store *s, const char *directory) {
    size_t position;
    mutex_lock(&s->durable_lock);
    if (find_durable(s, hash_bytes(directory, strlen(directory), 0), &position)) {
        uint64_t *slot = s->durable.at + position;
        memmove(slot, slot + 1, (--s->durable.count - position) * sizeof *slot);
    }
    mutex_unlock(&s->durable_lock);
}

/* Some file systems have nothing to sync for a directory, and say EINVAL. */
static int sync_and_close_directory(int fd) {
    int result = fsync(fd) == 0 || errno == EINVAL || errno == EROFS ? 0 : -1;
    close_keeping_errno(fd);
    return result;
}

static int sync_directory_of(local_store *s, const char *path) {
    path_text directory;
    copy_prefix(path, directory_size(path), &directory);
    int fd = local_open(s, directory.text, O_RDONLY | O_DIRECTORY);
    return fd < 0 ? -1 : sync_and_close_directory(fd);
}

/* Syncs the directories that lead to the root, as far up as its file system and our rights go. */
static int sync_above_root(local_store *s) {
    struct stat below, info;
    if (fstat(local_root(s), &below) != 0) return -1;
    path_text up = {".."};
    for (size_t size = 2; size < STORE_PATH_BYTES; size += 3, below = info) {
        int fd = local_open(s, up.text, O_RDONLY | O_DIRECTORY);
        if (fd < 0) return errno == EACCES || errno == EPERM ? 0 : -1;
        if (fstat(fd, &info) != 0 || info.st_dev != below.st_dev || info.st_ino == below.st_ino) {
            close(fd);
            break;
        }
        if (sync_and_close_directory(fd) != 0) return -1;
        memcpy(up.text + size, "/..", 4);
    }
    return 0;
}

/* A directory is noted only after all those above it, so one look-up usually settles it. */
static int sync_ancestors(local_store *s, const char *path) {
    size_t size = directory_size(path);
    uint64_t hash = hash_bytes(path, size, 0);
    if (is_durable(s, hash)) return 0;
    path_text directory;
    copy_prefix(path, size, &directory);
    if (size == 0
            ? sync_above_root(s) != 0
            : sync_ancestors(s, directory.text) != 0 || sync_directory_of(s, directory.text) != 0)
        return -1;
    note_durable(s, hash);
    return 0;
}

static int make_root(const local_store *s) {
    char path[PATH_MAX];
    size_t size = strlen(s->base.uri);
    memcpy(path, s->base.uri, size + 1);
    for (size_t end = 1; end <= size; end++) {
        if (end < size && path[end] != '/') continue;
        path[end] = '\0';
        if (access(path, F_OK) != 0 && mkdir(path, 0777) != 0 && errno != EEXIST) return -1;
        path[end] = '/';
    }
    return 0;
}

static int make_directories(local_store *s, int root, const char *path) {
    path_text directory;
    copy_prefix(path, directory_size(path), &directory);
    if (!*directory.text) return 0;
    local_forget_directory(s, directory.text);
    if (mkdirat(root, directory.text, 0777) == 0 || errno == EEXIST) return 0;
    if (errno != ENOENT || make_directories(s, root, directory.text) != 0) return -1;
    return mkdirat(root, directory.text, 0777) == 0 || errno == EEXIST ? 0 : -1;
}

int local_make_parents(local_store *s, const char *path) {
    int root = local_root(s);
    if (root < 0 && errno == ENOENT && make_root(s) == 0) root = local_root(s);
    return root < 0 ? -1 : make_directories(s, root, path);
}

/* After a failure at `path`: whether it was for want of a directory, and is worth another try. */
static bool retry_with_parents(local_store *s, const char *path, int *attempts) {
    return errno == ENOENT && ++*attempts < CREATE_ATTEMPTS &&
           (local_make_parents(s, path) == 0 || errno == ENOENT);
}

/* ---- Files ---- */

typedef struct new_file {
    local_store *store;
    const char *path;
    int fd;
    uint64_t written, sent_to_disk;
    path_text temporary; /* Empty while the file has no name. */
} new_file;

static void choose_temporary(const new_file *d, path_text *out) {
    env *e = d->store->env;
    int size = (int)directory_size(d->path);
    snprintf(out->text, sizeof out->text, "%.*s.tmp%016" PRIx64, size ? size + 1 : 0, d->path,
             e->random(e));
}

static int create_file(new_file *d) {
    local_store *s = d->store;
    path_text name;
    if (!atomic_load_explicit(&s->named_temporaries, memory_order_relaxed)) {
        copy_prefix(d->path, directory_size(d->path), &name);
        int fd = local_open(s, name.text, O_WRONLY | O_TMPFILE);
        if (fd >= 0 ||
            (errno != EOPNOTSUPP && errno != EISDIR && errno != EINVAL && errno != EPERM))
            return fd;
        /* EPERM is how some file systems say that the directory has been removed. */
        if (errno != EPERM) atomic_store(&s->named_temporaries, true);
    }
    choose_temporary(d, &name);
    int fd = local_open(s, name.text, O_WRONLY | O_CREAT | O_EXCL);
    if (fd >= 0) d->temporary = name;
    return fd;
}

static upw_status new_file_start(new_file *d, local_store *s, const char *path, upw_error *err) {
    d->store = s;
    d->path = path;
    d->written = d->sent_to_disk = 0;
    d->temporary.text[0] = '\0';
    int attempts = 0;
    do d->fd = create_file(d);
    while (d->fd < 0 && retry_with_parents(s, path, &attempts));
    return d->fd < 0 ? local_fail(s, "create", path, err) : UPW_OK;
}

static void new_file_end(new_file *d) {
    if (*d->temporary.text) unlinkat(local_root(d->store), d->temporary.text, 0);
    close(d->fd);
}

static upw_status new_file_write(new_file *d, const slice *parts, size_t count, upw_error *err) {
    size_t done = 0; /* Bytes written of parts[0]. */
    for (;;) {
        for (; count && done >= parts->size; count--) done -= parts++->size;
        if (!count) return UPW_OK;
        struct iovec vector[PARTS_PER_WRITE];
        size_t used = MIN(count, PARTS_PER_WRITE);
        vector[0] = (struct iovec){(void *)(parts->data + done), parts->size - done};
        for (size_t i = 1; i < used; i++)
            vector[i] = (struct iovec){(void *)parts[i].data, parts[i].size};
        ssize_t wrote = TEMP_FAILURE_RETRY(writev(d->fd, vector, (int)used));
        if (wrote == 0) errno = ENOSPC;
        if (wrote <= 0) return local_fail(d->store, "write", d->path, err);
        done += (size_t)wrote;
        d->written += (uint64_t)wrote;
    }
}

/* A sidecar may have hundreds of megabytes. The file has no name yet, so it can be given up. */
static upw_status new_file_write_interruptibly(new_file *d, const slice *parts, size_t count,
                                               upw_error *err) {
    size_t first = 0; /* The parts from here on are yet to be written. */
    for (size_t i = 0; i < count; i++) {
        if (LIKELY(parts[i].size <= UNINTERRUPTED_BYTES)) continue;
        TRY(new_file_write(d, parts + first, i - first, err));
        for (size_t at = 0; at < parts[i].size; at += UNINTERRUPTED_BYTES) {
            slice step = slice_of(parts[i].data + at, MIN(UNINTERRUPTED_BYTES, parts[i].size - at));
            TRY(interrupt_check(err));
            TRY(new_file_write(d, &step, 1, err));
        }
        first = i + 1;
    }
    return new_file_write(d, first ? parts + first : parts, count - first, err);
}

/* Linking a bare descriptor saves a walk through /proc, but older kernels keep it for root. */
static int link_descriptor(const new_file *d, int root, const char *name) {
    local_store *s = d->store;
    if (!atomic_load_explicit(&s->link_through_proc, memory_order_relaxed)) {
        if (linkat(d->fd, "", root, name, AT_EMPTY_PATH) == 0) return 0;
        if (errno == EEXIST) return -1;
    }
    char source[48];
    snprintf(source, sizeof source, "/proc/self/fd/%d", d->fd);
    if (linkat(AT_FDCWD, source, root, name, AT_SYMLINK_FOLLOW) != 0) return -1;
    atomic_store_explicit(&s->link_through_proc, true, memory_order_relaxed);
    return 0;
}

static int give_name(new_file *d, bool replace) {
    int root = local_root(d->store);
    if (!*d->temporary.text) {
        if (link_descriptor(d, root, d->path) == 0) return 0;
        if (errno != EEXIST || !replace) return -1;
        path_text name;
        choose_temporary(d, &name);
        if (link_descriptor(d, root, name.text) != 0) return -1;
        d->temporary = name;
    }
    const char *from = d->temporary.text;
    if (replace ? renameat(root, from, root, d->path) == 0
                : renameat2(root, from, root, d->path, RENAME_NOREPLACE) == 0) {
        d->temporary.text[0] = '\0';
        return 0;
    }
    if (replace || (errno != EINVAL && errno != ENOSYS)) return -1;
    return linkat(root, from, root, d->path, 0);
}

/* Reports errno for a file whose name became visible. */
static upw_status fail_published(local_store *s, const char *path, upw_error *err) {
    upw_status cause = local_fail(s, "sync the name of", path, err);
    if (cause == UPW_NOT_FOUND) return cause; /* Its directory has been removed, with it. */
    if (err) err->code = UPW_OUTCOME_UNKNOWN;
    return UPW_OUTCOME_UNKNOWN;
}

static upw_status new_file_sync_bytes(new_file *d, upw_error *err) {
    return fdatasync(d->fd) == 0 ? UPW_OK : local_fail(d->store, "sync", d->path, err);
}

static upw_status new_file_link(new_file *d, unsigned flags, upw_error *err) {
    local_store *s = d->store;
    TRY(local_confirm(&s->base, err));
    local_follow_board(s, true);
    int attempts = 0;
    while ((flags & PUT_SYNC && sync_ancestors(s, d->path) != 0) ||
           give_name(d, !(flags & PUT_IF_ABSENT)) != 0) {
        if (errno == EEXIST) return store_fail_exists(&s->base, d->path, err);
        if (!retry_with_parents(s, d->path, &attempts))
            return local_fail(s, "publish", d->path, err);
    }
    return UPW_OK;
}

static upw_status new_file_sync_name(new_file *d, upw_error *err) {
    if (fsync(d->fd) == 0 && sync_directory_of(d->store, d->path) == 0) return UPW_OK;
    return fail_published(d->store, d->path, err);
}

static upw_status new_file_publish(new_file *d, unsigned flags, upw_error *err) {
    if (flags & (PUT_SYNC | PUT_SYNC_BYTES)) TRY(new_file_sync_bytes(d, err));
    TRY(new_file_link(d, flags, err));
    return flags & PUT_SYNC ? new_file_sync_name(d, err) : UPW_OK;
}

upw_status local_put(store *s, const char *path, const slice *parts, size_t count, unsigned flags,
                     upw_error *err) {
    new_file d;
    TRY(new_file_start(&d, (local_store *)s, path, err));
    upw_status rc = (flags & PUT_IF_ABSENT ? new_file_write
                                           : new_file_write_interruptibly)(&d, parts, count, err);
    if (rc == UPW_OK) rc = new_file_publish(&d, flags, err);
    new_file_end(&d);
    return rc;
}

/* ---- Prepared puts. The store stays entered until one ends. ---- */

static upw_status begin_prepared(prepared_put *p, upw_error *err) {
    local_store *s = (local_store *)p->store;
    new_file *d = NULL;
    upw_status rc = local_enter(s, err);
    if (rc == UPW_OK) rc = ALLOC(d, 1, err);
    if (rc == UPW_OK) rc = new_file_start(d, s, p->path, err);
    if (rc != UPW_OK) {
        mem_free(d);
        local_leave(s);
        return rc;
    }
    p->file = d;
    TRY(new_file_write(d, p->parts, p->count, err));
    if (p->sync && d->written >= EARLY_WRITEBACK_BYTES)
        sync_file_range(d->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    return UPW_OK;
}

static upw_status sync_prepared_bytes(prepared_put *p, upw_error *err) {
    return new_file_sync_bytes(p->file, err);
}

static upw_status publish_prepared(prepared_put *p, upw_error *err) {
    return new_file_link(p->file, PUT_IF_ABSENT | (p->sync ? PUT_SYNC : 0), err);
}

static upw_status sync_prepared_name(prepared_put *p, upw_error *err) {
    return new_file_sync_name(p->file, err);
}

static void end_prepared(prepared_put *p) {
    new_file_end(p->file);
    mem_free(p->file);
    local_leave((local_store *)p->store);
}

const prepared_put_ops local_prepared_puts = {begin_prepared, sync_prepared_bytes, publish_prepared,
                                              sync_prepared_name, end_prepared};

/* ---- Uploads ---- */

typedef struct local_upload {
    upload base;
    new_file file;
    path_text path;
    bytes staged; /* The start of the file's next huge page. */
} local_upload;

/* The kernel caches what is written in whole huge pages as such, and later maps it so. Lookups and
 * graph walks then miss the TLB far less. It costs a copy, so only large files, which
 * merges make and which live long, are written that way. */
static upw_status write_in_huge_pages(local_upload *u, slice data, upw_error *err) {
    new_file *d = &u->file;
    while (data.size) {
        size_t room = HUGE_PAGE_BYTES - (d->written + u->staged.size) % HUGE_PAGE_BYTES;
        slice parts[] = {bytes_slice(&u->staged), slice_of(data.data, MIN(data.size, room))};
        if (d->written >= LARGE_FILE_BYTES && data.size < room) {
            TRY(bytes_reserve(&u->staged, room, err));
            return bytes_append(&u->staged, data.data, data.size, err);
        }
        TRY(new_file_write(d, parts, COUNT_OF(parts), err));
        u->staged.size = 0;
        data = slice_of(data.data + parts[1].size, data.size - parts[1].size);
    }
    return UPW_OK;
}

/* The disk works while the caller encodes, so the final sync has little left to do and stalls no
 * WAL commit behind it. That sync reports any failure. */
static upw_status upload_write(upload *self, const slice *parts, size_t count, upw_error *err) {
    new_file *d = &((local_upload *)self)->file;
    for (size_t i = 0; i < count; i++)
        TRY(write_in_huge_pages((local_upload *)self, parts[i], err));
    uint64_t end = d->written / WRITEBACK_BYTES * WRITEBACK_BYTES;
    if (end > d->sent_to_disk) {
        sync_file_range(d->fd, (off_t)d->sent_to_disk, (off_t)(end - d->sent_to_disk),
                        SYNC_FILE_RANGE_WRITE);
        d->sent_to_disk = end;
    }
    return UPW_OK;
}

static void upload_abort(upload *self) {
    new_file *d = &((local_upload *)self)->file;
    new_file_end(d);
    local_leave(d->store);
    store_unref(&d->store->base);
    bytes_free(&((local_upload *)self)->staged);
    mem_free(self);
}

static upw_status upload_complete(upload *self, unsigned flags, upw_error *err) {
    local_upload *u = (local_upload *)self;
    slice rest = bytes_slice(&u->staged);
    upw_status rc = new_file_write(&u->file, &rest, 1, err);
    if (rc == UPW_OK) rc = new_file_publish(&u->file, flags, err);
    upload_abort(self);
    return rc;
}

upw_status local_begin(store *s, const char *path, upload **out, upw_error *err) {
    local_upload *u;
    TRY(NEW(u, 1, err));
    u->base = (upload){upload_write, upload_complete, upload_abort};
    copy_prefix(path, strlen(path), &u->path);
    upw_status rc = new_file_start(&u->file, (local_store *)s, u->path.text, err);
    if (rc != UPW_OK) {
        mem_free(u);
        return rc;
    }
    store_ref(s);
    ((local_store *)s)->users++; /* It stays entered until the upload ends. */
    *out = &u->base;
    return UPW_OK;
}

static int sync_file(local_store *s, const char *path) {
    int fd = local_open(s, path, O_RDONLY | O_NONBLOCK);
    if (fd < 0) return -1;
    int result = fsync(fd);
    close_keeping_errno(fd);
    return result;
}

upw_status local_copy(store *base, const char *from, const char *to, unsigned flags,
                      upw_error *err) {
    local_store *s = (local_store *)base;
    bool sync = flags & PUT_SYNC, found;
    TRY(local_confirm(base, err));
    TRY(store_exists(base, from, &found, err));
    if (!found) return store_fail_missing(base, from, err);
    if (sync && sync_file(s, from) != 0) return local_fail(s, "sync", from, err);
    int root = local_root(s), attempts = 0;
    /* A clean-up that goes by age must never see the new name with the old time. */
    if (utimensat(root, from, NULL, 0) != 0) return store_copy_by_put(base, from, to, flags, err);
    while ((sync && sync_ancestors(s, to) != 0) || linkat(root, from, root, to, 0) != 0) {
        if (errno == EEXIST) return store_fail_exists(base, to, err);
        if (errno == EXDEV || errno == EPERM || errno == EMLINK || errno == EOPNOTSUPP)
            return store_copy_by_put(base, from, to, flags, err);
        if (!retry_with_parents(s, to, &attempts)) return local_fail(s, "link", to, err);
    }
    if (sync && (sync_file(s, to) != 0 || sync_directory_of(s, to) != 0))
        return fail_published(s, to, err);
    return UPW_OK;
}

static void start_writeback(local_store *s, const char *path) {
    int fd = local_open(s, path, O_RDONLY | O_NONBLOCK);
    if (fd < 0) return;
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    close(fd);
}

static bool same_directory(const char *a, const char *b) {
    return slice_equal(slice_of(a, directory_size(a)), slice_of(b, directory_size(b)));
}

upw_status local_sync(store *base, const char *const *paths, size_t count, upw_error *err) {
    local_store *s = (local_store *)base;
    /* With all the writes under way first, one journal commit serves them all. */
    for (size_t i = 0; count > 1 && i < count; i++) start_writeback(s, paths[i]);
    for (size_t i = 0; i < count; i++)
        if (sync_file(s, paths[i]) != 0 && errno != ENOENT)
            return local_fail(s, "sync", paths[i], err);
    for (size_t i = 0; i < count; i++) {
        if (i && same_directory(paths[i - 1], paths[i])) continue;
        if ((sync_directory_of(s, paths[i]) != 0 || sync_ancestors(s, paths[i]) != 0) &&
            errno != ENOENT)
            return local_fail(s, "sync the directory of", paths[i], err);
    }
    return UPW_OK;
}
