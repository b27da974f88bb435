/* A table's budget and its cache of decoded pages.
 *
 * Handles that set `share_memory` and give the same `memory_bytes` have one limit and one cache
 * between them, for as long as any of them is open. */
#ifndef UPW_SEGMENT_TABLE_MEMORY_H
#define UPW_SEGMENT_TABLE_MEMORY_H

#include "lance/file/page_cache.h"
#include "store/store.h"

#define DEFAULT_MEMORY_BYTES (UINT64_C(512) << 20)

/* Zeroed is safe to free. */
typedef struct table_memory {
    memory_budget *budget;
    page_cache *cache;
    struct shared_memory *shared; /* NULL if the limit is the table's own. */
} table_memory;

/* The options have their defaults filled in. Free it whatever the outcome. */
STATUS table_memory_init(table_memory *m, const store *st, const upw_open_options *o,
                         upw_error *err);
void table_memory_free(table_memory *m);

#endif
