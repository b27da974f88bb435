#include "index/vector/candidates.h"

#include "base/hash.h"
#include "base/interrupt.h"
#include "lance/file/prefetch.h"

enum { FIRST_SLOTS = 512 };

void candidates_free(candidate_pool *pool) {
    mem_free(pool->upper_bounds.hits.at);
    mem_free(pool->all.at);
    mem_free(pool->proposals.at);
    mem_free(pool->seen);
}

/* ---- Rows that have been seen. Each is in two lists, and a scan may follow on those. ---- */

static uint64_t *seen_slot(const candidate_pool *pool, uint64_t key) {
    size_t at = hash_u64(key) & (pool->seen_slots - 1);
    while (pool->seen[at] && pool->seen[at] != key) at = (at + 1) & (pool->seen_slots - 1);
    return &pool->seen[at];
}

static upw_status grow_seen(candidate_pool *pool, upw_error *err) {
    uint64_t *old = pool->seen, *larger;
    size_t slots = pool->seen_slots;
    TRY(NEW(larger, MAX(4 * slots, FIRST_SLOTS), err));
    pool->seen = larger;
    pool->seen_slots = MAX(4 * slots, FIRST_SLOTS);
    for (size_t i = 0; old && i < slots; i++)
        if (old[i]) *seen_slot(pool, old[i]) = old[i];
    mem_free(old);
    return UPW_OK;
}

static upw_status note_seen(candidate_pool *pool, uint32_t segment, uint32_t row, bool *is_new,
                            upw_error *err) {
    if (!pool->seen || 2 * pool->seen_count >= pool->seen_slots) TRY(grow_seen(pool, err));
    uint64_t key = ((uint64_t)segment << 32 | row) + 1, *slot = seen_slot(pool, key);
    *is_new = !*slot;
    pool->seen_count += *is_new;
    *slot = key;
    return UPW_OK;
}

/* ---- Adding ---- */

static upw_status add_candidate(candidate_pool *pool, candidate c, upw_error *err) {
    bool is_new;
    TRY(note_seen(pool, c.part->position, c.row, &is_new, err));
    if (!is_new) return UPW_OK;
    c.part->candidates++;
    hit bound = {c.upper_bound, c.part->position, (uint32_t)pool->all.count};
    TRY(VEC_PUSH(pool->all, c, err));
    return c.lower_bound < pool->ranker->least ? UPW_OK
                                               : top_hits_offer(&pool->upper_bounds, bound, err);
}

static upw_status test_rows(const candidate_pool *pool, const search_part *p, const uint32_t *rows,
                            size_t count, uint64_t *passing, upw_error *err) {
    if (p->segment->filter_is_pending && count) {
        p->segment->rows_tested += count;
        return pool->filter->test(pool->filter->context, p->position, rows, count, passing, err);
    }
    memset(passing, 0xff, bit_words(count) * sizeof *passing);
    return UPW_OK;
}

upw_status part_need_duplicates(search_part *p, upw_error *err) {
    if (p->lacks_duplicates) TRY(index_need_duplicates(p->index, err));
    p->lacks_duplicates = false;
    return UPW_OK;
}

/* Ties go to the lower row, so only the first admitted rows of a vector matter. */
static upw_status add_copies(candidate_pool *pool, candidate c, uint32_t id, upw_error *err) {
    enum { STEP = 64 };
    const search_part *p = c.part;
    TRY(part_need_duplicates(c.part, err));
    for (size_t left = pool->upper_bounds.k; left && id < p->ids;) {
        uint32_t rows[STEP];
        uint64_t passing;
        size_t count = 0, most = p->segment->filter_is_pending ? STEP : MIN(STEP, left);
        for (; id < p->ids && count < most; id = index_next_duplicate(p->index, id))
            count += mask_admits(&p->segment->mask, rows[count] = part_row(p, id));
        TRY(test_rows(pool, p, rows, count, &passing, err));
        TRY(interrupt_pace(&pool->work, STEP * ROW_COST, err));
        for (size_t i = 0; i < count && left; i++) {
            if (!bit_get(&passing, i)) continue;
            c.row = rows[i];
            TRY(add_candidate(pool, c, err));
            left--;
        }
    }
    return UPW_OK;
}

upw_status candidates_add(candidate_pool *pool, candidate c, uint32_t entry, upw_error *err) {
    return entry & HAS_COPIES ? add_copies(pool, c, entry & ~HAS_COPIES, err)
                              : add_candidate(pool, c, err);
}

