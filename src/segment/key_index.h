/* The key index of a fragment or SSTable, used in place from its sidecar.
 *
 *   u64 homes, u64 slot count, u64 filter words; the filter; the slots: tag << 32 | ~row
 *
 * Most lookups are for a key that is elsewhere, so a Bloom filter of two bytes a row comes first. A
 * key sets its marks in one word, tag * words / 2^32, and about one absent key in 200 gets past.
 *
 * Every row is there, deleted ones too, so the index holds for any deletion file. The slots are in
 * rising order, which puts the copies of a key together, newest first. Each lies at or soon after
 * its home, tag * homes / 2^32, so a lookup reads about one cache line. An unused slot has the tag
 * of the next used one and 0 for ~row. */
#ifndef UPW_SEGMENT_KEY_INDEX_H
#define UPW_SEGMENT_KEY_INDEX_H

#include "segment/keys.h"
#include "segment/segment.h"

struct key_index {
    const uint64_t *filter, *slots;
    uint64_t filter_words, homes, count;
    atomic_bool filter_checked; /* All of it has passed its checksums. */
    blob *stored;
    uint64_t filter_at, slots_at; /* Within the blob. */
    key_index *damaged; /* The one that this replaced, which readers may still be using. */
};

/* The view's index, valid while its segment lives: mapped, or else built and stored. If `damaged`
 * is not NULL, that one failed a checksum and is built anew. */
STATUS key_index_of(const view *v, const catalog *c, const key_index *damaged,
                    const key_index **out, upw_error *err);
/* NULL until key_index_of has given it. */
static inline const key_index *key_index_loaded(const view *v) {
    return atomic_load_explicit(&v->segment->key_index, memory_order_acquire);
}
/* Stores the index of `from` for a segment that has the same files. */
STATUS key_index_pass_on(const view *from, const view *to, const catalog *c, upw_error *err);
void key_index_free(key_index *k);

static inline uint64_t key_index_word(const key_index *k, uint32_t tag) {
    return tag * k->filter_words >> 32;
}

/* Checks the whole filter if that is worth it for so many lookups. */
void key_index_expect(const key_index *k, size_t lookups);

/* False only if key i is absent. A damaged filter rules nothing out. */
static inline bool key_index_may_hold(const key_index *k, const keys *wanted, size_t i) {
    uint64_t word = key_index_word(k, wanted->tags[i]), marks = wanted->marks[i];
    if (UNLIKELY(!atomic_load_explicit(&k->filter_checked, memory_order_acquire)) &&
        blob_need(k->stored, k->filter_at + word * sizeof word, sizeof word, NULL) != UPW_OK)
        return true;
    return (k->filter[word] & marks) == marks;
}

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

/* Checks them all, so that `slots` may be read directly. */
STATUS key_index_need_slots(const key_index *k, upw_error *err);

static inline uint32_t key_slot_row(uint64_t slot) {
    return ~(uint32_t)slot;
}

/* Calls `visit` with the keys of the view's rows, a run at a time and in order. */
typedef upw_status key_visitor(void *context, const keys *k, uint32_t first_row, upw_error *err);
STATUS view_each_key(const view *v, const catalog *c, key_visitor *visit, void *context,
                     upw_error *err);

/* The same for just the rows of a set, which `rows` lists for each run. */
typedef upw_status chosen_key_visitor(void *context, const keys *k, const uint32_t *rows,
                                      upw_error *err);
STATUS view_each_chosen_key(const view *v, const catalog *c, const row_set *chosen,
                            chosen_key_visitor *visit, void *context, upw_error *err);

#endif
