/* The filter's clauses are looked up in every index that it touches, which tells how many rows each
 * would keep. They are then applied from the narrowest on, for as long as that is cheaper than
 * leaving the rows to the filter. Zone maps come last. */
#include "query/narrow.h"

#include <stdlib.h>

#include "index/scalar/lookup.h"
#include "indexing/builds.h"
#include "indexing/zones.h"
#include "segment/index_set.h"

/* Costs, in bytes that a scan of numbers gets through in that time. */
enum {
    COST_OF_ENTRY = 64,   /* Setting or clearing a row's bit. */
    COST_OF_STEP = 128,   /* Of a binary search. */
    COST_OF_GATHER = 512, /* Fetching and testing one number by its row. */
    COST_OF_HASHED_ROW = 32,
    COST_OF_TEXT_ROW = 96,
    COST_OF_LIST_ROW = 512,
    COST_OF_JSON_ROW = 1024,
    SMALL_ENOUGH = 16384, /* What evaluating a filter costs before its first row. */
};

/* A clause, with what its index says of it. */
typedef struct candidate {
    scalar_lookup found;
    const zone_map *zones; /* NULL if its index has none. */
    const column_ranges *ranges;
    bool applied;
    struct candidate *next;
} candidate;

typedef struct narrowing {
    const snapshot *snapshot;
    const expr *filter;
    const view *view;
    missing_ranges *missing; /* If the lookups add to it, what they found is of no use. */
    scratch memory;          /* Holds the indexes too. */
    candidate *first;
    size_t count;
    condition_set settled; /* Once every candidate is applied. */
    /* What the filter spends on the candidates' operands: on each row of the view if it scans, and
     * on each row that is left, whether it scans or gathers. */
    uint64_t scan_cost, gather_cost, row_cost;
    upw_error *err;
} narrowing;

/* ---- Looking up ---- */

static bool is_scanned(const scalar_index *x) {
    return x->rule == ONE_ENTRY_EACH;
}

/* What it costs to test one row without the index. */
static uint64_t test_cost(const scalar_index *x, size_t ranges) {
    if (!is_scanned(x))
        return x->rule == ANY_NUMBER_OF_ENTRIES ? COST_OF_LIST_ROW : COST_OF_JSON_ROW;
    /* Several ranges mean several passes, or a hash lookup for each row. */
    return x->width ? MIN(x->width * MAX(ranges, 1), COST_OF_HASHED_ROW) : COST_OF_TEXT_ROW;
}

static bool is_worth_searching(const scalar_index *x, size_t ranges) {
    uint64_t steps = ranges * (uint64_t)(64 - __builtin_clzll((uint64_t)x->values.count | 1));
    return steps * COST_OF_STEP <= SMALL_ENOUGH + x->rows * test_cost(x, ranges);
}

static upw_status look_up_operand(narrowing *n, const filter_operand *o, const scalar_index *x,
                                  const zone_map *zones) {
    clause_list clauses;
    TRY(expr_clauses(n->filter, o, &n->memory, &clauses, n->err));
    size_t ranges = 0;
    for (const clause *each = clauses.first; each; each = each->next) ranges += each->ranges.count;
    if (!is_worth_searching(x, ranges)) return UPW_OK;
    n->settled |= clauses.settled;
    for (const clause *each = clauses.first; each; each = each->next) {
        candidate *c;
        TRY(TAKE(&n->memory, c, 1, n->err));
        *c = (candidate){.zones = zones, .ranges = &each->ranges, .next = n->first};
        TRY(scalar_lookup_find(x, each, &n->memory, n->missing, &c->found, n->err));
        n->first = c;
        n->count++;
    }
    if (!clauses.first) return UPW_OK;
    *(is_scanned(x) ? &n->scan_cost : &n->row_cost) += test_cost(x, ranges);
    if (is_scanned(x)) n->gather_cost += COST_OF_GATHER;
    return UPW_OK;
}

static void release_index(void *index) {
    built_index_unref(index);
}

static bool reads_column(const expr *filter, size_t position) {
    size_t count;
    const uint32_t *positions = expr_columns(filter, &count);
    for (size_t i = 0; i < count; i++)
        if (positions[i] == position) return true;
    return false;
}

