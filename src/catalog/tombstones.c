#include "catalog/tombstones.h"

upw_status tombstones_of(const void *bits, size_t rows, array **out, upw_error *err) {
    static const field type = {.type = TYPE_BOOL};
    buffer *values;
    TRY(buffer_new(bit_bytes(rows), &values, err));
    if (bits)
        memcpy(values->data, bits, values->size);
    else
        memset(values->data, 0, values->size);
    upw_status rc = array_new(&type, rows, out, err);
    if (rc == UPW_OK) {
        (*out)->owners[OWNER_VALUES] = buffer_ref(values);
        (*out)->values = values->data;
    }
    buffer_unref(values);
    return rc;
}

upw_status batch_with_tombstones(const array *rows, const array *tombstones, array **out,
                                 upw_error *err) {
    array *batch;
    TRY(array_new_struct(rows->child_count + 1, rows->length, &batch, err));
    for (size_t i = 0; i < rows->child_count; i++)
        batch->children[i] = array_ref(rows->children[i]);
    array **last = &batch->children[rows->child_count];
    upw_status rc =
        (*last = array_ref(tombstones)) ? UPW_OK : tombstones_of(NULL, rows->length, last, err);
    if (rc == UPW_OK)
        *out = batch;
    else
        array_unref(batch);
    return rc;
}
