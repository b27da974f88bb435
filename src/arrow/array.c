#include "arrow/array.h"

#include "arrow/builder.h"
#include "arrow/zeros.h"
#include "base/pages.h"

const int64_t array_no_bytes[1] = {0};

static upw_status allocate(type_id type, uint32_t width, size_t children, size_t length,
                           array **out, upw_error *err) {
    array *a = mem_alloc(1, array_struct_bytes(children));
    if (!a) return FAIL_MEMORY(err);
    array_init(a, type, width, children, length);
    *out = a;
    return UPW_OK;
}

upw_status array_new(const field *f, size_t length, array **out, upw_error *err) {
    return allocate(f->type, field_width(f), f->child_count, length, out, err);
}

upw_status array_new_struct(size_t columns, size_t length, array **out, upw_error *err) {
    return allocate(TYPE_STRUCT, 0, columns, length, out, err);
}

void array_unref(const array *a) {
    array *owned = (array *)a;
    if (!owned || !refs_drop(&owned->refs)) return;
    for (size_t i = 0; i < owned->child_count; i++) array_unref(owned->children[i]);
    buffer *values = owned->owners[OWNER_VALUES];
    buffer_unref(owned->owners[OWNER_VALIDITY]);
    buffer_unref(owned->owners[OWNER_OFFSETS]);
    if (!owned->in_arena) mem_free(owned);
    buffer_unref(values);
}

/* Gives `count` bits from `start` as a bitmap that begins at bit 0, and its owner. */
static upw_status rebase_bits(const uint8_t *bits, size_t start, size_t count, buffer *owner,
                              const uint8_t **out, buffer **out_owner, upw_error *err) {
    if (start % 8 == 0 || count == 0) {
        *out = bits + start / 8;
        *out_owner = buffer_ref(owner);
        return UPW_OK;
    }
    TRY(buffer_new(bit_bytes(count), out_owner, err));
    uint8_t *copy = (*out_owner)->data;
    copy[bit_bytes(count) - 1] = 0;
    bits_copy(copy, 0, bits, start, count);
    *out = copy;
    return UPW_OK;
}

upw_status array_set_validity(array *a, const uint8_t *bits, size_t start, buffer *owner,
                              upw_error *err) {
    if (!bits) return UPW_OK;
    a->null_count = a->length - bits_count(bits, start, a->length);
    if (a->null_count == 0) return UPW_OK;
    return rebase_bits(bits, start, a->length, owner, &a->validity, &a->owners[OWNER_VALIDITY],
                       err);
}

upw_status array_set_bits(array *a, const uint8_t *bits, size_t start, buffer *owner,
                          upw_error *err) {
    const uint8_t *values;
    TRY(rebase_bits(bits, start, a->length, owner, &values, &a->owners[OWNER_VALUES], err));
    a->values = values;
    return UPW_OK;
}

/* A part takes ownership of the owners, except where it has a copy of its own. */
static void share_owners(const array *from, array *to) {
    for (size_t i = 0; i < COUNT_OF(to->owners); i++)
        if (!to->owners[i]) to->owners[i] = buffer_ref(from->owners[i]);
}

static upw_status slice_into(const array *a, size_t start, array *part, upw_error *err) {
    if (a->blank && part->length) {
        part->blank = true;
        part->null_count = part->length;
        part->validity = a->validity;
        start = 0; /* Its rows are all null, so any of them will do. */
    } else {
        TRY(array_set_validity(part, a->validity, start, a->owners[OWNER_VALIDITY], err));
    }
    switch (layout_of(a->type)) {
    case LAYOUT_NULL: break;
    case LAYOUT_BITS: return array_set_bits(part, a->values, start, a->owners[OWNER_VALUES], err);
    case LAYOUT_FIXED: part->values = (const uint8_t *)a->values + start * a->width; break;
    case LAYOUT_VARIABLE:
    case LAYOUT_LIST:
        part->offsets = (const uint8_t *)a->offsets + start * (type_is_large(a->type) ? 8 : 4);
        part->values = a->values;
        if (a->child_count) part->children[0] = array_ref(a->children[0]);
        break;
    case LAYOUT_FIXED_LIST:
        return array_slice(a->children[0], start * a->width, part->length * a->width,
                           &part->children[0], err);
    case LAYOUT_STRUCT:
        for (size_t i = 0; i < a->child_count; i++)
            TRY(array_slice(a->children[i], start, part->length, &part->children[i], err));
        break;
    }
    return UPW_OK;
}

upw_status array_slice(const array *a, size_t start, size_t length, array **out, upw_error *err) {
    ASSERT(range_fits(start, length, a->length));
    if (length == a->length) {
        *out = array_ref(a);
        return UPW_OK;
    }
    array *part;
    TRY(allocate(a->type, a->width, a->child_count, length, &part, err));
    upw_status rc = slice_into(a, start, part, err);
    share_owners(a, part);
    return array_conclude(part, rc, out);
}

