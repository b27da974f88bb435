/* Blocks are found again by their address, in one hash table for the whole process. */
#include "base/budget.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/mem.h"
#include "base/refs.h"
#include "base/thread.h"

enum { BUCKETS = 4096, PARTS = 16, KEPT_BLOCKS_PER_PART = 16 };

/* Of the limit. A use can count on its least, and takes up to its most while others leave that. */
static const struct {
    unsigned least, most;
} parts_of[BUDGET_USES] = {
    [BUDGET_MEMTABLES] = {4, 8}, [BUDGET_CACHE] = {1, 4}, [BUDGET_WORK] = {4, 11}};

struct memory_budget {
    refcount refs;
    memory_budget *root; /* Its parent, or itself. */
    uint64_t part_bytes;
    bool ignores_work;
    atomic_uint_fast64_t held_bytes[BUDGET_USES], spilled_bytes;
    /* Only in a root: the sums over it and its children, and how many of them have memtables. */
    atomic_int_fast64_t total_bytes[BUDGET_USES], memtable_holders;
    atomic_int refusal; /* The errno of a failed spill that has not been reported. */
    char *directory;
};

typedef struct block {
    struct block *_Atomic next;
    uint8_t *data;
    void *allocation; /* What `data` lies in; NULL if it is spilled. */
    size_t size;
    memory_budget *budget;
} block;

static _Thread_local memory_budget *current;
static mutex blocks_lock = PTHREAD_MUTEX_INITIALIZER;
static block *_Atomic blocks[BUCKETS]; /* That one is empty may be read without the lock. */

static void lock_blocks(void) {
    mutex_lock(&blocks_lock);
}

static void unlock_blocks(void) {
    mutex_unlock(&blocks_lock);
}

static void watch_forks(void) {
    pthread_atfork(lock_blocks, unlock_blocks, unlock_blocks);
}

upw_status budget_new(budget_options options, memory_budget **out, upw_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    memory_budget *b;
    TRY(NEW(b, 1, err));
    refs_init(&b->refs);
    b->part_bytes = options.parent ? options.parent->part_bytes : options.limit_bytes / PARTS;
    b->ignores_work = options.ignores_work;
    if (options.directory && STRDUP(b->directory, options.directory, err) != UPW_OK) {
        mem_free(b);
        return UPW_NO_MEMORY;
    }
    b->root = options.parent ? budget_ref(options.parent) : b;
    *out = b;
    return UPW_OK;
}

memory_budget *budget_ref(memory_budget *b) {
    if (b) refs_add(&b->refs);
    return b;
}

void budget_unref(memory_budget *b) {
    if (!b || !refs_drop(&b->refs)) return;

    if (b->root != b) budget_unref(b->root);
    mem_free(b->directory);
    mem_free(b);
}

void budget_note(memory_budget *b, budget_use use, uint64_t bytes) {
    uint64_t before = atomic_exchange(&b->held_bytes[use], bytes);
    b->root->total_bytes[use] += (int64_t)(bytes - before);
    if (use == BUDGET_MEMTABLES && !before != !bytes) b->root->memtable_holders += bytes ? 1 : -1;
}

/* Two threads' notes may reach the sum out of order, and take it below 0 for a moment. */
static uint64_t total_of(const memory_budget *b, budget_use use) {
    int64_t total = atomic_load_explicit(&b->root->total_bytes[use], memory_order_relaxed);
    return (uint64_t)MAX(total, 0);
}

uint64_t budget_room(const memory_budget *b, budget_use use) {
    uint64_t left = PARTS * b->part_bytes;
    for (budget_use other = 0; other < BUDGET_USES; other++) {
        uint64_t held = total_of(b, other);
        if (other != use) left -= MIN(left, MAX(held, parts_of[other].least * b->part_bytes));
    }
    return MIN(MAX(left, parts_of[use].least * b->part_bytes), parts_of[use].most * b->part_bytes);
}

/* Say that idle tables' memtables have all the room. They give it up within a second, and until
 * then a busy table may go over the limit by a fraction of an equal share. */
uint64_t budget_memtable_room(const memory_budget *b) {
    enum { FRACTION = 4 };
    uint64_t room = budget_room(b, BUDGET_MEMTABLES), total = total_of(b, BUDGET_MEMTABLES);
    uint64_t own = b->held_bytes[BUDGET_MEMTABLES], others = total - MIN(total, own);
    int64_t holders = b->root->memtable_holders;
    return MAX(room - MIN(room, others), room / FRACTION / (uint64_t)MAX(holders, 1));
}

bool budget_wants_flush(const memory_budget *b) {
    uint64_t total = total_of(b, BUDGET_MEMTABLES), own = b->held_bytes[BUDGET_MEMTABLES];
    int64_t holders = b->root->memtable_holders;
    return holders > 1 && total > budget_room(b, BUDGET_MEMTABLES) / 4 * 3 &&
           own >= total / (uint64_t)holders;
}

uint64_t budget_held_bytes(const memory_budget *b) {
    uint64_t total = 0;
    for (budget_use use = 0; use < BUDGET_USES; use++) total += b->held_bytes[use];
    return total;
}

uint64_t budget_spilled_bytes(const memory_budget *b) {
    return b->spilled_bytes;
}

memory_budget *budget_current(void) {
    return current;
}

memory_budget *budget_enter(memory_budget *b) {
    memory_budget *outer = current;
    current = b && !b->ignores_work ? b : NULL;
    return outer;
}

