/* Lending shards to another handle, for the length of one call.
 *
 * Say that a server writes a table, and someone tags, overwrites or restores it from a shell. That
 * call must flush every shard, which only a shard's writer can do. Waiting for the server to close
 * would never end, and taking over would leave it fenced.
 *
 * So the borrower holds an advisory lock, and puts a file there to draw attention to it. A writer
 * looks for that file each second. It then holds off its writes, logs what is queued, gives up its
 * shards, and waits for the lock to be free. Its next write claims them again as any first one
 * does.
 *
 * A remote store has no locks, so there the borrower's claim fences the writer at once. The
 * borrower leaves a note of that epoch when it has finished. A fenced writer that finds a note for
 * every epoch after its own may claim the shard again. */
#ifndef UPW_SHARD_LENDING_H
#define UPW_SHARD_LENDING_H

#include "shard/shard_set.h"

/* With writes excluded. The shards that are claimed between these two are borrowed. */
void shards_begin_borrowing(shard_set *set);
void shards_end_borrowing(shard_set *set);
/* For a claim that finds its shard held. Does nothing unless the handle is borrowing. */
STATUS shards_ask_to_borrow(shard_set *set, upw_error *err);

/* Returns once no other handle is asking for this one's shards. */
STATUS shards_lend(shard_set *set, upw_error *err);
/* Whether only borrowers have claimed the shard since this handle did, and all have finished. */
STATUS shard_was_only_borrowed(const shard_writer *sh, bool *out, upw_error *err);

#endif
