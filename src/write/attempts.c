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

bool attempt_next(write_attempt *a, upw_status *rc, upw_error *err) {
    /* A commit to the base table has made its own further attempts. */
    bool wanted = !a->count || (*rc == UPW_CONFLICT && call_uses_log(a->call, a->catalog) &&
                                a->count < MAX_ATTEMPTS);
    catalog_unref(a->catalog);
    a->catalog = NULL;
    if (!wanted) return false;
    a->count++;
    if ((*rc = begin_attempt(a, err)) == UPW_OK) return true;
    catalog_unref(a->catalog);
    return false;
}
