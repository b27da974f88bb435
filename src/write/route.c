#include "write/route.h"

#include "lance/file/writer.h"
#include "lsm/stray.h"
#include "lsm/upgrade.h"

enum { MAX_SPEC_CHANGES = 8 };

upw_status route_write(write_call *call, write_attempt *attempt, const void *request,
                       upw_error *err) {
    for (int tries = 1;; tries++) {
        catalog *c;
        TRY(table_catalog(call->table, &c, err));
        upw_status rc = table_refuse_over_stray_rows(call->table, c, err);
        if (rc == UPW_OK && !call->options.check_only)
            rc = table_upgrade_for_write(call->table, &c, err);
        bool lsm = route_takes_lsm(call, c);
        if (rc == UPW_OK && !lsm && call->options.use_lsm == UPW_LSM_REQUIRED)
            rc = FAIL(err, UPW_INVALID,
                      "use_lsm is true, but the table has no LSM write spec; set one first");
        else if (rc == UPW_OK)
            rc = attempt(call, c, request, err);
        catalog_unref(c);
        if (rc != UPW_CONFLICT || !lsm || tries == MAX_SPEC_CHANGES) return rc;
    }
}

typedef struct resolved_write {
    write_call *call;
    resolver *resolve;
    const void *request;
    bool *deletes; /* Of what is logged. */
} resolved_write;

static upw_status resolve_against(resolved_write *w, const snapshot *s, resolution *r,
                                  upw_error *err) {
    const catalog *c = s->catalog;
    r->snapshot = s;
    TRY(w->resolve(w->call, w->request, r, err));
    if (r->rows) TRY(file_version_holds_rows(c->manifest->file_version, c->schema, r->rows, err));
    upw_write_result *result = &w->call->result;
    result->inserted = r->inserted;
    result->updated = r->updated;
    result->deleted = r->deleted;
    result->rows = r->inserted + r->updated + r->deleted;
    return UPW_OK;
}

/* Rows that hold just what a deletion needs: the key, and the column that routes it. */
static upw_status make_tombstones(const resolution *r, array **out, upw_error *err) {
    const catalog *c = r->snapshot->catalog;
    array *rows;
    TRY(array_new_struct(catalog_column_count(c), r->removed.count, &rows, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < rows->child_count && rc == UPW_OK; i++) {
        const field *f = catalog_column(c, i);
        if (r->removed.count && (f->key_position || (ptrdiff_t)i == c->shard_column))
            rc = rows_gather(r->snapshot, i, r->removed.at, r->removed.count, &rows->children[i],
                             err);
        else
            rc = array_nulls(f, r->removed.count, &rows->children[i], err);
    }
    return array_conclude(rows, rc, out);
}

/* Deletions come first, because a new row may take a key that another row gives up. */
static upw_status changes_to_log(resolved_write *w, const resolution *r, row_changes *out,
                                 upw_error *err) {
    if (r->rows && !r->removed.count) {
        out->rows = array_ref(r->rows);
        return UPW_OK;
    }
    TRY(NEW(w->deletes, r->removed.count + resolution_new_rows(r), err));
    for (size_t i = 0; i < r->removed.count; i++) w->deletes[i] = true;
    out->deletes = w->deletes;
    if (!r->rows) return make_tombstones(r, &out->rows, err);
    array *parts[] = {NULL, r->rows};
    TRY(make_tombstones(r, &parts[0], err));
    upw_status rc = array_concat(&out->catalog->fresh_schema->root, parts, 2, &out->rows, err);
    array_unref(parts[0]);
    return rc;
}

static upw_status resolve_for_log(void *context, const snapshot *s, row_changes *out,
                                  upw_error *err) {
    if (!s->catalog->has_spec) return FAIL(err, UPW_CONFLICT, "the write spec was unset");
    resolution r = {0};
    *out = (row_changes){.catalog = s->catalog};
    upw_status rc = resolve_against(context, s, &r, err);
    if (rc == UPW_OK) rc = changes_to_log(context, &r, out, err);
    resolution_free(&r);
    return rc;
}

static upw_status delete_from_base(base_edit *edit, const row_refs *rows, upw_error *err) {
    for (size_t i = 0; i < rows->count; i++)
        TRY(base_edit_delete(edit, rows->at[i].view, rows->at[i].row, err));
    return UPW_OK;
}

static upw_status plan_base_commit(void *context, const snapshot *s, base_edit *edit, change *c,
                                   bool *skip, upw_error *err) {
    TRY(require_checkpointed(s, err));
    resolution r = {0};
    upw_status rc;
    CHECK(resolve_against(context, s, &r, err));
    bool adds = resolution_new_rows(&r), deletes = r.removed.count || r.replaced.count;
    CHECK(delete_from_base(edit, &r.removed, err));
    CHECK(delete_from_base(edit, &r.replaced, err));
    if (adds) CHECK(base_edit_append(edit, r.rows, err));
    *skip = !adds && !deletes;
    c->kind = !adds ? CHANGE_DELETE : deletes ? CHANGE_UPDATE : CHANGE_APPEND;
done:
    resolution_free(&r);
    return rc;
}

static upw_status resolve_only(resolved_write *w, upw_error *err) {
    snapshot *s;
    TRY(table_snapshot(w->call->table, &s, err));
    resolution r = {0};
    memory_budget *outer = budget_enter(table_budget(w->call->table));
    upw_status rc = budget_leave(outer, resolve_against(w, s, &r, err), err);
    resolution_free(&r);
    snapshot_unref(s);
    return rc;
}

upw_status route_resolved(write_call *call, const catalog *c, const array *scope, resolver *resolve,
                          const void *request, upw_error *err) {
    resolved_write w = {call, resolve, request, NULL};
    if (!c->manifest) return FAIL(err, UPW_INVALID, "the handle was opened without a base table");
    if (call->options.check_only) return resolve_only(&w, err);
    if (!route_takes_lsm(call, c))
        return table_commit(call->table, COMMIT_EXCLUSIVE, plan_base_commit, &w,
                            &call->result.version, err);
    if (!c->key_count)
        return FAIL(err, UPW_INVALID,
                    "the table has a write spec but no primary key, so it is append-only; declare "
                    "a key, or set use_lsm(false)");
    row_changes routed = {c, (array *)scope, NULL};
    upw_status rc = table_write_resolved(call->table, scope ? &routed : NULL, resolve_for_log, &w,
                                         route_commit_options(call), &call->result.ticket, err);
    mem_free(w.deletes);
    return rc;
}
