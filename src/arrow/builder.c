/* AB1. An append writes offsets, values and children first, and counts its rows last, so after a
 *      failure `length` still describes whole rows and truncating to it discards the rest.
 * AB2. `validity` covers `length` bits if null_count is above 0, and is otherwise empty.
 * AB3. `offsets` is empty, or starts with 0 and has an end for each row. */
#include "arrow/builder.h"

upw_status builder_init(builder *b, const field *f, upw_error *err) {
    *b = (builder){.field = f, .layout = layout_of(f->type), .width = field_width(f)};
    if (f->child_count == 0) return UPW_OK;
    TRY(ALLOC(b->children, f->child_count, err));
    for (size_t i = 0; i < f->child_count; i++) {
        upw_status rc = builder_init(&b->children[i], &f->children[i], err);
        if (LIKELY(rc == UPW_OK)) continue;
        memset(&b->children[i], 0, (f->child_count - i) * sizeof *b);
        builder_free(b);
        return rc;
    }
    return UPW_OK;
}

void builder_free(builder *b) {
    if (b->children) {
        for (size_t i = 0; i < b->field->child_count; i++) builder_free(&b->children[i]);
        mem_free(b->children);
    }
    if (b->validity.data) bytes_free(&b->validity);
    if (b->offsets.data) bytes_free(&b->offsets);
    if (b->values.data) bytes_free(&b->values);
    *b = (builder){0};
}

static inline size_t offset_width(const builder *b) {
    return type_is_large(b->field->type) ? 8 : 4;
}

static inline upw_status multiply(size_t count, size_t width, size_t *product, upw_error *err) {
    return __builtin_mul_overflow(count, width, product) ? FAIL_MEMORY(err) : UPW_OK;
}

/* Makes a bitmap cover `bits`, with zeros in its new bytes. */
static inline upw_status cover_bits(bytes *bitmap, size_t bits, upw_error *err) {
    size_t size = bit_bytes(bits);
    return size > bitmap->size ? bytes_append_zeros(bitmap, size - bitmap->size, err) : UPW_OK;
}

static upw_status cover_validity(builder *b, size_t count, upw_error *err) {
    TRY(cover_bits(&b->validity, b->length + count, err));
    if (b->null_count == 0) bits_fill(b->validity.data, 0, b->length, true);
    return UPW_OK;
}

static inline upw_status count_valid(builder *b, size_t count, upw_error *err) {
    if (UNLIKELY(b->null_count)) {
        TRY(cover_validity(b, count, err));
        bits_fill(b->validity.data, b->length, count, true);
    }
    b->length += count;
    return UPW_OK;
}

static upw_status count_nulls(builder *b, size_t count, upw_error *err) {
    if (b->layout != LAYOUT_NULL) {
        TRY(cover_validity(b, count, err));
        bits_fill(b->validity.data, b->length, count, false);
    }
    b->null_count += count;
    b->length += count;
    return UPW_OK;
}

static inline upw_status reserve_offsets(builder *b, size_t rows, upw_error *err) {
    size_t width = offset_width(b), size;
    TRY(multiply(rows + 1, width, &size, err));
    TRY(bytes_reserve(&b->offsets, size, err));
    if (b->offsets.size == 0) {
        memset(b->offsets.data, 0, width);
        b->offsets.size = width;
    }
    return UPW_OK;
}

/* The room must be reserved, and the end checked. */
static inline void push_offset(builder *b, size_t end) {
    uint8_t *at = b->offsets.data + b->offsets.size;
    if (offset_width(b) == 8)
        store_u64(at, end);
    else
        store_u32(at, (uint32_t)end);
    b->offsets.size += offset_width(b);
}

/* The bytes or items that the offsets count. */
static inline size_t content_size(const builder *b) {
    return b->layout == LAYOUT_LIST ? b->children[0].length : b->values.size;
}

