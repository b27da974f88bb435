#include "shard/turn_files.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/interrupt.h"

#define DIRECTORY "_upwell/turns"
/* S3 gives times in whole seconds. */
#define LAPSE_NS (4 * NS_PER_SECOND)
#define PULSE_NS NS_PER_SECOND
#define POLL_NS (20 * NS_PER_MS)
#define SLOWEST_POLL_NS (250 * NS_PER_MS)

enum { DIGITS = 16, NAME_BYTES = 3 * DIGITS + 2 };

typedef struct listed_file {
    uint64_t number, handle;
} listed_file;

/* False unless the entry is a file of that queue. */
static bool parse(const store_entry *entry, uint64_t queue, listed_file *out) {
    const char *name = entry->name;
    if (strlen(name) != NAME_BYTES || strtoull(name, NULL, 16) != queue) return false;
    *out = (listed_file){strtoull(name + DIGITS + 1, NULL, 16),
                         strtoull(name + NAME_BYTES - DIGITS, NULL, 16)};
    return true;
}

static store_path path_of(const turn_files *files, const turn_file *t) {
    return store_join(DIRECTORY, "%016" PRIx64 ".%016" PRIx64 ".%016" PRIx64, t->queue, t->number,
                      files->handle);
}

static upw_status put(const turn_files *files, turn_file *t) {
    t->put_ns = steady_now(files->res);
    return store_put(files->res->store, path_of(files, t).text, NULL, 0, 0, NULL);
}

static upw_status pulse_if_due(const turn_files *files, turn_file *t) {
    return steady_now(files->res) - t->put_ns >= PULSE_NS ? put(files, t) : UPW_OK;
}

void turn_files_init(turn_files *files, resources *res, uint64_t handle) {
    *files = (turn_files){res, handle};
    mutex_init(&files->lock);
}

typedef struct queue_state {
    uint64_t last_number;
    size_t rivals, rivals_ahead;
    bool has_own;
} queue_state;

/* The latest file tells it, unless that was put under a wrong clock. One's own is surer. */
static int64_t store_time_ns(const turn_files *files, const turn_file *own,
                             const store_listing *all) {
    bool is_recent = own->number && steady_now(files->res) - own->put_ns < 2 * PULSE_NS;
    int64_t latest_ns = 0;
    for (const store_entry *e = all->at; e < END_OF(all->at, all->count); e++) {
        listed_file t;
        if (is_recent && parse(e, own->queue, &t) && t.handle == files->handle &&
            t.number == own->number)
            return e->modified_ns;
        latest_ns = MAX(latest_ns, e->modified_ns);
    }
    return latest_ns;
}

/* A listing is in order of name, and so of number. Lapsed files are removed on the way. */
static upw_status read_queue(const turn_files *files, const turn_file *own, queue_state *out) {
    store *st = files->res->store;
    store_listing all;
    TRY(store_list(st, DIRECTORY, LIST_DETAILS, &all, NULL));
    int64_t now_ns = store_time_ns(files, own, &all);
    *out = (queue_state){0};
    bool is_past_ours = false;
    for (const store_entry *e = all.at; e < END_OF(all.at, all.count); e++) {
        listed_file t;
        bool is_in_queue = parse(e, own->queue, &t);
        if (llabs(now_ns - e->modified_ns) > LAPSE_NS) {
            (void)!store_remove(st, store_join(DIRECTORY, "%s", e->name).text, NULL);
        } else if (is_in_queue) {
            bool is_ours = t.handle == files->handle;
            out->last_number = t.number;
            out->has_own |= is_ours && t.number == own->number;
            is_past_ours |= is_ours;
            out->rivals += !is_ours;
            out->rivals_ahead += !is_past_ours;
        }
    }
    store_listing_free(&all);
    return UPW_OK;
}

static void leave_queue(const turn_files *files, turn_file *t) {
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0});
    if (t->number) (void)!store_remove(files->res->store, path_of(files, t).text, NULL);
    interrupt_swap(suspended);
    t->number = 0;
}

static void stop_serving(turn_files *files, const turn_file *t) {
    mutex_lock(&files->lock);
    turn_file **link = &files->served;
    while (*link && *link != t) link = &(*link)->next;
    if (*link) *link = t->next;
    mutex_unlock(&files->lock);
}

/* Sets `*served`, or leaves the file waiting. */
static upw_status move_up(const turn_files *files, turn_file *t, bool *served) {
    queue_state q;
    if (t->number) TRY(pulse_if_due(files, t));
    TRY(read_queue(files, t, &q));
    if (!q.has_own) {
        t->number = q.last_number + 1;
        TRY(put(files, t));
        TRY(read_queue(files, t, &q));
    }
    *served = !q.rivals_ahead;
    return UPW_OK;
}

upw_status turn_file_take(turn_files *files, turn_file *t, bool waits, bool *served,
                          upw_error *err) {
    env *e = files->res->env;
    upw_status rc = UPW_OK;
    stop_serving(files, t);
    for (int64_t pause_ns = POLL_NS;; pause_ns = MIN(pause_ns / 8 * 9, SLOWEST_POLL_NS)) {
        if (move_up(files, t, served) != UPW_OK) *served = true;
        if ((rc = interrupt_check(err)) != UPW_OK) *served = false;
        if (*served || !waits || rc != UPW_OK) break;
        e->sleep_ns(e, pause_ns);
    }
    if (!*served) {
        leave_queue(files, t);
        return rc;
    }
    mutex_lock(&files->lock);
    t->next = files->served;
    files->served = t;
    mutex_unlock(&files->lock);
    return UPW_OK;
}

void turn_file_remove(turn_files *files, turn_file *t) {
    stop_serving(files, t);
    leave_queue(files, t);
}

bool turn_files_show_rival(const turn_files *files, uint64_t queue) {
    queue_state q;
    return read_queue(files, &(turn_file){queue}, &q) == UPW_OK && q.rivals;
}

bool turn_files_pulse(turn_files *files) {
    mutex_lock(&files->lock);
    bool any = files->served != NULL;
    for (turn_file *t = files->served; t; t = t->next)
        if (t->number) (void)!pulse_if_due(files, t);
    mutex_unlock(&files->lock);
    return any;
}
