/* Merging base fragments by size tier, which keeps their number logarithmic in the rows and
 * rewrites each row a logarithmic number of times. Only rows that a deletion file names are
 * dropped: those that fresh rows hide may yet be needed.
 *
 * A scan goes through the fragments in order of id, and users of a table that is only appended to
 * expect the order of their appends. Were fragments 1 to 4 merged while 5 was appended, the copy
 * would be 6, and its rows would follow the newer ones. So a long merge first reserves an id, in a
 * commit of its own. A merge of a few rows is not worth that, and keeps other commits waiting
 * instead.
 *
 * A handle with a scope merges the fragments that hold no other scope's rows, so they stay that
 * way. An eager merge also takes its rows out of the others. */
#ifndef UPW_COMMIT_FRAGMENT_MERGE_H
#define UPW_COMMIT_FRAGMENT_MERGE_H

#include "commit/committer.h"

typedef enum {
    MERGE_DURING_LOAD, /* Flushes need the disk, so large fragments wait longer. */
    MERGE_USUAL,
    MERGE_WHEN_IDLE, /* The writes have stopped, so fewer dead rows are worth a rewrite. */
    MERGE_EAGER,     /* Whatever gains, not only what is due: old, uncompressed fragments too. */
} merge_policy;

/* False if merge_due_fragments has nothing to do. */
bool merge_may_be_due(committer *cm, bool thorough);
/* Each goes on until nothing more is due. The first chooses the policy by what the writers are
 * doing, and with `thorough` expects no more of them. The caller must not hold write_lock. */
STATUS merge_due_fragments(committer *cm, bool thorough, upw_error *err);
STATUS merge_fragments(committer *cm, merge_policy policy, upw_error *err);

#endif
