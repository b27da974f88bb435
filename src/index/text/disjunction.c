#include "index/text/disjunction.h"

#include "base/interrupt.h"
#include "index/text/candidates.h"
#include "index/text/leaf.h"

enum {
    /* With more, passes and lookups cost more than the order of rows saves. */
    MAX_TERMS = 48,
    /* A term helps to lead a pass if it has at most this many times the rows of those before it. */
    PASS_RATIO = 2,
    /* The blocks of postings in a window start few and double, so that few rows are scored before
     * there is a threshold. */
    FIRST_BLOCKS = 4,
    WINDOW_BLOCKS = 64,
    /* The most rows of a window in which several lists are added up. */
    SUM_ROWS = 32768,
    /* Looking up a row that passed the filter costs about as much as reading this many postings. */
    TEST_COST = 16
};

typedef struct disjunction {
    text_plan *plan;
    scorer *terms; /* In the order of MS1. */
    uint32_t term_count;
    /* The pass's candidates come from these terms. Rows with an earlier one are done. */
    uint32_t first_lead, end_lead;
    top_hits *top;
    float known_score; /* At least k rows score this much. */
    uint32_t segment;
    const row_mask *mask;
    uint32_t window_blocks; /* About how many blocks of postings the next window takes. */

    uint32_t *memory; /* Holds the next six arrays, each of `capacity` items. */
    candidates found; /* Rows that may still reach the threshold, with their sums so far. */
    candidates spare;
    uint32_t *frequencies, *which;
    size_t capacity;
    float *sums; /* By row of a window. All 0 between uses. NULL until it is needed. */
    uint32_t sum_rows;
} disjunction;

bool scorer_is_disjunction(const scorer *s) {
    if (s->kind != CLAUSE_GROUP) return s->kind == CLAUSE_TERM;
    for (const scorer *child = s->children; child < s->children + s->child_count; child++)
        if (child->kind != CLAUSE_TERM || child->role != ROLE_OPTIONAL) return false;
    return !s->clause->best_only && s->child_count <= MAX_TERMS;
}

static posting_cursor *cursor_of(const disjunction *d, uint32_t term) {
    return &d->terms[term].terms->cursor;
}

static float least_score(const disjunction *d) {
    float least = -top_hits_bound(d->top);
    return MAX(least, d->known_score);
}

static float threshold_of(const disjunction *d) {
    return least_score(d) * d->plan->margin;
}

/* What a row needs from the terms up to this one. */
static float needed_after(const disjunction *d, uint32_t term) {
    return threshold_of(d) - d->terms[term].later[OVER_PART];
}

static void bound_terms(disjunction *d) {
    float later = 0;
    for (uint32_t i = d->term_count; i-- > d->first_lead;) {
        scorer *s = &d->terms[i];
        s->later[OVER_PART] = later;
        later += s->bound[OVER_PART] = leaf_bound(s, NULL);
    }
}

/* The end of the leading terms that are essential. */
static uint32_t end_of_essential(const disjunction *d) {
    uint32_t end = d->first_lead;
    while (end < d->end_lead && d->terms[end].bound[OVER_PART] >= needed_after(d, end)) end++;
    return end;
}

/* Appends to `spare` the term's postings that pass the filter, but for blocks that cannot reach
 * `needed`. Returns how many. */
static size_t read_term(disjunction *d, uint32_t term, uint32_t from, uint32_t to, float needed) {
    const scorer *s = &d->terms[term];
    candidates *all = &d->spare;
    uint32_t *rows = all->rows + all->count;
    size_t count = posting_cursor_read(cursor_of(d, term), from, to, leaf_worst_ratio(s, needed),
                                       d->capacity - all->count, rows, d->frequencies);
    if (d->mask->passing) count = rows_keep_in_set(d->mask->passing, rows, d->frequencies, count);
    leaf_score_rows(s, rows, d->frequencies, count, all->scores + all->count);
    all->count += count;
    return count;
}

