/* Candidates pile up until there are twice as many as are kept. They are then sorted and cut, and
 * the last survivor becomes the bound that later rows must beat.
 *
 * Most comparisons are settled by a prefix: 64 bits of the first value, whose order never
 * contradicts that of the rows. */
#include "query/sorter.h"

#include "arrow/value.h"
#include "base/interrupt.h"
#include "expr/sort_key.h"

enum { LEAST_PILE_ROWS = 512, STEP_ROWS = 512, UNINTERRUPTED_ROWS = 16384 };

#define SIGN_BIT (UINT64_C(1) << 63)

struct sorter {
    const operands *order;
    uint64_t keep;
    field root;     /* A struct of the order's values. */
    builder values; /* Of the candidates. */
    row_refs refs;
    array *bound; /* The values of one row; NULL until the first cut. */
    uint64_t bound_prefix;
};

upw_status sorter_new(const plan *p, uint64_t keep, sorter **out, upw_error *err) {
    upw_status rc;
    sorter *so;
    TRY(NEW(so, 1, err));
    so->order = &p->order;
    so->keep = keep;
    CHECK(field_init(&so->root, "", TYPE_STRUCT, false, err));
    for (size_t i = 0; i < p->order.count; i++) {
        field copy;
        CHECK(field_copy(plan_operand_field(p, &p->order.at[i]), &copy, err));
        CHECK(field_add_child(&so->root, &copy, err));
    }
    CHECK(builder_init(&so->values, &so->root, err));
    *out = so;
    so = NULL;
done:
    sorter_free(so);
    return rc;
}

void sorter_free(sorter *so) {
    if (!so) return;
    builder_free(&so->values);
    field_free(&so->root);
    mem_free(so->refs.at);
    array_unref(so->bound);
    mem_free(so);
}

/* ---- Comparing ---- */

/* 0 for every value of a type that has no prefix. */
static uint64_t rising_prefix(const array *a, size_t i) {
    if (keys_are_bytes(a->type)) {
        slice value = array_value(a, i);
        uint64_t head = 0;
        memcpy(&head, value.data, MIN(value.size, sizeof head));
        return __builtin_bswap64(head);
    }
    if (layout_of(a->type) != LAYOUT_FIXED || a->width < 4 || a->width > 8) return 0;
    int64_t bits =
        a->width == 4 ? ((const int32_t *)a->values)[i] : ((const int64_t *)a->values)[i];
    if (type_is_unsigned(a->type)) return (uint64_t)bits;
    if (a->type == TYPE_FLOAT32) bits = float32_ordinal((int32_t)bits);
    if (a->type == TYPE_FLOAT64) bits = float64_ordinal(bits);
    return (uint64_t)bits ^ SIGN_BIT;
}

static uint64_t row_prefix(const sorter *so, const array *values, size_t i) {
    const operand *first = &so->order->at[0];
    if (array_is_null(values->children[0], i)) return first->nulls_first ? 0 : UINT64_MAX;
    uint64_t prefix = rising_prefix(values->children[0], i);
    return first->descending ? ~prefix : prefix;
}

static bool row_precedes(const sorter *so, const array *a, size_t i, const array *b, size_t j) {
    for (size_t k = 0; k < so->order->count; k++) {
        const operand *by = &so->order->at[k];
        bool a_null = array_is_null(a->children[k], i), b_null = array_is_null(b->children[k], j);
        if (a_null != b_null) return a_null == by->nulls_first;
        int order = a_null ? 0 : value_compare(a->children[k], i, b->children[k], j);
        if (order) return (order > 0) == by->descending;
    }
    return false;
}

/* ---- Sorting ---- */

typedef struct entry {
    uint64_t prefix;
    uint32_t row;
} entry;

static bool entry_precedes(const sorter *so, const array *values, entry a, entry b) {
    if (a.prefix != b.prefix) return a.prefix < b.prefix;
    return row_precedes(so, values, a.row, values, b.row);
}

