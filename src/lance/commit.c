/* A commit puts the next version's manifest only if that name is free. This settles a race between
 * two committers, but is not enough.
 *
 * Say that A works from version 5 and stalls. Others commit 6 and 7, and clean-up removes 6. A's
 * put of version 6 now succeeds, yet no reader will look at it, because 7 is the latest. A has
 * filled a *hole*. So the base is confirmed to be the latest before the put, and a hole is ruled
 * out again after it. */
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
static bool is_successor(const manifest *after, const manifest *ours) {
    static const char *const keys[] = {LINEAGE_KEY, PARENT_LINEAGE_KEY};
    bool inherited = false;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *lineage = manifest_config(after, keys[i]);
        inherited |= lineage && strcmp(lineage, manifest_config(ours, LINEAGE_KEY)) == 0;
    }
    return inherited;
}

static bool has_successor(store *st, const manifest *ours) {
    manifest *after;
    if (manifest_load(st, ours->root, ours->version + 1, &after, NULL) != UPW_OK) return false;
    bool inherited = is_successor(after, ours);
    manifest_unref(after);
    return inherited;
}

/* So that a power loss cannot bring back a version that was removed. */
static void sync_versions_directory(store *st) {
    manifest *latest;
    if (manifest_load_latest(st, "", &latest, NULL) != UPW_OK) return;
    (void)!manifest_sync(st, latest, NULL);
    manifest_unref(latest);
}

/* Takes back a version that may fill a hole. Its files may be gone, yet it would stand in the
 * history for days. It is removed if the next version is missing, or is Upwell's and was not made
 * from it.
 *
 * If the committer stalled after its put rather than before, the version is real. But clean-up has
 * then removed the next one, so it is old enough to go too. */
static void withdraw(store *st, const manifest *base, const manifest *ours) {
    manifest *after = NULL;
    number_list pinned = {0};
    upw_status rc = manifest_load(st, ours->root, ours->version + 1, &after, NULL);
    bool is_orphan =
        rc == UPW_NOT_FOUND || (rc == UPW_OK && after->ours && !is_successor(after, ours));
    bool should_remove = is_orphan && !*ours->root &&
                         manifest_pinned_versions(st, "", &pinned, NULL) == UPW_OK &&
                         !sorted_u64_contains(pinned.at, pinned.count, ours->version);
    if (should_remove &&
        store_put(st, manifest_gap_path(base->version).text, NULL, 0, PUT_SYNC, NULL) == UPW_OK &&
        store_remove(st, manifest_path(ours).text, NULL) == UPW_OK)
        sync_versions_directory(st);
    mem_free(pinned.at);
    manifest_unref(after);
}

/* After the put. There was no hole if clean-up has not passed the base, if our version is the
 * latest, or if the next version was made from ours. */
static upw_status rule_out_hole(store *st, const manifest *base, const manifest *next,
                                upw_error *err) {
    bool has_no_gap;
    TRY(manifest_precedes_no_gap(st, base, &has_no_gap, err));
    if (has_no_gap) return UPW_OK;
    uint64_t latest;
    TRY(manifest_latest_version(st, base->root, &latest, err));
    if (latest == next->version || has_successor(st, next)) return UPW_OK;
    withdraw(st, base, next);
    return FAIL(err, UPW_OUTCOME_UNKNOWN, "others have committed and cleaned up meanwhile");
}

static upw_status publish(store *st, const manifest *base, const manifest *next, upw_error *err) {
    TRY(check_base(st, next->root, base, err));
    board *b = *next->root || !base ? NULL : store_board_for_writing(st);
    board_begin_change(b, BOARD_BASE_TABLE, NULL);
    upw_status rc = publish_sealed(st, manifest_path(next).text, buffer_slice(loaded(next)->file),
                                   next->synced, err);
    board_end_change(b, BOARD_BASE_TABLE, NULL);
    if (rc == UPW_CONFLICT && !base) return fail_exists(st, next->root, err);
    TRY(rc);
    if (base && rule_out_hole(st, base, next, err) != UPW_OK) {
        if (err) err->code = UPW_OUTCOME_UNKNOWN;
        error_prefix(err, "version %" PRIu64 " may or may not be part of the table", next->version);
        return UPW_OUTCOME_UNKNOWN;
    }
    if (base) hint_write(st, store_join(next->root, VERSION_HINT_PATH).text, next->version);
    if (!*next->root) manifest_write_spare(st, next);
    if (!*next->root && !base) store_board_for_writing(st); /* So that its first readers have it. */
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
    /* Say that LanceDB wrote the base, and never synced its files. Our version lists them too, so
     * after a power loss it would survive and point at torn files. They are synced first. */
    if (sync && base && !base->synced) CHECK(manifest_sync(st, base, err));
    if (sync && c->restored && !c->restored->synced) CHECK(manifest_sync(st, c->restored, err));
    CHECK(publish(st, base, next, err));
    if (out) *out = manifest_ref(next);
done:
    manifest_unref(next);
    buffer_unref(file);
    return rc;
}
