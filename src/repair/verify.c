/* Each check ends in `judge`, which turns a corrupt or missing file into a report and lets any
 * other failure stop the run. Clean-up may be at work meanwhile, so a missing file counts only if
 * the manifest that needs it is still in force. */
#include "repair/verify.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/interrupt.h"
#include "base/sort.h"
#include "follow/stray.h"
#include "lance/deletions.h"
#include "lance/manifest_file.h"
#include "lance/publish.h"
#include "lance/restore.h"
#include "repair/shard_versions.h"
#include "wal/files.h"

typedef struct verifier {
    store *store;
    const verify_request *request;
    verify_totals totals;
    uint64_t table_bytes;
    number_list seen;    /* Sorted hashes of the paths that versions may share. */
    upw_error problem;   /* Of the check in hand. */
    shard_address shard; /* With `generation`, the SSTable in hand. */
    uint64_t generation;
    catalog *catalog; /* Of the latest version; NULL once any version is found damaged. */
    schema_history history;
} verifier;

static upw_status report_progress(verifier *v, uint64_t done, upw_error *err) {
    const upw_progress *p = &v->request->progress;
    TRY(interrupt_check(err));
    if (!p->report || p->report(p->context, MIN(done, v->table_bytes), v->table_bytes))
        return UPW_OK;
    return FAIL(err, UPW_CANCELLED, "verifying the table was cancelled");
}

static upw_status judge(verifier *v, const char *path, upw_status outcome, bool rebuildable,
                        upw_error *err) {
    blob *file;
    v->totals.files++;
    if (store_map(v->store, path, &file, NULL) == UPW_OK) {
        v->totals.bytes += file->bytes.size;
        blob_unref(file);
    }
    if (is_damage(outcome))
        TRY(v->request->damage(v->request->context, path, v->problem.message, rebuildable, err));
    else if (outcome != UPW_OK)
        return error_copy(err, &v->problem);
    return report_progress(v, v->totals.bytes, err);
}

static upw_status measure(verifier *v, const char *directory, upw_error *err) {
    store_listing entries;
    upw_status rc = store_list(v->store, directory, LIST_DETAILS, &entries, err);
    for (size_t i = 0; rc == UPW_OK && i < entries.count; i++) {
        v->table_bytes += entries.at[i].size;
        if (entries.at[i].is_directory)
            rc = measure(v, store_join(directory, "%s", entries.at[i].name).text, err);
    }
    store_listing_free(&entries);
    return rc;
}

static upw_status first_visit(verifier *v, const char *path, bool *first, upw_error *err) {
    uint64_t hash = hash_bytes(path, strlen(path), 0);
    size_t at = sorted_position(v->seen.at, v->seen.count, hash);
    *first = at == v->seen.count || v->seen.at[at] != hash;
    if (!*first) return UPW_OK;
    TRY(VEC_RESERVE(v->seen, 1, err));
    memmove(v->seen.at + at + 1, v->seen.at + at, (v->seen.count++ - at) * sizeof hash);
    v->seen.at[at] = hash;
    return UPW_OK;
}

/* ---- Datasets ---- */

static upw_status read_data_file(store *st, const manifest *m, const fragment_info *f,
                                 const data_file_ref *file, upw_error *err) {
    fragment *data;
    column *typed = NULL; /* Opening it holds the file's types to the manifest's. */
    TRY(fragment_open(st, store_join(m->root, "data").text, file, 1, f->physical_rows, NULL, &data,
                      err));
    upw_status rc = fragment_verify(data, err);
    if (rc == UPW_OK) rc = fragment_column(data, &m->schema->root, &typed, err);
    column_free(typed);
    fragment_unref(data);
    return rc;
}

static upw_status check_deletions(store *st, const char *root, const fragment_info *f,
                                  upw_error *err) {
    uint64_t *deleted;
    TRY(ALLOC(deleted, bit_words(f->physical_rows), err));
    upw_status rc = deletions_read(st, root, f, deleted, err);
    mem_free(deleted);
    return rc;
}

