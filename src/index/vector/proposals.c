#include "index/vector/proposals.h"

#include "base/interrupt.h"
#include "base/sort.h"
#include "lance/file/prefetch.h"

enum { FIRST_STEP = 64, STEP_GROWTH = 4 };

upw_status proposals_add(candidate_pool *pool, search_part *p, uint32_t *entries, provenance *from,
                         size_t count, float deviations, upw_error *err) {
    /* A pending filter reads other columns, so it is put only to the rows that matter. */
    if (!p->segment->filter_is_pending) TRY(candidates_admit(pool, p, entries, from, &count, err));
    TRY(VEC_RESERVE(pool->proposals, count, err));
    for (size_t i = 0; i < count; i++)
        if (!isnan(from[i].estimate))
            pool->proposals.at[pool->proposals.count++] =
                (proposal){p, entries[i], .from = from[i],
                           .lower_bound = from[i].estimate - deviations * from[i].deviation};
    return UPW_OK;
}

static int compare_estimates(const void *a, const void *b) {
    float x = ((const proposal *)a)->from.estimate, y = ((const proposal *)b)->from.estimate;
    return (x > y) - (x < y);
}

/* Of a row's two proposals, that of the earlier list comes first. */
static int compare_places(const void *a, const void *b) {
    const proposal *x = a, *y = b;
    if (x->part != y->part) return x->part < y->part ? -1 : 1;
    if (x->entry != y->entry) return x->entry < y->entry ? -1 : 1;
    return (x->from.position > y->from.position) - (x->from.position < y->from.position);
}

/* How many from the first are of one part, up to FETCH_ROWS. */
static size_t run_length(const proposal *at, size_t count) {
    size_t length = 1;
    while (length < MIN(count, FETCH_ROWS) && at[length].part == at->part) length++;
    return length;
}

/* The row that stands for an entry: its first that the mask admits, as a dead one may be null. */
static upw_status choose_row(proposal *each, bool *has_row, upw_error *err) {
    search_part *p = each->part;
    for (uint32_t id = each->entry & ~HAS_COPIES; id < p->ids;) {
        if ((*has_row = mask_admits(&p->segment->mask, each->row = part_row(p, id)))) return UPW_OK;
        if (!(each->entry & HAS_COPIES)) break;
        TRY(part_need_duplicates(p, err));
        id = index_next_duplicate(p->index, id);
    }
    *has_row = false;
    return UPW_OK;
}

/* Keeps one proposal of each row that is admitted, and sets its `row`. They are in order of place.
 */
static upw_status keep_admitted(candidate_pool *pool, proposal *all, size_t *count,
                                upw_error *err) {
    size_t kept = 0;
    for (size_t at = 0, length; at < *count; at += length) {
        uint32_t entries[FETCH_ROWS];
        provenance from[FETCH_ROWS];
        search_part *p = all[at].part;
        size_t distinct = 0;
        length = run_length(all + at, *count - at);
        for (size_t i = at; i < at + length; i++) {
            if (distinct && entries[distinct - 1] == all[i].entry) continue;
            entries[distinct] = all[i].entry;
            from[distinct++] = all[i].from;
        }
        if (p->segment->filter_is_pending)
            TRY(candidates_admit(pool, p, entries, from, &distinct, err));
        for (size_t i = 0; i < distinct; i++) {
            bool has_row;
            all[kept] = (proposal){p, entries[i], .from = from[i]};
            TRY(choose_row(&all[kept], &has_row, err));
            kept += has_row;
        }
    }
    *count = kept;
    return UPW_OK;
}

static upw_status fetch_rows(const proposal *all, size_t count, upw_error *err) {
    upw_status rc;
    row_prefetch ahead = {0};
    for (const proposal *each = all; each < all + count; each++) {
        index_note_requests(each->part->index, 1);
        CHECK(row_prefetch_add(&ahead, each->part->segment->vectors, &each->row, 1, err));
    }
    rc = row_prefetch_run(&ahead, err);
done:
    row_prefetch_free(&ahead);
    return rc;
}

static upw_status measure_step(candidate_pool *pool, proposal *all, size_t count, upw_error *err) {
    TRY(sort_interruptibly(all, count, sizeof *all, compare_places, err));
    TRY(keep_admitted(pool, all, &count, err));
    TRY(fetch_rows(all, count, err));
    for (size_t at = 0, length; at < count; at += length) {
        uint32_t rows[FETCH_ROWS];
        float distances[FETCH_ROWS];
        search_part *p = all[at].part;
        length = run_length(all + at, count - at);
        for (size_t i = 0; i < length; i++) rows[i] = all[at + i].row;
        TRY(interrupt_check(err));
        TRY(ranker_distances(pool->ranker, p->segment, rows, length, distances, err));
        for (size_t i = 0; i < length; i++) {
            float d = distances[i];
            if (d <= candidates_bound(pool) && d >= pool->ranker->least)
                TRY(candidates_add(pool, (candidate){d, d, rows[i], p, all[at + i].from},
                                   all[at + i].entry, err));
        }
    }
    return UPW_OK;
}

upw_status proposals_measure(candidate_pool *pool, upw_error *err) {
    proposal *all = pool->proposals.at;
    size_t count = pool->proposals.count, step = MAX(FIRST_STEP, 2 * pool->upper_bounds.k);
    pool->proposals.count = 0;
    for (; count; step *= STEP_GROWTH) {
        float bound = candidates_bound(pool);
        size_t kept = 0;
        for (size_t i = 0; i < count; i++)
            if (all[i].lower_bound <= bound) all[kept++] = all[i];
        /* A step that would leave only a few for the next takes them too. */
        size_t taken = kept <= STEP_GROWTH * step ? kept : step;
        if (taken < kept) TRY(sort_interruptibly(all, kept, sizeof *all, compare_estimates, err));
        TRY(measure_step(pool, all, taken, err));
        all += taken;
        count = kept - taken;
    }
    return UPW_OK;
}
