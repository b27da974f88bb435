#include "query/search_text_filter.h"

#include <stdlib.h>

#include "base/hash.h"

enum {
    SAMPLE_ROWS = 256,
    /* A further hit costs a search about as much as filtering this many rows. */
    ROWS_PER_HIT = 256,
};

/* How many hits an unfiltered search should seek, or 0 if that is the slower way. */
static upw_status choose_depth(search_filter *f, const text_segment *segments, size_t k,
                               size_t *out, upw_error *err) {
    uint64_t candidates = 0;
    uint32_t largest = 0, rows[SAMPLE_ROWS];
    *out = 0;
    for (uint32_t i = 0; i < f->snapshot->views.count; i++) {
        uint32_t most = 0, live = mask_admitted(&segments[i].mask);
        if (live) TRY(scan_view_most(f->scan, i, &most, err));
        candidates += most;
        if (live > mask_admitted(&segments[largest].mask)) largest = i;
    }
    double wanted = (double)k + 3 * sqrt((double)k) + 3;
    if (wanted * ROWS_PER_HIT > (double)candidates) return UPW_OK;

    const row_mask *mask = &segments[largest].mask;
    uint64_t passing[SAMPLE_ROWS / 64];
    size_t count = 0;
    for (uint64_t i = 0; i < SAMPLE_ROWS; i++)
        count += mask_is_live(mask, rows[count] = (uint32_t)(hash_u64(i) % mask->rows));
    if (count) TRY(search_filter_test(f, largest, rows, count, passing, err));
    size_t passed = bits_count(passing, 0, count);
    double depth = passed ? wanted * (double)count / (double)passed : INFINITY;
    if (depth * ROWS_PER_HIT <= (double)candidates) *out = (size_t)depth;
    return UPW_OK;
}

/* Offers those of the hits that pass. It reorders them. */
static upw_status offer_passing(search_filter *f, hit *hits, size_t count, top_hits *top,
                                upw_error *err) {
    if (count) qsort(hits, count, sizeof *hits, hit_compare_places);
    for (size_t start = 0, end = 0; start < count; start = end) {
        uint32_t rows[MAX_TESTED_ROWS], view_index = hits[start].segment;
        uint64_t passing[MAX_TESTED_ROWS / 64];
        for (; end < MIN(count, start + MAX_TESTED_ROWS) && hits[end].segment == view_index; end++)
            rows[end - start] = hits[end].row;
        TRY(search_filter_test(f, view_index, rows, end - start, passing, err));
        for (size_t i = start; i < end; i++)
            if (bit_get(passing, i - start)) TRY(top_hits_offer(top, hits[i], err));
    }
    return UPW_OK;
}

static upw_status search_deeper(const text_query *query, const text_segment *segments,
                                search_filter *f, size_t depth, top_hits *top, bool *is_enough,
                                upw_error *err) {
    top_hits all = {.k = depth};
    upw_status rc = text_search(query, segments, f->snapshot->views.count, TEXT_PRUNED, &all, err);
    if (rc == UPW_OK) rc = offer_passing(f, all.hits.at, all.hits.count, top, err);
    *is_enough = top->hits.count == top->k || all.hits.count < depth;
    mem_free(all.hits.at);
    return rc;
}

upw_status text_search_filtered(const text_query *query, text_segment *segments,
                                search_filter *filter, top_hits *top, upw_error *err) {
    size_t count = filter->snapshot->views.count, depth = 0;
    bool is_enough = false;
    if (filter->scan) TRY(choose_depth(filter, segments, top->k, &depth, err));
    if (depth) TRY(search_deeper(query, segments, filter, depth, top, &is_enough, err));
    if (is_enough) return UPW_OK;
    top->hits.count = 0;
    for (uint32_t i = 0; i < count; i++) TRY(search_filter_mask(filter, i, &segments[i].mask, err));
    return text_search(query, segments, count, TEXT_PRUNED, top, err);
}
