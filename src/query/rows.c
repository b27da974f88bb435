#include "query/rows.h"

#include "base/interrupt.h"
#include "lance/file/prefetch.h"

enum {
    TAKE_ROWS = 4096,
    FIRST_STEP_ROWS = 256,
    /* So many rising rows, on average at most this far apart, are picked out of whole pages. */
    MIN_DENSE_ROWS = 64,
    DENSE_SPACING = 8,
};

static bool are_dense(const uint32_t *rows, size_t count) {
    if (count < MIN_DENSE_ROWS || rows[count - 1] - rows[0] >= count * DENSE_SPACING) return false;
    bool rising = true;
    for (size_t i = 1; i < count; i++) rising &= rows[i - 1] < rows[i];
    return rising;
}

/* Overwrites `rows`. */
static upw_status take_dense(column *c, uint32_t *rows, size_t count, builder *to, upw_error *err) {
    uint32_t last = rows[count - 1];
    for (size_t at = 0, end = 0; at < count; at = end) {
        uint32_t start = rows[at];
        array *page;
        TRY(column_read(c, start, last - start + 1, &page, err));
        for (; end < count && rows[end] - start < page->length; end++) rows[end] -= start;
        upw_status rc = builder_append_rows(to, page, rows + at, end - at, err);
        array_unref(page);
        TRY(rc);
    }
    return UPW_OK;
}

/* Lists the first of the rows and those after it in the same view, and gives their number. */
static size_t list_run(const row_ref *refs, size_t count, uint32_t rows[TAKE_ROWS]) {
    size_t taken = 0;
    for (; taken < MIN(count, TAKE_ROWS) && refs[taken].view == refs->view; taken++)
        rows[taken] = refs[taken].row;
    return taken;
}

upw_status rows_prefetch(const snapshot *s, const size_t *positions, size_t column_count,
                         const row_ref *refs, size_t count, upw_error *err) {
    upw_status rc;
    uint32_t rows[TAKE_ROWS];
    row_prefetch ahead = {0};
    const store *st = count ? s->views.at[refs->view].segment->store : NULL;
    if (!st || !store_is_remote(st)) return UPW_OK;
    for (size_t at = 0, taken; at < count; at += taken) {
        const view *v = &s->views.at[refs[at].view];
        taken = list_run(refs + at, count - at, rows);
        bool is_dense = are_dense(rows, taken);
        for (size_t i = 0; i < column_count; i++) {
            column *c;
            CHECK(view_column(v, positions[i], &c, err));
            CHECK(is_dense ? row_prefetch_add_run(&ahead, c, rows[0], rows[taken - 1] - rows[0] + 1,
                                                  scan_ahead_bytes(st) / column_count, err)
                           : row_prefetch_add(&ahead, c, rows, taken, err));
        }
    }
    rc = row_prefetch_run(&ahead, err);
done:
    row_prefetch_free(&ahead);
    return rc;
}

static upw_status take_runs(const snapshot *s, size_t position, const row_ref *refs, size_t count,
                            builder *to, upw_error *err) {
    uint32_t rows[TAKE_ROWS];
    TRY(builder_reserve(to, count, err));
    for (size_t at = 0; at < count;) {
        if (count > TAKE_ROWS) TRY(interrupt_check(err));
        uint32_t view_index = refs[at].view;
        size_t taken = list_run(refs + at, count - at, rows);
        at += taken;
        column *c;
        TRY(view_column(&s->views.at[view_index], position, &c, err));
        TRY(are_dense(rows, taken) ? take_dense(c, rows, taken, to, err)
                                   : column_take(c, rows, taken, to, err));
    }
    return UPW_OK;
}

static upw_status gather(const snapshot *s, size_t position, const row_ref *refs, size_t count,
                         array **out, upw_error *err) {
    builder b;
    TRY(builder_init(&b, catalog_column(s->catalog, position), err));
    return builder_conclude(&b, take_runs(s, position, refs, count, &b, err), out, err);
}

