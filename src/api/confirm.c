/* upw_confirm. */
#include "api/arguments.h"
#include "lance/manifest_file.h"
#include "table/table.h"

/* A remote table that only other tools write has no id to compare. If it was made again, the
 * manifest that the handle knows has another ETag, which the store notices, or is missing. */
static upw_status look_for_known_version(table *t, upw_error *err) {
    store *st = table_store(t);
    catalog *c;
    bool exists = true;
    TRY(follower_read_catalog(&t->follower, &c, err));
    upw_status rc =
        c->manifest ? store_exists(st, manifest_path(c->manifest).text, &exists, err) : UPW_OK;
    catalog_unref(c);
    TRY(rc);
    TRY(store_confirm(st, err));
    if (exists) return UPW_OK;
    if (table_options(t)->version)
        return FAIL(err, UPW_NOT_FOUND, "%s no longer has this handle's version", st->uri);
    snapshot *latest; /* Clean-up may have taken it. */
    TRY(follower_latest(&t->follower, &latest, err));
    snapshot_unref(latest);
    return UPW_OK;
}

upw_status upw_confirm(upw_table *t, const char *uri, upw_error *err) {
    TRY(check_table(t, FOR_READING, err));
    TRY(store_confirm_now(table_store(t), uri, err));
    return store_is_remote(table_store(t)) ? look_for_known_version(t, err) : UPW_OK;
}