upw_status candidates_admit(const candidate_pool *pool, search_part *p, uint32_t *entries,
                            provenance *from, size_t *count, upw_error *err) {
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        entries[kept] = entries[i];
        if (from) from[kept] = from[i];
        kept += part_admits(p, entries[i]);
    }
    if (p->segment->filter_is_pending) {
        uint32_t rows[FETCH_ROWS];
        uint64_t passing[FETCH_ROWS / 64];
        rows[0] = 0;
        size_t live = kept, tested = 0;
        for (size_t i = 0; i < live; i++)
            if (!(entries[i] & HAS_COPIES)) rows[tested++] = part_row(p, entries[i]);
        TRY(test_rows(pool, p, rows, tested, passing, err));
        kept = tested = 0;
        for (size_t i = 0; i < live; i++) {
            entries[kept] = entries[i];
            if (from) from[kept] = from[i];
            kept += entries[i] & HAS_COPIES || bit_get(passing, tested++);
        }
    }
    p->tested += *count;
    p->admitted += *count = kept;
    return UPW_OK;
}

static upw_status estimate(candidate_pool *pool, search_part *p, const uint32_t *ids, size_t count,
                           float *out, upw_error *err) {
    if (!count) return UPW_OK;
    if (p->residence != INDEX_LOADED) TRY(index_need_codes(p->index, ids, count, err));
    if (ids[count - 1] - ids[0] > 2 * count)
        quantiser_estimate_scattered(&p->quantiser, ids, count, out);
    else
        quantiser_estimate(&p->quantiser, ids, count, out);
    p->segment->codes_compared += count;
    return interrupt_pace(&pool->work, count * (p->index->table.code_bytes + ROW_COST), err);
}

/* False if it cannot be a hit. */
static inline bool bound_distance(const candidate_pool *pool, search_part *p, uint32_t id,
                                  float estimate, float bound, candidate *out) {
    float margin = pool->deviations * quantiser_noise(&p->quantiser, id, estimate);
    if (!(estimate - margin <= bound && estimate + margin >= pool->ranker->least)) return false;
    *out = (candidate){estimate - margin, estimate + margin, part_row(p, id), p};
    return true;
}

upw_status candidates_propose(candidate_pool *pool, search_part *p, uint32_t *entries,
                              provenance *from, size_t count, upw_error *err) {
    uint32_t ids[FETCH_ROWS];
    float estimates[FETCH_ROWS];
    TRY(candidates_admit(pool, p, entries, from, &count, err));
    for (size_t i = 0; i < count; i++) ids[i] = entries[i] & ~HAS_COPIES;
    TRY(estimate(pool, p, ids, count, estimates, err));
    float bound = candidates_bound(pool);
    for (size_t i = 0; i < count; i++) {
        candidate c;
        if (!bound_distance(pool, p, ids[i], estimates[i], bound, &c)) continue;
        if (from) c.from = from[i];
        TRY(candidates_add(pool, c, entries[i], err));
        bound = candidates_bound(pool);
    }
    return UPW_OK;
}

/* ---- Scanning codes ---- */

/* The first admitted row from `row` on, or mask->rows or more if there is none. */
static uint32_t next_admitted_row(const row_mask *mask, uint32_t row) {
    for (; row < mask->rows; row = (row | 63) + 1) {
        uint64_t word = mask_word(mask, row / 64) >> row % 64;
        if (word) return row + (uint32_t)__builtin_ctzll(word);
    }
    return row;
}

/* As mask_next_rows, but lists the ids whose rows are admitted. The ids and the mask each skip
 * ahead to the other's next row, so the work follows whichever of the two is sparser. */
static size_t next_admitted_ids(const search_part *p, uint32_t *next, uint32_t *ids) {
    const row_mask *mask = &p->segment->mask;
    size_t count = 0;
    if (!p->index->rows) {
        uint32_t row = p->first_row + *next;
        count = mask_next_rows(mask, &row, p->first_row + p->ids, ids);
        for (size_t i = 0; i < count; i++) ids[i] -= p->first_row;
        *next = row - p->first_row;
        return count;
    }
    while (*next < p->ids && count < FETCH_ROWS) {
        uint32_t id = (*next)++, row = part_row(p, id);
        if (mask_admits(mask, row))
            ids[count++] = id;
        else
            *next = index_seek(p->index, *next, next_admitted_row(mask, row) - p->first_row);
    }
    return count;
}

static upw_status fetch_admitted_codes(const search_part *p, upw_error *err) {
    uint32_t ids[FETCH_ROWS], next = 0;
    blob_ranges wanted = {0};
    upw_status rc;
    for (size_t count; (count = next_admitted_ids(p, &next, ids));)
        CHECK(index_want_codes(p->index, ids, count, &wanted, err));
    index_note_requests(p->index, wanted.count);
    rc = blobs_need(wanted.at, wanted.count, err);
done:
    mem_free(wanted.at);
    return rc;
}

