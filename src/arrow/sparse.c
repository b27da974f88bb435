#include "arrow/sparse.h"

static bool has_value_among(const array *a, const uint32_t *rows, size_t count) {
    if (array_is_all_null(a)) return false;
    if (!rows || a->null_count < count) return true;
    for (size_t i = 0; i < count; i++)
        if (!array_is_null(a, rows[i])) return true;
    return false;
}

size_t sparse_bytes(const array *batch, const uint32_t *rows, size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < batch->child_count; i++) {
        const array *a = batch->children[i];
        if (!has_value_among(a, rows, count))
            total += sizeof(array *);
        else if (!rows)
            total += array_range_bytes(a, 0, count);
        else
            for (size_t k = 0; k < count; k++) total += array_range_bytes(a, rows[k], 1);
    }
    return total;
}

static upw_status conclude(const field *root, array *batch, upw_status rc, array **out,
                           upw_error *err) {
    if (rc == UPW_OK) rc = array_fill_nulls(root, batch, batch->length, err);
    return array_conclude(batch, rc, out);
}

upw_status sparse_take(const field *root, const array *batch, const uint32_t *rows, size_t count,
                       array **out, upw_error *err) {
    array *taken;
    TRY(array_new_struct(batch->child_count, count, &taken, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < batch->child_count && rc == UPW_OK; i++)
        if (has_value_among(batch->children[i], rows, count))
            rc = array_take(&root->children[i], batch->children[i], rows, count,
                            &taken->children[i], err);
    return conclude(root, taken, rc, out, err);
}

static bool any_has_value(array *const *parts, size_t count, size_t position) {
    for (size_t k = 0; k < count; k++)
        if (!array_is_all_null(parts[k]->children[position])) return true;
    return false;
}

upw_status sparse_concat(const field *root, array *const *parts, size_t count, array **out,
                         upw_error *err) {
    size_t length = 0;
    for (size_t k = 0; k < count; k++) length += parts[k]->length;
    array *joined, *few[8], **pieces = few;
    TRY(array_new_struct(root->child_count, length, &joined, err));
    upw_status rc = count > COUNT_OF(few) ? ALLOC(pieces, count, err) : UPW_OK;
    for (size_t i = 0; i < root->child_count && rc == UPW_OK; i++) {
        if (!any_has_value(parts, count, i)) continue;
        for (size_t k = 0; k < count; k++) pieces[k] = parts[k]->children[i];
        rc = array_concat(&root->children[i], pieces, count, &joined->children[i], err);
    }
    if (pieces != few) mem_free(pieces);
    return conclude(root, joined, rc, out, err);
}

size_t sparse_concat_padding(array *const *parts, size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < parts[0]->child_count; i++) {
        if (!any_has_value(parts, count, i)) continue;
        for (size_t k = 0; k < count; k++)
            if (array_is_all_null(parts[k]->children[i]))
                total += array_bytes(parts[k]->children[i]);
    }
    return total;
}

upw_status sparse_of(const field *root, const array *batch, array **out, upw_error *err) {
    bool holds_nulls = false;
    for (size_t i = 0; i < batch->child_count; i++)
        holds_nulls |= array_is_all_null(batch->children[i]) && !batch->children[i]->blank;
    if (!holds_nulls) {
        *out = array_ref(batch);
        return UPW_OK;
    }
    array *same;
    TRY(array_new_struct(batch->child_count, batch->length, &same, err));
    for (size_t i = 0; i < batch->child_count; i++)
        if (!array_is_all_null(batch->children[i]))
            same->children[i] = array_ref(batch->children[i]);
    return conclude(root, same, UPW_OK, out, err);
}
