/* One object-store interface beneath everything that a table keeps.
 *
 * A store is rooted at a table's directory. Paths are relative, with '/' between names; one that
 * is absolute or has an empty, "." or ".." name is refused (UPW_INVALID), so nothing read from a
 * manifest can lead outside. Objects appear whole or not at all and are never modified in place.
 * Directories come into being as needed. Every call is thread-safe. */
#ifndef UPW_STORE_STORE_H
#define UPW_STORE_STORE_H

#include "base/env.h"
#include "base/parallel.h"
#include "store/blob.h"
#include "store/board.h"

typedef struct store store;

enum { STORE_PATH_BYTES = 1024 }; /* Room for the longest path and its NUL. */

/* A path by value. One that was cut to fit is a byte too long, so every store refuses it. */
typedef struct store_path {
    char text[STORE_PATH_BYTES + 1];
} store_path;
/* The formatted name within `directory`, which may be "". */
store_path store_join(const char *directory, const char *format, ...) PRINTF(2, 3);

enum {
    /* Fail with UPW_EXISTS rather than replace an object. */
    PUT_IF_ABSENT = 1,
    /* On return the bytes, the name and every directory above it survive power loss; the name never
     * survives without the bytes. A failure once the name is visible is UPW_OUTCOME_UNKNOWN. */
    PUT_SYNC = 2,
    /* Only that the name never survives without the bytes. store_sync does the rest. */
    PUT_SYNC_BYTES = 4,
};

typedef struct store_entry {
    char *name; /* Within the listed directory. */
    bool is_directory;
    uint64_t size;       /* With LIST_DETAILS only. */
    int64_t modified_ns; /* Likewise. A remote store has none for a directory, and gives 0. */
} store_entry;
typedef VEC(store_entry) store_listing;
enum { LIST_DETAILS = 1 };

/* An object being written front to back; invisible until it is completed. */
typedef struct upload {
    upw_status (*write)(struct upload *self, const slice *parts, size_t count, upw_error *err);
    /* Both free the upload, whatever the outcome. */
    upw_status (*complete)(struct upload *self, unsigned flags, upw_error *err);
    void (*abort)(struct upload *self);
} upload;

/* A put of a log entry in steps, so that a writer can do other work between them, and need not keep
 * other writers waiting for the slow ones. Set the first members, and zero the rest. */
typedef struct prepared_put {
    store *store;
    const char *path;
    const slice *parts; /* These and the path must last until it ends. */
    size_t count;
    bool sync;
    bool bytes_are_synced;
    void *file; /* The store's own. */
} prepared_put;

typedef struct prepared_put_ops {
    upw_status (*begin)(prepared_put *p, upw_error *err);
    upw_status (*sync_bytes)(prepared_put *p, upw_error *err);
    upw_status (*publish)(prepared_put *p, upw_error *err);
    upw_status (*sync_name)(prepared_put *p, upw_error *err);
    void (*end)(prepared_put *p);
} prepared_put_ops;

/* What a kind of store implements; the functions below describe each call. */
typedef struct store_ops {
    upw_status (*get)(store *s, const char *path, buffer **out, upw_error *err);
    upw_status (*map)(store *s, const char *path, blob **out, upw_error *err);
    upw_status (*exists)(store *s, const char *path, bool *out, upw_error *err);
    upw_status (*put)(store *s, const char *path, const slice *parts, size_t count, unsigned flags,
                      upw_error *err);
    upw_status (*begin)(store *s, const char *path, upload **out, upw_error *err);
    upw_status (*copy)(store *s, const char *from, const char *to, unsigned flags, upw_error *err);
    upw_status (*sync)(store *s, const char *const *paths, size_t count, upw_error *err);
    upw_status (*list)(store *s, const char *directory, unsigned flags, store_listing *out,
                       upw_error *err);
    upw_status (*remove)(store *s, const char *path, upw_error *err);
    upw_status (*lock)(store *s, uint64_t name, bool shared, bool *acquired, upw_error *err);
    void (*unlock)(store *s, uint64_t name);
    void (*destroy)(store *s);
    const prepared_put_ops *prepared_puts; /* Optional. Without it, publishing does all the work. */
    /* Optional. Sets `board`, unless the store can have none or no writer has made it. */
    upw_status (*open_board)(store *s, bool for_writing, upw_error *err);
    /* Only a store whose table another can replace has these. */
    upw_status (*confirm)(store *s, upw_error *err);
    upw_status (*confirm_now)(store *s, const char *uri, upw_error *err);
    /* Only a remote store has these. */
    upw_status (*map_part)(store *s, const char *path, uint64_t size, bool from_end, blob **out,
                           upw_error *err);
    upw_status (*begin_drop)(store *s, bool wait, upw_error *err);
    bool (*is_full)(const store *s);
    bool (*is_crowded)(store *s);
} store_ops;

