/* Runs a query and describes what it did, as docs/reading.md lays out. */
#include "base/json.h"
#include "query/cursor.h"

static const char *shape_name(const upw_query *q) {
    if (q->near) return q->text ? "hybrid search" : "vector search";
    return q->text ? "text search" : "scan";
}

static json_t *shard_json(const snapshot *s, uint32_t view_index) {
    for (size_t i = 0; i < s->shards.count; i++) {
        const shard_view *shard = &s->shards.at[i];
        if (shard->views.first <= view_index && view_index < shard->views.end)
            return json_string(lance_uuid_text(shard->id).text);
    }
    return json_null();
}

static const char *method_name(const upw_query *q, const view_trace *trace) {
    if (q->near) return vector_method_name(trace->vector_method);
    if (q->text) return trace->text_parts ? "inverted index" : "skipped";
    return trace->scanned ? scan_method_name(trace->filter_method) : "not reached";
}

static json_t *view_json(const snapshot *s, uint32_t i, const upw_query *q,
                         const view_trace *trace) {
    static const char *const tiers[] = {"base", "sstable", "memtable"};
    const view *v = &s->views.at[i];
    json_t *object =
        json_pack("{ss so sI sI sI ss ss? sI}", "tier", tiers[v->segment->kind], "shard",
                  shard_json(s, i), v->segment->kind == SEGMENT_BASE ? "fragment" : "generation",
                  (json_int_t)v->segment->number, "rows", (json_int_t)v->rows, "live_rows",
                  (json_int_t)view_live_rows(v), "method", method_name(q, trace), "filter",
                  trace->scanned ? scan_method_name(trace->filter_method) : NULL, "passing_rows",
                  (json_int_t)trace->passing);
    bool failed = false;
    if (q->near)
        failed = json_object_update_new(
            object, json_pack("{sI sI sI sI}", "indexed_rows", (json_int_t)trace->vector_indexed,
                              "signs_compared", (json_int_t)trace->signs_compared, "codes_compared",
                              (json_int_t)trace->codes_compared, "rows_measured",
                              (json_int_t)trace->rows_measured));
    if (q->text && !failed)
        failed =
            json_object_set_new(object, "text_parts", json_integer((json_int_t)trace->text_parts));
    if (!failed) return object;
    json_decref(object);
    return NULL;
}

static json_t *query_json(const query_context *context, const upw_query *q, uint64_t rows) {
    const snapshot *s = context->snapshot;
    json_t *segments = json_array();
    for (uint32_t i = 0; segments && i < s->views.count; i++) {
        if (json_array_append_new(segments, view_json(s, i, q, &context->traces[i])) == 0) continue;
        json_decref(segments);
        segments = NULL;
    }
    return json_pack("{ss sI sI so}", "query", shape_name(q), "version",
                     (json_int_t)s->catalog->version, "rows", (json_int_t)rows, "segments",
                     segments);
}

upw_status query_explain(const query_context *context, const upw_query *query, char **json,
                         upw_error *err) {
    upw_status rc;
    query_context traced = *context;
    query_cursor *c = NULL;
    uint64_t rows = 0;
    TRY(NEW(traced.traces, context->snapshot->views.count, err));
    CHECK(query_run(&traced, query, &c, err));
    for (;;) {
        array *batch;
        CHECK(query_next(c, &batch, err));
        if (!batch) break;
        rows += batch->length;
        array_unref(batch);
    }
    rc = json_to_text(query_json(&traced, query, rows), json, err);
done:
    query_cursor_free(c);
    mem_free(traced.traces);
    return rc;
}
