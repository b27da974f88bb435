#include "shard/turns.h"

#include "base/bits.h"
#include "base/interrupt.h"

/* A word on the board has 32 bits of a handle's id, and the time of its last pulse in ms. */
enum {
    LAPSE_MS = 500,
    NEXT_LAPSE_MS = 30, /* For a waiter's claim to be next, which it renews as it waits. */
    FLUSH_PLACES = TURN_TABLE - TURN_FLUSH,
};
#define PULSE_NS (100 * NS_PER_MS)
#define IDLE_NS (3600 * NS_PER_SECOND)
#define SOON_NS (50 * NS_PER_MS)
/* A handle that has just had a turn would usually get the next before a sleeping one wakes. That
 * is the quickest way, until the other has waited for this long. */
#define FAIR_AFTER_NS NS_PER_MS

_Static_assert((int)TURN_CLEAN_UP < (int)BOARD_TURNS, "every turn has a place on the board");

static uint64_t word_at(const turns *all, int64_t now_ns) {
    return all->id << 32 | (uint32_t)(now_ns / NS_PER_MS);
}

static bool is_ours(const turns *all, uint64_t word) {
    return word >> 32 == (uint32_t)all->id;
}

/* A time that lies ahead is from before the machine was started. */
static bool is_rivals(const turns *all, uint64_t word, uint64_t now, int32_t lapse_ms) {
    int32_t age_ms = (int32_t)((uint32_t)now - (uint32_t)word);
    return word && !is_ours(all, word) && age_ms < lapse_ms && age_ms > -LAPSE_MS;
}

static void replace_if_ours(const turns *all, _Atomic uint64_t *place, uint64_t with) {
    uint64_t word = *place;
    if (is_ours(all, word)) atomic_compare_exchange_strong(place, &word, with);
}

/* ---- The pulse ---- */

static job_delay pulse(pool_job *self) {
    turns *all = (turns *)self;
    bool has_files = turn_files_pulse(&all->files);
    mutex_lock(&all->lock);
    board *b = all->res->store->board;
    uint64_t now = word_at(all, steady_now(all->res));
    bool goes_on = has_files || all->was_used;
    for (unsigned place = 0; place < BOARD_TURNS; place++) {
        if (all->users[place]) replace_if_ours(all, &b->turns[place].holder, now);
        goes_on |= all->users[place] > 0;
    }
    all->was_used = false;
    all->is_pulsing = goes_on;
    mutex_unlock(&all->lock);
    return (job_delay){goes_on ? PULSE_NS : IDLE_NS};
}

static void keep_pulsing(turns *all) {
    mutex_lock(&all->lock);
    all->was_used = true;
    bool starts = all->has_pulse_job && !atomic_exchange(&all->is_pulsing, true);
    mutex_unlock(&all->lock);
    if (starts) pool_wake(all->res->pool, &all->pulse_job);
}

void turns_init(turns *all, resources *res) {
    all->pulse_job = (pool_job){pulse, JOB_COUNT};
    all->res = res;
    all->id = res->env->random(res->env) | 1;
    all->has_pulse_job = !res->keeps_to_callers_threads;
    turn_files_init(&all->files, res, all->id);
    mutex_init(&all->lock);
}

void turns_free(turns *all) {
    if (all->has_pulse_job) pool_cancel(all->res->pool, &all->pulse_job);
}

/* ---- On the board ---- */

/* The board is looked up each time, and never goes away once it is there. */
static board_turn *place_of(const turns *all, unsigned place) {
    return &((board *)all->res->store->board)->turns[place];
}

/* Threads that log to shards of one place could overlap for ever, so they let a waiting rival in.
 */
static bool try_place(turns *all, unsigned place, uint64_t now) {
    board_turn *t = place_of(all, place);
    mutex_lock(&all->lock);
    uint64_t holder = t->holder;
    bool joins = is_ours(all, holder) && place >= TURN_KEYS;
    bool taken = (joins || (!is_rivals(all, holder, now, LAPSE_MS) &&
                            !is_rivals(all, t->next, now, NEXT_LAPSE_MS))) &&
                 atomic_compare_exchange_strong(&t->holder, &holder, now);
    all->users[place] += taken;
    mutex_unlock(&all->lock);
    return taken;
}

