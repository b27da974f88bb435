/* Deletion files: which rows of a fragment are gone. */
#ifndef UPW_LANCE_DELETIONS_H
#define UPW_LANCE_DELETIONS_H

#include "lance/manifest.h"

/* Overwrites `deleted`, which has bit_words(physical_rows) words, with the fragment's deleted
 * rows: none if it has no deletion file. */
STATUS deletions_read(store *st, const char *root, const fragment_info *fragment, uint64_t *deleted,
                      upw_error *err);

/* Writes a file, under a new name, of ALL the fragment's deleted rows, and describes it in `out`.
 * Bits from `physical_rows` on are ignored. With no bit set it writes nothing, and gives
 * DELETIONS_NONE. `read_version` is that of the commit's base, or 0; `flags` are PUT_ flags. */
STATUS deletions_write(store *st, env *e, const char *root, uint64_t fragment_id,
                       uint64_t read_version, const uint64_t *deleted, uint64_t physical_rows,
                       unsigned flags, deletion_ref *out, upw_error *err);

store_path deletions_path(const char *root, uint64_t fragment_id, const deletion_ref *file);

/* Whether a file of the table's _deletions/ carries the checksum that only we write. */
bool deletions_are_ours(store *st, const char *name);

#endif
