#include "write/groups.h"

#include "base/hash.h"

bool groups_take_type(const field *f) {
    type_layout layout = layout_of(f->type);
    return layout == LAYOUT_BITS || layout == LAYOUT_FIXED || layout == LAYOUT_VARIABLE;
}

static bool rows_equal(const groups *g, size_t own, array *const *columns, size_t row) {
    for (size_t i = 0; i < g->column_count; i++)
        if (!array_rows_equal(g->columns[i], own, columns[i], row)) return false;
    return true;
}

/* The entry that holds the row's group, or would. NULL if the row has a null. */
static uint32_t *entry_of(const groups *g, array *const *columns, size_t row) {
    uint64_t hash = 0;
    for (size_t i = 0; i < g->column_count; i++) {
        const array *a = columns[i];
        if (array_is_null(a, row)) return NULL;
        if (a->type == TYPE_BOOL) {
            hash = hash_u64(hash + 1 + bit_get(a->values, row));
        } else {
            slice value = array_value(a, row);
            hash = hash_bytes(value.data, value.size, hash);
        }
    }
    size_t at = hash & g->mask;
    while (g->table[at] != NO_ROW && !rows_equal(g, g->table[at], columns, row))
        at = (at + 1) & g->mask;
    return &g->table[at];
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
    /* Backwards, so that each row goes to the front of its group. */
    for (size_t row = rows; row-- > 0;) {
        uint32_t *entry = entry_of(g, columns, row);
        g->first[row] = (uint32_t)row;
        g->next[row] = entry ? *entry : NO_ROW;
        g->count += g->next[row] == NO_ROW;
        if (entry) *entry = (uint32_t)row;
    }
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
    const uint32_t *entry = entry_of(g, columns, row);
    return entry ? *entry : NO_ROW;
}
