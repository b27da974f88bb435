/* The open tables. Each has one handle, which every client shares. */
#ifndef UPW_SERVER_POOL_H
#define UPW_SERVER_POOL_H

#include "support.h"

typedef struct pool pool;

/* A lease holds one of these. Only an exclusive lease may change `table`. */
typedef struct pooled_table {
    char *name, *uri;
    upw_open_options opening;
    upw_table *table;

    /* The rest is the pool's, under its lock. */
    struct pooled_table *next;
    size_t users; /* Shared leases. */
    size_t pins;  /* Leases of either kind, and threads that wait for one. */
    bool held;    /* One thread has it alone, or will once `users` is 0. */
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

/* A lease on the open table. */
STATUS pool_share(pool *p, const char *name, pooled_table **out, upw_error *err);
/* An exclusive lease, once the others have ended. The table need not exist, or be open. */
pooled_table *pool_hold(pool *p, const char *name);
/* A shared lease on each table that is open now, ended by NULL. Free the array. */
pooled_table **pool_share_open(pool *p);
/* Ends a lease. If the handle is `stale`, the next lease gets a new one. */
void pool_release(pool *p, pooled_table *t, bool stale);

/* For the holder of an exclusive lease. Neither minds if the table is so already. */
STATUS pooled_open(pooled_table *t, upw_error *err);
void pooled_close(pooled_table *t);

#endif
