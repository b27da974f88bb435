/* Scans, searches and counts. Clients run a hybrid search as two, and fuse the results. */
#include <float.h>
#include <math.h>

#include "calls/calls.h"
#include "reply.h"

enum { BATCH_ROWS = 4096 }; /* Bounds what a connection holds of a long reply. */

typedef struct whole_query {
    upw_query query;
    upw_vector_search near;
    upw_text_search text;
} whole_query;

/* A list of numbers, or a list of such lists. Clients send an empty one with a scan. */
static void read_vectors(members *m, upw_vector_search *near) {
    const json_t *given = take_list(m, "vector"), *first = json_array_get(given, 0);
    if (!first) return;
    bool several = json_is_array(first);
    near->vector_count = several ? json_array_size(given) : 1;
    near->dimension = json_array_size(several ? first : given);
    for (size_t v = 0; several && v < near->vector_count; v++)
        if (!near->dimension || json_array_size(json_array_get(given, v)) != near->dimension)
            members_fail(m, UPW_INVALID, "the vectors must be lists of one length");
    if (m->rc != UPW_OK) return;
    float *to = scratch_allocate(m->scratch, near->vector_count * near->dimension, sizeof *to);
    near->vectors = to;
    for (size_t v = 0; v < near->vector_count; v++) {
        const json_t *vector = several ? json_array_get(given, v) : given;
        for (size_t i = 0; i < near->dimension; i++) {
            const json_t *item = json_array_get(vector, i);
            if (json_is_number(item) && fabs(json_number_value(item)) <= FLT_MAX)
                *to++ = (float)json_number_value(item);
            else
                members_fail(m, UPW_INVALID, "a vector's items must be numbers that fit a float32");
        }
    }
}

static void read_near(members *m, upw_vector_search *near) {
    *near = (upw_vector_search){.struct_size = sizeof *near};
    read_vectors(m, near);
    near->column = take_text(m, "vector_column");
    near->metric = take_metric(m, "distance_type");
    near->exact = take_flag(m, "bypass_vector_index");
    near->has_lower_bound = take_real(m, "lower_bound", &near->lower_bound);
    near->has_upper_bound = take_real(m, "upper_bound", &near->upper_bound);
    near->ef = (uint32_t)take_number(m, "ef", UINT32_MAX);
    near->refine_factor = (uint32_t)take_number(m, "refine_factor", UINT32_MAX);
    ignore_members(m, "nprobes|minimum_nprobes|maximum_nprobes|approx_mode|fast_search|"
                      "search_effort");
    if (!near->vectors && (near->has_lower_bound || near->has_upper_bound))
        members_fail(m, UPW_INVALID, "a range of distances needs a vector");
}

static upw_status read_order(members *m, upw_query *q) {
    const json_t *list = take_list(m, "order_by");
    q->order_by_count = json_array_size(list);
    upw_order *order = scratch_allocate(m->scratch, q->order_by_count, sizeof *order);
    q->order_by = order;
    for (size_t i = 0; i < q->order_by_count; i++) {
        members by = members_within(m, json_array_get(list, i), "each of 'order_by'");
        order[i].column = need_text(&by, "column_name");
        order[i].descending = !take_flag_or(&by, "ascending", true);
        order[i].nulls_first = take_flag(&by, "nulls_first");
        TRY(members_end(&by));
    }
    return UPW_OK;
}

static void read_columns(members *m, upw_query *q) {
    if (json_is_object(json_object_get(m->object, "columns")))
        q->computed = take_settings(m, "columns", &q->computed_count);
    else
        q->select = take_texts(m, "columns", &q->select_count);
    if (has_member(m, "columns") && !q->select_count && !q->computed_count)
        members_fail(m, UPW_INVALID, "'columns' needs at least one column");
}

static upw_status read_query(request *r, members *m, whole_query *out, upw_error *err) {
    upw_query *q = &out->query;
    *q = (upw_query){.struct_size = sizeof *q, .batch_rows = BATCH_ROWS};
    q->tiers = (upw_tiers)take_use_lsm(m);
    q->where = take_text(m, "filter");
    q->postfilter = !take_flag_or(m, "prefilter", true);
    q->with_row_id = take_flag(m, "with_row_id");
    q->limit = take_number(m, "k", INT64_MAX);
    q->has_limit = has_member(m, "k");
    q->offset = take_number(m, "offset", INT64_MAX);
    read_columns(m, q);
    read_near(m, &out->near);
    if (out->near.vectors) q->near = &out->near;
    TRY(read_order(m, q));
    json_t *words = take_value(m, "full_text_query");
    if (words) {
        TRY(read_text_search(m, words, &out->text));
        q->text = &out->text;
    }
    return request_choose_version(r, m, err);
}

/* Told this in these words, a client fuses a hybrid search by the key instead of by row ids. */
static void explain_missing_row_ids(const request *r, upw_error *err) {
    upw_write_spec *spec = NULL;
    if (upw_get_write_spec(r->table, &spec, NULL) == UPW_OK && spec)
        prefix_error(err, "the fresh tier does not support with_row_id: ");
    upw_free(spec);
}

upw_status call_query(request *r, upw_error *err) {
    whole_query whole;
    const upw_query *q = &whole.query;
    bool taken;
    TRY(read_query(r, &r->options, &whole, err));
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
    upw_query query = {.struct_size = sizeof query};
    query.where = take_text(&r->options, "predicate");
    query.tiers = (upw_tiers)take_use_lsm(&r->options);
    TRY(request_choose_version(r, &r->options, err));
    uint64_t count;
    TRY(upw_count(r->table, &query, &count, err));
    return reply_json(r, json_integer((json_int_t)count), err);
}

/* Clients expect one string. */
static upw_status explain(request *r, members *m, upw_error *err) {
    whole_query whole;
    char *report;
    TRY(read_query(r, m, &whole, err));
    TRY(upw_explain(r->table, &whole.query, &report, err));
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
