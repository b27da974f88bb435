/* An LRU cache with lock striping. Keys are spread over stripes, each a chained hash table and a
 * list in order of use under its own lock. The capacity is shared, so one large entry can displace
 * entries of every stripe. No thread holds two locks. */
#include "lance/file/page_cache.h"

#include "base/hash.h"
#include "base/thread.h"
#include "lance/file/overflow.h"

enum { STRIPES = 16, ENTRY_OVERHEAD = 384, TYPICAL_ENTRY = 4096, MAX_BUCKETS = 1 << 14 };
enum { PINNED_SHARE = 4 }; /* At most a quarter of the capacity is pinned. */

typedef struct cached_page {
    cache_key key;
    cached value;
    size_t bytes;
    struct cached_page *chain, *newer, *older;
} cached_page;

typedef struct stripe {
    mutex lock;
    cached_page **buckets;
    cached_page ring; /* Its `older` is the newest entry, and its `newer` the oldest. */
} stripe;

struct page_cache {
    refcount refs;
    size_t capacity, bucket_count;
    memory_budget *budget;             /* May be NULL. */
    atomic_size_t bytes, pinned_bytes; /* The first includes the second. */
    _Atomic uint64_t next_key;
    cached_page **buckets;
    stripe stripes[STRIPES];
    stand_ins stand_ins;
};

upw_status page_cache_new(size_t capacity_bytes, page_cache **out, upw_error *err) {
    page_cache *c;
    TRY(NEW(c, 1, err));
    refs_init(&c->refs);
    mutex_init(&c->stand_ins.lock);
    c->capacity = capacity_bytes;
    c->bucket_count = 4;
    while (c->bucket_count < MIN(capacity_bytes / TYPICAL_ENTRY / STRIPES, (size_t)MAX_BUCKETS))
        c->bucket_count *= 2;
    if (NEW(c->buckets, c->bucket_count * STRIPES, err) != UPW_OK) {
        mem_free(c);
        return UPW_NO_MEMORY;
    }
    for (size_t i = 0; i < STRIPES; i++) {
        stripe *s = &c->stripes[i];
        mutex_init(&s->lock);
        s->buckets = c->buckets + i * c->bucket_count;
        s->ring.newer = s->ring.older = &s->ring;
    }
    *out = c;
    return UPW_OK;
}

upw_status page_cache_within(memory_budget *b, page_cache **out, upw_error *err) {
    TRY(page_cache_new(budget_room(b, BUDGET_CACHE), out, err));
    (*out)->budget = budget_ref(b);
    return UPW_OK;
}

page_cache *page_cache_ref(page_cache *c) {
    if (c) refs_add(&c->refs);
    return c;
}

static void entry_free(cached_page *e) {
    array_unref(e->value.rows);
    buffer_unref(e->value.plain);
    mem_free(e);
}

void page_cache_unref(page_cache *c) {
    if (!c || !refs_drop(&c->refs)) return;
    for (stripe *s = c->stripes; s < END_OF(c->stripes, STRIPES); s++) {
        for (cached_page *e = s->ring.older, *next; e != &s->ring; e = next) {
            next = e->older;
            entry_free(e);
        }
    }
    budget_unref(c->budget);
    mem_free(c->stand_ins.open.at);
    mem_free(c->buckets);
    mem_free(c);
}

stand_ins *page_cache_stand_ins(page_cache *c) {
    return &c->stand_ins;
}

uint64_t page_cache_new_key(page_cache *c) {
    return atomic_fetch_add_explicit(&c->next_key, 1, memory_order_relaxed);
}

static uint64_t hash_key(cache_key key) {
    return hash_u64(hash_u64(key.page) + key.entry);
}

/* The link that points to the key's entry, or the NULL that ends its chain. */
static cached_page **find_link(const page_cache *c, stripe *s, cache_key key) {
    cached_page **link = &s->buckets[hash_key(key) / STRIPES & (c->bucket_count - 1)];
    while (*link && ((*link)->key.page != key.page || (*link)->key.entry != key.entry))
        link = &(*link)->chain;
    return link;
}

