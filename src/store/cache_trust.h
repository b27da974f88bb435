/* A remote store's cache keeps what the server sent, and a reply may have been damaged on its way.
 * These keep such a copy from being taken for damage to the object. For any other store or blob
 * they do nothing. */
#ifndef UPW_STORE_CACHE_TRUST_H
#define UPW_STORE_CACHE_TRUST_H

#include "store/store.h"

/* For a mapped blob whose bytes have failed a check: whoever maps it next fetches them anew. */
void blob_evict(const blob *self);
/* From now on, each store_map of this opening fetches its object anew. */
void store_distrust_cache(store *s);

#endif
