/* Keeping an opening to the table that is at its path.
 *
 * Every path is resolved from a descriptor, which follows its directory wherever that is moved. So
 * after "mv items.lance old; mv new items.lance" a writer would go on logging into `old`, where
 * nobody looks. Before each file gets its name, and whenever a table looks for changes, the path is
 * therefore resolved anew, and must lead to the directory that is held. One stat of PATH/_versions
 * covers a move, a symbolic link that points elsewhere, a swap of any folder above, and a table
 * that was emptied and made again in the same directory. The descriptor keeps its inode's number
 * from being used again.
 *
 * An opening that can publish no more gives up its locks, which the next one may need. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/local.h"

#define VERSIONS "_versions"

struct local_alias {
    local_alias *next;
    char path[];
};

/* -1 while there is none, as before a table's first commit. */
static int versions_directory(local_store *s) {
    int known = atomic_load(&s->versions);
    if (LIKELY(known >= 0)) return known;
    mutex_lock(&s->identity_lock);
    struct stat info;
    int opened = s->versions < 0 ? local_open(s, VERSIONS, O_PATH | O_DIRECTORY) : -1;
    if (opened >= 0 && fstat(opened, &info) == 0) {
        s->versions_device = info.st_dev;
        s->versions_inode = info.st_ino;
        s->versions = opened;
    } else if (opened >= 0) {
        close(opened);
    }
    mutex_unlock(&s->identity_lock);
    return s->versions;
}

/* UPW_NOT_FOUND if `root` leads nowhere, or to another directory. */
static upw_status compare_with(local_store *s, const char *root, upw_error *err) {
    int versions = versions_directory(s);
    char path[PATH_MAX + sizeof VERSIONS];
    char *end = stpcpy(path, root);
    if (versions >= 0) memcpy(end, "/" VERSIONS, sizeof "/" VERSIONS);
    struct stat named, held;
    if (stat(path, &named) == 0) {
        if (LIKELY(versions >= 0 && named.st_dev == s->versions_device &&
                   named.st_ino == s->versions_inode))
            return UPW_OK;
        /* An overlay file system may renumber a directory when it is first written. */
        if (fstat(versions >= 0 ? versions : local_root(s), &held) == 0 &&
            named.st_dev == held.st_dev && named.st_ino == held.st_ino)
            return UPW_OK;
    } else if (errno != ENOENT && errno != ENOTDIR) {
        return local_fail(s, "examine", VERSIONS, err);
    }
    return store_fail_gone(&s->base, err);
}

upw_status local_confirm(store *base, upw_error *err) {
    local_store *s = (local_store *)base;
    if (UNLIKELY(s->gone)) return store_fail_gone(base, err);
    if (local_root(s) < 0) return UPW_OK;
    upw_status rc = compare_with(s, base->uri, err);
    for (const local_alias *a = s->aliases; a && rc == UPW_OK; a = a->next)
        rc = compare_with(s, a->path, err);
    if (rc == UPW_NOT_FOUND && !atomic_exchange(&s->gone, true)) local_drop_locks(s);
    if (rc == UPW_OK) local_follow_board(s, false);
    return rc;
}

static bool knows_path(const local_store *s, const char *path) {
    const local_alias *a = s->aliases;
    while (a && strcmp(a->path, path) != 0) a = a->next;
    return a || strcmp(s->base.uri, path) == 0;
}

static upw_status add_alias(local_store *s, const char *path, upw_error *err) {
    TRY(compare_with(s, path, err));
    size_t size = strlen(path) + 1;
    local_alias *a = mem_alloc(1, sizeof *a + size);
    if (!a) return FAIL_MEMORY(err);
    memcpy(a->path, path, size);
    a->next = s->aliases;
    while (!atomic_compare_exchange_weak(&s->aliases, &a->next, a)) continue;
    return UPW_OK;
}

upw_status local_confirm_now(store *base, const char *uri, upw_error *err) {
    local_store *s = (local_store *)base;
    upw_status rc = local_confirm(base, err);
    if (rc == UPW_OK) rc = mappings_recheck(base->mappings, err);
    if (rc == UPW_CORRUPT) local_drop_locks(s);
    if (rc != UPW_OK || !uri) return rc;
    store *other;
    TRY(store_open(uri, s->env, &other, err));
    if (other->ops != base->ops)
        rc = FAIL(err, UPW_NOT_FOUND, "%s is not the table at %s", other->uri, base->uri);
    else if (!knows_path(s, other->uri))
        rc = add_alias(s, other->uri, err);
    store_unref(other);
    return rc;
}

void local_forget_identity(local_store *s) {
    if (s->versions >= 0) close(s->versions);
    for (local_alias *a = s->aliases, *next; a; a = next) {
        next = a->next;
        mem_free(a);
    }
}
