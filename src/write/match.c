#include "write/match.h"

#include <stdlib.h>

#include "base/interrupt.h"
#include "segment/memtable_keys.h"

enum { SCAN_ROWS = 8192, LOOKUP_ROWS = 65536 };

static upw_status add_named_column(matching *m, const catalog *c, const char *name,
                                   upw_error *err) {
    size_t position;
    TRY(field_resolve_child(&c->schema->root, name, &position, err));
    const field *f = catalog_column(c, position);
    if (!groups_take_type(f))
        return FAIL(err, UPW_INVALID, "cannot match on column '%s', which is %s", f->name,
                    field_type_name(f).text);
    for (size_t i = 0; i < m->count; i++)
        if (m->positions[i] == position)
            return FAIL(err, UPW_INVALID, "`on` names '%s' twice", f->name);
    m->positions[m->count++] = position;
    m->by_key &= f->key_position != 0;
    return UPW_OK;
}

upw_status matching_init(matching *m, const catalog *c, const char *const *names, size_t count,
                         upw_error *err) {
    *m = (matching){.by_key = !count || count == c->key_count};
    if (!count && !c->key_count)
        return FAIL(err, UPW_INVALID, "the table has no primary key, so `on` must name columns");
    TRY(ALLOC(m->positions, MAX(count, c->key_count), err));
    for (size_t i = 0; i < count; i++) TRY(add_named_column(m, c, names[i], err));
    if (m->by_key) {
        m->count = c->key_count;
        memcpy(m->positions, c->key, m->count * sizeof *c->key);
    }
    return UPW_OK;
}

static int compare_places(const void *left, const void *right) {
    const key_row *a = left, *b = right;
    if (a->view != b->view) return a->view < b->view ? -1 : 1;
    return (a->row > b->row) - (a->row < b->row);
}

static upw_status look_up_some(matching *m, const snapshot *s, size_t first, size_t count,
                               upw_error *err) {
    array *some[UPW_MAX_KEY_COLUMNS] = {0};
    size_t before = m->found.count;
    keys k = {0};
    upw_status rc;
    for (size_t i = 0; i < m->count; i++)
        CHECK(array_slice(m->columns[i], first, count, &some[i], err));
    CHECK(keys_init(&k, (const array *const *)some, m->count, err));
    CHECK(snapshot_find_all(s, &k, &m->found, err));
    for (size_t i = before; i < m->found.count; i++) m->found.at[i].key += (uint32_t)first;
done:
    keys_free(&k);
    for (size_t i = 0; i < m->count; i++) array_unref(some[i]);
    return rc;
}

static upw_status look_up_keys(matching *m, const snapshot *s, upw_error *err) {
    for (size_t first = 0, rows = m->columns[0]->length; first < rows; first += LOOKUP_ROWS) {
        if (first) TRY(interrupt_check(err));
        TRY(look_up_some(m, s, first, MIN(rows - first, LOOKUP_ROWS), err));
    }
    size_t kept = 0;
    for (size_t i = 0; i < m->found.count; i++)
        if (m->groups.first[m->found.at[i].key] == m->found.at[i].key)
            m->found.at[kept++] = m->found.at[i];
    m->found.count = kept;
    if (kept) qsort(m->found.at, kept, sizeof *m->found.at, compare_places);
    return UPW_OK;
}

/* `stored` has room for each column, and is left empty. */
static upw_status scan_rows(matching *m, const snapshot *s, row_ref first, uint32_t count,
                            array **stored, upw_error *err) {
    const view *v = &s->views.at[first.view];
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < m->count; i++) {
        column *values;
        CHECK(view_column(v, m->positions[i], &values, err));
        CHECK(column_read_all(values, first.row, count, &stored[i], err));
    }
    for (uint32_t i = 0; i < count; i++) {
        if (row_set_has(v->dead, first.row + i)) continue;
        key_row match = {groups_find(&m->groups, stored, i), first.view, first.row + i};
        if (match.key != NO_ROW) CHECK(VEC_PUSH(m->found, match, err));
    }
done:
    for (size_t i = 0; i < m->count; i++) {
        array_unref(stored[i]);
        stored[i] = NULL;
    }
    return rc;
}

static upw_status scan_table(matching *m, const snapshot *s, upw_error *err) {
    array **stored;
    TRY(NEW(stored, m->count, err));
    upw_status rc = UPW_OK;
    for (uint32_t v = 0; v < s->views.count; v++) {
        uint32_t rows = s->views.at[v].rows;
        for (uint32_t row = 0, count; row < rows; row += count) {
            count = MIN(rows - row, SCAN_ROWS);
            CHECK(interrupt_check(err));
            CHECK(scan_rows(m, s, (row_ref){v, row}, count, stored, err));
        }
    }
done:
    mem_free(stored);
    return rc;
}

upw_status matching_run(matching *m, const snapshot *s, const array *batch, upw_error *err) {
    TRY(ALLOC(m->columns, m->count, err));
    for (size_t i = 0; i < m->count; i++) m->columns[i] = batch->children[m->positions[i]];
    TRY(groups_init(&m->groups, m->columns, m->count, err));
    if (!batch->length) return UPW_OK;
    return m->by_key ? look_up_keys(m, s, err) : scan_table(m, s, err);
}

void matching_free(matching *m) {
    mem_free(m->positions);
    mem_free(m->columns);
    groups_free(&m->groups);
    mem_free(m->found.at);
    *m = (matching){0};
}

bool names_are_key(const catalog *c, const char *const *names, size_t count) {
    if (!c->key_count || (count && count != c->key_count)) return false;
    size_t places[UPW_MAX_KEY_COLUMNS];
    for (size_t i = 0; i < count; i++) {
        if (field_resolve_child(&c->schema->root, names[i], &places[i], NULL) != UPW_OK ||
            !catalog_column(c, places[i])->key_position)
            return false;
        for (size_t j = 0; j < i; j++)
            if (places[j] == places[i]) return false;
    }
    return true;
}
