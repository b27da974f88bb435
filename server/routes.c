#include "routes.h"

#include "calls/calls.h"
#include "names.h"
#include "reply.h"

enum { MAX_SEGMENTS = 6, MAX_ARGUMENTS = 64 };
enum { CALL_SEGMENT = 3 }; /* In v1/table/NAME/CALL. */

static handler call_health, call_metrics, call_server_info;

#define ON_TABLE(name, path, handle) name, "POST", "v1/table/*/" path, handle
#define READ(name, path, handle) ON_TABLE(name, path, handle), TABLE_SHARED
#define CHANGE(name, handle) ON_TABLE(name, name, handle), TABLE_SHARED, true

static const route routes[] = {
    {READ("query", "query", call_query)},
    {CHANGE("merge_insert", call_merge_insert), BODY_ARROW},
    {CHANGE("insert", call_insert), BODY_ARROW},
    {CHANGE("update", call_update)},
    {CHANGE("delete", call_delete)},
    {READ("count_rows", "count_rows", call_count_rows)},
    {READ("explain_plan", "explain_plan", call_explain_plan)},
    {READ("analyze_plan", "analyze_plan", call_analyze_plan)},

    {"list_tables", "GET", "v1/table", call_list_tables},
    {"list_tables_of_namespace", "GET", "v1/namespace/*/table/list", call_list_tables},
    {"list_namespaces", "GET", "v1/namespace/*/list", call_list_namespaces},
    {ON_TABLE("create", "create", call_create), TABLE_EXCLUSIVE, true, BODY_ARROW},
    {ON_TABLE("drop", "drop", call_drop), TABLE_EXCLUSIVE, true},
    {READ("describe", "describe", call_describe)},
    {READ("stats", "stats", call_stats)},

    {CHANGE("create_index", call_create_index)},
    {READ("list_indexes", "index/list", call_list_indexes)},
    {READ("index_stats", "index/*/stats", call_index_stats)},
    {ON_TABLE("drop_index", "index/*/drop", call_drop_index), TABLE_SHARED, true},
    {READ("prewarm_index", "index/*/prewarm", call_prewarm_index)},
    {READ("prewarm_data", "page_cache/prewarm", call_prewarm_data)},
    {CHANGE("add_columns", call_add_columns), BODY_EITHER},
    {CHANGE("alter_columns", call_alter_columns)},
    {CHANGE("drop_columns", call_drop_columns)},
    {CHANGE("update_field_metadata", call_update_field_metadata)},

    /* Each of these also goes by its current name (names.h). */
    {ON_TABLE("set_lsm_write_spec", "set_lsm_write_spec", call_set_spec), TABLE_EXCLUSIVE, true},
    {CHANGE("unset_lsm_write_spec", call_unset_spec)},
    {READ("get_lsm_write_spec", "get_lsm_write_spec", call_get_spec)},
    {CHANGE("flush_lsm", call_flush)},
    {CHANGE("compact_lsm", call_compact)},
    {CHANGE("checkpoint_lsm", call_checkpoint)},
    {READ("get_lsm_stats", "get_lsm_stats", call_lsm_stats)},

    {READ("list_versions", "version/list", call_list_versions)},
    {CHANGE("restore", call_restore)},
    {READ("list_tags", "tags/list", call_list_tags)},
    {READ("tag_version", "tags/version", call_tag_version)},
    {ON_TABLE("create_tag", "tags/create", call_create_tag), TABLE_SHARED, true},
    {ON_TABLE("update_tag", "tags/update", call_update_tag), TABLE_SHARED, true},
    {ON_TABLE("delete_tag", "tags/delete", call_delete_tag), TABLE_SHARED, true},

    {"server_info", "GET", "v1/server/info", call_server_info},
    {"health", "GET", "health", call_health, .audience = ANYONE},
    {"metrics", "GET", "metrics", call_metrics, .audience = OPERATORS},
};
_Static_assert(COUNT_OF(routes) < MAX_ROUTES, "each route needs its metrics, and so does none");

size_t route_number(const route *which) {
    return which ? (size_t)(which - routes) : COUNT_OF(routes);
}

static const char *route_name(size_t number) {
    return number < COUNT_OF(routes) ? routes[number].name : "unknown";
}

static upw_status call_health(request *r, upw_error *err) {
    return reply_json(r, json_pack("{ss}", "status", "ok"), err);
}

/* Clients require the releases of Lance and LanceDB that the server is built on. It has neither. */
static upw_status call_server_info(request *r, upw_error *err) {
    TRY(members_end(&r->options));
    json_t *build = json_pack("{so ss sn}", "release", json_sprintf("upwell %s", upw_version()),
                              "git_sha", "", "build_date");
    return reply_json(r,
                      json_pack("{so ss ss si sn sn sn sn}", "query_node", build, "lance_version",
                                "", "lancedb_version", "", "function_worker_protocol_version", 0,
                                "configured_query_node_image", "configured_job_worker_image",
                                "configured_sql_job_image", "configured_gpu_worker_image"),
                      err);
}

