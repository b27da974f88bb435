#include "query/projector.h"

#include "base/interrupt.h"
#include "lance/file/prefetch.h"
#include "query/parts.h"

/* Pages shorter than this, as a memtable has after small writes, are copied together. */
enum { MIN_SHARED_ROWS = 128, JOINED_ROWS = 2048 };
enum { FIRST_COMPUTED_ROWS = 64, QUICK_GROWTH = 32, CAUTIOUS_GROWTH = 2, RETREAT = 8 };

static void estimate_sizes(projector *pr) {
    const catalog *c = pr->plan->snapshot->catalog;
    while (pr->column_count < pr->needed_count &&
           pr->needed[pr->column_count] < catalog_column_count(c))
        row_size_add(&pr->size, catalog_column(c, pr->needed[pr->column_count++]));
    row_size computed = {0};
    for (size_t i = 0; i < pr->operand_count; i++)
        if (pr->operands[i].computed) row_size_add(&computed, expr_field(pr->operands[i].computed));
    pr->computes = computed.varies || computed.fixed_bytes;
    pr->max_rows = computed.varies ? FIRST_COMPUTED_ROWS : rows_per_batch(computed.fixed_bytes);
    pr->growth = QUICK_GROWTH;
}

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
    estimate_sizes(pr);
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

static bool page_holds_start(const held_page *page, const row_piece *run) {
    return page->rows && page->view == run->view && page->start <= run->start &&
           run->start - page->start < page->rows->length;
}

/* Replaces the page by a copy that has the following short ones too, up to `most` rows in all. */
static upw_status join_pages(column *c, held_page *page, size_t most, upw_error *err) {
    upw_status rc;
    builder b;
    array *next = NULL;
    CHECK(builder_init(&b, c->field, err));
    CHECK(builder_reserve(&b, most, err));
    CHECK(builder_append_range(&b, page->rows, 0, page->rows->length, err));
    while (b.length < most) {
        array_unref(next);
        next = NULL;
        CHECK(column_read(c, page->start + b.length, most - b.length, &next, err));
        if (next->length >= MIN_SHARED_ROWS) break;
        if (builder_size(&b) + array_weight(next, 0, next->length) > BATCH_BYTES) break;
        CHECK(builder_append_range(&b, next, 0, next->length, err));
    }
done:
    array_unref(next);
    array_unref(page->rows);
    page->rows = NULL;
    return builder_conclude(&b, rc, &page->rows, err);
}

static upw_status turn_page(const projector *pr, size_t input, const row_piece *run,
                            upw_error *err) {
    held_page *page = &pr->pages[input];
    column *c;
    array_unref(page->rows);
    *page = (held_page){.view = run->view, .start = run->start};
    TRY(view_column(&pr->plan->snapshot->views.at[run->view], input, &c, err));
    TRY(column_read(c, run->start, run->count, &page->rows, err));
    if (page->rows->length >= MIN(run->count, MIN_SHARED_ROWS)) return UPW_OK;
    bool is_wide = array_bytes(page->rows) / page->rows->length > 4096;
    return is_wide ? UPW_OK : join_pages(c, page, MIN(run->count, JOINED_ROWS), err);
}

static size_t held_bytes(const projector *pr, size_t start, size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < pr->column_count; i++) {
        const held_page *page = &pr->pages[pr->needed[i]];
        total += array_range_bytes(page->rows, start - page->start, count);
    }
    return total;
}

static upw_status prefetch_run(const projector *pr, const row_piece *run, upw_error *err) {
    const view *v = &pr->plan->snapshot->views.at[run->view];
    if (!v->segment->data || !fragment_is_remote(v->segment->data)) return UPW_OK;
    upw_status rc;
    row_prefetch ahead = {0};
    size_t count = MIN(run->count, rows_per_batch(row_size_in(pr->size, v)));
    for (size_t i = 0; i < pr->column_count; i++) {
        column *c;
        if (page_holds_start(&pr->pages[pr->needed[i]], run)) continue;
        CHECK(view_column(v, pr->needed[i], &c, err));
        CHECK(row_prefetch_add_run(&ahead, c, run->start, count,
                                   scan_ahead_bytes(v->segment->store) / pr->column_count, err));
    }
    rc = row_prefetch_run(&ahead, err);
done:
    row_prefetch_free(&ahead);
    return rc;
}

