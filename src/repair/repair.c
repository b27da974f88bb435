/* The rounds of a repair. run.h has the rules.
 *
 * Each round searches for damage, stages what it calls for, and makes those changes. The last is
 * the one that finds nothing. The writers' lock is taken only once there is something to change.
 * A process that takes no lock is safe too: manifests are put only if absent, and a round starts
 * over if one was published since its search began. */
#include "repair/repair.h"

#include <stdio.h>

#include "base/hash.h"
#include "base/interrupt.h"
#include "commit/compact.h"
#include "gc/gc_lock.h"
#include "repair/duplicates.h"
#include "repair/rescue.h"
#include "repair/run.h"
#include "repair/staging.h"
#include "repair/verify.h"
#include "segment/advisory_locks.h"

enum { MAX_ROUNDS = 8, CACHE_BYTES = 64 << 20, DEFAULT_BUSY_MS = 5000 };

/* ---- Other processes ---- */

/* A number that changes whenever a manifest of either kind is published. */
static upw_status take_fingerprint(store *st, uint64_t *out, upw_error *err) {
    shard_list shards;
    TRY(shards_list_all(st, &shards, err));
    upw_status rc = UPW_OK;
    *out = 0;
    for (size_t i = 0; rc == UPW_OK && i <= shards.count; i++) {
        number_list versions;
        rc = i < shards.count ? shard_manifest_versions(st, shards.at[i], &versions, err)
                              : manifest_versions(st, "", &versions, err);
        *out = hash_u64(*out + 1 + last_number(&versions));
        mem_free(versions.at);
    }
    mem_free(shards.at);
    return rc;
}

static upw_status require_unchanged(store *st, uint64_t fingerprint, upw_error *err) {
    uint64_t now;
    TRY(take_fingerprint(st, &now, err));
    if (now == fingerprint) return UPW_OK;
    return FAIL(err, UPW_CONFLICT,
                "another process keeps changing the table; stop it, and repair again");
}

static upw_status lock_out_writers(const repair_run *r, bool *locked, upw_error *err) {
    const repair_request *request = r->request;
    int64_t timeout_ms = request->takeover          ? 0
                         : request->busy_timeout_ms ? request->busy_timeout_ms
                                                    : DEFAULT_BUSY_MS;
    TRY(advisory_lock_within(r->real, r->env, WRITERS_LOCK_NAME, false, timeout_ms, locked, err));
    if (*locked || request->takeover) return UPW_OK;
    return FAIL(err, UPW_BUSY, "a writer has %s open; close it, and repair again", r->real->uri);
}

/* ---- The search ---- */

static upw_status note_damage(void *context, const char *path, const char *problem,
                              bool rebuildable, upw_error *err) {
    finding *f;
    TRY(finding_add(context, path, problem, &f, err));
    f->derived = rebuildable;
    return UPW_OK;
}

static void forget_open_findings(repair_run *r) {
    size_t kept = 0;
    for (size_t i = 0; i < r->findings.count; i++) {
        if (r->findings.at[i]->action)
            r->findings.at[kept++] = r->findings.at[i];
        else
            mem_free(r->findings.at[i]);
    }
    r->findings.count = kept;
}

/* A mended file may name others that have not been checked, or have a further fault. */
static upw_status search_and_mend(repair_run *r, upw_error *err) {
    verify_request request = {note_damage, r, r->request->progress};
    for (bool mended = true; mended;) {
        verify_totals totals;
        forget_open_findings(r);
        size_t first = r->findings.count;
        TRY(verify_table(r->store, &request, &totals, err));
        r->last_version = totals.last_version;
        mended = false;
        for (size_t i = first; i < r->findings.count; i++) {
            finding *f = r->findings.at[i];
            if (f->derived || finding_is_stray(f)) continue;
            TRY(mend_transactions(r, f, err));
            if (!f->action) TRY(mend_bits(r, f, err));
            mended |= f->action != NULL;
        }
    }
    return UPW_OK;
}

/* The manifests come first, since they say which files there should be. */
static upw_status search(repair_run *r, upw_error *err) {
    manifest *base = NULL;
    shard_list shards = {0};
    upw_status rc;
    CHECK(restore_from_spare(r, err));
    CHECK(newest_intact_version(r->store, &base, err));
    CHECK(shards_list_all(r->store, &shards, err));
    for (size_t i = 0; i < shards.count; i++)
        CHECK(repair_shard_manifests(r, shards.at[i], base, err));
    rc = search_and_mend(r, err);
done:
    mem_free(shards.at);
    manifest_unref(base);
    return rc;
}

/* ---- Staging ---- */

