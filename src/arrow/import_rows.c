/* Checks an ArrowArray and makes an array of it. Only the rows that its parent uses are looked at,
 * so a slice of a large array costs what the slice holds. */
#include "arrow/import.h"
#include "arrow/utf8.h"
#include "arrow/value.h"

enum { VIEW_BYTES = 16, VIEW_INLINE_BYTES = 12, PICK_ROWS = 256 };

#define MAX_ITEMS (INT64_C(1) << 48)

/* Some rows of an ArrowArray. */
typedef struct source_rows {
    import_source *source;
    const field *f;
    const import_encoding *e;
    const struct ArrowArray *from;
    size_t start, length; /* check_shape adds the ArrowArray's own offset to `start`. */
    size_t depth;
    upw_error *err;
} source_rows;

static const import_encoding plain = {0};

static upw_status import_node(source_rows n, array **out);

upw_status import_charge(import_source *source, size_t count, size_t size, upw_error *err) {
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > source->allowance)
        return FAIL(err, UPW_LIMIT, "the batch is too large once decoded; use smaller batches");
    source->allowance -= total;
    return UPW_OK;
}

static const import_extent *extent_of(const source_rows *n) {
    return n->source->owner ? NULL : n->from->private_data;
}

static upw_status check_lengths(const struct ArrowArray *from, upw_error *err) {
    if (!from) return FAIL(err, UPW_INVALID, "an array is missing");
    if (from->length < 0 || from->length > MAX_ITEMS || from->offset < 0 ||
        from->offset > MAX_ITEMS)
        return FAIL(err, UPW_INVALID, "the length %lld or the offset %lld is out of range",
                    (long long)from->length, (long long)from->offset);
    return UPW_OK;
}

size_t import_buffer_count(const field *f, const import_encoding *e) {
    static const uint8_t counts[] = {
        [LAYOUT_BITS] = 2, [LAYOUT_FIXED] = 2,      [LAYOUT_VARIABLE] = 3,
        [LAYOUT_LIST] = 2, [LAYOUT_FIXED_LIST] = 1, [LAYOUT_STRUCT] = 1};
    switch (e->kind) {
    case IMPORT_PLAIN: return counts[layout_of(f->type)];
    case IMPORT_RUN_ENDS: return 0;
    case IMPORT_LIST_VIEWS: return 3;
    default: return 2;
    }
}

size_t import_child_count(const field *f, const import_encoding *e) {
    return e->kind == IMPORT_RUN_ENDS ? 2 : e->kind == IMPORT_DICTIONARY ? 0 : f->child_count;
}

static upw_status check_shape(source_rows *n) {
    const struct ArrowArray *from = n->from;
    TRY(check_lengths(from, n->err));
    if (!range_fits(n->start, n->length, (uint64_t)from->length))
        return FAIL(n->err, UPW_INVALID, "the array has %lld values, but %zu are needed",
                    (long long)from->length, n->start + n->length);
    n->start += (size_t)from->offset;
    int64_t buffers = (int64_t)import_buffer_count(n->f, n->e);
    int64_t children = (int64_t)import_child_count(n->f, n->e);
    /* Views have any number of data buffers, and some producers give the null type a bitmap. */
    bool more_allowed = n->e->kind == IMPORT_VIEWS || buffers == 0;
    if (from->n_buffers < buffers || (from->n_buffers > buffers && !more_allowed) ||
        from->n_children != children || (buffers && !from->buffers) ||
        (children && !from->children))
        return FAIL(
            n->err, UPW_INVALID,
            "the array has %lld buffers and %lld children, but its type needs %lld and %lld",
            (long long)from->n_buffers, (long long)from->n_children, (long long)buffers,
            (long long)children);
    return UPW_OK;
}

/* `count` items of a buffer, from item `first`. The owner is borrowed. */
static upw_status locate(const source_rows *n, size_t index, size_t first, size_t count,
                         size_t width, const uint8_t **out, buffer **owner) {
    *out = (const uint8_t *)array_no_bytes;
    *owner = NULL;
    if (count == 0 || width == 0) return UPW_OK;
    const import_extent *extent = extent_of(n);
    const uint8_t *data = n->from->buffers[index];
    size_t end;
    if (!data || __builtin_mul_overflow(first + count, width, &end) ||
        end > (extent ? extent->sizes[index] : PTRDIFF_MAX))
        return FAIL(n->err, UPW_INVALID, "buffer %zu is missing or too short", index);
    *out = data + first * width;
    *owner = extent ? extent->owners[index] : n->source->owner;
    return UPW_OK;
}

