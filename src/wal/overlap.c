#include "wal/overlap.h"

#include "base/hash.h"

enum { POSITION_BITS = 40, MAX_RESERVED = 64 };
#define POSITION_MASK ((UINT64_C(1) << POSITION_BITS) - 1)

static board_log *log_of(const wal_writer *w) {
    board *b = store_board_for_writing(w->res->store);
    return b ? &b->logs[shard_board_slot(w->address.id)] : NULL;
}

/* Several logs may share a place on the board, so each word says which one it is about. */
static uint64_t identity(const wal_writer *w) {
    const char *directory = w->address.directory.name;
    return hash_bytes(directory, strlen(directory),
                      hash_bytes(&w->address.id, sizeof w->address.id, w->epoch));
}

static uint64_t word_of(const wal_writer *w, uint64_t position) {
    return identity(w) << POSITION_BITS | (position & POSITION_MASK);
}

/* 0 if the word is about another log. */
static uint64_t position_in(const wal_writer *w, uint64_t word) {
    return word == word_of(w, word) ? word & POSITION_MASK : 0;
}

/* An acknowledgement rests on this one, so all of its bits go to ruling out a mistake. */
static uint64_t durable_word(const wal_writer *w, uint64_t position) {
    return hash_u64(identity(w) + position);
}

static uint64_t tail_of(const wal_writer *w, const board_log *log) {
    uint64_t published = position_in(w, log->published);
    return MAX(w->at.next_position - 1, published);
}

uint64_t wal_reserve_position(const wal_writer *w) {
    board_log *log = log_of(w);
    if (!log) return w->at.next_position;
    for (uint64_t word = log->reserved;;) {
        uint64_t tail = tail_of(w, log), last = position_in(w, word);
        if (last < tail || last > tail + MAX_RESERVED) last = tail;
        if (atomic_compare_exchange_weak(&log->reserved, &word, word_of(w, last + 1)))
            return last + 1;
    }
}

/* False once the time is up. */
static bool wait_until(const wal_writer *w, board_log *log, unsigned seen, int64_t end_ns) {
    int64_t left_ns = end_ns - steady_now(w->res);
    if (left_ns > 0) board_wait(w->res->env, &log->signal, seen, left_ns);
    return left_ns > 0;
}

bool wal_await_position(const wal_writer *w, uint64_t position, int64_t patience_ns) {
    board_log *log = log_of(w);
    for (int64_t end_ns = steady_now(w->res) + patience_ns; log;) {
        unsigned seen = log->signal;
        uint64_t tail = tail_of(w, log);
        if (tail + 1 >= position) return tail < position;
        if (wait_until(w, log, seen, end_ns)) continue;
        /* Someone has not used a reservation. This writer fills the gap, and the rest start anew.
         */
        log->reserved = word_of(w, tail + 1);
        break;
    }
    return true;
}

bool wal_await_durable(const wal_writer *w, int64_t patience_ns) {
    board_log *log = log_of(w);
    for (int64_t end_ns = steady_now(w->res) + patience_ns; log;) {
        unsigned seen = log->signal;
        if (log->durable == durable_word(w, w->at.next_position - 1)) return true;
        if (!wait_until(w, log, seen, end_ns)) break;
    }
    return false;
}

void wal_note_published(const wal_writer *w) {
    board_log *log = log_of(w);
    if (!log) return;
    /* The board may be from before the log was restored from a backup. */
    uint64_t stale = durable_word(w, w->at.next_position);
    atomic_compare_exchange_strong(&log->durable, &stale, 0);
    log->published = word_of(w, w->at.next_position);
    board_notify(&log->signal);
}

void wal_note_durable(const wal_writer *w) {
    board_log *log = log_of(w);
    if (!log) return;
    log->durable = durable_word(w, w->at.next_position);
    board_notify(&log->signal);
}
