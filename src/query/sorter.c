/* Candidates pile up until there are twice as many as are kept. They are then sorted and cut, and
 * the last survivor becomes the bound that later rows must beat.
 *
 * Each batch is first *shortlisted* in the same way, but without a copy or a change to the sorter,
 * so that threads can share that part of the work.
 *
 * The candidates' values lie in blocks of about a batch each, so there may be any amount of them.
 * Blocks that do not fit the memory budget are in temporary files, like all other work. */
#include "query/sorter.h"

#include "base/interrupt.h"
#include "base/parallel.h"
#include "query/sort_entries.h"

enum {
    MIN_PILE_ROWS = 512,
    STEP_ROWS = 512,
    MIN_UNCOPIED_BYTES = 1 << 20, /* Values that come in such amounts are a block as they are. */
    ROWS_PER_THREAD = 16384,      /* So that each level of merges is worth a helper. */
};

typedef VEC(sort_block) blocks;

struct sorter {
    const operands *order;
    uint64_t keep;
    unsigned threads;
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

upw_status sorter_new(const plan *p, uint64_t keep, unsigned threads, sorter **out,
                      upw_error *err) {
    upw_status rc;
    sorter *so;
    TRY(NEW(so, 1, err));
    so->order = &p->order;
    so->keep = keep;
    so->threads = threads;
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

/* ---- Blocks ---- */

static upw_status add_block(sorter *so, const array *values, upw_error *err) {
    TRY(VEC_RESERVE(so->blocks, 1, err));
    so->blocks.at[so->blocks.count++] = (sort_block){array_ref(values), (uint32_t)so->blocked_rows};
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

/* Makes the values of these the only ones, and the last of them the bound. */
static upw_status keep_values(sorter *so, const sort_entry *sorted, size_t count, upw_error *err) {
    upw_status rc;
    blocks old = so->blocks;
    so->blocks = (blocks){0};
    so->blocked_rows = 0;
    for (const sort_entry *e = sorted; e < sorted + count; e++) {
        size_t size = array_weight(old.at[e->block].values, e->row, 1);
        CHECK(interrupt_pace(&so->work, size + COMPARISON_COST * 4, err));
        CHECK(make_room(so, size, err));
        CHECK(builder_append_range(&so->open, old.at[e->block].values, e->row, 1, err));
    }
    const sort_entry *last = &sorted[count - 1];
    array_unref(so->bound);
    so->bound = NULL;
    so->bound_prefix = last->prefix;
    rc = array_take(&so->root, old.at[last->block].values, &last->row, 1, &so->bound, err);
done:
    blocks_free(&old);
    return rc;
}

static upw_status list_entries(sorter *so, sort_entry *out, upw_error *err) {
    for (uint32_t b = 0; b < so->blocks.count; b++) {
        const array *values = so->blocks.at[b].values;
        TRY(interrupt_pace(&so->work, values->length * COMPARISON_COST, err));
        for (uint32_t start = 0; start < values->length; start += STEP_ROWS) {
            uint64_t prefixes[STEP_ROWS];
            size_t count = MIN(values->length - start, STEP_ROWS);
            rows_prefixes(so->order, values, start, count, prefixes);
            for (uint32_t i = 0; i < count; i++) *out++ = (sort_entry){prefixes[i], b, start + i};
        }
    }
    return UPW_OK;
}

typedef struct ref_copy {
    const sorter *sorter;
    const sort_entry *sorted;
    size_t count;
    row_ref *to;
} ref_copy;

static upw_status copy_refs(void *context, size_t task, unsigned worker, upw_error *err) {
    (void)worker;
    const ref_copy *c = context;
    const sort_block *held = c->sorter->blocks.at;
    const row_ref *from = c->sorter->refs.at;
    size_t first = task * ROWS_PER_THREAD, end = MIN(first + ROWS_PER_THREAD, c->count);
    for (size_t i = first; i < end; i++)
        c->to[i] = from[held[c->sorted[i].block].first + c->sorted[i].row];
    return task ? interrupt_check(err) : UPW_OK;
}

static upw_status sort_and_cut(sorter *so, bool last, upw_error *err) {
    size_t count = so->refs.count, kept = MIN(count, so->keep);
    upw_status rc;
    unsigned threads = parallel_free_threads((unsigned)MIN(so->threads, count / ROWS_PER_THREAD));
    sort_entry *entries = NULL;
    row_refs refs = {0};
    if (count > UINT32_MAX)
        return FAIL(err, UPW_LIMIT, "at most %u rows can be sorted", UINT32_MAX);
    CHECK(close_block(so, err));
    CHECK(ALLOC(entries, count + (threads > 1 ? count : count / 2), err));
    CHECK(VEC_RESERVE(refs, kept, err));
    CHECK(list_entries(so, entries, err));
    entry_order order = {so->order, so->blocks.at, so->row_bytes, so->work};
    sort_entry *sorted = entries, *spare = entries + count;
    CHECK(threads > 1
              ? entries_sort_in_parallel(&order, threads, entries, count, spare, &sorted, err)
              : entries_sort(&order, entries, count, spare, err));
    so->work = order.work;
    CHECK(parallel_compute(threads, (kept + ROWS_PER_THREAD - 1) / ROWS_PER_THREAD, copy_refs,
                           &(ref_copy){so, sorted, kept, refs.at}, err));
    refs.count = kept;
    if (!last) CHECK(keep_values(so, sorted, kept, err));
    mem_free(so->refs.at);
    so->refs = refs;
    refs.at = NULL;
done:
    mem_free(refs.at);
    mem_free(entries);
    return rc;
}

/* ---- Shortlists ---- */

static inline bool beats_bound(const sorter *so, const array *values, size_t i, uint64_t prefix) {
    if (!so->bound || prefix != so->bound_prefix) return !so->bound || prefix < so->bound_prefix;
    return row_precedes(so->order, values, i, so->bound, 0);
}

/* The best rows of one batch so far. */
typedef struct pile {
    entry_order order;
    sort_entry *entries; /* With room for half as many again, to sort them. */
    size_t count, capacity;
    const sort_entry *bound; /* NULL until the first cut. */
    uint64_t worst_prefix;   /* No row with a later one can be kept. */
} pile;

static upw_status cut_pile(pile *p, size_t keep, upw_error *err) {
    TRY(entries_sort(&p->order, p->entries, p->count, p->entries + p->capacity, err));
    p->count = keep;
    p->bound = &p->entries[keep - 1];
    p->worst_prefix = p->bound->prefix;
    return UPW_OK;
}

static upw_status fill_pile(const sorter *so, const array *values, pile *p, upw_error *err) {
    for (size_t start = 0; start < values->length; start += STEP_ROWS) {
        uint64_t prefixes[STEP_ROWS];
        size_t count = MIN(values->length - start, STEP_ROWS);
        rows_prefixes(so->order, values, start, count, prefixes);
        for (size_t i = 0; i < count; i++) {
            if (LIKELY(prefixes[i] > p->worst_prefix)) continue;
            sort_entry e = {prefixes[i], 0, (uint32_t)(start + i)};
            if (p->bound ? !entry_precedes(&p->order, e, *p->bound)
                         : !beats_bound(so, values, e.row, e.prefix))
                continue;
            p->entries[p->count++] = e;
            if (p->count == p->capacity && p->count > so->keep) TRY(cut_pile(p, so->keep, err));
        }
    }
    return p->count > so->keep ? cut_pile(p, so->keep, err) : UPW_OK;
}

upw_status sorter_shortlist(const sorter *so, const array *values, shortlist *out, upw_error *err) {
    size_t rows = values->length;
    *out = (shortlist){0};
    if (!so->bound && (rows / 2 < so->keep || rows < MIN_PILE_ROWS)) return UPW_OK;
    sort_block only = {(array *)values};
    pile p = {{so->order, &only, array_bytes(values) / rows},
              .capacity = MIN(rows, MAX(2 * MIN(so->keep, rows), MIN_PILE_ROWS)),
              .worst_prefix = so->bound ? so->bound_prefix : UINT64_MAX};
    upw_status rc;
    TRY(ALLOC(p.entries, p.capacity + p.capacity / 2, err));
    CHECK(fill_pile(so, values, &p, err));
    if (p.count) CHECK(ALLOC(out->rows, p.count, err));
    out->is_made = true;
    for (; out->count < p.count; out->count++) out->rows[out->count] = p.entries[out->count].row;
done:
    mem_free(p.entries);
    return rc;
}

/* ---- Adding ---- */

static upw_status add_whole(sorter *so, const row_piece *piece, const array *values,
                            upw_error *err) {
    TRY(close_block(so, err));
    TRY(add_block(so, values, err));
    TRY(VEC_RESERVE(so->refs, piece->count, err));
    for (size_t i = 0; i < piece->count; i++) so->refs.at[so->refs.count++] = piece_row(piece, i);
    return UPW_OK;
}

upw_status sorter_add(sorter *so, const row_piece *piece, const array *values,
                      const shortlist *listed, upw_error *err) {
    size_t total = listed->is_made ? listed->count : piece->count;
    if (total == 0) return UPW_OK;
    size_t size = array_weight(values, 0, piece->count);
    if (!listed->is_made && size >= MIN_UNCOPIED_BYTES && so->refs.count + total <= so->keep)
        return add_whole(so, piece, values, err);
    TRY(make_room(so, size, err));
    for (size_t at = 0; at < total;) {
        uint32_t rows[STEP_ROWS];
        size_t count = 0;
        for (; at < total && count < STEP_ROWS; at++) {
            uint32_t row = listed->is_made ? listed->rows[at] : (uint32_t)at;
            uint64_t prefix = 0;
            if (so->bound) rows_prefixes(so->order, values, row, 1, &prefix);
            if (beats_bound(so, values, row, prefix)) rows[count++] = row;
        }
        TRY(builder_append_rows(&so->open, values, rows, count, err));
        TRY(VEC_RESERVE(so->refs, count, err));
        for (size_t i = 0; i < count; i++)
            so->refs.at[so->refs.count++] = piece_row(piece, rows[i]);
        /* The first bound is made as soon as can be, since it spares the shortlists most. */
        if (so->refs.count / 2 >= so->keep &&
            (so->refs.count >= MIN_PILE_ROWS || (listed->is_made && !so->bound)))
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
