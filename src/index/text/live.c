#include "index/text/live.h"

#include "index/text/cursor.h"

/* Looking for one row in a list costs about as much as counting this many of its postings. */
enum { LOOKUP_COST = 128 };

/* A counter that is further behind than this is counted again, however long its list. */
static uint32_t ring_size(const text_part *part) {
    return part->header.rows / LOOKUP_COST + 1;
}

void live_cache_init(live_cache *cache) {
    *cache = (live_cache){0};
    mutex_init(&cache->lock);
}

void live_cache_free(live_cache *cache) {
    mem_free(cache->gone);
}

/* Starts from no gone rows, for which zeroed counters are right. */
static upw_status start_cache(text_part *part, uint32_t first, upw_error *err) {
    live_cache *cache = &part->live;
    size_t words = bit_words(first % 64 + (size_t)part->header.rows);
    size_t size = words * sizeof *cache->gone + part->header.counters * sizeof *cache->counters +
                  ring_size(part) * sizeof *cache->ring;
    if (!(cache->gone = mem_zalloc(size, 1))) return FAIL_MEMORY(err);
    cache->counters = (gone_counter *)(cache->gone + words);
    cache->ring = (uint32_t *)(cache->counters + part->header.counters);
    cache->first = first;
    return UPW_OK;
}

/* The bits of the word that starts at row `start` which stand for rows before `row`. */
static uint64_t bits_before(uint64_t start, uint64_t row) {
    if (row <= start) return 0;
    return row - start >= 64 ? UINT64_MAX : (UINT64_C(1) << (row - start)) - 1;
}

static void note_change(text_part *part, uint32_t row, bool went) {
    live_cache *cache = &part->live;
    uint64_t sign = went ? 1 : UINT64_MAX;
    cache->gone_totals.documents += sign * text_part_has_document(part, row);
    cache->gone_totals.length += sign * row_length(&part->lengths, row);
    cache->ring[cache->changes++ % ring_size(part)] = row * 2 + went;
}

static void follow_word(text_part *part, const row_mask *mask, size_t word) {
    live_cache *cache = &part->live;
    uint64_t start = (cache->first / 64 + word) * 64;
    uint64_t gone = ~bits_before(start, mask->rows);
    if (mask->dead && start < mask->rows) gone |= paged_word(mask->dead, start / 64);
    gone &= ~bits_before(start, cache->first) &
            bits_before(start, (uint64_t)cache->first + part->header.rows);
    for (uint64_t changed = gone ^ cache->gone[word]; changed; changed &= changed - 1) {
        unsigned bit = (unsigned)__builtin_ctzll(changed);
        note_change(part, (uint32_t)(start + bit - cache->first), gone >> bit & 1);
    }
    cache->gone[word] = gone;
}

static void follow_mask(text_part *part, const row_mask *mask) {
    enum { STRIDE = 32 };
    live_cache *cache = &part->live;
    size_t words = bit_words(cache->first % 64 + (size_t)part->header.rows);
    size_t offset = cache->first / 64, whole = MIN(words, mask->rows / 64 - offset);
    for (size_t start = 0; start < words; start += STRIDE) {
        uint64_t differs = !mask->dead || start + STRIDE > whole;
        for (size_t word = start; !differs && word < start + STRIDE; word++)
            differs = cache->gone[word] ^ paged_word(mask->dead, offset + word);
        if (!differs) continue;
        for (size_t word = start; word < MIN(start + STRIDE, words); word++)
            follow_word(part, mask, word);
    }
    cache->dead_stamp = mask->dead_stamp;
    cache->mask_rows = mask->rows;
}

static uint32_t count_gone(const live_cache *cache, posting_cursor *c) {
    uint32_t gone = 0;
    for (; posting_cursor_load(c); c->block++)
        for (uint32_t i = 0; i < c->count; i++)
            gone += cache->gone[c->rows[i] / 64] >> c->rows[i] % 64 & 1;
    return gone;
}

static void replay_changes(const text_part *part, posting_cursor *c, gone_counter *counter) {
    const live_cache *cache = &part->live;
    uint32_t size = ring_size(part), at = (uint32_t)(counter->changes % size), previous = 0;
    for (; counter->changes < cache->changes; counter->changes++, at = at + 1 < size ? at + 1 : 0) {
        uint32_t row = c->first + cache->ring[at] / 2, which, frequency;
        if (row < previous) c->block = 0;
        previous = row;
        if (posting_cursor_match(c, &row, 1, &which, &frequency))
            counter->gone += cache->ring[at] % 2 ? 1 : UINT32_MAX;
    }
}

static upw_status gone_in_list(text_part *part, const posting_list *list, uint32_t *gone,
                               upw_error *err) {
    live_cache *cache = &part->live;
    gone_counter uncached = {0},
                 *kept = list->counter ? &cache->counters[list->counter - 1] : &uncached;
    gone_counter counter = *kept;
    if (list->count && counter.changes != cache->changes) {
        posting_cursor c;
        c.damaged = false;
        posting_cursor_open(&c, part, cache->first % 64, list);
        if (cache->changes - counter.changes <= list->count / LOOKUP_COST)
            replay_changes(part, &c, &counter);
        else
            counter = (gone_counter){cache->changes, count_gone(cache, &c)};
        if (c.damaged) return FAIL_DAMAGED(err, "a posting list");
        *kept = counter;
    }
    *gone = MIN(counter.gone, list->count);
    return UPW_OK;
}

static upw_status subtract_gone(text_part *part, uint32_t first, const row_mask *mask,
                                const posting_list *lists, size_t list_count, text_totals *totals,
                                uint64_t *counts, upw_error *err) {
    live_cache *cache = &part->live;
    if (!cache->gone) TRY(start_cache(part, first, err));
    ASSERT(cache->first == first);
    if (cache->dead_stamp != mask->dead_stamp || cache->mask_rows != mask->rows)
        follow_mask(part, mask);
    totals->documents -= MIN(cache->gone_totals.documents, part->header.documents);
    totals->length -= MIN(cache->gone_totals.length, part->header.total_length);
    for (size_t i = 0; i < list_count; i++) {
        uint32_t gone;
        TRY(gone_in_list(part, &lists[i], &gone, err));
        counts[i] -= gone;
    }
    return UPW_OK;
}

bool live_has_gone_rows(const text_part *part, uint32_t first, const row_mask *mask) {
    return mask->dead || part->header.rows > mask->rows - first;
}

upw_status live_count(text_part *part, uint32_t first, const row_mask *mask,
                      const posting_list *lists, size_t list_count, text_totals *totals,
                      uint64_t *counts, upw_error *err) {
    totals->documents += part->header.documents;
    totals->length += part->header.total_length;
    for (size_t i = 0; i < list_count; i++) counts[i] += lists[i].count;
    if (!live_has_gone_rows(part, first, mask)) return UPW_OK;
    mutex_lock(&part->live.lock);
    upw_status rc = subtract_gone(part, first, mask, lists, list_count, totals, counts, err);
    mutex_unlock(&part->live.lock);
    return rc;
}
