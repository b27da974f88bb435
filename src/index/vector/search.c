#include "index/vector/exact.h"

const char *vector_method_name(vector_method method) {
    static const char *const names[] = {"skipped", "exact scan", "code scan", "graph walk"};
    return names[method];
}

upw_status vector_search(const vector_query *query, vector_segment *segments, size_t count,
                         top_hits *top, upw_error *err) {
    upw_status rc = UPW_OK;
    meter m = {0};
    for (uint32_t i = 0; i < count; i++) {
        vector_segment *s = &segments[i];
        s->method = VECTOR_SKIPPED;
        s->codes_compared = s->rows_measured = 0;
        if (!s->vectors) continue;
        if (!m.top) CHECK(meter_init(&m, query, s->vectors->field, top, err));
        if (!top->k || !mask_admitted(&s->mask)) continue;
        s->method = VECTOR_EXACT_SCAN;
        CHECK(meter_scan(&m, s, i, 0, err));
    }
done:
    meter_free(&m);
    return rc;
}