static bool is_unlisted(verifier *v) {
    shard_manifest now;
    if (shard_manifest_load_latest(v->store, v->shard, &now, NULL) != UPW_OK) return false;
    bool unlisted = !now.sstables.count || now.sstables.at[0].generation > v->generation;
    shard_manifest_free(&now);
    return unlisted;
}

/* With `file` NULL it checks the fragment's deletion file. */
static upw_status check_fragment_file(verifier *v, const manifest *m, const fragment_info *f,
                                      const data_file_ref *file, upw_error *err) {
    store_path path =
        file ? data_path_of(m->root, file) : deletions_path(m->root, f->id, &f->deletions);
    bool wanted;
    TRY(first_visit(v, path.text, &wanted, err));
    if (!wanted) return UPW_OK;
    upw_status outcome = file ? read_data_file(v->store, m, f, file, &v->problem)
                              : check_deletions(v->store, m->root, f, &v->problem);
    if (outcome == UPW_NOT_FOUND && *m->root)
        wanted = !is_unlisted(v);
    else if (outcome == UPW_NOT_FOUND)
        TRY(store_exists(v->store, manifest_path(m).text, &wanted, err));
    return wanted ? judge(v, path.text, outcome, false, err) : UPW_OK;
}

static upw_status check_dataset(verifier *v, const manifest *m, upw_status outcome,
                                upw_error *err) {
    TRY(judge(v, manifest_path(m).text, outcome, false, err));
    for (const fragment_info *f = m->fragments; f < END_OF(m->fragments, m->fragment_count); f++) {
        for (size_t i = 0; i < f->file_count; i++)
            TRY(check_fragment_file(v, m, f, &f->files[i], err));
        if (f->deletions.kind != DELETIONS_NONE) TRY(check_fragment_file(v, m, f, NULL, err));
    }
    return UPW_OK;
}

static upw_status judge_version(verifier *v, uint64_t version, upw_status outcome, upw_error *err) {
    catalog_unref(v->catalog);
    v->catalog = NULL;
    v->totals.last_version = MAX(v->totals.last_version, version);
    return judge(v, manifest_find_path(v->store, "", version).text, outcome, false, err);
}

static upw_status judge_lost_version(verifier *v, uint64_t version, const char *witness,
                                     upw_error *err) {
    return judge_version(v, version,
                         FAIL(&v->problem, UPW_NOT_FOUND,
                              "version %" PRIu64 " is missing, although %s refers to it", version,
                              witness),
                         err);
}

/* An earlier version that uses what we do not implement is passed over. */
static upw_status check_version(verifier *v, uint64_t version, bool newest, upw_error *err) {
    manifest *m;
    upw_status rc = manifest_load(v->store, "", version, &m, &v->problem);
    if (rc == UPW_NOT_FOUND || (rc == UPW_UNSUPPORTED && !newest)) return UPW_OK;
    if (rc != UPW_OK) return judge_version(v, version, rc, err);
    if (newest) rc = catalog_new(v->store, m, &v->catalog, err);
    upw_status outcome = UPW_OK;
    if (newest && m->misplaced_transaction)
        outcome = FAIL(&v->problem, UPW_CORRUPT,
                       "%s gave version %" PRIu64
                       " a wrong position of its transaction, so LanceDB 0.41 and later cannot "
                       "open the table; any commit mends that",
                       m->writer, version);
    if (rc == UPW_OK) rc = check_dataset(v, m, outcome, err);
    manifest_unref(m);
    return rc;
}

/* The hint and the spare are written after their version, so they are read before the listing. */
static upw_status check_versions(verifier *v, upw_error *err) {
    uint64_t hinted;
    manifest *spare;
    number_list versions;
    TRY(hint_read(v->store, VERSION_HINT_PATH, &hinted, err));
    TRY(manifest_load_spare(v->store, &spare, err));
    uint64_t spared = spare ? spare->version : 0;
    manifest_unref(spare);
    TRY(manifest_versions(v->store, "", &versions, err));
    uint64_t latest = v->totals.last_version = last_number(&versions);
    upw_status rc = UPW_OK;
    for (size_t i = versions.count; rc == UPW_OK && i > 0; i--)
        rc = check_version(v, versions.at[i - 1], i == versions.count, err);
    mem_free(versions.at);
    TRY(rc);
    if (spared > latest) return judge_lost_version(v, spared, SPARE_MANIFEST_PATH, err);
    /* The hint has no checksum, so it is trusted for no more than that there was a next version. */
    if (hinted > latest) return judge_lost_version(v, latest + 1, VERSION_HINT_PATH, err);
    return latest ? UPW_OK
                  : FAIL(err, UPW_NOT_FOUND, "there is no Lance table at %s", v->store->uri);
}

