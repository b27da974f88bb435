#include "write/input.h"

#include "arrow/conform.h"
#include "arrow/named.h"
#include "lance/file/writer.h"

static upw_status conform_key_columns(const catalog *c, const given_rows *given, array *rows,
                                      upw_error *err) {
    const field *from = &given->schema->root;
    for (size_t i = 0; i < from->child_count; i++) {
        size_t place;
        if (field_resolve_child(&c->schema->root, from->children[i].name, &place, NULL) != UPW_OK)
            continue;
        const field *f = catalog_column(c, place);
        if (!f->key_position) continue;
        if (rows->children[place])
            return FAIL(err, UPW_INVALID, "column '%s' is given twice", f->name);
        TRY(array_cast(&from->children[i], given->rows->children[i], f, &rows->children[place],
                       err));
    }
    for (size_t i = 0; i < c->key_count; i++)
        if (!rows->children[c->key[i]])
            return FAIL(err, UPW_INVALID, "column '%s' is missing, and is in the key",
                        catalog_column(c, c->key[i])->name);
    return array_fill_nulls(&c->fresh_schema->root, rows, rows->length, err);
}

/* The same values, but null in the rows that are flagged. */
static upw_status with_nulls(const field *f, const array *a, const bool *flagged, array **out,
                             upw_error *err) {
    array *same;
    buffer *validity = NULL;
    TRY(array_new(f, a->length, &same, err));
    same->offsets = a->offsets;
    same->values = a->values;
    same->owners[OWNER_OFFSETS] = buffer_ref(a->owners[OWNER_OFFSETS]);
    same->owners[OWNER_VALUES] = buffer_ref(a->owners[OWNER_VALUES]);
    for (size_t i = 0; i < a->child_count; i++) same->children[i] = array_ref(a->children[i]);
    upw_status rc;
    CHECK(buffer_new(bit_bytes(a->length), &validity, err));
    memset(validity->data, 0, validity->size);
    for (size_t row = 0; row < a->length; row++)
        if (!flagged[row] && !array_is_null(a, row)) bit_set(validity->data, row);
    rc = array_set_validity(same, validity->data, 0, validity, err);
done:
    buffer_unref(validity);
    return array_conclude(same, rc, out);
}

static bool deletion_has_value(const given_rows *given, const array *a) {
    for (size_t row = 0; !array_is_all_null(a) && row < a->length; row++)
        if (given->deletes[row] && !array_is_null(a, row)) return true;
    return false;
}

static bool is_in_key(const catalog *c, const field *given) {
    size_t place;
    return field_resolve_child(&c->schema->root, given->name, &place, NULL) == UPW_OK &&
           catalog_column(c, place)->key_position;
}

