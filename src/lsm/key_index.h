/* The key index of a fragment or SSTable, used in place from its sidecar.
 *
 *   u64 homes, u64 slot count, then the slots: tag << 32 | ~row
 *
 * Every row is there, deleted ones too, so the index holds for any deletion file. The slots are in
 * rising order, which puts the copies of a key together, newest first. Each lies at or soon after
 * its home, tag * homes / 2^32, so a probe reads about one cache line. An unused slot has the tag
 * of the next used one and 0 for ~row. */
#ifndef UPW_LSM_KEY_INDEX_H
#define UPW_LSM_KEY_INDEX_H

#include "lsm/keys.h"
#include "lsm/segment.h"

struct key_index {
    blob *stored;
    uint64_t slots_at; /* Within the blob. */
    const uint64_t *slots;
    uint64_t homes, count;
    key_index *damaged; /* The one that this replaced, which readers may still be using. */
};

/* The view's index, valid while its segment lives: mapped, or else built and stored. If `damaged`
 * is not NULL, that one failed a checksum and is built anew. */
STATUS key_index_of(const view *v, const catalog *c, const key_index *damaged,
                    const key_index **out, upw_error *err);
/* Stores the index of `from` for a segment that has the same files. */
STATUS key_index_pass_on(const view *from, const view *to, const catalog *c, upw_error *err);
void key_index_free(key_index *k);

static inline uint64_t key_index_home(const key_index *k, uint32_t tag) {
    return (uint64_t)((unsigned __int128)tag * k->homes >> 32);
}

static inline void key_index_prefetch(const key_index *k, uint32_t tag) {
    uint64_t home = key_index_home(k, tag);
    if (home < k->count) __builtin_prefetch(k->slots + home);
}

/* The slots that have the tag. Those that give a row at or above the segment's count are unused. */
STATUS key_index_find(const key_index *k, uint32_t tag, const uint64_t **first, size_t *count,
                      upw_error *err);

static inline uint32_t key_slot_row(uint64_t slot) {
    return ~(uint32_t)slot;
}

/* Calls `visit` with the keys of the view's rows, a run at a time and in order. */
typedef upw_status key_visitor(void *context, const keys *k, uint32_t first_row, upw_error *err);
STATUS view_each_key(const view *v, const catalog *c, key_visitor *visit, void *context,
                     upw_error *err);

#endif