static inline upw_status check_growth(const builder *b, size_t extra, upw_error *err) {
    uint64_t most = offset_width(b) == 8 ? INT64_MAX : INT32_MAX;
    if (LIKELY(range_fits(content_size(b), extra, most))) return UPW_OK;
    return FAIL(err, UPW_LIMIT, "column '%s': a batch holds more than %llu %s; use smaller batches",
                b->field->name, (unsigned long long)most,
                b->layout == LAYOUT_LIST ? "items" : "bytes");
}

upw_status builder_reserve(builder *b, size_t rows, upw_error *err) {
    size_t size;
    switch (b->layout) {
    case LAYOUT_NULL: break;
    case LAYOUT_BITS: return bytes_reserve(&b->values, bit_bytes(rows), err);
    case LAYOUT_FIXED:
        TRY(multiply(rows, b->width, &size, err));
        return bytes_reserve(&b->values, size, err);
    case LAYOUT_VARIABLE:
    case LAYOUT_LIST: return reserve_offsets(b, rows, err);
    case LAYOUT_FIXED_LIST:
        TRY(multiply(rows, b->width, &size, err));
        return builder_reserve(&b->children[0], size, err);
    case LAYOUT_STRUCT:
        for (size_t i = 0; i < b->field->child_count; i++)
            TRY(builder_reserve(&b->children[i], rows, err));
        break;
    }
    return UPW_OK;
}

/* What lies under null rows. */
static upw_status append_filler(builder *b, size_t count, upw_error *err) {
    size_t size;
    switch (b->layout) {
    case LAYOUT_NULL: break;
    case LAYOUT_BITS: return cover_bits(&b->values, b->length + count, err);
    case LAYOUT_FIXED:
        TRY(multiply(count, b->width, &size, err));
        return bytes_append_zeros(&b->values, size, err);
    case LAYOUT_VARIABLE:
    case LAYOUT_LIST:
        TRY(reserve_offsets(b, count, err));
        for (size_t i = 0; i < count; i++) push_offset(b, content_size(b));
        break;
    case LAYOUT_FIXED_LIST:
        TRY(multiply(count, b->width, &size, err));
        if (b->children[0].layout != LAYOUT_FIXED)
            return builder_append_nulls(&b->children[0], size, err);
        /* Zeros rather than nulls, so that a null vector leaves the items dense. */
        TRY(append_filler(&b->children[0], size, err));
        return count_valid(&b->children[0], size, err);
    case LAYOUT_STRUCT:
        for (size_t i = 0; i < b->field->child_count; i++)
            TRY(builder_append_nulls(&b->children[i], count, err));
        break;
    }
    return UPW_OK;
}

upw_status builder_append_nulls(builder *b, size_t count, upw_error *err) {
    if (count == 0) return UPW_OK;
    TRY(append_filler(b, count, err));
    return count_nulls(b, count, err);
}

upw_status builder_append_bool(builder *b, bool value, upw_error *err) {
    TRY(cover_bits(&b->values, b->length + 1, err));
    if (value)
        bit_set(b->values.data, b->length);
    else
        bit_clear(b->values.data, b->length);
    return count_valid(b, 1, err);
}

upw_status builder_append_dense(builder *b, const void *values, size_t count, upw_error *err) {
    size_t size;
    TRY(multiply(count, b->width, &size, err));
    if (b->layout == LAYOUT_FIXED_LIST)
        TRY(builder_append_dense(&b->children[0], values, size, err));
    else
        TRY(bytes_append(&b->values, values, size, err));
    return count_valid(b, count, err);
}

upw_status builder_append_value(builder *b, slice value, upw_error *err) {
    if (b->layout != LAYOUT_VARIABLE) {
        size_t size = b->layout == LAYOUT_FIXED ? b->width : (size_t)b->width * b->children->width;
        if (UNLIKELY(value.size != size))
            return FAIL(err, UPW_INVALID, "a value of type %s has %zu bytes, not %zu",
                        field_type_name(b->field).text, size, value.size);
        return builder_append_dense(b, value.data, 1, err);
    }
    TRY(check_growth(b, value.size, err));
    TRY(reserve_offsets(b, 1, err));
    TRY(bytes_append(&b->values, value.data, value.size, err));
    push_offset(b, b->values.size);
    return count_valid(b, 1, err);
}

