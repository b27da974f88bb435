/* The two nested changes after which Lance, unlike our reader, needs a column written again:
 *
 * - It fails on a large list, fixed list or map of which a fragment stores only some leaves.
 * - It takes a struct's nulls and a list's lengths from the leaves that are still in the schema, so
 *   it reads all as null if a fragment stores none of those.
 *
 * Only that one top-level column is written, and only in the fragments concerned. */
#ifndef UPW_WRITE_RESTATE_H
#define UPW_WRITE_RESTATE_H

#include "commit/column_files.h"

/* Writes the column at `position` as `wider`, which is the same with fields added. */
STATUS restate_for_added(column_files *to, size_t position, const field *wider, upw_error *err);
/* Writes the column as it is, with the nulls of its absent leaves, where `holder` would otherwise
 * keep no stored leaf once its child at `dropped` is gone. */
STATUS restate_for_dropped(column_files *to, size_t position, const field *holder, size_t dropped,
                           upw_error *err);

#endif
