#include "lance/file/prefetch.h"

#include "lance/file/fragment.h"
#include "lance/file/stored_column.h"
#include "lance/file/wanted_bytes.h"

enum {
    MAX_GATHERED = 8192,
    /* Guesses save a round trip only if all are made, and are wasted if that takes as long. */
    MAX_GUESSED_BYTES = 1 << 20,
    /* A chunk table, then a string's offsets, then its bytes. */
    MAX_ROUND_TRIPS = 3,
    SMALL_BUFFER_BYTES = 32 << 10,
    SHORT_RUN_ROWS = 32,
    RUN_MARGIN_BYTES = 64 << 10, /* For the chunks at a run's ends, and for uneven rows. */
    SCAN_GROWTH = 3,             /* A scan gets this many times the rows that it has had. */
};

typedef struct unplaced_row {
    page *page;
    size_t row;
} unplaced_row;

/* ---- For the layouts ---- */

upw_status wanted_bytes_add(wanted_bytes *m, const page *p, unsigned index, extent part,
                            upw_error *err) {
    extent whole = p->buffers[index];
    uint64_t start = part.offset - MIN(part.offset, m->margin);
    if (start >= whole.size) return UPW_OK;
    uint64_t size =
        MIN(MIN(part.size, whole.size) + part.offset - start + m->margin, whole.size - start);
    start += whole.offset;
    if (LIKELY(blob_has(p->file, start, size))) return UPW_OK;
    blob_ranges *list = m->margin ? m->guesses : m->ranges;
    /* Rows that follow one another mostly want the same few ranges, or ones that touch them. */
    for (size_t back = 1; back <= MIN(list->count, 4); back++) {
        blob_range *r = &list->at[list->count - back];
        if (r->blob != p->file || start < r->offset || start > r->offset + r->size) continue;
        r->size = MAX(r->size, start + size - r->offset);
        return UPW_OK;
    }
    return VEC_PUSH(*list, ((blob_range){p->file, start, size}), err);
}

/* For a layout that does not say: the row's share of each buffer, which is right for values of one
 * width. */
static upw_status list_shares(const page *p, size_t row, wanted_bytes *m, upw_error *err) {
    for (unsigned i = 0; i < p->buffer_count; i++) {
        extent part = {0, p->buffers[i].size};
        if (part.size > SMALL_BUFFER_BYTES) part = share_of(part, row, p->rows);
        TRY(wanted_bytes_add(m, p, i, part, err));
    }
    return UPW_OK;
}

/* ---- Scattered rows ---- */

static upw_status unless_damage(upw_status rc, const upw_error *failure, upw_error *err) {
    return rc == UPW_OK || rc == UPW_CORRUPT ? UPW_OK : error_copy(err, failure);
}

static upw_status list_row(row_prefetch *p, unplaced_row r, bool *is_placed, upw_error *err) {
    wanted_bytes m = {&p->ranges, &p->guesses};
    upw_error failure;
    upw_status rc = r.page->ops->list_wanted ? r.page->ops->list_wanted(r.page, r.row, &m, &failure)
                                             : list_shares(r.page, r.row, &m, &failure);
    *is_placed = !m.has_more;
    return unless_damage(rc, &failure, err);
}

/* The column to fetch from, or NULL. In version 2.0 only a list's offsets go by the table's rows.
 */
static const stored_column *remote_part(const stored_column *c) {
    for (unsigned d = 0; c->lists && d + 1 < c->leaf.depth; d++)
        if (c->lists[d]) return remote_part(c->lists[d]);
    return c->page_count && c->pages[0]->file->is_remote ? c : NULL;
}

static upw_status add_rows(row_prefetch *p, const stored_column *c, const uint32_t *rows,
                           size_t count, upw_error *err) {
    for (size_t i = 0; c && i < count; i++) {
        unplaced_row r = {.row = rows[i]};
        bool is_placed;
        r.page = stored_column_page(c, &r.row);
        TRY(list_row(p, r, &is_placed, err));
        if (!is_placed) TRY(VEC_PUSH(p->unplaced, r, err));
        if (p->ranges.count + p->unplaced.count >= MAX_GATHERED) TRY(row_prefetch_run(p, err));
    }
    return UPW_OK;
}

upw_status row_prefetch_add(row_prefetch *p, const column *c, const uint32_t *rows, size_t count,
                            upw_error *err) {
    size_t source_count;
    const stored_column *const *sources = column_sources(c, &source_count);
    for (size_t i = 0; i < source_count; i++)
        TRY(add_rows(p, remote_part(sources[i]), rows, count, err));
    return UPW_OK;
}

