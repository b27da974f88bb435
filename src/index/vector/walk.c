#include "index/vector/walk.h"

enum {
    SHORT_BEAM = 48, /* Up to here, inserting by a linear search is the faster. */
    /* Nodes are expanded until this many are to be estimated, so that their cache misses overlap.
     */
    MIN_BATCH = 12,
    BATCH_ROOM = MIN_BATCH + MAX_LINKS,
};

/* If the nearest found are all about as near as each other, they may be one clump of near copies
 * that hides the way on. The slack then grows by up to this many times itself. */
#define FLAT_SLACK 2.0f

upw_status walker_init(walker *w, uint32_t count, size_t capacity, upw_error *err) {
    *w = (walker){.found.capacity = capacity, .excluded.capacity = capacity};
    TRY(ALLOC(w->visited, bit_words(count), err));
    TRY(ALLOC(w->found.at, 2 * capacity, err));
    w->excluded.at = w->found.at + capacity;
    return UPW_OK;
}

void walker_free(walker *w) {
    mem_free(w->visited);
    mem_free(w->found.at);
    *w = (walker){0};
}

/* ---- Beams ---- */

static void beam_clear(beam *b) {
    b->count = b->next = 0;
    b->lost = INFINITY;
}

/* The position after all that cost no more. Free of branches that cannot be predicted. */
static size_t beam_place(const beam *b, float cost) {
    const candidate *low = b->at;
    size_t size = b->count;
    for (; size > 1; size -= size / 2) low += low[size / 2].cost <= cost ? size / 2 : 0;
    return (size_t)(low - b->at) + (size && low->cost <= cost);
}

static void beam_insert(beam *b, candidate c) {
    if (UNLIKELY(b->count == b->capacity)) {
        float last = b->at[b->count - 1].cost;
        b->lost = MIN(b->lost, MAX(last, c.cost));
        if (c.cost >= last) return;
        b->count--;
    }
    size_t at = b->count;
    if (at <= SHORT_BEAM) {
        for (; at && b->at[at - 1].cost > c.cost; at--) b->at[at] = b->at[at - 1];
    } else {
        at = beam_place(b, c.cost);
        memmove(b->at + at + 1, b->at + at, (b->count - at) * sizeof c);
    }
    b->at[at] = c;
    b->count++;
    b->next = MIN(b->next, at);
}

static void beam_trim(beam *b, float keep_limit) {
    while (b->count && b->at[b->count - 1].cost > keep_limit) b->count--;
    b->next = MIN(b->next, b->count);
}

static float beam_cost(const beam *b, size_t position) {
    return position < b->count ? b->at[position].cost : INFINITY;
}

static uint32_t beam_take(beam *b) {
    candidate *taken = &b->at[b->next];
    taken->expanded = true;
    while (b->next < b->count && b->at[b->next].expanded) b->next++;
    return taken->id;
}

static void beam_rewind(beam *b) {
    for (size_t i = 0; i < b->count; i++) b->at[i].expanded = false;
    b->next = 0;
}

/* ---- Walking ---- */

void walk_begin(walker *w, const vector_index *x, const quantiser *p, const walk_goal *goal) {
    w->index = x;
    w->quantiser = p;
    w->goal = *goal;
    w->nearest = (candidate){.cost = INFINITY};
    w->expand_limit = w->keep_limit = INFINITY;
    w->estimates = 0;
    beam_clear(&w->found);
    beam_clear(&w->excluded);
    memset(w->visited, 0, bit_words(x->header.count) * sizeof *w->visited);
}

/* Moves the limits out as far as a search's goal asks. */
static void widen(walker *w) {
    const walk_goal *g = &w->goal;
    const beam *found = &w->found;
    float d = MIN(beam_cost(found, g->k - 1), g->bound);
    uint32_t id = found->at[MIN(g->k, found->count) - 1].id;
    float noisy = d < INFINITY ? d + g->deviations * quantiser_noise(w->quantiser, id, d) : d;
    w->expand_limit = MAX(w->expand_limit, MIN(beam_cost(found, g->ef - 1), g->outer));
    if (g->widest) {
        float slack = g->slack + d * g->slack_share;
        float spread = beam_cost(found, g->ef - 1) - found->at[0].cost;
        if (spread < slack) slack += FLAT_SLACK * (slack - spread);
        float with_slack = MIN(d + slack, beam_cost(found, g->widest));
        w->expand_limit = MAX(w->expand_limit, MAX(with_slack, noisy));
    }
    w->keep_limit = MAX(w->expand_limit, noisy);
}

