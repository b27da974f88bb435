#include "store/mapping.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22 /* Older kernels refuse it, with EINVAL. */
#endif

/* The handler takes this as a reader. That cannot deadlock: a writer touches no mapping, and with
 * the default attributes a thread that is a reader already gets it again at once. */
static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static mapping_set *sets;
static size_t page_bytes; /* 0 until the handler is first installed. */
static struct sigaction earlier;

void mapping_mark_lost(const mapping *m) {
    atomic_compare_exchange_strong(&m->set->lost, &(mapping *){NULL}, (mapping *)m);
}

upw_status mapping_fail(const mapping *lost, upw_error *err) {
    return FAIL(err, UPW_CORRUPT,
                "%s was cut short, overwritten or became unreadable while it was in use; open the "
                "table again, and repair it if that fails",
                lost->name);
}

/* ---- The handler (M1) ---- */

static uint8_t *page_start(const uint8_t *address) {
    return (uint8_t *)address - (uintptr_t)address % page_bytes;
}

/* The mark comes first, since other threads read the zeros without a signal. They are writable, as
 * the S3 cache may be copying a chunk into that range. */
static bool replace_lost_pages(const mapping *m, const uint8_t *address) {
    if ((uintptr_t)address - (uintptr_t)m->data >= m->size) return false;
    mapping_mark_lost(m);
    uint8_t *start = page_start(address);
    return mmap(start, (size_t)(m->data + m->size - start), PROT_READ | PROT_WRITE,
                MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

/* A crash reporter that was installed after us, such as Python's faulthandler, prints its report,
 * puts our handler back and raises the signal again, now without the address. If one of our files
 * is short, that was probably the cause. Returning makes the same read fault again, and then it
 * reaches us directly. */
static bool could_have_faulted(const mapping *m, const uint8_t *unknown) {
    (void)unknown;
    return m->set->lost == m ||
           (madvise(page_start(m->data + m->size - 1), 1, MADV_POPULATE_READ) != 0 &&
            errno == EFAULT);
}

static bool holds_for_some(bool (*test)(const mapping *, const uint8_t *), const void *address) {
    if (pthread_rwlock_rdlock(&lock) != 0) return false;
    bool found = false;
    for (const mapping_set *set = sets; set && !found; set = set->next)
        for (size_t i = 0; i < set->members.count && !found; i++)
            found = test(set->members.at[i], address);
    pthread_rwlock_unlock(&lock);
    return found;
}

static bool is_function(const struct sigaction *action) {
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void pass_on(int number, siginfo_t *info, void *context) {
    if (is_function(&earlier) && earlier.sa_flags & SA_SIGINFO) {
        earlier.sa_sigaction(number, info, context);
    } else if (is_function(&earlier)) {
        earlier.sa_handler(number);
    } else if (earlier.sa_handler == SIG_DFL || info->si_code > 0) { /* No fault is ignored. */
        signal(number, SIG_DFL);
        raise(number);
    }
}

static void on_bus_error(int number, siginfo_t *info, void *context) {
    int saved = errno;
    bool raised_here = info->si_code == SI_TKILL && info->si_pid == getpid();
    bool ours = info->si_code == BUS_ADRERR
                    ? holds_for_some(replace_lost_pages, info->si_addr)
                    : raised_here && holds_for_some(could_have_faulted, NULL);
    errno = saved;
    if (!ours) pass_on(number, info, context);
}

static void lock_for_writing(void) {
    pthread_rwlock_wrlock(&lock);
}

static void unlock(void) {
    pthread_rwlock_unlock(&lock);
}

static void unlock_in_child(void) {
    lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
}

static void watch_forks(void) {
    pthread_atfork(lock_for_writing, unlock, unlock_in_child);
}

/* With the lock held. A handler that came after ours stays in front, since it may pass the signal
 * to us, and we would pass it back. But one that came before ours may have restored the default. */
static void install_handler(void) {
    struct sigaction now,
        ours = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    if (sigaction(SIGBUS, NULL, &now) != 0 || (page_bytes && is_function(&now))) return;
    page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    earlier = now;
    sigaction(SIGBUS, &ours, NULL);
}

/* The library may be unloaded. */
__attribute__((destructor)) static void remove_handler(void) {
    struct sigaction now;
    if (sigaction(SIGBUS, NULL, &now) == 0 && now.sa_sigaction == on_bus_error)
        sigaction(SIGBUS, &earlier, NULL);
}

/* ---- Sets ---- */

upw_status mapping_set_new(mapping_set **out, upw_error *err) {
    TRY(NEW(*out, 1, err));
    refs_init(&(*out)->refs);
    return UPW_OK;
}

mapping_set *mapping_set_ref(mapping_set *set) {
    refs_add(&set->refs);
    return set;
}

void mapping_set_unref(mapping_set *set) {
    if (!set || !refs_drop(&set->refs)) return;
    mem_free(set->lost);
    mem_free(set->members.at);
    mem_free(set);
}

upw_status mappings_recheck(mapping_set *set, upw_error *err) {
    if (set && set->count) {
        pthread_rwlock_rdlock(&lock);
        for (size_t i = 0; i < set->members.count; i++) mapping_recheck(set->members.at[i]);
        unlock();
    }
    return mappings_check(set, err);
}

/* ---- Mappings ---- */

/* Nothing is allocated under the lock: a fork takes the allocator's locks and this one in either
 * order. */
static upw_status join(mapping_set *set, mapping *m, upw_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    mapping **room = NULL;
    size_t capacity = 0;
    for (lock_for_writing(); set->members.count == set->members.capacity; lock_for_writing()) {
        size_t count = set->members.count;
        if (capacity > count) {
            mapping **old = set->members.at;
            if (count) memcpy(room, old, count * sizeof *room);
            set->members.at = room;
            set->members.capacity = capacity;
            room = old;
            break;
        }
        unlock();
        mem_free(room);
        TRY(ALLOC(room, capacity = 2 * count + 16, err));
    }
    install_handler();
    if (set->members.count == 0) {
        if ((set->next = sets)) sets->link = &set->next;
        *(set->link = &sets) = set;
    }
    m->set = mapping_set_ref(set);
    set->members.at[m->position = set->members.count] = m;
    set->count = ++set->members.count;
    unlock();
    mem_free(room);
    return UPW_OK;
}

static void leave(const mapping *m) {
    mapping_set *set = m->set;
    lock_for_writing();
    set->count = --set->members.count;
    mapping *last = set->members.at[set->members.count];
    set->members.at[last->position = m->position] = last;
    if (set->members.count == 0 && (*set->link = set->next)) set->next->link = set->link;
    unlock();
}

upw_status mapping_register(mapping_set *set, void *data, size_t size, const char *directory,
                            const char *file, mapping **out, upw_error *err) {
    size_t name_bytes = strlen(directory) + strlen(file) + sizeof "/";
    mapping *m = mem_zalloc(1, sizeof *m + name_bytes);
    if (m) {
        snprintf(m->name, name_bytes, "%s/%s", directory, file);
        m->data = data;
        m->size = size;
    }
    if (m && join(set, m, err) == UPW_OK) {
        *out = m;
        return UPW_OK;
    }
    mem_free(m);
    munmap(data, size);
    return FAIL_MEMORY(err);
}

void mapping_choose_witness(mapping *m, size_t offset) {
    if (atomic_exchange(&m->has_witness, true)) return;
    m->witnessed = load_u64(m->data + offset);
    atomic_store_explicit(&m->witness, m->data + offset, memory_order_release);
}

void mapping_free(mapping *m) {
    if (!m) return;
    mapping_set *set = m->set;
    mapping_recheck(m); /* What was read from it may have yet to be stored. */
    leave(m);
    munmap(m->data, m->size);
    if (set->lost != m) mem_free(m);
    mapping_set_unref(set);
}
