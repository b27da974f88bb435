#include "query/cursor.h"

#include "arrow/dictionary.h"
#include "arrow/extension.h"
#include "base/parallel.h"
#include "query/sorter.h"

/* Of the pieces that are read only to filter or order them. */
enum { PIECE_ROWS = 16384 };

static row_piece listed_piece(const row_refs *rows, size_t start, size_t most) {
    return (row_piece){.refs = rows->at + start, .count = MIN(most, rows->count - start)};
}

static upw_status postfilter(const plan *p, row_refs *rows, upw_error *err) {
    upw_status rc;
    operand condition_value = {.computed = p->postfilter};
    projector pr;
    size_t kept = 0;
    CHECK(projector_init(&pr, p, &condition_value, 1, err));
    for (size_t start = 0; start < rows->count;) {
        row_piece piece = listed_piece(rows, start, PIECE_ROWS);
        array *batch;
        CHECK(projector_read(&pr, &piece, &batch, err));
        start += piece.count;
        const array *truth = batch->children[0];
        for (size_t i = 0; i < piece.count; i++)
            if (!array_is_null(truth, i) && bit_get(truth->values, i))
                rows->at[kept++] = piece.refs[i];
        array_unref(batch);
    }
    rows->count = kept;
done:
    projector_free(&pr);
    return rc;
}

/* The next rows to fetch, from the stream or the list. */
static upw_status peek(query_cursor *c, size_t most, row_piece *out, upw_error *err) {
    if (c->stream.scan) return row_stream_peek(&c->stream, most, out, err);
    *out = c->next_row < c->rows.count ? listed_piece(&c->rows, c->next_row, most) : (row_piece){0};
    return UPW_OK;
}

static void consume(query_cursor *c, const row_piece *piece) {
    if (c->stream.scan)
        row_stream_consume(&c->stream, piece);
    else
        c->next_row += piece->count;
}

/* Replaces all the cursor's rows with the first `keep` of them in the plan's order. */
static upw_status put_in_order(query_cursor *c, uint64_t keep, upw_error *err) {
    upw_status rc;
    projector pr;
    sorter *so = NULL;
    memory_budget *outer = budget_enter(c->plan.snapshot->budget);
    CHECK(projector_init(&pr, &c->plan, c->plan.order.at, c->plan.order.count, err));
    CHECK(sorter_new(&c->plan, keep, &so, err));
    for (;;) {
        row_piece piece;
        array *values;
        CHECK(peek(c, PIECE_ROWS, &piece, err));
        if (piece.count == 0) break;
        CHECK(projector_read(&pr, &piece, &values, err));
        rc = sorter_add(so, &piece, values, err);
        array_unref(values);
        if (rc != UPW_OK) goto done;
        consume(c, &piece);
    }
    CHECK(sorter_finish(so, &c->rows, err));
    row_stream_free(&c->stream);
    c->next_row = 0;
done:
    sorter_free(so);
    projector_free(&pr);
    return budget_leave(outer, rc, err);
}

static upw_status find_hits(query_cursor *c, const query_context *context, const upw_query *query,
                            upw_error *err) {
    search_means means = {context->threads, context->traces, context->for_part, context->parts};
    TRY(search_run(&c->plan, query, &means, &c->rows, err));
    for (size_t i = 0; context->parts && i < c->rows.count; i++) {
        row_ref *found = &c->rows.at[i], place = context->parts->rows.at[found->row];
        found->view = place.view;
        found->row = place.row;
    }
    return c->plan.postfilter ? postfilter(&c->plan, &c->rows, err) : UPW_OK;
}

/* The page of rows that a lookup, or the parts of a scan, have found already. */
static upw_status page_listed(query_cursor *c, const row_refs *rows, bool ordered, upw_error *err) {
    uint64_t end = plan_page_end(&c->plan);
    size_t count = ordered ? rows->count : MIN(rows->count, end);
    TRY(VEC_RESERVE(c->rows, count, err));
    for (; c->rows.count < count; c->rows.count++)
        c->rows.at[c->rows.count] = rows->at[c->rows.count];
    if (ordered) TRY(put_in_order(c, end, err));
    c->next_row = MIN(c->plan.offset, c->rows.count);
    return UPW_OK;
}

