/* The open tables. Each has one handle, which every client shares. */
#ifndef UPW_SERVER_POOL_H
#define UPW_SERVER_POOL_H

#include <stdatomic.h>

#include "support.h"

typedef struct pool pool;

/* Any number of reads and changes share a table. An exclusive lease keeps new ones out, and waits
 * for the changes. It does not wait for the reads, or one slow query would hold up every write. */
typedef enum { LEASE_TO_READ, LEASE_TO_CHANGE, LEASE_EXCLUSIVE } lease_kind;

/* A lease holds one of these. Only an exclusive lease may change `table`. */
typedef struct pooled_table {
    char *name, *uri;
    upw_open_options opening;
    upw_table *table;
    atomic_bool closing;       /* The handle is waiting for its reads to stop. */
    _Atomic double next_check; /* When to ask again whether a remote table has been replaced. */
    pool *pool;

    /* The rest is the pool's, under its lock. */
    struct pooled_table *next;
    size_t leases[LEASE_EXCLUSIVE]; /* The shared ones, by kind. */
    size_t pins;                    /* Leases of any kind, and threads that wait for one. */
    bool exclusive; /* A thread has the exclusive lease, or will once the changes have ended. */
    bool stale;
    uint64_t last_use;
} pooled_table;

/* Beyond `most_open` tables, the one unused for longest is closed. */
pool *pool_new(const char *folder, const upw_open_options *opening, size_t most_open);
/* There must be no leases. Fails if a table lost an async write. */
STATUS pool_free(pool *p, upw_error *err);

/* As upw_list_tables. */
STATUS pool_list(const pool *p, char **json, upw_error *err);
/* Refuses a name that could lead out of the folder. The calls below take only names that pass. */
STATUS check_table_name(const char *name, upw_error *err);

/* With a shared lease the table is open, and is the one that is at its path now. With an exclusive
 * one it need not exist, or be open. `stop` ends a wait, with UPW_CANCELLED. */
STATUS pool_lease(pool *p, const char *name, lease_kind kind, upw_interrupt stop,
                  pooled_table **out, upw_error *err);
/* A lease to read each table that is open now, ended by NULL. Free the array. */
pooled_table **pool_share_open(pool *p);
/* Ends a lease. If the handle is `stale`, the next lease gets a new one. */
void pool_release(pool *p, pooled_table *t, lease_kind kind, bool stale);

/* For the holder of an exclusive lease. Neither minds if the table is so already. */
STATUS pooled_open(pooled_table *t, upw_error *err);
void pooled_close(pooled_table *t);

#endif
