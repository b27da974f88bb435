#include "snapshot/table_bloom.h"

#include "base/pages.h"
#include "segment/key_index.h"

enum {
    MIN_VIEWS = 12,    /* Fewer are probed about as fast one by one. */
    KEYS_PER_WORD = 8, /* When it is full. About one absent key in 30 then gets past. */
    LOOK_AHEAD = 16,
};

void table_bloom_free(table_bloom *bloom) {
    mem_free(bloom->words);
    *bloom = (table_bloom){bloom->max_bytes, .edition = bloom->edition};
}

static uint64_t *word_of(const table_bloom *bloom, uint32_t tag) {
    return &bloom->words[tag * bloom->word_count >> 32];
}

/* With room for twice the table's rows. */
static void start(table_bloom *bloom, const snapshot *s) {
    uint64_t rows = 0;
    for (size_t at = 0; at < s->views.count; at++) rows += s->views.at[at].rows;
    uint64_t count = 2 * rows / KEYS_PER_WORD + 1, size = count * sizeof *bloom->words;
    if (size > MIN(bloom->max_bytes, UINT32_MAX)) return;
    memory_budget *outer = budget_enter(s->budget);
    bloom->words = mem_alloc(count, sizeof *bloom->words);
    budget_restore(outer, false, NULL);
    if (!bloom->words) return;
    ask_for_huge_pages(bloom->words, size);
    memset(bloom->words, 0, size);
    bloom->word_count = count;
    bloom->edition++;
}

/* A view whose index cannot be read is left out, and its probe then mends it or says why. */
static void add(table_bloom *bloom, const view *v, const key_index *index) {
    if (key_index_need_slots(index, NULL) != UPW_OK) return;
    for (uint64_t i = 0; i < index->count; i++) {
        if (i + LOOK_AHEAD < index->count)
            __builtin_prefetch(word_of(bloom, (uint32_t)(index->slots[i + LOOK_AHEAD] >> 32)), 1);
        uint32_t tag = (uint32_t)(index->slots[i] >> 32);
        uint64_t *word = word_of(bloom, tag), marks = key_marks(tag);
        bloom->distinct_keys += (*word & marks) != marks;
        *word |= marks;
    }
    v->segment->bloom_edition = bloom->edition;
}

static void cover(table_bloom *bloom, const snapshot *s, view_range views, size_t key_count) {
    for (const view *v = s->views.at + views.first; v < s->views.at + views.end; v++) {
        const key_index *index = key_index_loaded(v);
        if (!index || table_bloom_covers(bloom, v)) continue;
        bloom->credit += key_count;
        if (bloom->credit < v->rows) continue;
        bloom->credit -= v->rows;
        add(bloom, v, index);
    }
}

void table_bloom_tend(table_bloom *bloom, const snapshot *s, view_range fresh, size_t key_count) {
    if (s->views.count < MIN_VIEWS / 2 || bloom->distinct_keys > bloom->word_count * KEYS_PER_WORD)
        table_bloom_free(bloom);
    if (!bloom->words && s->base_count + fresh.end - fresh.first >= MIN_VIEWS) start(bloom, s);
    if (!bloom->words) return;
    cover(bloom, s, (view_range){0, s->base_count}, key_count);
    cover(bloom, s, fresh, key_count);
}

size_t table_bloom_sift(const table_bloom *bloom, const keys *k, uint32_t *pending, size_t count) {
    if (!bloom->words) return count;
    size_t likely = 0;
    for (size_t n = 0; n < count; n++) {
        if (n + LOOK_AHEAD < count)
            __builtin_prefetch(word_of(bloom, k->tags[pending[n + LOOK_AHEAD]]));
        uint32_t i = pending[n];
        if ((*word_of(bloom, k->tags[i]) & k->marks[i]) != k->marks[i]) continue;
        pending[n] = pending[likely];
        pending[likely++] = i;
    }
    return likely;
}
