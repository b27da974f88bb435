#include "write/selected.h"

#include "base/interrupt.h"

enum { PIECE_BYTES = 4 << 20, MAX_GROWTH = 4 };

upw_status selected_find(const snapshot *s, const expr *filter, selected_rows *out,
                         upw_error *err) {
    *out = (selected_rows){s};
    TRY(NEW(out->by_view, s->views.count, err));
    scan *sc;
    TRY(scan_new(s, filter, &sc, err));
    upw_status rc = UPW_OK;
    for (uint32_t v = 0; v < s->views.count; v++) {
        CHECK(interrupt_check(err));
        CHECK(scan_view(sc, v, &out->by_view[v], err));
        out->count += out->by_view[v].count;
    }
done:
    scan_free(sc);
    return rc;
}

bool selected_has(const selected_rows *rows, row_ref row) {
    const selection *passing = rows->by_view ? &rows->by_view[row.view] : NULL;
    return passing && passing->count && bit_get(passing->words, row.row);
}

void selected_leave_out(selected_rows *rows, row_ref row) {
    if (!selected_has(rows, row)) return;
    bit_clear(rows->by_view[row.view].words, row.row);
    rows->by_view[row.view].count--;
    rows->count--;
}

size_t selected_list(const selected_rows *rows, row_ref *next, row_ref *out, size_t most) {
    for (; next->view < rows->snapshot->views.count; *next = (row_ref){next->view + 1}) {
        const selection *passing = &rows->by_view[next->view];
        uint64_t end = passing->count ? rows->snapshot->views.at[next->view].rows : 0;
        size_t count = 0;
        for (uint64_t row = next->row; row < end && count < most;) {
            uint64_t ahead = passing->words[row / 64] >> row % 64;
            row += ahead ? (uint64_t)__builtin_ctzll(ahead) : 64 - row % 64;
            if (!ahead || row >= end) continue;
            out[count++] = (row_ref){next->view, (uint32_t)row};
            next->row = (uint32_t)++row;
        }
        if (count) return count;
    }
    return 0;
}

void selected_free(selected_rows *rows) {
    for (size_t v = 0; rows->by_view && v < rows->snapshot->views.count; v++)
        selection_free(&rows->by_view[v]);
    mem_free(rows->by_view);
    *rows = (selected_rows){0};
}

size_t rows_of_next_piece(const array *last) {
    size_t fitting = PIECE_BYTES / (array_bytes(last) / last->length + 1) + 1;
    size_t grown = MAX(last->length * MAX_GROWTH, FIRST_PIECE_ROWS);
    return MIN(MIN(fitting, grown), MAX_PIECE_ROWS);
}
