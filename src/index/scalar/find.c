/* Finds the entries of ranges of values: first the group of each end by the fences (summary.h), and
 * then its place in the group. */
#include "base/interrupt.h"
#include "expr/ranges.h"
#include "index/scalar/values.h"

enum {
    WORK_OF_SEARCH = 1024,
    /* Up to this many rows are fetched with a range's groups, on the chance that they are used. */
    EARLY_ENTRIES = 16384
};

typedef struct value_finder {
    const scalar_index *index;
    missing_ranges *missing;
    upw_error *err;
} value_finder;

/* The values of a table among which a cut lies: the first after it is `low` to `high`. */
typedef struct value_group {
    const value_table *table;
    size_t low, high;
    uint32_t first_entry, end_entry; /* Of those values, if the fences were used. */
    bool is_ready;
} value_group;

/* Moves `*value` on to the first value after the cut, which is `high` at the latest. */
static upw_status seek(const value_finder *f, const value_table *t, const cut *place, size_t high,
                       size_t *value) {
    if (place->side == CUT_LAST) *value = high;
    while (*value < high && place->side != CUT_FIRST) {
        size_t middle = *value + (high - *value) / 2;
        datum key;
        if (!value_key(f->index, t, middle, &key)) return FAIL_SCALAR_DAMAGED(f->err, "offsets");
        if (cut_precedes(!f->index->width, place, &key))
            high = middle;
        else
            *value = middle + 1;
    }
    return UPW_OK;
}

static upw_status check_group(const value_finder *f, size_t fence, value_group *g) {
    const scalar_index *x = f->index;
    const value_table *t = &x->values;
    size_t bounds = g->high - g->low + 1;
    uint64_t start = x->width ? g->low * x->width : load_u64(x->places + 8 * fence);
    uint64_t end = x->width ? g->high * x->width : load_u64(x->places + 8 * fence + 8);
    if (start > end || end > t->bytes.size) return FAIL_SCALAR_DAMAGED(f->err, "offsets");
    slice read[] = {
        slice_of(t->starts + 4 * g->low, 4 * bounds), slice_of(t->bytes.data + start, end - start),
        x->width ? slice_of(t->offsets, 0) : slice_of(t->offsets + 8 * g->low, 8 * bounds)};
    for (size_t i = 0; i < COUNT_OF(read); i++)
        g->is_ready &= missing_check(f->missing, x->source, read[i]);
    return UPW_OK;
}

/* `*fence` is one that the cut does not precede, or 0, and is moved on towards the cut. */
static upw_status find_group(const value_finder *f, const cut *place, size_t *fence,
                             value_group *g) {
    const scalar_index *x = f->index;
    const value_table *fences = &x->fences;
    if (x->stride <= 1) {
        const value_table *all = x->stride ? fences : &x->values;
        *g = (value_group){all, 0, all->count, .is_ready = true};
        return UPW_OK;
    }
    size_t after = *fence;
    TRY(seek(f, fences, place, fences->count, &after));
    uint32_t end_entry = value_start(fences, after);
    if (after == 0 || place->side == CUT_LAST) {
        *g = (value_group){fences, after, after, end_entry, end_entry, true};
        return UPW_OK;
    }
    *fence = after - 1;
    *g = (value_group){&x->values,
                       *fence * x->stride,
                       MIN(after * x->stride, x->values.count),
                       value_start(fences, *fence),
                       end_entry,
                       true};
    return check_group(f, *fence, g);
}

static void ask_for_rows_early(const value_finder *f, uint32_t start, uint32_t end) {
    const scalar_index *x = f->index;
    if (start <= end && end <= x->entries && end - start <= EARLY_ENTRIES)
        missing_check(f->missing, x->source, scalar_index_rows_of(x, (entry_run){start, end}));
}

/* Leaves the run as it is if a group is missing. */
static upw_status find_range(const value_finder *f, const key_range *range, size_t *fence,
                             entry_run *run) {
    bool is_point = range_is_point(!f->index->width, range);
    value_group low, high;
    /* A value that is a fence lies in the group that it starts, as does the cut after it. */
    TRY(find_group(f, is_point ? &range->high : &range->low, fence, &low));
    high = low;
    if (!is_point) TRY(find_group(f, &range->high, fence, &high));
    if (!low.is_ready || !high.is_ready) {
        ask_for_rows_early(f, low.first_entry, high.end_entry);
        return UPW_OK;
    }
    size_t value = low.low;
    TRY(seek(f, low.table, &range->low, low.high, &value));
    run->start = value_start(low.table, value);
    if (low.table != high.table || low.low != high.low) value = high.low;
    TRY(seek(f, high.table, &range->high, is_point ? MIN(value + 1, high.high) : high.high,
             &value));
    run->end = value_start(high.table, value);
    return UPW_OK;
}

upw_status scalar_index_find(const scalar_index *x, const column_ranges *ranges,
                             missing_ranges *missing, entry_run *runs, upw_error *err) {
    value_finder f = {x, missing, err};
    uint32_t nulls = value_start(x->stride ? &x->fences : &x->values, 0);
    runs[0] = (entry_run){0, ranges->nulls ? nulls : 0};
    for (size_t i = 0, fence = 0, work = 0; i < ranges->count; i++) {
        runs[i + 1] = (entry_run){runs[i].end, runs[i].end};
        TRY(find_range(&f, &ranges->at[i], &fence, &runs[i + 1]));
        TRY(interrupt_pace(&work, WORK_OF_SEARCH, err));
    }
    for (size_t i = 0; i <= ranges->count; i++)
        if (runs[i].start > runs[i].end || runs[i].end > x->entries ||
            (i && runs[i].start < runs[i - 1].end))
            return FAIL_SCALAR_DAMAGED(err, "positions");
    return UPW_OK;
}
