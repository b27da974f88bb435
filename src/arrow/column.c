#include "arrow/column.h"

#include "arrow/conform.h"

upw_status column_read_all(column *c, size_t start, size_t count, array **out, upw_error *err) {
    if (count == 0) return array_nulls(c->field, 0, out, err);
    array *part = NULL;
    TRY(column_read(c, start, count, &part, err));
    if (part->length == count) {
        *out = part;
        return UPW_OK;
    }
    builder b;
    upw_status rc;
    CHECK(builder_init(&b, c->field, err));
    CHECK(builder_reserve(&b, count, err));
    for (;;) {
        CHECK(builder_append_range(&b, part, 0, part->length, err));
        if (b.length == count) break;
        array_unref(part);
        part = NULL;
        CHECK(column_read(c, start + b.length, count - b.length, &part, err));
    }
done:
    array_unref(part);
    return builder_conclude(&b, rc, out, err);
}

upw_status column_gather(column *c, const uint32_t *rows, size_t count, array **out,
                         upw_error *err) {
    builder b;
    TRY(builder_init(&b, c->field, err));
    return builder_conclude(&b, column_take(c, rows, count, &b, err), out, err);
}

typedef struct array_column {
    column base;
    array *rows;
} array_column;

static const array *rows_of(const column *c) {
    return ((const array_column *)c)->rows;
}

static upw_status read_array(column *c, size_t start, size_t most, array **out, upw_error *err) {
    return array_slice(rows_of(c), start, MIN(most, c->rows - start), out, err);
}

static upw_status take_array(column *c, const uint32_t *rows, size_t count, builder *to,
                             upw_error *err) {
    return builder_append_rows(to, rows_of(c), rows, count, err);
}

static bool lies_in_place(const array *a, size_t row) {
    if (array_is_null(a, row)) return false;
    type_layout layout = layout_of(a->type);
    if (layout != LAYOUT_FIXED_LIST) return layout == LAYOUT_FIXED || layout == LAYOUT_VARIABLE;
    const array *items = a->children[0];
    return layout_of(items->type) == LAYOUT_FIXED &&
           (!items->null_count ||
            bits_count(items->validity, row * a->width, a->width) == a->width);
}

static upw_status peek_array(column *c, uint32_t row, slice *out, upw_error *err) {
    (void)err;
    *out = lies_in_place(rows_of(c), row) ? array_value(rows_of(c), row) : (slice){0};
    return UPW_OK;
}

static void destroy_array(column *c) {
    array_unref(rows_of(c));
    mem_free(c);
}

upw_status column_of_array(const field *f, const array *a, column **out, upw_error *err) {
    static const column_ops ops = {read_array, take_array, peek_array, destroy_array};
    array_column *c;
    TRY(ALLOC(c, 1, err));
    *c = (array_column){{&ops, f, a->length}, array_ref(a)};
    *out = &c->base;
    return UPW_OK;
}

typedef struct cast_column {
    column base;
    column *inner;
    field *inner_field;
} cast_column;

/* Takes ownership of the rows. */
static upw_status cast_and_release(const cast_column *c, array *rows, array **out, upw_error *err) {
    upw_status rc = array_cast_stored(c->inner_field, rows, c->base.field, out, err);
    array_unref(rows);
    return rc;
}

static upw_status read_cast(column *self, size_t start, size_t most, array **out, upw_error *err) {
    const cast_column *c = (const cast_column *)self;
    array *rows;
    TRY(column_read(c->inner, start, most, &rows, err));
    return cast_and_release(c, rows, out, err);
}

static upw_status take_cast(column *self, const uint32_t *rows, size_t count, builder *to,
                            upw_error *err) {
    const cast_column *c = (const cast_column *)self;
    array *taken;
    TRY(column_gather(c->inner, rows, count, &taken, err));
    TRY(cast_and_release(c, taken, &taken, err));
    upw_status rc = builder_append_range(to, taken, 0, count, err);
    array_unref(taken);
    return rc;
}

static upw_status peek_cast(column *self, uint32_t row, slice *out, upw_error *err) {
    (void)self, (void)row, (void)err;
    *out = (slice){0};
    return UPW_OK;
}

static void free_inner(column *inner, field *inner_field) {
    column_free(inner);
    field_free(inner_field);
    mem_free(inner_field);
}

static void destroy_cast(column *self) {
    cast_column *c = (cast_column *)self;
    free_inner(c->inner, c->inner_field);
    mem_free(c);
}

upw_status column_cast(column *inner, field *inner_field, const field *to, column **out,
                       upw_error *err) {
    static const column_ops ops = {read_cast, take_cast, peek_cast, destroy_cast};
    cast_column *c = mem_alloc(1, sizeof *c);
    if (!c) {
        free_inner(inner, inner_field);
        return FAIL_MEMORY(err);
    }
    *c = (cast_column){{&ops, to, inner->rows}, inner, inner_field};
    *out = &c->base;
    return UPW_OK;
}
