/* Schemas, batches and their cells. A call that cannot fail treats a NULL handle as empty, so that
 * calls can be chained past the last child. */
#include "api/arguments.h"
#include "api/handles.h"
#include "arrow/cdata.h"
#include "arrow/named.h"
#include "arrow/type_text.h"
#include "arrow/value.h"

_Static_assert(UPW_VALUE_TEXT_BYTES >= sizeof(value_text), "any value's text fits");

static const field *field_inside(const upw_field *handle) {
    static const field none = {.name = "", .id = NO_FIELD_ID};
    return handle ? (const field *)handle : &none;
}

static const array *array_inside(const upw_array *handle) {
    static const array none = {0};
    return handle ? (const array *)handle : &none;
}

static upw_status hand_out_schema(upw_status rc, schema *s, upw_schema **out) {
    if (rc == UPW_OK)
        *out = schema_outside(s);
    else
        schema_unref(s);
    return rc;
}

upw_status upw_schema_parse(const char *text, upw_schema **out, upw_error *err) {
    REQUIRE(text, err);
    REQUIRE(out, err);
    schema *s;
    TRY(schema_parse(text, &s, err));
    return hand_out_schema(UPW_OK, s, out);
}

static upw_status count_descendants(const field *f, size_t depth, size_t *seen, upw_error *err) {
    if (f->child_count) TRY(import_count_fields(f->child_count, depth, seen, err));
    for (size_t i = 0; i < f->child_count; i++)
        TRY(count_descendants(&f->children[i], depth + 1, seen, err));
    return UPW_OK;
}

static upw_status add_column(schema *s, const field *f, size_t *fields_seen, upw_error *err) {
    TRY(import_count_fields(1, 0, fields_seen, err));
    TRY(count_descendants(f, 1, fields_seen, err));
    field copy;
    TRY(field_copy(f, &copy, err));
    return field_add_child(&s->root, &copy, err);
}

upw_status upw_schema_of(const upw_field *const *fields, size_t count, upw_schema **out,
                         upw_error *err) {
    if (count) REQUIRE(fields, err);
    for (size_t i = 0; i < count; i++) REQUIRE(fields[i], err);
    REQUIRE(out, err);
    schema *s = NULL;
    upw_status rc = schema_new(&s, err);
    for (size_t i = 0, seen = 0; i < count && rc == UPW_OK; i++)
        rc = add_column(s, field_inside(fields[i]), &seen, err);
    return hand_out_schema(rc, s, out);
}

upw_status upw_schema_import(const struct ArrowSchema *from, upw_schema **out, upw_error *err) {
    REQUIRE(from, err);
    REQUIRE(out, err);
    schema *s;
    TRY(cdata_import_schema(from, &s, err));
    return hand_out_schema(UPW_OK, s, out);
}

upw_status upw_schema_export(const upw_schema *schema_handle, struct ArrowSchema *out,
                             upw_error *err) {
    REQUIRE(schema_handle, err);
    REQUIRE(out, err);
    return cdata_export_field(&schema_inside(schema_handle)->root, out, err);
}

upw_status upw_schema_as_table(const upw_schema *schema_handle, upw_schema **out, upw_error *err) {
    REQUIRE(schema_handle, err);
    REQUIRE(out, err);
    schema *s;
    TRY(schema_copy(schema_inside(schema_handle), &s, err));
    upw_status rc = field_take_form(&s->root, FORM_STORED, err);
    if (rc == UPW_OK) rc = field_take_form(&s->root, FORM_SHOWN, err);
    return hand_out_schema(rc, s, out);
}

upw_schema *upw_schema_retain(const upw_schema *schema_handle) {
    return schema_outside(schema_ref(schema_inside(schema_handle)));
}

void upw_schema_free(upw_schema *schema_handle) {
    schema_unref(schema_inside(schema_handle));
}

const upw_field *upw_schema_root(const upw_schema *schema_handle) {
    return schema_handle ? (const upw_field *)&schema_inside(schema_handle)->root : NULL;
}

const char *upw_field_name(const upw_field *field_handle) {
    return field_inside(field_handle)->name;
}

