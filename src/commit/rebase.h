/* Moving finished work to a later version, after other commits have won the race.
 *
 * Say that a merge copies fragments 3 and 4 at version 10, and takes a minute. Meanwhile a
 * compaction deletes a row of fragment 3, and a user adds a computed column. Starting again would
 * waste the minute, and a rival that commits every second would starve the merge for good. So the
 * copy is brought up to date. The row is deleted in it too, and it gets a second file with the new
 * column.
 *
 * It makes no difference who made the commits, since only the two snapshots are compared. */
#ifndef UPW_COMMIT_REBASE_H
#define UPW_COMMIT_REBASE_H

#include "commit/transaction.h"

/* For fragments that were copied from others or from SSTables. `now` is the transaction's snapshot,
 * or a copy in which the SSTables' dead rows are those that are not to be kept. `*fits` is cleared
 * if they have to be copied anew, as after a restore. It unlocks the transaction if it has columns
 * to copy. */
STATUS rebase_copies(new_fragments *copies, transaction *tx, const snapshot *now, bool *fits,
                     upw_error *err);
/* The end of a plan that copies: after a failure it drops the unfinished copies. A file that was
 * not found was removed after a rival compacted or merged it, so that is UPW_CONFLICT, and worth
 * another attempt. */
STATUS rebase_after_failure(new_fragments *copies, upw_status rc, upw_error *err);
/* The view of `now` with the same rows as a copy's origin. NULL if it is gone. */
const view *rebase_find_origin(const snapshot *now, const row_origin *origin);
/* The rows of a base view that a copy leaves out: deleted, repeated or outside the handle's scope.
 */
STATUS rows_not_to_copy(const view *v, row_set **out, upw_error *err);

/* For COMMIT_ROWS_ONLY. Moves the edit to `latest`, to be finalized again, unless that would change
 * what it does. `latest` must then last as long as the edit. */
STATUS rebase_row_edit(base_edit *e, const snapshot *latest, bool is_blind_append, bool *moved,
                       upw_error *err);

#endif
