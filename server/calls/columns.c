/* Adding, changing and dropping columns. */
#include "calls/calls.h"
#include "reply.h"

upw_status call_add_columns(request *r, upw_error *err) {
    if (r->rows) {
        TRY(members_end(&r->options));
        if (upw_batch_rows(r->rows)) return INVALID(err, "new columns take a schema without rows");
        TRY(upw_add_columns(r->table, NULL, upw_batch_schema(r->rows), err));
        return reply_version(r, err);
    }
    const json_t *list = need_list(&r->options, "new_columns");
    TRY(members_end(&r->options));
    size_t count = json_array_size(list);
    upw_setting *columns = scratch_allocate(&r->scratch, count, sizeof *columns);
    for (size_t i = 0; i < count; i++) {
        members m = members_within(&r->options, json_array_get(list, i), "each of 'new_columns'");
        columns[i].key = need_text(&m, "name");
        columns[i].value = take_text(&m, "expression");
        TRY(members_end(&m));
        if (!columns[i].value) return INVALID(err, "'expression' is missing");
    }
    TRY(upw_add_computed_columns(r->table, columns, count, err));
    return reply_version(r, err);
}

/* Each change is a commit of its own, and a client must not send the earlier ones again. */
static upw_status fail_after(request *r, size_t made, upw_status rc, upw_error *err) {
    if (made == 0) return rc;
    extend_error(err, "; %s before it stayed", counted(made, "change").text);
    r->reply.status = rc == UPW_INVALID || rc == UPW_UNSUPPORTED || rc == UPW_NOT_FOUND ? 400 : 507;
    return rc;
}

upw_status call_alter_columns(request *r, upw_error *err) {
    const json_t *list = need_list(&r->options, "alterations");
    TRY(members_end(&r->options));
    size_t count = json_array_size(list);
    const char **paths = scratch_allocate(&r->scratch, count, sizeof *paths);
    upw_column_change **changes = scratch_allocate(&r->scratch, count, sizeof *changes);
    for (size_t i = 0; i < count; i++) {
        members m = members_within(&r->options, json_array_get(list, i), "each of 'alterations'");
        paths[i] = need_text(&m, "path");
        TRY(TAKE_OPTIONS(&m, upw_column_change, NULL, &changes[i]));
    }
    for (size_t i = 0; i < count; i++) {
        upw_status rc = upw_alter_column(r->table, paths[i], changes[i], err);
        if (rc != UPW_OK) return fail_after(r, i, rc, err);
    }
    return reply_version(r, err);
}

upw_status call_drop_columns(request *r, upw_error *err) {
    size_t count;
    const char *const *paths = take_texts(&r->options, "columns", &count);
    TRY(members_end(&r->options));
    if (count == 0) return INVALID(err, "'columns' needs at least one column");
    for (size_t i = 0; i < count; i++) {
        upw_status rc = upw_drop_column(r->table, paths[i], err);
        if (rc != UPW_OK) return fail_after(r, i, rc, err);
    }
    return reply_version(r, err);
}
