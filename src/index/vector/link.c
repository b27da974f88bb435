#include "index/vector/link.h"

/* A candidate is passed over if a chosen neighbour is this many times nearer to it than the node
 * is, since a walk can go through that neighbour. HNSW has 1. Above 1 keeps some longer links,
 * which shorten walks. */
#define PRUNE_ALPHA 1.1f

static size_t candidate_count(const vector_index *x) {
    return MAX(x->header.ef_construction, x->header.m + 1);
}

upw_status linker_init(linker *l, const vector_space *space, const vector_index *x,
                       const code_table *table, mutex *locks, upw_error *err) {
    *l = (linker){.index = x, .table = table, .locks = locks};
    size_t capacity = candidate_count(x) + MAX_LINKS;
    TRY(quantiser_init(&l->subject, space, err));
    TRY(quantiser_init(&l->other, space, err));
    TRY(walker_init(&l->walker, x->header.count, capacity, err));
    capacity += MAX_LINKS; /* For add_outside_links. */
    TRY(ALLOC(l->ids, capacity, err));
    TRY(ALLOC(l->costs, capacity, err));
    return ALLOC(l->gaps, capacity, err);
}

void linker_free(linker *l) {
    quantiser_free(&l->subject);
    quantiser_free(&l->other);
    walker_free(&l->walker);
    mem_free(l->ids);
    mem_free(l->costs);
    mem_free(l->gaps);
}

/* HNSW's heuristic. Of `count` candidates, nearest first, it keeps at most `most` that lie in
 * different directions. They are left at the start of l->ids. */
static size_t select_neighbours(linker *l, size_t count, size_t most) {
    uint32_t *ids = l->ids;
    float *costs = l->costs, *gaps = l->gaps;
    for (size_t chosen = 1; chosen < MIN(count, most); chosen++) {
        quantiser_set_id(&l->other, l->table, ids[chosen - 1]);
        quantiser_estimate(&l->other, ids + chosen, count - chosen, gaps + chosen);
        size_t kept = chosen;
        for (size_t i = chosen; i < count; i++) {
            bool useful = PRUNE_ALPHA * gaps[i] >= costs[i];
            ids[kept] = ids[i];
            costs[kept] = costs[i];
            kept += useful;
        }
        count = kept;
    }
    return MIN(count, most);
}

static void sort_candidates(linker *l, size_t count) {
    for (size_t i = 1; i < count; i++) {
        uint32_t id = l->ids[i];
        float cost = l->costs[i];
        size_t at = i;
        for (; at && l->costs[at - 1] > cost; at--) {
            l->ids[at] = l->ids[at - 1];
            l->costs[at] = l->costs[at - 1];
        }
        l->ids[at] = id;
        l->costs[at] = cost;
    }
}

/* Selects afresh among the neighbours in a full list and one more. */
static void shrink_links(linker *l, uint32_t from, uint32_t *links, size_t width, uint32_t extra) {
    for (size_t i = 0; i < width; i++) l->ids[i] = link_load(&links[i]);
    l->ids[width] = extra;
    quantiser_set_id(&l->other, l->table, from);
    quantiser_estimate(&l->other, l->ids, width + 1, l->costs);
    sort_candidates(l, width + 1);
    size_t count = select_neighbours(l, width + 1, width);
    for (size_t i = 0; i < width; i++) link_store(&links[i], i < count ? l->ids[i] : NO_ID);
}

/* False if the list is full and lacks `to`. */
static bool append_link(uint32_t *links, size_t width, uint32_t to) {
    for (size_t i = 0; i < width; i++) {
        uint32_t id = link_load(&links[i]);
        if (id == NO_ID) link_store(&links[i], to);
        if (id == NO_ID || id == to) return true;
    }
    return false;
}

static void add_link(linker *l, uint32_t from, uint32_t to, uint32_t level) {
    uint32_t *links = index_links(l->index, from, level);
    size_t width = index_width(l->index, level);
    if (!links) return; /* A damaged old graph linked to a node that is not on this level. */
    mutex *lock = &l->locks[from % LINK_LOCKS];
    mutex_lock(lock);
    if (!append_link(links, width, to)) shrink_links(l, from, links, width, to);
    mutex_unlock(lock);
}

static void begin_at(linker *l, uint32_t id) {
    quantiser_set_id(&l->subject, l->table, id);
    walk_begin(&l->walker, l->index, &l->subject,
               &(walk_goal){.min_ef = candidate_count(l->index)});
}

/* Say that a node is inserted among hundreds of near copies of itself. Its search finds only those,
 * so it would get no link to anything else. This adds the nearest one's links to other nodes to the
 * candidates, and returns the new count. */
static size_t add_outside_links(linker *l, size_t count, uint32_t level) {
    const uint32_t *links = index_links(l->index, l->ids[0], level);
    size_t end = count, width = links ? index_width(l->index, level) : 0;
    for (size_t i = 0; i < width; i++) {
        l->ids[end] = link_load(&links[i]);
        if (l->ids[end] == NO_ID) break;
        quantiser_estimate(&l->subject, &l->ids[end], 1, &l->costs[end]);
        end += l->costs[end] >= TIE_DISTANCE;
    }
    sort_candidates(l, end);
    return end;
}

