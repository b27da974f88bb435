/* The scorers of terms and phrases. A phrase scores as one term, whose frequency is how often the
 * phrase occurs and whose idf is the sum of its terms'. */
#ifndef UPW_INDEX_TEXT_LEAF_H
#define UPW_INDEX_TEXT_LEAF_H

#include "index/text/scorer.h"

/* The term that finds its candidates. */
static inline scored_term *leaf_lead(const scorer *s) {
    return s->kind == CLAUSE_PHRASE ? s->children[0].terms : s->terms;
}

/* No posting of the lead with a higher stored ratio scores as much as `threshold`. */
static inline float leaf_worst_ratio(const scorer *s, float threshold) {
    if (threshold <= 0) return INFINITY;
    return (s->weight / threshold - s->curve.damping) / leaf_lead(s)->bound_scale;
}

/* Scores rows of the current part. */
void leaf_score_rows(const scorer *s, const uint32_t *rows, const uint32_t *frequencies,
                     size_t count, float *scores);
/* As their namesakes in scorer.h. */
float leaf_bound(const scorer *s, const scorer_window *window);
size_t leaf_collect(const scorer *s, const scorer_window *window, float threshold, row_scores *out);
size_t term_match(const scorer *s, const scorer_window *window, const uint32_t *rows, size_t count,
                  row_scores *out);
/* Keeps the rows that have the phrase, scores them, and returns how many. */
size_t phrase_narrow(const scorer *s, const scorer_window *window, uint32_t *rows, float *scores,
                     size_t count);

#endif