upw_status array_shift_offsets(array *a, upw_error *err) {
    size_t first = array_offset(a, 0), count = a->length + 1;
    if (first == 0) return UPW_OK;
    buffer *copy;
    TRY(buffer_new(count * (type_is_large(a->type) ? 8 : 4), &copy, err));
    if (type_is_large(a->type))
        for (size_t i = 0; i < count; i++)
            store_u64(copy->data + 8 * i, ((const uint64_t *)a->offsets)[i] - first);
    else
        for (size_t i = 0; i < count; i++)
            store_u32(copy->data + 4 * i, ((const uint32_t *)a->offsets)[i] - (uint32_t)first);
    buffer_unref(a->owners[OWNER_OFFSETS]);
    a->owners[OWNER_OFFSETS] = copy;
    a->offsets = copy->data;
    return UPW_OK;
}

upw_status array_rebase(const array *a, array **out, upw_error *err) {
    size_t first = array_offset(a, 0), size = array_offset(a, a->length) - first;
    if (first == 0 && (a->child_count == 0 || a->children[0]->length == size)) {
        *out = array_ref(a);
        return UPW_OK;
    }
    array *same;
    TRY(allocate(a->type, a->width, a->child_count, a->length, &same, err));
    same->null_count = a->null_count;
    same->validity = a->validity;
    same->offsets = a->offsets;
    same->values = a->values ? (const uint8_t *)a->values + first : NULL;
    share_owners(a, same);
    upw_status rc = array_shift_offsets(same, err);
    if (rc == UPW_OK && a->child_count)
        rc = array_slice(a->children[0], first, size, &same->children[0], err);
    return array_conclude(same, rc, out);
}

/* The largest buffer of that many rows, at any depth. */
static uint64_t largest_null_buffer(const field *f, uint64_t length) {
    if (length > MAX_ZEROS) return UINT64_MAX;
    uint64_t width = field_width(f), items = 0;
    if (__builtin_mul_overflow(length, width, &items)) return UINT64_MAX;
    switch (layout_of(f->type)) {
    case LAYOUT_FIXED: return MAX(items, length);
    case LAYOUT_VARIABLE:
    case LAYOUT_LIST: return (length + 1) * sizeof(int64_t);
    case LAYOUT_FIXED_LIST: items = largest_null_buffer(f->children, items); break;
    case LAYOUT_STRUCT:
        for (size_t i = 0; i < f->child_count; i++) {
            uint64_t size = largest_null_buffer(&f->children[i], length);
            items = MAX(items, size);
        }
        break;
    default: break;
    }
    return MAX(items, length);
}

/* The items of a null vector are zeros rather than nulls, as a builder makes them. On failure
 * `*out` is left for the caller to release. */
static upw_status point_at_zeros(const field *f, size_t length, bool null, const void *zeros,
                                 array **out, upw_error *err) {
    TRY(array_new(f, length, out, err));
    array *a = *out;
    type_layout layout = layout_of(f->type);
    if ((a->blank = null && length)) {
        a->null_count = length;
        if (layout != LAYOUT_NULL) a->validity = zeros;
    }
    if (layout == LAYOUT_VARIABLE || layout == LAYOUT_LIST) a->offsets = zeros;
    if (layout >= LAYOUT_BITS && layout <= LAYOUT_VARIABLE) a->values = zeros;
    bool is_fixed_list = layout == LAYOUT_FIXED_LIST;
    size_t child_rows = is_fixed_list ? length * a->width : layout == LAYOUT_STRUCT ? length : 0;
    for (size_t i = 0; i < f->child_count; i++) {
        const field *child = &f->children[i];
        bool dense = is_fixed_list && layout_of(child->type) == LAYOUT_FIXED;
        TRY(point_at_zeros(child, child_rows, !dense, zeros, &a->children[i], err));
    }
    return UPW_OK;
}

upw_status array_nulls(const field *f, size_t length, array **out, upw_error *err) {
    uint64_t size = largest_null_buffer(f, length);
    if (size > MAX_ZEROS)
        return FAIL(err, UPW_LIMIT,
                    "column '%s': %zu nulls would stand for more than %d GiB; use smaller batches",
                    f->name ? f->name : "", length, (int)(MAX_ZEROS >> 30));
    const void *zeros;
    TRY(zeros_of(size, &zeros, err));
    array *a = NULL;
    upw_status rc = point_at_zeros(f, length, true, zeros, &a, err);
    return array_conclude(a, rc, out);
}

