#include "index/vector/probe.h"

#include "base/interrupt.h"
#include "index/vector/proposals.h"

enum {
    RUN_BLOCKS = 32,
    RUN_ROWS = RUN_BLOCKS * SIGN_ROWS,
    FIRST_ROUTES = 40,
    FIRST_IN_HEAP = 3,
    LOOSE_LISTS = 2,   /* The bound may be loose for so many. */
    COLD_COST = 2048,  /* Of starting on sign codes that were not prefetched. */
    ROUTING_COST = 10, /* An entry's share of finding and ranking its list. */
    ENTRY_COST = 12,   /* Of looking an entry up in the mask. */
    SPARSE_SHARE = 8,  /* With fewer than one row in this many admitted, entries come first. */
};

/* Of two lists at one distance the tighter has the nearer rows, so lists are ranked with this share
 * of their squared radius added. */
#define RADIUS_WEIGHT 0.4f

upw_status probe_init(probe *p, candidate_pool *pool, search_part *part, upw_error *err) {
    p->pool = pool;
    p->part = part;
    p->space = index_point_space(part->index);
    return router_init(&p->router, &p->space, &part->index->lists, &part->index->groups, err);
}

void probe_free(probe *p) {
    router_free(&p->router);
    mem_free(p->queue.at);
}

/* ---- The order of the lists ---- */

/* Numbers that sort as the floats do. */
static uint64_t rank_of(float value) {
    uint32_t bits = load_u32(&value);
    return bits ^ (bits >> 31 ? UINT32_MAX : UINT32_C(1) << 31);
}

static void sift_down(uint64_t *heap, size_t count, size_t at) {
    uint64_t moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] >= moving) break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

/* The router's choice is rough, so it stays well ahead of the lists that are scanned. */
static upw_status refill_queue(probe *p, size_t taken, upw_error *err) {
    router *r = &p->router;
    if (p->queued == r->lists->count || taken < p->queued / 2) return UPW_OK;
    router_extend(r, p->reach, MAX(FIRST_ROUTES, 2 * p->queued));
    if (p->queued && p->reach < r->groups->count) p->reach *= 2;
    if (r->count == p->queued) return UPW_OK;
    TRY(VEC_RESERVE(p->queue, r->count - p->queued, err));
    float weight = RADIUS_WEIGHT * r->quantiser.weight;
    p->cost += (r->count - p->queued) * (r->lists->centroids.code_bytes + ROW_COST);
    for (; p->queued < r->count; p->queued++) {
        float radius = r->lists->heads[r->found[p->queued]].radius;
        p->queue.at[p->queue.count++] =
            rank_of(r->distances[p->queued] + weight * radius * radius) << 32 | p->queued;
    }
    for (size_t i = p->queue.count / 2; i--;) sift_down(p->queue.at, p->queue.count, i);
    return UPW_OK;
}

/* The place among the router's of the nearest list in the heap. */
static uint32_t pop_route(uint64_t *heap, size_t *count) {
    uint32_t place = (uint32_t)heap[0];
    heap[0] = heap[--*count];
    sift_down(heap, *count, 0);
    return place;
}

static float measure_remoteness(const probe *p) {
    const router *r = &p->router;
    float distances = 0, squares = 0, products = 0;
    for (size_t i = 0; i < MIN(p->queue.count, FIRST_IN_HEAP); i++) {
        uint32_t place = (uint32_t)p->queue.at[i];
        float radius = r->lists->heads[r->found[place]].radius;
        distances += r->distances[place];
        products += 1 - r->distances[place];
        squares += radius * radius;
    }
    if (p->space.metric == UPW_METRIC_DOT) {
        distances = r->quantiser.squares;
        squares = products > 0 ? products * products : 0;
    }
    return logf(fmaxf(distances, 1e-30f)) - logf(fmaxf(squares, 1e-30f));
}

