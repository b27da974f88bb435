/* Upgrading columns that Lance cannot read, or soon could not, to the stored form that
 * arrow/extension.h describes.
 *
 *   The table has                              Because               The upgrade
 *   JSON in a string field                     0.1.0 made the table  makes the field JSONB
 *   text or other bytes in a JSONB field       0.1.0 wrote to it     makes the values JSONB
 *   a dictionary with 8- or 16-bit indices     any tool made it      gives it 32-bit indices
 *
 * One commit changes the schema and gives each fragment a new file for those columns. Fields keep
 * their ids, so rows in the WAL and in SSTables need no rewriting: they are converted as they are
 * read (catalog/reconcile.h, lance/file/fragment.h), and a writer in another process can go on
 * meanwhile.
 *
 * A key, a shard column or an indexed column is found by its bytes, which JSONB would change. If it
 * is JSON text, it keeps its values and becomes a plain string instead. */
#ifndef UPW_COMMIT_UPGRADE_H
#define UPW_COMMIT_UPGRADE_H

#include "commit/committer.h"

/* Commits nothing if there is nothing to upgrade, or if the handle has only some buckets. */
STATUS upgrade_columns(committer *cm, upw_error *err);

/* For a write that is about to begin with the catalog `*c`, which it replaces if it upgrades the
 * table. Only a narrow dictionary calls for that: the write's values could make the log and its
 * SSTable unreadable for Lance. */
STATUS upgrade_for_write(committer *cm, catalog **c, upw_error *err);

#endif