/* Makes the rows of the essential terms the candidates. */
static upw_status collect(disjunction *d, uint32_t essential_end, uint32_t from, uint32_t to,
                          upw_error *err) {
    candidates *all = &d->spare;
    size_t run_ends[MAX_TERMS], runs = 0;
    float earlier = 0; /* The most that the terms before can have given a row. */
    all->count = 0;
    for (uint32_t term = d->first_lead; term < essential_end; term++) {
        if (d->terms[term].bound[OVER_PART] == 0) continue;
        if (read_term(d, term, from, to, needed_after(d, term) - earlier) == 0) continue;
        run_ends[runs++] = all->count;
        earlier += d->terms[term].bound[OVER_PART];
    }
    float needed = needed_after(d, essential_end - 1);
    if (runs > 1) {
        if (!d->sums) TRY(NEW(d->sums, d->sum_rows, err));
        candidates_unite(all, run_ends, runs, d->sums, from, needed, &d->found);
    } else {
        candidates_swap(&d->found, all);
        candidates_keep(&d->found, needed);
    }
    if (!d->mask->passing) candidates_keep_live(&d->found, d->mask);
    return UPW_OK;
}

/* Adds the term's score to each candidate that has it. */
static void add_term(disjunction *d, uint32_t term) {
    candidates *found = &d->found, *matches = &d->spare;
    size_t count = posting_cursor_match(cursor_of(d, term), found->rows, found->count, d->which,
                                        d->frequencies);
    for (size_t i = 0; i < count; i++) matches->rows[i] = found->rows[d->which[i]];
    leaf_score_rows(&d->terms[term], matches->rows, d->frequencies, count, matches->scores);
    for (size_t i = 0; i < count; i++) found->scores[d->which[i]] += matches->scores[i];
}

/* A row scores at least its sum so far. So the kth best sum is a threshold, long before those rows
 * are offered. */
static void raise_threshold(disjunction *d, uint32_t term) {
    float kth = candidates_kth_score(&d->found, d->top->k, least_score(d));
    if (kth <= least_score(d)) return;
    d->known_score = kth;
    candidates_keep(&d->found, needed_after(d, term));
}

/* Drops the candidates that have a term of an earlier pass. */
static void drop_done_rows(disjunction *d) {
    candidates *found = &d->found;
    for (uint32_t term = 0; term < d->first_lead && found->count; term++) {
        size_t count = posting_cursor_match(cursor_of(d, term), found->rows, found->count, d->which,
                                            d->frequencies);
        for (size_t i = 0; i < count; i++) found->scores[d->which[i]] = 0;
    }
}

/* Completes the candidates' scores with the terms from `next` on, and offers them. */
static upw_status finish_candidates(disjunction *d, uint32_t next, upw_error *err) {
    candidates *found = &d->found;
    if (next > d->first_lead) raise_threshold(d, next - 1);
    for (uint32_t term = next; term < d->term_count && found->count; term++) {
        if (d->terms[term].bound[OVER_PART] == 0) continue;
        add_term(d, term);
        candidates_keep(found, needed_after(d, term));
        raise_threshold(d, term);
    }
    drop_done_rows(d);
    float least = least_score(d);
    for (size_t i = 0; i < found->count; i++) {
        if (!(found->scores[i] >= least && found->scores[i] > 0)) continue;
        TRY(top_hits_insert(d->top, (hit){-found->scores[i], d->segment, found->rows[i]}, err));
        least = least_score(d);
    }
    return UPW_OK;
}

/* Where a window from `from` ends, so that its postings fit the buffers. The terms share its
 * blocks by the lengths of their lists. Each gets two more, since it may be near the end of one. */
static uint32_t place_window(disjunction *d, uint32_t essential_end, uint32_t from, uint32_t end) {
    uint64_t all_blocks = 0;
    uint32_t lists = 0;
    for (uint32_t term = d->first_lead; term < essential_end; term++) {
        all_blocks += cursor_of(d, term)->blocks;
        lists += cursor_of(d, term)->blocks > 0;
    }
    uint32_t to = lists > 1 ? from + MIN(end - from, SUM_ROWS) : end;
    for (uint32_t term = d->first_lead; term < essential_end && all_blocks > d->window_blocks;
         term++) {
        posting_cursor *c = cursor_of(d, term);
        uint32_t blocks = 2 + (uint32_t)((uint64_t)d->window_blocks * c->blocks / all_blocks);
        uint32_t reach = posting_cursor_end_of_blocks(c, from, blocks);
        to = MIN(to, reach);
    }
    return to;
}

