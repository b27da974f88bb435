#include "query/fetcher.h"

#include "base/parallel.h"
#include "query/filter_blocks.h"

enum {
    SLOTS_PER_THREAD = 4,
    MAX_SLOTS = 32,
    ROUND_BYTES = 2 * BATCH_BYTES, /* An aim: each slot stops at the batch that passes its share. */
    MAX_SLOT_ROWS = 65536,
    MAX_COPIED_BYTES_PER_NS = 20, /* More than a core can copy. */
};

#define PACE_DECAY 0.95

struct fetch_slot {
    projector projector;
    row_refs refs;
    row_piece unread;
    VEC(fetched) read;
    size_t given; /* Of those. */
    size_t rows, bytes;
    int64_t spent_ns;
};

upw_status fetcher_init(fetcher *f, query_rows *source, const plan *p, const operands *list,
                        size_t batch_rows, unsigned threads, upw_error *err) {
    *f = (fetcher){source, .batch_rows = batch_rows, .threads = threads};
    return projector_init(&f->projector, p, list->at, list->count, err);
}

void fetched_free(fetched *rows) {
    array_unref(rows->batch);
    mem_free(rows->shortlist.rows);
    *rows = (fetched){0};
}

void fetcher_free(fetcher *f) {
    for (size_t i = 0; i < f->slot_count; i++) {
        fetch_slot *s = &f->slots[i];
        while (s->given < s->read.count) fetched_free(&s->read.at[s->given++]);
        mem_free(s->read.at);
        mem_free(s->refs.at);
        projector_free(&s->projector);
    }
    mem_free(f->slots);
    projector_free(&f->projector);
    *f = (fetcher){0};
}

/* ---- One batch ---- */

static void skip_rows(row_piece *piece, size_t count) {
    if (piece->refs) piece->refs += count;
    piece->start += (uint32_t)count;
    piece->count -= count;
}

/* Say that one row of a batch divides by zero and a later one overflows. Which is met first depends
 * on where batches begin, and so on whether they were read ahead. This halves the rows until it
 * has the first that fails, and puts that one's error in `err`. */
static upw_status blame_first_row(projector *pr, row_piece rows, upw_error *err) {
    upw_error failure;
    for (size_t suspects = rows.count; suspects;) {
        row_piece part = rows;
        array *batch;
        part.count = (suspects + 1) / 2;
        upw_status rc = projector_read(pr, &part, &batch, &failure);
        if (rc == UPW_OK) {
            array_unref(batch);
            skip_rows(&rows, part.count);
            suspects -= part.count;
        } else if (rc != UPW_INVALID || part.count == 1) {
            return error_copy(err, &failure);
        } else {
            suspects = part.count;
        }
    }
    return UPW_INVALID;
}

/* Reads some of the rows, from the first on. */
static upw_status read_batch(const fetcher *f, projector *pr, row_piece rows, fetched *out,
                             upw_error *err) {
    *out = (fetched){rows};
    out->piece.count = MIN(rows.count, f->batch_rows);
    upw_status rc = projector_read(pr, &out->piece, &out->batch, err);
    if (rc == UPW_INVALID) return blame_first_row(pr, out->piece, err);
    if (rc == UPW_OK && f->sorter)
        rc = sorter_shortlist(f->sorter, out->batch, &out->shortlist, err);
    if (rc != UPW_OK) {
        fetched_free(out);
        return rc;
    }
    out->bytes = array_bytes(out->batch);
    if (out->shortlist.is_made && out->shortlist.count == 0) {
        array_unref(out->batch);
        out->batch = NULL;
    }
    return UPW_OK;
}

static void note_pace(fetcher *f, size_t rows, size_t size, int64_t ns) {
    f->spent_ns += ns;
    f->pace.rows = f->pace.rows * PACE_DECAY + (double)rows;
    f->pace.bytes = f->pace.bytes * PACE_DECAY + (double)size;
    f->pace.ns = f->pace.ns * PACE_DECAY + (double)ns;
}

static upw_status read_now(fetcher *f, fetched *out, upw_error *err) {
    row_piece piece;
    TRY(query_rows_peek(f->source, f->batch_rows, &piece, err));
    if (piece.count == 0) return UPW_OK;
    bool is_timed = f->threads > 1;
    int64_t start_ns = is_timed ? parallel_clock_ns() : 0;
    TRY(read_batch(f, &f->projector, piece, out, err));
    if (is_timed) note_pace(f, out->piece.count, out->bytes, parallel_clock_ns() - start_ns);
    query_rows_consume(f->source, &out->piece);
    return UPW_OK;
}

/* ---- Rounds ---- */

