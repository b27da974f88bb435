/* Letting the synced entries of several processes wait for the disk side by side.
 *
 * An entry's bytes must be on the disk before it gets its name, and they include its position. If
 * each writer waited for the one before it to finish, four would be no faster than one. So through
 * the board (store/board.h) each reserves a position, syncs its bytes meanwhile, and only takes its
 * turn to give them their name. It then syncs that name, and waits to hear that the entry before
 * its own is durable too.
 *
 * These are only hints. A writer whose reservation comes to nothing writes its bytes again, and one
 * that hears nothing syncs the earlier entries itself. Without a board they do nothing. */
#ifndef UPW_WAL_OVERLAP_H
#define UPW_WAL_OVERLAP_H

#include "wal/writer.h"

/* How long to wait for another process to do what this one began at that time, and has just done.
 */
static inline int64_t wal_patience_ns(const wal_writer *w, int64_t started_ns) {
    return MIN(3 * (steady_now(w->res) - started_ns) + NS_PER_MS, 200 * NS_PER_MS);
}

uint64_t wal_reserve_position(const wal_writer *w);
/* Waits for the entry before that position. False if another writer has taken the position. */
bool wal_await_position(const wal_writer *w, uint64_t position, int64_t patience_ns);
/* Whether every entry before the writer's next is known to be durable. */
bool wal_await_durable(const wal_writer *w, int64_t patience_ns);

/* Both are about the writer's next position. The second covers all before it. */
void wal_note_published(const wal_writer *w);
void wal_note_durable(const wal_writer *w);

#endif
