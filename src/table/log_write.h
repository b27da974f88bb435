/* Writes through the log whose rows are known already. locked_write.h has the others. */
#ifndef UPW_TABLE_LOG_WRITE_H
#define UPW_TABLE_LOG_WRITE_H

#include "shard/row_changes.h"
#include "table/table.h"

/* Routes the rows, claims their shards, and logs them. UPW_CONFLICT if the write spec is no longer
 * that of the changes' catalog. */
STATUS table_write(table *t, const row_changes *changes, log_options options, uint64_t *ticket,
                   upw_error *err);

#endif
