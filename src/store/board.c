#include "store/board.h"

#include "base/buffer.h"

/* Adds 2 to keep the counter odd, or 1 to make it even. A writer that died has left it odd. */
static void count(board *b, unsigned counter, unsigned step, board_reader *own) {
    unsigned before = b->counters[counter];
    while (!atomic_compare_exchange_weak(&b->counters[counter], &before, (before | 1) + step))
        continue;
    unsigned total = b->total++;
    if (own &&
        atomic_compare_exchange_strong(&own->counters[counter], &before, (before | 1) + step))
        atomic_compare_exchange_strong(&own->total, &total, total + 1);
}

void board_begin_change(board *b, unsigned counter, board_reader *own) {
    if (b) count(b, counter, 2, own);
}

void board_end_change(board *b, unsigned counter, board_reader *own) {
    if (b) count(b, counter, 1, own);
}

void board_take_news(const board *b, const board_reader *r, board_news *out) {
    out->total = b->total;
    for (unsigned i = 0; i < BOARD_COUNTERS; i++) {
        out->counters[i] = atomic_load_explicit(&b->counters[i], memory_order_acquire);
        out->is_new[i] = out->counters[i] != r->counters[i];
    }
}

/* Threads may accept their news in any order. An earlier count only makes the reader look again. */
void board_accept_news(board_reader *r, const board_news *news, bool all) {
    for (unsigned i = 0; i < BOARD_COUNTERS; i++) {
        if (!news->is_new[i]) continue;
        if (news->counters[i] & 1)
            all = false;
        else
            r->counters[i] = news->counters[i];
    }
    if (all) r->total = news->total;
}

void board_wait(env *e, board_signal *signal, unsigned seen, int64_t ns) {
    if (!(seen & 1) && !atomic_compare_exchange_strong(signal, &seen, seen | 1)) return;
    if (e->sleep_on)
        e->sleep_on(e, signal, seen | 1, ns);
    else
        e->sleep_ns(e, MIN(ns, 2 * NS_PER_MS));
}

void board_notify(board_signal *signal) {
    unsigned before = *signal;
    while (!atomic_compare_exchange_weak(signal, &before, (before | 1) + 1)) continue;
    if (before & 1) env_wake(signal);
}