static upw_status stage_shard(repair_run *r, shard_address shard, upw_error *err) {
    shard_manifest m;
    TRY(shard_manifest_load_latest(r->store, shard, &m, err));
    upw_status rc = repair_sstables(r, &m, err);
    if (rc == UPW_OK) rc = repair_log(r, &m, err);
    shard_manifest_free(&m);
    return rc;
}

static upw_status stage_salvage(repair_run *r, upw_error *err) {
    shard_list shards = {0};
    upw_status rc;
    CHECK(page_cache_new(CACHE_BYTES, &r->cache, err));
    CHECK(choose_version(r, err));
    CHECK(repair_fragments(r, err));
    CHECK(shards_list_all(r->store, &shards, err));
    for (size_t i = 0; i < shards.count; i++) CHECK(stage_shard(r, shards.at[i], err));
    CHECK(account_for_losses(r, err));
    rc = drop_damaged_versions(r, err);
done:
    mem_free(shards.at);
    return rc;
}

static upw_status rescue(store *st, env *e, bool dry_run, uint64_t *rows, upw_error *err) {
    upw_open_options options = {sizeof options, .read_only = dry_run, .manual_maintenance = true,
                                .threads = 1};
    table *t;
    TRY(table_open_to_rescue(st, e, &options, &t, err));
    upw_status rc = table_rescue(t, dry_run, rows, err);
    upw_status closed = table_close(t, rc == UPW_OK ? err : NULL);
    return rc == UPW_OK ? closed : rc;
}

/* The rows can be counted only once every other fault is staged away, and a rehearsal stores no
 * salvaged rows. */
static upw_status plan_rescue(repair_run *r, finding *f, bool salvages, upw_error *err) {
    r->needs_rescue = true;
    f->action = "restored";
    snprintf(f->outcome, sizeof f->outcome,
             "The rows are back in the table, except where their keys were written later.");
    return salvages && r->request->dry_run ? UPW_OK
                                           : rescue(r->store, r->env, true, &f->saved_rows, err);
}

static upw_status stage(repair_run *r, upw_error *err) {
    bool salvages = false;
    finding *stray = NULL;
    for (size_t i = 0; i < r->findings.count; i++) {
        finding *f = r->findings.at[i];
        if (finding_is_stray(f))
            stray = f;
        else
            salvages |= !f->derived && !f->action;
        if (!f->derived) continue;
        TRY(finding_close(r, f, "dropped", err, "It holds an index, which is built again."));
        TRY(store_remove(r->store, f->path.text, err));
    }
    if (salvages) TRY(stage_salvage(r, err));
    return stray ? plan_rescue(r, stray, salvages, err) : UPW_OK;
}

/* ---- Rounds ---- */

typedef struct repair {
    store *store;
    env *env;
    const repair_request *request;
    store_path directory;
    json_t *entries;
    bool locks_out_writers, locks_out_gc;
    bool unannounced; /* Open handles have yet to be told to load the table anew. */
} repair;

static upw_status checkpoint(const repair *all, upw_error *err) {
    upw_open_options options = {sizeof options, .manual_maintenance = true,
                                .takeover = all->request->takeover,
                                .busy_timeout_ms = all->request->busy_timeout_ms};
    table *t;
    TRY(table_open(all->store, all->env, &options, &t, err));
    upw_status rc = flush_every_shard(&t->committer, err);
    if (rc == UPW_OK) rc = compact(&t->committer, err);
    upw_status closed = table_close(t, rc == UPW_OK ? err : NULL);
    return rc == UPW_OK ? closed : rc;
}

static upw_status carry_out(repair *all, repair_run *r, uint64_t fingerprint, upw_error *err) {
    bool only_sidecars = true;
    for (size_t i = 0; i < r->findings.count; i++) only_sidecars &= r->findings.at[i]->derived;
    if (!only_sidecars) {
        TRY(lock_out_writers(r, &all->locks_out_writers, err));
        if (!all->locks_out_gc) TRY(gc_lock_out(r->real, r->env, r->request->busy_timeout_ms, err));
        all->locks_out_gc = true;
        TRY(require_unchanged(r->real, fingerprint, err));
    }
    TRY(stage(r, err));
    if (!only_sidecars) TRY(require_unchanged(r->real, fingerprint, err));
    TRY(interrupt_check(err));
    TRY(report_add(r, all->entries, err));
    TRY(report_store_pending(r, all->entries, err));
    all->unannounced |= !only_sidecars;
    TRY(staging_apply(r->store, err));
    if (r->needs_rescue) TRY(rescue(all->store, all->env, false, NULL, err));
    return r->needs_checkpoint ? checkpoint(all, err) : UPW_OK;
}

