/* Rows that may be among a query's best, with their scores so far, and the loops over them. */
#ifndef UPW_INDEX_TEXT_CANDIDATES_H
#define UPW_INDEX_TEXT_CANDIDATES_H

#include <float.h>

#include "index/hits.h"
#include "index/text/bm25.h"

typedef struct candidates {
    uint32_t *rows; /* Rising. */
    float *scores;
    size_t count;
} candidates;

static inline void candidates_swap(candidates *a, candidates *b) {
    candidates first = *a;
    *a = *b;
    *b = first;
}

static inline void candidates_keep(candidates *c, float least_score) {
    if (least_score > 0) c->count = bm25_keep_rows(c->rows, c->scores, c->count, least_score);
}

void candidates_keep_live(candidates *c, const row_mask *mask);
/* Lists the set's rows from `*from` up to `end`, with scores of 0, and moves `*from` past them. It
 * stops once it has `enough`, and then has fewer than 64 more. */
void candidates_list_set(candidates *c, const uint64_t *set, uint32_t *from, uint32_t end,
                         size_t enough);
/* `runs` holds `count` rising runs of rows, which end at `ends`. Adds up each row's scores in that
 * order, and gives those that reach `least_score`. `sums` is zeros, which it leaves so, for each
 * row from `from` on. It overwrites `runs` and `ends`, and may swap the arrays of `runs` and `out`.
 */
void candidates_unite(candidates *runs, size_t *ends, size_t count, float *sums, uint32_t from,
                      float least_score, candidates *out);
/* A score that k candidates reach, and nearly the best such. Perhaps 0 if that is at most `known`.
 */
float candidates_kth_score(const candidates *c, size_t k, float known);

/* Keeps the rows that are in the set, with the value that goes with each. Returns how many. */
size_t rows_keep_in_set(const uint64_t *set, uint32_t *rows, uint32_t *values, size_t count);

#endif