/* The node's own items of a buffer, aligned, with a reference to their owner. */
static upw_status share(const source_rows *n, size_t index, size_t count, size_t width,
                        size_t alignment, const void **out, buffer **out_owner) {
    const uint8_t *data;
    buffer *owner;
    TRY(locate(n, index, n->start, count, width, &data, &owner));
    if (UNLIKELY((uintptr_t)data & (alignment - 1))) {
        TRY(import_charge(n->source, count, width, n->err));
        TRY(buffer_copy(slice_of(data, count * width), out_owner, n->err));
        *out = (*out_owner)->data;
    } else {
        *out_owner = buffer_ref(owner);
        *out = data;
    }
    return UPW_OK;
}

/* The bytes that hold the node's bits, of which the first is bit start % 8. */
static upw_status locate_bits(const source_rows *n, size_t index, const uint8_t **out,
                              buffer **owner) {
    size_t size = n->length ? bit_bytes(n->start % 8 + n->length) : 0;
    return locate(n, index, n->start / 8, size, 1, out, owner);
}

/* NULL if every row is valid. */
static upw_status locate_validity(const source_rows *n, const uint8_t **out, buffer **owner) {
    *out = NULL;
    *owner = NULL;
    if (n->from->null_count == 0 || (n->from->null_count < 0 && !n->from->buffers[0]))
        return UPW_OK;
    return locate_bits(n, 0, out, owner);
}

static bool is_valid(const source_rows *n, const uint8_t *validity, size_t row) {
    return !validity || bit_get(validity, n->start % 8 + row);
}

static upw_status import_offsets(const source_rows *n, array *a) {
    size_t width = type_is_large(a->type) ? 8 : 4;
    TRY(share(n, 1, a->length ? a->length + 1 : 0, width, width, &a->offsets,
              &a->owners[OWNER_OFFSETS]));
    int falls = 0;
    if (width == 8) {
        const int64_t *offsets = a->offsets;
        for (size_t i = 0; i < a->length; i++) falls |= offsets[i + 1] < offsets[i];
    } else {
        const int32_t *offsets = a->offsets;
        for (size_t i = 0; i < a->length; i++) falls |= offsets[i + 1] < offsets[i];
    }
    if (!falls && (int64_t)array_offset(a, 0) >= 0) return UPW_OK;
    size_t row = 0;
    while ((int64_t)array_offset(a, row) >= 0 &&
           (int64_t)array_offset(a, row + 1) >= (int64_t)array_offset(a, row))
        row++;
    return FAIL(n->err, UPW_INVALID, "row %zu: its offsets are negative or fall", row);
}

static upw_status import_child(const source_rows *n, size_t index, size_t start, size_t length,
                               array **out) {
    source_rows child = {n->source,
                         &n->f->children[index],
                         &n->e->children[index],
                         n->from->children[index],
                         start,
                         length,
                         n->depth + 1,
                         n->err};
    upw_status rc = import_node(child, out);
    return LIKELY(rc == UPW_OK) ? rc : import_name_field(rc, child.f->name, child.depth, n->err);
}

static upw_status import_list(const source_rows *n, array *a) {
    TRY(import_offsets(n, a));
    size_t first = array_offset(a, 0);
    TRY(import_child(n, 0, first, array_offset(a, a->length) - first, &a->children[0]));
    const array *items = a->children[0];
    if (a->type == TYPE_MAP && (items->null_count || items->children[0]->null_count))
        return FAIL(n->err, UPW_INVALID, "a map has a null key or entry");
    return array_shift_offsets(a, n->err);
}

static upw_status fill_plain(const source_rows *n, array *a) {
    type_layout layout = layout_of(a->type);
    /* No buffer bounds the length of these. */
    if (layout == LAYOUT_NULL || (layout == LAYOUT_STRUCT && !a->child_count) ||
        ((layout == LAYOUT_FIXED || layout == LAYOUT_FIXED_LIST) && !a->width))
        TRY(import_charge(n->source, a->length, 1, n->err));
    if (layout == LAYOUT_NULL) return UPW_OK;
    const uint8_t *data;
    buffer *owner;
    size_t end;
    TRY(locate_validity(n, &data, &owner));
    TRY(array_set_validity(a, data, n->start % 8, owner, n->err));
    switch (layout) {
    case LAYOUT_BITS:
        TRY(locate_bits(n, 1, &data, &owner));
        return array_set_bits(a, data, n->start % 8, owner, n->err);
    case LAYOUT_FIXED:
        return share(n, 1, a->length, a->width, a->type == TYPE_FIXED_BINARY ? 1 : MIN(a->width, 8),
                     &a->values, &a->owners[OWNER_VALUES]);
    case LAYOUT_VARIABLE:
        TRY(import_offsets(n, a));
        TRY(locate(n, 2, 0, array_offset(a, a->length), 1, &data, &owner));
        a->values = data;
        a->owners[OWNER_VALUES] = buffer_ref(owner);
        return UPW_OK;
    case LAYOUT_LIST: return import_list(n, a);
    case LAYOUT_FIXED_LIST:
        if (__builtin_mul_overflow(n->start + a->length, a->width, &end))
            return FAIL(n->err, UPW_INVALID, "the array is impossibly long");
        return import_child(n, 0, n->start * a->width, a->length * a->width, &a->children[0]);
    default:
        for (size_t i = 0; i < a->child_count; i++)
            TRY(import_child(n, i, n->start, a->length, &a->children[i]));
        return UPW_OK;
    }
}