static void leave_ring(cached_page *e) {
    e->newer->older = e->older;
    e->older->newer = e->newer;
}

static void become_newest(stripe *s, cached_page *e) {
    e->older = s->ring.older;
    e->newer = &s->ring;
    e->older->newer = s->ring.older = e;
}

static cached share(cached value) {
    return (cached){array_ref(value.rows), buffer_ref(value.plain)};
}

cached page_cache_find(page_cache *c, cache_key key) {
    stripe *s = &c->stripes[hash_key(key) % STRIPES];
    cached found = {0};
    mutex_lock(&s->lock);
    cached_page *e = *find_link(c, s, key);
    if (e) {
        leave_ring(e);
        become_newest(s, e);
        found = share(e->value);
    }
    mutex_unlock(&s->lock);
    return found;
}

static bool evict_oldest(page_cache *c, stripe *s) {
    mutex_lock(&s->lock);
    cached_page *e = s->ring.newer == &s->ring ? NULL : s->ring.newer;
    if (e) {
        leave_ring(e);
        *find_link(c, s, e->key) = e->chain;
    }
    mutex_unlock(&s->lock);
    if (!e) return false;
    atomic_fetch_sub(&c->bytes, e->bytes);
    entry_free(e);
    return true;
}

/* Claims room from each stripe in turn. It fails only when other threads' claims fill the cache. */
static bool claim_room(page_cache *c, size_t size, size_t capacity, size_t first_shard) {
    atomic_fetch_add(&c->bytes, size);
    for (size_t i = first_shard, empty = 0; empty < STRIPES; i++) {
        if (atomic_load(&c->bytes) <= capacity) return true;
        empty = evict_oldest(c, &c->stripes[i % STRIPES]) ? 0 : empty + 1;
    }
    atomic_fetch_sub(&c->bytes, size);
    return false;
}

static size_t capacity_now(const page_cache *c) {
    return c->budget ? budget_room(c->budget, BUDGET_CACHE) : c->capacity;
}

static void tell_budget(page_cache *c) {
    if (c->budget) budget_note(c->budget, BUDGET_CACHE, atomic_load(&c->bytes));
}

bool page_cache_pin(page_cache *c, size_t size) {
    size_t capacity = capacity_now(c);
    size += ENTRY_OVERHEAD;
    bool fits = atomic_fetch_add(&c->pinned_bytes, size) + size <= capacity / PINNED_SHARE &&
                claim_room(c, size, capacity, 0);
    if (!fits) atomic_fetch_sub(&c->pinned_bytes, size);
    tell_budget(c);
    return fits;
}

void page_cache_unpin(page_cache *c, size_t size) {
    atomic_fetch_sub(&c->pinned_bytes, size + ENTRY_OVERHEAD);
    atomic_fetch_sub(&c->bytes, size + ENTRY_OVERHEAD);
    tell_budget(c);
}

void page_cache_keep(page_cache *c, cache_key key, cached value) {
    size_t size = ENTRY_OVERHEAD + (value.rows ? array_bytes(value.rows) : value.plain->size);
    size_t home = hash_key(key) % STRIPES;
    size_t capacity = capacity_now(c);
    cached_page *e = size <= capacity ? mem_alloc(1, sizeof *e) : NULL;
    bool claimed = e && claim_room(c, size, capacity, home);
    tell_budget(c);
    if (!claimed) {
        mem_free(e);
        return;
    }
    *e = (cached_page){.key = key, .value = share(value), .bytes = size};
    stripe *s = &c->stripes[home];
    mutex_lock(&s->lock);
    cached_page **link = find_link(c, s, key);
    bool is_new = !*link;
    if (is_new) {
        *link = e;
        become_newest(s, e);
    }
    mutex_unlock(&s->lock);
    if (is_new) return;
    atomic_fetch_sub(&c->bytes, size);
    entry_free(e);
}
