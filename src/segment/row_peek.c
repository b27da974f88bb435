#include "segment/row_peek.h"

#include "lance/file/prefetch.h"

enum { LINE_BYTES = 64, PREFETCHED_BYTES = 512 };

static inline upw_status peek_value(column *c, uint32_t row, slice *out, upw_error *err) {
    TRY(column_peek(c, row, out, err));
    size_t size = MIN(out->size, PREFETCHED_BYTES);
    for (size_t at = 0; at < size; at += LINE_BYTES) __builtin_prefetch(out->data + at);
    if (size) __builtin_prefetch(out->data + size - 1);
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

/* Values of fixed width go first: finding the others means waiting for their offsets. */
upw_status row_peek_at(row_peek *p, const view *v, uint32_t row, size_t first, upw_error *err) {
    size_t count = MIN(p->count - first, PEEKED_COLUMNS);
    uint32_t variable = 0;
    p->view = NULL;
    if (!first && v->segment->data && fragment_is_remote(v->segment->data))
        TRY(prefetch_row(p, v, row, err));
    for (size_t i = 0; i < count; i++) {
        column **c = &p->columns[i];
        TRY(view_column(v, position_of(p, first + i), c, err));
        if (layout_of((*c)->field->type) == LAYOUT_VARIABLE)
            variable |= UINT32_C(1) << i;
        else
            TRY(peek_value(*c, row, &p->values[i], err));
    }
    for (; variable; variable &= variable - 1) {
        int i = __builtin_ctz(variable);
        TRY(peek_value(p->columns[i], row, &p->values[i], err));
    }
    p->view = v;
    p->row = row;
    return UPW_OK;
}
