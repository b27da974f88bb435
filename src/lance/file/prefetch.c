#include "lance/file/prefetch.h"

#include "lance/file/fragment.h"
#include "lance/file/missing.h"
#include "lance/file/stored_column.h"

enum {
    MAX_GATHERED = 8192,
    /* Guesses save a round trip only if all are made, and are wasted if that takes as long. */
    MAX_GUESSED_BYTES = 1 << 20,
    /* A chunk table, then a string's offsets, then its bytes. */
    MAX_ROUND_TRIPS = 3,
    SMALL_BUFFER_BYTES = 32 << 10,
};

typedef struct unplaced_row {
    page *page;
    size_t row;
} unplaced_row;

/* ---- For the layouts ---- */

upw_status missing_add(missing_ranges *m, const page *p, unsigned index, extent part,
                       upw_error *err) {
    extent whole = p->buffers[index];
    uint64_t start = part.offset - MIN(part.offset, m->margin);
    if (start >= whole.size) return UPW_OK;
    uint64_t size = MIN(MIN(part.size, whole.size) + part.offset - start + m->margin,
                        whole.size - start);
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
static upw_status list_shares(const page *p, size_t row, missing_ranges *m, upw_error *err) {
    for (unsigned i = 0; i < p->buffer_count; i++) {
        extent part = {0, p->buffers[i].size};
        if (part.size > SMALL_BUFFER_BYTES) part = share_of(part, row, p->rows);
        TRY(missing_add(m, p, i, part, err));
    }
    return UPW_OK;
}

/* ---- Gathering and fetching ---- */

static upw_status unless_damage(upw_status rc, const upw_error *failure, upw_error *err) {
    return rc == UPW_OK || rc == UPW_CORRUPT ? UPW_OK : error_copy(err, failure);
}

static upw_status list_row(row_prefetch *p, unplaced_row r, bool *is_placed, upw_error *err) {
    missing_ranges m = {&p->ranges, &p->guesses};
    upw_error failure;
    upw_status rc = r.page->ops->list_missing
                        ? r.page->ops->list_missing(r.page, r.row, &m, &failure)
                        : list_shares(r.page, r.row, &m, &failure);
    *is_placed = !m.has_more;
    return unless_damage(rc, &failure, err);
}

static upw_status add_rows(row_prefetch *p, const stored_column *c, const uint32_t *rows,
                           size_t count, upw_error *err) {
    if (!c->page_count || !c->pages[0]->file->is_remote) return UPW_OK;
    /* In version 2.0 the pages of a list's items have rows of their own. */
    for (unsigned d = 0; c->lists && d + 1 < c->leaf.depth; d++)
        if (c->lists[d]) return add_rows(p, c->lists[d], rows, count, err);
    for (size_t i = 0; i < count; i++) {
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
    for (size_t i = 0; i < source_count; i++) TRY(add_rows(p, sources[i], rows, count, err));
    return UPW_OK;
}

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