static upw_status import_plain(const source_rows *n, const field *f, array **out) {
    array *a;
    TRY(array_new(f, n->length, &a, n->err));
    return array_conclude(a, fill_plain(n, a), out);
}

/* Whether every row is UTF-8, even those that are null. */
static bool all_utf8(const array *a) {
    const uint8_t *values = a->values;
    size_t first = array_offset(a, 0), end = array_offset(a, a->length);
    first += ascii_prefix(slice_of(values + first, end - first));
    if (first == end) return true;
    for (size_t i = 1; i < a->length; i++) {
        size_t start = array_offset(a, i);
        if (start < end && (values[start] & 0xc0) == 0x80) return false;
    }
    return utf8_is_valid(slice_of(values + first, end - first));
}

/* Names the row that is not UTF-8. If only nulls hide such bytes, it copies the rows without them,
 * because other readers check whole buffers. */
static upw_status copy_strings(const source_rows *n, const array *a, builder *to) {
    for (size_t i = 0; i < a->length; i++) {
        upw_value value = value_at(a, i);
        upw_status rc = value_append(to, &value, n->err);
        if (rc == UPW_OK) continue;
        error_prefix(n->err, "row %zu", i);
        return rc;
    }
    return UPW_OK;
}

static upw_status import_strings(const source_rows *n, array **out) {
    array *a;
    TRY(import_plain(n, n->f, &a));
    if (LIKELY(all_utf8(a))) return array_conclude(a, UPW_OK, out);
    builder b;
    upw_status rc = builder_init(&b, n->f, n->err);
    if (rc == UPW_OK) rc = copy_strings(n, a, &b);
    array_unref(a);
    return builder_conclude(&b, rc, out, n->err);
}

/* A view is its size, then up to 12 bytes, or else a prefix, a buffer's number and an offset. */
static upw_status locate_view(const source_rows *n, const uint8_t *view, slice *out) {
    *out = slice_of(view + 4, load_u32(view));
    if (out->size <= VIEW_INLINE_BYTES) return UPW_OK;
    size_t index = 2 + (size_t)load_u32(view + 8), offset = load_u32(view + 12);
    size_t buffers = (size_t)n->from->n_buffers;
    bool inside = index < buffers;
    if (!extent_of(n)) { /* The last buffer lists the sizes of the others. */
        const uint8_t *sizes = n->from->buffers[buffers - 1];
        inside = index < buffers - 1 && sizes &&
                 (int64_t)(offset + out->size) <= (int64_t)load_u64(sizes + 8 * (index - 2));
    }
    if (!inside) return FAIL(n->err, UPW_INVALID, "its view points outside the buffers");
    buffer *owner;
    return locate(n, index, offset, out->size, 1, &out->data, &owner);
}

static upw_status decode_views(const source_rows *n, builder *to) {
    const uint8_t *validity, *views;
    buffer *owner;
    TRY(locate_validity(n, &validity, &owner));
    TRY(locate(n, 1, n->start, n->length, VIEW_BYTES, &views, &owner));
    for (size_t i = 0; i < n->length; i++)
        if (is_valid(n, validity, i))
            TRY(import_charge(n->source, load_u32(views + i * VIEW_BYTES), 1, n->err));
    for (size_t i = 0; i < n->length; i++) {
        slice text = {0};
        upw_status rc =
            is_valid(n, validity, i) ? locate_view(n, views + i * VIEW_BYTES, &text) : UPW_OK;
        upw_value value = text.data ? value_of_text(text) : (upw_value){.kind = UPW_NULL};
        if (rc == UPW_OK) rc = value_append(to, &value, n->err);
        if (rc == UPW_OK) continue;
        error_prefix(n->err, "row %zu", i);
        return rc;
    }
    return UPW_OK;
}