static inline void copy_each(uint8_t *to, const slice *values, size_t count, size_t width) {
    for (size_t i = 0; i < count; i++) memcpy(to + i * width, values[i].data, width);
}

upw_status builder_append_values(builder *b, const slice *values, size_t count, upw_error *err) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) size += values[i].size;
    if (b->layout == LAYOUT_VARIABLE) {
        TRY(check_growth(b, size, err));
        TRY(reserve_offsets(b, count, err));
    }
    ASSERT(b->layout == LAYOUT_VARIABLE || size == count * b->width);
    TRY(bytes_reserve(&b->values, size, err));
    uint8_t *to = b->values.data + b->values.size;
    if (b->layout == LAYOUT_VARIABLE) {
        size_t at = 0, base = b->values.size, width = offset_width(b);
        uint8_t *ends = b->offsets.data + b->offsets.size;
        for (size_t i = 0; i < count; i++) {
            memcpy(to + at, values[i].data, values[i].size);
            at += values[i].size;
            if (width == 8)
                store_u64(ends + 8 * i, base + at);
            else
                store_u32(ends + 4 * i, (uint32_t)(base + at));
        }
        b->offsets.size += count * width;
    } else if (b->width == 8) { /* A constant width turns the copy into one move. */
        copy_each(to, values, count, 8);
    } else if (b->width == 4) {
        copy_each(to, values, count, 4);
    } else {
        copy_each(to, values, count, b->width);
    }
    b->values.size += size;
    return count_valid(b, count, err);
}

upw_status builder_close_row(builder *b, upw_error *err) {
    if (b->layout == LAYOUT_LIST) {
        TRY(check_growth(b, 0, err));
        TRY(reserve_offsets(b, 1, err));
        push_offset(b, content_size(b));
    } else if (b->layout == LAYOUT_FIXED_LIST) {
        size_t items = b->children[0].length - b->length * b->width;
        if (items != b->width)
            return FAIL(err, UPW_INVALID, "expected %u items, got %zu", b->width, items);
    }
    return count_valid(b, 1, err);
}

static upw_status append_offset_range(builder *b, const array *from, size_t start, size_t count,
                                      upw_error *err) {
    size_t first = array_offset(from, start), size = array_offset(from, start + count) - first;
    size_t shift = content_size(b) - first;
    TRY(check_growth(b, size, err));
    TRY(reserve_offsets(b, count, err));
    if (b->layout == LAYOUT_LIST)
        TRY(builder_append_range(&b->children[0], from->children[0], first, size, err));
    else
        TRY(bytes_append(&b->values, (const uint8_t *)from->values + first, size, err));
    void *to = b->offsets.data + b->offsets.size;
    if (offset_width(b) == 8) {
        const uint64_t *ends = (const uint64_t *)from->offsets + start + 1;
        for (size_t i = 0; i < count; i++) ((uint64_t *)to)[i] = ends[i] + shift;
    } else {
        const uint32_t *ends = (const uint32_t *)from->offsets + start + 1;
        for (size_t i = 0; i < count; i++) ((uint32_t *)to)[i] = ends[i] + (uint32_t)shift;
    }
    b->offsets.size += count * offset_width(b);
    return UPW_OK;
}

static upw_status append_range_contents(builder *b, const array *from, size_t start, size_t count,
                                        upw_error *err) {
    switch (b->layout) {
    case LAYOUT_NULL: break;
    case LAYOUT_BITS:
        TRY(cover_bits(&b->values, b->length + count, err));
        bits_copy(b->values.data, b->length, from->values, start, count);
        break;
    case LAYOUT_FIXED:
        return bytes_append(&b->values, (const uint8_t *)from->values + start * b->width,
                            count * b->width, err);
    case LAYOUT_VARIABLE:
    case LAYOUT_LIST: return append_offset_range(b, from, start, count, err);
    case LAYOUT_FIXED_LIST:
        return builder_append_range(&b->children[0], from->children[0], start * b->width,
                                    count * b->width, err);
    case LAYOUT_STRUCT:
        for (size_t i = 0; i < from->child_count; i++)
            TRY(builder_append_range(&b->children[i], from->children[i], start, count, err));
        break;
    }
    return UPW_OK;
}

