/* The keys of a run of batches, for finding those that repeat. It keeps a copy of each key, and
 * some 40 bytes beside it. */
#ifndef UPW_SEGMENT_SEEN_KEYS_H
#define UPW_SEGMENT_SEEN_KEYS_H

#include "segment/keys.h"

#define NOT_SEEN UINT32_MAX

typedef struct seen_batch {
    array *keys; /* Just the key's columns, in its order. */
    uint32_t first_row;
} seen_batch;

/* Rows are numbered from 0 through all the batches. Zeroed is empty. */
typedef struct seen_keys {
    struct memtable_keys *by_tag;
    VEC(seen_batch) batches;
    uint32_t rows;
} seen_keys;

/* Adds the keys, which have the types of the catalog's. Writes for each the last row before it with
 * the same key, or NOT_SEEN. After a failure it can only be freed. */
STATUS seen_keys_add(seen_keys *seen, const catalog *c, const keys *k, uint32_t *earlier,
                     upw_error *err);
void seen_keys_free(seen_keys *seen);

#endif
