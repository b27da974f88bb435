/* One Bloom filter for the keys of many fragments and SSTables. A new key would otherwise be tried
 * against the filter of each, and a long load leaves hundreds of them to be merged later.
 *
 * It lives in a writer's memory, and changes only speed. Segments join it as the probes that they
 * have cost pay for that, so no write waits for the whole table. Keys never leave; once it is full
 * it starts again. */
#ifndef UPW_LSM_KEY_SUMMARY_H
#define UPW_LSM_KEY_SUMMARY_H

#include "lsm/snapshot.h"

/* Zeroed is empty. One thread may use it, and its segments' `summary_edition`, at a time. */
typedef struct key_summary {
    uint64_t most_bytes;
    uint64_t *words, word_count; /* NULL while it is not worth having. */
    uint64_t edition;            /* Rises with each new start. */
    uint64_t distinct_keys, credit;
} key_summary;

/* Before `key_count` keys are looked for in the base and in the views `fresh`. */
void key_summary_tend(key_summary *m, const snapshot *s, view_range fresh, size_t key_count);
/* Moves to the front those of the `pending` keys that a covered view may hold, and counts them. */
size_t key_summary_sift(const key_summary *m, const keys *k, uint32_t *pending, size_t count);
void key_summary_free(key_summary *m);

static inline bool key_summary_covers(const key_summary *m, const view *v) {
    return m->words && v->segment->summary_edition == m->edition;
}

#endif
