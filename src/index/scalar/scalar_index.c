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
#include "expr/ranges.h"
#include "index/scalar/sorted_column.h"

enum { HEADER_BYTES = 24, WORK_OF_VALUE = 64, WORK_OF_SEARCH = 1024 };

bool scalar_index_supports(const field *f) {
    return type_has_keys(f->type);
}

static uint32_t value_width(const field *f) {
    if (keys_are_bytes(f->type)) return 0;
    return f->type == TYPE_BOOL ? 1 : field_width(f);
}

static uint64_t stored_size(const scalar_index *x) {
    uint64_t bounds = (uint64_t)x->distinct + 1;
    return HEADER_BYTES + 4 * (x->entries + bounds) + (x->width ? 0 : 8 * bounds) + x->values.size;
}

/* Points the parts into bytes of stored_size. */
static void locate_parts(scalar_index *x, const uint8_t *stored) {
    size_t bounds = (size_t)x->distinct + 1;
    x->sorted_rows = stored + HEADER_BYTES;
    x->starts = x->sorted_rows + 4 * (size_t)x->entries;
    x->offsets = x->starts + 4 * bounds;
    x->values.data = x->offsets + (x->width ? 0 : 8 * bounds);
}

static void write_header(const scalar_index *x, uint8_t *to) {
    const uint32_t numbers[] = {x->type, x->width, x->entries, x->distinct};
    memcpy(to, numbers, sizeof numbers);
    store_u64(to + sizeof numbers, x->values.size);
}

