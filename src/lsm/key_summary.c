#include "lsm/key_summary.h"

#include "base/pages.h"
#include "lsm/key_index.h"

enum {
    LEAST_VIEWS = 12,  /* Fewer are probed about as fast one by one. */
    KEYS_PER_WORD = 8, /* When it is full. About one absent key in 30 then gets past. */
    LOOK_AHEAD = 16,
};

void key_summary_free(key_summary *m) {
    mem_free(m->words);
    *m = (key_summary){m->most_bytes, .edition = m->edition};
}

static uint64_t *word_of(const key_summary *m, uint32_t tag) {
    return &m->words[tag * m->word_count >> 32];
}

/* With room for twice the table's rows. */
static void start(key_summary *m, const snapshot *s) {
    uint64_t rows = 0;
    for (size_t at = 0; at < s->views.count; at++) rows += s->views.at[at].rows;
    uint64_t count = 2 * rows / KEYS_PER_WORD + 1, size = count * sizeof *m->words;
    if (size > MIN(m->most_bytes, UINT32_MAX)) return;
    memory_budget *outer = budget_enter(s->budget);
    m->words = mem_alloc(count, sizeof *m->words);
    budget_restore(outer, false, NULL);
    if (!m->words) return;
    ask_for_huge_pages(m->words, size);
    memset(m->words, 0, size);
    m->word_count = count;
    m->edition++;
}

/* A view whose index cannot be read is left out, and its probe then mends it or says why. */
static void add(key_summary *m, const view *v, const key_index *index) {
    if (key_index_need_slots(index, NULL) != UPW_OK) return;
    for (uint64_t i = 0; i < index->count; i++) {
        if (i + LOOK_AHEAD < index->count)
            __builtin_prefetch(word_of(m, (uint32_t)(index->slots[i + LOOK_AHEAD] >> 32)), 1);
        uint32_t tag = (uint32_t)(index->slots[i] >> 32);
        uint64_t *word = word_of(m, tag), marks = key_marks(tag);
        m->distinct_keys += (*word & marks) != marks;
        *word |= marks;
    }
    v->segment->summary_edition = m->edition;
}

static void cover(key_summary *m, const snapshot *s, view_range views, size_t key_count) {
    for (const view *v = s->views.at + views.first; v < s->views.at + views.end; v++) {
        const key_index *index = key_index_loaded(v);
        if (!index || key_summary_covers(m, v)) continue;
        m->credit += key_count;
        if (m->credit < v->rows) continue;
        m->credit -= v->rows;
        add(m, v, index);
    }
}

void key_summary_tend(key_summary *m, const snapshot *s, view_range fresh, size_t key_count) {
    if (s->views.count < LEAST_VIEWS / 2 || m->distinct_keys > m->word_count * KEYS_PER_WORD)
        key_summary_free(m);
    if (!m->words && s->base_count + fresh.end - fresh.first >= LEAST_VIEWS) start(m, s);
    if (!m->words) return;
    cover(m, s, (view_range){0, s->base_count}, key_count);
    cover(m, s, fresh, key_count);
}

size_t key_summary_sift(const key_summary *m, const keys *k, uint32_t *pending, size_t count) {
    if (!m->words) return count;
    size_t likely = 0;
    for (size_t n = 0; n < count; n++) {
        if (n + LOOK_AHEAD < count)
            __builtin_prefetch(word_of(m, k->tags[pending[n + LOOK_AHEAD]]));
        uint32_t i = pending[n];
        if ((*word_of(m, k->tags[i]) & k->marks[i]) != k->marks[i]) continue;
        pending[n] = pending[likely];
        pending[likely++] = i;
    }
    return likely;
}
