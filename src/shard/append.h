/* Logging one group of writes, beside any other processes that write the shard.
 *
 * The thread that is logging waits for its turn (turns.h), reads what others have logged, and puts
 * its entry at the next position (wal/writer.h). If that is taken, it starts again. */
#ifndef UPW_SHARD_APPEND_H
#define UPW_SHARD_APPEND_H

#include "shard/group_commit.h"

/* Logs the group and applies it. UPW_BUSY as for shard_await. */
STATUS shard_append(shard_writer *sh, queued_write *group, upw_error *err);

#endif
