#include "write/route.h"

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
    bool replaces_all;
    log_changes log;
} resolved_write;

static upw_status resolve_against(resolved_write *w, resolution *r, upw_error *err) {
    TRY(w->resolve(w->call, w->request, r, err));
    upw_write_result *result = &w->call->result;
    result->inserted = r->inserted;
    result->updated = r->updated;
    result->deleted = r->deleted;
    result->rows = r->inserted + r->updated + r->deleted;
    return UPW_OK;
}

static upw_status resolve_for_log(void *context, const snapshot *s, row_changes *out,
                                  upw_error *err) {
    resolved_write *w = context;
    TRY(resolve_against(w, &(resolution){s, .log = &w->log}, err));
    return log_changes_finish(&w->log, s->catalog, out, err);
}

static upw_status plan_base_commit(void *context, const snapshot *s, base_edit *edit, change *c,
                                   bool *skip, upw_error *err) {
    resolved_write *w = context;
    resolution r = {s, edit};
    TRY(require_checkpointed(s, err));
    if (w->log.needs_base) base_edit_defer_indexes(edit);
    TRY(resolve_against(w, &r, err));
    *skip = !r.adds && !r.deletes && !w->replaces_all;
    c->kind = !r.adds ? CHANGE_DELETE : r.deletes ? CHANGE_UPDATE : CHANGE_APPEND;
    return UPW_OK;
}

static upw_status resolve_only(resolved_write *w, upw_error *err) {
    snapshot *s;
    TRY(table_snapshot(w->call->table, &s, err));
    memory_budget *outer = budget_enter(table_budget(w->call->table));
    upw_status rc = budget_leave(outer, resolve_against(w, &(resolution){s}, err), err);
    snapshot_unref(s);
    return rc;
}

/* The base table's path costs a checkpoint, and needs every shard. So a write stays in the log if
 * it is not much larger than the batch that its caller holds anyway. One that needs only some
 * shards, whose neighbours may have other writers, stays for as long as it can. */
static uint64_t most_logged_bytes(const table *t, const catalog *c, write_extent extent) {
    enum { BYTES_PER_GIVEN_ROW = 64 };
    if (extent.scope && c->shard_key >= 0) return UPW_MAX_WRITE_BYTES;
    const array *given = extent.given;
    uint64_t most = given ? 2 * array_bytes(given) + given->length * BYTES_PER_GIVEN_ROW : 0;
    uint64_t room = table_log_room(t);
    return MIN(MAX(most, room), UPW_MAX_WRITE_BYTES);
}

upw_status route_resolved(write_call *call, const catalog *c, write_extent extent,
                          resolver *resolve, const void *request, upw_error *err) {
    resolved_write w = {call, resolve, request, extent.replaces_all};
    table *t = call->table;
    if (!c->manifest) return FAIL(err, UPW_INVALID, "the handle was opened without a base table");
    if (call->options.check_only) return resolve_only(&w, err);
    if (!route_takes_lsm(call, c))
        return table_commit(t, COMMIT_EXCLUSIVE, plan_base_commit, &w, &call->result.version, err);
    if (extent.replaces_all)
        return table_commit(t, COMMIT_EXCLUSIVE | COMMIT_IN_SCOPE, plan_base_commit, &w,
                            &call->result.version, err);
    if (!c->key_count)
        return FAIL(err, UPW_INVALID,
                    "the table has a write spec but no primary key, so it is append-only; declare "
                    "a key, or set use_lsm(false)");
    w.log.most_bytes = most_logged_bytes(t, c, extent);
    row_changes routed = {c, .upserts = row_list_of(extent.scope)};
    upw_status rc = table_write_resolved(t, extent.scope ? &routed : NULL, resolve_for_log, &w,
                                         route_commit_options(call), &call->result.ticket, err);
    log_changes_free(&w.log);
    if (!w.log.needs_base) return rc;
    return table_commit(t, COMMIT_EXCLUSIVE | COMMIT_IN_SCOPE, plan_base_commit, &w,
                        &call->result.version, err);
}
