#include "write/history.h"

#include "base/interrupt.h"
#include "lance/tags.h"
#include "lsm/gc_lock.h"
#include "lsm/lending.h"
#include "lsm/stray.h"
#include "write/spec.h"

/* ---- Tags ---- */

/* Say that a program reads the version, 7, and tags it. A compaction in between makes version 8.
 * The program meant the table as it was, fresh rows included, and 7 lacks those. So for this long,
 * and until a user's call commits, the version that was given out stands for the current one. */
#define REPORT_LASTS_NS (60 * NS_PER_SECOND)

static bool has_fresh_rows(const snapshot *s) {
    for (size_t i = s->base_count; i < s->views.count; i++)
        if (s->views.at[i].rows) return true;
    return false;
}

upw_status table_report_version(table *t, uint64_t *out, upw_error *err) {
    catalog *c;
    TRY(table_catalog_to_read(t, &c, err));
    *out = c->version;
    bool may_have_fresh_rows = c->has_spec && !t->options.read_only;
    catalog_unref(c);
    if (!may_have_fresh_rows) return UPW_OK;
    snapshot *s;
    TRY(table_snapshot(t, &s, err));
    *out = s->catalog->version;
    if (has_fresh_rows(s)) {
        t->reported_ns = t->env->steady_ns(t->env);
        t->reported_version = *out;
    }
    snapshot_unref(s);
    return UPW_OK;
}

static bool stands_for_current(table *t, const manifest *latest, uint64_t version) {
    return version == latest->version ||
           (version == t->reported_version && latest->user_version <= version &&
            t->env->steady_ns(t->env) - t->reported_ns < REPORT_LASTS_NS);
}

static upw_status checkpoint_borrowing(table *t, upw_error *err) {
    if (table_is_scoped(t))
        return FAIL(err, UPW_INVALID,
                    "a tag of the current version needs a handle on the whole table, and this one "
                    "has only some buckets");
    TRY(table_exclude_writes(t, err));
    table_begin_borrowing(t);
    upw_status rc = table_flush_all(t, err);
    table_end_borrowing(t);
    table_admit_writes(t);
    return error_as_not_done(rc == UPW_OK ? table_compact(t, err) : rc, err);
}

/* Replaces the current version's number by that of one with every acknowledged row. */
static upw_status settle_version(table *t, uint64_t *version, upw_error *err) {
    snapshot *s;
    TRY(table_snapshot_latest(t, &s, err));
    bool is_current = s->catalog->has_spec && stands_for_current(t, s->catalog->manifest, *version);
    bool checkpoints = is_current && (has_fresh_rows(s) || table_is_scoped(t));
    snapshot_unref(s);
    if (checkpoints) TRY(checkpoint_borrowing(t, err));
    if (!is_current) return UPW_OK;
    s = table_current(t);
    *version = s->catalog->version;
    snapshot_unref(s);
    return UPW_OK;
}

upw_status table_tag(table *t, const char *name, uint64_t version, bool move, bool as_stored,
                     upw_error *err) {
    TRY(tag_check(t->store, name, move, err));
    TRY(table_lock_out_gc(t, err));
    upw_status rc = as_stored ? UPW_OK : settle_version(t, &version, err);
    if (rc == UPW_OK) rc = tag_set(t->store, name, version, move, err);
    table_let_in_gc(t);
    return rc;
}

upw_status table_complete_history(table *t, upw_error *err) {
    if (t->options.manual_maintenance || table_is_scoped(t)) return UPW_OK;
    snapshot *s;
    TRY(table_snapshot_latest(t, &s, err));
    bool is_complete = !has_fresh_rows(s);
    snapshot_unref(s);
    upw_status rc = is_complete ? UPW_OK : checkpoint_borrowing(t, err);
    if (rc != UPW_BUSY) return rc;
    table_log(t, UPW_LOG_WARNING,
              "another writer does not lend its shards, so the version before this change lacks "
              "its fresh rows");
    return UPW_OK;
}

/* ---- Replacing the table ---- */

typedef struct replacement {
    table *table;
    replacement_planner *plan;
    void *context;
    manifest *replaced;
    bool keeps_directory; /* Of the MemWAL. */
} replacement;

static upw_status plan_replacement(void *context, const snapshot *s, base_edit *edit, change *c,
                                   bool *skip, upw_error *err) {
    (void)edit;
    replacement *r = context;
    *skip = false;
    if (has_fresh_rows(s)) return FAIL(err, UPW_CONFLICT, "rows arrived after the checkpoint");
    TRY(table_refuse_over_stray_rows(r->table, s->catalog, err));
    manifest_unref(r->replaced);
    r->replaced = manifest_ref(s->catalog->manifest);
    TRY(r->plan(r->context, r->table, r->replaced, c, err));
    mem_wal_directory before = manifest_mem_wal_directory(r->replaced),
                      after = manifest_mem_wal_directory(c->restored);
    r->keeps_directory = (c->mem_wal || (c->restored && c->restored->mem_wal)) &&
                         mem_wal_directory_equal(&before, &after);
    return UPW_OK;
}

upw_status table_replace(table *t, replacement_planner *plan, void *context, uint64_t *version,
                         bool *may_be_committed, upw_error *err) {
    replacement r = {t, plan, context};
    upw_status rc =
        table_commit(t, COMMIT_EXCLUSIVE | COMMIT_BORROWS, plan_replacement, &r, version, err);
    *may_be_committed = rc == UPW_OK || rc == UPW_OUTCOME_UNKNOWN;
    /* The commit stands without these steps. The first keeps LanceDB from reading the old
     * generations, and the second ends claims that were made under the old spec. */
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0});
    upw_error problem;
    if (rc == UPW_OK &&
        (spec_retire_compacted(t, r.replaced, r.keeps_directory, &problem) != UPW_OK ||
         table_close_writers(t, &problem) != UPW_OK))
        table_log(t, UPW_LOG_WARNING, "the table was replaced, but tidying its log failed: %s",
                  problem.message);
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
    TRY(store_exists(t->store, manifest_path(r->source).text, &exists, err));
    if (!exists) return FAIL(err, UPW_NOT_FOUND, "the version to restore has just been cleaned up");
    if (w) TRY(spec_disown_past(t, base, w->directory, &r->progress, err));
    *c = (change){CHANGE_RESTORE, .restored = r->source, .compacted = r->progress.mem_wal.compacted,
                  .compacted_count = r->progress.mem_wal.compacted_count};
    return UPW_OK;
}

upw_status table_restore(table *t, uint64_t version, const char *tag, uint64_t *committed,
                         upw_error *err) {
    TRY(table_lock_out_gc(t, err));
    restoration r = {0};
    catalog *readable = NULL;
    bool may_be_committed;
    upw_status rc;
    if (tag) CHECK(tag_version(t->store, tag, &version, err));
    CHECK(manifest_load(t->store, "", version, &r.source, err));
    CHECK(catalog_new(t->store, r.source, &readable, err));
    rc = table_replace(t, plan_restore, &r, committed, &may_be_committed, err);
done:
    table_let_in_gc(t);
    catalog_unref(readable);
    manifest_unref(r.source);
    stored_spec_free(&r.progress);
    return rc;
}
