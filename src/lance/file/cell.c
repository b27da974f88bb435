#include "lance/file/cell.h"

#include "lance/file/stored_column.h"

upw_status cells_find(cell_search *searches, uint32_t which, upw_error *err) {
    while (which) {
        for (uint32_t left = which; left; left &= left - 1) {
            int i = __builtin_ctz(left);
            cell_search *s = &searches[i];
            upw_status rc = s->step(s, err);
            if (UNLIKELY(rc != UPW_OK)) return stored_column_blame(s->column, rc, err);
            which ^= (uint32_t)!s->step << i;
        }
    }
    return UPW_OK;
}

upw_status cell_decode_slow(const cell_search *s, cell_room *room, stored_cell *out,
                            upw_error *err) {
    slice codes = s->found.bytes;
    out->kind = CELL_ENCODED;
    if (codes.size > (size_t)(room->end - room->next) / FSST_SYMBOL_BYTES) return UPW_OK;
    slice text = slice_of(room->next, fsst_decode_one(s->symbols, codes, room->next));
    room->next += text.size;
    upw_status rc = page_make_cell(s->page, text, out, err);
    return LIKELY(rc == UPW_OK) ? rc : stored_column_blame(s->column, rc, err);
}
