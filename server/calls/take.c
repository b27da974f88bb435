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
    upw_query unfiltered = *query;
    upw_cursor *cursor;
    unfiltered.where = NULL;
    TRY((p.by_offset ? upw_run_offsets : upw_run_row_ids)(r->table, p.at, p.count, &unfiltered,
                                                          &cursor, err));
    return reply_cursor(r, cursor, err);
}
