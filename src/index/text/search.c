/* Runs a plan over the segments, with one threshold for all. A segment is searched in stretches
 * (plan.h), and a stretch in windows. Plain words joined by OR go to disjunction.h instead. */
#include "base/interrupt.h"
#include "index/text/disjunction.h"

enum {
    /* Windows start small and double, so that few rows are scored before there is a threshold. */
    FIRST_WINDOW_ROWS = 256,
    /* Candidates this many rows apart are sparse. */
    SPARSE_GAP = 16,
    /* An alternative is rare if it has at most one in this many of the query's postings. */
    RARE_SHARE = 8,
    /* Testing a row that passed the filter costs about as much as reading this many postings. */
    TEST_COST = 16
};

typedef struct search_buffers {
    row_scores found;
    uint32_t admitted[WINDOW_ROWS];
    leaf_buffers leaf;
    group_buffers groups[];
} search_buffers;

typedef struct text_searcher {
    text_plan plan;
    scorer *root;
    text_method method;
    top_hits *top;
    uint64_t table_rows;
    float known_score; /* At least k rows score this much. */
    uint32_t segment, window_rows;
    scorer_window window;
    search_buffers *buffers;
} text_searcher;

static float min_score(const text_searcher *s) {
    float least = -top_hits_bound(s->top);
    return MAX(least, s->known_score);
}

static upw_status offer(text_searcher *s, size_t count, upw_error *err) {
    const row_scores *found = &s->buffers->found;
    float least = min_score(s);
    for (size_t i = 0; i < count; i++) {
        if (!(found->scores[i] >= least)) continue;
        TRY(top_hits_insert(s->top, (hit){-found->scores[i], s->segment, found->rows[i]}, err));
        least = min_score(s);
    }
    return UPW_OK;
}

/* Chooses the next window, and which bounds to prune it by. If candidates are sparse the window is
 * made wide. Working out a window's own bounds takes time, so it is skipped where they would not
 * help: over a wide window or a whole stretch they are little tighter than the part's, and without
 * a threshold nothing is pruned. */
static void place_window(text_searcher *s, uint32_t from, uint32_t end, float threshold) {
    scorer_window *window = &s->window;
    window->from = from;
    window->to = from + MIN(end - from, s->window_rows);
    uint32_t reach = window->to < end
                         ? scorer_reach(s->root, from, threshold, s->window_rows / SPARSE_GAP)
                         : from;
    bool whole = from == 0 && window->to == end;
    window->bounds = reach > window->to || whole || threshold == 0 ? OVER_PART : OVER_WINDOW;
    if (reach > window->to) window->to = MIN(reach, end);
    if (window->bounds == OVER_WINDOW) scorer_bound(s->root, window);
    s->window_rows = MIN(s->window_rows * 2, WINDOW_ROWS);
}

static upw_status search_postings(text_searcher *s, uint32_t from, uint32_t end, upw_error *err) {
    for (; from < end; from = s->window.to) {
        float threshold = min_score(s) * s->plan.margin;
        if (s->root->bound[OVER_PART] < threshold) break;
        if (end - from > s->window_rows) from = scorer_next(s->root, from, threshold);
        if (from >= end) break;
        TRY(interrupt_check(err));
        place_window(s, from, end, threshold);
        TRY(offer(s, scorer_collect(s->root, &s->window, threshold, &s->buffers->found), err));
    }
    return UPW_OK;
}

static size_t list_admitted(const scorer_window *window, uint32_t *rows) {
    const row_mask *mask = window->mask;
    size_t count = 0;
    for (uint64_t start = window->from & ~63u; start < window->to; start += 64) {
        uint64_t word = mask_word(mask, start / 64);
        for (; word; word &= word - 1) {
            uint64_t row = start + (uint64_t)__builtin_ctzll(word);
            if (row >= window->from && row < window->to) rows[count++] = (uint32_t)row;
        }
    }
    return count;
}

/* Scores every admitted row, and uses no bounds. */
static upw_status search_rows(text_searcher *s, uint32_t from, uint32_t end, upw_error *err) {
    search_buffers *buffers = s->buffers;
    while (from < end) {
        TRY(interrupt_check(err));
        s->window.from = from;
        s->window.to = from += MIN(end - from, WINDOW_ROWS);
        size_t count = list_admitted(&s->window, buffers->admitted);
        count = scorer_match(s->root, &s->window, buffers->admitted, count, &buffers->found);
        for (size_t i = 0; i < count; i++)
            buffers->found.rows[i] = buffers->admitted[buffers->found.rows[i]];
        TRY(offer(s, count, err));
    }
    return UPW_OK;
}