/* What a store has sent over the network. Each attempt at a request counts. */
typedef struct store_traffic {
    _Atomic uint64_t gets, heads, puts, lists, deletes, retries, bytes_read, bytes_written;
} store_traffic;

struct store {
    const store_ops *ops;
    refcount refs;
    char *uri; /* For messages. */
    /* NULL unless the store is remote: each call is then a round trip, and is paid for. */
    store_traffic *traffic;
    mapping_set *mappings;  /* Those of its blobs. NULL if it maps no files. */
    _Atomic(board *) board; /* NULL until it has been opened. */
    bool board_is_read_only;
    uint64_t cache_bytes; /* How much of a remote store's objects this machine may keep. */
    atomic_bool is_being_confirmed; /* By store_confirm_beside. */
};

static inline bool store_is_remote(const store *s) {
    return s->traffic != NULL;
}

enum { REMOTE_CONCURRENCY = 64 };

/* How many calls are worth making at once, as parallel_for's `threads`. */
static inline unsigned store_concurrency(const store *s) {
    return store_is_remote(s) ? REMOTE_CONCURRENCY : 1;
}

/* The store for a path or URI: a directory, file://, s3://, or memory://NAME, whose contents every
 * opening of that name in this process shares while one of them lives. Creates nothing, and a
 * missing directory reads as empty. An opening keeps to the first directory that it finds: once
 * that is no longer at the path it refuses writes (UPW_NOT_FOUND), so that a late writer can
 * neither revive a dropped table, add to one that was moved away, nor touch a new one. */
STATUS store_open(const char *uri, env *e, store **out, upw_error *err);
/* The same, with the storage settings of upw_open_options. */
STATUS store_open_with(const char *uri, const upw_setting *settings, size_t count, env *e,
                       store **out, upw_error *err);
store *store_ref(store *s);
void store_unref(store *s);

/* Reads a whole object into memory aligned to 16. UPW_NOT_FOUND if there is none. */
STATUS store_get(store *s, const char *path, buffer **out, upw_error *err);
/* Maps an object. The blob holds no descriptor, and outlives the store. It outlives a removal too,
 * except that a remote one then gives UPW_EXPIRED for the ranges that it has not fetched. */
STATUS store_map(store *s, const char *path, blob **out, upw_error *err);
/* The same, for a caller that will need about `size` of the first or the last bytes. A remote store
 * has to make one request anyway, and fetches those with it. They still need blob_need. */
STATUS store_map_part(store *s, const char *path, uint64_t size, bool from_end, blob **out,
                      upw_error *err);
STATUS store_exists(store *s, const char *path, bool *out, upw_error *err);
/* Publishes the concatenation of `parts`. Once a file was cut short under one of the store's blobs
 * it gives UPW_CORRUPT, so that no manifest or index comes of the zeros (mapping.h). */
STATUS store_put(store *s, const char *path, const slice *parts, size_t count, unsigned flags,
                 upw_error *err);
STATUS store_begin(store *s, const char *path, upload **out, upw_error *err);
/* Publishes an object under a second name, which must be absent, without moving its bytes where
 * the store can (a hard link). Rivals that copy to one name at once may all succeed. */
