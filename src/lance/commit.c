/* Putting a manifest only if its name is free settles a race, but is not enough: clean-up frees the
 * names of old versions, and a manifest put into such a hole would never be read. So the base is
 * confirmed to be the latest before the put, and a hole is ruled out again after it. */
#include "lance/commit.h"

#include <inttypes.h>

#include "base/sort.h"
#include "lance/change.h"
#include "lance/manifest_file.h"
#include "lance/publish.h"
#include "lance/restore.h"

static upw_status fail_exists(store *st, const char *root, upw_error *err) {
    return FAIL(err, UPW_EXISTS, "there is already a table at %s%s%s", st->uri, *root ? "/" : "",
                root);
}

static upw_status check_base(store *st, const char *root, const manifest *base, upw_error *err) {
    if (!base) {
        uint64_t version;
        TRY(manifest_latest_version(st, root, &version, err));
        return version ? fail_exists(st, root, err) : UPW_OK;
    }
    manifest *latest;
    TRY(manifest_refresh(st, base, &latest, err));
    bool same = latest == base;
    manifest_unref(latest);
    if (same) return UPW_OK;
    return FAIL(err, UPW_CONFLICT, "version %" PRIu64 " of %s is no longer the latest",
                base->version, st->uri);
}

/* Whether `after` was made from `ours`. */
static bool is_heir(const manifest *after, const manifest *ours) {
    static const char *const keys[] = {LINEAGE_KEY, PARENT_LINEAGE_KEY};
    bool inherited = false;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *lineage = manifest_config(after, keys[i]);
        inherited |= lineage && strcmp(lineage, manifest_config(ours, LINEAGE_KEY)) == 0;
    }
    return inherited;
}

static bool has_heir(store *st, const manifest *ours) {
    manifest *after;
    if (manifest_load(st, ours->root, ours->version + 1, &after, NULL) != UPW_OK) return false;
    bool inherited = is_heir(after, ours);
    manifest_unref(after);
    return inherited;
}

/* Say that a committer stalls, and then puts its version where clean-up has removed another. Its
 * files may be gone, yet it would stand in the history for days. So it is taken back. If instead
 * the committer stalled after its put, the version is real, and goes as the one after it has gone.
 */
static void withdraw(store *st, const manifest *base, const manifest *ours) {
    manifest *after = NULL;
    number_list pinned = {0};
    upw_status rc = manifest_load(st, ours->root, ours->version + 1, &after, NULL);
    bool is_orphan = rc == UPW_NOT_FOUND || (rc == UPW_OK && after->ours && !is_heir(after, ours));
    bool goes = is_orphan && !*ours->root &&
                manifest_pinned_versions(st, "", &pinned, NULL) == UPW_OK &&
                !sorted_u64_contains(pinned.at, pinned.count, ours->version);
    if (goes &&
        store_put(st, manifest_gap_path(base->version).text, NULL, 0, PUT_SYNC, NULL) == UPW_OK)
        (void)!store_remove(st, manifest_path(ours).text, NULL);
    mem_free(pinned.at);
    manifest_unref(after);
}

static upw_status rule_out_hole(store *st, const manifest *base, const manifest *next,
                                upw_error *err) {
    bool vouches;
    TRY(manifest_precedes_no_gap(st, base, &vouches, err));
    if (vouches) return UPW_OK;
    uint64_t latest;
    TRY(manifest_latest_version(st, base->root, &latest, err));
    if (latest == next->version || has_heir(st, next)) return UPW_OK;
    withdraw(st, base, next);
    return FAIL(err, UPW_OUTCOME_UNKNOWN, "others have committed and cleaned up meanwhile");
}

static upw_status publish(store *st, const manifest *base, const manifest *next, upw_error *err) {
    TRY(check_base(st, next->root, base, err));
    upw_status rc = publish_sealed(st, manifest_path(next).text, buffer_slice(loaded(next)->file),
                                   next->synced, err);
    if (rc == UPW_CONFLICT && !base) return fail_exists(st, next->root, err);
    TRY(rc);
    if (base && rule_out_hole(st, base, next, err) != UPW_OK) {
        if (err) err->code = UPW_OUTCOME_UNKNOWN;
        error_prefix(err, "version %" PRIu64 " may or may not be part of the table", next->version);
        return UPW_OUTCOME_UNKNOWN;
    }
    if (base) hint_write(st, store_join(next->root, VERSION_HINT_PATH).text, next->version);
    if (!*next->root) manifest_write_spare(st, next);
    return UPW_OK;
}

upw_status commit_change(store *st, env *e, const char *root, const manifest *base, const change *c,
                         bool sync, manifest **out, upw_error *err) {
    if (base) TRY(manifest_check_writable(base, err));
    if (c->restored) TRY(manifest_check_writable(c->restored, err));
    ASSERT(!base || strcmp(root, base->root) == 0);
    buffer *file;
    TRY(change_apply(st, base, c, e, sync, &file, err));
    /* Reading it back first means that we never publish what we could not open. */
    manifest *next = NULL;
    upw_status rc = manifest_decode(file, root, base && loaded(base)->plain_naming, &next, err);
    if (rc == UPW_CORRUPT)
        rc = FAIL(err, UPW_INVALID, "the change would damage the table: %s",
                  err ? err->message : "");
    CHECK(rc);
    /* Lance never syncs, and a durable version that lists a torn file is a broken table. */
    if (sync && base && !base->synced) CHECK(manifest_sync(st, base, err));
    if (sync && c->restored && !c->restored->synced) CHECK(manifest_sync(st, c->restored, err));
    CHECK(publish(st, base, next, err));
    if (out) *out = manifest_ref(next);
done:
    manifest_unref(next);
    buffer_unref(file);
    return rc;
}
