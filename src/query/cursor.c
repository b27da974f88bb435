#include "query/cursor.h"

#include "arrow/dictionary.h"
#include "arrow/extension.h"
#include "base/parallel.h"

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

/* Replaces all the cursor's rows with the first `keep` of them in the plan's order. */
static upw_status put_in_order(query_cursor *c, uint64_t keep, unsigned threads, upw_error *err) {
    upw_status rc;
    fetcher values;
    sorter *so = NULL;
    memory_budget *outer = budget_enter(c->plan.snapshot->budget);
    CHECK(fetcher_init(&values, &c->source, &c->plan, &c->plan.order, PIECE_ROWS, threads, err));
    CHECK(sorter_new(&c->plan, keep, threads, &so, err));
    values.sorter = so;
    for (;;) {
        fetched next;
        CHECK(fetcher_next(&values, &next, err));
        if (next.piece.count == 0) break;
        rc = sorter_add(so, &next.piece, next.batch, &next.shortlist, err);
        fetched_free(&next);
        if (rc != UPW_OK) goto done;
    }
    fetcher_free(&values);
    query_rows_free(&c->source);
    CHECK(sorter_finish(so, &c->source.rows, err));
done:
    sorter_free(so);
    fetcher_free(&values);
    return budget_leave(outer, rc, err);
}

static upw_status find_hits(query_cursor *c, const query_context *context, const upw_query *query,
                            upw_error *err) {
    search_means means = {context->threads, context->traces, context->for_part, context->parts};
    TRY(search_run(&c->plan, query, &means, &c->source.rows, err));
    for (size_t i = 0; context->parts && i < c->source.rows.count; i++) {
        row_ref *found = &c->source.rows.at[i], place = context->parts->rows.at[found->row];
        found->view = place.view;
        found->row = place.row;
    }
    return c->plan.postfilter ? postfilter(&c->plan, &c->source.rows, err) : UPW_OK;
}

/* The page of rows that a lookup, or the parts of a scan, have found already. */
static upw_status page_listed(query_cursor *c, const row_refs *rows, bool ordered, unsigned threads,
                              upw_error *err) {
    uint64_t end = plan_page_end(&c->plan);
    size_t count = ordered ? rows->count : MIN(rows->count, end);
    TRY(VEC_RESERVE(c->source.rows, count, err));
    for (; c->source.rows.count < count; c->source.rows.count++)
        c->source.rows.at[c->source.rows.count] = rows->at[c->source.rows.count];
    if (ordered) TRY(put_in_order(c, end, threads, err));
    c->source.next_row = MIN(c->plan.offset, c->source.rows.count);
    return UPW_OK;
}

/* Finds the rows, or starts the stream that will. Unless `ordered`, any order will do. */
static upw_status start(query_cursor *c, const query_context *context, const upw_query *query,
                        bool ordered, upw_error *err) {
    const plan *p = &c->plan;
    unsigned threads = context->threads;
    TRY(mappings_recheck(context->mappings, err));
    TRY(plan_init(&c->plan, context->snapshot, query, context->clock, context->found_by_offset,
                  err));
    pin_snapshot(&c->pin, p->snapshot);
    if (context->for_part) TRY(plan_make_part(&c->plan, query, err));
    ordered = ordered && p->order.count && p->limit;
    if (query->near || query->text) {
        TRY(find_hits(c, context, query, err));
        return ordered ? put_in_order(c, UINT64_MAX, threads, err) : UPW_OK;
    }
    if (context->parts) return page_listed(c, &context->parts->rows, ordered, threads, err);
    if (context->found) return page_listed(c, context->found, ordered, threads, err);
    TRY(row_stream_init(&c->source.stream, p->snapshot, p->filter, ordered ? 0 : p->offset,
                        ordered ? UINT64_MAX : p->limit, threads, context->traces, err));
    if (!ordered) return UPW_OK;
    TRY(put_in_order(c, plan_page_end(p), threads, err));
    c->source.next_row = MIN(p->offset, c->source.rows.count);
    return UPW_OK;
}

static void release(query_cursor *c) {
    array_unref(c->fetched);
    fetcher_free(&c->outputs);
    query_rows_free(&c->source);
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
    CHECK(fetcher_init(&c->outputs, &c->source, &c->plan, &c->plan.outputs, c->plan.batch_rows,
                       context->threads, err));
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
    uint64_t count = c.source.rows.count;
    if (rc == UPW_OK && c.source.stream.scan) rc = row_stream_count(&c.source.stream, &count, err);
    parallel_end_query();
    release(&c);
    TRY(unless_cut_short(context->mappings, rc, err));
    *out = count;
    return UPW_OK;
}

static upw_status fetch(query_cursor *c, upw_error *err) {
    fetched next;
    TRY(fetcher_next(&c->outputs, &next, err));
    if (next.piece.count == 0) return UPW_OK;
    array *rows = next.batch;
    upw_status rc = c->schema == c->plan.schema ? UPW_OK : batch_show(c->plan.schema, &rows, err);
    TRY(array_conclude(rows, rc, &c->fetched));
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
