/* One scalar index or zone map on its own, asked about a filter whatever that costs. */
#ifndef UPW_TESTS_SCALAR_SEARCH_H
#define UPW_TESTS_SCALAR_SEARCH_H

#include "index/scalar/lookup.h"
#include "index/scalar/zone_map.h"

typedef enum { CANDIDATES_ALL, CANDIDATES_SUPERSET, CANDIDATES_EXACT } candidates_kind;

/* Writes a bit for each row of the index. */
static inline upw_status search_index(const scalar_index *index, const expr *filter,
                                      size_t position, uint64_t *rows, candidates_kind *kind,
                                      upw_error *err) {
    upw_status rc;
    scratch memory = {0};
    missing_ranges missing = {0};
    clause_list clauses;
    uint32_t count = index->rows;
    memset(rows, 0, bit_words(count) * sizeof *rows);
    bits_fill(rows, 0, count, true);
    CHECK(expr_clauses(filter, &(filter_operand){position}, &memory, &clauses, err));
    *kind = clauses.first ? CANDIDATES_SUPERSET : CANDIDATES_ALL;
    if (clauses.settled == expr_conditions(filter)) *kind = CANDIDATES_EXACT;
    for (const clause *each = clauses.first; each; each = each->next) {
        scalar_lookup found;
        for (;;) {
            CHECK(scalar_lookup_find(index, each, &memory, &missing, &found, err));
            if (!missing_any(&missing)) scalar_lookup_check_rows(&found, &missing);
            if (!missing_any(&missing)) break;
            CHECK(missing_fetch(&missing, err));
        }
        CHECK(scalar_lookup_apply(&found, rows, &count, err));
        ASSERT(count == bits_count(rows, 0, index->rows));
    }
done:
    missing_free(&missing);
    scratch_free(&memory);
    return rc;
}

/* Clears the bit of each block in which no row can pass. */
static inline upw_status prune_zones(const zone_map *map, const expr *filter, size_t position,
                                     uint64_t *blocks, upw_error *err) {
    scratch memory = {0};
    column_ranges ranges;
    upw_status rc = expr_ranges(filter, position, &memory, &ranges, err);
    for (size_t i = 0; rc == UPW_OK && i < map->blocks; i++)
        if (!zone_may_pass(map, i, &ranges)) bit_clear(blocks, i);
    scratch_free(&memory);
    return rc;
}

#endif
