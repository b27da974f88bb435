/* The store on a local disk, as its files share it: local.c reads, local_write.c publishes,
 * local_lock.c locks, local_board.c maps the board, local_identity.c notices a table that has left
 * its path, and local_parking.c keeps the process's descriptors few. Every path is resolved from
 * one descriptor of the table's directory. */
#ifndef UPW_STORE_LOCAL_H
#define UPW_STORE_LOCAL_H

#include <sys/types.h>

#include "base/thread.h"
#include "store/kinds.h"

typedef struct local_alias local_alias;

/* Tells a directory from a later one that has been given the same inode. */
typedef struct directory_id {
    uint64_t device, inode;
    uint64_t birth;
} directory_id;

typedef struct local_store {
    store base; /* Its `uri` is the absolute path of the root. */
    env *env;
    atomic_int root;               /* -1 until the directory has been found. */
    atomic_bool named_temporaries; /* The system turned out to lack O_TMPFILE or /proc. */
    atomic_bool link_through_proc; /* It refused to link a bare descriptor. */

    mutex identity_lock; /* For setting the next three, of which `versions` is set last. */
    dev_t versions_device;
    ino_t versions_inode;
    atomic_int versions;            /* A descriptor of _versions, or -1. */
    _Atomic(local_alias *) aliases; /* Further paths that must lead to the root. */
    atomic_bool gone;

    mutex board_lock; /* For setting the next, and the store's `board`. */
    mapping *board_mapping;
    ino_t board_inode;
    atomic_int_fast64_t board_checked_ns[2]; /* By local_follow_board's `creates`. */
    atomic_bool has_no_board;                /* The file system cannot have one. */

    mutex durable_lock;
    /* Sorted hashes of the directories whose own entries this opening has synced. */
    VEC(uint64_t) durable;

    atomic_uint users;     /* Calls and uploads that are under way. */
    atomic_bool was_used;  /* Since parking last passed it over. */
    atomic_bool is_listed; /* It is among those that could be parked. */
    mutex parking_lock;    /* For changing the next four. */
    atomic_bool parked;
    bool had_versions;
    directory_id root_id, versions_id;

    /* Guarded by the registry's lock. */
    int lock_file;       /* -1 until the first lock, and while parked. */
    void *parked_locks;  /* A mapping of that file, which then holds the locks. */
    VEC(uint64_t) locks; /* The names of those that it holds. */
    bool shares_wide_lock;
    struct local_store *next_locker, *next_listed;
} local_store;

/* These three return -1 and set errno on failure. The first descriptor is not the caller's. */
int local_root(local_store *s);
int local_open(local_store *s, const char *path, int flags);
/* Creates the root if it was never found, and the directories above `path`. */
int local_make_parents(local_store *s, const char *path);

/* Reports errno: "cannot VERB PATH: REASON". */
STATUS local_fail(const local_store *s, const char *verb, const char *path, upw_error *err);
void local_forget_directory(local_store *s, const char *directory);

extern const prepared_put_ops local_prepared_puts;
upw_status local_put(store *s, const char *path, const slice *parts, size_t count, unsigned flags,
                     upw_error *err);
upw_status local_begin(store *s, const char *path, upload **out, upw_error *err);
upw_status local_copy(store *base, const char *from, const char *to, unsigned flags,
                      upw_error *err);
upw_status local_sync(store *base, const char *const *paths, size_t count, upw_error *err);

upw_status local_lock(store *base, uint64_t name, bool shared, bool *acquired, upw_error *err);
void local_unlock(store *base, uint64_t name);
void local_drop_locks(local_store *s);
upw_status local_open_board(store *base, bool for_writing, upw_error *err);
/* Now and then, maps the board anew if its file has been removed or replaced. */
void local_follow_board(local_store *s, bool creates);
/* One lock for the process's lists of local stores. A fork waits for it. */
void local_lock_registry(void);
void local_unlock_registry(void);
/* With that held. The second keeps a shared lock without a descriptor, and says whether it could.
 */
bool local_holds_exclusive_locks(const local_store *s);
bool local_park_locks(local_store *s);

/* Around every use of the store's descriptors. Leave whatever the outcome. */
STATUS local_enter(local_store *s, upw_error *err);
void local_leave(local_store *s);
void local_unlist(local_store *s);

upw_status local_confirm(store *base, upw_error *err);
upw_status local_confirm_now(store *base, const char *uri, upw_error *err);
void local_forget_identity(local_store *s);

#endif