upw_type upw_field_type(const upw_field *field_handle) {
    static const struct {
        type_id last;
        upw_type type;
    } ranges[] = {
        {TYPE_NULL, UPW_TYPE_NULL},
        {TYPE_BOOL, UPW_TYPE_BOOL},
        {TYPE_INT64, UPW_TYPE_INT},
        {TYPE_UINT64, UPW_TYPE_UINT},
        {TYPE_FLOAT64, UPW_TYPE_FLOAT},
        {TYPE_DECIMAL256, UPW_TYPE_DECIMAL},
        {TYPE_DATE64, UPW_TYPE_DATE},
        {TYPE_TIME64, UPW_TYPE_TIME},
        {TYPE_TIMESTAMP, UPW_TYPE_TIMESTAMP},
        {TYPE_DURATION, UPW_TYPE_DURATION},
        {TYPE_FIXED_BINARY, UPW_TYPE_BINARY},
        {TYPE_LARGE_STRING, UPW_TYPE_STRING},
        {TYPE_LARGE_BINARY, UPW_TYPE_BINARY},
        {TYPE_LARGE_LIST, UPW_TYPE_LIST},
        {TYPE_MAP, UPW_TYPE_MAP},
        {TYPE_FIXED_LIST, UPW_TYPE_FIXED_LIST},
        {TYPE_STRUCT, UPW_TYPE_STRUCT},
    };
    size_t i = 0;
    while (field_inside(field_handle)->type > ranges[i].last) i++;
    return ranges[i].type;
}

upw_status upw_field_type_text(const upw_field *field_handle, char **out, upw_error *err) {
    REQUIRE(field_handle, err);
    REQUIRE(out, err);
    bytes text = {0};
    TRY(field_type_format(field_inside(field_handle), &text, err));
    char *copy = mem_strdup((const char *)text.data);
    bytes_free(&text);
    if (!copy) return FAIL_MEMORY(err);
    *out = copy;
    return UPW_OK;
}

const char *upw_field_extension(const upw_field *field_handle) {
    return metadata_get(&field_inside(field_handle)->meta, EXTENSION_NAME_KEY);
}

bool upw_field_nullable(const upw_field *field_handle) {
    return field_inside(field_handle)->nullable;
}

int32_t upw_field_id(const upw_field *field_handle) {
    return field_inside(field_handle)->id;
}

int32_t upw_field_key_position(const upw_field *field_handle) {
    return field_inside(field_handle)->key_position;
}

size_t upw_field_width(const upw_field *field_handle) {
    return field_width(field_inside(field_handle));
}

size_t upw_field_child_count(const upw_field *field_handle) {
    return field_inside(field_handle)->child_count;
}

const upw_field *upw_field_child(const upw_field *field_handle, size_t index) {
    if (index >= upw_field_child_count(field_handle)) return NULL;
    return (const upw_field *)&field_inside(field_handle)->children[index];
}

upw_status upw_field_find(const upw_field *field_handle, const char *name, size_t *index,
                          upw_error *err) {
    REQUIRE(field_handle, err);
    REQUIRE(name, err);
    REQUIRE(index, err);
    return field_resolve_child(field_inside(field_handle), name, index, err);
}

static upw_status import_batch(const struct ArrowSchema *type, struct ArrowArray *from,
                               upw_batch **out, upw_error *err) {
    schema *s;
    array *rows;
    TRY(cdata_import_batch(type, from, &s, &rows, err));
    upw_status rc = batch_wrap(s, rows, out, err);
    schema_unref(s);
    return rc;
}

upw_status upw_batch_import(const struct ArrowSchema *schema_in, struct ArrowArray *array_in,
                            upw_batch **out, upw_error *err) {
    if (!out && array_in && array_in->release) array_in->release(array_in);
    REQUIRE(out, err);
    return import_batch(schema_in, array_in, out, err);
}

upw_status upw_batch_export(const upw_batch *batch, struct ArrowSchema *schema_out,
                            struct ArrowArray *array_out, upw_error *err) {
    REQUIRE(batch, err);
    const field *root = &batch->schema->root;
    if (schema_out) TRY(cdata_export_field(root, schema_out, err));
    upw_status rc = array_out ? cdata_export_array(root, batch->rows, array_out, err) : UPW_OK;
    if (rc != UPW_OK && schema_out) schema_out->release(schema_out);
    return rc;
}

upw_status upw_batch_slice(const upw_batch *batch, size_t start, size_t rows, upw_batch **out,
                           upw_error *err) {
    REQUIRE(batch, err);
    REQUIRE(out, err);
    if (!range_fits(start, rows, batch->rows->length))
        return FAIL(err, UPW_INVALID, "%zu rows from row %zu lie outside a batch of %zu", rows,
                    start, batch->rows->length);
    array *part;
    TRY(array_slice(batch->rows, start, rows, &part, err));
    upw_batch *made;
    TRY(batch_wrap(batch->schema, part, &made, err));
    return batch_conclude(made, named_slice(batch->named, start, rows, &made->named, err), out);
}

static upw_status select_named(const upw_batch *from, const size_t *columns, upw_batch *to,
                               upw_error *err) {
    size_t count = to->rows->child_count;
    for (size_t i = 0; i < count; i++) {
        const array *mask = named_child(from->named, columns[i]);
        if (mask && !to->named) TRY(array_new_struct(count, to->rows->length, &to->named, err));
        if (mask) to->named->children[i] = array_ref(mask);
    }
    return UPW_OK;
}

