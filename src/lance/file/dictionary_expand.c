/* Undoes a page's dictionary, since arrays always hold plain values. */
#include "lance/file/fixed_width.h"
#include "lance/file/page.h"

/* Short strings are copied in steps of a constant size, which may run past their ends. */
enum { COPY_STEP = 16 };

/* Widens the indices, and returns the highest. Those of nulls may be anything, and become 0. */
static uint32_t widen_indices(const array *indices, uint32_t *rows) {
    const uint8_t *from = indices->values;
    size_t count = indices->length;
    if (indices->width == 4)
        memcpy(rows, from, count * 4);
    else if (indices->width == 1)
        for (size_t i = 0; i < count; i++) rows[i] = from[i];
    else
        for (size_t i = 0; i < count; i++)
            rows[i] = MIN(load_unsigned(from + i * indices->width, indices->width), UINT32_MAX);
    for (size_t i = 0; indices->null_count && i < count; i++)
        rows[i] &= -(uint32_t)bit_get(indices->validity, i);
    uint32_t highest = 0;
    for (size_t i = 0; i < count; i++) highest = MAX(highest, rows[i]);
    return highest;
}

static upw_status copy_strings(const array *dictionary, const uint32_t *rows, array *to,
                               upw_error *err) {
    const uint32_t *starts = dictionary->offsets;
    TRY(buffer_new((to->length + 1) * 4, &to->owners[OWNER_OFFSETS], err));
    uint32_t *offsets = (uint32_t *)to->owners[OWNER_OFFSETS]->data;
    uint64_t total = offsets[0] = 0;
    for (size_t i = 0; i < to->length; i++) {
        total += starts[rows[i] + 1] - starts[rows[i]];
        offsets[i + 1] = (uint32_t)total;
    }
    TRY(check_expansion(total, 1, err));
    TRY(buffer_new(total + COPY_STEP, &to->owners[OWNER_VALUES], err));
    size_t size = starts[dictionary->length];
    uint8_t *padded, *text = to->owners[OWNER_VALUES]->data;
    TRY(NEW(padded, size + COPY_STEP, err));
    memcpy(padded, dictionary->values, size);
    for (size_t i = 0; i < to->length; i++) {
        const uint8_t *from = padded + starts[rows[i]];
        size_t at = offsets[i];
        do {
            memcpy(text + at, from, COPY_STEP);
            from += COPY_STEP;
            at += COPY_STEP;
        } while (at < offsets[i + 1]);
    }
    mem_free(padded);
    to->offsets = offsets;
    to->values = text;
    return UPW_OK;
}

/* On failure `*out` is left for the caller to release. */
static upw_status look_up(const field *f, const array *dictionary, const uint32_t *rows,
                          size_t count, array **out, upw_error *err) {
    bool is_few_strings = dictionary->offsets && !type_is_large(f->type) &&
                          array_bytes(dictionary) <= count * COPY_STEP;
    if (!is_few_strings) return array_take(f, dictionary, rows, count, out, err);
    TRY(array_new(f, count, out, err));
    TRY(copy_strings(dictionary, rows, *out, err));
    if (!dictionary->null_count) return UPW_OK;
    buffer *bitmap;
    TRY(buffer_new(bit_bytes(count), &bitmap, err));
    for (size_t i = 0; i < count; i += 8) {
        unsigned valid = 0;
        for (size_t k = 0; k < MIN(count - i, 8); k++)
            valid |= (unsigned)bit_get(dictionary->validity, rows[i + k]) << k;
        bitmap->data[i / 8] = (uint8_t)valid;
    }
    upw_status rc = array_set_validity(*out, bitmap->data, 0, bitmap, err);
    buffer_unref(bitmap);
    return rc;
}

upw_status dictionary_expand(const field *f, const array *dictionary, const array *indices,
                             array **out, upw_error *err) {
    TRY(check_expansion(indices->length, dictionary->width, err));
    if (indices->null_count == indices->length) return array_nulls(f, indices->length, out, err);
    if (indices->null_count && dictionary->null_count)
        return FAIL(err, UPW_UNSUPPORTED,
                    "nulls in both a dictionary and its indices are not implemented");
    uint32_t *rows;
    TRY(ALLOC(rows, indices->length, err));
    array *a = NULL;
    upw_status rc;
    if (widen_indices(indices, rows) >= dictionary->length)
        CHECK(FAIL(err, UPW_CORRUPT, "an index lies outside its dictionary"));
    CHECK(look_up(f, dictionary, rows, indices->length, &a, err));
    CHECK(array_set_validity(a, indices->validity, 0, indices->owners[OWNER_VALIDITY], err));
    *out = a;
    a = NULL;
done:
    array_unref(a);
    mem_free(rows);
    return rc;
}
