/* The board (board.h) of a table on a local disk: the file _upwell/board, mapped into memory. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "store/local.h"

#define ZFS_SUPER_MAGIC 0x2fc12fc1
#define CHECK_NS (100 * NS_PER_MS)

/* A file system that other machines may mount would give each of them a board of its own. */
static bool is_on_one_machine(uint32_t type) {
    static const uint32_t types[] = {EXT4_SUPER_MAGIC,     XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC,     ZFS_SUPER_MAGIC, TMPFS_MAGIC,
                                     OVERLAYFS_SUPER_MAGIC};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (type == types[i]) return true;
    return false;
}

/* An overlay would show a mere reader the file as it was before the first writer opened it. */
static int open_file(local_store *s, bool creates, bool is_overlay, bool *writable) {
    int fd = local_open(s, BOARD_PATH, O_RDWR | O_NONBLOCK);
    if (fd < 0 && errno == ENOENT && creates && local_make_parents(s, BOARD_PATH) == 0)
        fd = local_open(s, BOARD_PATH, O_RDWR | O_CREAT);
    *writable = fd >= 0;
    if (fd >= 0 || creates || is_overlay || (errno != EACCES && errno != EROFS)) return fd;
    return local_open(s, BOARD_PATH, O_RDONLY | O_NONBLOCK);
}

/* Its blocks are allocated now, since a full disk would otherwise raise SIGBUS at a later store. */
static void *map_file(local_store *s, int fd, bool creates, bool writable) {
    struct stat info;
    if (fstat(fd, &info) != 0) return MAP_FAILED;
    if (info.st_size < (off_t)sizeof(board) &&
        (errno = creates ? posix_fallocate(fd, 0, sizeof(board)) : ENOENT))
        return MAP_FAILED;
    board *earlier = s->base.board;
    void *address = mmap(earlier, sizeof(board), PROT_READ | (writable ? PROT_WRITE : 0),
                         MAP_SHARED | (earlier ? MAP_FIXED : 0), fd, 0);
    if (address != MAP_FAILED) s->board_inode = info.st_ino;
    return address;
}

static upw_status map_board(local_store *s, bool for_writing, upw_error *err) {
    struct statfs system;
    if (local_root(s) < 0 || fstatfs(local_root(s), &system) != 0)
        return local_fail(s, "examine", "", err);
    s->has_no_board = !is_on_one_machine((uint32_t)system.f_type);
    if (s->has_no_board) return UPW_OK;
    bool writable;
    int fd = open_file(s, for_writing, system.f_type == OVERLAYFS_SUPER_MAGIC, &writable);
    void *address = fd < 0 ? MAP_FAILED : map_file(s, fd, for_writing, writable);
    upw_status rc = address == MAP_FAILED
                        ? local_fail(s, "open", BOARD_PATH, err)
                        : mapping_register(s->base.mappings, address, sizeof(board), s->base.uri,
                                           BOARD_PATH, &s->board_mapping, err);
    if (fd >= 0) close(fd);
    TRY(rc);
    s->base.board_is_read_only = !writable;
    s->base.board = address;
    return UPW_OK;
}

upw_status local_open_board(store *base, bool for_writing, upw_error *err) {
    local_store *s = (local_store *)base;
    if (s->has_no_board) return UPW_OK;
    upw_status rc = local_enter(s, err);
    /* A writer that has outlived its table must not make the directory again. */
    if (rc == UPW_OK && for_writing) rc = local_confirm(base, err);
    mutex_lock(&s->board_lock);
    if (rc == UPW_OK && !base->board) rc = map_board(s, for_writing, err);
    mutex_unlock(&s->board_lock);
    local_leave(s);
    return rc;
}

/* The new one takes the old one's address, which other threads may be using. To them it is as if
 * every count had changed and every turn had lapsed. */
void local_follow_board(local_store *s, bool creates) {
    int64_t now_ns = env_system()->steady_ns(env_system());
    if (!s->base.board || now_ns - s->board_checked_ns[creates] < CHECK_NS) return;
    s->board_checked_ns[creates] = now_ns;
    struct stat info;
    bool writes = !s->base.board_is_read_only, writable;
    mutex_lock(&s->board_lock);
    if (fstatat(local_root(s), BOARD_PATH, &info, 0) != 0 || info.st_ino != s->board_inode) {
        int fd = open_file(s, creates, false, &writable);
        if (fd >= 0 && writable >= writes) map_file(s, fd, creates, writes);
        if (fd >= 0) close(fd);
    }
    mutex_unlock(&s->board_lock);
}
