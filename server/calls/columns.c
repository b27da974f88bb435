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

static upw_status read_change(members *m, const char **path, upw_column_change *out) {
    *out = (upw_column_change){.struct_size = sizeof *out};
    *path = need_text(m, "path");
    out->rename = take_text(m, "rename");
    out->make_nullable = take_flag(m, "nullable");
    out->make_non_nullable = !out->make_nullable && has_member(m, "nullable");
    if (take_value(m, "data_type"))
        members_fail(m, UPW_UNSUPPORTED,
                     "changing a column's type is not supported; add a column that casts it, drop "
                     "the old one, and rename");
    return members_end(m);
}

upw_status call_alter_columns(request *r, upw_error *err) {
    const json_t *list = need_list(&r->options, "alterations");
    TRY(members_end(&r->options));
    size_t count = json_array_size(list);
    const char **paths = scratch_allocate(&r->scratch, count, sizeof *paths);
    upw_column_change *changes = scratch_allocate(&r->scratch, count, sizeof *changes);
    for (size_t i = 0; i < count; i++) {
        members m = members_within(&r->options, json_array_get(list, i), "each of 'alterations'");
        TRY(read_change(&m, &paths[i], &changes[i]));
    }
    for (size_t i = 0; i < count; i++) {
        upw_status rc = upw_alter_column(r->table, paths[i], &changes[i], err);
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
