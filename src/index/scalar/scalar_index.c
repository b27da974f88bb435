/* Layout, little-endian and without alignment:
 *
 *   header       u32 type, width, entries, distinct; u64 bytes of values
 *   sorted_rows  u32[entries]       the null rows, then the others by value and then by row
 *   starts       u32[distinct + 1]  where each value's rows start in sorted_rows, then `entries`
 *   offsets      u64[distinct + 1]  into values; only if width is 0
 *   values       the distinct values, rising: bytes, or the low `width` bytes of an ordinal
 *
 * Opening checks the sizes of the parts. A search checks each number that it reads from them, so
 * that damage costs nothing to rule out and cannot lead it astray in memory. */
#include "index/scalar/scalar_index.h"

#include "base/interrupt.h"
#include "index/scalar/sorted_column.h"
#include "index/scalar/values.h"

enum { WORK_OF_VALUE = 64 };

bool scalar_index_supports(const field *f) {
    return type_has_keys(f->type);
}

static uint32_t value_width(const field *f) {
    if (keys_are_bytes(f->type)) return 0;
    return f->type == TYPE_BOOL ? 1 : field_width(f);
}

static uint64_t stored_size(const scalar_index *x) {
    return SCALAR_HEADER_BYTES + 4 * (uint64_t)x->entries + value_table_size(x, &x->values);
}

/* Points the parts into bytes of stored_size. */
static void locate_parts(scalar_index *x, const uint8_t *stored) {
    x->sorted_rows = stored + SCALAR_HEADER_BYTES;
    value_table_place(x, &x->values, x->sorted_rows + 4 * (size_t)x->entries);
}

static void write_header(const scalar_index *x, uint8_t *to) {
    const uint32_t numbers[] = {x->type, x->width, x->entries, x->values.count};
    memcpy(to, numbers, sizeof numbers);
    store_u64(to + sizeof numbers, x->values.bytes.size);
}

/* The first `skipped` of the sorted entries are not stored. */
static upw_status write_values(const scalar_index *x, const sorted_column *sorted, size_t skipped,
                               upw_error *err) {
    uint8_t *starts = (uint8_t *)x->values.starts, *offsets = (uint8_t *)x->values.offsets;
    size_t value = 0, used = 0, work = 0;
    for (size_t i = sorted->nulls; i < skipped + x->entries; i++) {
        if (!bit_get(sorted->starts_value, i)) continue;
        datum key = sorted_column_key(sorted, i);
        slice stored = x->width ? slice_of(&key.exact, x->width) : key.text;
        if (!x->width) store_u64(offsets + 8 * value, used);
        store_u32(starts + 4 * value++, (uint32_t)(i - skipped));
        memcpy((uint8_t *)x->values.bytes.data + used, stored.data, stored.size);
        used += stored.size;
        TRY(interrupt_pace(&work, stored.size + WORK_OF_VALUE, err));
    }
    if (!x->width) store_u64(offsets + 8 * value, used);
    store_u32(starts + 4 * value, x->entries);
    return UPW_OK;
}

static upw_status write_index(const column *c, const sorted_column *sorted, size_t skipped,
                              const uint32_t *owners, buffer **out, upw_error *err) {
    scalar_index x = {c->field->type, value_width(c->field), (uint32_t)(c->rows - skipped),
                      .values.count = (uint32_t)bits_count(sorted->starts_value, 0, c->rows)};
    x.values.bytes.size = (size_t)x.values.count * x.width;
    for (size_t i = sorted->nulls; !x.width && i < c->rows; i++)
        if (bit_get(sorted->starts_value, i))
            x.values.bytes.size += sorted_column_key(sorted, i).text.size;
    buffer *stored;
    TRY(buffer_new(stored_size(&x), &stored, err));
    locate_parts(&x, stored->data);
    write_header(&x, stored->data);
    for (size_t i = 0; i < x.entries; i++) {
        uint32_t place = sorted->entries[skipped + i].row;
        store_u32((uint8_t *)x.sorted_rows + 4 * i, owners ? owners[place] : place);
    }
    upw_status rc = write_values(&x, sorted, skipped, err);
    if (rc == UPW_OK)
        *out = stored;
    else
        buffer_unref(stored);
    return rc;
}

upw_status scalar_index_build(column *values, entry_rule rule, const uint32_t *owners,
                              const build_control *control, buffer **out, upw_error *err) {
    if (!scalar_index_supports(values->field))
        return FAIL(err, UPW_UNSUPPORTED, "a scalar index cannot hold values of %s",
                    field_type_name(values->field).text);
    if (values->rows > UINT32_MAX)
        return FAIL(err, UPW_LIMIT, "a scalar index holds at most %u rows", UINT32_MAX);
    sorted_column sorted = {0};
    upw_status rc = sorted_column_build(values, control, &sorted, err);
    bool skips_nulls = rule == NULLS_MAY_LACK_ENTRIES && sorted.nulls > values->rows / 2;
    if (rc == UPW_OK)
        rc = write_index(values, &sorted, skips_nulls ? sorted.nulls : 0, owners, out, err);
    sorted_column_free(&sorted);
    return rc;
}

