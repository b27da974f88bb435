/* Groups. A group with required children takes its candidates from the rarest. Any other takes them
 * from its essential children: those without which the later ones cannot reach the threshold. The
 * remaining children are then asked about the candidates that can still reach it.
 *
 * A group that scores as its best child is pruned as if it were a sum, which is never less. */
#include "index/text/scorer.h"

#include <float.h>

#include "index/text/leaf.h"

static float group_bound(scorer *s, const scorer_window *window) {
    bound_range reach = window ? OVER_WINDOW : OVER_PART;
    float sum = 0;
    for (uint32_t i = s->child_count; i-- > 0;) {
        scorer *child = &s->children[i];
        child->later[reach] = sum;
        if (child->role == ROLE_EXCLUDED) continue;
        float bound = scorer_bound(child, window);
        if (bound == 0 && child->role == ROLE_REQUIRED) return 0;
        sum += bound;
    }
    return sum;
}

float scorer_bound(scorer *s, const scorer_window *window) {
    float bound = s->kind == CLAUSE_GROUP ? group_bound(s, window) : leaf_bound(s, window);
    return s->bound[window ? OVER_WINDOW : OVER_PART] = bound;
}

/* How many of the group's children give candidates. */
static uint32_t count_essential(const scorer *s, bound_range reach, float threshold) {
    if (s->children->role == ROLE_REQUIRED) return 1;
    uint32_t count = 0;
    for (const scorer *child = s->children; count < s->child_count; count++, child++)
        if (child->role == ROLE_EXCLUDED || child->bound[reach] + child->later[reach] < threshold)
            break;
    return count;
}

uint32_t scorer_next(scorer *s, uint32_t from, float threshold) {
    if (s->bound[OVER_PART] == 0) return NO_ROW;
    if (s->kind != CLAUSE_GROUP)
        return posting_cursor_next(&leaf_lead(s)->cursor, from, WINDOW_ROWS);
    uint32_t next = NO_ROW, leading = count_essential(s, OVER_PART, threshold);
    if (leading == 1)
        return scorer_next(s->children, from, threshold - s->children->later[OVER_PART]);
    /* The last is likely the most common, and to settle it. */
    while (leading > 0 && next > from) {
        uint32_t row = scorer_next(&s->children[--leading], from, 0);
        next = MIN(next, row);
    }
    return next;
}

uint32_t scorer_reach(scorer *s, uint32_t from, float threshold, uint32_t count) {
    if (s->kind != CLAUSE_GROUP) return posting_cursor_reach(&leaf_lead(s)->cursor, from, count);
    if (count_essential(s, OVER_PART, threshold) != 1) return from;
    return scorer_reach(s->children, from, threshold - s->children->later[OVER_PART], count);
}

/* Applies the children from `start` on to candidates that hold the earlier children's sum. */
static size_t apply_children(scorer *s, const scorer_window *window, uint32_t start,
                             float threshold, uint32_t *rows, float *scores, size_t count) {
    row_scores *found = &window->groups[s->depth].child;
    const uint32_t *which = found->rows;
    for (scorer *child = s->children + start; child < s->children + s->child_count && count;
         child++) {
        size_t matches = scorer_match(child, window, rows, count, found);
        if (child->role == ROLE_REQUIRED) {
            for (size_t i = 0; i < matches; i++) {
                rows[i] = rows[which[i]];
                scores[i] = scores[which[i]] + found->scores[i];
            }
            count = matches;
        } else if (s->clause->best_only) {
            for (size_t i = 0; i < matches; i++)
                scores[which[i]] = MAX(scores[which[i]], found->scores[i]);
        } else if (child->role == ROLE_OPTIONAL) {
            for (size_t i = 0; i < matches; i++) scores[which[i]] += found->scores[i];
        } else {
            for (size_t i = 0; i < matches; i++) scores[which[i]] = 0;
        }
        /* From the last child that scores, a sum of 0 means no match. */
        bool complete = child + 1 == s->children + s->child_count || child[1].role == ROLE_EXCLUDED;
        float needed =
            complete ? MAX(threshold, FLT_MIN) : threshold - child->later[window->bounds];
        if (needed > 0) count = bm25_keep_rows(rows, scores, count, needed);
    }
    return count;
}

