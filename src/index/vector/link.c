#include "index/vector/link.h"

/* A candidate is passed over if a chosen neighbour is this many times nearer to it than the node
 * is. Above 1 keeps some longer links, which shorten walks. */
#define DETOUR_FACTOR 1.1f

static size_t candidate_count(const vector_index *x) {
    return MAX(x->header.ef_construction, x->header.m + 1);
}

upw_status linker_init(linker *l, const vector_space *space, const vector_index *x,
                       const code_table *table, mutex *locks, upw_error *err) {
    *l = (linker){.index = x, .table = table, .locks = locks};
    size_t capacity = candidate_count(x) + MAX_LINKS;
    TRY(probe_init(&l->subject, space, err));
    TRY(probe_init(&l->other, space, err));
    TRY(walker_init(&l->walker, x->header.count, capacity, err));
    capacity += MAX_LINKS; /* For add_ways_out. */
    TRY(ALLOC(l->ids, capacity, err));
    TRY(ALLOC(l->costs, capacity, err));
    return ALLOC(l->gaps, capacity, err);
}

void linker_free(linker *l) {
    probe_free(&l->subject);
    probe_free(&l->other);
    walker_free(&l->walker);
    mem_free(l->ids);
    mem_free(l->costs);
    mem_free(l->gaps);
}

/* Sifts `count` candidates, nearest first, down to at most `most` that lie in different directions.
 * They are left at the start of l->rows. */
static size_t sift(linker *l, size_t count, size_t most) {
    uint32_t *ids = l->ids;
    float *costs = l->costs, *gaps = l->gaps;
    for (size_t chosen = 1; chosen < MIN(count, most); chosen++) {
        probe_set_id(&l->other, l->table, ids[chosen - 1]);
        probe_estimate(&l->other, ids + chosen, count - chosen, gaps + chosen);
        size_t kept = chosen;
        for (size_t i = chosen; i < count; i++) {
            bool useful = DETOUR_FACTOR * gaps[i] >= costs[i];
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

/* Chooses afresh among the rows of a full list and one more. */
static void rechoose(linker *l, uint32_t from, uint32_t *links, size_t width, uint32_t extra) {
    for (size_t i = 0; i < width; i++) l->ids[i] = link_load(&links[i]);
    l->ids[width] = extra;
    probe_set_id(&l->other, l->table, from);
    probe_estimate(&l->other, l->ids, width + 1, l->costs);
    sort_candidates(l, width + 1);
    size_t count = sift(l, width + 1, width);
    for (size_t i = 0; i < width; i++) link_store(&links[i], i < count ? l->ids[i] : NO_ID);
}

/* False if the list is full and lacks the row. */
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
    if (!links) return; /* A damaged donor linked to a node that is not on this level. */
    mutex *lock = &l->locks[from % LINK_LOCKS];
    mutex_lock(lock);
    if (!append_link(links, width, to)) rechoose(l, from, links, width, to);
    mutex_unlock(lock);
}

static void begin_at(linker *l, uint32_t id) {
    probe_set_id(&l->subject, l->table, id);
    walk_begin(&l->walker, l->index, &l->subject,
               &(walk_goal){.least_ef = candidate_count(l->index)});
}

/* When all the candidates are near copies, adds the links of the first, which lead out of the
 * crowd. Returns the new count. */
static size_t add_ways_out(linker *l, size_t count, uint32_t level) {
    const uint32_t *links = index_links(l->index, l->ids[0], level);
    size_t end = count, width = links ? index_width(l->index, level) : 0;
    for (size_t i = 0; i < width; i++) {
        l->ids[end] = link_load(&links[i]);
        if (l->ids[end] == NO_ID) break;
        probe_estimate(&l->subject, &l->ids[end], 1, &l->costs[end]);
        end += l->costs[end] >= TIE_DISTANCE;
    }
    sort_candidates(l, end);
    return end;
}

/* Links the row, both ways, with the best of what the walk has found. */
static void link_with_found(linker *l, uint32_t id, uint32_t level) {
    const beam *found = &l->walker.found;
    size_t count = 0;
    for (size_t i = 0; i < found->count; i++) {
        l->ids[count] = found->at[i].id;
        l->costs[count] = found->at[i].cost;
        count += found->at[i].id != id;
    }
    if (count && l->costs[count - 1] < TIE_DISTANCE) count = add_ways_out(l, count, level);
    uint32_t chosen[MAX_M];
    count = sift(l, count, l->index->header.m);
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

static void read_old_links(const donor *d, uint32_t old_id, uint32_t level, old_links *out) {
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

void link_copy(const vector_index *x, const donor *d, uint32_t old_id) {
    uint32_t id = d->moved[old_id];
    for (uint32_t level = 0; level <= index_level(x, id); level++) {
        old_links own;
        read_old_links(d, old_id, level, &own);
        memcpy(index_links(x, id, level), own.kept, own.kept_count * sizeof *own.kept);
    }
}

/* The candidates are the neighbours of the lost neighbours. A node that lost most of its own may
 * be cut off with them, so it also searches the graph. */
void link_mend(linker *l, const donor *d, uint32_t old_id) {
    uint32_t id = d->moved[old_id];
    bool cut_off = false;
    for (uint32_t level = 0; level <= index_level(l->index, id); level++) {
        old_links own, further;
        read_old_links(d, old_id, level, &own);
        if (!own.lost_count) continue;
        cut_off |= own.lost_count > 2 * own.kept_count;
        begin_at(l, id);
        walk_meet(&l->walker, own.kept, own.kept_count);
        for (size_t i = 0; i < own.lost_count; i++) {
            read_old_links(d, own.lost[i], level, &further);
            walk_meet(&l->walker, further.kept, further.kept_count);
        }
        link_with_found(l, id, level);
    }
    if (cut_off) link_insert(l, id);
}

/* ---- Reachability ---- */

/* Marks all that level 0 leads to from `start`. `stack` has room for every row. */
static void flood(const vector_index *x, uint32_t start, uint64_t *reached, uint32_t *stack) {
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

/* Links to the stray from the nearest reached node with room, so that no other link is lost. */
static bool adopt_stray(linker *l, uint32_t id, const uint64_t *reached) {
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

upw_status link_strays(linker *l, const uint64_t *nodes, const build_control *control,
                       upw_error *err) {
    const vector_index *x = l->index;
    upw_status rc = UPW_OK;
    uint64_t *reached = NULL;
    uint32_t *stack = NULL;
    CHECK(NEW(reached, bit_words(x->header.count), err));
    CHECK(ALLOC(stack, x->header.count, err));
    flood(x, x->header.entry, reached, stack);
    for (uint32_t id = 0; id < x->header.count; id++) {
        if (!bit_get(nodes, id) || bit_get(reached, id)) continue;
        if (adopt_stray(l, id, reached)) flood(x, id, reached, stack);
        CHECK(build_advance(control, 0, err));
    }
done:
    mem_free(reached);
    mem_free(stack);
    return rc;
}