upw_status probe_begin(probe *p, bool *begun, upw_error *err) {
    const vector_index *x = p->part->index;
    quantiser *q = &p->router.quantiser;
    const void *query = p->pool->ranker->query;
    if (x->table.bits == BITS_BINARY) {
        for (size_t i = 0; i < p->space.dimension; i++) q->values[i] = bit_get(query, i);
        query = q->values;
    }
    if (!(*begun = quantiser_set_query(q, &x->lists.centroids, query))) return UPW_OK;
    router_begin(&p->router);
    p->position = p->least_gain = 0;
    p->cost = p->queue.count = p->queued = p->taken = p->scanned = p->pending_count = 0;
    p->reach = 2 * (size_t)MIN(x->rule->reach, x->groups.count) + 1;
    p->is_finished = false;
    TRY(refill_queue(p, 0, err));
    p->remoteness = measure_remoteness(p);
    return UPW_OK;
}

static upw_status look_ahead(probe *p, bool entries_first, upw_error *err) {
    while (p->taken < p->scanned + LISTS_AHEAD) {
        TRY(refill_queue(p, p->taken, err));
        if (!p->queue.count) break;
        uint32_t place = pop_route(p->queue.at, &p->queue.count);
        list_view v = list_at(p->router.lists, p->router.found[place]);
        p->ahead[p->taken++ % LISTS_AHEAD] = (routed_list){v, p->router.distances[place]};
        if (!entries_first)
            __builtin_prefetch(v.blocks);
        else if (v.count)
            prefetch_row((const uint8_t *)v.entries, v.count * sizeof *v.entries);
    }
    return UPW_OK;
}

/* ---- Proposing rows ---- */

static upw_status propose_pending(probe *p, upw_error *err) {
    uint32_t entries[PENDING_ROWS];
    size_t count = p->pending_count;
    if (!count) return UPW_OK;
    for (size_t i = 0; i < count; i++) entries[i] = *p->pending[i];
    p->pending_count = 0;
    if (p->part->residence == INDEX_REMOTE)
        return proposals_add(p->pool, p->part, entries, p->from, count, p->deviations, err);
    uint64_t before = p->part->admitted;
    TRY(candidates_propose(p->pool, p->part, entries, p->from, count, err));
    p->cost += count * (p->part->segment->filter_is_pending ? ROW_COST : ENTRY_COST) +
               (p->part->admitted - before) * (p->part->index->table.code_bytes + ROW_COST);
    return UPW_OK;
}

static inline upw_status add_pending(probe *p, const uint32_t *entry, float estimate,
                                     float deviation, upw_error *err) {
    __builtin_prefetch(entry);
    p->pending[p->pending_count] = entry;
    p->from[p->pending_count++] = (provenance){p->position, p->least_gain, estimate, deviation};
    return p->pending_count == PENDING_ROWS ? propose_pending(p, err) : UPW_OK;
}

/* ---- Scanning a list ---- */

typedef struct sign_run {
    const uint8_t *blocks;
    const uint32_t *entries;
    size_t count;
    float distance, deviation; /* The second is for a step of 1. */
    float results[RUN_ROWS];
} sign_run;

static inline upw_status add_result(probe *p, const sign_run *run, size_t i, upw_error *err) {
    const sign_query *q = &p->router.signs;
    float deviation = run->deviation * sign_step(run->blocks, q->scan.code_bytes, i);
    float estimate = q->weight * run->results[i] + p->deviations * deviation;
    return add_pending(p, run->entries + i, estimate, deviation, err);
}

/* While the bound is loose most rows are within it. The best then go first, and tighten it. */
static upw_status add_best_first(probe *p, sign_run *run, upw_error *err) {
    const kernels *k = p->space.kernels;
    sign_query *q = &p->router.signs;
    uint32_t chosen[RUN_ROWS];
    size_t padded = round_up(run->count, SIGN_ROWS);
    float cut = k->cut(run->results, padded, p->pool->upper_bounds.k + p->pool->upper_bounds.k / 2);
    size_t count = k->select(run->results, padded, MIN(cut, q->scan.limit), chosen);
    for (size_t i = 0; i < count; i++) {
        TRY(add_result(p, run, chosen[i], err));
        run->results[chosen[i]] = NAN;
    }
    TRY(propose_pending(p, err));
    sign_query_aim(q, run->distance, p->deviations, candidates_bound(p->pool));
    count = k->select(run->results, padded, q->scan.limit, chosen);
    for (size_t i = 0; i < count; i++) TRY(add_result(p, run, chosen[i], err));
    return propose_pending(p, err);
}

