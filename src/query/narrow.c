#include "query/narrow.h"

#include "indexing/builds.h"
#include "indexing/zones.h"

/* `room` has a bit for each row. */
static upw_status apply_index(const expr *filter, const built_index *index, size_t position,
                              uint64_t *room, selection *sel, bool *decided, upw_error *err) {
    candidates_kind kind = CANDIDATES_DECLINED;
    if (index->scalar.rows)
        TRY(scalar_index_search(&index->scalar, filter, position, room, &kind, err));
    if (kind != CANDIDATES_DECLINED) {
        for (size_t i = 0; i < bit_words(index->rows); i++) sel->words[i] &= room[i];
        sel->method = SCAN_SCALAR_INDEX;
        *decided = kind == CANDIDATES_EXACT;
        return UPW_OK;
    }
    memset(room, 0xff, bit_words(index->zones.blocks) * sizeof *room);
    TRY(zone_map_prune(&index->zones, filter, position, room, err));
    for (size_t block = 0; block < index->zones.blocks; block++) {
        if (bit_get(room, block)) continue;
        size_t start = block * ZONE_ROWS;
        bits_fill(sel->words, start, MIN(ZONE_ROWS, index->rows - start), false);
        if (sel->method == SCAN_EVALUATED) sel->method = SCAN_ZONE_MAP;
    }
    return UPW_OK;
}

upw_status narrow_by_indexes(const catalog *c, const expr *filter, const view *v, selection *sel,
                             bool *decided, upw_error *err) {
    const index_defs *defs = &c->indexes;
    size_t position_count = 0;
    const uint32_t *positions = filter ? expr_columns(filter, &position_count) : NULL;
    upw_status rc = UPW_OK;
    uint64_t *room = NULL;
    for (size_t i = 0; rc == UPW_OK && i < position_count && !*decided; i++) {
        size_t position = positions[i];
        const index_def *def = index_defs_find(defs, UPW_INDEX_SCALAR, position);
        built_index *index = NULL;
        if (def) CHECK(indexes_find(v, def, &index, err));
        if (!index && zones_suit(v)) CHECK(zones_find(v, position, &index, err));
        if (!index) continue;
        if (!room) rc = ALLOC(room, bit_words(v->rows), err);
        if (room) rc = apply_index(filter, index, position, room, sel, decided, err);
        built_index_unref(index);
    }
    if (room) sel->count = (uint32_t)bits_count(sel->words, 0, v->rows);
done:
    mem_free(room);
    return rc;
}

upw_status narrow_count(const catalog *c, const expr *filter, const view *v, uint32_t *out,
                        upw_error *err) {
    (void)c, (void)filter, (void)err;
    *out = v->rows;
    return UPW_OK;
}