static upw_status deal_slot(fetcher *f, fetch_slot *s, size_t most, upw_error *err) {
    const projector *like = &f->projector;
    row_piece piece;
    TRY(query_rows_peek(f->source, most, &piece, err));
    if (piece.count == 0) return UPW_OK;
    if (!s->projector.needed)
        TRY(projector_init(&s->projector, like->plan, like->operands, like->operand_count, err));
    s->projector.max_rows = like->max_rows;
    if (piece.refs) {
        TRY(VEC_RESERVE(s->refs, piece.count, err));
        piece.refs = memcpy(s->refs.at, piece.refs, piece.count * sizeof *piece.refs);
    }
    query_rows_consume(f->source, &piece);
    s->unread = piece;
    f->dealt_slots++;
    return UPW_OK;
}

static upw_status deal(fetcher *f, upw_error *err) {
    if (!f->slots) {
        size_t count = MIN((size_t)f->threads * SLOTS_PER_THREAD, MAX_SLOTS);
        TRY(NEW(f->slots, count, err));
        f->slot_count = count;
    }
    size_t row_bytes = (size_t)(f->pace.bytes / f->pace.rows) + 1;
    size_t most = MAX(MIN(ROUND_BYTES / f->slot_count / row_bytes, MAX_SLOT_ROWS), 1);
    if (most > f->batch_rows) most -= most % MAX(f->batch_rows, 1);
    f->next_slot = f->dealt_slots = 0;
    for (size_t i = 0; i < f->slot_count && f->dealt_slots == i; i++) {
        upw_error failure;
        upw_status rc = deal_slot(f, &f->slots[i], most, &failure);
        if (rc != UPW_OK && (i == 0 || !error_can_wait(rc))) return error_copy(err, &failure);
    }
    return UPW_OK;
}

static upw_status fill_slot(void *context, size_t index, unsigned worker, upw_error *err) {
    (void)worker;
    fetcher *f = context;
    fetch_slot *s = &f->slots[f->next_slot + index];
    if (s->given == s->read.count) {
        s->given = s->read.count = s->rows = s->bytes = 0;
        s->spent_ns = 0;
    }
    while (s->unread.count && s->bytes < ROUND_BYTES / f->slot_count) {
        int64_t start_ns = parallel_clock_ns();
        TRY(VEC_RESERVE(s->read, 1, err));
        fetched *next = &s->read.at[s->read.count];
        TRY(read_batch(f, &s->projector, s->unread, next, err));
        s->read.count++;
        s->rows += next->piece.count;
        s->bytes += next->bytes;
        s->spent_ns += parallel_clock_ns() - start_ns;
        skip_rows(&s->unread, next->piece.count);
    }
    return UPW_OK;
}

/* On success the next slot has a batch to give. */
static upw_status run_round(fetcher *f, upw_error *err) {
    const fetch_slot *first = &f->slots[f->next_slot];
    size_t count = f->dealt_slots - f->next_slot, rows = 0;
    for (size_t i = 0; i < count; i++) rows += first[i].unread.count;
    bool is_long = (double)rows * f->pace.ns / f->pace.rows >= 2 * HELPER_WORTH_NS;
    upw_error failure;
    upw_status rc = parallel_compute(is_long ? parallel_free_threads(f->threads) : 1, count,
                                     fill_slot, f, &failure);
    if (rc != UPW_OK && (first->read.count == 0 || !error_can_wait(rc)))
        return error_copy(err, &failure);
    note_pace(f, first->rows, first->bytes, first->spent_ns);
    f->projector.max_rows = first->projector.max_rows;
    return UPW_OK;
}

/* Rows that come faster than they could be copied are shared in place, which leaves no work to
 * divide. */
static bool is_worth_a_round(const fetcher *f) {
    bool works = f->sorter || f->pace.ns * MAX_COPIED_BYTES_PER_NS >= f->pace.bytes;
    return f->spent_ns >= HELPER_WORTH_NS && works && parallel_free_threads(f->threads) > 1;
}

upw_status fetcher_next(fetcher *f, fetched *out, upw_error *err) {
    *out = (fetched){0};
    for (;;) {
        if (f->next_slot == f->dealt_slots) {
            if (!is_worth_a_round(f)) return read_now(f, out, err);
            TRY(deal(f, err));
            if (f->dealt_slots == 0) return UPW_OK;
        }
        fetch_slot *s = &f->slots[f->next_slot];
        if (s->given == s->read.count && s->unread.count) TRY(run_round(f, err));
        if (s->given < s->read.count) {
            *out = s->read.at[s->given++];
            return UPW_OK;
        }
        f->next_slot++;
    }
}
