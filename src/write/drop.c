#include "segment/advisory_locks.h"
#include "write/create.h"

static upw_status require_table(store *st, upw_error *err) {
    number_list versions = {0};
    TRY(manifest_versions(st, "", &versions, err));
    mem_free(versions.at);
    return versions.count ? UPW_OK : FAIL(err, UPW_NOT_FOUND, "there is no table at %s", st->uri);
}

/* The log goes first and the versions last, so that a drop that is cut short can be repeated. */
static upw_status remove_files(store *st, upw_error *err) {
    static const char *const directories[] = {"data",    "_deletions",    "_indices", "_refs",
                                              "_upwell", "_transactions", "_versions"};
    mem_wal_directories logs;
    upw_status rc = mem_wals_list(st, &logs, err);
    for (size_t i = 0; rc == UPW_OK && i < logs.count; i++)
        rc = store_remove_tree(st, logs.at[i].name, err);
    mem_free(logs.at);
    TRY(rc);
    for (size_t i = 0; i < COUNT_OF(directories); i++)
        TRY(store_remove_tree(st, directories[i], err));
    TRY(store_remove(st, "_latest.manifest", err));
    return store_remove(st, "", err);
}

upw_status table_drop(store *st, upw_error *err) {
    TRY(require_table(st, err));
    bool acquired;
    TRY(store_lock(st, WRITERS_LOCK_NAME, &acquired, err));
    if (!acquired) return FAIL(err, UPW_BUSY, "a writer has %s open; close it first", st->uri);
    shard_list shards = {0};
    upw_status rc = shards_list_all(st, &shards, err);
    if (rc == UPW_OK) rc = store_begin_drop(st, shards.count > 0, err);
    if (rc == UPW_OK) rc = remove_files(st, err);
    store_unlock(st, WRITERS_LOCK_NAME);
    mem_free(shards.at);
    return rc;
}
