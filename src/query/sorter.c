/* Candidates pile up until there are twice as many as are kept. They are then sorted and cut, and
 * the last survivor becomes the bound that later rows must beat.
 *
 * Most comparisons are settled by a prefix: 64 bits of the first value, whose order never
 * contradicts that of the rows.
 *
 * The candidates' values lie in blocks of about a batch each, so there may be any amount of them.
 * Blocks that do not fit the memory budget are in temporary files, like all other work. */
#include "query/sorter.h"

#include "arrow/value.h"
#include "base/interrupt.h"
#include "expr/sort_key.h"

enum {
    MIN_PILE_ROWS = 512,
    STEP_ROWS = 512,
    MIN_UNCOPIED_BYTES = 1 << 20, /* Values that come in such amounts are a block as they are. */
    COMPARISON_COST = 16,         /* For interrupt_pace. */
};

#define SIGN_BIT (UINT64_C(1) << 63)

typedef struct block {
    array *values;
    uint32_t first; /* Its first row's number among the candidates. */
} block;
typedef VEC(block) blocks;

struct sorter {
    const operands *order;
    uint64_t keep;
    field root; /* A struct of the order's values. */
    blocks blocks;
    builder open;        /* The values of the last candidates. */
    size_t blocked_rows; /* Those of `blocks`. */
    size_t row_bytes;    /* The greatest average of a block, for what a comparison may cost. */
    size_t work;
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
    CHECK(builder_init(&so->open, &so->root, err));
    *out = so;
    so = NULL;
done:
    sorter_free(so);
    return rc;
}

static void blocks_free(blocks *list) {
    for (size_t i = 0; i < list->count; i++) array_unref(list->at[i].values);
    mem_free(list->at);
}