/* One that cannot be read stops all clean-up. */
static upw_status check_tags(verifier *v, upw_error *err) {
    store_listing tags;
    upw_status rc = store_list(v->store, "_refs/tags", 0, &tags, err);
    for (size_t i = 0; rc == UPW_OK && i < tags.count; i++) {
        store_path path = store_join("_refs/tags", "%s", tags.at[i].name);
        char *extension = strrchr(tags.at[i].name, '.');
        if (!extension || strcmp(extension, ".json") != 0) continue;
        *extension = '\0';
        uint64_t version;
        upw_status outcome =
            manifest_tagged_version(v->store, "", tags.at[i].name, &version, &v->problem);
        if (outcome != UPW_NOT_FOUND && outcome != UPW_UNSUPPORTED)
            rc = judge(v, path.text, outcome, false, err);
    }
    store_listing_free(&tags);
    return rc;
}

/* ---- Sidecars ---- */

static upw_status read_sidecar(store *st, const sidecar_name *name, upw_error *err) {
    blob *stored;
    TRY(sidecar_open(st, name, 0, &stored, err));
    upw_status rc = blob_need(stored, 0, stored->bytes.size, err);
    blob_unref(stored);
    return rc;
}

static upw_status check_sidecars(verifier *v, const char *directory, upw_error *err) {
    store_listing entries;
    upw_status rc = store_list(v->store, directory, 0, &entries, err);
    for (size_t i = 0; rc == UPW_OK && i < entries.count; i++) {
        const char *file = entries.at[i].name, *dash = strrchr(file, '-');
        if (entries.at[i].is_directory || !dash || strlen(dash + 1) != 16) continue;
        sidecar_name name = {store_join(directory, "%s", file), strtoull(dash + 1, NULL, 16)};
        upw_status outcome = read_sidecar(v->store, &name, &v->problem);
        if (outcome != UPW_NOT_FOUND) rc = judge(v, name.path.text, outcome, true, err);
    }
    store_listing_free(&entries);
    return rc;
}

/* ---- Shards ---- */

/* Fresh rows may be newer than the version that was checked, but never newer than the latest. */
static upw_status check_stamp(verifier *v, uint64_t stamp, const char *path, upw_error *err) {
    if (stamp <= v->totals.last_version) return UPW_OK;
    uint64_t latest;
    TRY(manifest_latest_version(v->store, "", &latest, err));
    v->totals.last_version = MAX(v->totals.last_version, latest);
    return stamp > latest ? judge_lost_version(v, stamp, path, err) : UPW_OK;
}

/* The outcome of reading intact rows as the table's. Only ours are stamped, and those always fit.
 * `entry` is NULL for an SSTable. */
static upw_status fit_columns(verifier *v, const row_source *source, const wal_entry *entry) {
    const catalog *c = v->catalog;
    bool changed;
    read_plan plan = {0};
    if (source->stamp || !c || !c->has_spec ||
        !mem_wal_directory_equal(&v->shard.directory, &c->manifest->mem_wal->directory))
        return UPW_OK;
    upw_status outcome = read_plan_make(&v->history, c, source, &plan, &v->problem);
    for (size_t i = 0; entry && i < entry->batches.count && outcome == UPW_OK; i++)
        outcome = read_plan_check(&plan, entry->batches.at[i], &v->problem);
    read_plan_free(&plan);
    if (outcome != UPW_CORRUPT) return outcome == UPW_UNSUPPORTED ? UPW_OK : outcome;
    bool probed = manifest_probe(v->store, c->manifest, &changed, NULL) == UPW_OK;
    return probed && changed ? UPW_OK : outcome;
}

