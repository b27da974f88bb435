/* Undoes a page's dictionary, since arrays always hold plain values. */
#include "lance/file/fixed_width.h"
#include "lance/file/page.h"

/* Short strings are copied in steps of a constant size, which may run past their ends. */
enum { COPY_STEP = 16 };

/* Gives the rows that are null that index. */
static void redirect_nulls(const array *indices, uint32_t *restrict rows, uint32_t index) {
    static const uint32_t masks[8] = {1, 2, 4, 8, 16, 32, 64, 128};
    size_t count = indices->null_count ? indices->length : 0, i = 0;
    for (; i + 8 <= count; i += 8) {
        uint32_t valid = indices->validity[i / 8];
        for (size_t k = 0; k < 8; k++) {
            uint32_t kept = -(uint32_t)((valid & masks[k]) != 0);
            rows[i + k] = (rows[i + k] & kept) | (index & ~kept);
        }
    }
    for (; i < count; i++)
        if (!bit_get(indices->validity, i)) rows[i] = index;
}

/* Widens the indices, and returns the highest. Those of nulls may be anything, and become 0. */
static uint32_t widen_indices(const array *indices, uint32_t *restrict rows) {
    const uint8_t *from = indices->values;
    size_t count = indices->length;
    if (indices->width == 4)
        memcpy(rows, from, count * 4);
    else if (indices->width == 1)
        for (size_t i = 0; i < count; i++) rows[i] = from[i];
    else if (indices->width == 2)
        for (size_t i = 0; i < count; i++) rows[i] = load_u16(from + 2 * i);
    else
        for (size_t i = 0; i < count; i++)
            rows[i] = MIN(load_unsigned(from + i * indices->width, indices->width), UINT32_MAX);
    redirect_nulls(indices, rows, 0);
    uint32_t highest = 0;
    for (size_t i = 0; i < count; i++) highest = MAX(highest, rows[i]);
    return highest;
}

/* Every string is copied with the same size, so that no branch depends on it. */
static inline void copy_evenly(const uint8_t *from, const uint32_t *starts, const uint32_t *rows,
                               size_t count, size_t size, uint8_t *text, const uint32_t *offsets) {
    for (size_t i = 0; i < count; i++) {
        const uint8_t *entry = from + starts[rows[i]];
        uint8_t *to = text + offsets[i];
        for (size_t done = 0; done < size; done += COPY_STEP)
            memcpy(to + done, entry + done, COPY_STEP);
    }
}

static void copy_each(const uint8_t *from, const uint32_t *starts, const uint32_t *rows,
                      size_t count, uint8_t *text, const uint32_t *offsets) {
    for (size_t i = 0; i < count; i++) {
        const uint8_t *entry = from + starts[rows[i]];
        for (size_t at = offsets[i], end = offsets[i + 1]; at < end; at += COPY_STEP) {
            memcpy(text + at, entry, COPY_STEP);
            entry += COPY_STEP;
        }
    }
}

/* The row of a null is the dictionary's length, and gets no bytes. */
static upw_status copy_strings(const array *dictionary, const uint32_t *rows, array *to,
                               upw_error *err) {
    size_t entries = dictionary->length, count = to->length, longest = 0;
    size_t size = array_offset(dictionary, entries);
    for (size_t i = 0; i < entries; i++) longest = MAX(longest, array_value(dictionary, i).size);
    longest = round_up(MAX(longest, 1), COPY_STEP);
    uint32_t *starts = mem_zalloc(1, (entries + 2) * sizeof *starts + size + longest);
    if (!starts) return FAIL_MEMORY(err);
    memcpy(starts, dictionary->offsets, (entries + 1) * sizeof *starts);
    starts[entries + 1] = starts[entries];
    const uint8_t *padded = memcpy(starts + entries + 2, dictionary->values, size);

    upw_status rc;
    CHECK(buffer_new((count + 1) * 4, &to->owners[OWNER_OFFSETS], err));
    uint32_t *offsets = (uint32_t *)to->owners[OWNER_OFFSETS]->data;
    uint64_t total = offsets[0] = 0;
    for (size_t i = 0; i < count; i++) {
        total += starts[rows[i] + 1] - starts[rows[i]];
        offsets[i + 1] = (uint32_t)total;
    }
    CHECK(check_expansion(total, 1, err));
    CHECK(buffer_new(total + longest, &to->owners[OWNER_VALUES], err));
    uint8_t *text = to->owners[OWNER_VALUES]->data;
    if (longest == COPY_STEP)
        copy_evenly(padded, starts, rows, count, COPY_STEP, text, offsets);
    else if (longest * count <= 2 * (total + count * COPY_STEP))
        copy_evenly(padded, starts, rows, count, longest, text, offsets);
    else
        copy_each(padded, starts, rows, count, text, offsets);
    to->offsets = offsets;
    to->values = text;
done:
    mem_free(starts);
    return rc;
}

/* On failure `*out` is left for the caller to release. */
static upw_status look_up(const field *f, const array *dictionary, const array *indices,
                          uint32_t *rows, array **out, upw_error *err) {
    size_t count = indices->length;
    bool is_few_strings = dictionary->offsets && !type_is_large(f->type) &&
                          array_bytes(dictionary) <= count * COPY_STEP;
    if (!is_few_strings) return array_take(f, dictionary, rows, count, out, err);
    TRY(array_new(f, count, out, err));
    redirect_nulls(indices, rows, (uint32_t)dictionary->length);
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
    CHECK(look_up(f, dictionary, indices, rows, &a, err));
    CHECK(array_set_validity(a, indices->validity, 0, indices->owners[OWNER_VALIDITY], err));
    *out = a;
    a = NULL;
done:
    array_unref(a);
    mem_free(rows);
    return rc;
}
