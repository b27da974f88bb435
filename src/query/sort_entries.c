#include "query/sort_entries.h"

#include "arrow/value.h"
#include "base/interrupt.h"
#include "base/parallel.h"
#include "expr/sort_key.h"

#define SIGN_BIT (UINT64_C(1) << 63)

/* ---- Comparing ---- */

#define LOAD_PREFIXES(type, convert, flip)                                                         \
    for (size_t i = 0; i < count; i++)                                                             \
    out[i] = (uint64_t)(int64_t)convert(((const type *)a->values)[start + i]) ^ (flip)
#define AS_STORED(value) (value)

/* 0 for every value of a type that has no prefix. */
static void rising_prefixes(const array *a, size_t start, size_t count, uint64_t *restrict out) {
    uint64_t sign = type_is_unsigned(a->type) ? 0 : SIGN_BIT;
    if (keys_are_bytes(a->type)) {
        for (size_t i = 0; i < count; i++) {
            enum { ROWS_AHEAD = 24 };
            slice value = array_value(a, start + i);
            if (i + ROWS_AHEAD < count)
                __builtin_prefetch(array_value(a, start + i + ROWS_AHEAD).data);
            uint64_t head = 0;
            if (value.size >= sizeof head)
                head = load_u64(value.data);
            else
                for (size_t at = 0; at < value.size; at++)
                    head |= (uint64_t)value.data[at] << 8 * at;
            out[i] = __builtin_bswap64(head);
        }
    } else if (layout_of(a->type) != LAYOUT_FIXED || a->width < 4 || a->width > 8) {
        memset(out, 0, count * sizeof *out);
    } else if (a->type == TYPE_FLOAT32) {
        LOAD_PREFIXES(int32_t, float32_ordinal, sign);
    } else if (a->type == TYPE_FLOAT64) {
        LOAD_PREFIXES(int64_t, float64_ordinal, sign);
    } else if (a->width == 4) {
        LOAD_PREFIXES(int32_t, AS_STORED, sign);
    } else {
        LOAD_PREFIXES(int64_t, AS_STORED, sign);
    }
}

void rows_prefixes(const operands *order, const array *values, size_t start, size_t count,
                   uint64_t *out) {
    const operand *first = &order->at[0];
    const array *a = values->children[0];
    rising_prefixes(a, start, count, out);
    if (first->descending)
        for (size_t i = 0; i < count; i++) out[i] = ~out[i];
    for (size_t i = 0; a->null_count && i < count; i++)
        if (array_is_null(a, start + i)) out[i] = first->nulls_first ? 0 : UINT64_MAX;
}

bool row_precedes(const operands *order, const array *a, size_t i, const array *b, size_t j) {
    for (size_t k = 0; k < order->count; k++) {
        const operand *by = &order->at[k];
        bool a_null = array_is_null(a->children[k], i), b_null = array_is_null(b->children[k], j);
        if (a_null != b_null) return a_null == by->nulls_first;
        int outcome = a_null ? 0 : value_compare(a->children[k], i, b->children[k], j);
        if (outcome) return (outcome > 0) == by->descending;
    }
    return false;
}

/* ---- Sorting ---- */

/* Sorted entries. */
typedef struct run {
    const sort_entry *at, *end;
} run;

/* Ties go to the left. `to` may lie before the right run by as many entries as the left has. */
static upw_status merge(entry_order *o, run left, run right, sort_entry *to, upw_error *err) {
    while (left.at < left.end && right.at < right.end) {
        bool from_right = entry_precedes(o, *right.at, *left.at);
        *to++ = *(from_right ? right.at : left.at);
        right.at += from_right;
        left.at += !from_right;
        TRY(interrupt_pace(&o->work, COMPARISON_COST, err));
    }
    run rest = left.at < left.end ? left : right;
    if (rest.at != to) memcpy(to, rest.at, (size_t)(rest.end - rest.at) * sizeof *to);
    return UPW_OK;
}