/* The summed scores of a window's rows, and which rows have one. */
typedef struct window_sums {
    uint64_t seen[WINDOW_ROWS / 64];
    float *sums;
    float highest;
} window_sums;

static inline void add_scores(window_sums *w, uint32_t from, const row_scores *found, size_t count,
                              bool best_only) {
    float highest = w->highest;
    for (size_t i = 0; i < count; i++) {
        uint32_t at = found->rows[i] - from;
        float sum = best_only ? MAX(w->sums[at], found->scores[i]) : w->sums[at] + found->scores[i];
        w->seen[at / 64] |= UINT64_C(1) << at % 64;
        w->sums[at] = sum;
        highest = MAX(highest, sum);
    }
    w->highest = highest;
}

/* Takes the rows whose sums reach the threshold, and leaves every sum 0. */
static size_t take_sums(window_sums *w, const scorer_window *window, float threshold,
                        row_scores *out) {
    size_t count = 0;
    for (uint32_t word = 0; word < bit_words(window->to - window->from); word++) {
        for (uint64_t seen = w->seen[word]; seen; seen &= seen - 1) {
            uint32_t at = word * 64 + (uint32_t)__builtin_ctzll(seen);
            float sum = w->sums[at];
            w->sums[at] = 0;
            out->rows[count] = window->from + at;
            out->scores[count] = sum;
            count += sum >= threshold;
        }
    }
    return count;
}

static size_t unite_children(scorer *s, const scorer_window *window, uint32_t leading,
                             float threshold, row_scores *out) {
    scorer *child = s->children, *last = child + leading - 1;
    size_t count = 0;
    for (; child <= last && count == 0; child++)
        count = scorer_collect(child, window, threshold - child->later[window->bounds], out);
    if (child > last) return count;

    group_buffers *buffers = &window->groups[s->depth];
    if (!buffers->cleared) memset(buffers->sums, 0, sizeof buffers->sums);
    buffers->cleared = true;
    window_sums w = {.sums = buffers->sums};
    add_scores(&w, window->from, out, count, false);
    for (; child <= last; child++) {
        float needed = threshold - child->later[window->bounds] - w.highest;
        count = scorer_collect(child, window, needed, out);
        if (s->clause->best_only)
            add_scores(&w, window->from, out, count, true);
        else
            add_scores(&w, window->from, out, count, false);
    }
    return take_sums(&w, window, threshold - last->later[window->bounds], out);
}

size_t scorer_collect(scorer *s, const scorer_window *window, float threshold, row_scores *out) {
    if (s->bound[window->bounds] == 0 || s->bound[window->bounds] < threshold) return 0;
    if (s->kind != CLAUSE_GROUP) return leaf_collect(s, window, threshold, out);
    uint32_t leading = count_essential(s, window->bounds, threshold);
    size_t count = leading ? unite_children(s, window, leading, threshold, out) : 0;
    return apply_children(s, window, leading, threshold, out->rows, out->scores, count);
}

size_t scorer_match(scorer *s, const scorer_window *window, const uint32_t *rows, size_t count,
                    row_scores *out) {
    if (s->kind == CLAUSE_TERM) return term_match(s, window, rows, count, out);
    uint32_t *kept = s->kind == CLAUSE_PHRASE ? window->leaf->rows : window->groups[s->depth].rows;
    memcpy(kept, rows, count * sizeof *rows);
    if (s->kind == CLAUSE_PHRASE) {
        count = phrase_narrow(s, window, kept, out->scores, count);
    } else {
        memset(out->scores, 0, count * sizeof *out->scores);
        count = apply_children(s, window, 0, 0, kept, out->scores, count);
    }
    for (uint32_t i = 0, at = 0; i < count; at++) {
        out->rows[i] = at;
        i += rows[at] == kept[i];
    }
    return count;
}