void sorter_free(sorter *so) {
    if (!so) return;
    blocks_free(&so->blocks);
    builder_free(&so->open);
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

/* ---- Blocks ---- */

static upw_status add_block(sorter *so, const array *values, upw_error *err) {
    TRY(VEC_RESERVE(so->blocks, 1, err));
    so->blocks.at[so->blocks.count++] = (block){array_ref(values), (uint32_t)so->blocked_rows};
    so->blocked_rows += values->length;
    so->row_bytes = MAX(so->row_bytes, array_bytes(values) / values->length);
    return UPW_OK;
}

static upw_status close_block(sorter *so, upw_error *err) {
    if (so->open.length == 0) return UPW_OK;
    array *values;
    TRY(builder_finish(&so->open, &values, err));
    upw_status rc = add_block(so, values, err);
    array_unref(values);
    return rc;
}

static upw_status make_room(sorter *so, size_t size, upw_error *err) {
    return builder_size(&so->open) + size > BATCH_BYTES ? close_block(so, err) : UPW_OK;
}

/* ---- Sorting ---- */

typedef struct entry {
    uint64_t prefix;
    uint32_t block, row;
} entry;

static bool entry_precedes(sorter *so, entry a, entry b) {
    if (a.prefix != b.prefix) return a.prefix < b.prefix;
    so->work += so->row_bytes + COMPARISON_COST * 4;
    return row_precedes(so, so->blocks.at[a.block].values, a.row, so->blocks.at[b.block].values,
                        b.row);
}

/* `spare` has room for half of them. */
static upw_status merge_sort(sorter *so, entry *entries, size_t count, entry *spare,
                             upw_error *err) {
    if (count < 2) return UPW_OK;
    size_t half = count / 2;
    TRY(merge_sort(so, entries, half, spare, err));
    TRY(merge_sort(so, entries + half, count - half, spare, err));
    TRY(interrupt_pace(&so->work, COMPARISON_COST, err));
    if (!entry_precedes(so, entries[half], entries[half - 1])) return UPW_OK;
    memcpy(spare, entries, half * sizeof *spare);
    for (size_t left = 0, right = half, to = 0; left < half; to++) {
        bool from_right = right < count && entry_precedes(so, entries[right], spare[left]);
        entries[to] = from_right ? entries[right++] : spare[left++];
        TRY(interrupt_pace(&so->work, COMPARISON_COST, err));
    }
    return UPW_OK;
}

/* Makes the values of these the only ones, and the last of them the bound. */
static upw_status keep_values(sorter *so, const entry *sorted, size_t count, upw_error *err) {
    upw_status rc;
    blocks old = so->blocks;
    so->blocks = (blocks){0};
    so->blocked_rows = 0;
    for (const entry *e = sorted; e < sorted + count; e++) {
        size_t size = array_weight(old.at[e->block].values, e->row, 1);
        CHECK(interrupt_pace(&so->work, size + COMPARISON_COST * 4, err));
        CHECK(make_room(so, size, err));
        CHECK(builder_append_range(&so->open, old.at[e->block].values, e->row, 1, err));
    }
    const entry *last = &sorted[count - 1];
    array_unref(so->bound);
    so->bound = NULL;
    so->bound_prefix = last->prefix;
    rc = array_take(&so->root, old.at[last->block].values, &last->row, 1, &so->bound, err);
done:
    blocks_free(&old);
    return rc;
}

static upw_status list_entries(sorter *so, entry *out, upw_error *err) {
    for (uint32_t b = 0; b < so->blocks.count; b++) {
        const array *values = so->blocks.at[b].values;
        TRY(interrupt_pace(&so->work, values->length * COMPARISON_COST, err));
        for (uint32_t i = 0; i < values->length; i++)
            *out++ = (entry){row_prefix(so, values, i), b, i};
    }
    return UPW_OK;
}

static upw_status sort_and_cut(sorter *so, bool last, upw_error *err) {
    size_t count = so->refs.count, kept = MIN(count, so->keep);
    upw_status rc;
    entry *entries = NULL;
    row_refs refs = {0};
    if (count > UINT32_MAX)
        return FAIL(err, UPW_LIMIT, "at most %u rows can be sorted", UINT32_MAX);
    CHECK(close_block(so, err));
    CHECK(ALLOC(entries, count + count / 2, err));
    CHECK(VEC_RESERVE(refs, kept, err));
    CHECK(list_entries(so, entries, err));
    CHECK(merge_sort(so, entries, count, entries + count, err));
    for (const entry *e = entries; e < entries + kept; e++) {
        CHECK(interrupt_pace(&so->work, COMPARISON_COST, err));
        refs.at[refs.count++] = so->refs.at[so->blocks.at[e->block].first + e->row];
    }
    if (!last) CHECK(keep_values(so, entries, kept, err));
    mem_free(so->refs.at);
    so->refs = refs;
    refs.at = NULL;
done:
    mem_free(refs.at);
    mem_free(entries);
    return rc;
}

static bool beats_bound(const sorter *so, const array *values, size_t i) {
    if (!so->bound) return true;
    uint64_t prefix = row_prefix(so, values, i);
    if (prefix != so->bound_prefix) return prefix < so->bound_prefix;
    return row_precedes(so, values, i, so->bound, 0);
}

static upw_status add_whole(sorter *so, const row_piece *piece, const array *values,
                            upw_error *err) {
    TRY(close_block(so, err));
    TRY(add_block(so, values, err));
    TRY(VEC_RESERVE(so->refs, piece->count, err));
    for (size_t i = 0; i < piece->count; i++) so->refs.at[so->refs.count++] = piece_row(piece, i);
    return UPW_OK;
}

upw_status sorter_add(sorter *so, const row_piece *piece, const array *values, upw_error *err) {
    size_t size = array_weight(values, 0, piece->count);
    if (size >= MIN_UNCOPIED_BYTES && so->refs.count + piece->count <= so->keep)
        return add_whole(so, piece, values, err);
    TRY(make_room(so, size, err));
    for (size_t at = 0; at < piece->count;) {
        uint32_t rows[STEP_ROWS];
        size_t count = 0;
        for (; at < piece->count && count < STEP_ROWS; at++)
            if (beats_bound(so, values, at)) rows[count++] = (uint32_t)at;
        TRY(builder_append_rows(&so->open, values, rows, count, err));
        TRY(VEC_RESERVE(so->refs, count, err));
        for (size_t i = 0; i < count; i++)
            so->refs.at[so->refs.count++] = piece_row(piece, rows[i]);
        if (so->refs.count >= MIN_PILE_ROWS && so->refs.count / 2 >= so->keep)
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
