/* Applies the filter, runs each half of a search, fuses them and cuts the page. */
#include "query/search.h"

#include <stdlib.h>

#include "base/interrupt.h"

enum {
    DEFAULT_RANK_CONSTANT = 60,
    /* Each half of a hybrid search gives at least this many hits, so that the early pages are all
     * cut from one ranking. */
    LEAST_FUSED_HITS = 100,
};

/* Zeroed is safe to free. */
typedef struct search {
    search_scope scope;
    row_mask *masks;
    nearest *nearest;
    top_hits by_vector, by_text, fused;
} search;

static void search_free(search *se) {
    nearest_free(se->nearest);
    for (size_t i = 0; se->masks && i < se->scope.snapshot->views.count; i++)
        mem_free((void *)se->masks[i].passing);
    mem_free(se->masks);
    mem_free(se->by_vector.hits.at);
    mem_free(se->by_text.hits.at);
    mem_free(se->fused.hits.at);
}

static upw_status make_masks(search *se, const expr *filter, upw_error *err) {
    const snapshot *s = se->scope.snapshot;
    upw_status rc;
    scan *sc = NULL;
    CHECK(NEW(se->masks, s->views.count, err));
    se->scope.masks = se->masks;
    if (filter) CHECK(scan_new(s, filter, &sc, err));
    for (uint32_t i = 0; i < s->views.count; i++) {
        row_mask *mask = &se->masks[i];
        selection sel = {0};
        *mask = view_mask(&s->views.at[i]);
        if (sc) CHECK(scan_view(sc, i, &sel, err));
        if (sc && !sel.words) CHECK(NEW(sel.words, bit_words(mask->rows), err));
        mask->passing = sel.words;
        mask->passing_count = sel.count;
        trace_selection(se->scope.traces, i, sel.method, mask_admitted(mask));
    }
done:
    scan_free(sc);
    return rc;
}

/* ---- Fusion ---- */

static upw_status check_fusion(const upw_query *q, upw_error *err) {
    const float values[] = {q->rank_constant, q->vector_weight, q->text_weight};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (!(values[i] >= 0) || isinf(values[i]))
            return FAIL(err, UPW_INVALID,
                        "rank_constant, vector_weight and text_weight must be finite and not "
                        "negative");
    return UPW_OK;
}

/* Where a cost lies between the worst, 0, and the best, 1. */
static double scaled(float cost, float best, float worst) {
    if (cost == best) return 1;
    double share = ((double)worst - cost) / ((double)worst - best);
    return isnan(share) ? cost < worst : share;
}

/* Writes the hits with their negated share of the relevance as the cost. Equal hits share a rank,
 * so that no score depends on where the rows lie. */
static void write_shares(const top_hits *half, const upw_query *q, float weight, hit *out) {
    const hit *hits = half->hits.at;
    size_t count = half->hits.count, rank = 1;
    double constant = q->rank_constant > 0 ? q->rank_constant : DEFAULT_RANK_CONSTANT;
    bool weighted = q->vector_weight > 0 || q->text_weight > 0;
    for (size_t i = 0; i < count; i++) {
        if (i && hits[i].cost != hits[i - 1].cost) rank = i + 1;
        double share = weighted ? weight * scaled(hits[i].cost, hits[0].cost, hits[count - 1].cost)
                                : 1 / (constant + (double)rank);
        out[i] = (hit){(float)-share, hits[i].segment, hits[i].row};
    }
}

static int compare_places(const void *a, const void *b) {
    const hit *x = a, *y = b;
    if (x->segment != y->segment) return x->segment < y->segment ? -1 : 1;
    return (x->row > y->row) - (x->row < y->row);
}

static upw_status fuse(search *se, const upw_query *q, upw_error *err) {
    size_t count = se->by_vector.hits.count + se->by_text.hits.count;
    upw_status rc = UPW_OK;
    hit *shares;
    TRY(ALLOC(shares, count, err));
    write_shares(&se->by_vector, q, q->vector_weight, shares);
    write_shares(&se->by_text, q, q->text_weight, shares + se->by_vector.hits.count);
    qsort(shares, count, sizeof *shares, compare_places);
    se->fused.hits.count = 0;
    for (size_t i = 0; rc == UPW_OK && i < count; i++) {
        if (i + 1 < count && compare_places(&shares[i], &shares[i + 1]) == 0)
            shares[i + 1].cost += shares[i].cost;
        else
            rc = top_hits_offer(&se->fused, shares[i], err);
    }
    top_hits_sort(&se->fused);
    mem_free(shares);
    return rc;
}

/* ---- The search ---- */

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
    return matches_find(&se->scope, q->text, means, &se->by_text, err);
}

static upw_status find_by_vector(search *se, size_t vector, const search_means *means,
                                 upw_error *err) {
    TRY(interrupt_check(err));
    se->by_vector.hits.count = 0;
    if (!means->parts) return nearest_find(se->nearest, vector, &se->by_vector, err);
    return parts_find(means->parts, FIRST_VECTOR_LIST + (uint32_t)vector, &se->by_vector, err);
}

static upw_status run(search *se, const plan *p, const upw_query *q, const search_means *means,
                      row_refs *out, upw_error *err) {
    size_t wanted = p->limit ? plan_page_end(p) : 0, depth = wanted;
    if (q->near && q->text) {
        TRY(check_fusion(q, err));
        depth = MAX(wanted, LEAST_FUSED_HITS);
    }
    se->fused.k = wanted;
    se->by_vector.k = se->by_text.k = depth;
    if (!means->parts) TRY(make_masks(se, p->filter, err));
    if (!means->parts && q->near) TRY(nearest_new(&se->scope, q->near, &se->nearest, err));
    if (q->text) TRY(find_by_text(se, q, means, err));
    bool is_part = p->gives == GIVES_HITS;
    if (is_part) TRY(append_page(&se->by_text, 0, false, TEXT_LIST, out, err));
    if (!q->near) return is_part ? UPW_OK : append_page(&se->by_text, p->offset, true, 0, out, err);
    for (size_t i = 0; i < MAX(q->near->vector_count, 1); i++) {
        TRY(find_by_vector(se, i, means, err));
        bool fuses = q->text && !is_part;
        if (fuses) TRY(fuse(se, q, err));
        TRY(append_page(fuses ? &se->fused : &se->by_vector, p->offset, fuses,
                        is_part ? FIRST_VECTOR_LIST + i : i, out, err));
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
    search se = {.scope = {.snapshot = p->snapshot, .traces = means->traces}};
    upw_status rc = run(&se, p, query, means, out, err);
    search_free(&se);
    return rc;
}

upw_status search_statistics(const snapshot *s, const upw_text_search *options, unsigned threads,
                             uint64_t **out, size_t *count, upw_error *err) {
    TRY(require_readable_indexes(s->catalog, err));
    search se = {.scope = {.snapshot = s}};
    upw_status rc = make_masks(&se, NULL, err);
    if (rc == UPW_OK) rc = matches_count(&se.scope, options, threads, out, count, err);
    search_free(&se);
    return rc;
}