/* `spare` has room for half of them. */
static upw_status merge_sort(const sorter *so, const array *values, entry *entries, size_t count,
                             entry *spare, upw_error *err) {
    if (count < 2) return UPW_OK;
    size_t half = count / 2;
    TRY(merge_sort(so, values, entries, half, spare, err));
    TRY(merge_sort(so, values, entries + half, count - half, spare, err));
    if (count > UNINTERRUPTED_ROWS) TRY(interrupt_check(err));
    if (!entry_precedes(so, values, entries[half], entries[half - 1])) return UPW_OK;
    memcpy(spare, entries, half * sizeof *spare);
    for (size_t left = 0, right = half, to = 0; left < half; to++) {
        bool from_right = right < count && entry_precedes(so, values, entries[right], spare[left]);
        entries[to] = from_right ? entries[right++] : spare[left++];
    }
    return UPW_OK;
}

/* Makes the first rows of `values`, as sorted, the candidates again, and the last the bound. */
static upw_status keep_values(sorter *so, const array *values, const entry *sorted, size_t count,
                              upw_error *err) {
    for (size_t i = 0; i < count; i++)
        TRY(builder_append_range(&so->values, values, sorted[i].row, 1, err));
    array_unref(so->bound);
    so->bound = NULL;
    so->bound_prefix = sorted[count - 1].prefix;
    return array_take(&so->root, values, &sorted[count - 1].row, 1, &so->bound, err);
}

static upw_status sort_and_cut(sorter *so, bool last, upw_error *err) {
    size_t count = so->refs.count, kept = MIN(count, so->keep);
    upw_status rc;
    array *values = NULL;
    entry *entries = NULL;
    row_refs refs = {0};
    if (count > UINT32_MAX)
        return FAIL(err, UPW_LIMIT, "at most %u rows can be sorted", UINT32_MAX);
    CHECK(builder_finish(&so->values, &values, err));
    CHECK(ALLOC(entries, count + count / 2, err));
    CHECK(VEC_RESERVE(refs, kept, err));
    for (size_t i = 0; i < count; i++) entries[i] = (entry){row_prefix(so, values, i), (uint32_t)i};
    CHECK(merge_sort(so, values, entries, count, entries + count, err));
    if (!last) CHECK(keep_values(so, values, entries, kept, err));
    for (; refs.count < kept; refs.count++)
        refs.at[refs.count] = so->refs.at[entries[refs.count].row];
    mem_free(so->refs.at);
    so->refs = refs;
    refs.at = NULL;
done:
    mem_free(refs.at);
    mem_free(entries);
    array_unref(values);
    return rc;
}

static bool beats_bound(const sorter *so, const array *values, size_t i) {
    if (!so->bound) return true;
    uint64_t prefix = row_prefix(so, values, i);
    if (prefix != so->bound_prefix) return prefix < so->bound_prefix;
    return row_precedes(so, values, i, so->bound, 0);
}

upw_status sorter_add(sorter *so, const row_piece *piece, const array *values, upw_error *err) {
    for (size_t at = 0; at < piece->count;) {
        uint32_t rows[STEP_ROWS];
        size_t count = 0;
        for (; at < piece->count && count < STEP_ROWS; at++)
            if (beats_bound(so, values, at)) rows[count++] = (uint32_t)at;
        TRY(builder_append_rows(&so->values, values, rows, count, err));
        TRY(VEC_RESERVE(so->refs, count, err));
        for (size_t i = 0; i < count; i++)
            so->refs.at[so->refs.count++] = piece_row(piece, rows[i]);
        if (so->refs.count >= LEAST_PILE_ROWS && so->refs.count / 2 >= so->keep)
            TRY(sort_and_cut(so, false, err));
    }
    return UPW_OK;
}

upw_status sorter_finish(sorter *so, row_refs *out, upw_error *err) {
    TRY(sort_and_cut(so, true, err));
    mem_free(out->at);
    *out = so->refs;
    so->refs = (row_refs){0};
    return UPW_OK;
}
