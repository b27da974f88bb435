/* The board: a little memory that all processes on one machine share for a table.
 *
 * Say that a program looks up a key a million times a second, while another process may write at
 * any moment. Asking the file system each time would cost more than the lookup. So every writer
 * counts its changes here, and a reader that finds the count unchanged need ask nothing. Writers
 * also take turns here (shard/turns.h), and tell each other what they have synced (wal/overlap.h).
 *
 * Nothing that is stored depends on it. Any bytes are a valid board, it need not survive a crash,
 * and a store that can have none is only slower. Other releases share it, so its layout may never
 * change. */
#ifndef UPW_STORE_BOARD_H
#define UPW_STORE_BOARD_H

#include "base/env.h"

/* What a counter counts. Shards are spread over the first BOARD_SHARDS by their ids. */
enum { BOARD_SHARDS = 256, BOARD_BASE_TABLE = BOARD_SHARDS, BOARD_NEW_SHARDS, BOARD_COUNTERS };
enum { BOARD_TURNS = 400 };

/* A word to sleep on until something changes. Its lowest bit says that someone does. */
typedef atomic_uint board_signal;

typedef struct board_turn {
    _Atomic uint64_t holder, next;
    board_signal signal;
} board_turn;

typedef struct board_log {
    _Atomic uint64_t reserved, published, durable;
    board_signal signal;
} board_log;

typedef struct board {
    atomic_uint total; /* Changes whenever a counter does. */
    /* Each changes before a file is published, and again afterwards. It is odd in between, which
     * keeps readers asking. So even a file whose writer died at that point is seen by all alike,
     * unless another writer with the same counter ended a change at the same time. */
    atomic_uint counters[BOARD_COUNTERS];
    board_turn turns[BOARD_TURNS];
    board_log logs[BOARD_SHARDS];
} board;

/* ---- Changes ---- */

/* The counts up to which one handle knows of every change. Zeroed is ready. */
typedef struct board_reader {
    atomic_uint total, counters[BOARD_COUNTERS];
} board_reader;

/* Around the publishing of a file. `own` is NULL, or a reader that will learn of the change by
 * other means. Both accept a NULL board. */
void board_begin_change(board *b, unsigned counter, board_reader *own);
void board_end_change(board *b, unsigned counter, board_reader *own);

static inline bool board_has_news(const board *b, const board_reader *r) {
    return b->total != r->total;
}

static inline bool board_has_news_of(const board *b, const board_reader *r, unsigned counter) {
    return b->counters[counter] != r->counters[counter];
}

/* The counts at one moment. */
typedef struct board_news {
    unsigned total, counters[BOARD_COUNTERS];
    bool is_new[BOARD_COUNTERS];
} board_news;

/* Take the news before looking at the store, and accept it once the reader has all that the store
 * showed of it. To leave some of it for later, clear `is_new` and pass `all` as false. */
void board_take_news(const board *b, const board_reader *r, board_news *out);
void board_accept_news(board_reader *r, const board_news *news, bool all);

/* ---- Waiting ---- */

/* Read the signal, find that what you wait for has not happened, and then wait with that value. It
 * may return early. */
void board_wait(env *e, board_signal *signal, unsigned seen, int64_t ns);
void board_notify(board_signal *signal);

#endif
