/* Operations that read rows: lookups, queries, cursors and generation plans. */
#include <inttypes.h>

#include "addon.h"

static upw_status reply_output(job *j) {
    return reply_rows(j, upw_batch_schema(j->output));
}

static upw_get_options read_get_options(job *j) {
    upw_get_options options = {.struct_size = sizeof options,
                               .tiers = (upw_tiers)get_integer(j->arguments, "tiers")};
    options.select = get_names(j, j->arguments, "select", &options.select_count);
    return options;
}

/* The reply's text has a digit for each key: its upw_key_state. */
static upw_status get_many(job *j) {
    upw_get_options options = read_get_options(j);
    TRY(j->failure);
    TRY(read_rows(j));
    size_t count = upw_batch_rows(j->input);
    upw_key_state *states = job_allocate(j, count, sizeof *states);
    char *digits = job_allocate(j, count + 1, 1);
    if (!states || !digits) return UPW_NO_MEMORY;
    TRY(upw_get_many(j->target, j->input, &options, &j->output, states, &j->err));
    for (size_t i = 0; i < count; i++) digits[i] = (char)('0' + states[i]);
    j->text = digits;
    return reply_output(j);
}

static upw_status take(job *j) {
    upw_get_options options = read_get_options(j);
    size_t count;
    const uint64_t *places = get_array(j, j->arguments, "places", sizeof *places, &count);
    TRY(j->failure);
    TRY(get_flag(j->arguments, "byOffset")
            ? upw_take_offsets(j->target, places, count, &options, &j->output, &j->err)
            : upw_take_row_ids(j->target, places, count, &options, &j->output, &j->err));
    return reply_output(j);
}

static const upw_vector_search *read_near(job *j, wire a) {
    upw_vector_search *near = a.tag == WIRE_OBJECT ? job_allocate(j, 1, sizeof *near) : NULL;
    if (!near) return NULL;
    *near = (upw_vector_search){
        .struct_size = sizeof *near,
        .metric = (upw_metric)get_integer(a, "metric"),
        .dimension = (size_t)get_integer(a, "dimension"),
        .column = get_text(j, a, "column"),
        .exact = get_flag(a, "exact"),
        .has_lower_bound = wire_member(a, "lowerBound").tag != WIRE_NULL,
        .has_upper_bound = wire_member(a, "upperBound").tag != WIRE_NULL,
        .lower_bound = get_float(a, "lowerBound"),
        .upper_bound = get_float(a, "upperBound"),
        .ef = (uint32_t)get_integer(a, "ef"),
        .refine_factor = (uint32_t)get_integer(a, "refineFactor"),
    };
    size_t items;
    near->vectors = get_array(j, a, "vectors", sizeof(float), &items);
    near->vector_count = near->dimension ? items / near->dimension : 0;
    if (!near->vector_count) job_fail(j, UPW_INVALID, "the query vector is empty");
    return near;
}

static const upw_text_clause *read_clauses(job *j, wire list, size_t *count) {
    size_t given = wire_count(list);
    upw_text_clause *clauses = given ? job_allocate(j, given, sizeof *clauses) : NULL;
    for (wire item; clauses && wire_next(&list, &item); ++*count) {
        upw_text_clause *c = &clauses[*count];
        *c = (upw_text_clause){
            .occur = (upw_occur)get_integer(item, "occur"),
            .boost = get_float(item, "boost"),
            .words = get_text(j, item, "words"),
            .column = get_text(j, item, "column"),
            .match_all = get_flag(item, "matchAll"),
            .literal = get_flag(item, "literal"),
            .fuzziness = (uint32_t)get_integer(item, "fuzziness"),
        };
        c->clauses = read_clauses(j, wire_member(item, "clauses"), &c->clause_count);
    }
    return clauses;
}

static const upw_text_search *read_text(job *j, wire a) {
    upw_text_search *text = a.tag == WIRE_OBJECT ? job_allocate(j, 1, sizeof *text) : NULL;
    if (!text) return NULL;
    *text = (upw_text_search){
        .struct_size = sizeof *text,
        .words = get_text(j, a, "words"),
        .match_all = get_flag(a, "matchAll"),
        .literal = get_flag(a, "literal"),
        .fuzziness = (uint32_t)get_integer(a, "fuzziness"),
        .inferred = get_flag(a, "inferred"),
    };
    text->clauses = read_clauses(j, wire_member(a, "clauses"), &text->clause_count);
    size_t boosts;
    text->columns = get_names(j, a, "columns", &text->column_count);
    text->boosts = get_array(j, a, "boosts", sizeof(float), &boosts);
    if (text->boosts && boosts != text->column_count)
        job_fail(j, UPW_INVALID, "boosts must have one entry for each column");
    return text;
}

