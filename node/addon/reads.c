/* Operations that read rows: lookups, queries, cursors and generation plans. */
#include <inttypes.h>

#include "addon.h"

static upw_status reply_output(job *j) {
    return reply_rows(j, upw_batch_schema(j->output));
}

/* Replies with the first rows, and with the cursor only if "more" has to fetch others. */
static upw_status reply_cursor(job *j, upw_cursor *cursor) {
    bool ended;
    upw_status rc = reply_some_rows(j, cursor, &ended);
    if (rc == UPW_OK && !ended)
        j->made = cursor;
    else
        upw_cursor_free(cursor);
    return rc;
}

static upw_status more(job *j) {
    bool ended;
    TRY(reply_some_rows(j, j->target, &ended));
    j->text = ended ? "end" : "";
    return UPW_OK;
}

static upw_query query_of(const upw_get_options *o) {
    return (upw_query){sizeof(upw_query), o->tiers, .select = o->select,
                       .select_count = o->select_count};
}

/* The reply's text has a digit for each key: its upw_key_state. */
static upw_status get_many(job *j) {
    upw_get_options *options;
    TRY(READ_OPTIONS(j, upw_get_options, "options", &options));
    TRY(read_rows(j));
    size_t count = upw_batch_rows(j->input);
    upw_key_state *states = job_allocate(j, count, sizeof *states);
    char *digits = job_allocate(j, count + 1, 1);
    if (!states || !digits) return UPW_NO_MEMORY;
    upw_query query = query_of(options);
    upw_cursor *cursor;
    TRY(upw_run_keys(j->target, j->input, &query, &cursor, states, &j->err));
    for (size_t i = 0; i < count; i++) digits[i] = (char)('0' + states[i]);
    j->text = digits;
    return reply_cursor(j, cursor);
}

static upw_status take(job *j) {
    upw_get_options *options;
    TRY(READ_OPTIONS(j, upw_get_options, "options", &options));
    size_t count;
    const uint64_t *places = get_array(j, j->arguments, "places", sizeof *places, &count);
    TRY(j->failure);
    upw_query query = query_of(options);
    upw_cursor *cursor;
    TRY((get_flag(j->arguments, "byOffset") ? upw_run_offsets : upw_run_row_ids)(
        j->target, places, count, &query, &cursor, &j->err));
    return reply_cursor(j, cursor);
}

static upw_status run(job *j) {
    upw_query *query;
    upw_cursor *cursor;
    TRY(READ_OPTIONS(j, upw_query, "options", &query));
    TRY(upw_run(j->target, query, &cursor, &j->err));
    j->made = cursor;
    return reply_rows(j, upw_cursor_schema(cursor));
}

static upw_status collect(job *j) {
    upw_query *query;
    upw_cursor *cursor;
    TRY(READ_OPTIONS(j, upw_query, "options", &query));
    TRY(upw_run(j->target, query, &cursor, &j->err));
    return reply_cursor(j, cursor);
}

static upw_status next(job *j) {
    TRY(upw_cursor_next(j->target, &j->output, &j->err));
    return j->output ? reply_output(j) : UPW_OK;
}

static upw_status count_rows(job *j) {
    upw_query *query;
    uint64_t rows;
    TRY(READ_OPTIONS(j, upw_query, "options", &query));
    TRY(upw_count(j->target, query, &rows, &j->err));
    return reply_text(j, "%" PRIu64, rows);
}

static upw_status explain(job *j) {
    upw_query *query;
    TRY(READ_OPTIONS(j, upw_query, "options", &query));
    return upw_explain(j->target, query, &j->engine_text, &j->err);
}

static upw_status make_plan(job *j) {
    const char *shard = get_text(j, j->arguments, "shardId");
    uint64_t generation = (uint64_t)get_integer(j->arguments, "generation");
    upw_plan *plan;
    TRY(j->failure);
    TRY(read_schema(j));
    TRY(j->schema ? upw_plan_source(j->target, j->schema, &plan, &j->err)
                  : upw_plan_generation(j->target, shard, generation, &plan, &j->err));
    j->made = plan;
    j->text = upw_plan_path(plan);
    return reply_rows(j, upw_plan_columns(plan));
}

static upw_status plan_can_filter(job *j) {
    upw_query *q;
    bool can;
    TRY(READ_OPTIONS(j, upw_query, "options", &q));
    TRY(upw_plan_can_filter(j->target, q->where, q->parameters, q->parameter_count, &can, &j->err));
    j->text = can ? "true" : "false";
    return UPW_OK;
}

static upw_status plan_apply(job *j) {
    if (wire_member(j->arguments, "ipc").tag != WIRE_BYTES)
        return job_fail(j, UPW_INVALID, "a plan takes Arrow rows");
    TRY(read_rows(j));
    TRY(upw_plan_apply(j->target, j->input, &j->output, &j->err));
    return reply_output(j);
}

const operation read_operations[] = {
    {"getMany", get_many, HANDLE_TABLE, HANDLE_CURSOR},
    {"take", take, HANDLE_TABLE, HANDLE_CURSOR},
    {"run", run, HANDLE_TABLE, HANDLE_CURSOR},
    {"collect", collect, HANDLE_TABLE, HANDLE_CURSOR},
    {"more", more, HANDLE_CURSOR},
    {"next", next, HANDLE_CURSOR},
    {"count", count_rows, HANDLE_TABLE},
    {"explain", explain, HANDLE_TABLE},
    {"plan", make_plan, HANDLE_TABLE, HANDLE_PLAN},
    {"planCanFilter", plan_can_filter, HANDLE_PLAN},
    {"planApply", plan_apply, HANDLE_PLAN},
    {0},
};