upw_status builder_append_range(builder *b, const array *from, size_t start, size_t count,
                                upw_error *err) {
    if (count == 0) return UPW_OK;
    if (from->type == TYPE_NULL) return builder_append_nulls(b, count, err);
    TRY(append_range_contents(b, from, start, count, err));
    size_t nulls = from->null_count ? count - bits_count(from->validity, start, count) : 0;
    if (nulls == 0) return count_valid(b, count, err);
    TRY(cover_validity(b, count, err));
    bits_copy(b->validity.data, b->length, from->validity, start, count);
    b->null_count += nulls;
    b->length += count;
    return UPW_OK;
}

static inline void gather(uint8_t *to, const uint8_t *from, const uint32_t *rows, size_t count,
                          size_t width) {
    for (size_t i = 0; i < count; i++) memcpy(to + i * width, from + rows[i] * width, width);
}

static upw_status gather_fixed(bytes *values, const void *from, const uint32_t *rows, size_t count,
                               size_t width, upw_error *err) {
    size_t size;
    TRY(multiply(count, width, &size, err));
    TRY(bytes_reserve(values, size, err));
    uint8_t *to = values->data + values->size;
    switch (width) { /* A constant width turns the copy into one move. */
    case 1: gather(to, from, rows, count, 1); break;
    case 2: gather(to, from, rows, count, 2); break;
    case 4: gather(to, from, rows, count, 4); break;
    case 8: gather(to, from, rows, count, 8); break;
    case 16: gather(to, from, rows, count, 16); break;
    default: gather(to, from, rows, count, width);
    }
    values->size += size;
    return UPW_OK;
}

static upw_status gather_variable(builder *b, const array *from, const uint32_t *rows, size_t count,
                                  upw_error *err) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) size += array_value(from, rows[i]).size;
    TRY(check_growth(b, size, err));
    TRY(reserve_offsets(b, count, err));
    TRY(bytes_reserve(&b->values, size, err));
    for (size_t i = 0; i < count; i++) {
        slice value = array_value(from, rows[i]);
        memcpy(b->values.data + b->values.size, value.data, value.size);
        b->values.size += value.size;
        push_offset(b, b->values.size);
    }
    return UPW_OK;
}

static upw_status gather_contents(builder *b, const array *from, const uint32_t *rows, size_t count,
                                  upw_error *err) {
    switch (b->layout) {
    case LAYOUT_BITS:
        TRY(cover_bits(&b->values, b->length + count, err));
        bits_fill(b->values.data, b->length, count, false);
        for (size_t i = 0; i < count; i++)
            if (bit_get(from->values, rows[i])) bit_set(b->values.data, b->length + i);
        return UPW_OK;
    case LAYOUT_FIXED: return gather_fixed(&b->values, from->values, rows, count, b->width, err);
    case LAYOUT_VARIABLE: return gather_variable(b, from, rows, count, err);
    case LAYOUT_STRUCT:
        for (size_t i = 0; i < from->child_count; i++)
            TRY(builder_append_rows(&b->children[i], from->children[i], rows, count, err));
        return UPW_OK;
    default:
        TRY(builder_reserve(b, count, err));
        for (size_t i = 0; i < count; i++) TRY(append_range_contents(b, from, rows[i], 1, err));
        return UPW_OK;
    }
}

