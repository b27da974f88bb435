#include "index/vector/graph.h"

#include "base/interrupt.h"

/* A walk costs about as much as comparing WALK_START + WALK_STEP * ef codes, divided by the share
 * of its nodes that are admitted. */
enum { WALK_START = 100, WALK_STEP = 12 };

bool graph_is_worth_walking(const search_part *p, uint64_t ef, uint64_t admitted) {
    return ef < admitted && (double)(WALK_START + WALK_STEP * ef) * p->index->header.count <
                                (double)admitted * (double)admitted;
}

/* In both heaps a hit's `row` is a node. Zeroed is safe to free. */
typedef struct walk {
    search_part *part;
    uint64_t *visited;
    top_hits found;
    top_hits unexpanded; /* With negated costs, so that the nearest comes first. */
    hit nearest;
    uint64_t estimates;
} walk;

/* A number that is no id ends the list. */
static upw_status visit(walk *w, const uint32_t *links, size_t width, upw_error *err) {
    uint32_t fresh[MAX_LINKS] = {0};
    float costs[MAX_LINKS];
    size_t count = 0;
    for (size_t i = 0; i < width && links[i] < w->part->index->header.count; i++) {
        fresh[count] = links[i];
        count += !bit_get(w->visited, links[i]);
        bit_set(w->visited, links[i]);
    }
    if (!count) return UPW_OK;
    quantiser_estimate_scattered(&w->part->quantiser, fresh, count, costs);
    w->estimates += count;
    for (size_t i = 0; i < count; i++) {
        if (!(costs[i] < top_hits_bound(&w->found))) continue;
        hit node = {costs[i], 0, fresh[i]};
        if (node.cost < w->nearest.cost) w->nearest = node;
        TRY(top_hits_insert(&w->unexpanded, (hit){-node.cost, 0, node.row}, err));
        if (part_admits(w->part, node.row | HAS_COPIES)) TRY(top_hits_insert(&w->found, node, err));
    }
    return UPW_OK;
}

static upw_status visit_links(walk *w, uint32_t id, uint32_t level, upw_error *err) {
    const uint32_t *links = index_links(w->part->index, id, level);
    return links ? visit(w, links, index_width(w->part->index, level), err) : UPW_OK;
}

static upw_status descend(walk *w, upw_error *err) {
    uint32_t entry = w->part->index->header.entry;
    if (entry == NO_ID) return UPW_OK;
    w->nearest = (hit){INFINITY, 0, entry};
    TRY(visit(w, &entry, 1, err));
    for (uint32_t level = index_level(w->part->index, entry); level; level--)
        for (uint32_t id = NO_ID; id != w->nearest.row;)
            TRY(visit_links(w, id = w->nearest.row, level, err));
    return UPW_OK;
}

static upw_status explore(walk *w, uint64_t budget, size_t *work, upw_error *err) {
    while (w->unexpanded.hits.count && w->estimates <= budget) {
        hit next = top_hits_pop(&w->unexpanded);
        if (-next.cost > top_hits_bound(&w->found)) break;
        TRY(interrupt_pace(work, WALK_STEP * (w->part->index->table.code_bytes + ROW_COST), err));
        TRY(visit_links(w, next.row, 0, err));
    }
    return UPW_OK;
}

upw_status graph_walk(candidate_pool *pool, search_part *p, size_t ef, uint64_t budget,
                      bool *finished, upw_error *err) {
    upw_status rc;
    walk w = {p, .found.k = ef, .unexpanded.k = SIZE_MAX};
    CHECK(NEW(w.visited, bit_words(p->index->header.count), err));
    CHECK(descend(&w, err));
    CHECK(explore(&w, budget, &pool->work, err));
    p->segment->codes_compared += w.estimates;
    *finished = w.estimates <= budget;
    top_hits_sort(&w.found);
    for (size_t at = 0; *finished && at < w.found.hits.count;) {
        uint32_t entries[FETCH_ROWS];
        size_t count = 0;
        while (count < FETCH_ROWS && at < w.found.hits.count)
            entries[count++] = w.found.hits.at[at++].row | HAS_COPIES;
        CHECK(candidates_propose(pool, p, entries, NULL, count, err));
    }
done:
    mem_free(w.visited);
    mem_free(w.found.hits.at);
    mem_free(w.unexpanded.hits.at);
    return rc;
}