static upw_status take_place(turns *all, unsigned place, int64_t patience_ns, bool *taken,
                             upw_error *err) {
    upw_status rc = UPW_OK;
    for (int64_t started_ns = steady_now(all->res), now_ns = started_ns; rc == UPW_OK;
         now_ns = steady_now(all->res)) {
        board_turn *t = place_of(all, place);
        unsigned seen = t->signal;
        uint64_t now = word_at(all, now_ns);
        if ((*taken = try_place(all, place, now)) || now_ns - started_ns >= patience_ns) break;
        bool is_due = now_ns - started_ns >= FAIR_AFTER_NS;
        if (is_due && !is_rivals(all, t->next, now, NEXT_LAPSE_MS)) t->next = now;
        board_wait(all->res->env, &t->signal, seen, is_due ? INTERRUPT_POLL_NS : FAIR_AFTER_NS);
        rc = interrupt_check(err);
    }
    replace_if_ours(all, &place_of(all, place)->next, 0);
    return rc;
}

static void release_place(turns *all, unsigned place) {
    board_turn *t = place_of(all, place);
    mutex_lock(&all->lock);
    bool is_last = --all->users[place] == 0;
    if (is_last) replace_if_ours(all, &t->holder, 0);
    mutex_unlock(&all->lock);
    if (is_last) board_notify(&t->signal);
}

/* ---- One turn ---- */

turn turn_of(turns *all, unsigned kind, const lance_uuid *shard) {
    unsigned slot = shard ? shard_board_slot(*shard) : 0;
    return (turn){all, kind + (kind == TURN_FLUSH ? slot % FLUSH_PLACES : slot),
                  .file = {.queue = kind + (shard ? load_u64(shard->bytes) : 0)}};
}

upw_status turn_take(turn *t, unsigned flags, upw_error *err) {
    turns *all = t->owner;
    upw_status rc;
    if ((t->is_held && !t->is_on_board) || !store_board_for_writing(all->res->store)) {
        rc = turn_file_take(&all->files, &t->file, !(flags & TURN_IF_FREE), &t->is_held, err);
        flags &= ~(unsigned)TURN_IS_BRIEF;
    } else {
        if (t->is_held && is_ours(all, place_of(all, t->place)->holder)) return UPW_OK;
        turn_release(t);
        rc = take_place(all, t->place,
                        flags & TURN_IF_FREE   ? 0
                        : flags & TURN_IF_SOON ? SOON_NS
                                               : INT64_MAX,
                        &t->is_held, err);
        t->is_on_board = true;
    }
    if (t->is_held && !(flags & TURN_IS_BRIEF)) keep_pulsing(all);
    return rc;
}

void turn_release(turn *t) {
    if (t->is_held && t->is_on_board)
        release_place(t->owner, t->place);
    else if (t->is_held)
        turn_file_remove(&t->owner->files, &t->file);
    t->is_held = t->is_on_board = false;
}

bool turn_is_wanted(const turn *t) {
    turns *all = t->owner;
    if (!all->res->store->board) return turn_files_show_rival(&all->files, t->file.queue);
    return is_rivals(all, place_of(all, t->place)->holder, word_at(all, steady_now(all->res)),
                     LAPSE_MS);
}

/* ---- Many at once ---- */

/* The first place of the set from there on, or BOARD_TURNS. */
static unsigned next_place(const turn_set *set, unsigned from) {
    while (from < BOARD_TURNS && !bit_get(set->wanted, from))
        from = set->wanted[from / 64] >> from % 64 ? from + 1 : (from | 63) + 1;
    return MIN(from, BOARD_TURNS);
}

static void release_below(turns *all, const turn_set *set, unsigned end) {
    for (unsigned place = next_place(set, 0); place < end; place = next_place(set, place + 1))
        release_place(all, place);
}

upw_status turn_set_take(turns *all, turn_set *set, upw_error *err) {
    ASSERT(!set->is_held);
    if (!store_board_for_writing(all->res->store)) return UPW_OK;
    for (unsigned place = next_place(set, 0), count = 0; place < BOARD_TURNS;
         place = next_place(set, place + 1)) {
        upw_status rc = take_place(all, place, INT64_MAX, &(bool){0}, err);
        if (rc != UPW_OK) {
            release_below(all, set, place);
            return rc;
        }
        if (!count++) keep_pulsing(all);
    }
    set->is_held = true;
    return UPW_OK;
}

bool turn_set_is_intact(turns *all, const turn_set *set) {
    unsigned place = set->is_held ? next_place(set, 0) : 0;
    while (set->is_held && place < BOARD_TURNS && is_ours(all, place_of(all, place)->holder))
        place = next_place(set, place + 1);
    return place == BOARD_TURNS;
}

void turn_set_release(turns *all, turn_set *set) {
    if (set->is_held) release_below(all, set, BOARD_TURNS);
    set->is_held = false;
}