upw_status builder_append_rows(builder *b, const array *from, const uint32_t *rows, size_t count,
                               upw_error *err) {
    if (count == 0) return UPW_OK;
    if (count == 1) return builder_append_range(b, from, rows[0], 1, err);
    if (from->type == TYPE_NULL) return builder_append_nulls(b, count, err);
    TRY(gather_contents(b, from, rows, count, err));
    size_t nulls = 0;
    if (from->null_count)
        for (size_t i = 0; i < count; i++) nulls += !bit_get(from->validity, rows[i]);
    if (nulls == 0) return count_valid(b, count, err);
    TRY(cover_validity(b, count, err));
    bits_fill(b->validity.data, b->length, count, true);
    for (size_t i = 0; i < count; i++)
        if (!bit_get(from->validity, rows[i])) bit_clear(b->validity.data, b->length + i);
    b->null_count += nulls;
    b->length += count;
    return UPW_OK;
}

/* Drops the offsets after row `length`, and returns the last that is left. */
static size_t truncate_offsets(builder *b, size_t length) {
    if (b->offsets.size == 0) return 0;
    const uint8_t *last = b->offsets.data + length * offset_width(b);
    b->offsets.size = (length + 1) * offset_width(b);
    return offset_width(b) == 8 ? load_u64(last) : load_u32(last);
}

void builder_truncate(builder *b, size_t length) {
    ASSERT(length <= b->length);
    size_t dropped = b->length - length, inner = length;
    if (b->layout == LAYOUT_NULL) {
        b->null_count = length;
    } else if (b->null_count) {
        b->null_count -= dropped - bits_count(b->validity.data, length, dropped);
        b->validity.size = b->null_count ? bit_bytes(length) : 0;
    }
    b->length = length;
    switch (b->layout) {
    case LAYOUT_BITS: b->values.size = bit_bytes(length); break;
    case LAYOUT_FIXED: b->values.size = length * b->width; break;
    case LAYOUT_VARIABLE: b->values.size = truncate_offsets(b, length); break;
    case LAYOUT_LIST: inner = truncate_offsets(b, length); break;
    case LAYOUT_FIXED_LIST: inner = length * b->width; break;
    default: break;
    }
    for (size_t i = 0; i < b->field->child_count; i++) builder_truncate(&b->children[i], inner);
}

/* On failure `*out` is left for the caller to release. */
static upw_status allocate_arrays(const builder *b, array **out, upw_error *err) {
    TRY(array_new(b->field, b->length, out, err));
    for (size_t i = 0; i < b->field->child_count; i++)
        TRY(allocate_arrays(&b->children[i], &(*out)->children[i], err));
    return UPW_OK;
}

static inline const void *hand_over(bytes *from, buffer **owner) {
    if (from->size == 0) return array_no_bytes;
    *owner = bytes_finish(from);
    return (*owner)->data;
}

static void move_buffers(builder *b, array *a) {
    a->null_count = b->null_count;
    if (b->null_count && b->layout != LAYOUT_NULL)
        a->validity = hand_over(&b->validity, &a->owners[OWNER_VALIDITY]);
    if (b->layout == LAYOUT_VARIABLE || b->layout == LAYOUT_LIST)
        a->offsets = hand_over(&b->offsets, &a->owners[OWNER_OFFSETS]);
    if (b->layout >= LAYOUT_BITS && b->layout <= LAYOUT_VARIABLE)
        a->values = hand_over(&b->values, &a->owners[OWNER_VALUES]);
    b->length = b->null_count = 0;
    for (size_t i = 0; i < a->child_count; i++) move_buffers(&b->children[i], a->children[i]);
}

upw_status builder_finish(builder *b, array **out, upw_error *err) {
    array *a = NULL;
    upw_status rc = allocate_arrays(b, &a, err);
    if (rc != UPW_OK) {
        array_unref(a);
        return rc;
    }
    move_buffers(b, a);
    *out = a;
    return UPW_OK;
}

upw_status builder_conclude(builder *b, upw_status rc, array **out, upw_error *err) {
    if (rc == UPW_OK) rc = builder_finish(b, out, err);
    builder_free(b);
    return rc;
}