static const upw_order *read_order(job *j, wire list, size_t *count) {
    upw_order *order = job_allocate(j, wire_count(list), sizeof *order);
    for (wire item; order && wire_next(&list, &item); ++*count)
        order[*count] = (upw_order){get_text(j, item, "column"), get_flag(item, "descending"),
                                    get_flag(item, "nullsFirst")};
    return *count ? order : NULL;
}

static upw_status read_query(job *j, upw_query *query) {
    wire a = j->arguments;
    *query = (upw_query){
        .struct_size = sizeof *query,
        .tiers = (upw_tiers)get_integer(a, "tiers"),
        .where = get_text(j, a, "where"),
        .has_limit = wire_member(a, "limit").tag != WIRE_NULL,
        .postfilter = get_flag(a, "postfilter"),
        .with_row_id = get_flag(a, "withRowId"),
        .limit = (uint64_t)get_integer(a, "limit"),
        .offset = (uint64_t)get_integer(a, "offset"),
        .batch_rows = (uint32_t)get_integer(a, "batchRows"),
        .near = read_near(j, wire_member(a, "near")),
        .text = read_text(j, wire_member(a, "text")),
        .rank_constant = get_float(a, "rankConstant"),
        .vector_weight = get_float(a, "vectorWeight"),
        .text_weight = get_float(a, "textWeight"),
    };
    query->parameters = get_values(j, a, "params", &query->parameter_count);
    query->select = get_names(j, a, "select", &query->select_count);
    query->computed = get_settings(j, a, "computed", &query->computed_count);
    query->order_by = read_order(j, wire_member(a, "orderBy"), &query->order_by_count);
    return j->failure;
}

static upw_status run(job *j) {
    upw_query query;
    upw_cursor *cursor;
    TRY(read_query(j, &query));
    TRY(upw_run(j->target, &query, &cursor, &j->err));
    j->made = cursor;
    return reply_rows(j, upw_cursor_schema(cursor));
}

static upw_status collect(job *j) {
    upw_query query;
    upw_cursor *cursor;
    TRY(read_query(j, &query));
    TRY(upw_run(j->target, &query, &cursor, &j->err));
    upw_status rc = upw_cursor_collect(cursor, &j->output, &j->err);
    upw_cursor_free(cursor);
    return rc == UPW_OK ? reply_output(j) : rc;
}

static upw_status next(job *j) {
    TRY(upw_cursor_next(j->target, &j->output, &j->err));
    return j->output ? reply_output(j) : UPW_OK;
}

static upw_status count_rows(job *j) {
    upw_query query;
    uint64_t rows;
    TRY(read_query(j, &query));
    TRY(upw_count(j->target, &query, &rows, &j->err));
    return reply_text(j, "%" PRIu64, rows);
}

static upw_status explain(job *j) {
    upw_query query;
    TRY(read_query(j, &query));
    return upw_explain(j->target, &query, &j->engine_text, &j->err);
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
    size_t count;
    const upw_value *parameters = get_values(j, j->arguments, "params", &count);
    const char *where = get_text(j, j->arguments, "where");
    bool can;
    TRY(j->failure);
    TRY(upw_plan_can_filter(j->target, where, parameters, count, &can, &j->err));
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
    {"getMany", get_many, HANDLE_TABLE},
    {"take", take, HANDLE_TABLE},
    {"run", run, HANDLE_TABLE, HANDLE_CURSOR},
    {"collect", collect, HANDLE_TABLE},
    {"next", next, HANDLE_CURSOR},
    {"count", count_rows, HANDLE_TABLE},
    {"explain", explain, HANDLE_TABLE},
    {"plan", make_plan, HANDLE_TABLE, HANDLE_PLAN},
    {"planCanFilter", plan_can_filter, HANDLE_PLAN},
    {"planApply", plan_apply, HANDLE_PLAN},
    {0},
};