static upw_status check_key_index(verifier *v, const manifest *m, const char *name,
                                  upw_error *err) {
    store_path path = store_join(m->root, "_pk_index/%s", name);
    bool keyed = false;
    for (size_t i = 0; i < m->schema->root.child_count; i++)
        keyed |= m->schema->root.children[i].key_position > 0;
    fragment *file = NULL;
    upw_status outcome = fragment_open_file(v->store, path.text, NULL, &file, &v->problem);
    if (outcome == UPW_NOT_FOUND && (!keyed || is_unlisted(v))) return UPW_OK;
    if (outcome == UPW_OK) outcome = fragment_verify(file, &v->problem);
    fragment_unref(file);
    return judge(v, path.text, outcome, false, err);
}

static upw_status check_sstable(verifier *v, const sstable_info *sstable, upw_error *err) {
    store_path root = sstable_root(v->shard, &sstable->directory);
    v->generation = sstable->generation;
    manifest *m;
    upw_status rc = manifest_load_latest(v->store, root.text, &m, &v->problem);
    if (rc == UPW_NOT_FOUND && is_unlisted(v)) return UPW_OK;
    if (rc != UPW_OK)
        return judge(v, manifest_find_path(v->store, root.text, 1).text, rc, false, err);
    row_source source = source_of_sstable(m);
    bool fresh = v->catalog &&
                 v->generation > manifest_compacted_generation(v->catalog->manifest, v->shard.id);
    CHECK(check_dataset(v, m, fresh ? fit_columns(v, &source, NULL) : UPW_OK, err));
    CHECK(check_stamp(v, source.stamp, root.text, err));
    CHECK(check_key_index(v, m, "page_data.lance", err));
    CHECK(check_key_index(v, m, "page_lookup.lance", err));
    rc = check_sidecars(v, root.text, err);
done:
    manifest_unref(m);
    return rc;
}

static bool is_flushed(verifier *v, shard_address shard, uint64_t position) {
    shard_manifest now;
    if (shard_manifest_load_latest(v->store, shard, &now, NULL) != UPW_OK) return false;
    bool flushed = position <= now.replay_after;
    shard_manifest_free(&now);
    return flushed;
}

/* The outcome of replaying an intact entry after one of that epoch. */
static upw_status fit_entry(verifier *v, const wal_entry *entry, uint64_t *epoch) {
    if (entry->epoch < *epoch && !entry->foreign)
        return FAIL(&v->problem, UPW_CORRUPT,
                    "it is from an earlier writer than the entry before it");
    *epoch = entry->epoch;
    if (entry->sentinel) return UPW_OK;
    return fit_columns(v, &(row_source){entry->schema, entry->base_version}, entry);
}

/* Reading goes by position, as a listing may miss an entry that is being published. */
static upw_status check_wal(verifier *v, const shard_manifest *m, upw_error *err) {
    number_list positions;
    wal_entry entry = {0};
    uint64_t epoch = 0;
    upw_status rc = wal_positions(v->store, m->shard, &positions, err);
    for (uint64_t i = 0, next = m->replay_after + 1; rc == UPW_OK && i < positions.count;) {
        uint64_t listed = positions.at[i];
        if (listed < next) {
            i++;
            continue;
        }
        store_path path = wal_entry_path(m->shard, next);
        upw_status outcome = wal_read(v->store, m->shard, next, &entry, &v->problem);
        if (outcome == UPW_OK) {
            CHECK(check_stamp(v, entry.base_version, path.text, err));
            outcome = fit_entry(v, &entry, &epoch);
        }
        uint64_t last = outcome == UPW_NOT_FOUND ? MAX(next, listed - 1) : next;
        if (outcome == UPW_NOT_FOUND)
            error_set(&v->problem, outcome,
                      "the WAL has a gap: entries %" PRIu64 " to %" PRIu64 " are missing", next,
                      last);
        if (outcome != UPW_NOT_FOUND || !is_flushed(v, m->shard, last))
            rc = judge(v, path.text, outcome, false, err);
        next = last + 1;
    }
done:
    wal_entry_free(&entry);
    mem_free(positions.at);
    return rc;
}

