/* Killing a key's older rows as newer ones arrive.
 *
 * Say that key 7 is in row 3 of a base fragment, and is upserted. The new row joins the memtable,
 * and row 3 is *killed*: its bit is set in the fragment's `dead`. A deletion does the same, with a
 * new row that is itself dead. This is the only place where versions meet, so queries never compare
 * them. */
#ifndef UPW_SNAPSHOT_APPLY_H
#define UPW_SNAPSHOT_APPLY_H

#include "snapshot/table_bloom.h"
#include "snapshot/write_counts.h"

/* What becomes visible at once: batches that follow one another. */
typedef struct arriving_rows {
    array *const *batches;
    size_t count;
    const array *tombstones; /* Flags the deletions among their first rows; may be NULL. */
    write_counts *counts;    /* If not NULL, it is added to. */
    size_t marked_deletions; /* For the counts: so many of the first rows. */
    bool spares_files; /* They kill only in memtables, and the caller sees to the other views. */
} arriving_rows;

/* A batch on its way into a shard's memtable. The slow half, planning, only reads the snapshot; so
 * readers wait for just the quick half. Zeroed is safe to free. */
typedef struct append {
    uint32_t shard;
    view grown;              /* The memtable with the batch; it has no row sets. */
    const array *tombstones; /* Borrowed; may be NULL. */
    key_rows kills;
} append;

/* The batches have the snapshot's columns, and were logged against base version `stamp`. They enter
 * the memtable's key index at once, so if the append is not then made the shard must be loaded
 * anew. `bloom` may be NULL. */
STATUS append_plan(const resources *res, const snapshot *s, table_bloom *bloom, uint32_t shard,
                   arriving_rows rows, uint64_t stamp, append *out, upw_error *err);
/* `d` is the planned snapshot, or a copy. It changes wholly or not at all. */
STATUS append_make(snapshot *d, append *a, upw_error *err);
void append_free(append *a);

/* Whether an append was planned and not made. */
bool memtable_is_inconsistent(const view *v);
/* Gives a draft's memtable a segment of its own, with the same rows and a new key index. That of a
 * private draft shares the other indexes, and will never be flushed. */
STATUS memtable_renew(const resources *res, const catalog *c, view *v, bool is_private,
                      upw_error *err);

/* Lets the rows of the fresh view `at` kill those of the shard's earlier views, and of the base
 * views that are flagged in `base`. NULL flags them all. */
STATUS draft_kill_older(snapshot *d, uint32_t shard, uint32_t at, const bool *base, upw_error *err);
/* The same for its rows from `first_row` on, and for just the earlier views of the shard and the
 * base views that are flagged. `which` has a flag for each view before `at`. */
STATUS draft_kill_in_views(snapshot *d, uint32_t shard, uint32_t at, uint32_t first_row,
                           const bool *which, upw_error *err);
/* As draft_kill_older for the earlier views of every shard, but for no base view. */
STATUS draft_kill_across_shards(snapshot *d, uint32_t at, upw_error *err);
/* Lets every fresh row kill rows of the base views that are flagged in `which`. */
STATUS draft_kill_in_base(snapshot *d, const bool *which, upw_error *err);
#endif
