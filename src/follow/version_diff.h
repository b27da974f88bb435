/* The keys that one commit to the base table wrote. */
#ifndef UPW_FOLLOW_VERSION_DIFF_H
#define UPW_FOLLOW_VERSION_DIFF_H

#include "segment/key_index.h"

/* Visits the key of each row that `after` added, deleted or changed in place, some more than once.
 * `before` is the version before it, and `now` the table's catalog. UPW_NOT_FOUND if clean-up has
 * taken a file of theirs. */
STATUS version_diff(resources *res, const catalog *now, const manifest *before,
                    const manifest *after, chosen_key_visitor *visit, void *context,
                    upw_error *err);

#endif
