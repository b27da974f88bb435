/* Taking turns with other processes.
 *
 * Say that four processes each add 1 to a row. Each reads the row and logs the sum at the next
 * position, and three find that taken and start again. That is right, but wasteful, and a slow
 * writer might never win. So each first waits for its *turn* at the shard. Maintenance is shared
 * out the same way, so that two processes do not copy the same rows.
 *
 * A turn is a lock that cannot be kept by a process which has been killed or stopped. Its holder
 * shows a pulse, and one without is passed over. So two may believe that it is their turn, and
 * nothing that must be right depends on their not doing so.
 *
 * A turn belongs to a handle, whose threads share it. With a board (store/board.h) it is a word
 * there. Otherwise it is a file in a queue (turn_files.h), which costs several requests, and so is
 * taken only when there is a rival. To be free of deadlock, take them in this order: keys, the
 * table, logs, and then any one of the others. */
#ifndef UPW_SHARD_TURNS_H
#define UPW_SHARD_TURNS_H

#include "shard/turn_files.h"

/* Places on the board. Shards share those of their kind, by their ids. */
enum {
    TURN_LOG = 0,
    TURN_KEYS = TURN_LOG + BOARD_SHARDS, /* One for each class of keys (key_locks.h). */
    TURN_FLUSH = TURN_KEYS + 64,
    TURN_TABLE = TURN_FLUSH + 64, /* hold.h */
    TURN_COMPACT,
    TURN_MERGE,
    TURN_CLEAN_UP,
};

/* One handle's. */
typedef struct turns {
    pool_job pulse_job;
    resources *res;
    uint64_t id; /* The handle's, by which others know it. Never 0. */
    atomic_bool has_pulse_job, is_pulsing;
    turn_files files;

    mutex lock;                  /* Guards the next two. Innermost. */
    uint16_t users[BOARD_TURNS]; /* How often the handle has taken each. */
    bool was_used;               /* Since the last pulse. */
} turns;

/* `all` is zeroed. */
void turns_init(turns *all, resources *res);
void turns_free(turns *all);
/* A handle that keeps to its callers' threads has no pulse. This gives it one, for a write so long
 * that it would otherwise be passed over for ever. */
static inline void turns_allow_thread(turns *all) {
    all->has_pulse_job = true;
}

/* ---- One turn, on any store ---- */

/* One thread at a time may use it, and it must not be moved while it is held. */
typedef struct turn {
    turns *owner;
    unsigned place;
    bool is_held, is_on_board;
    turn_file file;
} turn;

/* `shard` is for TURN_LOG and TURN_FLUSH. */
turn turn_of(turns *all, unsigned kind, const lance_uuid *shard);

enum {
    TURN_IS_BRIEF = 1, /* It will be over well before it would lapse, so it needs no pulse. */
    TURN_IF_FREE = 2,  /* Do not wait. */
    TURN_IF_SOON = 4,  /* With a board, wait for about as long as an interrupt may go unnoticed. */
};

/* Waits for it, or if it is held makes sure that it still is. Sets `is_held`, unless a flag gives
 * up. It fails only if it is interrupted: a queue that cannot be reached keeps nobody waiting. */
STATUS turn_take(turn *t, unsigned flags, upw_error *err);
/* Does nothing unless it is held. */
void turn_release(turn *t);
/* Whether another handle has it, or on a store without a board is waiting for it. */
bool turn_is_wanted(const turn *t);

/* ---- Many at once, which takes a board ---- */

/* Zeroed is empty. */
typedef struct turn_set {
    uint64_t wanted[(BOARD_TURNS + 63) / 64];
    bool is_held;
} turn_set;

static inline void turn_set_add(turn_set *set, unsigned index) {
    set->wanted[index / 64] |= UINT64_C(1) << index % 64;
}

/* Without a board it leaves `is_held` false. */
STATUS turn_set_take(turns *all, turn_set *set, upw_error *err);
/* Whether it is held, and no turn in it has been passed over. */
bool turn_set_is_intact(turns *all, const turn_set *set);
void turn_set_release(turns *all, turn_set *set);

#endif