/* Holds a page of each column, and shortens the run to what they all have. */
static upw_status hold_pages(projector *pr, row_piece *run, upw_error *err) {
    size_t count = run->count = MIN(run->count, rows_per_batch(pr->size.fixed_bytes));
    if (!pr->pages) TRY(NEW(pr->pages, plan_input_count(pr->plan), err));
    TRY(prefetch_run(pr, run, err));
    for (size_t i = 0; i < pr->column_count; i++) {
        const held_page *page = &pr->pages[pr->needed[i]];
        if (!page_holds_start(page, run)) TRY(turn_page(pr, pr->needed[i], run, err));
        count = MIN(count, page->start + page->rows->length - run->start);
    }
    while (pr->size.varies && count > 1 && held_bytes(pr, run->start, count) > BATCH_BYTES)
        count /= 2;
    run->count = count;
    return UPW_OK;
}

static void write_row_offsets(const snapshot *s, const row_piece *piece, uint64_t *out) {
    uint64_t before = 0; /* The live rows of the views below `at`. */
    for (size_t i = 0, at = 0; i < piece->count; i++) {
        row_ref ref = piece_row(piece, i);
        while (at < ref.view) before += view_live_rows(&s->views.at[at++]);
        while (at > ref.view) before -= view_live_rows(&s->views.at[--at]);
        out[i] = before + ref.query;
    }
}

static upw_status make_extra(const plan *p, size_t input, const row_piece *piece, array **out,
                             upw_error *err) {
    const field *f = plan_input_field(p, input);
    TRY(array_new(f, piece->count, out, err));
    buffer **owner = &(*out)->owners[OWNER_VALUES];
    TRY(buffer_new(piece->count * (*out)->width, owner, err));
    void *values = (*owner)->data;
    (*out)->values = values;
    if (f == extra_field(EXTRA_ROW_OFFSET)) {
        write_row_offsets(p->snapshot, piece, values);
        return UPW_OK;
    }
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

static upw_status read_columns(projector *pr, row_piece *piece, upw_error *err) {
    if (piece->refs)
        return rows_gather_batch(pr->plan->snapshot, pr->needed, pr->column_count, pr->size,
                                 piece->refs, &piece->count, pr->inputs, err);
    TRY(hold_pages(pr, piece, err));
    for (size_t i = 0; i < pr->column_count; i++) {
        const held_page *page = &pr->pages[pr->needed[i]];
        TRY(array_slice(page->rows, piece->start - page->start, piece->count,
                        &pr->inputs[pr->needed[i]], err));
    }
    return UPW_OK;
}

static upw_status read_piece(projector *pr, row_piece *piece, array **out, upw_error *err) {
    upw_status rc;
    array *batch = NULL;
    TRY(interrupt_check(err));
    CHECK(read_columns(pr, piece, err));
    for (size_t i = pr->column_count; i < pr->needed_count; i++)
        CHECK(make_extra(pr->plan, pr->needed[i], piece, &pr->inputs[pr->needed[i]], err));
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

/* Rows may turn out far larger than estimated, and so may a value within an expression. Only the
 * limit that a single row meets is an error. */
upw_status projector_read(projector *pr, row_piece *piece, array **out, upw_error *err) {
    upw_status rc;
    piece->count = MIN(piece->count, pr->max_rows);
    while ((rc = read_piece(pr, piece, out, err)) == UPW_LIMIT && piece->count > 1) {
        pr->max_rows = piece->count = MAX(piece->count / RETREAT, 1);
        pr->growth = CAUTIOUS_GROWTH;
    }
    TRY(rc);
    size_t fitting = rows_per_batch(pr->computes ? array_bytes(*out) / piece->count : 0);
    pr->max_rows = MIN(pr->max_rows * pr->growth, fitting);
    return UPW_OK;
}