static void narrow(walker *w) {
    const walk_goal *g = &w->goal;
    if (w->found.count < g->min_ef) return;
    w->expand_limit = w->keep_limit = w->found.at[g->min_ef - 1].cost;
    if (g->k) widen(w);
    beam_trim(&w->found, w->keep_limit);
    beam_trim(&w->excluded, w->keep_limit);
}

static bool may_be_hit(const walker *w, candidate c) {
    const walk_goal *g = &w->goal;
    if (g->has_least &&
        c.cost - g->deviations * quantiser_noise(w->quantiser, c.id, c.cost) < g->least)
        return false;
    if (!g->mask) return !g->nodes || bit_get(g->nodes, c.id);
    uint32_t id = c.id;
    while (id != NO_ID && !mask_admits(g->mask, index_row(w->index, id)))
        id = index_next_duplicate(w->index, id);
    return id != NO_ID;
}

static void prefetch_links(const vector_index *x, uint32_t id) {
    prefetch_row((const uint8_t *)index_links(x, id, 0), index_width(x, 0) * sizeof(uint32_t));
}

/* Adds the unvisited nodes to the `count` in `fresh`, and returns the new count. */
static size_t add_unvisited(walker *w, const uint32_t *ids, size_t width, uint32_t *fresh,
                            size_t count) {
    uint32_t end = w->index->header.count;
    uint64_t *visited = w->visited;
    for (size_t i = 0; i < width; i++) {
        uint32_t id = link_load(&ids[i]);
        if (id >= end) break;
        uint64_t word = visited[id / 64], bit = UINT64_C(1) << id % 64;
        visited[id / 64] = word | bit;
        fresh[count] = id;
        count += !(word & bit);
    }
    return count;
}

static size_t add_unvisited_links(walker *w, uint32_t id, uint32_t level, uint32_t *fresh,
                                  size_t count) {
    const uint32_t *links = index_links(w->index, id, level);
    return links ? add_unvisited(w, links, index_width(w->index, level), fresh, count) : count;
}

/* Estimates the nodes, and puts those within `keep_limit` in the beams. Overwrites `fresh`. */
static void visit(walker *w, uint32_t *fresh, size_t fresh_count) {
    if (!fresh_count) return;
    float costs[BATCH_ROOM];
    quantiser_estimate(w->quantiser, fresh, fresh_count, costs);
    w->estimates += fresh_count;

    size_t near_count = 0;
    for (size_t i = 0; i < fresh_count; i++) {
        float cost = costs[i];
        fresh[near_count] = fresh[i];
        costs[near_count] = cost;
        near_count += cost < w->keep_limit ? 1 : 0;
    }
    if (!near_count) return;
    for (size_t i = 0; i < near_count; i++) prefetch_links(w->index, fresh[i]);
    for (size_t i = 0; i < near_count; i++) {
        candidate c = {.cost = costs[i], .id = fresh[i]};
        if (c.cost < w->nearest.cost) w->nearest = c;
        beam_insert(may_be_hit(w, c) ? &w->found : &w->excluded, c);
    }
    narrow(w);
}

void walk_visit(walker *w, const uint32_t *ids, size_t count) {
    uint32_t fresh[MAX_LINKS];
    visit(w, fresh, add_unvisited(w, ids, count, fresh, 0));
}

void walk_descend(walker *w, uint32_t level) {
    uint32_t entry = w->index->header.entry, fresh[MAX_LINKS];
    if (entry == NO_ID) return;
    walk_visit(w, &entry, 1);
    for (uint32_t above = index_level(w->index, entry); above > level; above--)
        for (uint32_t id = NO_ID; id != w->nearest.id;) {
            id = w->nearest.id;
            visit(w, fresh, add_unvisited_links(w, id, above, fresh, 0));
        }
}

/* The beam whose next candidate is to be expanded, or NULL if none is within `expand_limit`. */
static beam *next_beam(walker *w) {
    beam *found = &w->found, *excluded = &w->excluded;
    beam *b =
        beam_cost(excluded, excluded->next) < beam_cost(found, found->next) ? excluded : found;
    return b->next < b->count && b->at[b->next].cost <= w->expand_limit ? b : NULL;
}

bool walk_level(walker *w, uint32_t level) {
    uint32_t fresh[BATCH_ROOM];
    beam_rewind(&w->found);
    beam_rewind(&w->excluded);
    for (beam *b; (b = next_beam(w));) {
        if (w->goal.budget && w->estimates > w->goal.budget) return false;
        size_t count = 0;
        do count = add_unvisited_links(w, beam_take(b), level, fresh, count);
        while (count < MIN_BATCH && (b = next_beam(w)));
        visit(w, fresh, count);
    }
    return MIN(w->found.lost, w->excluded.lost) >= w->expand_limit;
}
