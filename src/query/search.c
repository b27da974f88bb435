/* Applies the filter, runs each half of a search, fuses them and cuts the page. */
#include "query/search.h"

#include <stdlib.h>

#include "base/interrupt.h"
#include "base/sort.h"
#include "indexing/builds.h"
#include "query/search_fusion.h"

/* Zeroed is safe to free. */
typedef struct search {
    search_filter filter;
    nearest *nearest;
    top_hits by_vector, by_text, fused;
    top_hits round; /* The hits of one round of a vector search. */
} search;

static void search_free(search *se) {
    nearest_free(se->nearest);
    search_filter_free(&se->filter);
    mem_free(se->by_vector.hits.at);
    mem_free(se->by_text.hits.at);
    mem_free(se->fused.hits.at);
    mem_free(se->round.hits.at);
}

static upw_status append_page(const top_hits *top, uint64_t offset, bool negated, size_t vector,
                              row_refs *out, upw_error *err) {
    TRY(VEC_RESERVE(*out, top->hits.count, err));
    for (uint64_t i = offset; i < top->hits.count; i++) {
        hit h = top->hits.at[i];
        float score = negated ? 0 - h.cost : h.cost;
        out->at[out->count++] = (row_ref){h.segment, h.row, score, (uint32_t)vector};
    }
    return UPW_OK;
}

static upw_status find_by_text(search *se, const upw_query *q, const search_means *means,
                               upw_error *err) {
    if (means->parts) return parts_find(means->parts, TEXT_LIST, &se->by_text, err);
    return matches_find(&se->filter, q->text, means, &se->by_text, err);
}

/* An index finds other rows when it is asked for 40 than for 20, so hits 21 to 40 of the deeper
 * search may repeat some of the first page, and push others off both. A later page therefore
 * retraces the earlier ones. Its first round is the search that gave the first page, and each
 * further round is twice as deep, and adds the best rows that are not listed yet. */
typedef struct rounds {
    size_t first_depth, last_depth; /* Equal if there is just one round. */
} rounds;

static size_t next_depth(size_t depth) {
    return depth > SIZE_MAX / 2 ? SIZE_MAX : 2 * depth;
}

static uint32_t list_of_round(const upw_query *q, size_t vector, size_t round) {
    return (uint32_t)(FIRST_VECTOR_LIST + round * MAX(q->near->vector_count, 1) + vector);
}

static upw_status run_round(search *se, const upw_query *q, size_t vector, size_t round,
                            const search_means *means, top_hits *top, upw_error *err) {
    TRY(interrupt_check(err));
    top->hits.count = 0;
    if (!means->parts) return nearest_find(se->nearest, vector, top, err);
    return parts_find(means->parts, list_of_round(q, vector, round), top, err);
}

/* Extends `listed` to the round's depth. */
static upw_status add_new_hits(top_hits *listed, const top_hits *round, upw_error *err) {
    enum { SEARCH_COST = 256 };
    size_t count = listed->hits.count;
    TRY(VEC_RESERVE(listed->hits, round->hits.count, err));
    hit *sorted = mem_dup(listed->hits.at, count * sizeof *sorted);
    if (!sorted) return FAIL_MEMORY(err);
    upw_status rc;
    CHECK(sort_interruptibly(sorted, count, sizeof *sorted, hit_compare_places, err));
    for (size_t i = 0, work = 0; i < round->hits.count && listed->hits.count < round->k; i++) {
        CHECK(interrupt_pace(&work, SEARCH_COST, err));
        if (!bsearch(&round->hits.at[i], sorted, count, sizeof *sorted, hit_compare_places))
            listed->hits.at[listed->hits.count++] = round->hits.at[i];
    }
done:
    mem_free(sorted);
    return rc;
}

static upw_status find_by_vector(search *se, const upw_query *q, size_t vector, rounds r,
                                 const search_means *means, upw_error *err) {
    top_hits *listed = &se->by_vector;
    listed->k = r.first_depth;
    TRY(run_round(se, q, vector, 0, means, listed, err));
    for (size_t round = 1; listed->k < r.last_depth && listed->hits.count == listed->k; round++) {
        se->round.k = listed->k = next_depth(listed->k);
        TRY(run_round(se, q, vector, round, means, &se->round, err));
        TRY(add_new_hits(listed, &se->round, err));
    }
    listed->hits.count = MIN(listed->hits.count, r.last_depth);
    return UPW_OK;
}

