/* The public builder: a tree of handles over the engine's builders, which trust their caller. The
 * checks here see to it that no order of calls makes an invalid array.
 *
 * A column may be left null even if it is not nullable, because deletions and partial rows are
 * built that way; the table decides. So may a struct's field be left out, unless it is in a list.
 * Otherwise nullability inside a column is enforced here. */
#include "api/handles.h"
#include "api/rows_quick.h"
#include "arrow/named.h"

struct upw_builder {
    builder *inner;
    upw_builder *parent, *children;
    bool rounded; /* One of its values has lost digits since the last batch was finished. */
    bool in_list;
    bool omits;    /* It, or a field beneath it, may have been left out of a row. */
    bytes omitted; /* A bit for each row that left it out. It may end before the rows do. */
};

typedef struct root_builder {
    upw_builder handle;
    builder inner;
    schema *schema;
} root_builder;

static const upw_value no_value = {.kind = UPW_NULL};

static size_t child_count(const upw_builder *b) {
    return b->inner->field->child_count;
}

static upw_status add_handles(upw_builder *b, upw_error *err) {
    if (child_count(b) == 0) return UPW_OK;
    TRY(NEW(b->children, child_count(b), err));
    for (size_t i = 0; i < child_count(b); i++) {
        b->children[i] = (upw_builder){&b->inner->children[i], b, NULL};
        b->children[i].in_list = b->in_list || b->inner->layout != LAYOUT_STRUCT;
        TRY(add_handles(&b->children[i], err));
    }
    return UPW_OK;
}

static void free_handles(upw_builder *b) {
    for (size_t i = 0; b->children && i < child_count(b); i++) free_handles(&b->children[i]);
    mem_free(b->children);
    if (b->omitted.data) bytes_free(&b->omitted);
}

upw_status upw_builder_new(const upw_schema *schema_handle, upw_builder **out, upw_error *err) {
    REQUIRE(schema_handle, err);
    REQUIRE(out, err);
    root_builder *root;
    TRY(NEW(root, 1, err));
    root->schema = schema_ref(schema_inside(schema_handle));
    root->handle.inner = &root->inner;
    upw_status rc = builder_init(&root->inner, &root->schema->root, err);
    if (rc == UPW_OK) rc = add_handles(&root->handle, err);
    if (rc == UPW_OK)
        *out = &root->handle;
    else
        upw_builder_free(&root->handle);
    return rc;
}

void upw_builder_free(upw_builder *b) {
    if (!b || b->parent) return;
    root_builder *root = (root_builder *)b;
    free_handles(b);
    builder_free(&root->inner);
    schema_unref(root->schema);
    mem_free(root);
}

upw_builder *upw_builder_child(upw_builder *b, size_t index) {
    return b && index < child_count(b) ? &b->children[index] : NULL;
}

/* How many rows of each child belong to the rows that have been ended. */
static size_t ended_in_children(const builder *b) {
    if (b->layout == LAYOUT_STRUCT) return b->length;
    if (b->layout == LAYOUT_FIXED_LIST) return b->length * b->width;
    if (b->length == 0) return 0;
    return type_is_large(b->field->type) ? load_u64(b->offsets.data + 8 * b->length)
                                         : load_u32(b->offsets.data + 4 * b->length);
}

static bool has_unfinished_row(const builder *b) {
    for (size_t i = 0; i < b->field->child_count; i++)
        if (b->children[i].length != ended_in_children(b) || has_unfinished_row(&b->children[i]))
            return true;
    return false;
}

/* Puts the column, and the struct fields on the way down, before the message. */
static upw_status locate(const upw_builder *b, upw_status rc, upw_error *err) {
    for (; rc != UPW_OK && b->parent; b = b->parent)
        if (b->parent->inner->layout == LAYOUT_STRUCT)
            error_prefix(err, "%s '%s'", b->parent->parent ? "field" : "column",
                         b->inner->field->name);
    return rc;
}

static inline bool has_value(const upw_builder *b) {
    const builder *above = b->parent->inner;
    return b->inner->length > above->length && above->layout == LAYOUT_STRUCT;
}

/* Whether the row above has room for one more value here. */
static upw_status check_room(const upw_builder *b, upw_error *err) {
    if (!b->parent) {
        if (b->inner->length < UPW_MAX_BATCH_ROWS) return UPW_OK;
        return FAIL(err, UPW_LIMIT, "a batch has at most %d rows", UPW_MAX_BATCH_ROWS);
    }
    return has_value(b) ? FAIL(err, UPW_INVALID, "it already has a value in this row") : UPW_OK;
}

static upw_status check_whole_value(const upw_builder *b, upw_error *err) {
    if (!b->parent)
        return FAIL(err, UPW_INVALID, "values go to a column's builder, not the batch's");
    if (b->children && has_unfinished_row(b->inner))
        return FAIL(err, UPW_INVALID, "its children hold a value that was not ended");
    return check_room(b, err);
}

