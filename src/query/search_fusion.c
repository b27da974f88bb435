#include "query/search_fusion.h"

#include "base/sort.h"

enum { DEFAULT_RANK_CONSTANT = 60 };

typedef struct share {
    hit hit; /* Its cost is the negated share. */
    /* 0 within a window. After it, a number that keeps equal shares in the order of their half. */
    uint64_t turn;
} share;

upw_status fusion_check(const upw_query *q, upw_error *err) {
    const float values[] = {q->rank_constant, q->vector_weight, q->text_weight};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (!(values[i] >= 0) || isinf(values[i]))
            return FAIL(err, UPW_INVALID,
                        "rank_constant, vector_weight and text_weight must be finite and not "
                        "negative");
    return UPW_OK;
}

/* Where a cost lies between the window's worst, 0, and its best, 1. After the window it is less. */
static double scaled(float cost, float best, float worst) {
    if (cost == best) return 1;
    double place = ((double)worst - cost) / ((double)worst - best);
    return isnan(place) ? cost < worst : place;
}

/* Equal hits share a rank, so that no score depends on where the rows lie. */
static void write_shares(const top_hits *half, bool is_text, size_t window, const upw_query *q,
                         share *out) {
    const hit *hits = half->hits.at;
    size_t count = half->hits.count, rank = 1;
    window = MIN(window, count);
    double constant = q->rank_constant > 0 ? q->rank_constant : DEFAULT_RANK_CONSTANT;
    double weight = is_text ? q->text_weight : q->vector_weight, least = INFINITY;
    bool weighted = q->vector_weight > 0 || q->text_weight > 0;
    bool counts = !weighted || weight > 0; /* Otherwise its hits come after all the others. */
    for (size_t i = 0; i < count; i++) {
        if (i && hits[i].cost != hits[i - 1].cost) rank = i + 1;
        double amount = !counts ? -INFINITY
                        : weighted
                            ? weight * scaled(hits[i].cost, hits[0].cost, hits[window - 1].cost)
                            : 1 / (constant + (double)rank);
        /* A later round of a vector search may have found a nearer row. */
        least = MIN(least, amount);
        out[i] = (share){{(float)-least, hits[i].segment, hits[i].row},
                         counts && i < window ? 0 : 1 + 2 * (uint64_t)i + is_text};
    }
}

static int compare_by_rank(const void *left, const void *right) {
    const share *a = left, *b = right;
    if (a->hit.cost == b->hit.cost && a->turn != b->turn) return a->turn < b->turn ? -1 : 1;
    return hit_compare(&a->hit, &b->hit);
}

static int compare_by_place(const void *left, const void *right) {
    int order = hit_compare_places(&((const share *)left)->hit, &((const share *)right)->hit);
    return order ? order : compare_by_rank(left, right);
}

/* Of shares in order of place, leaves one for each row, and returns how many that is. */
static size_t join_shares(share *shares, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        share *better = kept ? &shares[kept - 1] : NULL;
        if (!better || hit_compare_places(&better->hit, &shares[i].hit) != 0)
            shares[kept++] = shares[i];
        else if (!better->turn && !shares[i].turn)
            better->hit.cost += shares[i].hit.cost;
    }
    return kept;
}

upw_status fusion_run(const top_hits *by_vector, const top_hits *by_text, size_t window,
                      const upw_query *q, top_hits *out, upw_error *err) {
    size_t count = by_vector->hits.count + by_text->hits.count;
    share *shares;
    out->hits.count = 0;
    TRY(VEC_RESERVE(out->hits, MIN(count, out->k), err));
    TRY(ALLOC(shares, count, err));
    write_shares(by_vector, false, window, q, shares);
    write_shares(by_text, true, window, q, shares + by_vector->hits.count);
    upw_status rc;
    CHECK(sort_interruptibly(shares, count, sizeof *shares, compare_by_place, err));
    count = join_shares(shares, count);
    CHECK(sort_interruptibly(shares, count, sizeof *shares, compare_by_rank, err));
    for (; out->hits.count < MIN(count, out->k); out->hits.count++) {
        hit h = shares[out->hits.count].hit;
        h.cost = MIN(h.cost, 0);
        out->hits.at[out->hits.count] = h;
    }
done:
    mem_free(shares);
    return rc;
}
