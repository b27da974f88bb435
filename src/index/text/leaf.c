#include "index/text/leaf.h"

static uint32_t term_count(const scorer *s) {
    return s->kind == CLAUSE_PHRASE ? s->child_count : 1;
}

/* A phrase is no more frequent in a row than any of its terms, so each one's ratio bounds it. */
float leaf_bound(const scorer *s, const scorer_window *window) {
    float ratio = 0;
    for (scored_term *t = s->terms; t < s->terms + term_count(s); t++) {
        if (t->cursor.list.count == 0) return 0;
        float least = window ? posting_cursor_least_ratio(&t->cursor, window->from, window->to)
                             : ratio_decode(t->cursor.list.ratio);
        ratio = MAX(ratio, least);
    }
    return bm25_score(s->curve, s->weight, ratio * s->terms->bound_scale);
}

void leaf_score_rows(const scorer *s, const uint32_t *rows, const uint32_t *frequencies,
                     size_t count, float *scores) {
    const posting_cursor *c = &s->terms->cursor;
    if (count)
        bm25_score_rows(s->curve, s->weight, c->part->lengths, c->first, rows, frequencies, count,
                        scores);
}

size_t term_match(const scorer *s, const scorer_window *window, const uint32_t *rows, size_t count,
                  row_scores *out) {
    leaf_buffers *buffers = window->leaf;
    count = posting_cursor_match(&s->terms->cursor, rows, count, out->rows, buffers->frequencies);
    for (size_t i = 0; i < count; i++) buffers->rows[i] = rows[out->rows[i]];
    leaf_score_rows(s, buffers->rows, buffers->frequencies, count, out->scores);
    return count;
}

/* Keeps the rows that the mask admits, with the 4-byte value that goes with each. */
static size_t keep_admitted(const row_mask *mask, uint32_t *rows, void *values, size_t count) {
    if (!mask->passing && !mask->dead) return count;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t row = rows[i];
        rows[kept] = row;
        store_u32((uint8_t *)values + kept * 4, load_u32((uint8_t *)values + i * 4));
        kept += mask_word(mask, row / 64) >> row % 64 & 1;
    }
    return kept;
}

static inline uint32_t position_at(const position_run *run) {
    return packed_get(run->packed, run->width, run->at);
}

/* From each position of the first term, takes the earliest position of each later one that keeps
 * their order and gaps, and counts a match if the whole is stretched by no more than the slop. */
static uint32_t count_occurrences(const scorer *s) {
    scored_term *first = s->terms, *end = first + s->child_count;
    uint32_t count = 0;
    for (; first->run.at < first->run.end; first->run.at++) {
        int64_t start = position_at(&first->run), latest = start + s->clause->slop;
        for (scored_term *t = first + 1; t < end && start <= latest; t++) {
            int64_t offset = t->clause->position, implied;
            while ((implied = position_at(&t->run) - offset) < start)
                if (++t->run.at == t->run.end) return count;
            start = implied;
        }
        count += start <= latest;
    }
    return count;
}

/* The same where the slop is for each gap. If two neighbours are out of order, only the later term
 * can mend that by moving on; if they are too far apart, only the earlier one can. */
static uint32_t count_chains(const scorer *s) {
    scored_term *first = s->terms, *last = first + s->child_count - 1, *t = first;
    for (uint32_t count = 0;;) {
        scored_term *moved = first;
        if (t == last) {
            count++;
        } else {
            int64_t gap = ((int64_t)position_at(&t[1].run) - t[1].clause->position) -
                          ((int64_t)position_at(&t->run) - t->clause->position);
            if (gap >= 0 && gap <= s->clause->slop) {
                t++;
                continue;
            }
            moved = gap < 0 ? t + 1 : t;
        }
        if (++moved->run.at == moved->run.end) return count;
        t = moved > first ? moved - 1 : first;
    }
}

static uint32_t phrase_frequency(const scorer *s, uint32_t row) {
    for (scored_term *t = s->terms; t < s->terms + s->child_count; t++)
        if (!posting_cursor_positions(&t->cursor, row, &t->run)) return 0;
    return s->clause->slop_each ? count_chains(s) : count_occurrences(s);
}

/* Drops the rows that would miss the threshold even with these frequencies. */
static size_t keep_promising(const scorer *s, float threshold, uint32_t *rows,
                             uint32_t *frequencies, float *scores, size_t count) {
    if (threshold <= 0) return count;
    leaf_score_rows(s, rows, frequencies, count, scores);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        rows[kept] = rows[i];
        frequencies[kept] = frequencies[i];
        kept += scores[i] >= threshold;
    }
    return kept;
}

static void mark_terms(const scorer *s) {
    for (scored_term *t = s->terms; t < s->terms + s->child_count; t++) t->mark = t->cursor.block;
}

/* The rows have the `known` rarest terms, whose least frequency in each is in the buffers.
 * Intersects them with the other terms, and then reads positions for the rows that are left. */
static size_t finish_phrase(const scorer *s, leaf_buffers *buffers, uint32_t known, float threshold,
                            uint32_t *rows, float *scores, size_t count) {
    uint32_t *frequencies = buffers->frequencies;
    for (uint32_t child = known; child < s->child_count && count; child++) {
        count = posting_cursor_match(&s->children[child].terms->cursor, rows, count, buffers->which,
                                     buffers->other_frequencies);
        for (size_t i = 0; i < count; i++) {
            rows[i] = rows[buffers->which[i]];
            frequencies[i] = MIN(frequencies[buffers->which[i]], buffers->other_frequencies[i]);
        }
        count = keep_promising(s, threshold, rows, frequencies, scores, count);
    }
    if (count == 0) return 0;
    for (scored_term *t = s->terms; t < s->terms + s->child_count; t++) t->cursor.block = t->mark;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t frequency = phrase_frequency(s, rows[i]);
        rows[kept] = rows[i];
        frequencies[kept] = MIN(frequency, frequencies[i]); /* With slop, matches may overlap. */
        kept += frequency != 0;
    }
    leaf_score_rows(s, rows, frequencies, kept, scores);
    return kept;
}

size_t phrase_narrow(const scorer *s, const scorer_window *window, uint32_t *rows, float *scores,
                     size_t count) {
    for (size_t i = 0; i < count; i++) window->leaf->frequencies[i] = UINT32_MAX;
    mark_terms(s);
    return finish_phrase(s, window->leaf, 0, 0, rows, scores, count);
}

size_t leaf_collect(const scorer *s, const scorer_window *window, float threshold,
                    row_scores *out) {
    scored_term *lead = leaf_lead(s);
    uint32_t *frequencies = window->leaf->frequencies;
    float worst_ratio = leaf_worst_ratio(s, threshold);
    if (s->kind == CLAUSE_PHRASE) mark_terms(s);
    size_t count = posting_cursor_read(&lead->cursor, window->from, window->to, worst_ratio,
                                       WINDOW_ROWS, out->rows, frequencies);
    if (s->kind == CLAUSE_PHRASE) {
        count = keep_promising(s, threshold, out->rows, frequencies, out->scores, count);
        count = keep_admitted(window->mask, out->rows, frequencies, count);
        return finish_phrase(s, window->leaf, 1, threshold, out->rows, out->scores, count);
    }
    leaf_score_rows(s, out->rows, frequencies, count, out->scores);
    if (threshold > 0) count = bm25_keep_rows(out->rows, out->scores, count, threshold);
    return keep_admitted(window->mask, out->rows, out->scores, count);
}
