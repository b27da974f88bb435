#include "query/rows.h"

#include "base/interrupt.h"

enum {
    TAKE_ROWS = 4096,
    PEEK_COLUMNS = 32,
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

/* ---- One row ---- */

/* A lookup's time goes on allocations, so the values that can be peeked at share one buffer. Each
 * has 16 bytes for its offsets, and then itself. */
static size_t cell_bytes(slice value) {
    return 16 + round_up(value.size, 8);
}

static upw_status cell_array(const field *f, slice value, buffer *owner, uint8_t *cell, array **out,
                             upw_error *err) {
    TRY(array_new(f, 1, out, err));
    array *a = *out;
    if (f->type == TYPE_FIXED_LIST) {
        TRY(array_new(&f->children[0], (size_t)f->size, &a->children[0], err));
        a = a->children[0];
    }
    memcpy(cell + 16, value.data, value.size);
    a->values = cell + 16;
    a->owners[OWNER_VALUES] = buffer_ref(owner);
    if (layout_of(f->type) != LAYOUT_VARIABLE) return UPW_OK;
    store_u64(cell, 0);
    store_u64(cell + (type_is_large(f->type) ? 8 : 4), value.size);
    a->offsets = cell;
    a->owners[OWNER_OFFSETS] = buffer_ref(owner);
    return UPW_OK;
}

/* Fills in the columns [first, first + count) of the batch. */
static upw_status fetch_columns(const view *v, uint32_t row, const size_t *positions, size_t first,
                                size_t count, array *batch, upw_error *err) {
    column *columns[PEEK_COLUMNS];
    slice values[PEEK_COLUMNS];
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        TRY(view_column(v, positions ? positions[first + i] : first + i, &columns[i], err));
        TRY(column_peek(columns[i], row, &values[i], err));
        if (!values[i].data) continue;
        __builtin_prefetch(values[i].data);
        size += cell_bytes(values[i]);
    }
    upw_status rc = UPW_OK;
    buffer *cells;
    TRY(buffer_new(size, &cells, err));
    uint8_t *cell = cells->data;
    for (size_t i = 0; i < count; i++) {
        array **into = &batch->children[first + i];
        if (values[i].data) {
            CHECK(cell_array(columns[i]->field, values[i], cells, cell, into, err));
            cell += cell_bytes(values[i]);
        } else {
            CHECK(column_gather(columns[i], &row, 1, into, err));
        }
    }
done:
    buffer_unref(cells);
    return rc;
}

upw_status row_fetch(const view *v, uint32_t row, const size_t *positions, size_t count,
                     array **out, upw_error *err) {
    upw_status rc = UPW_OK;
    array *batch;
    TRY(array_new_struct(count, 1, &batch, err));
    for (size_t first = 0; rc == UPW_OK && first < count; first += PEEK_COLUMNS)
        rc = fetch_columns(v, row, positions, first, MIN(PEEK_COLUMNS, count - first), batch, err);
    return array_conclude(batch, rc, out);
}

upw_status require_base_tier(const catalog *c, upw_tiers tiers, const char *what, upw_error *err) {
    if (tiers == UPW_TIERS_BASE || (!c->has_spec && tiers != UPW_TIERS_FRESH)) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED,
                "%s is not available on the LSM path, where fresh rows have no fixed place; read "
                "the base tier alone, with use_lsm(false) or UPW_TIERS_BASE",
                what);
}
