/* One round of a repair, shared by the files of this folder.
 *
 * P1. Every change is staged first. A dry run stops there, so it reports what a repair would do.
 * P2. The damaged files are kept, and the report is stored, before the first change is made. A
 *     repair that is cut short leaves that report pending, and the next one takes it up.
 * P3. The changes are staged in an order that leaves the table no worse after each: what replaces a
 *     file is in place before that file goes.
 * P4. Only what verify_table names counts as damaged, since it alone can tell damage from the work
 *     of a writer or of clean-up.
 * P5. No value that fails its checksum goes back into the table, and no row goes back in part. */
#ifndef UPW_REPAIR_RUN_H
#define UPW_REPAIR_RUN_H

#include "base/json.h"
#include "repair/repair.h"
#include "repair/source.h"
#include "snapshot/snapshot.h"

#define UNKNOWN_ROWS INT64_C(-1)

/* A damaged file, and then what was done about it. */
typedef struct finding {
    store_path path;
    char problem[sizeof((upw_error){0}.message)];
    bool derived;       /* A sidecar. */
    const char *action; /* NULL while it is open. */
    char outcome[256];
    bool kept, lossy, old_rows_may_return;
    uint64_t saved_rows;
    int64_t lost_rows;
    json_t *keys; /* With `rows_file`, set once lost rows have been listed. */
    store_path rows_file;
} finding;

typedef struct repair_run {
    store *real, *store; /* The second is the staging of the first. */
    env *env;
    const repair_request *request;
    store_path directory; /* Of the kept files and the report. */
    VEC(finding *) findings;
    VEC(char *) to_keep;
    uint64_t last_version; /* The highest that the base table is known to have had. */
    catalog *catalog;      /* Of the version that the repair goes on from. */
    schema_history history;
    page_cache *cache;
    /* From old to new: the base's fragments, then each shard's SSTables and WAL entries. */
    VEC(source *) sources;
    bool needs_rescue; /* There are stray rows (follow/stray.h), which are committed after the other
                          changes. */
    bool needs_checkpoint; /* Some versions can go only after one. */
} repair_run;

/* ---- findings.c ---- */

/* `out` may be NULL. */
STATUS finding_add(repair_run *r, const char *path, const char *problem, finding **out,
                   upw_error *err);
/* The first that is open and has this path, or lies in this directory. NULL if there is none. */
finding *open_finding(const repair_run *r, const char *path);
/* Closes it, and has its file kept. */
STATUS finding_close(repair_run *r, finding *f, const char *action, upw_error *err,
                     const char *outcome_format, ...) PRINTF(5, 6);
/* Has a file, or each in a directory, kept. `found` may be NULL. */
STATUS keep_file(repair_run *r, const char *path, bool *found, upw_error *err);
STATUS keep_directory(repair_run *r, const char *directory, upw_error *err);

/* A finding of stray rows has a MemWAL's directory for its path. */
static inline bool finding_is_stray(const finding *f) {
    return !strchr(f->path.text, '/');
}

/* Whether the table reads that shard, or will once its stray rows are rescued. */
bool shard_is_in_use(const repair_run *r, const shard_address *shard);

/* ---- report.c ---- */

/* Sets `directory`, and gives the entries of a pending report or an empty array. */
STATUS report_begin(store *st, store_path *directory, json_t **entries, upw_error *err);
/* Adds the findings that `entries` does not have yet. */
STATUS report_add(const repair_run *r, json_t *entries, upw_error *err);
/* P2. */
STATUS report_store_pending(const repair_run *r, json_t *entries, upw_error *err);
/* With `directory`, also stores the report there, which ends the repair. */
STATUS report_finish(store *st, const char *directory, json_t *entries, char **json,
                     upw_error *err);

/* ---- mend.c ---- */

/* Stages the file as it was written, and closes the finding, if a single bit was all that changed
 * under each of its checksums. */
STATUS mend_bits(repair_run *r, finding *f, upw_error *err);

/* ---- versions.c ---- */

/* Puts the spare manifest in the place of a damaged or missing one. */
STATUS restore_from_spare(repair_run *r, upw_error *err);
/* If the finding is of a version with a misplaced_transaction, rewrites each such version and
 * closes it. */
STATUS mend_transactions(repair_run *r, finding *f, upw_error *err);
/* `*out` is NULL if no version can be read. */
STATUS newest_intact_version(store *st, manifest **out, upw_error *err);
/* Goes back to an earlier version if it must, or if that loses nothing. Sets `catalog`. */
STATUS choose_version(repair_run *r, upw_error *err);
/* Commits on top of the latest version, and marks that as a repair's. */
STATUS commit_repair(store *st, env *e, change c, upw_error *err);
/* Sets aside the earlier versions that need a damaged file, and then those files. */
STATUS drop_damaged_versions(repair_run *r, upw_error *err);

/* ---- fragments.c, shard_manifests.c, sstables.c, log.c ---- */

STATUS repair_fragments(repair_run *r, upw_error *err);
/* `base` may be NULL. */
STATUS repair_shard_manifests(repair_run *r, shard_address shard, const manifest *base,
                              upw_error *err);
/* Updates `m`, which is the shard's latest manifest. */
STATUS repair_sstables(repair_run *r, shard_manifest *m, upw_error *err);
STATUS repair_log(repair_run *r, shard_manifest *m, upw_error *err);
/* Whether the WAL has intact entries at all of (after, through]. */
STATUS log_is_whole(store *st, shard_address shard, uint64_t after, uint64_t through, bool *out,
                    upw_error *err);

/* ---- losses.c ---- */

/* A new, empty source at the end of `sources`. */
STATUS run_add_source(repair_run *r, source **out, upw_error *err);
/* The rows of one source whose key a later row has, among the sources [first, end). */
STATUS find_superseded(repair_run *r, size_t which, size_t first, size_t end, row_set **out,
                       upw_error *err);
/* Once every source is there: completes the findings of those that have lost rows. */
STATUS account_for_losses(repair_run *r, upw_error *err);
/* Completes a finding whose remedy deletes these live rows of a snapshot with the run's catalog. */
STATUS account_for_dropped_rows(repair_run *r, finding *f, const snapshot *s, const key_rows *rows,
                                upw_error *err);

#endif
