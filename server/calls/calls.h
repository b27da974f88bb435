/* The routes' handlers. Each reads its options whole, with members_end, before it acts. */
#ifndef UPW_SERVER_CALLS_H
#define UPW_SERVER_CALLS_H

#include "request.h"

#define USE_LSM "use_lsm|use_rte"
#define KEY_METADATA "lance-schema:unenforced-primary-key"

handler call_list_tables, call_list_namespaces, call_create, call_drop;
handler call_describe, call_stats;
handler call_insert, call_merge_insert, call_update, call_delete;
handler call_query, call_count_rows, call_explain_plan, call_analyze_plan;
handler call_create_index, call_list_indexes, call_index_stats, call_drop_index;
handler call_prewarm_index, call_prewarm_data;
handler call_add_columns, call_alter_columns, call_drop_columns, call_update_field_metadata;
handler call_set_spec, call_unset_spec, call_get_spec, call_flush, call_compact, call_checkpoint,
    call_lsm_stats;
handler call_list_versions, call_list_tags, call_tag_version, call_create_tag, call_update_tag,
    call_delete_tag, call_restore;

/* Answers a query whose filter lists row ids or offsets. `*taken` is false for any other. */
STATUS take_listed_rows(request *r, const upw_query *query, bool *taken, upw_error *err);

/* One of the library's JSON reports on the table, which lasts as long as the request. */
static inline STATUS fetch_report(request *r, upw_status (*make)(upw_table *, char **, upw_error *),
                                  json_t **out, upw_error *err) {
    char *text;
    TRY(make(r->table, &text, err));
    *out = request_keep_report(r, text);
    return UPW_OK;
}

static inline json_int_t integer_at(const json_t *object, const char *name) {
    return json_integer_value(json_object_get(object, name));
}

static inline const char *text_at(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

#endif