static bool is_pruned(verifier *v, uint64_t version) {
    uint64_t pruned;
    return hint_read(v->store, shard_pruned_path(v->shard).text, &pruned, NULL) == UPW_OK &&
           version <= pruned;
}

/* `newest` gets the last intact one. */
static upw_status check_shard_manifests(verifier *v, shard_manifest *newest, upw_error *err) {
    shard_address shard = newest->shard;
    shard_versions versions;
    TRY(shard_versions_survey(v->store, shard, &versions, err));
    const number_list *listed = &versions.listed;
    upw_status rc = UPW_OK;
    for (uint64_t next = 1; rc == UPW_OK && next && next <= versions.last;) {
        shard_manifest m;
        next = shard_versions_skip_pruned(&versions, next);
        upw_status outcome = shard_manifest_load(v->store, shard, next, &m, &v->problem);
        bool has_just_gone = outcome == UPW_NOT_FOUND &&
                             sorted_u64_contains(listed->at, listed->count, next) &&
                             is_pruned(v, next);
        if (!has_just_gone)
            rc = judge(v, shard_manifest_path(shard, next).text, outcome, false, err);
        size_t after = sorted_position(listed->at, listed->count, ++next);
        if (outcome == UPW_NOT_FOUND && after < listed->count) next = listed->at[after];
        if (outcome != UPW_OK) continue;
        shard_manifest_free(newest);
        *newest = m;
    }
    if (rc == UPW_OK && versions.hint_misleads)
        rc = judge(v, shard_hint_path(shard).text, FAIL(&v->problem, UPW_CORRUPT, MISLEADING_HINT),
                   false, err);
    mem_free(listed->at);
    return rc;
}

static upw_status check_shard(verifier *v, shard_address shard, upw_error *err) {
    shard_manifest m = {.shard = v->shard = shard};
    upw_status rc;
    CHECK(check_shard_manifests(v, &m, err));
    for (size_t i = 0; i < m.sstables.count; i++) CHECK(check_sstable(v, &m.sstables.at[i], err));
    rc = check_wal(v, &m, err);
done:
    shard_manifest_free(&m);
    return rc;
}

/* A damaged file that stops the survey has been named already. */
static upw_status check_strays(verifier *v, upw_error *err) {
    manifest *latest = NULL;
    stray_survey survey = {0};
    upw_status rc = manifest_load_latest(v->store, "", &latest, err);
    if (rc == UPW_OK) rc = stray_survey_take(v->store, latest, &survey, err);
    const mem_wal_directory *directory =
        rc == UPW_OK ? stray_survey_problem(&survey, latest, &v->problem) : NULL;
    if (is_damage(rc)) rc = UPW_OK;
    if (directory)
        rc = v->request->damage(v->request->context, directory->name, v->problem.message, false,
                                err);
    stray_survey_free(&survey);
    manifest_unref(latest);
    return rc;
}

upw_status verify_table(store *st, const verify_request *request, verify_totals *out,
                        upw_error *err) {
    verifier v = {st, request};
    shard_list shards = {0};
    upw_status rc;
    schema_history_init(&v.history, st);
    if (request->progress.report) CHECK(measure(&v, "", err));
    CHECK(check_versions(&v, err));
    CHECK(check_tags(&v, err));
    CHECK(check_sidecars(&v, SIDECAR_DIRECTORY, err));
    CHECK(shards_list_all(st, &shards, err));
    for (size_t i = 0; i < shards.count; i++) CHECK(check_shard(&v, shards.at[i], err));
    if (v.catalog) CHECK(check_strays(&v, err));
    CHECK(report_progress(&v, v.table_bytes, err));
    *out = v.totals;
done:
    mem_free(shards.at);
    mem_free(v.seen.at);
    schema_history_free(&v.history);
    catalog_unref(v.catalog);
    return rc;
}
