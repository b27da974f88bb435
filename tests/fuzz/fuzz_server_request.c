/* The input is "METHOD TARGET", a line break and a body, which is run against a small table in
 * memory. It links with the `cli` library. */
#include "reply.h"
#include "routes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

#define ON_TABLE "POST /v1/table/t/"
#define MATCH                                                                                      \
    "{'match':{'terms':'red hat','column':'text','boost':2,'fuzziness':1,'operator':'And'}}"

/* Jansson gives no coverage to steer by, so mutation starts from these. A ' stands for ", and a
 * POST without a body gets Arrow rows. */
static const char *const samples[] = {
    ON_TABLE "create/?mode=overwrite\n",
    ON_TABLE "insert/?mode=append\n",
    ON_TABLE "merge_insert/?on=id&when_matched_update_all=true&when_not_matched_insert_all=true&"
             "when_matched_update_all_filt=target.id+%3C+2&use_lsm=false\n",
    ON_TABLE
    "query/\n{'k':2,'offset':1,'vector':[[1,2],[3,4.5]],'filter':'id > 0','prefilter':false,"
    "'distance_type':'dot','ef':9,'lower_bound':-9,'columns':['id'],'version':2}",
    ON_TABLE
    "query/\n{'columns':{'a':'id + 1'},'order_by':[{'column_name':'a','ascending':false}]}",
    ON_TABLE "query/\n{'filter':'_rowid IN (2, 0, 77)','with_row_id':true,'columns':['_rowid']}",
    ON_TABLE "query/\n{'filter':'_rowoffset = 1','columns':['text','_rowoffset'],'k':1}",
    ON_TABLE "query/\n{'full_text_query':{'query':{'boolean':{'must':[" MATCH "],'must_not':["
             "{'phrase':{'terms':'a b','slop':1}}],'should':[{'multi_match':{'query':'red',"
             "'columns':['text'],'boost':[3]}}]}}}}",
    ON_TABLE "explain_plan/\n{'query':{'full_text_query':{'query':'red','columns':['text']}}}",
    ON_TABLE "count_rows/\n{'predicate':'id < 2'}",
    ON_TABLE "update/\n{'updates':[['id','id + 1']],'predicate':'id = 1'}",
    ON_TABLE "delete/\n{'predicate':'id = 1'}",
    ON_TABLE "describe/\n{'version':1}",
    ON_TABLE "stats/\n{}",
    ON_TABLE
    "create_index/\n{'column':'`text`','index_type':'FTS','language':'French','stem':true}",
    ON_TABLE "create_index/\n{'column':'v','index_type':'IVF_PQ','metric_type':'l2','m':8}",
    ON_TABLE "index/a%20b/stats/\n{}",
    ON_TABLE "add_columns/\n{'new_columns':[{'name':'x','expression':'id * 2'}]}",
    ON_TABLE "alter_columns/\n{'alterations':[{'path':'text','rename':'x','nullable':true}]}",
    ON_TABLE "drop_columns/\n{'columns':['text','v']}",
    ON_TABLE "set_lsm_write_spec/\n{'sharding':{'mode':'bucket','column':'id','num_buckets':2},"
             "'maintained_indexes':[],'writer_config_defaults':{'durability':'os'}}",
    ON_TABLE "enable_rte/\n{'sharding':{'mode':'unsharded'},'maintained_indexes':null}",
    ON_TABLE "get_rte_stats/\n{'include_sstable_rows':true}",
    ON_TABLE "update_field_metadata/\n{'updates':[{'path':'id','replace':false,'metadata':"
             "{'lance-schema:unenforced-primary-key:position':'1'}}]}",
    ON_TABLE "query/\n{'use_rte':false,'full_text_query':{'query':{'multi_match':{'query':'red',"
             "'match_queries':[{'terms':'red','column':'text','max_expansions':50}]}}}}",
    ON_TABLE "create_index/?exist_ok=true\n{'column':'id','index_type':'BTREE'}",
    "GET /v1/server/info\n",
    ON_TABLE "tags/create/\n{'tag':'a','version':1}",
    "GET /v1/namespace/%24/table/list?limit=1&page_token=a\n",
};