static upw_status check_null(const upw_builder *b, upw_error *err) {
    if (b->inner->field->nullable || !b->parent->parent) return UPW_OK;
    return FAIL(err, UPW_INVALID, "null, but it is not nullable");
}

static upw_status check_dimension(const builder *b, size_t items, upw_error *err) {
    if (b->layout != LAYOUT_FIXED_LIST || items == b->width) return UPW_OK;
    return FAIL(err, UPW_INVALID, "expected dimension %u, got %zu", b->width, items);
}

/* After rows were dropped or handed over: forgets what they left out. */
static void trim_omissions(upw_builder *b) {
    if (!b->omits) return;
    size_t rows = b->inner->length;
    b->omitted.size = MIN(b->omitted.size, bit_bytes(rows));
    for (size_t bit = rows; bit < 8 * b->omitted.size; bit++) bit_clear(b->omitted.data, bit);
    for (size_t i = 0; i < child_count(b); i++) trim_omissions(&b->children[i]);
}

static void drop_unfinished_row(upw_builder *b) {
    builder_truncate(b->inner, b->inner->length);
    trim_omissions(b);
}

/* Takes back whatever a failed call on the engine's builder left of its row. */
static upw_status undo_failure(upw_builder *b, upw_status rc) {
    if (UNLIKELY(rc != UPW_OK)) drop_unfinished_row(b);
    return rc;
}

static upw_status append_value(upw_builder *b, const upw_value *value, upw_error *err);

/* The items of a list, the entries of a map, or a struct's fields in their order. */
static upw_status append_items(upw_builder *b, const upw_value *list, upw_error *err) {
    size_t count = list->as.list.count;
    bool is_struct = b->inner->layout == LAYOUT_STRUCT;
    if (count && !list->as.list.items)
        return FAIL(err, UPW_INVALID, "a list of %zu values has no items", count);
    if (is_struct && count != child_count(b))
        return FAIL(err, UPW_INVALID, "expected %zu fields, got %zu", child_count(b), count);
    TRY(check_dimension(b->inner, count, err));
    for (size_t i = 0; i < count; i++)
        TRY(append_value(&b->children[is_struct ? i : 0], &list->as.list.items[i], err));
    return builder_close_row(b->inner, err);
}

static upw_status append_value(upw_builder *b, const upw_value *value, upw_error *err) {
    TRY(check_whole_value(b, err));
    if (value->kind == UPW_LIST && b->children) return undo_failure(b, append_items(b, value, err));
    if (value_is_missing(value, b->inner->field) && b->parent->inner->layout != LAYOUT_FIXED_LIST)
        value = &no_value;
    if (value->kind == UPW_NULL) TRY(check_null(b, err));
    return undo_failure(b, value_append_rounding(b->inner, value, &b->rounded, err));
}

/* Kept apart, so that the quick way pays nothing for it. */
__attribute__((noinline)) static upw_status append_in_full(upw_builder *b, const upw_value *value,
                                                           upw_error *err) {
    REQUIRE(b, err);
    REQUIRE(value, err);
    return locate(b, append_value(b, value, err), err);
}

upw_status upw_builder_append_at(upw_builder *b, const upw_value *value, upw_error *err) {
    if (LIKELY(b && value && b->parent && !has_value(b) && quick_append(b->inner, value)))
        return UPW_OK;
    return append_in_full(b, value, err);
}

upw_status upw_builder_append(upw_builder *b, upw_value value, upw_error *err) {
    return upw_builder_append_at(b, &value, err);
}

static upw_status append_numbers(builder *b, const float *items, size_t count, upw_error *err) {
    if (b->children->field->type == TYPE_FLOAT32) {
        TRY(builder_append_dense(b->children, items, count, err));
    } else {
        for (size_t i = 0; i < count; i++) {
            upw_value item = value_of_float(items[i]);
            TRY(value_append(b->children, &item, err));
        }
    }
    return builder_close_row(b, err);
}

static upw_status append_floats(upw_builder *b, const float *items, size_t count, upw_error *err) {
    TRY(check_whole_value(b, err));
    if (b->inner->layout != LAYOUT_LIST && b->inner->layout != LAYOUT_FIXED_LIST)
        return FAIL(err, UPW_INVALID, "expected %s, got a list of numbers",
                    field_type_name(b->inner->field).text);
    TRY(check_dimension(b->inner, count, err));
    return undo_failure(b, append_numbers(b->inner, items, count, err));
}

upw_status upw_builder_append_floats(upw_builder *b, const float *items, size_t count,
                                     upw_error *err) {
    REQUIRE(b, err);
    if (count) REQUIRE(items, err);
    return locate(b, append_floats(b, items, count, err), err);
}