static size_t load_count(const uint8_t *counts, size_t i, size_t width) {
    return width == 8 ? load_u64(counts + 8 * i) : (size_t)(int32_t)load_u32(counts + 4 * i);
}

static upw_status decode_list_views(const source_rows *n, builder *to, array **items) {
    const uint8_t *validity, *offsets, *sizes;
    buffer *owner;
    size_t width = type_is_large(n->f->type) ? 8 : 4;
    TRY(locate_validity(n, &validity, &owner));
    TRY(locate(n, 1, n->start, n->length, width, &offsets, &owner));
    TRY(locate(n, 2, n->start, n->length, width, &sizes, &owner));
    TRY(check_lengths(n->from->children[0], n->err));
    TRY(import_child(n, 0, 0, (size_t)n->from->children[0]->length, items));
    for (size_t i = 0; i < n->length; i++) {
        if (!is_valid(n, validity, i)) continue;
        size_t first = load_count(offsets, i, width), count = load_count(sizes, i, width);
        if (!range_fits(first, count, (*items)->length))
            return FAIL(n->err, UPW_INVALID, "row %zu: its view points outside the items", i);
        TRY(import_charge(n->source, array_weight(*items, first, count), 1, n->err));
    }
    for (size_t i = 0; i < n->length; i++) {
        if (!is_valid(n, validity, i)) {
            TRY(builder_append_nulls(to, 1, n->err));
            continue;
        }
        TRY(builder_append_range(&to->children[0], *items, load_count(offsets, i, width),
                                 load_count(sizes, i, width), n->err));
        TRY(builder_close_row(to, n->err));
    }
    return UPW_OK;
}

static upw_status widen_decimals(const source_rows *n, builder *to, array **integers) {
    TRY(import_plain(n, &(field){.type = n->e->integer}, integers));
    TRY(builder_reserve(to, n->length, n->err));
    for (size_t i = 0; i < n->length; i++) {
        decimal wide = decimal_load(array_value(*integers, i).data, (*integers)->width);
        TRY(array_is_null(*integers, i) ? builder_append_nulls(to, 1, n->err)
                                        : builder_append_dense(to, &wide, 1, n->err));
    }
    return UPW_OK;
}

/* All the rows of another ArrowArray that belongs to the same column. */
static upw_status import_whole(const source_rows *n, const field *f, const import_encoding *e,
                               const struct ArrowArray *from, array **out) {
    TRY(check_lengths(from, n->err));
    if (from->length > UINT32_MAX)
        return FAIL(n->err, UPW_LIMIT, "there are more than 2^32 runs or dictionary values");
    return import_node(
        (source_rows){n->source, f, e, from, 0, (size_t)from->length, n->depth, n->err}, out);
}

/* What a null takes, which for a fixed size is as much as a value. */
static size_t null_weight(const field *f) {
    size_t inner = 0, width = field_width(f), weight;
    if (f->type == TYPE_STRUCT || f->type == TYPE_FIXED_LIST)
        for (size_t i = 0; i < f->child_count; i++) inner += null_weight(&f->children[i]);
    if (f->type != TYPE_FIXED_LIST)
        weight = inner + width;
    else if (__builtin_mul_overflow(inner, width, &weight))
        weight = MAX_ITEMS;
    return MIN(weight, MAX_ITEMS) + 1;
}

static upw_status decode_dictionary(const source_rows *n, builder *to, array **indices,
                                    array **values) {
    TRY(import_plain(n, &(field){.type = n->e->integer}, indices));
    if (extent_of(n))
        *values = array_ref(extent_of(n)->dictionary);
    else
        TRY(import_whole(n, n->f, n->e->children, n->from->dictionary, values));
    TRY(import_charge(n->source, (*indices)->null_count, null_weight(n->f), n->err));
    for (size_t i = 0; i < n->length; i++) {
        upw_value index = value_at(*indices, i);
        if (index.kind == UPW_NULL) continue;
        if (index.as.uinteger >= MIN((*values)->length, UINT32_MAX))
            return FAIL(n->err, UPW_INVALID,
                        "row %zu: its index is outside the dictionary of %zu values", i,
                        (*values)->length);
        TRY(import_charge(n->source, array_weight(*values, index.as.uinteger, 1), 1, n->err));
    }
    TRY(builder_reserve(to, n->length, n->err));
    uint32_t rows[PICK_ROWS];
    for (size_t i = 0; i < n->length;) {
        size_t count = 0, nulls = 0;
        for (; i < n->length && count < PICK_ROWS && !array_is_null(*indices, i); i++)
            rows[count++] = (uint32_t)value_at(*indices, i).as.uinteger;
        for (; i < n->length && array_is_null(*indices, i); i++) nulls++;
        TRY(builder_append_rows(to, *values, rows, count, n->err));
        TRY(builder_append_nulls(to, nulls, n->err));
    }
    return UPW_OK;
}

