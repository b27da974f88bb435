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

/* A file system that other machines may mount would give each of them a board of its own. */
static bool is_on_one_machine(uint32_t type) {
    static const uint32_t types[] = {EXT4_SUPER_MAGIC,     XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC,     ZFS_SUPER_MAGIC, TMPFS_MAGIC,
                                     OVERLAYFS_SUPER_MAGIC};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (type == types[i]) return true;
    return false;
}

/* Its blocks are allocated now, since a full disk would otherwise raise SIGBUS at a later store. */
static int open_for_writing(local_store *s, bool creates) {
    int fd = local_open(s, BOARD_PATH, O_RDWR | O_NONBLOCK);
    if (fd < 0 && errno == ENOENT && creates && local_make_parents(s, BOARD_PATH) == 0)
        fd = local_open(s, BOARD_PATH, O_RDWR | O_CREAT);
    struct stat info;
    if (fd >= 0 && creates && fstat(fd, &info) == 0 && info.st_size < (off_t)sizeof(board))
        (void)!posix_fallocate(fd, 0, sizeof(board));
    return fd;
}

static void map_board(local_store *s, bool for_writing) {
    struct statfs system;
    if (local_root(s) < 0 || fstatfs(local_root(s), &system) != 0) return;
    if ((s->has_no_board = !is_on_one_machine((uint32_t)system.f_type))) return;
    int fd = open_for_writing(s, for_writing);
    bool writable = fd >= 0;
    /* An overlay would show a reader the file as it was before the first writer opened it. */
    if (!writable && (errno == EACCES || errno == EROFS) && system.f_type != OVERLAYFS_SUPER_MAGIC)
        fd = local_open(s, BOARD_PATH, O_RDONLY | O_NONBLOCK);
    if (fd < 0) return;
    struct stat info;
    void *address = MAP_FAILED;
    if (fstat(fd, &info) == 0 && info.st_size >= (off_t)sizeof(board))
        address =
            mmap(NULL, sizeof(board), PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);
    close(fd);
    if (address == MAP_FAILED ||
        mapping_adopt(s->base.mappings, address, sizeof(board), s->base.uri, BOARD_PATH,
                      &s->board_mapping, NULL) != UPW_OK)
        return;
    s->base.board_is_read_only = !writable;
    s->base.board = address;
}

void local_open_board(store *base, bool for_writing) {
    local_store *s = (local_store *)base;
    if (s->has_no_board) return;
    /* A writer that has outlived its table must not make the directory again. */
    if (local_enter(s, NULL) == UPW_OK && (!for_writing || local_confirm(base, NULL) == UPW_OK)) {
        mutex_lock(&s->board_lock);
        if (!base->board) map_board(s, for_writing);
        mutex_unlock(&s->board_lock);
    }
    local_leave(s);
}
