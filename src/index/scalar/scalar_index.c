/* Layout, little-endian and without alignment:
 *
 *   header       u32 type, width, rows, distinct; u64 bytes of values
 *   sorted_rows  u32[rows]          the null rows, then the others by value and then by row
 *   starts       u32[distinct + 1]  where each value's rows start in sorted_rows, then `rows`
 *   offsets      u64[distinct + 1]  into values; only if width is 0
 *   values       the distinct values, rising: bytes, or the low `width` bytes of an ordinal
 *
 * Opening checks the sizes of the parts. A search checks each number that it reads from them, so
 * that damage costs nothing to rule out and cannot lead it astray in memory. */
#include "index/scalar/scalar_index.h"

#include "base/interrupt.h"
#include "expr/ranges.h"
#include "index/scalar/sorted_column.h"

enum { HEADER_BYTES = 24 };

/* Costs in scanned bytes: setting a scattered bit, and one step of a binary search. A scan of
 * text costs about as much for each row as one of wide numbers. */
enum { COST_OF_HIT = 16, COST_OF_STEP = 64, COST_OF_TEXT_ROW = 32, SMALL_ENOUGH = 4096 };

bool scalar_index_supports(const field *f) {
    return type_has_keys(f->type);
}

static uint32_t value_width(const field *f) {
    if (keys_are_bytes(f->type)) return 0;
    return f->type == TYPE_BOOL ? 1 : field_width(f);
}

static uint64_t stored_size(const scalar_index *x) {
    uint64_t bounds = (uint64_t)x->distinct + 1;
    return HEADER_BYTES + 4 * (x->rows + bounds) + (x->width ? 0 : 8 * bounds) + x->values.size;
}

/* Points the parts into bytes of stored_size. */
static void locate_parts(scalar_index *x, const uint8_t *stored) {
    size_t bounds = (size_t)x->distinct + 1;
    x->sorted_rows = stored + HEADER_BYTES;
    x->starts = x->sorted_rows + 4 * (size_t)x->rows;
    x->offsets = x->starts + 4 * bounds;
    x->values.data = x->offsets + (x->width ? 0 : 8 * bounds);
}

static void write_header(const scalar_index *x, uint8_t *to) {
    const uint32_t numbers[] = {x->type, x->width, x->rows, x->distinct};
    memcpy(to, numbers, sizeof numbers);
    store_u64(to + sizeof numbers, x->values.size);
}

static upw_status write_values(const scalar_index *x, const sorted_column *sorted, upw_error *err) {
    uint8_t *starts = (uint8_t *)x->starts, *offsets = (uint8_t *)x->offsets;
    size_t value = 0, used = 0, work = 0;
    for (size_t i = sorted->nulls; i < x->rows; i++) {
        if (!bit_get(sorted->starts_value, i)) continue;
        datum key = sorted_column_key(sorted, i);
        slice stored = x->width ? slice_of(&key.exact, x->width) : key.text;
        if (!x->width) store_u64(offsets + 8 * value, used);
        store_u32(starts + 4 * value++, (uint32_t)i);
        memcpy((uint8_t *)x->values.data + used, stored.data, stored.size);
        used += stored.size;
        TRY(interrupt_pace(&work, stored.size + COST_OF_STEP, err));
    }
    if (!x->width) store_u64(offsets + 8 * value, used);
    store_u32(starts + 4 * value, x->rows);
    return UPW_OK;
}

static upw_status write_index(const column *c, const sorted_column *sorted, buffer **out,
                              upw_error *err) {
    scalar_index x = {c->field->type, value_width(c->field), (uint32_t)c->rows};
    for (size_t i = sorted->nulls; i < x.rows; i++) {
        if (!bit_get(sorted->starts_value, i)) continue;
        x.distinct++;
        x.values.size += x.width ? x.width : sorted_column_key(sorted, i).text.size;
    }
    buffer *stored;
    TRY(buffer_new(stored_size(&x), &stored, err));
    locate_parts(&x, stored->data);
    write_header(&x, stored->data);
    for (size_t i = 0; i < x.rows; i++)
        store_u32((uint8_t *)x.sorted_rows + 4 * i, sorted->entries[i].row);
    upw_status rc = write_values(&x, sorted, err);
    if (rc == UPW_OK)
        *out = stored;
    else
        buffer_unref(stored);
    return rc;
}

upw_status scalar_index_build(column *c, const build_control *control, buffer **out,
                              upw_error *err) {
    if (!scalar_index_supports(c->field))
        return FAIL(err, UPW_UNSUPPORTED, "a scalar index cannot hold values of %s",
                    field_type_name(c->field).text);
    if (c->rows > UINT32_MAX)
        return FAIL(err, UPW_LIMIT, "a scalar index holds at most %u rows", UINT32_MAX);
    sorted_column sorted = {0};
    upw_status rc = sorted_column_build(c, control, &sorted, err);
    if (rc == UPW_OK) rc = write_index(c, &sorted, out, err);
    sorted_column_free(&sorted);
    return rc;
}

static upw_status fail_damaged(upw_error *err, const char *part) {
    return FAIL(err, UPW_CORRUPT, "the scalar index has damaged %s", part);
}