upw_status upw_batch_select(const upw_batch *batch, const size_t *columns, size_t count,
                            upw_batch **out, upw_error *err) {
    REQUIRE(batch, err);
    if (count) REQUIRE(columns, err);
    REQUIRE(out, err);
    const field *root = &batch->schema->root;
    for (size_t i = 0; i < count; i++)
        if (columns[i] >= root->child_count)
            return FAIL(err, UPW_INVALID, "there is no column %zu in a batch of %zu", columns[i],
                        root->child_count);
    schema *s = NULL;
    array *rows;
    upw_status rc;
    CHECK(schema_new(&s, err));
    CHECK(metadata_copy(&root->meta, &s->root.meta, err));
    for (size_t i = 0, seen = 0; i < count; i++)
        CHECK(add_column(s, &root->children[columns[i]], &seen, err));
    CHECK(array_new_struct(count, batch->rows->length, &rows, err));
    for (size_t i = 0; i < count; i++)
        rows->children[i] = array_ref(batch->rows->children[columns[i]]);
    upw_batch *made;
    CHECK(batch_wrap(s, rows, &made, err));
    rc = batch_conclude(made, select_named(batch, columns, made, err), out);
done:
    schema_unref(s);
    return rc;
}

upw_status upw_batch_rename(const upw_batch *batch, const char *const *names, upw_batch **out,
                            upw_error *err) {
    REQUIRE(batch, err);
    REQUIRE(out, err);
    const field *root = &batch->schema->root;
    TRY(check_texts(names, root->child_count, "names", err));
    schema *s = NULL;
    upw_status rc;
    CHECK(schema_new(&s, err));
    CHECK(metadata_copy(&root->meta, &s->root.meta, err));
    for (size_t i = 0, seen = 0; i < root->child_count; i++) {
        field renamed = root->children[i];
        renamed.name = (char *)names[i];
        CHECK(add_column(s, &renamed, &seen, err));
    }
    CHECK(batch_wrap(s, array_ref(batch->rows), out, err));
    (*out)->named = array_ref(batch->named);
done:
    schema_unref(s);
    return rc;
}

void upw_batch_free(upw_batch *batch) {
    if (!batch) return;
    array_unref(batch->rows);
    array_unref(batch->named);
    schema_unref(batch->schema);
    mem_free(batch);
}

const upw_schema *upw_batch_schema(const upw_batch *batch) {
    return batch ? schema_outside(batch->schema) : NULL;
}

size_t upw_batch_rows(const upw_batch *batch) {
    return batch ? batch->rows->length : 0;
}

size_t upw_batch_bytes(const upw_batch *batch) {
    return batch ? array_bytes(batch->rows) : 0;
}

const upw_array *upw_batch_column(const upw_batch *batch, size_t index) {
    return batch ? upw_array_child((const upw_array *)batch->rows, index) : NULL;
}

/* The array, if that row is there and is not null. */
static const array *holding(const upw_array *handle, size_t row) {
    const array *a = array_inside(handle);
    return row < a->length && !array_is_null(a, row) ? a : NULL;
}

bool upw_array_is_null(const upw_array *array_handle, size_t row) {
    return !holding(array_handle, row);
}

upw_value upw_array_value(const upw_array *array_handle, size_t row) {
    const array *a = holding(array_handle, row);
    return a && a->type < TYPE_LIST ? value_at(a, row) : (upw_value){.kind = UPW_NULL};
}

size_t upw_array_text(const upw_field *field_handle, const upw_array *array_handle, size_t row,
                      char text[UPW_VALUE_TEXT_BYTES]) {
    const array *a = holding(array_handle, row);
    *text = '\0';
    const field *f = field_inside(field_handle);
    if (!a || a->type != f->type || a->width != field_width(f)) return 0;
    if (a->type >= TYPE_FIXED_BINARY && f->extension != EXTENSION_UUID) return 0;
    value_text room;
    slice formatted = value_format(f, a, row, &room);
    memcpy(text, formatted.data, formatted.size + 1);
    return formatted.size;
}

const upw_array *upw_array_child(const upw_array *array_handle, size_t index) {
    const array *a = array_inside(array_handle);
    return index < a->child_count ? (const upw_array *)a->children[index] : NULL;
}

size_t upw_array_items(const upw_array *array_handle, size_t row, size_t *first) {
    const array *a = holding(array_handle, row);
    bool is_list = a && a->type >= TYPE_LIST && a->type != TYPE_STRUCT;
    size_t start = is_list ? array_item_start(a, row) : 0;
    if (first) *first = start;
    return is_list ? array_item_start(a, row + 1) - start : 0;
}

const float *upw_array_floats(const upw_array *array_handle, size_t row) {
    const array *a = holding(array_handle, row);
    if (!a || a->type != TYPE_FIXED_LIST || a->children[0]->type != TYPE_FLOAT32) return NULL;
    return (const float *)a->children[0]->values + row * a->width;
}
