#include "write/history.h"

#include "base/interrupt.h"
#include "commit/compact.h"
#include "commit/transaction.h"
#include "follow/stray.h"
#include "gc/gc_lock.h"
#include "lance/tags.h"
#include "shard/claim.h"
#include "shard/flush.h"
#include "write/spec.h"

#include <inttypes.h>

/* ---- Tags ---- */

/* Say that a program reads the version, 7, and tags it. A compaction in between makes version 8.
 * The program meant the table as it was, fresh rows included, and 7 lacks those. So for this long,
 * and until a user's call commits, the version that was given out stands for the current one. */
#define REPORT_LASTS_NS (60 * NS_PER_SECOND)

upw_status table_report_version(table *t, uint64_t *out, upw_error *err) {
    catalog *c;
    TRY(follower_read_catalog(&t->follower, &c, err));
    *out = c->version;
    bool may_have_fresh_rows = c->has_spec && !t->res.options.read_only;
    catalog_unref(c);
    if (!may_have_fresh_rows) return UPW_OK;
    snapshot *s;
    TRY(table_snapshot(t, &s, err));
    *out = s->catalog->version;
    if (snapshot_fresh_rows(s))
        reported_versions_add(&t->reported, *out, steady_now(&t->res));
    else
        t->reported.complete = *out;
    snapshot_unref(s);
    return UPW_OK;
}

/* Say that a program reads the version while there are no fresh rows, deletes by mistake, and tags
 * that number. It is still the latest, but the program means the table before the deletion. */
static bool stands_for_current(table *t, const manifest *latest, uint64_t version) {
    if (version == t->reported.complete) return false;
    return version == latest->version ||
           (latest->user_version <= version &&
            reported_versions_end_with(&t->reported, version,
                                       steady_now(&t->res) - REPORT_LASTS_NS));
}

static upw_status checkpoint(table *t, upw_error *err) {
    if (is_scoped(&t->res))
        return FAIL(err, UPW_INVALID,
                    "a tag of the current version needs a handle on the whole table, and this one "
                    "has only some buckets");
    upw_status rc = flush_every_shard(&t->committer, err);
    return error_as_not_done(rc == UPW_OK ? compact(&t->committer, err) : rc, err);
}

/* Replaces the current version's number by that of one with every acknowledged row. */
static upw_status choose_version_to_tag(table *t, uint64_t *version, upw_error *err) {
    snapshot *s;
    TRY(follower_latest(&t->follower, &s, err));
    bool is_current = s->catalog->has_spec && stands_for_current(t, s->catalog->manifest, *version);
    bool checkpoints = is_current && (snapshot_fresh_rows(s) || is_scoped(&t->res));
    snapshot_unref(s);
    if (checkpoints) TRY(checkpoint(t, err));
    if (!is_current) return UPW_OK;
    s = current_get(&t->current);
    t->reported.complete = *version = s->catalog->version;
    snapshot_unref(s);
    return UPW_OK;
}

upw_status table_tag(table *t, const char *name, uint64_t version, bool move, bool as_stored,
                     upw_error *err) {
    TRY(tag_check(table_store(t), name, move, err));
    TRY(collector_lock_out(&t->collector, err));
    upw_status rc = as_stored ? UPW_OK : choose_version_to_tag(t, &version, err);
    if (rc == UPW_OK) rc = tag_set(table_store(t), name, version, move, err);
    collector_let_in(&t->collector);
    return rc;
}

upw_status table_complete_history(table *t, upw_error *err) {
    if (t->res.options.manual_maintenance || is_scoped(&t->res)) return UPW_OK;
    snapshot *s;
    TRY(follower_latest(&t->follower, &s, err));
    bool is_complete = !snapshot_fresh_rows(s);
    snapshot_unref(s);
    return is_complete ? UPW_OK : checkpoint(t, err);
}

/* ---- Replacing the table ---- */

typedef struct replacement {
    table *table;
    replacement_planner *plan;
    void *context;
    manifest *replaced;
    bool keeps_directory; /* Of the MemWAL. */
} replacement;