/* ---- Runs ---- */

static extent share_of_run(const page *p, unsigned index, size_t start, size_t count) {
    extent whole = {0, p->buffers[index].size};
    uint64_t from = share_of(whole, start, p->rows).offset;
    uint64_t to =
        start + count == p->rows ? whole.size : share_of(whole, start + count, p->rows).offset;
    return (extent){from, to - from};
}

static bool seems_at_hand(const stored_column *c, size_t start, size_t count) {
    for (size_t end = start + count, row, now; start < end; start += now) {
        row = start;
        const page *p = stored_column_page(c, &row);
        now = MIN(end - start, p->rows - row);
        for (unsigned i = 0; i < p->buffer_count; i++)
            if (!page_has(p, i, share_of_run(p, i, row, now))) return false;
    }
    return true;
}

static upw_status add_shares(row_prefetch *p, unplaced_row first, size_t count, upw_error *err) {
    wanted_bytes m = {&p->ranges, &p->ranges, first.page->dense_bytes ? 0 : RUN_MARGIN_BYTES};
    for (unsigned i = 0; i < first.page->buffer_count; i++)
        TRY(wanted_bytes_add(&m, first.page, i, share_of_run(first.page, i, first.row, count),
                             err));
    bool is_placed;
    return list_row(p, first, &is_placed, err); /* For the chunk table and the dictionary. */
}

static upw_status add_run(row_prefetch *p, const stored_column *c, size_t start, size_t count,
                          uint64_t ahead_bytes, upw_error *err) {
    if (count <= SHORT_RUN_ROWS) {
        uint32_t rows[SHORT_RUN_ROWS];
        for (size_t i = 0; i < count; i++) rows[i] = (uint32_t)(start + i);
        return add_rows(p, c, rows, count, err);
    }
    if (seems_at_hand(c, start, count)) return UPW_OK;
    size_t rows = stored_column_rows(c), behind = 0;
    for (size_t back = MIN(count, start); back > behind && seems_at_hand(c, start - back, 1);) {
        behind = back;
        back = MIN(2 * back, start);
    }
    size_t most_ahead = ahead_bytes / (c->stored_bytes / rows + 1);
    size_t end = MIN(start + count + MIN(SCAN_GROWTH * behind, most_ahead), rows);
    for (size_t now; start < end; start += now) {
        unplaced_row first = {.row = start};
        first.page = stored_column_page(c, &first.row);
        now = MIN(end - start, first.page->rows - first.row);
        TRY(add_shares(p, first, now, err));
    }
    return UPW_OK;
}

upw_status row_prefetch_add_run(row_prefetch *p, const column *c, size_t start, size_t count,
                                uint64_t ahead_bytes, upw_error *err) {
    size_t source_count;
    const stored_column *const *sources = column_sources(c, &source_count);
    for (size_t i = 0; i < source_count; i++) {
        const stored_column *remote = remote_part(sources[i]);
        if (remote) TRY(add_run(p, remote, start, count, ahead_bytes / source_count, err));
    }
    return UPW_OK;
}

/* ---- Fetching ---- */

static upw_status fetch_gathered(row_prefetch *p, upw_error *err) {
    uint64_t guessed = 0;
    for (size_t i = 0; i < p->guesses.count; i++) guessed += p->guesses.at[i].size;
    for (size_t i = 0; i < p->guesses.count && guessed <= MAX_GUESSED_BYTES; i++)
        TRY(VEC_PUSH(p->ranges, p->guesses.at[i], err));
    upw_error failure;
    upw_status rc = blobs_need(p->ranges.at, p->ranges.count, &failure);
    p->ranges.count = p->guesses.count = 0;
    return unless_damage(rc, &failure, err);
}

upw_status row_prefetch_run(row_prefetch *p, upw_error *err) {
    for (unsigned trip = 0; p->ranges.count && trip < MAX_ROUND_TRIPS; trip++) {
        TRY(fetch_gathered(p, err));
        size_t kept = 0;
        for (size_t i = 0; i < p->unplaced.count; i++) {
            bool is_placed;
            TRY(list_row(p, p->unplaced.at[i], &is_placed, err));
            if (!is_placed) p->unplaced.at[kept++] = p->unplaced.at[i];
        }
        p->unplaced.count = kept;
    }
    p->ranges.count = p->guesses.count = p->unplaced.count = 0;
    return UPW_OK;
}

void row_prefetch_free(row_prefetch *p) {
    mem_free(p->ranges.at);
    mem_free(p->guesses.at);
    mem_free(p->unplaced.at);
    *p = (row_prefetch){0};
}