/* A deletion carries only its key. Whatever else its row holds is neither checked nor stored. */
static upw_status clear_deleted_values(const catalog *c, const given_rows *given, array **out,
                                       upw_error *err) {
    const array *batch = given->rows;
    array *cleared;
    TRY(array_new_struct(batch->child_count, batch->length, &cleared, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < batch->child_count && rc == UPW_OK; i++) {
        const field *f = &given->schema->root.children[i];
        if (deletion_has_value(given, batch->children[i]) && !is_in_key(c, f))
            rc = with_nulls(f, batch->children[i], given->deletes, &cleared->children[i], err);
        else
            cleared->children[i] = array_ref(batch->children[i]);
    }
    return array_conclude(cleared, rc, out);
}

static upw_status conform_rows(const catalog *c, const given_rows *given, const array *named,
                               bool *present, array **out, upw_error *err) {
    const field *from = &given->schema->root;
    unsigned flags = present ? CONFORM_ALLOW_ABSENT : 0;
    if (!given->deletes)
        return conform_named(from, given->rows, &c->schema->root, flags, named, present, out, err);
    array *cleared;
    TRY(clear_deleted_values(c, given, &cleared, err));
    upw_status rc =
        conform_named(from, cleared, &c->fresh_schema->root, flags, named, present, out, err);
    array_unref(cleared);
    return rc;
}

static upw_status refuse_null(const given_rows *given, const field *f, size_t row, upw_error *err) {
    size_t place;
    if (field_resolve_child(&given->schema->root, f->name, &place, NULL) != UPW_OK)
        return FAIL(err, UPW_INVALID, "column '%s' is missing, and row %zu needs it", f->name, row);
    return FAIL(err, UPW_INVALID, "column '%s', row %zu: null, but the column is %s", f->name, row,
                f->key_position ? "in the key" : "not nullable");
}

/* The nulls that the fresh schema lets through for the sake of deletions, and those in a key. */
static upw_status refuse_nulls(const catalog *c, const given_rows *given, const array *named,
                               const bool *present, const array *rows, upw_error *err) {
    for (size_t i = 0; i < rows->child_count; i++) {
        const field *f = catalog_column(c, i);
        const array *a = rows->children[i];
        if (!a->null_count || (present && !present[i])) continue;
        if (!f->key_position && (f->nullable || given->keys_only)) continue;
        for (size_t row = 0; row < a->length; row++)
            if (array_is_null(a, row) &&
                (f->key_position ||
                 (!input_deletes(given, row) && named_in_row(named_child(named, i), row))))
                return refuse_null(given, f, row, err);
    }
    return UPW_OK;
}

static upw_status refuse_large_values(const given_rows *given, upw_error *err) {
    for (size_t i = 0; i < given->rows->child_count; i++) {
        const array *a = given->rows->children[i];
        if (LIKELY(array_bytes(a) <= UPW_MAX_VALUE_BYTES) || array_is_all_null(a)) continue;
        bool plain = layout_of(a->type) == LAYOUT_VARIABLE;
        for (size_t row = 0; row < a->length; row++)
            if ((plain ? array_value(a, row).size : array_range_bytes(a, row, 1)) >
                UPW_MAX_VALUE_BYTES)
                return FAIL(err, UPW_LIMIT, "column '%s', row %zu: a value has at most %d MiB",
                            given->schema->root.children[i].name, row, UPW_MAX_VALUE_BYTES >> 20);
    }
    return UPW_OK;
}

/* Whether compaction will be able to store the rows that are not deletions. */
static upw_status check_storable(const catalog *c, const given_rows *given, const array *rows,
                                 upw_error *err) {
    if (!c->manifest || given->keys_only) return UPW_OK;
    file_version version = c->manifest->file_version;
    upw_status rc = file_version_holds_rows(version, c->schema, rows, err);
    if (rc == UPW_OK || !given->deletes) return rc;
    for (size_t row = 0; row < rows->length; row++) {
        if (given->deletes[row]) continue;
        array *one;
        TRY(array_slice(rows, row, 1, &one, err));
        rc = file_version_holds_rows(version, c->schema, one, err);
        array_unref(one);
        TRY(rc);
    }
    return UPW_OK;
}

upw_status input_conform_named(const catalog *c, const given_rows *given, const array *named,
                               bool *present, array **out, upw_error *err) {
    if (given->rows->length > UPW_MAX_BATCH_ROWS)
        return FAIL(err, UPW_LIMIT, "a batch has at most %d rows", UPW_MAX_BATCH_ROWS);
    if (UNLIKELY(!given->rows->length &&
                 !given->rows->child_count)) { /* An empty frame lacks nothing. */
        for (size_t i = 0; present && i < catalog_column_count(c); i++) present[i] = true;
        return array_nulls(&c->schema->root, 0, out, err);
    }
    TRY(refuse_large_values(given, err));
    array *rows = NULL;
    upw_status rc;
    if (given->keys_only) {
        CHECK(array_new_struct(catalog_column_count(c), given->rows->length, &rows, err));
        CHECK(conform_key_columns(c, given, rows, err));
        for (size_t i = 0; present && i < rows->child_count; i++)
            present[i] = catalog_column(c, i)->key_position;
    } else {
        CHECK(conform_rows(c, given, named, present, &rows, err));
    }
    CHECK(refuse_nulls(c, given, named, present, rows, err));
    if (!present) rc = check_storable(c, given, rows, err);
done:
    return array_conclude(rows, rc, out);
}

upw_status input_conform(const catalog *c, const given_rows *given, bool *present, array **out,
                         upw_error *err) {
    return input_conform_named(c, given, NULL, present, out, err);
}

upw_status input_named(const catalog *c, const given_rows *given, array **out, upw_error *err) {
    return named_conform(&given->schema->root, given->named, given->rows->length, &c->schema->root,
                         out, err);
}
