/* What a write that looks at the old rows does to one snapshot, whichever path then commits it.
 *
 * The write reports the rows that go and the rows that come, a piece at a time. On the way to the
 * base table they are written out as they are reported, so there may be any number. On the way to
 * the log they are collected. If they turn out not to suit the log, the call that reports them
 * fails with `needs_base` set, and the write starts again on the other path
 * (read_modify_write.h). */
#ifndef UPW_WRITE_WRITE_SET_H
#define UPW_WRITE_WRITE_SET_H

#include "commit/base_edit.h"
#include "shard/row_changes.h"
#include "write/selected.h"

/* Zeroed is safe to free. */
typedef struct log_changes {
    uint64_t max_bytes, bytes;
    bool needs_base;
    VEC(array *) deleted_keys; /* Batches of just the key's columns. */
    VEC(array *) new_rows;
    array *deletions, *upserts; /* Made by log_changes_finish. */
} log_changes;

/* `*out` refers to `log`. */
STATUS log_changes_finish(log_changes *log, const catalog *c, row_changes *out, upw_error *err);
void log_changes_free(log_changes *log);

typedef struct write_set {
    const snapshot *snapshot;
    /* At most one of these is set. Without either the write is only checked. */
    base_edit *edit;
    log_changes *log;
    bool adds, deletes;                  /* Whether any row was reported to come, or to go. */
    uint64_t inserted, updated, deleted; /* For the write to count. */
} write_set;

enum {
    /* A new row has the row's key, so the log needs no word of it. */
    ROWS_REPLACED = 1,
    /* They were chosen by their values, and another row with the same key must stay. */
    ROWS_FILTERED = 2,
};

/* Rows in the snapshot's schema, and checked against it. */
STATUS write_set_add(write_set *r, const array *rows, upw_error *err);
/* Their keys go, unless a new row has them. */
STATUS write_set_remove(write_set *r, const row_ref *rows, size_t count, unsigned flags,
                        upw_error *err);
STATUS write_set_remove_selected(write_set *r, const selected_rows *rows, unsigned flags,
                                 upw_error *err);

/* For an exclusive commit: UPW_CONFLICT if there are fresh rows all the same, which takes a write
 * spec or a shard that is newer than the commit's checkpoint. */
STATUS require_checkpointed(const snapshot *s, upw_error *err);

#endif
