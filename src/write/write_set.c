#include "write/write_set.h"

#include "arrow/sparse.h"
#include "base/interrupt.h"
#include "lance/file/writer.h"

/* What a memtable takes for a row beside its values. */
enum { BYTES_PER_LOGGED_ROW = 32 };

static upw_status leave_to_base(log_changes *log, upw_error *err) {
    log->needs_base = true;
    return FAIL(err, UPW_LIMIT, "the write does not suit the log");
}

static upw_status count_logged(log_changes *log, const array *rows, upw_error *err) {
    log->bytes += array_bytes(rows) + rows->length * BYTES_PER_LOGGED_ROW;
    return log->bytes > log->max_bytes ? leave_to_base(log, err) : UPW_OK;
}

upw_status write_set_add(write_set *r, const array *rows, upw_error *err) {
    const catalog *c = r->snapshot->catalog;
    if (!rows->length) return UPW_OK;
    TRY(file_version_holds_rows(c->manifest->file_version, c->schema, rows, err));
    r->adds = true;
    if (r->edit) return base_edit_append(r->edit, rows, err);
    if (!r->log) return UPW_OK;
    TRY(count_logged(r->log, rows, err));
    TRY(VEC_PUSH(r->log->new_rows, (array *)rows, err));
    array_ref(rows);
    return UPW_OK;
}

/* Rows that repeated a key before the table had one are all still live. A logged row of that key
 * would hide every one of them, where the filter chose only some. */
static upw_status require_sole_holders(const write_set *r, const array *key_columns,
                                       upw_error *err) {
    keys k = {0};
    key_rows holders = {0};
    upw_status rc;
    CHECK(
        keys_init(&k, (const array *const *)key_columns->children, key_columns->child_count, err));
    CHECK(snapshot_find_all(r->snapshot, &k, &holders, err));
    if (holders.count != k.count) rc = leave_to_base(r->log, err);
done:
    mem_free(holders.at);
    keys_free(&k);
    return rc;
}

static upw_status remove_by_log(write_set *r, const row_ref *rows, size_t count, unsigned flags,
                                upw_error *err) {
    const snapshot *s = r->snapshot;
    const catalog *c = s->catalog;
    bool may_repeat = flags & ROWS_FILTERED && rows[0].view < s->base_count;
    if (flags & ROWS_REPLACED && !may_repeat) return UPW_OK;
    array *key_columns;
    TRY(array_new_struct(c->key_count, count, &key_columns, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < c->key_count; i++)
        CHECK(rows_gather(s, c->key[i], rows, count, &key_columns->children[i], err));
    if (may_repeat) CHECK(require_sole_holders(r, key_columns, err));
    if (flags & ROWS_REPLACED) goto done;
    CHECK(count_logged(r->log, key_columns, err));
    CHECK(VEC_PUSH(r->log->deleted_keys, key_columns, err));
    key_columns = NULL;
done:
    array_unref(key_columns);
    return rc;
}

upw_status write_set_remove(write_set *r, const row_ref *rows, size_t count, unsigned flags,
                            upw_error *err) {
    if (!count) return UPW_OK;
    r->deletes = true;
    for (size_t i = 0; r->edit && i < count; i++)
        TRY(base_edit_delete(r->edit, rows[i].view, rows[i].row, err));
    return r->log ? remove_by_log(r, rows, count, flags, err) : UPW_OK;
}

upw_status write_set_remove_selected(write_set *r, const selected_rows *rows, unsigned flags,
                                     upw_error *err) {
    row_ref next = {0}, some[MAX_PIECE_ROWS];
    for (size_t count; (count = selected_list(rows, &next, some, COUNT_OF(some)));) {
        TRY(interrupt_check(err));
        TRY(write_set_remove(r, some, count, flags, err));
    }
    return UPW_OK;
}

/* Rows of the catalog's columns, null outside the key. */
static upw_status make_deletions(log_changes *log, const catalog *c, upw_error *err) {
    size_t rows = 0;
    for (size_t n = 0; n < log->deleted_keys.count; n++) rows += log->deleted_keys.at[n]->length;
    TRY(array_new_struct(catalog_column_count(c), rows, &log->deletions, err));
    for (size_t i = 0; i < c->key_count; i++) {
        builder b;
        TRY(builder_init(&b, catalog_column(c, c->key[i]), err));
        upw_status rc = builder_reserve(&b, rows, err);
        for (size_t n = 0; n < log->deleted_keys.count && rc == UPW_OK; n++) {
            const array *piece = log->deleted_keys.at[n]->children[i];
            rc = builder_append_range(&b, piece, 0, piece->length, err);
        }
        TRY(builder_conclude(&b, rc, &log->deletions->children[c->key[i]], err));
    }
    return array_fill_nulls(&c->fresh_schema->root, log->deletions, rows, err);
}

static void drop_pieces(log_changes *log) {
    while (log->deleted_keys.count) array_unref(log->deleted_keys.at[--log->deleted_keys.count]);
    while (log->new_rows.count) array_unref(log->new_rows.at[--log->new_rows.count]);
}

upw_status log_changes_finish(log_changes *log, const catalog *c, row_changes *out,
                              upw_error *err) {
    size_t pieces = log->new_rows.count;
    if (log->deleted_keys.count) TRY(make_deletions(log, c, err));
    if (pieces == 1) log->upserts = array_ref(log->new_rows.at[0]);
    if (pieces > 1)
        TRY(sparse_concat(&c->fresh_schema->root, log->new_rows.at, pieces, &log->upserts, err));
    drop_pieces(log);
    *out = (row_changes){c, row_list_of(log->deletions), row_list_of(log->upserts)};
    out->deletions.owned = true;
    out->upserts.owned = pieces > 1;
    return UPW_OK;
}

void log_changes_free(log_changes *log) {
    drop_pieces(log);
    mem_free(log->deleted_keys.at);
    mem_free(log->new_rows.at);
    array_unref(log->deletions);
    array_unref(log->upserts);
}

upw_status require_checkpointed(const snapshot *s, upw_error *err) {
    for (size_t i = s->base_count; i < s->views.count; i++)
        if (s->views.at[i].rows)
            return FAIL(err, UPW_CONFLICT, "another writer logged rows after the checkpoint");
    /* Such a row is only hidden, and would show again if its key's later row were deleted. */
    if (snapshot_has_repeated_keys(s))
        return FAIL(err, UPW_CONFLICT, "another tool repeated a key after the checkpoint");
    return UPW_OK;
}
