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
    TRY(upw_alter_columns(r->table, paths, (const upw_column_change *const *)changes, count, err));
    return reply_version(r, err);
}

upw_status call_drop_columns(request *r, upw_error *err) {
    size_t count;
    const char *const *paths = take_texts(&r->options, "columns", &count);
    TRY(members_end(&r->options));
    if (count == 0) return INVALID(err, "'columns' needs at least one column");
    TRY(upw_drop_columns(r->table, paths, count, err));
    return reply_version(r, err);
}