static upw_status insertion_sort(entry_order *o, sort_entry *entries, size_t count,
                                 upw_error *err) {
    for (size_t i = 1; i < count; i++) {
        sort_entry moved = entries[i];
        size_t to = i;
        for (; to && entry_precedes(o, moved, entries[to - 1]); to--) entries[to] = entries[to - 1];
        entries[to] = moved;
        TRY(interrupt_pace(&o->work, COMPARISON_COST, err));
    }
    return UPW_OK;
}

upw_status entries_sort(entry_order *o, sort_entry *entries, size_t count, sort_entry *spare,
                        upw_error *err) {
    enum { FEW_ENTRIES = 6 };
    if (count <= FEW_ENTRIES) return insertion_sort(o, entries, count, err);
    size_t half = count / 2;
    TRY(entries_sort(o, entries, half, spare, err));
    TRY(entries_sort(o, entries + half, count - half, spare, err));
    TRY(interrupt_pace(&o->work, COMPARISON_COST, err));
    if (!entry_precedes(o, entries[half], entries[half - 1])) return UPW_OK;
    memcpy(spare, entries, half * sizeof *spare);
    return merge(o, (run){spare, spare + half}, (run){entries + half, entries + count}, entries,
                 err);
}

/* ---- In parallel ----
 *
 * The entries are cut into a power of two of shares, and a task sorts each. Runs are then merged in
 * pairs, level by level. At every level each task writes one share of the output, so that all the
 * threads have work until the end. */

typedef struct shared_sort {
    const entry_order *order;
    sort_entry *from, *to;
    size_t count, shares;
    size_t run_shares; /* How many make one sorted run of `from`. */
} shared_sort;

static size_t share_start(const shared_sort *s, size_t share) {
    return s->count * share / s->shares;
}

static upw_status sort_share(void *context, size_t share, unsigned worker, upw_error *err) {
    (void)worker;
    const shared_sort *s = context;
    entry_order o = *s->order;
    size_t start = share_start(s, share);
    TRY(interrupt_check(err));
    return entries_sort(&o, s->from + start, share_start(s, share + 1) - start, s->to + start, err);
}

/* How many of the first `count` entries of a merge come from the left. */
static size_t taken_from_left(entry_order *o, run left, run right, size_t count) {
    size_t low = count - MIN(count, (size_t)(right.end - right.at));
    for (size_t high = MIN(count, (size_t)(left.end - left.at)); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (entry_precedes(o, right.at[count - middle - 1], left.at[middle]))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static upw_status merge_share(void *context, size_t share, unsigned worker, upw_error *err) {
    (void)worker;
    const shared_sort *s = context;
    entry_order o = *s->order;
    size_t first = share - share % (2 * s->run_shares), base = share_start(s, first);
    run left = {s->from + base, s->from + share_start(s, first + s->run_shares)};
    run right = {left.end, s->from + share_start(s, first + 2 * s->run_shares)};
    size_t start = share_start(s, share) - base, end = share_start(s, share + 1) - base;
    size_t left_start = taken_from_left(&o, left, right, start);
    size_t left_end = taken_from_left(&o, left, right, end);
    TRY(interrupt_check(err));
    return merge(&o, (run){left.at + left_start, left.at + left_end},
                 (run){right.at + (start - left_start), right.at + (end - left_end)},
                 s->to + base + start, err);
}

upw_status entries_sort_in_parallel(const entry_order *o, unsigned threads, sort_entry *entries,
                                    size_t count, sort_entry *spare, sort_entry **sorted,
                                    upw_error *err) {
    shared_sort s = {o, entries, spare, count, .shares = 1};
    while (s.shares < 4 * (size_t)threads) s.shares *= 2;
    TRY(parallel_compute(threads, s.shares, sort_share, &s, err));
    for (s.run_shares = 1; s.run_shares < s.shares; s.run_shares *= 2) {
        TRY(parallel_compute(threads, s.shares, merge_share, &s, err));
        sort_entry *merged = s.to;
        s.to = s.from;
        s.from = merged;
    }
    *sorted = s.from;
    return UPW_OK;
}