static upw_status scan_run(probe *p, sign_run *run, const uint8_t *upcoming, upw_error *err) {
    sign_query *q = &p->router.signs;
    size_t blocks = blocks_for(run->count);
    uint16_t within[RUN_BLOCKS + 3];
    run->deviation = sign_query_aim(q, run->distance, p->deviations, candidates_bound(p->pool));
    p->space.kernels->scan_signs(&q->scan, run->blocks, blocks, upcoming, run->results, within);
    p->part->segment->signs_compared += run->count;
    within[blocks] = within[blocks + 1] = within[blocks + 2] = 0;
    if (p->scanned <= LOOSE_LISTS &&
        bits_count(within, 0, run->count) / 3 > p->pool->upper_bounds.k)
        return add_best_first(p, run, err);
    for (size_t b = 0; b < blocks; b += 4)
        for (uint64_t bits = load_u64(within + b); bits; bits &= bits - 1)
            TRY(add_result(p, run, b * SIGN_ROWS + (size_t)__builtin_ctzll(bits), err));
    return UPW_OK;
}

static upw_status scan_signs(probe *p, list_view v, float distance, const uint8_t *next,
                             upw_error *err) {
    size_t block_bytes = sign_block_bytes(p->router.signs.scan.code_bytes);
    sign_run run;
    run.distance = distance;
    for (size_t first = 0; first < v.count; first += RUN_ROWS) {
        run.blocks = v.blocks + first / SIGN_ROWS * block_bytes;
        run.entries = v.entries + first;
        run.count = MIN(RUN_ROWS, v.count - first);
        bool is_last = first + run.count == v.count;
        TRY(scan_run(p, &run, is_last ? next : run.blocks + RUN_BLOCKS * block_bytes, err));
    }
    p->cost += blocks_for(v.count) * block_bytes;
    return UPW_OK;
}

/* Lists the places of admitted entries, until there are over FETCH_ROWS, and counts them. */
static size_t find_admitted(const search_part *part, list_view v, uint32_t *places) {
    const uint64_t *passing = part->segment->mask.passing;
    /* Without a row map an id is its row, and the usual entry takes one test. */
    uint32_t plain = passing && !part->index->rows ? part->ids : 0, first = part->first_row;
    size_t count = 0;
    for (uint32_t i = 0; i < v.count && count <= FETCH_ROWS;)
        for (uint32_t end = MIN(i + FETCH_ROWS, v.count); i < end; i++) {
            uint32_t entry = v.entries[i], row = first + entry;
            places[count] = i;
            count += LIKELY(entry < plain) ? passing[row / 64] >> row % 64 & 1
                                           : part_admits(part, entry);
        }
    return count;
}

static upw_status scan_entries_first(probe *p, list_view v, float distance, upw_error *err) {
    search_part *part = p->part;
    const row_mask *mask = &part->segment->mask;
    uint32_t places[2 * FETCH_ROWS];
    size_t count = find_admitted(part, v, places);
    /* The spare row keeps a filter that follows no pattern from seeming to avoid small lists. */
    float share = (float)v.count * (float)mask_admitted(mask) / (float)mask->rows;
    p->position += fminf(1, ((float)count + 1) / MAX(share, 1));
    p->cost += (uint64_t)v.count * ENTRY_COST;
    size_t code_cost = part->index->table.code_bytes + ROW_COST;
    if (count > FETCH_ROWS || (count && part->residence == INDEX_REMOTE) ||
        count * code_cost > v.count * p->router.signs.scan.code_bytes + COLD_COST)
        return scan_signs(p, v, distance, v.blocks + CACHE_LINE * 16, err);
    part->tested += v.count - count;
    for (size_t i = 0; i < count; i++) TRY(add_pending(p, v.entries + places[i], 0, 0, err));
    return UPW_OK;
}

