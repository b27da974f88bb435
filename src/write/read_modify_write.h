/* A write that is worked out from the rows as they are, with no other write in between:
 *
 *     read_modify_write w = {call, catalog, extent};
 *     upw_status rc = UPW_OK;
 *     while (read_modify_write_next(&w, &rc, err)) rc = work_out(..., &w.write_set, err);
 *
 * The body usually runs once. It runs again if the write turns out too large for the log, and so
 * goes to the base table, and whenever it loses a race. The write set's snapshot may
 * have a newer catalog than the one that was given. */
#ifndef UPW_WRITE_READ_MODIFY_WRITE_H
#define UPW_WRITE_READ_MODIFY_WRITE_H

#include "commit/transaction.h"
#include "table/locked_write.h"
#include "write/write.h"
#include "write/write_set.h"

/* What is known of a write before it is worked out. Either batch may be NULL. */
typedef struct write_extent {
    const array *routing_rows; /* It reads and writes only the shards that these rows route to. */
    const array *given;        /* The caller's batch. */
    bool replaces_all;   /* So it is a new version of the base table, even if it changes nothing. */
    bool only_appends;   /* It reads no rows. */
    bool crosses_shards; /* As in locked_write. */
} write_extent;

typedef enum { WRITE_UNBEGUN, WRITE_CHECKING, WRITE_TO_LOG, WRITE_TO_BASE } write_stage;

/* Set the first three members, and zero the rest. It must not be moved. */
typedef struct read_modify_write {
    write_call *call;
    const catalog *catalog;
    write_extent extent;
    write_set write_set;

    write_stage stage;
    memory_budget *outer_budget; /* While checking. */
    locked_write locked;
    log_changes log;
    transaction tx;
} read_modify_write;

/* `*rc` is the outcome of the last run of the body, and in the end the write's. True if another is
 * wanted.
 */
bool read_modify_write_next(read_modify_write *w, upw_status *rc, upw_error *err);

#endif
