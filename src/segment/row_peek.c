#include "segment/row_peek.h"

#include "lance/file/prefetch.h"
#include "lance/file/stored_column.h"

_Static_assert((int)PEEKED_COLUMNS <= (int)MAX_SEARCHES, "they are searched together");

static inline upw_status peek_value(column *c, uint32_t row, stored_cell *out, upw_error *err) {
    TRY(column_peek(c, row, &out->bytes, err));
    out->kind = out->bytes.data ? CELL_BYTES : CELL_ENCODED;
    cell_prefetch(out->bytes);
    return UPW_OK;
}

static size_t position_of(const row_peek *p, size_t wanted) {
    return p->positions ? p->positions[wanted] : wanted;
}

static upw_status prefetch_row(const row_peek *p, const view *v, uint32_t row, upw_error *err) {
    upw_status rc;
    row_prefetch ahead = {0};
    for (size_t i = 0; i < p->count; i++) {
        column *c;
        CHECK(view_column(v, position_of(p, i), &c, err));
        CHECK(row_prefetch_add(&ahead, c, &row, 1, err));
    }
    rc = row_prefetch_run(&ahead, err);
done:
    row_prefetch_free(&ahead);
    return rc;
}

/* Of values in place, those of fixed width go first: the others mean waiting for their offsets. */
upw_status row_peek_at(row_peek *p, const view *v, uint32_t row, size_t first, upw_error *err) {
    size_t count = MIN(p->count - first, PEEKED_COLUMNS);
    cell_search searches[PEEKED_COLUMNS];
    uint32_t variable = 0, searched = 0, unfinished = 0;
    const fragment *files = v->segment->data;
    p->view = NULL;
    if (!first && files && fragment_is_remote(files)) TRY(prefetch_row(p, v, row, err));
    for (size_t i = 0; i < count; i++) {
        column **c = &p->columns[i];
        TRY(view_column(v, position_of(p, first + i), c, err));
        const stored_column *stored = files ? column_as_stored(*c) : NULL;
        if (stored && stored->has_coded_cells) {
            TRY(stored_column_seek(stored, row, &searches[i], err));
            searched |= UINT32_C(1) << i;
            unfinished |= (uint32_t)(searches[i].step != NULL) << i;
        } else if (layout_of((*c)->field->type) == LAYOUT_VARIABLE) {
            variable |= UINT32_C(1) << i;
        } else {
            TRY(peek_value(*c, row, &p->cells[i], err));
        }
    }
    for (; variable; variable &= variable - 1) {
        int i = __builtin_ctz(variable);
        TRY(peek_value(p->columns[i], row, &p->cells[i], err));
    }
    if (unfinished) TRY(cells_find(searches, unfinished, err));
    for (cell_room room = {p->room, p->room + sizeof p->room}; searched; searched &= searched - 1) {
        int i = __builtin_ctz(searched);
        TRY(cell_decode(&searches[i], &room, &p->cells[i], err));
    }
    p->view = v;
    p->row = row;
    return UPW_OK;
}
