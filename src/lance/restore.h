/* What it takes to get past a damaged version of the table. */
#ifndef UPW_LANCE_RESTORE_H
#define UPW_LANCE_RESTORE_H

#include "lance/commit.h"

/* A second copy of the latest manifest that Upwell committed, since clean-up leaves a quiet table
 * with only one. It is never synced, and may be stale or missing. */
#define SPARE_MANIFEST_PATH "_upwell/spare.manifest"

/* `*out` is NULL unless there is an intact spare. */
STATUS manifest_load_spare(store *st, manifest **out, upw_error *err);
/* Call it once `m` is published. A failure is ignored. */
void manifest_write_spare(store *st, const manifest *m);

/* Publishes a CHANGE_RESTORE of `from`, durably. UPW_CONFLICT if its number is taken. */
STATUS commit_restore(store *st, env *e, const manifest *from, const change *c, upw_error *err);

/* Whether the manifest in `file`, which may be damaged, records a commit that only moved rows: a
 * compaction, or a rewrite of fragments. */
STATUS commit_only_moved_rows(slice file, uint64_t version, bool *out, upw_error *err);

#endif