static bool keeps_rule(entry_rule rule, uint32_t entries, size_t rows) {
    return rule == ONE_ENTRY_EACH ? entries == rows
                                  : rule == ANY_NUMBER_OF_ENTRIES || entries <= rows;
}

upw_status scalar_index_place(const uint8_t *header, slice stored, const field *f, size_t rows,
                              entry_rule rule, scalar_index *out, upw_error *err) {
    if (stored.size < SCALAR_HEADER_BYTES) return FAIL_SCALAR_DAMAGED(err, "sizes");
    if (!scalar_index_supports(f) || load_u32(header) != f->type ||
        load_u32(header + 4) != value_width(f) || !keeps_rule(rule, load_u32(header + 8), rows))
        return FAIL(err, UPW_CORRUPT, "the scalar index is not one of %zu rows of %s", rows,
                    field_type_name(f).text);
    scalar_index x = {.type = f->type,
                      .width = value_width(f),
                      .entries = load_u32(header + 8),
                      .values.count = load_u32(header + 12),
                      .rows = (uint32_t)rows,
                      .rule = rule,
                      .values.bytes.size = load_u64(header + 16)};
    if (x.values.bytes.size > stored.size || stored_size(&x) != stored.size ||
        (x.width && x.values.bytes.size != (uint64_t)x.width * x.values.count))
        return FAIL_SCALAR_DAMAGED(err, "sizes");
    locate_parts(&x, stored.data);
    *out = x;
    return UPW_OK;
}

upw_status scalar_index_open(slice stored, const field *f, size_t rows, entry_rule rule,
                             scalar_index *out, upw_error *err) {
    return scalar_index_place(stored.data, stored, f, rows, rule, out, err);
}

/* ---- The slow check ---- */

enum { UNLISTED, LISTED_NULL, FIRST_VALUE };

/* Notes in `listed` where each row is: under LISTED_NULL, or FIRST_VALUE + its value's place. */
static upw_status check_lists(const scalar_index *x, uint64_t *listed, upw_error *err) {
    datum key, before = {0};
    uint32_t start = 0;
    for (size_t value = 0; value <= x->values.count; value++) {
        /* The rows up to a value's start are those of the value before, or the nulls. */
        uint32_t end = value_start(&x->values, value);
        if (end > x->rows || (value && end <= start)) return FAIL_SCALAR_DAMAGED(err, "positions");
        for (size_t i = start; i < end; i++) {
            uint32_t row = load_u32(x->sorted_rows + 4 * i);
            if (row >= x->rows || listed[row] != UNLISTED ||
                (i > start && row < load_u32(x->sorted_rows + 4 * (i - 1))))
                return FAIL_SCALAR_DAMAGED(err, "row numbers");
            listed[row] = LISTED_NULL + value;
        }
        start = end;
        if (value == x->values.count) break;
        if (!value_key(x, &x->values, value, &key)) return FAIL_SCALAR_DAMAGED(err, "offsets");
        if (value && sort_key_compare(!x->width, &before, &key) >= 0)
            return FAIL_SCALAR_DAMAGED(err, "order of values");
        before = key;
    }
    return start == x->rows ? UPW_OK : FAIL_SCALAR_DAMAGED(err, "positions");
}

static bool is_listed_rightly(const scalar_index *x, uint64_t listed, const array *page, size_t i) {
    if (array_is_null(page, i)) return listed == LISTED_NULL;
    datum key, stored;
    sort_keys_load(page, i, 1, &key);
    return listed >= FIRST_VALUE && value_key(x, &x->values, listed - FIRST_VALUE, &stored) &&
           sort_key_compare(!x->width, &key, &stored) == 0;
}

upw_status scalar_index_check(const scalar_index *index, column *values, upw_error *err) {
    if (values && (values->rows != index->rows || values->field->type != index->type))
        return FAIL(err, UPW_CORRUPT, "the scalar index is not that of its column");
    ASSERT(index->rule == ONE_ENTRY_EACH);
    upw_status rc;
    uint64_t *listed;
    TRY(NEW(listed, index->rows, err));
    CHECK(check_lists(index, listed, err));
    for (size_t row = 0; values && row < index->rows && rc == UPW_OK;) {
        array *page;
        CHECK(column_read(values, row, MIN(index->rows - row, 1024), &page, err));
        for (size_t i = 0; i < page->length && rc == UPW_OK; i++, row++)
            if (!is_listed_rightly(index, listed[row], page, i))
                rc =
                    FAIL(err, UPW_CORRUPT, "the scalar index has the wrong value for row %zu", row);
        array_unref(page);
    }
done:
    mem_free(listed);
    return rc;
}