void budget_restore(memory_budget *outer, bool out_of_memory, upw_error *err) {
    int cause = current && out_of_memory ? atomic_exchange(&current->refusal, 0) : 0;
    current = outer;
    if (!cause) return;
    char room[128];
    error_set(err, UPW_NO_MEMORY,
              "this work does not fit the memory budget, and no temporary file could take the "
              "rest: %s. Free some disk space, set TMPDIR, or raise the budget",
              strerror_r(cause, room, sizeof room));
}

/* ---- Spilling ---- */

static int open_nameless(const char *directory) {
    int fd = open(directory, O_RDWR | O_TMPFILE | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 || (errno != EOPNOTSUPP && errno != EISDIR)) return fd;
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/.upwell-XXXXXX", directory) >= PATH_MAX) return -1;
    if ((fd = mkostemp(path, O_CLOEXEC)) >= 0) unlink(path);
    return fd;
}

/* Gives 0 or an errno. The space is claimed first, or a full disk would later be a SIGBUS. As much
 * again is left for the WAL. */
static int claim_space(int fd, size_t size) {
    struct statvfs disk;
    if (fstatvfs(fd, &disk) == 0 && disk.f_blocks && size > disk.f_bavail / 2 * disk.f_frsize)
        return ENOSPC;
    int cause;
    do cause = posix_fallocate(fd, 0, (off_t)size);
    while (cause == EINTR);
    return cause;
}

static int spill_into(const char *directory, block *k) {
    int fd = open_nameless(directory);
    if (fd < 0) return errno;
    int cause = claim_space(fd, k->size);
    if (!cause) k->data = mmap(NULL, k->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (!cause && k->data == MAP_FAILED) cause = errno;
    close(fd);
    return cause;
}

static bool spill(memory_budget *b, block *k) {
    const char *places[] = {b->directory, secure_getenv("TMPDIR"), "/var/tmp", "/tmp"};
    int first_cause = 0;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (!places[i]) continue;
        int cause = spill_into(places[i], k);
        if (!cause) {
            b->spilled_bytes += k->size;
            return true;
        }
        if (!first_cause) first_cause = cause;
    }
    b->refusal = first_cause;
    return false;
}

/* ---- Blocks ---- */

/* A large block must leave some room, since the small ones that follow it come and go too often to
 * be worth a file each. */
static bool charge(memory_budget *b, size_t size) {
    uint64_t room = budget_room(b, BUDGET_WORK), needed = size + MIN(size, room / 8);
    atomic_int_fast64_t *total = &b->root->total_bytes[BUDGET_WORK];
    int_fast64_t held = *total;
    do {
        if ((uint64_t)held + needed > room) return false;
    } while (!atomic_compare_exchange_weak(total, &held, held + (int64_t)size));
    b->held_bytes[BUDGET_WORK] += size;
    return true;
}

static void refund(memory_budget *b, size_t size) {
    b->root->total_bytes[BUDGET_WORK] -= (int64_t)size;
    b->held_bytes[BUDGET_WORK] -= size;
}

static bool place_in_memory(memory_budget *b, block *k) {
    memory_budget *outer = budget_enter(NULL);
    k->allocation = mem_alloc(k->size + BUDGET_ALIGNMENT, 1);
    current = outer;
    if (k->allocation)
        k->data = (uint8_t *)k->allocation + (-(uintptr_t)k->allocation % BUDGET_ALIGNMENT);
    else
        refund(b, k->size);
    return k->allocation;
}

static block *_Atomic *bucket_of(const void *memory) {
    return &blocks[hash_u64((uintptr_t)memory) % BUCKETS];
}

void *budget_allocate(memory_budget *b, size_t size) {
    block *k = mem_zalloc(1, sizeof *k);
    if (!k) return NULL;
    k->size = size;
    if (!(charge(b, size) ? place_in_memory(b, k) : spill(b, k))) {
        mem_free(k);
        return NULL;
    }
    k->budget = budget_ref(b);
    lock_blocks();
    k->next = *bucket_of(k->data);
    *bucket_of(k->data) = k;
    unlock_blocks();
    return k->data;
}

static block *find_block(const void *memory, bool remove) {
    block *_Atomic *link = bucket_of(memory);
    if (!*link) return NULL;
    lock_blocks();
    block *k;
    while ((k = *link) && k->data != memory) link = &k->next;
    if (k && remove) *link = k->next;
    unlock_blocks();
    return k;
}

bool budget_owns(const void *memory) {
    return find_block(memory, false);
}

/* malloc keeps what one thread frees for that thread, so each would come to hold its own peak.
 * Blocks that are small beside the limit are left to it, as fresh pages are slow. */
static void return_pages(const block *k) {
    if (k->size < k->budget->part_bytes / KEPT_BLOCKS_PER_PART) return;
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skip = -(uintptr_t)k->data % page;
    if (k->size > skip) madvise(k->data + skip, (k->size - skip) / page * page, MADV_DONTNEED);
}

bool budget_release(void *memory) {
    block *k = find_block(memory, true);
    if (!k) return false;
    if (k->allocation) {
        return_pages(k);
        mem_free(k->allocation);
        refund(k->budget, k->size);
    } else {
        munmap(k->data, k->size);
        k->budget->spilled_bytes -= k->size;
    }
    budget_unref(k->budget);
    mem_free(k);
    return true;
}
