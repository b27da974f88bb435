/* A bounded, thread-safe cache of what was decoded from compressed pages. A table's fragments
 * share one. Pages that can be used in place never enter it. */
#ifndef UPW_LANCE_FILE_PAGE_CACHE_H
#define UPW_LANCE_FILE_PAGE_CACHE_H

#include "base/buffer.h"

typedef struct page_cache page_cache;

typedef struct page_cache_stats {
    uint64_t hits, misses, bytes;
} page_cache_stats;

STATUS page_cache_new(size_t capacity_bytes, page_cache **out, upw_error *err);
/* Both accept NULL. */
page_cache *page_cache_ref(page_cache *c);
void page_cache_unref(page_cache *c);
page_cache_stats page_cache_get_stats(page_cache *c);

#endif
