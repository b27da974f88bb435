/* Moving a snapshot to another version of the base table. Whatever did not change is kept, so the
 * cost follows the change and the fresh rows, not the size of the table. */
#ifndef UPW_FOLLOW_BASE_VIEWS_H
#define UPW_FOLLOW_BASE_VIEWS_H

#include "follow/follower.h"

/* Gives the draft its version's fragments, and works out their dead rows afresh. */
STATUS draft_load_base(follower *f, snapshot *d, upw_error *err);
/* Moves the draft to a later version of the base table. */
STATUS draft_set_base(follower *f, snapshot *d, const manifest *m, upw_error *err);
/* Opens the draft's fragments anew, so that a remote store can drop what was read from them. */
STATUS draft_reopen_base(resources *res, snapshot *d, upw_error *err);

#endif
