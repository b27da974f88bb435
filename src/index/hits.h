/* What every search shares: which rows of a segment may be hits, and the best hits so far. */
#ifndef UPW_INDEX_HITS_H
#define UPW_INDEX_HITS_H

#include <math.h>

#include "base/mem.h"
#include "base/paged_bits.h"

/* A row is *live* unless it is dead or lies beyond `rows`, and *admitted* if it is live and passes
 * the filter. Both sets have bit_words(rows) words, with arbitrary bits beyond `rows`. */
typedef struct row_mask {
    uint32_t rows;   /* An index may hold later rows, which do not exist for this query. */
    paged_bits dead; /* NULL if none are. */
    uint32_t dead_count;
    /* Two masks with the same stamp and `rows` have the same dead rows, so what is derived from
     * them can be cached. A slow query may hold an older snapshot than one that has already run, so
     * a cache must expect dead rows to come back to life. */
    uint64_t dead_stamp;
    const uint64_t *passing; /* The live rows that pass the filter; NULL without a filter. */
    uint32_t passing_count;
} row_mask;

static inline bool mask_is_live(const row_mask *m, uint32_t row) {
    return row < m->rows && !(m->dead && paged_get(m->dead, row));
}

static inline bool mask_admits(const row_mask *m, uint32_t row) {
    return m->passing ? row < m->rows && bit_get(m->passing, row) : mask_is_live(m, row);
}

/* The admitted rows among the 64 from 64 * `word` on. Bits beyond the mask's end are arbitrary. */
static inline uint64_t mask_word(const row_mask *m, size_t word) {
    return m->passing ? m->passing[word] : m->dead ? ~paged_word(m->dead, word) : UINT64_MAX;
}

static inline uint32_t mask_admitted(const row_mask *m) {
    return m->passing ? m->passing_count : m->rows - m->dead_count;
}

/* A lower cost is better: a distance, or a negated score. Ties go to the lower (segment, row), so
 * pages of one snapshot never overlap. Costs are never NaN. */
typedef struct hit {
    float cost;
    uint32_t segment, row;
} hit;

/* The best `k` hits offered. Start it as {.k = k}, and free `hits.at`. Memory follows the hits
 * kept, so k may be huge. */
typedef struct top_hits {
    size_t k;
    VEC(hit) hits; /* A heap with the worst first, until sorted. */
} top_hits;

/* No hit with a cost above this can enter. */
static inline float top_hits_bound(const top_hits *t) {
    if (t->hits.count < t->k) return INFINITY;
    return t->k ? t->hits.at[0].cost : -INFINITY;
}

STATUS top_hits_insert(top_hits *t, hit h, upw_error *err);

static inline STATUS top_hits_offer(top_hits *t, hit h, upw_error *err) {
    return h.cost <= top_hits_bound(t) ? top_hits_insert(t, h, err) : UPW_OK;
}

/* Takes out the worst, of which there must be one. */
hit top_hits_pop(top_hits *t);
/* Puts the best first. Offer nothing afterwards. */
void top_hits_sort(top_hits *t);
/* The same for any number of hits. */
STATUS top_hits_sort_interruptibly(top_hits *t, upw_error *err);

/* For qsort: the best first, and by segment and row alone. */
int hit_compare(const void *a, const void *b);
int hit_compare_places(const void *a, const void *b);

/* How an index build may use the machine. */
typedef struct build_control {
    unsigned threads; /* At least 1. With 1 the result is deterministic. */
    /* Optional. Told of each few rows finished, from any thread; false stops the build with
     * UPW_CANCELLED. */
    bool (*advance)(void *context, size_t rows);
    void *context;
} build_control;

#endif
