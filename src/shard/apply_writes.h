/* Putting this handle's own writes into a shard's memtable. group_commit.h has the rules. */
#ifndef UPW_SHARD_APPLY_WRITES_H
#define UPW_SHARD_APPLY_WRITES_H

#include "shard/group_commit.h"

/* Gives each of the group's writes rows of its own. What fails is tried again when it is applied.
 */
void group_copy_callers_rows(queued_write *group);
/* Puts the group in the terms of the snapshot's version. */
STATUS group_restamp(resources *res, const snapshot *s, queued_write *group, upw_error *err);

/* The rest need change_lock. */

/* Whether a write may be applied now, ahead of its entry. */
bool shard_can_apply_unlogged(const shard_writer *sh);
STATUS shard_apply_unlogged(shard_writer *sh, queued_write *w, upw_error *err);

/* For a group whose entry has just been logged, and is to be `logged_again` or not (Q3). `passed`
 * is as in writer_status. The group is durable whatever happens here: at worst the shard is read
 * back from its log. */
void shard_apply_logged(shard_writer *sh, queued_write *group, const snapshot *passed,
                        bool logged_again);

#endif
