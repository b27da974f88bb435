/* One Bloom filter for the keys of many fragments and SSTables. A new key would otherwise be tried
 * against the filter of each, and a long load leaves hundreds of them to be merged later.
 *
 * It lives in a writer's memory, and changes only speed. Segments join it as the lookups that they
 * have cost pay for that, so no write waits for the whole table. Keys never leave; once it is full
 * it starts again. */
#ifndef UPW_SNAPSHOT_TABLE_BLOOM_H
#define UPW_SNAPSHOT_TABLE_BLOOM_H

#include "snapshot/snapshot.h"

/* Zeroed is empty. One thread may use it, and its segments' `bloom_edition`, at a time. */
typedef struct table_bloom {
    uint64_t max_bytes;
    uint64_t *words, word_count; /* NULL while it is not worth having. */
    uint64_t edition;            /* Rises with each new start. */
    uint64_t distinct_keys, credit;
} table_bloom;

/* Before `key_count` keys are looked for in the base and in the views `fresh`. */
void table_bloom_tend(table_bloom *bloom, const snapshot *s, view_range fresh, size_t key_count);
/* Moves to the front those of the `pending` keys that a covered view may hold, and counts them. */
size_t table_bloom_sift(const table_bloom *bloom, const keys *k, uint32_t *pending, size_t count);
void table_bloom_free(table_bloom *bloom);

static inline bool table_bloom_covers(const table_bloom *bloom, const view *v) {
    return bloom->words && v->segment->bloom_edition == bloom->edition;
}

#endif
