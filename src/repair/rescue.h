/* Bringing the rows of stray MemWALs (follow/stray.h) back into the base table.
 *
 * Each MemWAL is read into a snapshot of its own, and its rows are held against the commits since
 * they were written. Where two MemWALs have one key, the later file wins. What is left is committed
 * as if by another tool. The table's own MemWAL is taken along, since a stray tombstone may have to
 * remove a row that is only there. Only then are the shards emptied. The commit records how far
 * they reached, so a second attempt does not repeat it. */
#ifndef UPW_REPAIR_RESCUE_H
#define UPW_REPAIR_RESCUE_H

#include "table/table.h"

/* Commits the stray rows to the base table, except where their keys have been written since, and
 * gives how many. A rescue that is cut short may be repeated. */
STATUS table_rescue(table *t, bool dry_run, uint64_t *rows, upw_error *err);

#endif
