/* take_row_ids and take_offsets, which clients send as the filter "_rowid IN (4, 7)". */
#include <errno.h>

#include "calls/calls.h"
#include "reply.h"

#define ROW_ID "_rowid"
#define ROW_OFFSET "_rowoffset"

typedef struct places {
    const char *column; /* ROW_ID or ROW_OFFSET. */
    bool by_offset;
    uint64_t *at;
    size_t count;
} places;

static bool skip(const char **at, const char *word) {
    *at += strspn(*at, " ");
    bool found = span_starts(span_of(*at), word);
    if (found) *at += strlen(word);
    return found;
}

static bool read_places(request *r, const char *at, places *out) {
    out->by_offset = skip(&at, ROW_OFFSET);
    out->column = out->by_offset ? ROW_OFFSET : ROW_ID;
    if (!out->by_offset && !skip(&at, ROW_ID)) return false;
    bool listed = skip(&at, "IN (");
    if (!listed && !skip(&at, "=")) return false;
    out->at = scratch_allocate(&r->scratch, strlen(at) / 2 + 1, sizeof *out->at);
    for (at += strspn(at, " "); is_digit(*at); at += strspn(at, ", ")) {
        char *end;
        errno = 0;
        out->at[out->count++] = strtoull(at, &end, 10);
        if (errno) return false;
        at = end;
    }
    return (listed ? skip(&at, ")") : out->count == 1) && !*at;
}

static int compare_places(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

/* A filter finds each row once, in the table's order. */
static void sort_places(places *p) {
    size_t kept = 0;
    qsort(p->at, p->count, sizeof *p->at, compare_places);
    for (size_t i = 0; i < p->count; i++)
        if (kept == 0 || p->at[kept - 1] != p->at[i]) p->at[kept++] = p->at[i];
    p->count = kept;
}

static upw_status take(request *r, const places *p, const upw_get_options *options, upw_batch **out,
                       upw_error *err) {
    return (p->by_offset ? upw_take_offsets : upw_take_row_ids)(r->table, p->at, p->count, options,
                                                                out, err);
}

/* Appends to `kept` the places that have a row. It may lie in the same memory, at or before them.
 */
static upw_status keep_live(request *r, places p, const upw_get_options *options, places *kept,
                            upw_error *err) {
    upw_batch *rows;
    TRY(take(r, &p, options, &rows, err));
    size_t found = upw_batch_rows(rows), half = p.count / 2;
    upw_batch_free(rows);
    if (found == 0 || found == p.count) {
        memmove(kept->at + kept->count, p.at, found * sizeof *p.at);
        kept->count += found;
        return UPW_OK;
    }
    TRY(keep_live(r, (places){p.column, p.by_offset, p.at, half}, options, kept, err));
    return keep_live(r, (places){p.column, p.by_offset, p.at + half, p.count - half}, options, kept,
                     err);
}

/* ---- A batch with the places as a further column ---- */

static void release_borrowed_schema(struct ArrowSchema *s) {
    s->release = NULL;
}

static void release_borrowed_array(struct ArrowArray *a) {
    a->release = NULL;
}

/* Keeps the columns from `skipped` on. */
static upw_status reply_with_places(request *r, const upw_batch *rows, size_t skipped,
                                    const places *p, upw_error *err) {
    struct ArrowSchema schema, added_field = {"L", p->column, .flags = ARROW_FLAG_NULLABLE,
                                              .release = release_borrowed_schema};
    const void *buffers[] = {NULL, p->at};
    struct ArrowArray array, added = {(int64_t)p->count, .n_buffers = 2, .buffers = buffers,
                                      .release = release_borrowed_array};
    TRY(upw_batch_export(rows, &schema, &array, err));
    size_t count = (size_t)schema.n_children - skipped;
    struct ArrowSchema wider_schema = schema;
    struct ArrowArray wider = array;
    wider_schema.children = scratch_allocate(&r->scratch, count + 1, sizeof *schema.children);
    wider.children = scratch_allocate(&r->scratch, count + 1, sizeof *array.children);
    for (size_t i = 0; i <= count; i++) {
        wider_schema.children[i] = i < count ? schema.children[skipped + i] : &added_field;
        wider.children[i] = i < count ? array.children[skipped + i] : &added;
    }
    wider_schema.n_children = wider.n_children = (int64_t)count + 1;
    wider.release = release_borrowed_array;
    upw_batch *whole = NULL;
    upw_status rc = upw_batch_import(&wider_schema, &wider, &whole, err);
    if (rc == UPW_OK) rc = reply_batch(r, whole, err);
    upw_batch_free(whole);
    schema.release(&schema);
    array.release(&array);
    return rc;
}

static upw_status reply_taken(request *r, const upw_query *q, places *p, upw_error *err) {
    const char **select = scratch_allocate(&r->scratch, q->select_count, sizeof *select);
    upw_get_options options = {sizeof options, q->tiers, select};
    for (size_t i = 0; i < q->select_count; i++)
        if (strcmp(q->select[i], p->column) != 0) select[options.select_count++] = q->select[i];
    bool with_places = q->with_row_id || options.select_count < q->select_count;
    bool only_places = q->select_count && !options.select_count;

    places live = {p->column, p->by_offset, p->at};
    TRY(keep_live(r, *p, &options, &live, err));
    size_t passed = MIN(q->offset, live.count);
    live.at += passed;
    live.count = MIN(live.count - passed, q->has_limit ? q->limit : SIZE_MAX);

    upw_batch *rows;
    TRY(take(r, &live, &options, &rows, err));
    size_t columns = upw_field_child_count(upw_schema_root(upw_batch_schema(rows)));
    upw_status rc;
    if (upw_batch_rows(rows) != live.count)
        rc = FAIL(err, UPW_CONFLICT, "the rows changed while they were read; try again");
    else if (with_places)
        rc = reply_with_places(r, rows, only_places ? columns : 0, &live, err);
    else
        rc = reply_batch(r, rows, err);
    upw_batch_free(rows);
    return rc;
}

upw_status take_listed_rows(request *r, const upw_query *query, bool *taken, upw_error *err) {
    places p = {0};
    if (!(*taken = query->where && read_places(r, query->where, &p))) return UPW_OK;
    if (query->near || query->text || query->computed_count || query->order_by_count ||
        (query->with_row_id && p.by_offset))
        return FAIL(err, UPW_UNSUPPORTED,
                    "rows that are taken by %s cannot also be searched, ordered, computed or given "
                    "other ids",
                    p.column);
    sort_places(&p);
    return reply_taken(r, query, &p, err);
}
