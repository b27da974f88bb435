/* Scans, searches and counts. Clients run a hybrid search as two, and fuse the results. */
#include "calls/calls.h"
#include "reply.h"

enum { BATCH_ROWS = 4096 }; /* Bounds what a connection holds of a long reply. */

static upw_status read_query(request *r, members *m, upw_query **out, upw_error *err) {
    ignore_members(m, "version");
    TRY(TAKE_OPTIONS(m, upw_query, NULL, out));
    (*out)->batch_rows = BATCH_ROWS;
    return request_choose_version(r, m, err);
}

/* For a hybrid search a client asks for row ids, which fresh rows lack. If the refusal has these
 * words, the client tries again and fuses the results by the key. */
static void explain_missing_row_ids(const request *r, upw_error *err) {
    upw_write_spec *spec = NULL;
    if (upw_get_write_spec(r->table, &spec, NULL) == UPW_OK && spec)
        prefix_error(err, "the fresh tier does not support with_row_id: ");
    upw_free(spec);
}

upw_status call_query(request *r, upw_error *err) {
    upw_query *q;
    bool taken;
    TRY(read_query(r, &r->options, &q, err));
    TRY(take_listed_rows(r, q, &taken, err));
    if (taken) return UPW_OK;
    upw_cursor *cursor;
    upw_status rc = upw_run(r->table, q, &cursor, err);
    if (rc == UPW_UNSUPPORTED && q->with_row_id && q->tiers != UPW_TIERS_BASE)
        explain_missing_row_ids(r, err);
    TRY(rc);
    return reply_cursor(r, cursor, err);
}

upw_status call_count_rows(request *r, upw_error *err) {
    upw_query *query;
    TRY(TAKE_OPTIONS(&r->options, upw_query, USE_LSM, &query));
    query->where = take_text(&r->options, "predicate");
    TRY(request_choose_version(r, &r->options, err));
    uint64_t count;
    TRY(upw_count(r->table, query, &count, err));
    return reply_json(r, json_integer((json_int_t)count), err);
}

/* Clients expect one string. */
static upw_status explain(request *r, members *m, upw_error *err) {
    upw_query *query;
    char *report;
    TRY(read_query(r, m, &query, err));
    TRY(upw_explain(r->table, query, &report, err));
    char *indented = json_dumps(request_keep_report(r, report), JSON_INDENT(2));
    json_t *text = json_string(indented);
    free(indented);
    return reply_json(r, text, err);
}

upw_status call_explain_plan(request *r, upw_error *err) {
    json_t *given = take_value(&r->options, "query");
    ignore_members(&r->options, "verbose");
    TRY(members_end(&r->options));
    members query = members_within(&r->options, given, "'query'");
    return explain(r, &query, err);
}

upw_status call_analyze_plan(request *r, upw_error *err) {
    ignore_members(&r->options, "distributed_metrics");
    return explain(r, &r->options, err);
}