static upw_status plan_replacement(replacement *r, transaction *tx, upw_error *err) {
    const snapshot *s = tx->snapshot;
    if (snapshot_fresh_rows(s)) return FAIL(err, UPW_CONFLICT, "rows arrived after the checkpoint");
    TRY(stray_rows_refuse_write(&r->table->follower, s->catalog, err));
    manifest_unref(r->replaced);
    r->replaced = manifest_ref(s->catalog->manifest);
    TRY(r->plan(r->context, r->table, r->replaced, &tx->change, err));
    mem_wal_directory before = manifest_mem_wal_directory(r->replaced),
                      after = manifest_mem_wal_directory(tx->change.restored);
    r->keeps_directory =
        (tx->change.mem_wal || (tx->change.restored && tx->change.restored->mem_wal)) &&
        mem_wal_directory_equal(&before, &after);
    return UPW_OK;
}

static upw_status end_claims(shard_set *set, upw_error *err) {
    TRY(shards_exclude_writes(set, err));
    upw_status rc = shards_release(set, err);
    shards_admit_writes(set);
    return rc;
}

upw_status table_replace(table *t, replacement_planner *plan, void *context, uint64_t *version,
                         bool *may_be_committed, upw_error *err) {
    replacement r = {t, plan, context};
    transaction tx = {&t->committer, COMMIT_EXCLUSIVE};
    upw_status rc = UPW_OK;
    while (transaction_next(&tx, &rc, err)) rc = plan_replacement(&r, &tx, err);
    *may_be_committed = tx.may_be_published;
    if (rc == UPW_OK && version) *version = tx.version;
    /* The commit stands without these steps. The first keeps LanceDB from reading the old
     * generations, and the second ends claims that were made under the old spec. */
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0});
    upw_error problem;
    if (rc == UPW_OK &&
        (spec_unlist_compacted(t, r.replaced, r.keeps_directory, &problem) != UPW_OK ||
         end_claims(&t->shards, &problem) != UPW_OK))
        log_message(&t->res, UPW_LOG_WARNING,
                    "the table was replaced, but tidying its log failed: %s", problem.message);
    interrupt_swap(suspended);
    manifest_unref(r.replaced);
    return rc;
}

typedef struct restoration {
    manifest *source;
    stored_spec progress;
} restoration;

static upw_status plan_restore(void *context, table *t, const manifest *base, change *c,
                               upw_error *err) {
    restoration *r = context;
    const mem_wal_info *w = r->source->mem_wal;
    bool exists; /* No lock keeps clean-up out of a remote table, or LanceDB's out of any. */
    TRY(store_exists(table_store(t), manifest_path(r->source).text, &exists, err));
    if (!exists) return FAIL(err, UPW_NOT_FOUND, "the version to restore has just been cleaned up");
    if (w) TRY(spec_disown_past(t, base, w->directory, &r->progress, err));
    *c = (change){CHANGE_RESTORE, .restored = r->source, .compacted = r->progress.mem_wal.compacted,
                  .compacted_count = r->progress.mem_wal.compacted_count};
    return UPW_OK;
}

upw_status table_refuse_partial_version(table *t, uint64_t version, upw_error *err) {
    if (!reported_versions_have(&t->reported, version)) return UPW_OK;
    return FAIL(err, UPW_INVALID,
                "version %" PRIu64
                " lacks rows that were still in the log when its number was read, so restoring "
                "it would not give the table as it was then. To restore it all the same, check it "
                "out first. In future, mark a point to return to with a tag",
                version);
}

upw_status table_restore(table *t, uint64_t version, const char *tag, uint64_t *committed,
                         upw_error *err) {
    TRY(collector_lock_out(&t->collector, err));
    restoration r = {0};
    catalog *readable = NULL;
    bool may_be_committed;
    upw_status rc;
    if (tag) CHECK(tag_version(table_store(t), tag, &version, err));
    CHECK(manifest_load(table_store(t), "", version, &r.source, err));
    CHECK(catalog_new(table_store(t), r.source, &readable, err));
    rc = table_replace(t, plan_restore, &r, committed, &may_be_committed, err);
done:
    collector_let_in(&t->collector);
    catalog_unref(readable);
    manifest_unref(r.source);
    stored_spec_free(&r.progress);
    return rc;
}
