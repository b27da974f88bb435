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

upw_status call_drop(request *r, upw_error *err) {
    TRY(members_end(&r->options));
    pooled_close(r->lease);
    TRY(upw_drop_table(r->lease->uri, &r->lease->opening, err));
    return reply_done(r, err);
}

/* A handle that is open follows an overwrite, so it stays, and its reads go on. */
static upw_status create(request *r, const upw_create_options *options, bool *made,
                         upw_error *err) {
    pooled_table *t = r->lease;
    upw_creation *creation;
    upw_table *table = NULL;
    TRY(upw_creation_begin(t->uri, upw_batch_schema(r->rows), options, &t->opening, &creation,
                           err));
    /* The open handle's queued writes are logged first, or an overwrite would lose them. */
    upw_status rc = t->table && options->overwrite ? upw_close_writers(t->table, err) : UPW_OK;
    if (rc == UPW_OK) rc = upw_creation_commit(creation, &table, err);
    *made = upw_creation_takes_rows(creation);
    upw_creation_free(creation);
    TRY(rc);
    if (t->table && upw_confirm(t->table, NULL, NULL) == UPW_OK &&
        upw_refresh(t->table, NULL) == UPW_OK)
        return upw_close(table, err);
    pooled_close(t);
    t->table = table;
    return UPW_OK;
}

upw_status call_create(request *r, upw_error *err) {
    upw_create_options *options;
    TRY(TAKE_OPTIONS(&r->options, upw_create_options, "mode", &options));
    TRY(members_end(&r->options));
    options->rows = r->rows;
    bool made;
    upw_status rc = create(r, options, &made, err);
    /* Clients know a duplicate by the words "already exists". With exist_ok this status means that
     * the columns differ, and on those words a client would open the table anyway. So that refusal
     * keeps the library's message. */
    if (rc == UPW_EXISTS && !options->exist_ok)
        return FAIL(err, rc, "table '%s' already exists", r->lease->name);
    TRY(rc);
    if (made) r->service->metrics.written_rows += upw_batch_rows(r->rows);
    return reply_done(r, err);
}