upw_status candidates_scan_codes(candidate_pool *pool, search_part *p, upw_error *err) {
    uint32_t ids[FETCH_ROWS], rows[FETCH_ROWS], next = 0;
    uint64_t passing[FETCH_ROWS / 64];
    float estimates[FETCH_ROWS];
    candidate near[FETCH_ROWS];
    p->method = VECTOR_CODE_SCAN;
    if (p->residence == INDEX_REMOTE) TRY(fetch_admitted_codes(p, err));
    for (size_t count; !part_is_blurred(p) && (count = next_admitted_ids(p, &next, ids));) {
        TRY(estimate(pool, p, ids, count, estimates, err));
        float bound = candidates_bound(pool);
        size_t kept = 0;
        for (size_t i = 0; i < count; i++)
            kept += bound_distance(pool, p, ids[i], estimates[i], bound, &near[kept]);
        for (size_t i = 0; i < kept; i++) rows[i] = near[i].row;
        TRY(test_rows(pool, p, rows, kept, passing, err));
        for (size_t i = 0; i < kept; i++)
            if (bit_get(passing, i) && near[i].lower_bound <= candidates_bound(pool))
                TRY(add_candidate(pool, near[i], err));
    }
    return UPW_OK;
}

upw_status candidates_resolve_filter(const candidate_pool *pool, vector_segment *s,
                                     uint32_t position, upw_error *err) {
    if (!s->filter_is_pending) return UPW_OK;
    s->filter_is_pending = false;
    return pool->filter->resolve(pool->filter->context, position, &s->mask, err);
}

void candidates_tally(const candidate_pool *pool, search_part *parts, size_t count) {
    float bound = candidates_bound(pool), least = pool->ranker->least;
    for (size_t i = 0; i < count; i++) parts[i].viable = parts[i].positions = 0;
    for (const candidate *c = pool->all.at; c < END_OF(pool->all.at, pool->all.count); c++) {
        if (c->lower_bound > bound || c->lower_bound < least || !(c->from.position > 0)) continue;
        c->part->viable++;
        c->part->positions += c->from.position;
    }
}

/* ---- Reranking ---- */

/* The promising candidates are those whose upper bound is at most `cut`. The others are measured
 * only if they could still be hits. */
static inline bool is_due(const candidate *c, float cut, bool promising, float bound) {
    return promising ? c->upper_bound <= cut : c->upper_bound > cut && c->lower_bound <= bound;
}

/* Fetches those of all remote segments together. */
static upw_status fetch_due(const candidate_pool *pool, float cut, bool promising, upw_error *err) {
    upw_status rc;
    row_prefetch ahead = {0};
    float bound = ranker_bound(pool->ranker);
    for (const candidate *c = pool->all.at; c < END_OF(pool->all.at, pool->all.count); c++)
        if (is_due(c, cut, promising, bound) && !part_is_blurred(c->part))
            CHECK(row_prefetch_add(&ahead, c->part->segment->vectors, &c->row, 1, err));
    rc = row_prefetch_run(&ahead, err);
done:
    row_prefetch_free(&ahead);
    return rc;
}

static upw_status measure(candidate_pool *pool, float cut, bool promising, upw_error *err) {
    if (pool->has_remote_rows) TRY(fetch_due(pool, cut, promising, err));
    const candidate *all = pool->all.at;
    for (size_t i = 0; i < pool->all.count;) {
        uint32_t rows[FETCH_ROWS];
        const search_part *p = all[i].part;
        size_t count = 0;
        float bound = ranker_bound(pool->ranker);
        for (; i < pool->all.count && all[i].part == p && count < FETCH_ROWS; i++) {
            rows[count] = all[i].row;
            count += is_due(&all[i], cut, promising, bound);
        }
        TRY(interrupt_pace(&pool->work, count * (pool->ranker->space.row_bytes + ROW_COST), err));
        if (count && !part_is_blurred(p))
            TRY(ranker_measure(pool->ranker, p->segment, p->position, rows, count, err));
    }
    return UPW_OK;
}

/* The most promising go first, which rules out most of the others. */
upw_status candidates_rerank(candidate_pool *pool, upw_error *err) {
    float cut = top_hits_bound(&pool->upper_bounds);
    TRY(measure(pool, cut, true, err));
    TRY(measure(pool, cut, false, err));
    pool->all.count = pool->upper_bounds.hits.count = pool->seen_count = 0;
    const top_hits *top = pool->ranker->top;
    if (top->hits.count == top->k) return UPW_OK;

    /* A further search follows, and must not find these again. */
    if (pool->seen) memset(pool->seen, 0, pool->seen_slots * sizeof *pool->seen);
    for (size_t i = 0; i < top->hits.count; i++)
        TRY(note_seen(pool, top->hits.at[i].segment, top->hits.at[i].row, &(bool){0}, err));
    return UPW_OK;
}