upw_status scalar_index_open(slice stored, const field *f, size_t rows, scalar_index *out,
                             upw_error *err) {
    if (stored.size < HEADER_BYTES) return fail_damaged(err, "sizes");
    const uint8_t *header = stored.data;
    if (!scalar_index_supports(f) || load_u32(header) != f->type ||
        load_u32(header + 4) != value_width(f) || load_u32(header + 8) != rows)
        return FAIL(err, UPW_CORRUPT, "the scalar index is not one of %zu rows of %s", rows,
                    field_type_name(f).text);
    scalar_index x = {f->type, value_width(f), (uint32_t)rows, load_u32(header + 12),
                      .values.size = load_u64(header + 16)};
    if (x.values.size > stored.size || stored_size(&x) != stored.size ||
        (x.width && x.values.size != (uint64_t)x.width * x.distinct))
        return fail_damaged(err, "sizes");
    locate_parts(&x, stored.data);
    *out = x;
    return UPW_OK;
}

static bool load_key(const scalar_index *x, size_t value, datum *key) {
    if (!x->width) {
        uint64_t start = load_u64(x->offsets + 8 * value),
                 end = load_u64(x->offsets + 8 * value + 8);
        if (start > end || end > x->values.size) return false;
        key->text = slice_of(x->values.data + start, end - start);
        return true;
    }
    const uint8_t *stored = x->values.data + value * x->width;
    key->exact = !type_is_unsigned(x->type) && stored[x->width - 1] & 0x80 ? -1 : 0;
    memcpy(&key->exact, stored, x->width);
    return true;
}

/* Moves `*value` on to the first value after the cut. */
static upw_status seek(const scalar_index *x, const cut *place, size_t *value, upw_error *err) {
    for (size_t high = x->distinct; *value < high;) {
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

/* Part of sorted_rows. */
typedef struct run {
    uint32_t start, end;
} run;

/* The null rows if they pass, then a run for each range. They come out disjoint and rising. */
static upw_status find_runs(const scalar_index *x, const column_ranges *ranges, run *runs,
                            size_t *hits, upw_error *err) {
    runs[0] = (run){0, ranges->nulls ? load_u32(x->starts) : 0};
    for (size_t i = 0, value = 0; i < ranges->count; i++) {
        TRY(seek(x, &ranges->at[i].low, &value, err));
        runs[i + 1].start = load_u32(x->starts + 4 * value);
        TRY(seek(x, &ranges->at[i].high, &value, err));
        runs[i + 1].end = load_u32(x->starts + 4 * value);
    }
    *hits = 0;
    for (size_t i = 0; i <= ranges->count; i++) {
        if (runs[i].start > runs[i].end || runs[i].end > x->rows ||
            (i && runs[i].start < runs[i - 1].end))
            return fail_damaged(err, "positions");
        *hits += runs[i].end - runs[i].start;
    }
    return UPW_OK;
}

static upw_status flip_rows(const scalar_index *x, run r, uint64_t *bits, upw_error *err) {
    for (size_t i = r.start; i < r.end; i++) {
        uint32_t row = load_u32(x->sorted_rows + 4 * i);
        if (row >= x->rows) return fail_damaged(err, "row numbers");
        bits[row / 64] ^= UINT64_C(1) << row % 64;
    }
    return UPW_OK;
}

/* When most rows are in the runs, it starts from all and removes those between the runs. */
static upw_status mark_rows(const scalar_index *x, const run *runs, size_t count, bool most,
                            uint64_t *bits, upw_error *err) {
    memset(bits, 0, bit_words(x->rows) * sizeof *bits);
    if (most) bits_fill(bits, 0, x->rows, true);
    for (size_t i = 0; i < count; i++) {
        run gap = {runs[i].end, i + 1 < count ? runs[i + 1].start : x->rows};
        TRY(flip_rows(x, most ? gap : runs[i], bits, err));
    }
    return UPW_OK;
}

static bool beats_scan(const scalar_index *x, size_t ranges, size_t flips) {
    size_t steps = 2 * ranges * (size_t)(64 - __builtin_clzll((uint64_t)x->distinct | 1));
    size_t cost = steps * COST_OF_STEP + flips * COST_OF_HIT;
    /* Several ranges mean several passes, or a hash lookup for each row. */
    size_t scan_per_row =
        x->width ? MIN(x->width * MAX(ranges, 1), COST_OF_TEXT_ROW) : COST_OF_TEXT_ROW;
    return cost <= SMALL_ENOUGH || cost <= x->rows * scan_per_row;
}

upw_status scalar_index_search(const scalar_index *index, const expr *filter, size_t position,
                               uint64_t *candidates, candidates_kind *kind, upw_error *err) {
    upw_status rc;
    scratch memory = {0};
    column_ranges ranges;
    run *runs;
    size_t hits = 0;
    *kind = CANDIDATES_DECLINED;
    CHECK(expr_ranges(filter, position, &memory, &ranges, err));
    if (ranges_admit_all(&ranges) || !beats_scan(index, ranges.count, 0)) goto done;
    CHECK(TAKE(&memory, runs, ranges.count + 1, err));
    CHECK(find_runs(index, &ranges, runs, &hits, err));
    bool most = hits > index->rows / 2;
    if (!beats_scan(index, ranges.count, most ? index->rows - hits : hits)) goto done;
    CHECK(mark_rows(index, runs, ranges.count + 1, most, candidates, err));
    *kind = ranges.exact ? CANDIDATES_EXACT : CANDIDATES_SUPERSET;
done:
    scratch_free(&memory);
    return rc;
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
