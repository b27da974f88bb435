/* Upserts, deletions by key, appends and overwrites. On the LSM path only the last look at the old
 * rows. */
#include "write/embedded.h"
#include "write/input.h"
#include "write/merge.h"
#include "write/route.h"

/* For rows that keep nothing of any stored row. */
static upw_status conform_whole(const catalog *c, const given_rows *given, array **out,
                                upw_error *err) {
    if (LIKELY(!embeddings_declared(&c->embeddings)))
        return input_conform(c, given, NULL, out, err);
    array *rows;
    TRY(embedded_check_columns(c, given, err));
    TRY(input_conform(c, given, NULL, &rows, err));
    return array_conclude(rows, embedded_check_whole(c, given, rows, err), out);
}

static upw_status commit_to_log(write_call *call, const given_rows *given, row_changes changes,
                                upw_error *err) {
    size_t count = changes.rows->length;
    if (!count || call->options.check_only) return UPW_OK;
    static const bool one_deletion = true;
    bool *all = NULL;
    if (given->keys_only && count > 1) {
        TRY(ALLOC(all, count, err));
        for (size_t i = 0; i < count; i++) all[i] = true;
    }
    if (given->keys_only) changes.deletes = all ? all : &one_deletion;
    upw_status rc =
        table_write(call->table, &changes, route_commit_options(call), &call->result.ticket, err);
    mem_free(all);
    return rc;
}

static upw_status log_rows(write_call *call, const catalog *c, const given_rows *given,
                           upw_error *err) {
    row_changes changes = {c, NULL, given->deletes};
    TRY(conform_whole(c, given, &changes.rows, err));
    call->result.rows = changes.rows->length;
    upw_status rc = commit_to_log(call, given, changes, err);
    array_unref(changes.rows);
    return rc;
}

static upw_status attempt_by_key(write_call *call, const catalog *c, const void *request,
                                 upw_error *err) {
    const given_rows *given = request;
    TRY(catalog_require_key(c, err));
    bool keeps_values = call->options.partial && !given->keys_only &&
                        given->rows->child_count < catalog_column_count(c);
    if (route_takes_lsm(call, c) && !keeps_values) return log_rows(call, c, given, err);
    merge_request upsert = {given, {.update_matched = true, .insert_unmatched = true}};
    return merge_attempt(call, c, &upsert, err);
}

upw_status write_by_key(write_call *call, const given_rows *given, upw_error *err) {
    return route_write(call, attempt_by_key, given, err);
}

static upw_status resolve_append(const write_call *call, const void *request, resolution *out,
                                 upw_error *err) {
    (void)call;
    TRY(conform_whole(out->snapshot->catalog, request, &out->rows, err));
    out->inserted = out->rows->length;
    return UPW_OK;
}

static upw_status attempt_append(write_call *call, const catalog *c, const void *request,
                                 upw_error *err) {
    if (!route_takes_lsm(call, c))
        return route_resolved(call, c, NULL, resolve_append, request, err);
    return c->key_count ? attempt_by_key(call, c, request, err) : log_rows(call, c, request, err);
}

upw_status write_append(write_call *call, const given_rows *given, upw_error *err) {
    return route_write(call, attempt_append, given, err);
}

static upw_status resolve_overwrite(const write_call *call, const void *request, resolution *out,
                                    upw_error *err) {
    TRY(resolve_append(call, request, out, err));
    TRY(select_rows(out->snapshot, NULL, &out->removed, err));
    out->deleted = out->removed.count;
    return UPW_OK;
}

static upw_status attempt_overwrite(write_call *call, const catalog *c, const void *request,
                                    upw_error *err) {
    return route_resolved(call, c, NULL, resolve_overwrite, request, err);
}

upw_status write_overwrite(write_call *call, const given_rows *given, upw_error *err) {
    return route_write(call, attempt_overwrite, given, err);
}
