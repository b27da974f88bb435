#include "write/groups.h"

#include "base/hash.h"
#include "segment/memtable_keys.h"

enum { LOOK_AHEAD = 12 };

bool groups_take_type(const field *f) {
    type_layout layout = layout_of(f->type);
    return layout == LAYOUT_BITS || layout == LAYOUT_FIXED || layout == LAYOUT_VARIABLE;
}

static bool rows_equal(const groups *g, size_t own, array *const *columns, size_t row) {
    for (size_t i = 0; i < g->column_count; i++)
        if (!array_rows_equal(g->columns[i], own, columns[i], row)) return false;
    return true;
}

/* NO_ROW if the row has a null. */
static uint32_t hash_row(const groups *g, array *const *columns, size_t row) {
    uint64_t hash = 0;
    for (size_t i = 0; i < g->column_count; i++) {
        const array *a = columns[i];
        if (array_is_null(a, row)) return NO_ROW;
        if (a->type == TYPE_BOOL) {
            hash = hash_u64(hash + 1 + bit_get(a->values, row));
        } else {
            slice value = array_value(a, row);
            hash = hash_bytes(value.data, value.size, hash);
        }
    }
    return MIN((uint32_t)hash, NO_ROW - 1);
}

/* The entry that holds the row's group, or would. NULL if the row has a null. `hashes`, if given,
 * are those of the grouped rows, and spare most comparisons. */
static inline uint32_t *entry_of(const groups *g, const uint32_t *hashes, array *const *columns,
                                 size_t row, uint32_t hash) {
    if (hash == NO_ROW) return NULL;
    for (size_t at = hash & g->mask;; at = (at + 1) & g->mask) {
        uint32_t own = g->table[at];
        if (own == NO_ROW || ((!hashes || hashes[own] == hash) && rows_equal(g, own, columns, row)))
            return &g->table[at];
    }
}

upw_status groups_init(groups *g, array *const *columns, size_t column_count, upw_error *err) {
    size_t rows = columns[0]->length, size = 2;
    if (rows >= NO_ROW) return FAIL(err, UPW_LIMIT, "%zu rows are too many to compare", rows);
    while (size < 2 * rows) size *= 2;
    *g = (groups){.columns = columns, .column_count = column_count, .mask = size - 1};
    TRY(ALLOC(g->first, rows, err));
    TRY(ALLOC(g->next, rows, err));
    TRY(ALLOC(g->table, size, err));
    memset(g->table, 0xff, size * sizeof *g->table);
    uint32_t *hashes = g->first; /* Until the groups are linked. */
    for (size_t row = 0; row < rows; row++) hashes[row] = hash_row(g, columns, row);
    /* Backwards, so that each row goes to the front of its group. */
    for (size_t row = rows; row-- > 0;) {
        if (row >= LOOK_AHEAD) __builtin_prefetch(&g->table[hashes[row - LOOK_AHEAD] & g->mask]);
        uint32_t *entry = entry_of(g, hashes, columns, row, hashes[row]);
        g->next[row] = entry ? *entry : NO_ROW;
        g->count += g->next[row] == NO_ROW;
        if (entry) *entry = (uint32_t)row;
    }
    for (size_t row = 0; row < rows; row++) g->first[row] = (uint32_t)row;
    for (size_t row = 0; row < rows; row++)
        if (g->next[row] != NO_ROW) g->first[g->next[row]] = g->first[row];
    return UPW_OK;
}

void groups_free(groups *g) {
    mem_free(g->first);
    mem_free(g->next);
    mem_free(g->table);
    *g = (groups){0};
}

uint32_t groups_find(const groups *g, array *const *columns, size_t row) {
    const uint32_t *entry = entry_of(g, NULL, columns, row, hash_row(g, columns, row));
    return entry ? *entry : NO_ROW;
}