/* Links the node, both ways, with the best of what the walk has found. */
static void link_with_found(linker *l, uint32_t id, uint32_t level) {
    const beam *found = &l->walker.found;
    size_t count = 0;
    for (size_t i = 0; i < found->count; i++) {
        l->ids[count] = found->at[i].id;
        l->costs[count] = found->at[i].cost;
        count += found->at[i].id != id;
    }
    if (count && l->costs[count - 1] < TIE_DISTANCE) count = add_outside_links(l, count, level);
    uint32_t chosen[MAX_M];
    count = select_neighbours(l, count, l->index->header.m);
    memcpy(chosen, l->ids, count * sizeof *chosen);
    for (size_t i = 0; i < count; i++) add_link(l, id, chosen[i], level);
    for (size_t i = 0; i < count; i++) add_link(l, chosen[i], id, level);
}

void link_insert(linker *l, uint32_t id) {
    const vector_index *x = l->index;
    uint32_t top = MIN(index_level(x, id), index_level(x, x->header.entry));
    begin_at(l, id);
    walk_descend(&l->walker, top);
    for (uint32_t level = top + 1; level--;) {
        walk_level(&l->walker, level);
        link_with_found(l, id, level);
    }
}

/* ---- Carrying links over ---- */

typedef struct {
    uint32_t kept[MAX_LINKS]; /* New numbers. */
    uint32_t lost[MAX_LINKS]; /* Old numbers. */
    size_t kept_count, lost_count;
} old_links;

static void read_old_links(const old_graph *d, uint32_t old_id, uint32_t level, old_links *out) {
    const uint32_t *links = index_links(d->index, old_id, level);
    size_t width = links ? index_width(d->index, level) : 0;
    out->kept_count = out->lost_count = 0;
    for (size_t i = 0; i < width && links[i] < d->index->header.count; i++) {
        if (d->moved[links[i]] == NO_ID)
            out->lost[out->lost_count++] = links[i];
        else
            out->kept[out->kept_count++] = d->moved[links[i]];
    }
}

void link_copy(const vector_index *x, const old_graph *d, uint32_t old_id) {
    uint32_t id = d->moved[old_id];
    for (uint32_t level = 0; level <= index_level(x, id); level++) {
        old_links own;
        read_old_links(d, old_id, level, &own);
        memcpy(index_links(x, id, level), own.kept, own.kept_count * sizeof *own.kept);
    }
}

/* Say that A linked to B, and B's row has been dropped. Walks used to go from A through B to B's
 * neighbours, so those are the candidates for A's new links. If A has lost most of its neighbours,
 * theirs may be gone too, so it also searches the graph as a new node would. */
void link_repair(linker *l, const old_graph *d, uint32_t old_id) {
    uint32_t id = d->moved[old_id];
    bool cut_off = false;
    for (uint32_t level = 0; level <= index_level(l->index, id); level++) {
        old_links own, further;
        read_old_links(d, old_id, level, &own);
        if (!own.lost_count) continue;
        cut_off |= own.lost_count > 2 * own.kept_count;
        begin_at(l, id);
        walk_visit(&l->walker, own.kept, own.kept_count);
        for (size_t i = 0; i < own.lost_count; i++) {
            read_old_links(d, own.lost[i], level, &further);
            walk_visit(&l->walker, further.kept, further.kept_count);
        }
        link_with_found(l, id, level);
    }
    if (cut_off) link_insert(l, id);
}

/* ---- Reachability ---- */

/* Marks all that level 0 leads to from `start`. `stack` has room for every id. */
static void mark_reachable(const vector_index *x, uint32_t start, uint64_t *reached,
                           uint32_t *stack) {
    size_t count = 0, width = index_width(x, 0);
    bit_set(reached, start);
    stack[count++] = start;
    while (count) {
        const uint32_t *links = index_links(x, stack[--count], 0);
        for (size_t i = 0; i < width && links[i] != NO_ID; i++) {
            if (bit_get(reached, links[i])) continue;
            bit_set(reached, links[i]);
            stack[count++] = links[i];
        }
    }
}

/* Links to the node from the nearest reached one whose list has room, so that no link is lost. */
static bool link_from_reached(linker *l, uint32_t id, const uint64_t *reached) {
    const vector_index *x = l->index;
    begin_at(l, id);
    l->walker.goal.nodes = reached;
    walk_descend(&l->walker, 0);
    walk_level(&l->walker, 0);
    l->walker.goal.nodes = NULL;
    const beam *found = &l->walker.found;
    for (size_t i = 0; i < found->count; i++)
        if (append_link(index_links(x, found->at[i].id, 0), index_width(x, 0), id)) return true;
    return false;
}

upw_status link_unreachable(linker *l, const uint64_t *nodes, const build_control *control,
                            upw_error *err) {
    const vector_index *x = l->index;
    upw_status rc = UPW_OK;
    uint64_t *reached = NULL;
    uint32_t *stack = NULL;
    CHECK(NEW(reached, bit_words(x->header.count), err));
    CHECK(ALLOC(stack, x->header.count, err));
    mark_reachable(x, x->header.entry, reached, stack);
    for (uint32_t id = 0; id < x->header.count; id++) {
        if (!bit_get(nodes, id) || bit_get(reached, id)) continue;
        if (link_from_reached(l, id, reached)) mark_reachable(x, id, reached, stack);
        CHECK(build_advance(control, 0, err));
    }
done:
    mem_free(reached);
    mem_free(stack);
    return rc;
}
