#include "index/scalar/inner_values.h"

#include "base/interrupt.h"
#include "expr/datum.h"

enum { PAGE_ROWS = 8192 };

static upw_status read_values(column *c, size_t start, size_t most, array **out, upw_error *err) {
    const inner_values *v = (const inner_values *)c;
    size_t at = 0;
    for (size_t end = v->pages.count; end - at > 1;) {
        size_t middle = at + (end - at) / 2;
        if (v->pages.at[middle].start <= start)
            at = middle;
        else
            end = middle;
    }
    const value_page *page = &v->pages.at[at];
    size_t skipped = start - page->start;
    return array_slice(page->values, skipped, MIN(most, page->values->length - skipped), out, err);
}

static const column_ops inner_ops = {.read = read_values};

/* The field's values in some rows of the column. A row is null if any struct around it is, whatever
 * the field holds there. */
static upw_status take_field(const array *rows, const value_path *path, array **out,
                             upw_error *err) {
    uint8_t valid[PAGE_ROWS / 8];
    size_t size = bit_bytes(rows->length);
    bool masked = false;
    memset(valid, 0xff, size);
    for (uint32_t depth = 0;; rows = rows->children[path->children[depth++]]) {
        for (size_t i = 0; rows->null_count && i < size; i++) valid[i] &= rows->validity[i];
        if (depth == path->depth) break;
        masked |= rows->null_count > 0;
    }
    if (!masked) {
        *out = array_ref(rows);
        return UPW_OK;
    }
    upw_status rc;
    buffer *bits = NULL;
    array *copy = mem_alloc(1, array_struct_bytes(rows->child_count));
    if (!copy) return FAIL_MEMORY(err);
    array_init(copy, rows->type, rows->width, rows->child_count, rows->length);
    copy->offsets = rows->offsets;
    copy->values = rows->values;
    copy->owners[OWNER_OFFSETS] = buffer_ref(rows->owners[OWNER_OFFSETS]);
    copy->owners[OWNER_VALUES] = buffer_ref(rows->owners[OWNER_VALUES]);
    for (size_t i = 0; i < rows->child_count; i++) copy->children[i] = array_ref(rows->children[i]);
    CHECK(buffer_new(size, &bits, err));
    memcpy(bits->data, valid, size);
    rc = array_set_validity(copy, bits->data, 0, bits, err);
done:
    buffer_unref(bits);
    return array_conclude(copy, rc, out);
}

/* The items from `*copied` up to `end` are known not to be null, and are appended in one piece. */
static upw_status copy_items(builder *to, const array *items, size_t *copied, size_t end,
                             upw_error *err) {
    size_t start = *copied;
    *copied = end;
    return start < end ? builder_append_range(to, items, start, end - start, err) : UPW_OK;
}

static upw_status append_items(inner_values *v, const array *lists, size_t first_row, builder *to,
                               upw_error *err) {
    const array *items = lists->children[0];
    size_t copied = array_item_start(lists, 0), end = copied, work = 0;
    for (size_t i = 0; i < lists->length; i++) {
        size_t start = end;
        end = array_item_start(lists, i + 1);
        uint32_t row = (uint32_t)(first_row + i);
        if (array_is_null(lists, i)) {
            TRY(copy_items(to, items, &copied, start, err));
            copied = end;
            TRY(builder_append_nulls(to, 1, err));
            TRY(VEC_PUSH(v->owners, row, err));
            continue;
        }
        for (size_t item = start; item < end; item++) {
            if (array_is_null(items, item)) {
                TRY(copy_items(to, items, &copied, item, err));
                copied++;
            } else {
                TRY(VEC_PUSH(v->owners, row, err));
            }
            TRY(interrupt_pace(&work, sizeof row, err));
        }
    }
    v->unusable = v->owners.count > UINT32_MAX;
    return copy_items(to, items, &copied, end, err);
}

static upw_status take_items(inner_values *v, const array *lists, size_t first_row, array **out,
                             upw_error *err) {
    builder items;
    TRY(builder_init(&items, v->column.field, err));
    return builder_conclude(&items, append_items(v, lists, first_row, &items, err), out, err);
}

/* A document that cannot be read must not fail the build, and with it a compaction. The segment
 * goes without this index, so a filter meets the error just as it would have. */
static upw_status read_json(inner_values *v, const expr *reader, array *documents, array **out,
                            upw_error *err) {
    upw_error problem;
    upw_status rc = expr_evaluate(reader, &documents, documents->length, NULL, out, &problem);
    if (rc == UPW_NO_MEMORY || rc == UPW_CANCELLED) return error_copy(err, &problem);
    v->unusable = rc != UPW_OK;
    return UPW_OK;
}

static upw_status add_page(inner_values *v, const array *rows, size_t first_row,
                           const value_path *path, const expr *reader, upw_error *err) {
    upw_status rc = UPW_OK;
    array *inner, *values = NULL;
    TRY(VEC_RESERVE(v->pages, 1, err));
    TRY(take_field(rows, path, &inner, err));
    if (reader)
        rc = read_json(v, reader, inner, &values, err);
    else if (inner->child_count)
        rc = take_items(v, inner, first_row, &values, err);
    else
        values = array_ref(inner);
    array_unref(inner);
    if (!values) return rc;
    v->pages.at[v->pages.count++] = (value_page){values, v->column.rows};
    v->column.rows += values->length;
    return UPW_OK;
}

upw_status inner_values_gather(column *from, const value_path *path, json_reading reading,
                               const build_control *control, inner_values *out, upw_error *err) {
    upw_status rc = UPW_OK;
    const field *f = value_path_field(path, from->field);
    expr *reader = NULL;
    out->column = (column){&inner_ops, f->child_count ? f->children : f};
    if (path->json.size) {
        out->column.field = json_reading_type(reading);
        TRY(json_reading_compile(&path->json, reading, &reader, err));
    }
    for (size_t row = 0; row < from->rows && !out->unusable;) {
        array *rows;
        CHECK(interrupt_check(err));
        CHECK(column_read(from, row, MIN(from->rows - row, PAGE_ROWS), &rows, err));
        size_t count = rows->length;
        rc = add_page(out, rows, row, path, reader, err);
        array_unref(rows);
        CHECK(rc);
        row += count;
        /* JSON is gone through once for each reading. */
        size_t share = reader ? count / JSON_READINGS : count;
        if (control && control->advance && !control->advance(control->context, share))
            CHECK(FAIL(err, UPW_CANCELLED, "building the scalar index was cancelled"));
    }
done:
    expr_free(reader);
    return rc;
}

void inner_values_free(inner_values *v) {
    for (size_t i = 0; i < v->pages.count; i++) array_unref(v->pages.at[i].values);
    mem_free(v->pages.at);
    mem_free(v->owners.at);
    *v = (inner_values){0};
}
