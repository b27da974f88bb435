/* Finding out whether an entry that was put will ever be read.
 *
 * Say that A has read the log up to 20, and is then stopped. Others log 21 to 30, flush them and
 * remove them. A wakes, and its put at 21 succeeds. But readers start after 30, so that entry is a
 * *ghost*, and A must not acknowledge it. So after its put, A looks at the shard's manifest.
 *
 * If a flush has passed 21, there are two explanations: the one above, or that A's entry was real
 * and has been flushed already. A may neither lose its write nor make it twice. So the manifest of
 * each flush has a *receipt*, which names the last entry that it took in of each author. An
 * *author* is the random id of one claim of the shard.
 *
 * On a remote store the look would double the time of a write. There, entries stay for
 * WAL_GRACE_NS after their flush. So no look is needed after a put that ends well within that time
 * of an earlier look, or of one made beside it. */
#ifndef UPW_WAL_RECEIPT_H
#define UPW_WAL_RECEIPT_H

#include "wal/writer.h"

#define WAL_GRACE_NS NS_PER_SECOND

/* For a memtable that takes in the entry. */
STATUS receipt_add(flush_receipt *r, last_entry entry, upw_error *err);
STATUS receipt_copy(const flush_receipt *from, flush_receipt *to, upw_error *err);

/* Sets the writer's `manifest_has_changed` or its `manifest_confirmed`. It touches nothing else, so
 * it may run beside wal_writer_publish. */
STATUS wal_probe_manifest(wal_writer *w, upw_error *err);

/* `reply` is that of wal_writer_publish, which began at `started`. Gives the same outcomes, but now
 * UPW_OK means that the entry is part of the log, and UPW_EXISTS that it never will be. */
STATUS wal_confirm_entry(wal_writer *w, upw_status reply, clock_pair started, upw_error *err);

#endif
