#include "index/scalar/summary.h"

#include "index/scalar/values.h"

enum { FIXED_BYTES = SCALAR_HEADER_BYTES + 8, SMALL_TABLE_BYTES = 16 << 10 };

/* A power of two near the square root of the count. */
static uint32_t choose_stride(const scalar_index *x) {
    if (value_table_size(x, &x->values) <= SMALL_TABLE_BYTES) return 1;
    return UINT32_C(1) << (33 - __builtin_clz(x->values.count | 1)) / 2;
}

static void count_fences(scalar_index *x) {
    x->stride = choose_stride(x);
    x->fences.count = (uint32_t)(((uint64_t)x->values.count + x->stride - 1) / x->stride);
}

static uint64_t places_size(const scalar_index *x) {
    return x->width ? 0 : 8 * ((uint64_t)x->fences.count + 1);
}

static uint64_t summary_size(const scalar_index *x) {
    return FIXED_BYTES + places_size(x) + value_table_size(x, &x->fences);
}

static void place_fences(scalar_index *x, const uint8_t *summary) {
    x->places = summary + FIXED_BYTES;
    value_table_place(x, &x->fences, x->places + places_size(x));
}

/* Leaves the bytes of the values out unless `copies` is set, and gives how many they are. */
static upw_status write_fences(const scalar_index *x, bool copies, size_t *size, upw_error *err) {
    const value_table *fences = &x->fences;
    *size = 0;
    for (size_t i = 0; i <= fences->count; i++) {
        size_t value = MIN(i * x->stride, x->values.count);
        slice stored = {0};
        if (i < fences->count && !stored_value(x, &x->values, value, &stored))
            return FAIL_SCALAR_DAMAGED(err, "offsets");
        if (copies) {
            if (stored.size > fences->bytes.size - *size)
                return FAIL_SCALAR_DAMAGED(err, "offsets");
            store_u32((uint8_t *)fences->starts + 4 * i, value_start(&x->values, value));
            if (stored.size)
                memcpy((uint8_t *)fences->bytes.data + *size, stored.data, stored.size);
        }
        if (copies && !x->width) {
            store_u64((uint8_t *)fences->offsets + 8 * i, *size);
            store_u64((uint8_t *)x->places + 8 * i, load_u64(x->values.offsets + 8 * value));
        }
        *size += stored.size;
    }
    return UPW_OK;
}

upw_status scalar_summary_build(const scalar_index *index, slice stored, buffer **out,
                                upw_error *err) {
    scalar_index x = *index;
    buffer *summary;
    size_t copied;
    count_fences(&x);
    TRY(write_fences(&x, false, &x.fences.bytes.size, err));
    TRY(buffer_new(summary_size(&x), &summary, err));
    memcpy(summary->data, stored.data, SCALAR_HEADER_BYTES);
    store_u64(summary->data + SCALAR_HEADER_BYTES, x.fences.bytes.size);
    place_fences(&x, summary->data);
    upw_status rc = write_fences(&x, true, &copied, err);
    if (rc == UPW_OK)
        *out = summary;
    else
        buffer_unref(summary);
    return rc;
}

upw_status scalar_summary_open(slice summary, blob *source, slice stored, const field *f,
                               size_t rows, entry_rule rule, scalar_index *out, upw_error *err) {
    scalar_index x;
    if (summary.size < FIXED_BYTES) return FAIL_SCALAR_DAMAGED(err, "sizes");
    TRY(scalar_index_place(summary.data, stored, f, rows, rule, &x, err));
    x.source = source;
    count_fences(&x);
    uint64_t size = x.fences.bytes.size = load_u64(summary.data + SCALAR_HEADER_BYTES);
    if (size > summary.size || summary_size(&x) != summary.size ||
        (x.width && size != (uint64_t)x.width * x.fences.count))
        return FAIL_SCALAR_DAMAGED(err, "sizes");
    place_fences(&x, summary.data);
    *out = x;
    return UPW_OK;
}
