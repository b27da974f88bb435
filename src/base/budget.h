/* One limit on the memory of memtables, the cache and other work, for one table or several.
 *
 * Memtables and the cache report what they hold and keep to their room by themselves: writers wait
 * for a flush, and the cache evicts. Work is whatever a thread does between budget_enter and
 * budget_leave, with the tasks that it gives to parallel_for. Each of its large allocations is
 * charged until it is freed, by whichever thread. One that does not fit is *spilled*: it is a
 * mapping of a nameless temporary file, which the system writes out and reads back as memory runs
 * short. So work uses mem.h as usual, never waits for memory, and cannot tell the two kinds apart.
 *
 * Tables that share a limit each have a budget of their own, whose `parent` has the limit. So each
 * can tell what it holds, and spill to its own disk.
 *
 * Every call is thread-safe. */
#ifndef UPW_BASE_BUDGET_H
#define UPW_BASE_BUDGET_H

#include "base/error.h"

enum { BUDGET_BLOCK_BYTES = 64 << 10 }; /* Smaller allocations are not charged. */

typedef struct memory_budget memory_budget;
typedef enum { BUDGET_MEMTABLES, BUDGET_CACHE, BUDGET_WORK, BUDGET_USES } budget_use;

typedef struct budget_options {
    uint64_t limit_bytes; /* Unused with a parent. */

    /* Spills go to the first that takes them of this, $TMPDIR, /var/tmp and /tmp. May be NULL. */
    const char *directory;
    bool ignores_work;
    memory_budget *parent;
} budget_options;

/* A charged block keeps its budget alive. */
STATUS budget_new(budget_options options, memory_budget **out, upw_error *err);
/* Both accept NULL. */
memory_budget *budget_ref(memory_budget *b);
void budget_unref(memory_budget *b);

/* What this budget's memtables or its cache hold now. */
void budget_note(memory_budget *b, budget_use use, uint64_t bytes);
/* What a use may hold just now, in all the budgets with this limit: its own share, and some of what
 * the other uses leave. */
uint64_t budget_room(const memory_budget *b, budget_use use);
/* The part of that which this budget's memtables may have: what the other tables leave, but never
 * so little that they could starve this one. */
uint64_t budget_memtable_room(const memory_budget *b);
/* Whether memtables have nearly filled a shared limit, and this budget's are among the larger. */
bool budget_wants_flush(const memory_budget *b);
/* By all of this budget's uses, without what is spilled. */
uint64_t budget_held_bytes(const memory_budget *b);
uint64_t budget_spilled_bytes(const memory_budget *b);

/* `b` may be NULL, for none. Gives the thread's budget so far, for budget_leave. */
memory_budget *budget_enter(memory_budget *b);
void budget_restore(memory_budget *outer, bool out_of_memory, upw_error *err);
/* Gives `rc`. If that is UPW_NO_MEMORY because a block could not be spilled, `err` says so. */
static inline upw_status budget_leave(memory_budget *outer, upw_status rc, upw_error *err) {
    budget_restore(outer, rc == UPW_NO_MEMORY, err);
    return rc;
}

/* ---- For mem.c and parallel.c ---- */

enum { BUDGET_ALIGNMENT = 4096 }; /* Of every block, so that few other pointers need a look. */

memory_budget *budget_current(void);
/* NULL on failure. */
void *budget_allocate(memory_budget *b, size_t size);
bool budget_owns(const void *memory);
/* Does nothing, and gives false, unless the memory is a block of some budget. */
bool budget_release(void *memory);

#endif
