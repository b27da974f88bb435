#include "index/text/stem_cache.h"

#include <stdatomic.h>

#include "base/hash.h"

enum { CACHES = 4, SET_BITS = 15, WORD_ROOM = 23, ENDING_ROOM = 6 };

/* A word, and its stem as the first `kept` bytes of it and an ending. */
typedef struct cached_stem {
    uint8_t word[WORD_ROOM]; /* Padded with NULs. */
    uint8_t rules;
    uint8_t kept, size, ending[ENDING_ROOM];
} cached_stem;

enum { KEY_BYTES = offsetof(cached_stem, kept) };

/* One cache line. A new word takes the second place, and moves to the first when it is met again.
 * So the many words that occur only once do not push out the common ones. */
typedef struct stem_set {
    _Alignas(64) cached_stem first;
    cached_stem second;
} stem_set;
_Static_assert(sizeof(stem_set) == 64, "a set fills a cache line");

struct stem_cache {
    stem_set sets[1 << SET_BITS];
    uint8_t found[WORD_ROOM + ENDING_ROOM];
    atomic_bool taken;
};

static stem_cache caches[CACHES];

stem_cache *stem_cache_take(void) {
    for (stem_cache *cache = caches; cache < caches + CACHES; cache++)
        if (!atomic_exchange(&cache->taken, true)) return cache;
    return NULL;
}

void stem_cache_give_back(stem_cache *cache) {
    if (cache) atomic_store(&cache->taken, false);
}

static stem_set *set_of(stem_cache *cache, slice word) {
    return &cache->sets[hash_bytes(word.data, word.size, 0) >> (64 - SET_BITS)];
}

const void *stem_cache_place(stem_cache *cache, slice word) {
    return set_of(cache, word);
}

static cached_stem entry_for(uint8_t rules, slice word) {
    cached_stem entry = {.rules = rules};
    memcpy(entry.word, word.data, word.size);
    return entry;
}

bool stem_cache_find(stem_cache *cache, uint8_t rules, slice word, slice *stem) {
    if (word.size > WORD_ROOM) return false;
    cached_stem wanted = entry_for(rules, word);
    stem_set *set = set_of(cache, word);
    if (memcmp(&set->first, &wanted, KEY_BYTES) != 0) {
        if (memcmp(&set->second, &wanted, KEY_BYTES) != 0) return false;
        cached_stem found = set->second;
        set->second = set->first;
        set->first = found;
    }
    memcpy(cache->found, set->first.word, WORD_ROOM);
    memcpy(cache->found + set->first.kept, set->first.ending, ENDING_ROOM);
    *stem = slice_of(cache->found, set->first.size);
    return true;
}

void stem_cache_add(stem_cache *cache, uint8_t rules, slice word, slice stem) {
    size_t kept = 0;
    while (kept < MIN(stem.size, word.size) && stem.data[kept] == word.data[kept]) kept++;
    if (word.size > WORD_ROOM || stem.size - kept > ENDING_ROOM) return;
    cached_stem entry = entry_for(rules, word);
    entry.kept = (uint8_t)kept;
    entry.size = (uint8_t)stem.size;
    memcpy(entry.ending, stem.data + kept, stem.size - kept);
    set_of(cache, word)->second = entry;
}
