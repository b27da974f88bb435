/* Upserts, deletions by key, appends and overwrites. On the LSM path only the last look at the old
 * rows. */
#include "write/embedded.h"
#include "write/groups.h"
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

/* The log takes a write's deletions before its upserts. So an upsert is left out if a later row
 * deletes its key. `order` has room for every row. */
static upw_status separate_deletions(const array *rows, const bool *deletes, uint32_t *order,
                                     row_changes *out, upw_error *err) {
    const catalog *c = out->catalog;
    array *key[UPW_MAX_KEY_COLUMNS];
    for (size_t i = 0; i < c->key_count; i++) key[i] = rows->children[c->key[i]];
    size_t count = rows->length, deletions = 0, upserts = 0;
    groups by_key = {0};
    bool *ends_deleted = NULL;
    upw_status rc;
    CHECK(groups_init(&by_key, key, c->key_count, err));
    CHECK(ALLOC(ends_deleted, count, err));
    for (size_t row = count; row-- > 0;)
        ends_deleted[row] =
            deletes[row] || (by_key.next[row] != NO_ROW && ends_deleted[by_key.next[row]]);
    for (uint32_t row = 0; row < count; row++)
        if (deletes[row]) order[deletions++] = row;
    for (uint32_t row = 0; row < count; row++)
        if (!ends_deleted[row]) order[deletions + upserts++] = row;
    out->deletions = (row_list){rows, order, deletions};
    out->upserts = (row_list){rows, order + deletions, upserts};
done:
    mem_free(ends_deleted);
    groups_free(&by_key);
    return rc;
}

static upw_status commit_to_log(write_call *call, const catalog *c, const given_rows *given,
                                const array *rows, upw_error *err) {
    if (!rows->length || call->options.check_only) return UPW_OK;
    bool deletes =
        given->keys_only || (given->deletes && memchr(given->deletes, true, rows->length));
    bool upserts = !deletes || (given->deletes && memchr(given->deletes, false, rows->length));
    row_changes changes = {c};
    uint32_t *order = NULL;
    upw_status rc;
    if (deletes && upserts) {
        CHECK(ALLOC(order, rows->length, err));
        CHECK(separate_deletions(rows, given->deletes, order, &changes, err));
    } else {
        *(deletes ? &changes.deletions : &changes.upserts) = row_list_of(rows);
    }
    rc = table_write(call->table, &changes, route_commit_options(call), &call->result.ticket, err);
done:
    mem_free(order);
    return rc;
}

static upw_status log_rows(write_call *call, const catalog *c, const given_rows *given,
                           upw_error *err) {
    array *rows;
    TRY(conform_whole(c, given, &rows, err));
    call->result.rows = rows->length;
    upw_status rc = commit_to_log(call, c, given, rows, err);
    array_unref(rows);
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
    array *rows;
    TRY(conform_whole(out->snapshot->catalog, request, &rows, err));
    out->inserted = rows->length;
    upw_status rc = resolution_add(out, rows, err);
    array_unref(rows);
    return rc;
}

static upw_status attempt_append(write_call *call, const catalog *c, const void *request,
                                 upw_error *err) {
    if (c->key_count) return attempt_by_key(call, c, request, err);
    if (route_takes_lsm(call, c)) return log_rows(call, c, request, err);
    return route_resolved(call, c, (write_extent){0}, resolve_append, request, err);
}

upw_status write_append(write_call *call, const given_rows *given, upw_error *err) {
    return route_write(call, attempt_append, given, err);
}

static upw_status resolve_overwrite(const write_call *call, const void *request, resolution *out,
                                    upw_error *err) {
    if (out->edit && out->snapshot->catalog->key_count) base_edit_keep_last_of_each_key(out->edit);
    TRY(resolve_append(call, request, out, err));
    selected_rows all;
    upw_status rc = selected_find(out->snapshot, NULL, &all, err);
    out->deleted = all.count;
    if (rc == UPW_OK) rc = resolution_remove_selected(out, &all, 0, err);
    selected_free(&all);
    return rc;
}

static upw_status attempt_overwrite(write_call *call, const catalog *c, const void *request,
                                    upw_error *err) {
    const given_rows *given = request;
    return route_resolved(call, c, (write_extent){.given = given->rows}, resolve_overwrite, request,
                          err);
}

upw_status write_overwrite(write_call *call, const given_rows *given, upw_error *err) {
    return route_write(call, attempt_overwrite, given, err);
}