/* Finds the rows, or starts the stream that will. Unless `ordered`, any order will do. */
static upw_status start(query_cursor *c, const query_context *context, const upw_query *query,
                        bool ordered, upw_error *err) {
    const plan *p = &c->plan;
    TRY(mappings_recheck(context->mappings, err));
    TRY(plan_init(&c->plan, context->snapshot, query, context->clock, context->found_by_offset,
                  err));
    pin_snapshot(&c->pin, p->snapshot);
    if (context->for_part) TRY(plan_make_part(&c->plan, query, err));
    ordered = ordered && p->order.count && p->limit;
    if (query->near || query->text) {
        TRY(find_hits(c, context, query, err));
        return ordered ? put_in_order(c, UINT64_MAX, err) : UPW_OK;
    }
    if (context->parts) return page_listed(c, &context->parts->rows, ordered, err);
    if (context->found) return page_listed(c, context->found, ordered, err);
    TRY(row_stream_init(&c->stream, p->snapshot, p->filter, ordered ? 0 : p->offset,
                        ordered ? UINT64_MAX : p->limit, context->traces, err));
    if (!ordered) return UPW_OK;
    TRY(put_in_order(c, plan_page_end(p), err));
    c->next_row = MIN(p->offset, c->rows.count);
    return UPW_OK;
}

static void release(query_cursor *c) {
    array_unref(c->fetched);
    projector_free(&c->outputs);
    row_stream_free(&c->stream);
    mem_free(c->rows.at);
    pin_release(&c->pin);
    plan_free(&c->plan);
    mapping_set_unref(c->mappings);
}

/* Whatever came of reading a file that has been cut short, result or error, is void. */
static upw_status unless_cut_short(mapping_set *mappings, upw_status rc, upw_error *err) {
    TRY(mappings_recheck(mappings, err));
    return rc;
}

upw_status query_run(const query_context *context, const upw_query *query, query_cursor **out,
                     upw_error *err) {
    upw_status rc;
    query_cursor *c;
    TRY(NEW(c, 1, err));
    if (context->mappings) c->mappings = mapping_set_ref(context->mappings);
    parallel_begin_query();
    rc = start(c, context, query, true, err);
    parallel_end_query();
    if (rc != UPW_OK) CHECK(unless_cut_short(c->mappings, rc, err));
    CHECK(projector_init(&c->outputs, &c->plan, c->plan.outputs.at, c->plan.outputs.count, err));
    c->schema = c->plan.schema;
    if (!context->for_part) CHECK(schema_shown(c->plan.schema, &c->schema, err));
    *out = c;
    c = NULL;
done:
    query_cursor_free(c);
    return rc;
}

upw_status query_count(const query_context *context, const upw_query *query, uint64_t *out,
                       upw_error *err) {
    query_cursor c = {0};
    parallel_begin_query();
    upw_status rc = start(&c, context, query, false, err);
    uint64_t count = c.rows.count;
    if (rc == UPW_OK && c.stream.scan) rc = row_stream_count(&c.stream, &count, err);
    parallel_end_query();
    release(&c);
    TRY(unless_cut_short(context->mappings, rc, err));
    *out = count;
    return UPW_OK;
}

static upw_status fetch(query_cursor *c, upw_error *err) {
    row_piece piece;
    TRY(peek(c, c->plan.batch_rows, &piece, err));
    if (piece.count == 0) return UPW_OK;
    array *rows;
    TRY(projector_read(&c->outputs, &piece, &rows, err));
    upw_status rc = c->schema == c->plan.schema ? UPW_OK : batch_show(c->plan.schema, &rows, err);
    TRY(array_conclude(rows, rc, &c->fetched));
    consume(c, &piece);
    c->given = 0;
    return UPW_OK;
}

upw_status query_next(query_cursor *c, array **out, upw_error *err) {
    TRY(mappings_check(c->mappings, err));
    parallel_begin_query();
    upw_status rc = c->fetched ? UPW_OK : fetch(c, err);
    parallel_end_query();
    TRY(unless_cut_short(c->mappings, rc, err));
    if (!c->fetched) {
        *out = NULL;
        return UPW_OK;
    }
    size_t end = c->fetched->length;
    TRY(dictionary_fit(&c->schema->root, c->fetched, c->given, &end, err));
    TRY(array_slice(c->fetched, c->given, MAX(end - c->given, 1), out, err));
    if ((c->given += (*out)->length) == c->fetched->length) {
        array_unref(c->fetched);
        c->fetched = NULL;
    }
    return UPW_OK;
}

void query_cursor_free(query_cursor *c) {
    if (!c) return;
    release(c);
    mem_free(c);
}