static upw_status look_up(narrowing *n) {
    const index_defs *defs = &n->snapshot->catalog->indexes;
    for (const index_def *def = defs->at; def < END_OF(defs->at, defs->count); def++) {
        if (def->type != UPW_INDEX_SCALAR || !reads_column(n->filter, def->column)) continue;
        built_index *index;
        if (!index_set_has(n->view->segment->indexes, def))
            TRY(indexes_open_all(n->snapshot, def, n->err));
        TRY(indexes_find(n->view, def, &index, n->err));
        if (!index) continue;
        TRY(scratch_own(&n->memory, release_index, index, 0, n->err));
        const zone_map *zones = index->zones.blocks ? &index->zones : NULL;
        for (json_reading reading = 0; reading < JSON_READINGS; reading++)
            if (index->scalar[reading].rows == n->view->rows)
                TRY(look_up_operand(n, &(filter_operand){def->column, &def->path, reading},
                                    &index->scalar[reading], zones));
    }
    return UPW_OK;
}

/* ---- Applying ---- */

static uint64_t apply_cost(const candidate *c) {
    uint64_t pass = c->found.excludes ? 0 : bit_bytes(c->found.index->rows);
    return (uint64_t)c->found.entries * COST_OF_ENTRY + pass;
}

static uint64_t evaluation_cost(const narrowing *n, uint64_t rows_left) {
    return MIN(n->view->rows * n->scan_cost, rows_left * n->gather_cost) + rows_left * n->row_cost;
}

/* For a clause after which the filter is evaluated all the same. The rest of the filter may cost
 * anything, so it is also applied if it adds little to a scan. */
static bool pays_off(const narrowing *n, const candidate *c, uint64_t rows_left) {
    uint64_t rows = n->view->rows, now = evaluation_cost(n, rows_left);
    uint64_t kept = c->found.excludes ? rows - MIN(c->found.entries, rows) : c->found.most;
    uint64_t saved = now - evaluation_cost(n, rows_left * kept / rows);
    return apply_cost(c) <= SMALL_ENOUGH + MAX(saved, now / 4);
}

static int compare_candidates(const void *a, const void *b) {
    uint32_t x = (*(candidate *const *)a)->found.most, y = (*(candidate *const *)b)->found.most;
    return (x > y) - (x < y);
}

static upw_status apply_candidates(narrowing *n, selection *sel, bool *decided) {
    candidate **order;
    uint64_t cost_of_rest = 0;
    TRY(TAKE(&n->memory, order, n->count, n->err));
    size_t at = 0;
    for (candidate *each = n->first; each; each = each->next) {
        order[at++] = each;
        cost_of_rest += apply_cost(each);
    }
    qsort(order, n->count, sizeof(candidate *), compare_candidates);
    bool can_decide = n->settled == expr_conditions(n->filter), applies_all = false;
    for (size_t i = 0; i < n->count && sel->count; i++) {
        candidate *c = order[i];
        applies_all |= can_decide && cost_of_rest <= SMALL_ENOUGH + evaluation_cost(n, sel->count);
        cost_of_rest -= apply_cost(c);
        c->applied = applies_all || pays_off(n, c, sel->count);
        can_decide &= c->applied;
        if (!c->applied) continue;
        scalar_lookup_check_rows(&c->found, n->missing);
        if (missing_any(n->missing)) return UPW_OK;
        TRY(scalar_lookup_apply(&c->found, sel->words, &sel->count, n->err));
        sel->method = SCAN_SCALAR_INDEX;
    }
    *decided = can_decide;
    return UPW_OK;
}

/* ---- Zone maps ---- */

static void prune_blocks(const zone_map *zones, const column_ranges *ranges, selection *sel) {
    for (size_t block = 0; block < zones->blocks; block++) {
        if (zone_may_pass(zones, block, ranges)) continue;
        size_t start = block * ZONE_ROWS, rows = MIN(ZONE_ROWS, zones->rows - start);
        sel->count -= (uint32_t)bits_count(sel->words, start, rows);
        bits_fill(sel->words, start, rows, false);
        if (sel->method == SCAN_EVALUATED) sel->method = SCAN_ZONE_MAP;
    }
}

