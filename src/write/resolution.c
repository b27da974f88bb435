#include "write/resolution.h"

#include "query/scan.h"

void resolution_free(resolution *r) {
    array_unref(r->rows);
    mem_free(r->replaced.at);
    mem_free(r->removed.at);
    *r = (resolution){0};
}

upw_status require_checkpointed(const snapshot *s, upw_error *err) {
    for (size_t i = s->base_count; i < s->views.count; i++)
        if (s->views.at[i].rows)
            return FAIL(err, UPW_CONFLICT, "another writer logged rows after the checkpoint");
    return UPW_OK;
}

static upw_status append_selection(const selection *passing, uint32_t view_index, uint32_t rows,
                                   row_refs *out, upw_error *err) {
    if (!passing->count) return UPW_OK;
    TRY(VEC_RESERVE(*out, passing->count, err));
    for (uint32_t first = 0; first < rows; first += MIN(rows - first, 64)) {
        uint32_t found[64];
        size_t count =
            bits_to_rows(&passing->words[first / 64], MIN(rows - first, 64), first, found);
        for (size_t i = 0; i < count; i++) out->at[out->count++] = (row_ref){view_index, found[i]};
    }
    return UPW_OK;
}

upw_status select_rows(const snapshot *s, const expr *filter, row_refs *out, upw_error *err) {
    scan *sc;
    TRY(scan_new(s, filter, &sc, err));
    upw_status rc = UPW_OK;
    for (uint32_t v = 0; v < s->views.count && rc == UPW_OK; v++) {
        selection passing = {0};
        rc = scan_view(sc, v, &passing, err);
        if (rc == UPW_OK) rc = append_selection(&passing, v, s->views.at[v].rows, out, err);
        selection_free(&passing);
    }
    scan_free(sc);
    return rc;
}
