#include "query/rows.h"

#include "base/interrupt.h"

enum {
    TAKE_ROWS = 4096,
    /* So many rising rows, on average at most this far apart, are picked out of whole pages. */
    LEAST_DENSE_ROWS = 64,
    DENSE_SPACING = 8,
};

static bool are_dense(const uint32_t *rows, size_t count) {
    if (count < LEAST_DENSE_ROWS || rows[count - 1] - rows[0] >= count * DENSE_SPACING)
        return false;
    bool rising = true;
    for (size_t i = 1; i < count; i++) rising &= rows[i - 1] < rows[i];
    return rising;
}

/* Overwrites `rows`. */
static upw_status take_dense(column *c, uint32_t *rows, size_t count, builder *to, upw_error *err) {
    uint32_t last = rows[count - 1];
    for (size_t at = 0, end = 0; at < count; at = end) {
        uint32_t start = rows[at];
        array *page;
        TRY(column_read(c, start, last - start + 1, &page, err));
        for (; end < count && rows[end] - start < page->length; end++) rows[end] -= start;
        upw_status rc = builder_append_rows(to, page, rows + at, end - at, err);
        array_unref(page);
        TRY(rc);
    }
    return UPW_OK;
}

static upw_status take_runs(const snapshot *s, size_t position, const row_ref *refs, size_t count,
                            builder *to, upw_error *err) {
    uint32_t rows[TAKE_ROWS];
    TRY(builder_reserve(to, count, err));
    for (size_t at = 0; at < count;) {
        if (count > TAKE_ROWS) TRY(interrupt_check(err));
        uint32_t view_index = refs[at].view;
        size_t taken = 0;
        while (at < count && taken < TAKE_ROWS && refs[at].view == view_index)
            rows[taken++] = refs[at++].row;
        column *c;
        TRY(view_column(&s->views.at[view_index], position, &c, err));
        TRY(are_dense(rows, taken) ? take_dense(c, rows, taken, to, err)
                                   : column_take(c, rows, taken, to, err));
    }
    return UPW_OK;
}

upw_status rows_gather(const snapshot *s, size_t position, const row_ref *refs, size_t count,
                       array **out, upw_error *err) {
    builder b;
    TRY(builder_init(&b, catalog_column(s->catalog, position), err));
    return builder_conclude(&b, take_runs(s, position, refs, count, &b, err), out, err);
}

upw_status require_base_tier(const catalog *c, upw_tiers tiers, const char *what, upw_error *err) {
    if (tiers == UPW_TIERS_BASE || (!c->has_spec && tiers != UPW_TIERS_FRESH)) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED,
                "%s is not available on the LSM path, where fresh rows have no fixed place; read "
                "the base tier alone, with use_rte(false) (use_lsm, UPW_TIERS_BASE)",
                what);
}