/* By those of the indexes that were not applied, and those that columns have without an index. */
static upw_status prune_by_zones(narrowing *n, selection *sel) {
    for (const candidate *each = n->first; each; each = each->next)
        if (each->zones && !each->applied) prune_blocks(each->zones, each->ranges, sel);
    size_t count;
    const uint32_t *positions = expr_columns(n->filter, &count);
    for (size_t i = 0; i < count && zones_suit(n->view); i++) {
        built_index *index;
        column_ranges ranges;
        TRY(zones_find(n->view, positions[i], &index, n->err));
        if (!index) continue;
        TRY(scratch_own(&n->memory, release_index, index, 0, n->err));
        TRY(expr_ranges(n->filter, positions[i], &n->memory, &ranges, n->err));
        if (!ranges_admit_all(&ranges)) prune_blocks(&index->zones, &ranges, sel);
    }
    return UPW_OK;
}

/* ---- Fetching ---- */

/* Notes the rows of the candidates that will most likely be applied. */
static void check_likely_rows(const narrowing *n) {
    enum { MOST_ENTRIES = 1 << 18 }; /* More may not be needed, and outweigh a round trip. */
    bool can_decide = n->count == 1 && n->settled == expr_conditions(n->filter);
    for (const candidate *each = n->first; each; each = each->next)
        if (each->found.entries <= MOST_ENTRIES && (can_decide || pays_off(n, each, n->view->rows)))
            scalar_lookup_check_rows(&each->found, n->missing);
}

/* Notes what the next step of each view's lookups lacks. */
static upw_status check_all_views(const narrowing *own) {
    const snapshot *s = own->snapshot;
    for (const view *v = s->views.at; v < END_OF(s->views.at, s->views.count); v++) {
        if (v->segment->kind == SEGMENT_MEMTABLE || !view_live_rows(v)) continue;
        narrowing n = {s, own->filter, v, own->missing, .err = own->err};
        size_t earlier = n.missing->count;
        upw_status rc = look_up(&n);
        if (rc == UPW_OK && n.missing->count == earlier) check_likely_rows(&n);
        scratch_free(&n.memory);
        TRY(rc);
    }
    return UPW_OK;
}

/* Fetches what the lookups lack, or drops the index that cannot give it, and starts them anew. */
static upw_status fetch_and_restart(narrowing *n, index_retry *retry) {
    if (store_concurrency(n->view->segment->store) > 1) TRY(check_all_views(n));
    upw_status rc = missing_fetch(n->missing, n->err);
    if (rc != UPW_OK && !indexes_recover(retry, n->snapshot, rc)) return rc;
    scratch_free(&n->memory);
    *n = (narrowing){n->snapshot, n->filter, n->view, n->missing, .err = n->err};
    return UPW_OK;
}

upw_status narrow_count(const snapshot *s, const expr *filter, const view *v, uint32_t *out,
                        upw_error *err) {
    *out = v->rows;
    if (!filter) return UPW_OK;
    upw_status rc;
    index_retry retry = indexes_begin_work();
    missing_ranges missing = {0};
    narrowing n = {s, filter, v, &missing, .err = err};
    for (;;) {
        CHECK(look_up(&n));
        if (!missing_any(n.missing)) break;
        CHECK(fetch_and_restart(&n, &retry));
    }
    for (const candidate *each = n.first; each; each = each->next)
        *out = MIN(*out, each->found.most);
done:
    missing_free(n.missing);
    scratch_free(&n.memory);
    return rc;
}

upw_status narrow_by_indexes(const snapshot *s, const expr *filter, const view *v, selection *sel,
                             bool *decided, upw_error *err) {
    if (!filter || *decided) return UPW_OK;
    upw_status rc;
    index_retry retry = indexes_begin_work();
    missing_ranges missing = {0};
    narrowing n = {s, filter, v, &missing, .err = err};
    /* A candidate that was applied before a restart changes nothing when it is applied again. */
    for (;;) {
        CHECK(look_up(&n));
        if (n.count && !missing_any(n.missing)) CHECK(apply_candidates(&n, sel, decided));
        if (!missing_any(n.missing)) break;
        CHECK(fetch_and_restart(&n, &retry));
    }
    if (!*decided && sel->count) rc = prune_by_zones(&n, sel);
done:
    missing_free(n.missing);
    scratch_free(&n.memory);
    return rc;
}