STATUS store_copy(store *s, const char *from, const char *to, unsigned flags, upw_error *err);

/* The steps of a prepared put. The first writes the bytes, and with `sync` starts them on their way
 * to the disk. The second waits for that, and may be left to the third, which gives the object its
 * name if that is free. With `sync`, the fourth then makes it as durable as PUT_SYNC would. End it
 * whatever the outcome. The rows were checked when they were accepted, so no blob is looked at. */
STATUS prepared_put_begin(prepared_put *p, upw_error *err);
STATUS prepared_put_sync_bytes(prepared_put *p, upw_error *err);
STATUS prepared_put_publish(prepared_put *p, upw_error *err);
STATUS prepared_put_sync_name(prepared_put *p, upw_error *err);
void prepared_put_end(prepared_put *p);

/* Makes objects that anyone put without PUT_SYNC as durable as that would have. Missing ones are
 * skipped. */
STATUS store_sync(store *s, const char *const *paths, size_t count, upw_error *err);
/* The entries directly in a directory ("" is the root), sorted by name. A missing one is empty. */
STATUS store_list(store *s, const char *directory, unsigned flags, store_listing *out,
                  upw_error *err);
void store_listing_free(store_listing *listing);
/* Removes an object or an empty directory ("" is the root). Anything else is left, and is no
 * error. Not durable until the next PUT_SYNC or store_sync of a path in the same directory. */
STATUS store_remove(store *s, const char *path, upw_error *err);
STATUS store_remove_tree(store *s, const char *directory, upw_error *err);

/* Tries for an advisory lock, held against every other opening of the store, in this process or
 * another, until it is unlocked, the store is freed or the process dies. Any number of locks share
 * one descriptor, and a forked child keeps none. A store without locks always grants them. */
STATUS store_lock(store *s, uint64_t name, bool *acquired, upw_error *err);
/* This name stands for itself and every higher one. It is the only lock that can be shared. */
#define STORE_WIDE_LOCK (UINT64_C(1) << 32)
STATUS store_share_wide_lock(store *s, bool *acquired, upw_error *err);
void store_unlock(store *s, uint64_t name);

#define BOARD_PATH "_upwell/board"

/* The table's board, or NULL. The first finds one that a writer has made, and the second makes it.
 * Either may give NULL now and a board later. */
board *store_board_for_reading(store *s);
board *store_board_for_writing(store *s);
/* Fails if readers may have a board on which this opening cannot announce its writes. */
STATUS store_require_board(store *s, upw_error *err);

/* UPW_NOT_FOUND, from then on, if the table that the opening found has been dropped, moved or
 * replaced. A local store looks at its path, and does so itself before it publishes anything. A
 * remote one asks unless it has within REMOTE_CHECK_NS, and begins every call but store_exists so.
 */
#define REMOTE_CHECK_NS NS_PER_SECOND
STATUS store_confirm(store *s, upw_error *err);
/* For a remote store that no other thread uses yet: runs the tasks beside store_confirm rather than
 * after it. They may only read, and what they read may be of a table that has since been replaced.
 */
STATUS store_confirm_beside(store *s, size_t count, parallel_task *task, void *context,
                            upw_error *err);
/* As store_confirm, but it always looks, and a file that was cut short under a blob is UPW_CORRUPT.
 * `uri` may be NULL, or a further path of a local table, which must lead to it now and from now on.
 */
STATUS store_confirm_now(store *s, const char *uri, upw_error *err);
/* Begins a drop: ends every other opening's use of a remote table. With `wait`, returns only once
 * they must have noticed. */
STATUS store_begin_drop(store *s, bool wait, upw_error *err);
/* Whether the blobs in use hold more than a remote store's cache may. */
static inline bool store_is_full(const store *s) {
    return s->ops->is_full && s->ops->is_full(s);
}
/* The same, for a caller that will then let go of those that it can. It says so once, and again
 * only after they have grown. */
bool store_is_crowded(store *s);

#endif
