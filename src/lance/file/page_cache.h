/* A bounded, thread-safe cache of what was decoded from compressed pages. A table's fragments
 * share one. Pages that can be used in place never enter it. */
#ifndef UPW_LANCE_FILE_PAGE_CACHE_H
#define UPW_LANCE_FILE_PAGE_CACHE_H

#include "arrow/array.h"
#include "base/budget.h"

typedef struct page_cache page_cache;

STATUS page_cache_new(size_t capacity_bytes, page_cache **out, upw_error *err);
/* One whose capacity is whatever room the budget has for it. */
STATUS page_cache_within(memory_budget *b, page_cache **out, upw_error *err);
/* Both accept NULL. */
page_cache *page_cache_ref(page_cache *c);
void page_cache_unref(page_cache *c);

/* Those of the fragments that share the cache (overflow.h). */
struct stand_ins *page_cache_stand_ins(page_cache *c);

/* What the decoders use. */
typedef struct cache_key {
    uint64_t page;  /* From page_cache_new_key. */
    uint64_t entry; /* Whatever tells that page's entries apart. */
} cache_key;

/* A reference to one or the other. */
typedef struct cached {
    array *rows;
    buffer *plain;
} cached;

/* A number that this cache never gives again, so a closed file's entries can simply age out. */
uint64_t page_cache_new_key(page_cache *c);
/* New references, or a zeroed value on a miss. */
cached page_cache_find(page_cache *c, cache_key key);
/* Takes its own references. Does nothing if the value is too large or memory is short. */
void page_cache_keep(page_cache *c, cache_key key, cached value);

/* Counts bytes that a page holds for as long as it is open, and makes room for them. False if too
 * much of the cache is pinned already. */
bool page_cache_pin(page_cache *c, size_t size);
void page_cache_unpin(page_cache *c, size_t size);

#endif
