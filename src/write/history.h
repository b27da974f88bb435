/* The calls that take the table as a whole: tagging it, restoring it and overwriting it. Each
 * checkpoints first, also beside other writers. */
#ifndef UPW_WRITE_HISTORY_H
#define UPW_WRITE_HISTORY_H

#include "lance/commit.h"
#include "table/table.h"

/* The latest version, for a caller who may go on to tag it. */
STATUS table_report_version(table *t, uint64_t *out, upw_error *err);
/* With `move` the tag must exist already, and otherwise it must not. */
STATUS table_tag(table *t, const char *name, uint64_t version, bool move, bool as_stored,
                 upw_error *err);
/* Before a change that destroys values. Checkpoints, so that restoring the version which the change
 * replaces brings them all back. A handle with manual maintenance does nothing unasked. */
STATUS table_complete_history(table *t, upw_error *err);

/* UPW_INVALID if table_report_version gave that number while there were fresh rows. Whoever noted
 * it may expect a restore to bring those back too. */
STATUS table_refuse_partial_version(table *t, uint64_t version, upw_error *err);
/* Restores the version that `tag` names, or `version` if that is NULL. */
STATUS table_restore(table *t, uint64_t version, const char *tag, uint64_t *committed,
                     upw_error *err);

/* Describes a commit on `base` that keeps none of its rows. It may be called several times, and
 * `c` is as in a transaction. */
typedef upw_status replacement_planner(void *context, table *t, const manifest *base, change *c,
                                       upw_error *err);
/* `*may_be_committed` says whether the commit's files must stay, whatever the status is. */
STATUS table_replace(table *t, replacement_planner *plan, void *context, uint64_t *version,
                     bool *may_be_committed, upw_error *err);

#endif