static service shared;
static buffer arrow_rows;

static void must(upw_status rc) {
    if (rc != UPW_OK) abort();
}

static bool write_rows(void *to, const void *from, size_t size) {
    return buffer_try_add(to, (span){from, size});
}

static span sample_rows(void) {
    if (arrow_rows.size) return buffer_span(&arrow_rows);
    upw_schema *schema;
    upw_builder *b;
    upw_batch *rows;
    upw_ipc_writer *writer;
    must(upw_schema_parse("id int64, text string, v vector(2)", &schema, NULL));
    must(upw_builder_new(schema, &b, NULL));
    for (int id = 0; id < 3; id++) {
        must(upw_builder_append(upw_builder_child(b, 0), upw_int(id), NULL));
        must(upw_builder_append(upw_builder_child(b, 1), upw_text("a red hat"), NULL));
        must(upw_builder_append_floats(upw_builder_child(b, 2), (float[]){id, 1}, 2, NULL));
        must(upw_builder_end(b, NULL));
    }
    must(upw_builder_finish(b, &rows, NULL));
    must(upw_ipc_writer_open(write_rows, &arrow_rows, schema, &writer, NULL));
    must(upw_ipc_writer_write(writer, rows, NULL));
    must(upw_ipc_writer_finish(writer, NULL));
    upw_ipc_writer_free(writer);
    upw_batch_free(rows);
    upw_builder_free(b);
    upw_schema_free(schema);
    return buffer_span(&arrow_rows);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    if (seed % 16) return LLVMFuzzerMutate(data, size, most);
    buffer made = {0};
    const char *sample = samples[seed / 16 % COUNT_OF(samples)];
    for (const char *at = sample; *at; at++) buffer_put_char(&made, *at == '\'' ? '"' : *at);
    if (sample[0] == 'P' && sample[strlen(sample) - 1] == '\n') buffer_add(&made, sample_rows());
    size = MIN(made.size, most);
    if (size) memcpy(data, made.data, size);
    buffer_free(&made);
    return size;
}

/* Says whether a table may have changed. */
static bool serve(const char *method, const char *target, span body) {
    request r = {&shared};
    upw_error err;
    span first = {body.data, body.size / 2};
    upw_status rc = request_route(&r, method, target, &err);
    if (rc == UPW_OK && r.route->table != TABLE_NONE && strchr(r.names[0], '/')) abort();
    if (rc == UPW_OK) rc = request_add_body(&r, first, &err);
    if (rc == UPW_OK) rc = request_add_body(&r, span_after(body, first.size), &err);
    if (rc == UPW_OK)
        request_run(&r);
    else
        request_fail(&r, &err);
    for (int parts = 0; r.reply.cursor && parts < 4; parts++) request_continue(&r);
    /* Nothing that a client sends is the server's fault, and every refusal gives a reason. */
    if (r.reply.status == 500 || r.reply.status == 507 || !r.reply.content_type) abort();
    if (r.failed != (r.reply.status != 200) || (r.failed && r.reply.body.size < 5)) abort();
    bool changed = rc == UPW_OK && r.route->changes;
    request_free(&r);
    if (shared.metrics.body_bytes) abort();
    return changed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *start = (const char *)data, *end = size ? memchr(start, '\n', size) : NULL;
    if (!end) return 0;
    if (!shared.tables) {
        upw_open_options opening = {sizeof opening, .manual_maintenance = true, .threads = 1};
        service_start(&shared, pool_new("memory://fuzz", &opening, 4), 1 << 20);
        serve("POST", "/v1/table/t/create/", sample_rows());
    }
    char *method = span_copy(span_between(start, end)), *target = strchrnul(method, ' ');
    if (*target) *target++ = '\0';
    if (serve(method, target, span_between(end + 1, start + size))) {
        upw_error err;
        must(service_end(&shared, &err));
        shared.tables = NULL;
    }
    free(method);
    return 0;
}
