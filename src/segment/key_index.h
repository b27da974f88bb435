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
 * of the next used one and 0 for ~row.
 *
 * On a remote store, opening fetches the header and a small filter. A large filter is not waited
 * for: a lookup fetches its slots instead, until so many have that the whole filter is the cheaper.
 */
#ifndef UPW_SEGMENT_KEY_INDEX_H
#define UPW_SEGMENT_KEY_INDEX_H

#include "segment/keys.h"
#include "segment/segment.h"

struct key_index {
    const uint64_t *filter, *slots;
    uint64_t filter_words, homes, count;
    atomic_bool filter_checked;              /* All of it has passed its checksums. */
    atomic_uint_fast64_t unfiltered_lookups; /* Those that a remote filter was not at hand for. */
    blob *stored;
    uint64_t filter_at, slots_at; /* Within the blob. */
    key_index *damaged; /* The one that this replaced, which readers may still be using. */
};

/* The view's index, valid while its segment lives: mapped, or else built and stored. If `damaged`
 * is not NULL, that one failed a checksum and is built anew. */
STATUS key_index_of(const view *v, const catalog *c, const key_index *damaged,
                    const key_index **out, upw_error *err);
/* key_index_of for each, with the stored ones opened side by side. */
STATUS key_indexes_open(const view *const *views, size_t count, const catalog *c, upw_error *err);
/* Tells the view's rows and key columns from any others. 0 if no file stores a key column. */
uint64_t key_index_identity(const view *v, const catalog *c);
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

/* Checks the whole filter if that is worth it for so many lookups, and takes no request. */
void key_index_expect(const key_index *k, size_t lookups);
/* Counts so many lookups, and adds a remote filter to the list if it is now worth fetching. */
STATUS key_index_want_filter(const key_index *k, size_t lookups, blob_ranges *list, upw_error *err);

/* Whether that range of its blob may be read, or has been made so without a request. */
static inline bool key_index_has(const key_index *k, uint64_t offset, uint64_t size) {
    return k->stored->is_remote ? blob_has(k->stored, offset, size)
                                : blob_need(k->stored, offset, size, NULL) == UPW_OK;
}

/* False only if key i is absent. A filter that is damaged or not at hand rules nothing out. */
static inline bool key_index_may_hold(const key_index *k, const keys *wanted, size_t i) {
    uint64_t word = key_index_word(k, wanted->tags[i]), marks = wanted->marks[i];
    if (UNLIKELY(!atomic_load_explicit(&k->filter_checked, memory_order_acquire)) &&
        !key_index_has(k, k->filter_at + word * sizeof word, sizeof word))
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

/* What key_index_find reads, unless very many rows lie near the tag. */
blob_range key_index_near_slots(const key_index *k, uint32_t tag);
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

/* The same for the rows from `first_row` on. */
STATUS view_each_key_from(const view *v, const catalog *c, uint32_t first_row, key_visitor *visit,
                          void *context, upw_error *err);

/* The same for just the rows of a set, which `rows` lists for each run. */
typedef upw_status chosen_key_visitor(void *context, const keys *k, const uint32_t *rows,
                                      upw_error *err);
STATUS view_each_chosen_key(const view *v, const catalog *c, const row_set *chosen,
                            chosen_key_visitor *visit, void *context, upw_error *err);

#endif