/* How many of the node's rows lie in a run. The ends have been checked up to that one. */
static size_t rows_in_run(const source_rows *n, const array *ends, size_t run) {
    size_t first = run ? value_at(ends, run - 1).as.uinteger : 0,
           end = value_at(ends, run).as.uinteger;
    first = MAX(first, n->start);
    end = MIN(end, n->start + n->length);
    return end > first ? end - first : 0;
}

static upw_status decode_runs(const source_rows *n, builder *to, array **ends, array **values) {
    TRY(import_whole(n, &(field){.type = n->e->integer}, &plain, n->from->children[0], ends));
    TRY(import_whole(n, n->f, n->e->children, n->from->children[1], values));
    size_t runs = 0;
    for (int64_t covered = 0; n->length && (size_t)covered < n->start + n->length; runs++) {
        if (runs == MIN((*ends)->length, (*values)->length))
            return FAIL(n->err, UPW_INVALID, "the runs stop before the last row");
        upw_value end = value_at(*ends, runs);
        if (end.kind == UPW_NULL || end.as.integer <= covered)
            return FAIL(n->err, UPW_INVALID, "run %zu: its end is null or does not rise", runs);
        covered = end.as.integer;
        TRY(import_charge(n->source, rows_in_run(n, *ends, runs), array_weight(*values, runs, 1),
                          n->err));
    }
    TRY(builder_reserve(to, n->length, n->err));
    uint32_t rows[PICK_ROWS];
    for (size_t run = 0; run < runs; run++) {
        size_t left = rows_in_run(n, *ends, run);
        for (size_t i = 0; i < MIN(left, PICK_ROWS); i++) rows[i] = (uint32_t)run;
        for (; left; left -= MIN(left, PICK_ROWS))
            TRY(builder_append_rows(to, *values, rows, MIN(left, PICK_ROWS), n->err));
    }
    return UPW_OK;
}

static upw_status decode_encoding(const source_rows *n, array **out) {
    array *parts[2] = {0}; /* What the encoding is made of, for releasing in one place. */
    builder b;
    TRY(builder_init(&b, n->f, n->err));
    upw_status rc;
    switch (n->e->kind) {
    case IMPORT_VIEWS: rc = decode_views(n, &b); break;
    case IMPORT_LIST_VIEWS: rc = decode_list_views(n, &b, &parts[0]); break;
    case IMPORT_NARROW_DECIMAL: rc = widen_decimals(n, &b, &parts[0]); break;
    case IMPORT_DICTIONARY: rc = decode_dictionary(n, &b, &parts[0], &parts[1]); break;
    default: rc = decode_runs(n, &b, &parts[0], &parts[1]);
    }
    array_unref(parts[0]);
    array_unref(parts[1]);
    return builder_conclude(&b, rc, out, n->err);
}

static upw_status import_node(source_rows n, array **out) {
    TRY(check_shape(&n));
    if (n.e->kind != IMPORT_PLAIN) return decode_encoding(&n, out);
    return type_is_string(n.f->type) ? import_strings(&n, out) : import_plain(&n, n.f, out);
}

upw_status import_array(import_source *source, const field *f, const import_encoding *e,
                        const struct ArrowArray *from, array **out, upw_error *err) {
    TRY(check_lengths(from, err));
    source_rows n = {source, f, e, from, 0, (size_t)from->length, 1, err};
    return import_name_field(import_node(n, out), f->name, n.depth, err);
}

upw_status import_record_batch(import_source *source, const import_schema *type,
                               const struct ArrowArray *from, array **out, upw_error *err) {
    TRY(check_lengths(from, err));
    if (from->length > UPW_MAX_BATCH_ROWS)
        return FAIL(err, UPW_LIMIT, "the batch has more than %d rows", UPW_MAX_BATCH_ROWS);
    array *batch;
    TRY(import_node((source_rows){source, &type->schema->root, &type->root, from, 0,
                                  (size_t)from->length, 0, err},
                    &batch));
    if (batch->null_count == 0) return array_conclude(batch, UPW_OK, out);
    size_t row = 0;
    while (!array_is_null(batch, row)) row++;
    array_unref(batch);
    return FAIL(err, UPW_INVALID, "row %zu of the batch is itself null", row);
}