static void run_free(repair_run *r) {
    for (size_t i = 0; i < r->sources.count; i++) source_free(r->sources.at[i]);
    for (size_t i = 0; i < r->to_keep.count; i++) mem_free(r->to_keep.at[i]);
    for (size_t i = 0; i < r->findings.count; i++) {
        json_decref(r->findings.at[i]->keys);
        mem_free(r->findings.at[i]);
    }
    mem_free(r->sources.at);
    mem_free(r->to_keep.at);
    mem_free(r->findings.at);
    schema_history_free(&r->history);
    page_cache_unref(r->cache);
    catalog_unref(r->catalog);
    store_unref(r->store);
}

/* For a table whose files are intact. The rows that go are stored first, as for any loss (P2). */
static upw_status drop_twins(repair *all, repair_run *r, upw_error *err) {
    const repair_request *request = all->request;
    upw_open_options options = {sizeof options, .read_only = request->dry_run, .threads = 1,
                                .takeover = request->takeover,
                                .busy_timeout_ms = request->busy_timeout_ms};
    duplicate_survey duplicates;
    finding *f;
    upw_status rc;
    CHECK(duplicate_survey_take(r->real, r->env, options, &duplicates, err));
    if (!duplicates.rows.count) goto done;
    if (!request->dry_run) CHECK(shards_open_writers(&duplicates.table->shards, err));
    r->catalog = catalog_ref(duplicates.snapshot->catalog);
    CHECK(finding_add(r, duplicates.path.text, duplicates.problem.message, &f, err));
    f->action = "dropped";
    snprintf(f->outcome, sizeof f->outcome,
             "Of each such key, the row that a lookup gave stays, and the others are deleted.");
    CHECK(account_for_dropped_rows(r, f, duplicates.snapshot, &duplicates.rows, err));
    CHECK(report_add(r, all->entries, err));
    if (request->dry_run) goto done;
    CHECK(report_store_pending(r, all->entries, err));
    CHECK(staging_apply(r->store, err));
    rc = table_delete_duplicates(duplicates.table, err);
done:
    duplicate_survey_free(&duplicates);
    return rc;
}

/* Leaves in `unrepaired` the first fault that it found, or UPW_OK. */
static upw_status run_round(repair *all, upw_error *unrepaired, upw_error *err) {
    repair_run r = {all->store, NULL, all->env, all->request, all->directory};
    uint64_t fingerprint;
    TRY(take_fingerprint(r.real, &fingerprint, err));
    TRY(staging_open(r.real, r.request->dry_run, &r.store, err));
    schema_history_init(&r.history, r.store);
    upw_status rc;
    CHECK(search(&r, err));
    unrepaired->code = UPW_OK;
    if (!r.findings.count) {
        rc = drop_twins(all, &r, err);
    } else if (r.request->dry_run) {
        CHECK(stage(&r, err));
        rc = report_add(&r, all->entries, err);
    } else {
        error_set(unrepaired, UPW_CORRUPT, "%s is still damaged after its repair: %s",
                  r.findings.at[0]->path.text, r.findings.at[0]->problem);
        rc = carry_out(all, &r, fingerprint, err);
    }
done:
    run_free(&r);
    return rc;
}

static upw_status run_rounds(repair *all, upw_error *err) {
    upw_status rc = UPW_CONFLICT;
    upw_error unrepaired = {UPW_OK};
    for (int round = 0; round < MAX_ROUNDS; round++) {
        rc = run_round(all, &unrepaired, err);
        if (rc == UPW_OK && unrepaired.code == UPW_OK && all->unannounced)
            rc = commit_repair(all->store, all->env, (change){CHANGE_CONFIG}, err);
        if (rc == UPW_OK ? unrepaired.code == UPW_OK : rc != UPW_CONFLICT) return rc;
    }
    return rc == UPW_OK ? error_copy(err, &unrepaired) : rc;
}

upw_status repair_table(store *st, env *e, const repair_request *request, char **json,
                        upw_error *err) {
    repair all = {st, e, request};
    TRY(report_begin(st, &all.directory, &all.entries, err));
    all.unannounced = !request->dry_run && json_array_size(all.entries);
    upw_status rc = run_rounds(&all, err);
    bool stores = !request->dry_run && json_array_size(all.entries);
    if (rc == UPW_OK)
        rc = report_finish(st, stores ? all.directory.text : NULL, all.entries, json, err);
    if (all.locks_out_writers) store_unlock(st, WRITERS_LOCK_NAME);
    if (all.locks_out_gc) gc_let_in(st);

    json_decref(all.entries);
    return rc;
}
