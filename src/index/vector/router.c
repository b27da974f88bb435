#include "index/vector/router.h"

enum { RUN_BLOCKS = 16 };

static size_t rough_room(const list_set *groups) {
    return (size_t)groups->block_count * SIGN_ROWS;
}

upw_status router_init(router *r, const vector_space *space, const list_set *lists,
                       const list_set *groups, upw_error *err) {
    *r = (router){.lists = lists, .groups = groups};
    size_t padded = round_up(groups->count, SIGN_ROWS), rough = rough_room(groups);
    size_t most = MAX(lists->count, rough);
    TRY(quantiser_init(&r->quantiser, space, err));
    TRY(ALLOC(r->tables, sign_tables_bytes(space->dimension), err));
    TRY(ALLOC(r->distances, most + padded + rough, err));
    TRY(ALLOC(r->found, most + padded + rough, err));
    TRY(ALLOC(r->rough_entries, groups->block_count, err));
    r->group_distances = r->distances + most;
    r->rough = r->group_distances + padded;
    r->chosen = r->found + most;
    return UPW_OK;
}

void router_free(router *r) {
    quantiser_free(&r->quantiser);
    mem_free(r->tables);
    mem_free(r->distances);
    mem_free(r->found);
    mem_free(r->rough_entries);
    *r = (router){0};
}

static void estimate_all(router *r, const list_set *s, uint32_t *ids, float *out) {
    for (uint32_t i = 0; i < s->count; i++) ids[i] = i;
    r->quantiser.table = &s->centroids;
    quantiser_estimate(&r->quantiser, ids, s->count, out);
}

void router_begin(router *r) {
    r->count = r->rough_count = 0;
    r->groups_left = r->groups->count;
    sign_query_init(&r->signs, &r->quantiser, r->tables);
    estimate_all(r, r->groups, r->chosen, r->group_distances);
    for (size_t i = r->groups->count; i % SIGN_ROWS; i++) r->group_distances[i] = NAN;
}

static void take_group(router *r, uint32_t group) {
    list_view v = list_at(r->groups, group);
    size_t blocks = blocks_for(v.count), block_bytes = sign_block_bytes(r->signs.scan.code_bytes);
    float distance = r->group_distances[group];
    r->group_distances[group] = NAN;
    if (!blocks || r->rough_count + blocks * SIGN_ROWS > rough_room(r->groups)) return;

    float *out = r->rough + r->rough_count;
    uint16_t within[RUN_BLOCKS];
    sign_query_aim(&r->signs, distance, 0, 0);
    for (size_t b = 0; b < blocks; b += RUN_BLOCKS)
        r->quantiser.space->kernels->scan_signs(
            &r->signs.scan, v.blocks + b * block_bytes, MIN(RUN_BLOCKS, blocks - b),
            v.blocks + (b + 1) * block_bytes, out + b * SIGN_ROWS, within);
    for (size_t b = 0; b < blocks; b++, r->rough_count += SIGN_ROWS)
        r->rough_entries[r->rough_count / SIGN_ROWS] = v.entries + b * SIGN_ROWS;
}

static void take_groups(router *r, size_t wanted) {
    const kernels *k = r->quantiser.space->kernels;
    size_t padded = round_up(r->groups->count, SIGN_ROWS);
    float cut = wanted + wanted / 4 < r->groups_left ? k->cut(r->group_distances, padded, wanted)
                                                     : INFINITY;
    size_t count = k->select(r->group_distances, padded, cut, r->chosen);
    for (size_t i = 0; i < count; i++) take_group(r, r->chosen[i]);
    r->groups_left = count ? r->groups_left - MIN(count, r->groups_left) : 0;
}

static void take_centroids(router *r, size_t wanted) {
    const kernels *k = r->quantiser.space->kernels;
    uint32_t *more = r->found + r->count;
    float cut =
        r->count + wanted < r->rough_count ? k->cut(r->rough, r->rough_count, wanted) : INFINITY;
    size_t count = k->select(r->rough, r->rough_count, cut, r->chosen), kept = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t at = r->chosen[i];
        r->rough[at] = NAN;
        more[kept] = r->rough_entries[at / SIGN_ROWS][at % SIGN_ROWS];
        kept += more[kept] < r->lists->count;
    }
    r->quantiser.table = &r->lists->centroids;
    quantiser_estimate(&r->quantiser, more, kept, r->distances + r->count);
    r->count += kept;
}

void router_extend(router *r, size_t groups, size_t wanted) {
    if (!r->groups->count) {
        if (!r->count) estimate_all(r, r->lists, r->found, r->distances);
        r->count = r->lists->count;
        return;
    }
    size_t before = r->count;
    do {
        if (r->groups_left) take_groups(r, groups);
        take_centroids(r, wanted);
    } while (r->count == before && r->groups_left);
}
