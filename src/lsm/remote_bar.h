/* The bar of rule C3 (claim.c), on a store that has no locks. On others these do nothing.
 *
 * A bar is an object that names the base version on which its owner is about to commit. It lapses
 * with that version. A claimant cannot tell whether the owner is slow or dead, and need not: after
 * a wait it commits an empty version itself, and the owner's commit, should it come, then loses. */
#ifndef UPW_LSM_REMOTE_BAR_H
#define UPW_LSM_REMOTE_BAR_H

#include "lsm/table.h"

STATUS remote_bar_raise(table *t, uint64_t version, store_path *out, upw_error *err);
/* `outcome` is the commit's. While that may still land, the bar stays. */
void remote_bar_lower(table *t, const store_path *bar, upw_status outcome);
/* Returns once no commit that was barring claims can still be published. */
STATUS remote_bar_wait_out(table *t, upw_error *err);

#endif