static upw_status call_metrics(request *r, upw_error *err) {
    (void)err;
    metrics_write(&r->service->metrics, route_name, r->service->tables, &r->reply.body);
    r->reply.content_type = "text/plain; version=0.0.4; charset=utf-8";
    return UPW_OK;
}

/* ---- The target ---- */

/* Takes what comes before the separator off the text, with the separator. */
static span cut(span *text, char separator) {
    const char *at = memchr(text->data, separator, text->size);
    span first = at ? span_between(text->data, at) : *text;
    *text = span_after(*text, first.size + (at != NULL));
    return first;
}

static int hex_value(char c) {
    if (is_digit(c)) return c - '0';
    return lower(c) >= 'a' && lower(c) <= 'f' ? lower(c) - 'a' + 10 : -1;
}

/* `plus` is what a + stands for. */
static upw_status decode(request *r, span text, char plus, const char **out, upw_error *err) {
    char *to = scratch_allocate(&r->scratch, text.size + 1, 1);
    *out = to;
    for (size_t i = 0; i < text.size; i++) {
        int byte = (uint8_t)(text.data[i] == '+' ? plus : text.data[i]);
        if (byte == '%') {
            int high = i + 2 < text.size ? hex_value(text.data[i + 1]) : -1;
            int low = high >= 0 ? hex_value(text.data[i + 2]) : -1;
            if (low < 0) return INVALID(err, "a %% in the URL needs two hexadecimal digits");
            byte = high * 16 + low;
            i += 2;
        }
        if (byte == 0) return INVALID(err, "the URL holds a NUL");
        *to++ = (char)byte;
    }
    return UPW_OK;
}

/* An argument that is repeated becomes a list. */
static upw_status add_argument(request *r, span written, upw_error *err) {
    const char *name, *text;
    TRY(decode(r, cut(&written, '='), ' ', &name, err));
    TRY(decode(r, written, ' ', &text, err));
    json_t *earlier = json_object_get(r->document, name), *value = json_string(text);
    int failed = json_is_array(earlier) ? json_array_append_new(earlier, value)
                 : earlier
                     ? json_object_set_new(r->document, name, json_pack("[Oo]", earlier, value))
                     : json_object_set_new(r->document, name, value);
    return failed ? INVALID(err, "the URL's arguments are not UTF-8") : UPW_OK;
}

static upw_status read_arguments(request *r, span arguments, upw_error *err) {
    r->document = json_object();
    for (size_t count = 0; arguments.size; count++) {
        if (count == MAX_ARGUMENTS)
            return FAIL(err, UPW_LIMIT, "a URL has at most %d arguments", MAX_ARGUMENTS);
        span argument = cut(&arguments, '&');
        if (argument.size) TRY(add_argument(r, argument, err));
    }
    return UPW_OK;
}

static bool matches(const route *which, const span *segments, size_t count, span starred[2]) {
    span pattern = span_of(which->path);
    starred[0] = starred[1] = (span){0};
    for (size_t i = 0, stars = 0; i < count; i++) {
        if (pattern.size == 0) return false;
        span wanted = cut(&pattern, '/');
        if (wanted.data[0] == '*')
            starred[stars++] = segments[i];
        else if (!span_equal(wanted, segments[i]))
            return false;
    }
    return pattern.size == 0;
}

/* A slash at the end makes no difference. */
static const route *find_route(span path, span starred[2], bool *current_names) {
    span segments[MAX_SEGMENTS];
    size_t count = 0;
    if (cut(&path, '/').size) return NULL;
    while (path.size && count < MAX_SEGMENTS) segments[count++] = cut(&path, '/');
    const char *old = count == CALL_SEGMENT + 1 ? old_name_of_call(segments[CALL_SEGMENT]) : NULL;
    if (old) segments[CALL_SEGMENT] = span_of(old);
    *current_names = old != NULL;
    for (size_t i = 0; i < COUNT_OF(routes) && path.size == 0; i++)
        if (matches(&routes[i], segments, count, starred)) return &routes[i];
    return NULL;
}

upw_status request_route(request *r, const char *method, const char *target, upw_error *err) {
    span arguments = span_of(target), path = cut(&arguments, '?'), starred[2];
    /* Not 404, which clients report as a missing table. */
    if (!(r->route = find_route(path, starred, &r->current_names)))
        return REFUSE(r, 501, err, "%s is not supported by Upwell's server", excerpt(path).text);
    if (strcmp(method, r->route->method) != 0 &&
        (strcmp(method, "HEAD") != 0 || strcmp(r->route->method, "GET") != 0))
        return REFUSE(r, 405, err, "%s is not supported here; use %s",
                      excerpt(span_of(method)).text, r->route->method);
    for (size_t i = 0; i < 2 && starred[i].data; i++)
        TRY(decode(r, starred[i], '+', &r->names[i], err));
    if (r->route->table != TABLE_NONE) TRY(check_table_name(r->names[0], err));
    return read_arguments(r, arguments, err);
}
