#include "query/search_filter.h"

upw_status search_filter_init(search_filter *f, const snapshot *s, const expr *filter,
                              unsigned threads, view_trace *traces, upw_error *err) {
    *f = (search_filter){s, .traces = traces};
    if (!filter) return UPW_OK;
    TRY(NEW(f->selections, s->views.count, err));
    TRY(scan_new(s, filter, &f->scan, err));
    scan_use_threads(f->scan, threads);
    return UPW_OK;
}

void search_filter_free(search_filter *f) {
    for (size_t i = 0; f->selections && i < f->snapshot->views.count; i++)
        selection_free(&f->selections[i]);
    mem_free(f->selections);
    scan_free(f->scan);
}

upw_status search_filter_mask(search_filter *f, uint32_t view_index, row_mask *out,
                              upw_error *err) {
    *out = view_mask(&f->snapshot->views.at[view_index]);
    if (!f->scan) return UPW_OK;
    selection *sel = &f->selections[view_index];
    if (!sel->words) TRY(scan_view(f->scan, view_index, sel, err));
    if (!sel->words) TRY(NEW(sel->words, bit_words(out->rows), err));
    out->passing = sel->words;
    out->passing_count = sel->count;
    return UPW_OK;
}

upw_status search_filter_test(search_filter *f, uint32_t view_index, const uint32_t *rows,
                              size_t count, uint64_t *passing, upw_error *err) {
    if (f->traces) f->traces[view_index].rows_tested += count;
    return scan_test_rows(f->scan, view_index, rows, count, passing, err);
}

upw_status search_filter_trace(search_filter *f, upw_error *err) {
    for (uint32_t i = 0; f->traces && i < f->snapshot->views.count; i++) {
        bool was_applied = !f->scan || f->selections[i].words || !f->traces[i].rows_tested;
        row_mask mask;
        TRY(search_filter_mask(f, i, &mask, err));
        scan_method method = f->scan ? f->selections[i].method : SCAN_UNFILTERED;
        trace_selection(f->traces, i, was_applied ? method : SCAN_CANDIDATES, mask_admitted(&mask));
    }
    return UPW_OK;
}
