#include "query/projector.h"

#include "base/interrupt.h"
#include "query/parts.h"

/* Pages shorter than this, as a memtable has after small writes, are copied together. */
enum { LEAST_SHARED_ROWS = 128, JOINED_ROWS = 2048 };

upw_status projector_init(projector *pr, const plan *p, const operand *list, size_t count,
                          upw_error *err) {
    size_t inputs = plan_input_count(p);
    *pr = (projector){.plan = p, .operands = list, .operand_count = count};
    TRY(NEW(pr->inputs, inputs, err));
    TRY(NEW(pr->needed, inputs, err));
    /* Flags first, and then in place the list of those that are set. */
    for (size_t i = 0; i < count; i++) {
        size_t used = 0;
        const uint32_t *reads = list[i].computed ? expr_columns(list[i].computed, &used) : NULL;
        for (size_t c = 0; c < used; c++) pr->needed[reads[c]] = true;
        if (!list[i].computed) pr->needed[list[i].input] = true;
    }
    for (size_t i = 0; i < inputs; i++)
        if (pr->needed[i]) pr->needed[pr->needed_count++] = i;
    return UPW_OK;
}

void projector_free(projector *pr) {
    for (size_t i = 0; pr->pages && i < pr->needed_count; i++)
        array_unref(pr->pages[pr->needed[i]].rows);
    mem_free(pr->pages);
    mem_free(pr->inputs);
    mem_free(pr->needed);
    *pr = (projector){0};
}

static size_t table_columns(const projector *pr) {
    return catalog_column_count(pr->plan->snapshot->catalog);
}

static bool page_holds_start(const held_page *page, const row_piece *run) {
    return page->rows && page->view == run->view && page->start <= run->start &&
           run->start - page->start < page->rows->length;
}

static upw_status turn_page(const projector *pr, size_t input, const row_piece *run,
                            upw_error *err) {
    held_page *page = &pr->pages[input];
    column *c;
    array_unref(page->rows);
    *page = (held_page){.view = run->view, .start = run->start};
    TRY(view_column(&pr->plan->snapshot->views.at[run->view], input, &c, err));
    TRY(column_read(c, run->start, run->count, &page->rows, err));
    if (page->rows->length >= MIN(run->count, LEAST_SHARED_ROWS)) return UPW_OK;
    bool is_wide = array_bytes(page->rows) / page->rows->length > 4096;
    if (is_wide) return UPW_OK;
    array_unref(page->rows);
    page->rows = NULL;
    return column_read_all(c, run->start, MIN(run->count, JOINED_ROWS), &page->rows, err);
}

/* Holds a page of each column, and shortens the run to what they all have. */
static upw_status hold_pages(projector *pr, row_piece *run, upw_error *err) {
    size_t count = run->count;
    if (!pr->pages) TRY(NEW(pr->pages, plan_input_count(pr->plan), err));
    for (size_t i = 0; i < pr->needed_count && pr->needed[i] < table_columns(pr); i++) {
        const held_page *page = &pr->pages[pr->needed[i]];
        if (!page_holds_start(page, run)) TRY(turn_page(pr, pr->needed[i], run, err));
        count = MIN(count, page->start + page->rows->length - run->start);
    }
    run->count = count;
    return UPW_OK;
}

static upw_status make_extra(const plan *p, size_t input, const row_piece *piece, array **out,
                             upw_error *err) {
    const field *f = plan_input_field(p, input);
    TRY(array_new(f, piece->count, out, err));
    buffer **owner = &(*out)->owners[OWNER_VALUES];
    TRY(buffer_new(piece->count * (*out)->width, owner, err));
    void *values = (*owner)->data;
    (*out)->values = values;
    for (size_t i = 0; i < piece->count; i++) {
        row_ref ref = piece_row(piece, i);
        if (f->type == TYPE_FLOAT32)
            ((float *)values)[i] = ref.score;
        else if (f->type == TYPE_INT32)
            ((uint32_t *)values)[i] = ref.query;
        else if (f->type == TYPE_FIXED_BINARY)
            ((part_tag *)values)[i] = part_tag_of(p, ref);
        else
            ((uint64_t *)values)[i] = row_id_of(p->snapshot, ref);
    }
    return UPW_OK;
}

static upw_status read_input(projector *pr, size_t input, const row_piece *piece, upw_error *err) {
    array **into = &pr->inputs[input];
    if (input >= table_columns(pr)) return make_extra(pr->plan, input, piece, into, err);
    if (piece->refs)
        return rows_gather(pr->plan->snapshot, input, piece->refs, piece->count, into, err);
    const held_page *page = &pr->pages[input];
    return array_slice(page->rows, piece->start - page->start, piece->count, into, err);
}

upw_status projector_read(projector *pr, row_piece *piece, array **out, upw_error *err) {
    upw_status rc;
    array *batch = NULL;
    TRY(interrupt_check(err));
    if (!piece->refs) TRY(hold_pages(pr, piece, err));
    for (size_t i = 0; i < pr->needed_count; i++) CHECK(read_input(pr, pr->needed[i], piece, err));
    CHECK(array_new_struct(pr->operand_count, piece->count, &batch, err));
    for (size_t i = 0; i < pr->operand_count; i++) {
        const operand *o = &pr->operands[i];
        if (o->computed)
            CHECK(expr_evaluate(o->computed, pr->inputs, piece->count, NULL, &batch->children[i],
                                err));
        else
            batch->children[i] = array_ref(pr->inputs[o->input]);
    }
done:
    for (size_t i = 0; i < pr->needed_count; i++) {
        array_unref(pr->inputs[pr->needed[i]]);
        pr->inputs[pr->needed[i]] = NULL;
    }
    return array_conclude(batch, rc, out);
}