/* A part gives the hits of every round, as only the whole table's can be joined. */
static upw_status give_rounds(search *se, const upw_query *q, size_t vector, rounds r,
                              const search_means *means, row_refs *out, upw_error *err) {
    se->round.k = r.first_depth;
    for (size_t round = 0;; round++, se->round.k = next_depth(se->round.k)) {
        TRY(run_round(se, q, vector, round, means, &se->round, err));
        TRY(append_page(&se->round, 0, false, list_of_round(q, vector, round), out, err));
        if (se->round.k >= r.last_depth) return UPW_OK;
    }
}

/* A later round may have found a row that is nearer than some before it. */
static upw_status sort_page(top_hits *listed, uint64_t offset, upw_error *err) {
    if (offset == 0 || offset >= listed->hits.count) return UPW_OK;
    return sort_interruptibly(listed->hits.at + offset, listed->hits.count - offset, sizeof(hit),
                              hit_compare, err);
}

static upw_status run(search *se, const plan *p, const upw_query *q, const search_means *means,
                      row_refs *out, upw_error *err) {
    bool is_part = p->gives == GIVES_HITS, is_hybrid = q->near && q->text;
    size_t wanted = p->limit ? plan_page_end(p) : 0, least = is_hybrid ? MIN_FUSION_WINDOW : 0;
    size_t page_rows = wanted > q->offset ? wanted - q->offset : wanted;
    size_t window = MAX(page_rows, least);
    rounds r = {window, MAX(wanted, least)};
    if (is_hybrid) TRY(fusion_check(q, err));
    se->fused.k = wanted;
    se->by_text.k = r.last_depth;
    if (!means->parts)
        TRY(search_filter_init(&se->filter, p->snapshot, p->filter, means->threads, means->traces,
                               err));
    if (!means->parts && q->near)
        TRY(nearest_new(&se->filter, q->near, means->threads, &se->nearest, err));
    if (q->text) TRY(find_by_text(se, q, means, err));
    if (is_part) TRY(append_page(&se->by_text, 0, false, TEXT_LIST, out, err));
    if (!q->near) return is_part ? UPW_OK : append_page(&se->by_text, p->offset, true, 0, out, err);
    size_t vectors = MAX(q->near->vector_count, 1);
    if ((!is_part && !means->parts && nearest_is_exact(se->nearest)) ||
        vectors >= UINT32_MAX / MAX_VECTOR_ROUNDS)
        r.first_depth = r.last_depth;
    for (size_t i = 0; i < vectors; i++) {
        if (is_part) {
            TRY(give_rounds(se, q, i, r, means, out, err));
            continue;
        }
        TRY(find_by_vector(se, q, i, r, means, err));
        if (is_hybrid)
            TRY(fusion_run(&se->by_vector, &se->by_text, window, q, &se->fused, err));
        else
            TRY(sort_page(&se->by_vector, p->offset, err));
        TRY(append_page(is_hybrid ? &se->fused : &se->by_vector, p->offset, is_hybrid, i, out,
                        err));
    }
    return UPW_OK;
}

/* Its metric or language would decide the answer. */
static upw_status require_readable_indexes(const catalog *c, upw_error *err) {
    if (!c->unreadable_index) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED,
                "the definition of index '%s' is damaged, or is from a later release; drop the "
                "index or create it again",
                c->unreadable_index);
}

upw_status search_run(const plan *p, const upw_query *query, const search_means *means,
                      row_refs *out, upw_error *err) {
    TRY(require_readable_indexes(p->snapshot->catalog, err));
    size_t earlier = out->count;
    index_retry retry = indexes_begin_work();
    upw_status rc;
    do {
        search se = {0};
        out->count = earlier;
        rc = run(&se, p, query, means, out, err);
        if (rc == UPW_OK) rc = search_filter_trace(&se.filter, err);
        search_free(&se);
    } while (indexes_recover(&retry, p->snapshot, rc));
    return rc;
}

upw_status search_statistics(const snapshot *s, const upw_text_search *options, unsigned threads,
                             uint64_t **out, size_t *count, upw_error *err) {
    TRY(require_readable_indexes(s->catalog, err));
    index_retry retry = indexes_begin_work();
    upw_status rc;
    do rc = matches_count(&(search_filter){s}, options, threads, out, count, err);
    while (indexes_recover(&retry, s, rc));
    return rc;
}