/* A wide table has many columns of few types, so those of one type share an array. */
upw_status array_fill_nulls(const field *f, array *a, size_t length, upw_error *err) {
    const array *of_type[TYPE_STRUCT + 1] = {0};
    for (size_t i = 0; i < a->child_count; i++) {
        if (a->children[i]) continue;
        const field *child = &f->children[i];
        const array *alike = of_type[child->type];
        if (alike && !child->child_count && alike->width == field_width(child))
            a->children[i] = array_ref(alike);
        else
            TRY(array_nulls(child, length, &a->children[i], err));
        of_type[child->type] = a->children[i];
    }
    return UPW_OK;
}

upw_status array_take(const field *f, const array *a, const uint32_t *rows, size_t count,
                      array **out, upw_error *err) {
    builder b;
    TRY(builder_init(&b, f, err));
    return builder_conclude(&b, builder_append_rows(&b, a, rows, count, err), out, err);
}

static void populate(const builder *b) {
    populate_pages(b->values.data, b->values.capacity);
    for (size_t i = 0; i < b->field->child_count; i++) populate(&b->children[i]);
}

upw_status array_concat(const field *f, array *const *parts, size_t count, array **out,
                        upw_error *err) {
    size_t rows = 0;
    for (size_t i = 0; i < count; i++) rows += parts[i]->length;
    builder b;
    TRY(builder_init(&b, f, err));
    upw_status rc = builder_reserve(&b, rows, err);
    if (rc == UPW_OK && layout_of(f->type) == LAYOUT_VARIABLE) {
        size_t size = 0;
        for (size_t i = 0; i < count; i++)
            size += array_offset(parts[i], parts[i]->length) - array_offset(parts[i], 0);
        /* Beyond this, appending reports that the offsets cannot hold it. */
        if (type_is_large(f->type) || size <= INT32_MAX) rc = bytes_reserve(&b.values, size, err);
    }
    if (rc == UPW_OK) populate(&b);
    for (size_t i = 0; i < count && rc == UPW_OK; i++)
        rc = builder_append_range(&b, parts[i], 0, parts[i]->length, err);
    return builder_conclude(&b, rc, out, err);
}

static size_t range_bytes(const array *a, size_t start, size_t count, size_t per_value) {
    size_t total = count * per_value + (a->validity ? bit_bytes(count) : 0);
    type_layout layout = layout_of(a->type);
    if (layout == LAYOUT_BITS) return total + bit_bytes(count);
    if (layout == LAYOUT_FIXED) return total + count * a->width;
    if (layout == LAYOUT_FIXED_LIST) {
        start *= a->width;
        count *= a->width;
    } else if (layout == LAYOUT_VARIABLE || layout == LAYOUT_LIST) {
        total += count * (type_is_large(a->type) ? 8 : 4);
        size_t end = array_offset(a, start + count);
        start = array_offset(a, start);
        count = end - start;
        if (layout == LAYOUT_VARIABLE) return total + count;
    }
    for (size_t i = 0; i < a->child_count; i++)
        total += range_bytes(a->children[i], start, count, per_value);
    return total;
}

size_t array_bytes(const array *a) {
    return range_bytes(a, 0, a->length, 0);
}

size_t array_range_bytes(const array *a, size_t start, size_t count) {
    return range_bytes(a, start, count, 0);
}

size_t array_weight(const array *a, size_t start, size_t count) {
    return range_bytes(a, start, count, 1);
}

static bool items_equal(const array *a, size_t i, const array *b, size_t j, size_t count) {
    if (a->type == TYPE_NULL) return true;
    if (layout_of(a->type) == LAYOUT_FIXED && !a->null_count && !b->null_count) {
        const uint8_t *x = a->values, *y = b->values;
        return memcmp(x + i * a->width, y + j * a->width, count * a->width) == 0;
    }
    for (size_t k = 0; k < count; k++)
        if (!array_rows_equal(a, i + k, b, j + k)) return false;
    return true;
}

bool array_rows_equal(const array *a, size_t i, const array *b, size_t j) {
    bool a_null = array_is_null(a, i), b_null = array_is_null(b, j);
    if (a_null || b_null) return a_null == b_null;
    switch (layout_of(a->type)) {
    case LAYOUT_BITS: return bit_get(a->values, i) == bit_get(b->values, j);
    case LAYOUT_FIXED:
    case LAYOUT_VARIABLE: return slice_equal(array_value(a, i), array_value(b, j));
    case LAYOUT_LIST:
    case LAYOUT_FIXED_LIST: {
        size_t x = array_item_start(a, i), y = array_item_start(b, j);
        size_t count = array_item_start(a, i + 1) - x;
        return count == array_item_start(b, j + 1) - y &&
               items_equal(a->children[0], x, b->children[0], y, count);
    }
    default:
        for (size_t c = 0; c < a->child_count; c++)
            if (!array_rows_equal(a->children[c], i, b->children[c], j)) return false;
        return true;
    }
}
