/* Listing, creating and dropping tables. */
#include "calls/calls.h"
#include "reply.h"

static upw_status require_root_namespace(request *r, upw_error *err) {
    const char *delimiter = take_text(&r->options, "delimiter");
    if (!r->names[0] || strcmp(r->names[0], delimiter ? delimiter : "$") == 0) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED, "namespaces are not supported");
}

upw_status call_list_tables(request *r, upw_error *err) {
    const char *after = take_text(&r->options, "page_token");
    uint64_t limit = take_number(&r->options, "limit", INT64_MAX);
    if (!has_member(&r->options, "limit")) limit = UINT64_MAX;
    TRY(require_root_namespace(r, err));
    TRY(members_end(&r->options));
    char *text;
    TRY(pool_list(r->service->tables, &text, err));
    json_t *all = request_keep_report(r, text), *page = json_array(), *last = NULL, *token = NULL;
    for (size_t i = 0; i < json_array_size(all); i++) {
        json_t *name = json_array_get(all, i);
        upw_error unservable;
        if (after && strcmp(json_string_value(name), after) <= 0) continue;
        if (check_table_name(json_string_value(name), &unservable) != UPW_OK) continue;
        if (json_array_size(page) < limit)
            json_array_append(page, last = name);
        else
            token = last;
    }
    return reply_json(r, json_pack("{so sO*}", "tables", page, "page_token", token), err);
}

upw_status call_list_namespaces(request *r, upw_error *err) {
    ignore_members(&r->options, "limit|page_token");
    TRY(require_root_namespace(r, err));
    TRY(members_end(&r->options));
    return reply_json(r, json_pack("{s[]}", "namespaces"), err);
}

static upw_status drop_held(pooled_table *t, upw_error *err) {
    pooled_close(t);
    return upw_drop_table(t->uri, &t->opening, err);
}

upw_status call_drop(request *r, upw_error *err) {
    TRY(members_end(&r->options));
    TRY(drop_held(r->lease, err));
    return reply_done(r, err);
}

/* Tries the creation in memory, so that bad rows neither cost an old table nor leave a new one.
 * Gives the columns that the table would have. */
static upw_status rehearse(const request *r, upw_schema **columns, upw_error *err) {
    buffer uri = {0};
    buffer_printf(&uri, "memory://rehearsal-%s", r->lease->name);
    upw_open_options opening = {.struct_size = sizeof opening, .manual_maintenance = true};
    upw_write_options checking = {.struct_size = sizeof checking, .check_only = true};
    upw_table *trial = NULL;
    upw_status rc =
        upw_create(buffer_text(&uri), upw_batch_schema(r->rows), NULL, &opening, &trial, err);
    if (rc == UPW_OK) rc = upw_add(trial, r->rows, &checking, NULL, err);
    if (rc == UPW_OK) rc = upw_table_schema(trial, columns, err);
    upw_close(trial, NULL);
    buffer_free(&uri);
    return rc;
}

/* `a` is the table's. It may have become a key since it was created as `b`. */
static upw_status is_same_column(const upw_field *a, const upw_field *b, bool *same,
                                 upw_error *err) {
    char *types[2] = {0};
    upw_status rc = upw_field_type_text(a, &types[0], err);
    if (rc == UPW_OK) rc = upw_field_type_text(b, &types[1], err);
    *same = rc == UPW_OK && strcmp(upw_field_name(a), upw_field_name(b)) == 0 &&
            strcmp(types[0], types[1]) == 0 &&
            (!upw_field_key_position(b) || upw_field_key_position(a) == upw_field_key_position(b));
    upw_free(types[0]);
    upw_free(types[1]);
    return rc;
}

static upw_status require_same_columns(request *r, const upw_schema *wanted, upw_error *err) {
    upw_schema *schema, *given = NULL;
    TRY(pooled_open(r->lease, err));
    TRY(upw_table_schema(r->lease->table, &schema, err));
    upw_status rc = upw_schema_as_table(wanted, &given, err);
    const upw_field *a = upw_schema_root(schema), *b = upw_schema_root(given);
    bool same = rc == UPW_OK && upw_field_child_count(a) == upw_field_child_count(b);
    for (size_t i = 0; same && i < upw_field_child_count(a); i++)
        rc = is_same_column(upw_field_child(a, i), upw_field_child(b, i), &same, err);
    upw_schema_free(schema);
    upw_schema_free(given);
    if (same || rc != UPW_OK) return rc;
    /* After "already exists" the client would open the table regardless. */
    return INVALID(err, "there is a table '%s' with another schema", r->lease->name);
}

/* The checkpoint puts the rows in the base table, where any Lance reader sees them. */
static upw_status fill_new_table(request *r, upw_error *err) {
    size_t rows = upw_batch_rows(r->rows);
    upw_status rc = rows ? upw_add(r->lease->table, r->rows, NULL, NULL, err) : UPW_OK;
    if (rows && rc == UPW_OK) rc = upw_checkpoint(r->lease->table, err);
    upw_error later;
    if (rc == UPW_OK)
        r->service->metrics.written_rows += rows;
    else if (drop_held(r->lease, &later) != UPW_OK)
        extend_error(err, "; the table is left, as dropping it failed: %s", later.message);
    return rc;
}

enum { CREATE, OVERWRITE, EXIST_OK };

static upw_status create(request *r, int mode, const upw_schema *columns, upw_error *err) {
    upw_set_interrupt(NULL); /* Not between the old table and the new. */
    pooled_table *t = r->lease;
    upw_status rc = mode == OVERWRITE ? drop_held(t, err) : UPW_OK;
    if (rc != UPW_NOT_FOUND) TRY(rc);
    upw_table *made;
    rc = upw_create(t->uri, upw_batch_schema(r->rows), NULL, &t->opening, &made, err);
    if (rc == UPW_EXISTS && mode == EXIST_OK) {
        TRY(require_same_columns(r, columns, err));
        return reply_done(r, err);
    }
    /* Clients look for the last two words. */
    if (rc == UPW_EXISTS) return FAIL(err, rc, "table '%s' already exists", t->name);
    TRY(rc);
    pooled_close(t); /* That of a table which another process dropped. */
    t->table = made;
    TRY(fill_new_table(r, err));
    return reply_done(r, err);
}

upw_status call_create(request *r, upw_error *err) {
    int mode = take_choice(&r->options, "mode", "create|overwrite|exist_ok");
    TRY(members_end(&r->options));
    upw_schema *columns;
    TRY(rehearse(r, &columns, err));
    upw_status rc = create(r, mode, columns, err);
    upw_schema_free(columns);
    return rc;
}
