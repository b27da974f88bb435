#include "snapshot/pins.h"

#include <unistd.h>

static mutex lock = PTHREAD_MUTEX_INITIALIZER;
static pin *pins;

static void before_fork(void) {
    mutex_lock(&lock);
}

static void in_parent(void) {
    mutex_unlock(&lock);
}

/* Some belong to threads that the child does not have. */
static void in_child(void) {
    pins = NULL;
    mutex_unlock(&lock);
}

static void watch_forks(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}

static void lock_pins(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    mutex_lock(&lock);
}

void pin_snapshot(pin *p, const snapshot *s) {
    const store *st = s->views.count ? s->views.at[0].segment->store : NULL;
    if (!st || !store_is_remote(st)) return;
    lock_pins();
    *p = (pin){pins, &pins, st, s->catalog->version, getpid()};
    if (pins) pins->link = &p->next;
    pins = p;
    mutex_unlock(&lock);
}

void pin_release(pin *p) {
    if (!p->store || p->process != getpid()) return;
    lock_pins();
    if ((*p->link = p->next)) p->next->link = p->link;
    mutex_unlock(&lock);
    *p = (pin){0};
}

uint64_t oldest_pinned_version(const store *st) {
    uint64_t oldest = UINT64_MAX;
    lock_pins();
    for (const pin *p = pins; p; p = p->next)
        if (strcmp(p->store->uri, st->uri) == 0) oldest = MIN(oldest, p->version);
    mutex_unlock(&lock);
    return oldest;
}