static upw_status search_stretch(text_searcher *s, uint32_t from, uint32_t end, upw_error *err) {
    if (s->method == TEXT_EXHAUSTIVE) return search_rows(s, from, end, err);
    float bound = scorer_bound(s->root, NULL);
    if (bound == 0 || bound < min_score(s) * s->plan.margin) return UPW_OK;
    const row_mask *mask = s->window.mask;
    bool few_pass = mask->passing && (double)mask->passing_count * TEST_COST / mask->rows <
                                         (double)s->root->rows / (double)s->table_rows;
    return few_pass ? search_rows(s, from, end, err) : search_postings(s, from, end, err);
}

static upw_status search_segment(text_searcher *s, const text_segment *segments, size_t index,
                                 upw_error *err) {
    text_plan *plan = &s->plan;
    const row_mask *mask = &segments[index].mask;
    if (mask_admitted(mask) == 0) return UPW_OK;
    s->segment = (uint32_t)index;
    s->window.mask = mask;
    for (uint32_t from = 0, end; from < mask->rows; from = end) {
        if ((end = text_plan_open_stretch(plan, index, from)) == NO_ROW) break;
        TRY(search_stretch(s, from, end, err));
    }
    return UPW_OK;
}

static upw_status make_buffers(text_searcher *s, upw_error *err) {
    uint32_t depth = s->plan.group_depth;
    if (!(s->buffers = mem_alloc(sizeof *s->buffers + depth * sizeof(group_buffers), 1)))
        return FAIL_MEMORY(err);
    for (uint32_t i = 0; i < depth; i++) s->buffers->groups[i].cleared = false;
    s->window.leaf = &s->buffers->leaf;
    s->window.groups = s->buffers->groups;
    return UPW_OK;
}

/* A search for "the aardvark" starts with a threshold of 0, so every row with "the" is a candidate
 * until enough aardvarks have turned up. But a row scores at least as much for the whole query as
 * for one of its optional terms. So this first searches for a rare term alone, and takes its kth
 * best score as the threshold. */
static upw_status prime_threshold(text_searcher *s, const text_segment *segments, size_t index,
                                  upw_error *err) {
    scorer *root = s->root, *rare = root->children, *end = rare + root->child_count;
    if (s->method == TEXT_EXHAUSTIVE || root->kind != CLAUSE_GROUP || rare->role != ROLE_OPTIONAL ||
        end[-1].role != ROLE_OPTIONAL)
        return UPW_OK;
    while (rare < end && rare->rows < s->top->k) rare++;
    if (rare == end || rare->rows > root->rows / RARE_SHARE) return UPW_OK;
    top_hits best = {.k = s->top->k};
    text_searcher trial = *s;
    trial.root = rare;
    trial.top = &best;
    upw_status rc = search_segment(&trial, segments, index, err);
    s->known_score = min_score(&trial);
    if (s->known_score > 0) s->window_rows = WINDOW_ROWS;
    mem_free(best.hits.at);
    return rc;
}

static upw_status search_segments(text_searcher *s, const text_segment *segments, size_t count,
                                  upw_error *err) {
    s->root = s->plan.scorers;
    if (s->root->rows == 0) return UPW_OK;
    if (s->method == TEXT_PRUNED && scorer_is_disjunction(s->root))
        return disjunction_search(&s->plan, segments, count, s->top, err);
    TRY(make_buffers(s, err));
    size_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        s->table_rows += segments[i].mask.rows;
        if (mask_admitted(&segments[i].mask) > mask_admitted(&segments[largest].mask)) largest = i;
    }
    TRY(prime_threshold(s, segments, largest, err));
    /* The largest segment goes first. It leaves a threshold that most small ones cannot reach. */
    TRY(search_segment(s, segments, largest, err));
    for (size_t i = 0; i < count; i++)
        if (i != largest) TRY(search_segment(s, segments, i, err));
    return UPW_OK;
}

upw_status text_search(const text_query *query, const text_segment *segments, size_t segment_count,
                       text_method method, top_hits *top, upw_error *err) {
    if (query->root == NO_CLAUSE || segment_count == 0 || top->k == 0) return UPW_OK;
    text_searcher s = {.method = method, .top = top, .window_rows = FIRST_WINDOW_ROWS};
    upw_status rc = text_plan_init(&s.plan, query, segments, segment_count, err);
    if (rc == UPW_OK) rc = search_segments(&s, segments, segment_count, err);
    for (uint32_t i = 0; rc == UPW_OK && i < s.plan.term_count; i++)
        if (s.plan.terms[i].cursor.damaged) rc = FAIL_DAMAGED(err, "a posting list");
    mem_free(s.buffers);
    text_plan_free(&s.plan);
    return rc;
}
