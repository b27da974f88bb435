#include "query/stream.h"

#include "base/parallel.h"

/* A shorter run is not worth a batch of its own, and is copied together with what follows. */
enum { MIN_RUN_ROWS = 1024 };
/* A window of several views has at most so many rows, which bounds its memory. */
enum { WINDOW_ROWS = 16 << 20, WINDOW_GROWTH = 4 };

upw_status row_stream_init(row_stream *st, const snapshot *s, const expr *filter, uint64_t offset,
                           uint64_t limit, unsigned threads, view_trace *traces, upw_error *err) {
    *st = (row_stream){.snapshot = s,
                       .filtered = filter != NULL,
                       .traces = traces,
                       .to_skip = offset,
                       .to_give = limit,
                       .window = 1,
                       .threads = threads};
    TRY(scan_new(s, filter, &st->scan, err));
    scan_use_threads(st->scan, threads);
    return UPW_OK;
}

void row_stream_free(row_stream *st) {
    scan_free(st->scan);
    selection_free(&st->selected);
    while (st->next_ahead < st->ahead_count) selection_free(&st->ahead[st->next_ahead++]);
    mem_free(st->ahead);
    mem_free(st->listed.at);
    *st = (row_stream){0};
}

static uint32_t window_views(const row_stream *st) {
    if (!st->filtered || st->window == 1 || parallel_free_threads(st->threads) == 1) return 1;
    const view *views = &st->snapshot->views.at[st->next_view];
    uint32_t count = 1, most = (uint32_t)MIN(st->window, st->snapshot->views.count - st->next_view);
    for (uint64_t rows = views->rows; count < most && (rows += views[count].rows) <= WINDOW_ROWS;)
        count++;
    return count;
}

static upw_status scan_next(row_stream *st, upw_error *err) {
    if (st->next_ahead == st->ahead_count) {
        uint64_t enough = st->to_give > UINT64_MAX / 2
                              ? UINT64_MAX
                              : MIN(st->to_skip, UINT64_MAX / 2) + st->to_give;
        uint32_t count = window_views(st);
        st->window = MIN(st->window * WINDOW_GROWTH, MAX_SCANNED_VIEWS);
        if (count == 1)
            return scan_views(st->scan, st->next_view, &count, enough, &st->selected, err);
        if (!st->ahead)
            TRY(ALLOC(st->ahead, MIN(st->snapshot->views.count, MAX_SCANNED_VIEWS), err));
        TRY(scan_views(st->scan, st->next_view, &count, enough, st->ahead, err));
        st->next_ahead = 0;
        st->ahead_count = count;
    }
    st->selected = st->ahead[st->next_ahead++];
    return UPW_OK;
}

/* Selects the next view's rows. Unfiltered, and with `count_only` or all of them to be skipped, it
 * gives just their number. */
static upw_status select_next(row_stream *st, bool count_only, upw_error *err) {
    uint32_t live = view_live_rows(&st->snapshot->views.at[st->next_view]);
    selection_free(&st->selected);
    st->row = 0;
    if (!st->filtered && (count_only || live <= st->to_skip))
        st->selected.count = live;
    else
        TRY(scan_next(st, err));
    trace_selection(st->traces, st->next_view++, st->selected.method, st->selected.count);
    return UPW_OK;
}

/* The first selected row from `row` on. There must be one. */
static uint32_t next_selected(const uint64_t *words, uint32_t row) {
    size_t word = row / 64;
    uint64_t bits = words[word] & UINT64_MAX << row % 64;
    while (!bits) bits = words[++word];
    return (uint32_t)(word * 64 + (size_t)__builtin_ctzll(bits));
}

static void skip_rows(row_stream *st) {
    selection *sel = &st->selected;
    uint32_t skipped = (uint32_t)MIN(st->to_skip, sel->count);
    st->to_skip -= skipped;
    sel->count -= skipped;
    if (sel->count == 0) return;
    for (; skipped >= 64; st->row += 64)
        skipped -= (uint32_t)__builtin_popcountll(sel->words[st->row / 64]);
    for (; skipped; skipped--) st->row = next_selected(sel->words, st->row) + 1;
}