/* Whether so few rows pass the filter that looking them up is quicker than reading the lists. */
static bool filter_leads(const disjunction *d, uint32_t essential_end) {
    if (!d->mask->passing) return false;
    double share = 0;
    for (uint32_t term = d->first_lead; term < essential_end; term++) {
        const posting_cursor *c = cursor_of(d, term);
        if (c->list.count) share += (double)c->list.count / c->part->header.rows;
    }
    return (double)d->mask->passing_count * TEST_COST * (essential_end - d->first_lead) <
           share * d->mask->rows;
}

/* Makes candidates of the rows that pass the filter and have an essential term. */
static void collect_passing(disjunction *d, uint32_t essential_end, uint32_t *from, uint32_t end) {
    candidates *found = &d->found;
    candidates_list_set(found, d->mask->passing, from, end, d->window_blocks * PACKED_BLOCK);
    for (uint32_t term = d->first_lead; term < essential_end; term++) add_term(d, term);
    float needed = needed_after(d, essential_end - 1);
    candidates_keep(found, MAX(needed, FLT_MIN));
}

static upw_status search_stretch(disjunction *d, uint32_t from, uint32_t end, upw_error *err) {
    bound_terms(d);
    while (from < end) {
        uint32_t essential_end = end_of_essential(d);
        if (essential_end == d->first_lead) break;
        TRY(interrupt_check(err));
        if (filter_leads(d, essential_end)) {
            collect_passing(d, essential_end, &from, end);
        } else {
            uint32_t to = place_window(d, essential_end, from, end);
            TRY(collect(d, essential_end, from, to, err));
            from = to;
        }
        TRY(finish_candidates(d, essential_end, err));
        d->window_blocks = MIN(d->window_blocks * 2, WINDOW_BLOCKS);
    }
    return UPW_OK;
}

static upw_status run_pass(disjunction *d, const text_segment *segments, size_t count,
                           upw_error *err) {
    for (d->segment = 0; d->segment < count; d->segment++) {
        d->mask = &segments[d->segment].mask;
        if (mask_admitted(d->mask) == 0) continue;
        for (uint32_t from = 0, end; from < d->mask->rows; from = end) {
            if ((end = text_plan_open_stretch(d->plan, d->segment, from)) == NO_ROW) break;
            TRY(search_stretch(d, from, end, err));
        }
    }
    return UPW_OK;
}

/* Chooses the next pass's leading terms. False if the rest cannot reach the threshold. */
static bool next_pass(disjunction *d) {
    d->first_lead = d->end_lead;
    float best = 0;
    for (uint32_t term = d->first_lead; term < d->term_count; term++) best += d->terms[term].best;
    if (best == 0 || best < threshold_of(d)) return false;
    uint64_t rows = d->terms[d->end_lead++].rows;
    while (d->end_lead < d->term_count &&
           (rows < d->top->k || d->terms[d->end_lead].rows <= rows * PASS_RATIO))
        rows += d->terms[d->end_lead++].rows;
    return true;
}

static upw_status make_buffers(disjunction *d, upw_error *err) {
    size_t items = (WINDOW_BLOCKS + (size_t)2 * d->term_count) * PACKED_BLOCK;
    d->capacity = items;
    TRY(ALLOC(d->memory, 6 * items, err));
    uint32_t *at = d->memory;
    d->found = (candidates){at, (float *)(at + items)};
    d->spare = (candidates){at + 2 * items, (float *)(at + 3 * items)};
    d->frequencies = at + 4 * items;
    d->which = at + 5 * items;
    return UPW_OK;
}

upw_status disjunction_search(text_plan *plan, const text_segment *segments, size_t segment_count,
                              top_hits *top, upw_error *err) {
    scorer *root = plan->scorers;
    bool is_group = root->kind == CLAUSE_GROUP;
    disjunction d = {plan, is_group ? root->children : root, is_group ? root->child_count : 1,
                     .top = top, .window_blocks = FIRST_BLOCKS};
    for (size_t i = 0; i < segment_count; i++)
        d.sum_rows = MAX(d.sum_rows, MIN(segments[i].mask.rows, SUM_ROWS));
    upw_status rc = make_buffers(&d, err);
    while (rc == UPW_OK && next_pass(&d)) rc = run_pass(&d, segments, segment_count, err);
    mem_free(d.memory);
    mem_free(d.sums);
    return rc;
}