static upw_status check_end(const upw_builder *b, upw_error *err) {
    const builder *inner = b->inner;
    if (inner->field->type < TYPE_LIST)
        return FAIL(err, UPW_INVALID, "expected %s, got a list or struct",
                    field_type_name(inner->field).text);
    TRY(check_room(b, err));
    if (inner->layout != LAYOUT_FIXED_LIST) return UPW_OK;
    return check_dimension(inner, inner->children->length - ended_in_children(inner), err);
}

/* Whether it is a batch of scalars, each of which has its value in this row. */
static bool is_full_flat_row(const upw_builder *b) {
    const builder *inner = b->inner, *child = inner->children;
    if (b->parent || inner->length >= UPW_MAX_BATCH_ROWS) return false;
    for (size_t left = child_count(b); left; left--, child++)
        if (child->children || child->length == inner->length) return false;
    return true;
}

static upw_status leave_out(upw_builder *b, upw_error *err) {
    if (b->in_list) return append_value(b, &no_value, err);
    size_t row = b->inner->length, size = bit_bytes(row + 1);
    for (upw_builder *above = b; above && !above->omits; above = above->parent) above->omits = true;
    if (size > b->omitted.size) TRY(bytes_append_zeros(&b->omitted, size - b->omitted.size, err));
    TRY(undo_failure(b, builder_append_nulls(b->inner, 1, err)));
    bit_set(b->omitted.data, row);
    return UPW_OK;
}

upw_status upw_builder_end(upw_builder *b, upw_error *err) {
    REQUIRE(b, err);
    if (is_full_flat_row(b)) return builder_close_row(b->inner, err);
    TRY(locate(b, check_end(b, err), err));
    for (size_t i = 0; i < child_count(b); i++) {
        upw_builder *child = &b->children[i];
        if (child->children && has_unfinished_row(child->inner))
            return locate(child, FAIL(err, UPW_INVALID, "a list, map or struct was not ended"),
                          err);
        if (b->inner->layout == LAYOUT_STRUCT && child->inner->length == b->inner->length)
            TRY(locate(child, leave_out(child, err), err));
    }
    return undo_failure(b, builder_close_row(b->inner, err));
}

void upw_builder_cancel_row(upw_builder *b) {
    if (b) drop_unfinished_row(b);
}

size_t upw_builder_rows(const upw_builder *b) {
    return b ? b->inner->length : 0;
}

static bool has_rounded_key(const upw_builder *column) {
    return column->rounded && column->inner->field->key_position;
}

/* A batch without rows. Its schema says which of the key's columns were rounded. */
static upw_status start_batch(const root_builder *root, upw_batch **out, upw_error *err) {
    schema *marked = NULL;
    for (size_t i = 0; i < child_count(&root->handle); i++) {
        if (!has_rounded_key(&root->handle.children[i])) continue;
        if (!marked) TRY(schema_copy(root->schema, &marked, err));
        marked->root.children[i].was_rounded = true;
    }
    upw_status rc = batch_wrap(marked ? marked : root->schema, NULL, out, err);
    schema_unref(marked);
    return rc;
}

/* Leaves `*out` NULL if no row left out anything here or beneath. After a failure the caller
 * releases it. */
static upw_status make_mask(const upw_builder *b, array **out, upw_error *err) {
    if (!b->omits) return UPW_OK;
    TRY(named_new(b->inner->field, b->inner->length, bytes_slice(&b->omitted), out, err));
    bool omits = (*out)->null_count;
    for (size_t i = 0; i < (*out)->child_count; i++) {
        TRY(make_mask(&b->children[i], &(*out)->children[i], err));
        omits |= (*out)->children[i] != NULL;
    }
    if (omits) return UPW_OK;
    array_unref(*out);
    *out = NULL;
    return UPW_OK;
}

upw_status upw_builder_finish(upw_builder *b, upw_batch **out, upw_error *err) {
    REQUIRE(b, err);
    REQUIRE(out, err);
    if (b->parent) return FAIL(err, UPW_INVALID, "only the batch's builder can be finished");
    if (has_unfinished_row(b->inner))
        return FAIL(err, UPW_INVALID, "the last row was neither ended nor cancelled");
    /* The handle comes first, so that a failure loses no rows. */
    upw_batch *batch;
    TRY(start_batch((root_builder *)b, &batch, err));
    upw_status rc = make_mask(b, &batch->named, err);
    if (rc == UPW_OK) rc = builder_finish(b->inner, &batch->rows, err);
    if (rc != UPW_OK) {
        upw_batch_free(batch);
        return rc;
    }
    for (size_t i = 0; i < child_count(b); i++) b->children[i].rounded = false;
    trim_omissions(b);
    *out = batch;
    return UPW_OK;
}
