#include "write/attempts.h"

#include "commit/upgrade.h"
#include "follow/stray.h"

enum { MAX_ATTEMPTS = 8 };

static upw_status begin_attempt(write_attempt *a, upw_error *err) {
    const write_call *call = a->call;
    table *t = call->table;
    TRY(table_catalog(t, &a->catalog, err));
    TRY(stray_rows_refuse_write(&t->follower, a->catalog, err));
    if (!call->options.check_only) TRY(upgrade_for_write(&t->committer, &a->catalog, err));
    if (call_uses_log(call, a->catalog) || call->options.use_lsm != UPW_LSM_REQUIRED) return UPW_OK;
    return FAIL(err, UPW_INVALID,
                "use_lsm is true, but the table has no LSM write spec; set one first");
}

/* On S3 a writer's catalog may be a second old, so the rows may have a column that another process
 * has just added. */
static bool has_newer_columns(const write_attempt *a) {
    table *t = a->call->table;
    if (!store_is_remote(table_store(t)) ||
        follower_catch_up_with_base(&t->follower, NULL) != UPW_OK)
        return false;
    snapshot *s = current_get(&t->current);
    bool is_newer = s->schema_since > a->catalog->version;
    snapshot_unref(s);
    return is_newer;
}

static bool is_worth_repeating(const write_attempt *a, upw_status rc) {
    /* A commit to the base table has made its own further attempts. */
    if (!call_uses_log(a->call, a->catalog) || a->call->is_partly_written ||
        a->count == MAX_ATTEMPTS)
        return false;
    return rc == UPW_CONFLICT || (rc == UPW_INVALID && has_newer_columns(a));
}

bool attempt_next(write_attempt *a, upw_status *rc, upw_error *err) {
    bool wanted = !a->count || is_worth_repeating(a, *rc);
    catalog_unref(a->catalog);
    a->catalog = NULL;
    if (!wanted) return false;
    a->count++;
    if ((*rc = begin_attempt(a, err)) == UPW_OK) return true;
    catalog_unref(a->catalog);
    return false;
}