/* How many rows in a row are selected from `start`, given that `most` are left in all. */
static size_t run_length(const uint64_t *words, size_t start, size_t most) {
    size_t end = start;
    while (end - start < most) {
        uint64_t gaps = ~words[end / 64] >> end % 64;
        end += gaps ? (size_t)__builtin_ctzll(gaps) : 64 - end % 64;
        if (gaps) break;
    }
    return MIN(end - start, most);
}

static upw_status list_rows(row_stream *st, row_piece *piece, upw_error *err) {
    const view *v = &st->snapshot->views.at[piece->view];
    size_t row_bytes = view_bytes(v) / v->rows + 1;
    piece->count = MIN(piece->count, rows_per_batch(row_bytes));
    TRY(VEC_RESERVE(st->listed, piece->count, err));
    size_t word = piece->start / 64;
    uint64_t bits = st->selected.words[word] & UINT64_MAX << piece->start % 64;
    for (size_t i = 0; i < piece->count; i++, bits &= bits - 1) {
        while (!bits) bits = st->selected.words[++word];
        uint32_t row = (uint32_t)(word * 64 + (size_t)__builtin_ctzll(bits));
        st->listed.at[i] = (row_ref){.view = piece->view, .row = row};
    }
    piece->refs = st->listed.at;
    return UPW_OK;
}

upw_status row_stream_peek(row_stream *st, size_t most, row_piece *out, upw_error *err) {
    *out = (row_piece){0};
    if (st->to_give == 0) return UPW_OK;
    while (st->selected.count == 0) {
        if (st->next_view == st->snapshot->views.count) return UPW_OK;
        TRY(select_next(st, false, err));
        skip_rows(st);
    }
    out->view = st->next_view - 1;
    out->start = next_selected(st->selected.words, st->row);
    out->count = MIN(MIN(most, st->to_give), st->selected.count);
    size_t run = run_length(st->selected.words, out->start, out->count);
    if (run < MIN(out->count, MIN_RUN_ROWS)) return list_rows(st, out, err);
    out->count = run;
    return UPW_OK;
}

void row_stream_consume(row_stream *st, const row_piece *piece) {
    st->row = piece_row(piece, piece->count - 1).row + 1;
    st->selected.count -= (uint32_t)piece->count;
    st->to_give -= piece->count;
}

upw_status row_stream_count(row_stream *st, uint64_t *out, upw_error *err) {
    uint64_t total = 0;
    if (st->to_give == UINT64_MAX) st->window = MAX_SCANNED_VIEWS;
    while (st->to_give && st->next_view < st->snapshot->views.count) {
        TRY(select_next(st, true, err));
        uint64_t skipped = MIN(st->to_skip, st->selected.count);
        uint64_t given = MIN(st->to_give, st->selected.count - skipped);
        st->to_skip -= skipped;
        st->to_give -= given;
        total += given;
    }
    *out = total;
    return UPW_OK;
}

/* ---- Sources ---- */

upw_status query_rows_peek(query_rows *s, size_t most, row_piece *out, upw_error *err) {
    if (s->stream.scan) return row_stream_peek(&s->stream, most, out, err);
    *out = (row_piece){.count = MIN(most, s->rows.count - s->next_row)};
    if (out->count) out->refs = s->rows.at + s->next_row;
    return UPW_OK;
}

void query_rows_consume(query_rows *s, const row_piece *piece) {
    if (s->stream.scan)
        row_stream_consume(&s->stream, piece);
    else
        s->next_row += piece->count;
}

void query_rows_free(query_rows *s) {
    row_stream_free(&s->stream);
    mem_free(s->rows.at);
    *s = (query_rows){0};
}
