/* Letting another tool's writes to the base table overrule earlier fresh rows.
 *
 * Say that we upsert key 1 at version 5, and LanceDB then updates key 1 in the base table, making
 * version 6. A fresh row usually hides its key's base row, but here that would lose the later
 * write. So each fresh row is dated (row_dates.h), and held against the versions after its date. If
 * one of them wrote the key (version_diff.h), the row joins its view's `deleted`. From then on it
 * is as if it had never been written: it hides nothing, and a flush or a compaction leaves it out.
 *
 * W1. Every logged row of a published snapshot has been held against all versions up to the
 *     snapshot's. So only a refresh has work to do, and an SSTable needs just one date.
 * W2. A write is dated when it is logged, by a version that no other tool had passed by then. If
 *     the handle learns of such a version while the entry is on its way, it logs the write again
 *     with the later date. Rows that are visible but not logged yet are therefore never overruled.
 * W3. Where clean-up has taken versions, the rows themselves are compared with a baseline
 *     (baseline.h). Only a writer that died leaves none. Its rows then stand, and the handle logs
 *     a warning. */
#ifndef UPW_FOLLOW_FOREIGN_WRITES_H
#define UPW_FOLLOW_FOREIGN_WRITES_H

#include "follow/follower.h"
#include "follow/row_dates.h"

/* Establishes W1 for a draft. `dates` has the rows that were read into it, and the others are
 * those of `before`. Without `before`, the draft is of a MemWAL that is no longer the table's, so
 * our own commits count as another tool's would.  */
STATUS draft_apply_foreign_writes(follower *f, snapshot *d, const snapshot *before,
                                  row_dates *dates, upw_error *err);

#endif
