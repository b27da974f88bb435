/* One commit to the base table.
 *
 * A commit is a put of the next version's manifest, if that name is free. If another commit got
 * there first, the change is planned again for that version. So the caller runs a loop:
 *
 *     transaction tx = {committer, flags};
 *     upw_status rc = UPW_OK;
 *     while (transaction_next(&tx, &rc, err)) rc = plan(&tx, err);
 *
 * `plan` looks at tx.snapshot, and fills in tx.change and tx.edit, or sets tx.skip. It starts with
 * commit_lock held, and calls transaction_unlock before anything long. What it has built can be
 * kept for the next attempt, which is then quick (rebase.h, column_files.h).
 *
 * When the loop ends, `rc` is the outcome, and after a success this handle's snapshots show the
 * commit. */
#ifndef UPW_COMMIT_TRANSACTION_H
#define UPW_COMMIT_TRANSACTION_H

#include "commit/base_edit.h"
#include "commit/committer.h"

/* A file of ours that no version has claimed for this long is an orphan, which clean-up removes. */
#define MAX_COMMIT_NS (3600 * NS_PER_SECOND)

enum {
    /* Hold every shard (shard/hold.h), keep out this handle's writes and checkpoint first, so that
     * the snapshot has no fresh rows and none can hide the commit.  */
    COMMIT_EXCLUSIVE = 1,
    /* The snapshot has no memtables, so long work does not keep them in memory. The rows
     * that they killed are still dead in it. */
    COMMIT_WITHOUT_MEMTABLES = 2,
    /* A handle that has only some buckets may make it, since it changes only their rows. */
    COMMIT_IN_SCOPE = 4,
    /* No user asked for the version, so clean-up need not keep it as history. */
    COMMIT_UPKEEP = 8,
    /* It only adds and deletes rows, through the edit. So it is moved to a later version without a
     * new plan, if the commits in between left the rows that it could have read as they were. */
    COMMIT_ROWS_ONLY = 16,
    /* With that: it read no rows, so it holds after any commit that keeps the columns. */
    COMMIT_BLIND_APPEND = 32,
    /* It takes write_lock, shared, whenever it takes commit_lock. It therefore cannot send an
     * exclusive commit back to its start, which would hold off every write for longer. The caller
     * must not hold write_lock. */
    COMMIT_SHARES_WRITE_LOCK = 64,
};

/* Set the first members, and zero the rest. It must not be moved. */
typedef struct transaction {
    committer *committer;
    unsigned flags;
    int64_t files_since_ns; /* Optional: by the wall clock, if it has files from before it began. */

    /* For the plan. What `change` points to must last until the next call. Its `added`, `updated`
     * and `removed` are taken from the edit, if that has any. */
    const snapshot *snapshot;
    base_edit edit;
    change change;
    bool skip;     /* Commit nothing. */
    bool is_quick; /* It keeps the lock while its fragments are indexed. */
    /* Clean-up has taken files that earlier attempts wrote, so none can be kept. */
    bool lost_files;

    /* Afterwards. */
    uint64_t version;      /* The new one, or after a skip the current one. */
    bool may_be_published; /* Whatever the status is, the files that it added must stay. */

    turn table_turn;
    bool started, locked;
    unsigned attempts, long_attempts;

    memory_budget *outer_budget;
} transaction;

/* Commits the last plan, if `*rc` says that it succeeded. True if a plan is wanted. */
bool transaction_next(transaction *tx, upw_status *rc, upw_error *err);
/* Lets other commits go on while this one does long work. */
void transaction_unlock(transaction *tx);

#endif