static bool is_sparse(const search_part *part) {
    const vector_segment *s = part->segment;
    return !s->filter_is_pending && (mask_admitted(&s->mask) < s->mask.rows / SPARSE_SHARE ||
                                     part->admitted < part->tested / (4 * SPARSE_SHARE));
}

float probe_entry_cost(const vector_index *x, float share) {
    float signs =
        (float)sign_block_bytes(sign_code_bytes(x->lists.centroids.dimension)) / SIGN_ROWS;
    if (share * SPARSE_SHARE >= 1) return ROUTING_COST + signs;
    return ROUTING_COST + ENTRY_COST + MIN(signs, share * (float)(x->table.code_bytes + ROW_COST));
}

static size_t list_bytes(const probe *p, list_view v) {
    return blocks_for(v.count) * list_block_bytes(p->space.dimension);
}

static upw_status scan_next_list(probe *p, upw_error *err) {
    bool entries_first = is_sparse(p->part);
    TRY(look_ahead(p, entries_first, err));
    if ((p->is_finished = p->scanned == p->taken)) return UPW_OK;
    routed_list now = p->ahead[p->scanned++ % LISTS_AHEAD];
    list_view next = p->scanned < p->taken ? p->ahead[p->scanned % LISTS_AHEAD].list : now.list;
    if (p->part->residence != INDEX_LOADED && now.list.count)
        TRY(index_need(p->part->index, now.list.blocks, list_bytes(p, now.list), err));
    uint64_t before = p->cost;
    if (entries_first) {
        TRY(scan_entries_first(p, now.list, now.distance, err));
    } else {
        p->position++;
        TRY(scan_signs(p, now.list, now.distance, next.blocks, err));
        /* The scan has prefetched as much of the next list as it read of this one. */
        size_t block_bytes = sign_block_bytes(p->router.signs.scan.code_bytes);
        size_t done = blocks_for(now.list.count), all = MIN(blocks_for(next.count), RUN_BLOCKS);
        if (done < all) prefetch_row(next.blocks + done * block_bytes, (all - done) * block_bytes);
    }
    return interrupt_pace(&p->pool->work, p->cost - before + ROW_COST, err);
}

upw_status probe_advance(probe *p, float position, uint64_t cost, upw_error *err) {
    do TRY(scan_next_list(p, err));
    while (!p->is_finished && p->position < position && p->cost < cost &&
           !part_is_blurred(p->part));
    return propose_pending(p, err);
}

upw_status probe_plan(probe *p, float position, blob_ranges *wanted, upw_error *err) {
    const vector_index *x = p->part->index;
    float lists_for_one = p->position > 0 ? (float)p->scanned / p->position : 1;
    p->planned = (size_t)fminf((position - p->position) * lists_for_one, (float)x->lists.count) + 1;
    size_t end = p->scanned + p->planned;
    /* With this many queued, no others can come before them while they are scanned. */
    for (size_t before = SIZE_MAX; before != p->queued;) {
        before = p->queued;
        TRY(refill_queue(p, end + LISTS_AHEAD, err));
    }
    size_t count = p->queue.count;
    uint64_t *heap;
    TRY(ALLOC(heap, count, err));
    if (count) memcpy(heap, p->queue.at, count * sizeof *heap);
    upw_status rc = UPW_OK;
    for (size_t i = p->scanned; i < end && (i < p->taken || count) && rc == UPW_OK; i++) {
        list_view v = i < p->taken ? p->ahead[i % LISTS_AHEAD].list
                                   : list_at(&x->lists, p->router.found[pop_route(heap, &count)]);
        index_note_requests(x, 1);
        rc = index_want(x, v.blocks, list_bytes(p, v), wanted, err);
    }
    mem_free(heap);
    return rc;
}

upw_status probe_scan_planned(probe *p, upw_error *err) {
    for (; p->planned && !p->is_finished; p->planned--) TRY(scan_next_list(p, err));
    p->planned = 0;
    return propose_pending(p, err);
}