/* The first `skipped` of the sorted entries are not stored. */
static upw_status write_values(const scalar_index *x, const sorted_column *sorted, size_t skipped,
                               upw_error *err) {
    uint8_t *starts = (uint8_t *)x->starts, *offsets = (uint8_t *)x->offsets;
    size_t value = 0, used = 0, work = 0;
    for (size_t i = sorted->nulls; i < skipped + x->entries; i++) {
        if (!bit_get(sorted->starts_value, i)) continue;
        datum key = sorted_column_key(sorted, i);
        slice stored = x->width ? slice_of(&key.exact, x->width) : key.text;
        if (!x->width) store_u64(offsets + 8 * value, used);
        store_u32(starts + 4 * value++, (uint32_t)(i - skipped));
        memcpy((uint8_t *)x->values.data + used, stored.data, stored.size);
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
                      (uint32_t)bits_count(sorted->starts_value, 0, c->rows)};
    x.values.size = (size_t)x.distinct * x.width;
    for (size_t i = sorted->nulls; !x.width && i < c->rows; i++)
        if (bit_get(sorted->starts_value, i))
            x.values.size += sorted_column_key(sorted, i).text.size;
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

static upw_status fail_damaged(upw_error *err, const char *part) {
    return FAIL(err, UPW_CORRUPT, "the scalar index has damaged %s", part);
}

static bool keeps_rule(entry_rule rule, uint32_t entries, size_t rows) {
    return rule == ONE_ENTRY_EACH ? entries == rows
                                  : rule == ANY_NUMBER_OF_ENTRIES || entries <= rows;
}

upw_status scalar_index_open(slice stored, const field *f, size_t rows, entry_rule rule,
                             scalar_index *out, upw_error *err) {
    if (stored.size < HEADER_BYTES) return fail_damaged(err, "sizes");
    const uint8_t *header = stored.data;
    if (!scalar_index_supports(f) || load_u32(header) != f->type ||
        load_u32(header + 4) != value_width(f) || !keeps_rule(rule, load_u32(header + 8), rows))
        return FAIL(err, UPW_CORRUPT, "the scalar index is not one of %zu rows of %s", rows,
                    field_type_name(f).text);
    scalar_index x = {.type = f->type,
                      .width = value_width(f),
                      .entries = load_u32(header + 8),
                      .distinct = load_u32(header + 12),
                      .rows = (uint32_t)rows,
                      .rule = rule,
                      .values.size = load_u64(header + 16)};
    if (x.values.size > stored.size || stored_size(&x) != stored.size ||
        (x.width && x.values.size != (uint64_t)x.width * x.distinct))
        return fail_damaged(err, "sizes");
    locate_parts(&x, stored.data);
    *out = x;
    return UPW_OK;
}

/* The widths are spelt out, since a copy of a varying size is a call. */
static int128 load_ordinal(const scalar_index *x, size_t value) {
    const uint8_t *stored = x->values.data + value * x->width;
    bool is_signed = !type_is_unsigned(x->type);
    int128 wide;
    switch (x->width) {
    case 1: return is_signed ? (int128)(int8_t)*stored : *stored;
    case 2: return is_signed ? (int128)(int16_t)load_u16(stored) : load_u16(stored);
    case 4: return is_signed ? (int128)(int32_t)load_u32(stored) : load_u32(stored);
    case 8: return is_signed ? (int128)(int64_t)load_u64(stored) : load_u64(stored);
    default: memcpy(&wide, stored, sizeof wide); return wide;
    }
}

static bool load_key(const scalar_index *x, size_t value, datum *key) {
    if (!x->width) {
        uint64_t start = load_u64(x->offsets + 8 * value),
                 end = load_u64(x->offsets + 8 * value + 8);
        if (start > end || end > x->values.size) return false;
        key->text = slice_of(x->values.data + start, end - start);
        return true;
    }
    key->exact = load_ordinal(x, value);
    return true;
}

/* Moves `*value` on to the first value after the cut, which is `high` at the latest. */
static upw_status seek(const scalar_index *x, const cut *place, size_t high, size_t *value,
                       upw_error *err) {
    if (place->side == CUT_LAST) *value = high;
    while (*value < high && place->side != CUT_FIRST) {
        size_t middle = *value + (high - *value) / 2;
        datum key;
        if (!load_key(x, middle, &key)) return fail_damaged(err, "offsets");
        if (cut_precedes(!x->width, place, &key))
            high = middle;
        else
            *value = middle + 1;
    }
    return UPW_OK;
}

upw_status scalar_index_find(const scalar_index *x, const column_ranges *ranges, entry_run *runs,
                             upw_error *err) {
    runs[0] = (entry_run){0, ranges->nulls ? load_u32(x->starts) : 0};
    for (size_t i = 0, value = 0, work = 0; i < ranges->count; i++) {
        const key_range *range = &ranges->at[i];
        TRY(seek(x, &range->low, x->distinct, &value, err));
        runs[i + 1].start = load_u32(x->starts + 4 * value);
        size_t most = range_is_point(!x->width, range) ? MIN(value + 1, x->distinct) : x->distinct;
        TRY(seek(x, &range->high, most, &value, err));
        runs[i + 1].end = load_u32(x->starts + 4 * value);
        TRY(interrupt_pace(&work, WORK_OF_SEARCH, err));
    }
    for (size_t i = 0; i <= ranges->count; i++)
        if (runs[i].start > runs[i].end || runs[i].end > x->entries ||
            (i && runs[i].start < runs[i - 1].end))
            return fail_damaged(err, "positions");
    return UPW_OK;
}

/* ---- The slow check ---- */

enum { UNLISTED, LISTED_NULL, FIRST_VALUE };

/* Notes in `listed` where each row is: under LISTED_NULL, or FIRST_VALUE + its value's place. */
static upw_status check_lists(const scalar_index *x, uint64_t *listed, upw_error *err) {
    datum key, before = {0};
    uint32_t start = 0;
    for (size_t value = 0; value <= x->distinct; value++) {
        /* The rows up to a value's start are those of the value before, or the nulls. */
        uint32_t end = load_u32(x->starts + 4 * value);
        if (end > x->rows || (value && end <= start)) return fail_damaged(err, "positions");
        for (size_t i = start; i < end; i++) {
            uint32_t row = load_u32(x->sorted_rows + 4 * i);
            if (row >= x->rows || listed[row] != UNLISTED ||
                (i > start && row < load_u32(x->sorted_rows + 4 * (i - 1))))
                return fail_damaged(err, "row numbers");
            listed[row] = LISTED_NULL + value;
        }
        start = end;
        if (value == x->distinct) break;
        if (!load_key(x, value, &key)) return fail_damaged(err, "offsets");
        if (value && sort_key_compare(!x->width, &before, &key) >= 0)
            return fail_damaged(err, "order of values");
        before = key;
    }
    return start == x->rows ? UPW_OK : fail_damaged(err, "positions");
}

static bool is_listed_rightly(const scalar_index *x, uint64_t listed, const array *page, size_t i) {
    if (array_is_null(page, i)) return listed == LISTED_NULL;
    datum key, stored;
    sort_keys_load(page, i, 1, &key);
    return listed >= FIRST_VALUE && load_key(x, listed - FIRST_VALUE, &stored) &&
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