upw_status rows_gather(const snapshot *s, size_t position, const row_ref *refs, size_t count,
                       array **out, upw_error *err) {
    TRY(rows_prefetch(s, &position, 1, refs, count, err));
    return gather(s, position, refs, count, out, err);
}

/* How many of the rows are likely to fill `room`, going by the average of their views, or by
 * `row_bytes` if that is more. At least 1. */
static size_t rows_that_fit(const snapshot *s, row_size size, size_t row_bytes, const row_ref *refs,
                            size_t most, size_t room) {
    size_t count = 0, each = 0;
    for (size_t used = 0; count < most && used < room; used += each, count++) {
        if (count && refs[count].view == refs[count - 1].view) continue;
        each = row_size_in(size, &s->views.at[refs[count].view]);
        each = MAX(each, row_bytes);
    }
    return count;
}

/* A view's average says little of a compressed column, or of a few large rows among small ones. So
 * the steps start short, and each goes by the rows of the one before too. */
static upw_status take_in_steps(const snapshot *s, const size_t *positions, size_t column_count,
                                row_size size, const row_ref *refs, size_t *count, builder *to,
                                upw_error *err) {
    size_t taken = 0, held = 0, row_bytes = 0;
    size_t likely = MIN(*count, rows_per_batch(row_size_in(size, &s->views.at[refs->view])));
    for (size_t i = 0; i < column_count; i++) TRY(builder_reserve(&to[i], likely, err));
    for (size_t most = FIRST_STEP_ROWS; taken < *count && held < BATCH_BYTES; most = TAKE_ROWS) {
        TRY(interrupt_check(err));
        size_t before = held, step = rows_that_fit(s, size, row_bytes, refs + taken,
                                                   MIN(most, *count - taken), BATCH_BYTES - held);
        held = 0;
        TRY(rows_prefetch(s, positions, column_count, refs + taken, step, err));
        for (size_t i = 0; i < column_count; i++) {
            TRY(take_runs(s, positions[i], refs + taken, step, &to[i], err));
            held += builder_size(&to[i]);
        }
        row_bytes = (held - before) / step;
        taken += step;
    }
    *count = taken;
    return UPW_OK;
}

upw_status rows_gather_batch(const snapshot *s, const size_t *positions, size_t column_count,
                             row_size size, const row_ref *refs, size_t *count, array **out,
                             upw_error *err) {
    *count = MIN(*count, rows_per_batch(size.fixed_bytes));
    if (!size.varies || (*count <= FIRST_STEP_ROWS &&
                         rows_that_fit(s, size, 0, refs, *count, BATCH_BYTES) == *count)) {
        TRY(rows_prefetch(s, positions, column_count, refs, *count, err));
        for (size_t i = 0; i < column_count; i++)
            TRY(gather(s, positions[i], refs, *count, &out[positions[i]], err));
        return UPW_OK;
    }
    upw_status rc;
    builder *to;
    TRY(NEW(to, column_count, err));
    for (size_t i = 0; i < column_count; i++)
        CHECK(builder_init(&to[i], catalog_column(s->catalog, positions[i]), err));
    CHECK(take_in_steps(s, positions, column_count, size, refs, count, to, err));
    for (size_t i = 0; i < column_count; i++)
        CHECK(builder_finish(&to[i], &out[positions[i]], err));
done:
    for (size_t i = 0; i < column_count; i++) builder_free(&to[i]);
    mem_free(to);
    return rc;
}

upw_status require_base_tier(const catalog *c, upw_tiers tiers, const char *what, upw_error *err) {
    if (tiers == UPW_TIERS_BASE || (!c->has_spec && tiers != UPW_TIERS_FRESH)) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED,
                "%s is not available on the LSM path, where fresh rows have no fixed place; read "
                "the base tier alone, with use_rte(false) (use_lsm, UPW_TIERS_BASE)",
                what);
}
