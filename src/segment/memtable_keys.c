#include "segment/memtable_keys.h"

#include <stdatomic.h>
#include <string.h>

#include "base/mem.h"

enum { FIRST_ROOM = 64, LOOK_AHEAD = 8 };

/* A slot is tag << 32 | (row + 1), or 0. Storing it with release order publishes the row's link. */
typedef struct slots {
    struct slots *outgrown;
    size_t room; /* For this many rows, in twice as many slots. */
    uint32_t *previous;
    _Atomic uint64_t at[];
} slots;

struct memtable_keys {
    _Atomic(slots *) current;
    uint32_t rows;
};

/* The slot that has the tag, or the empty one where it belongs. */
static size_t find_slot(const slots *s, uint32_t tag, uint64_t *entry) {
    size_t mask = 2 * s->room - 1, i = tag & mask;
    while ((*entry = atomic_load_explicit(&s->at[i], memory_order_acquire)) && *entry >> 32 != tag)
        i = (i + 1) & mask;
    return i;
}

static upw_status grow(memtable_keys *m, size_t rows, upw_error *err) {
    slots *old = atomic_load_explicit(&m->current, memory_order_relaxed);
    size_t room = old ? old->room : FIRST_ROOM;
    while (room < rows) room *= 2;
    slots *s = mem_alloc(1, sizeof *s + room * (2 * sizeof(uint64_t) + sizeof(uint32_t)));
    if (!s) return FAIL_MEMORY(err);
    s->outgrown = old;
    s->room = room;
    s->previous = (uint32_t *)(s->at + 2 * room);
    memset(s->at, 0, 2 * room * sizeof(uint64_t));
    if (old) memcpy(s->previous, old->previous, m->rows * sizeof(uint32_t));
    for (size_t i = 0; old && i < 2 * old->room; i++) {
        uint64_t entry = atomic_load_explicit(&old->at[i], memory_order_relaxed), empty;
        if (entry)
            atomic_store_explicit(&s->at[find_slot(s, (uint32_t)(entry >> 32), &empty)], entry,
                                  memory_order_relaxed);
    }
    atomic_store_explicit(&m->current, s, memory_order_release);
    return UPW_OK;
}

upw_status memtable_keys_new(memtable_keys **out, upw_error *err) {
    memtable_keys *m;
    TRY(NEW(m, 1, err));
    upw_status rc = grow(m, 0, err);
    if (rc == UPW_OK)
        *out = m;
    else
        mem_free(m);
    return rc;
}

void memtable_keys_free(memtable_keys *m) {
    if (!m) return;
    for (slots *s = atomic_load(&m->current), *next; s; s = next) {
        next = s->outgrown;
        mem_free(s);
    }
    mem_free(m);
}

void memtable_keys_prefetch(const memtable_keys *m, uint32_t tag) {
    const slots *s = atomic_load_explicit(&m->current, memory_order_acquire);
    __builtin_prefetch((const void *)&s->at[tag & (2 * s->room - 1)]);
}

upw_status memtable_keys_add(memtable_keys *m, const uint32_t *tags, size_t count, upw_error *err) {
    if (m->rows + count > atomic_load(&m->current)->room) TRY(grow(m, m->rows + count, err));
    slots *s = atomic_load(&m->current);
    for (size_t i = 0; i < count; i++, m->rows++) {
        if (i + LOOK_AHEAD < count) memtable_keys_prefetch(m, tags[i + LOOK_AHEAD]);
        uint64_t entry;
        size_t slot = find_slot(s, tags[i], &entry);
        s->previous[m->rows] = (uint32_t)entry - 1;
        atomic_store_explicit(&s->at[slot], (uint64_t)tags[i] << 32 | (m->rows + 1),
                              memory_order_release);
    }
    return UPW_OK;
}

uint32_t memtable_keys_rows(const memtable_keys *m) {
    return m->rows;
}

uint32_t memtable_keys_newest(const memtable_keys *m, uint32_t tag, uint32_t limit) {
    const slots *s = atomic_load_explicit(&m->current, memory_order_acquire);
    uint64_t entry;
    find_slot(s, tag, &entry);
    uint32_t row = (uint32_t)entry - 1;
    while (row != NO_ROW && row >= limit) row = s->previous[row];
    return row;
}

uint32_t memtable_keys_previous(const memtable_keys *m, uint32_t row) {
    return atomic_load_explicit(&m->current, memory_order_acquire)->previous[row];
}
