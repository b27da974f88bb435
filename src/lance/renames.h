/* A record of the columns that Upwell has renamed.
 *
 * Lance reuses field ids, so only the versions tell a rename from a drop and an add, and Lance's
 * clean-up may remove them while fresh rows still have the old name. The config therefore keeps
 * each of our renames, as "upwell.renamed.ID.HASH" = "NEW", with a hash of the old name. */
#ifndef UPW_LANCE_RENAMES_H
#define UPW_LANCE_RENAMES_H

#include "lance/change.h"

/* Adds the renames from the draft's base to that schema. */
STATUS renames_record(manifest_draft *d, const field *parent, upw_error *err);
/* Whether recorded renames lead the field from one name to the other. `m` may be NULL. */
bool renames_lead(const manifest *m, int32_t id, const char *from, const char *to);

#endif
