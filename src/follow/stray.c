#include "follow/stray.h"

#include "lance/commit_effect.h"
#include "lance/manifest_file.h"
#include "lance/restore.h"
#include "wal/files.h"

/* Whether release 0.1.0 recorded the progress of `_mem_wal` in a spec that has a dir_id. */
static upw_status has_misplaced_progress(store *st, const manifest *m, bool *out, upw_error *err) {
    const mem_wal_info *w = m->mem_wal;
    const char *recorded_for = manifest_config(m, PROGRESS_DIR_KEY);
    *out = w && *w->dir_id && w->compacted_count && manifest_config(m, FOREIGN_VERSION_KEY) &&
           !manifest_config(m, LANCE_RELEASE_KEY) &&
           !(recorded_for && strcmp(recorded_for, w->dir_id) == 0);
    if (!*out) return UPW_OK;
    shard_manifest old;
    TRY(shard_manifest_load_latest(st, (shard_address){MEM_WAL_DIRECTORY, w->compacted[0].shard},
                                   &old, err));
    *out = old.next_generation > w->compacted[0].generation;
    shard_manifest_free(&old);
    return UPW_OK;
}

typedef struct version_search {
    store *store;
    stray_mem_wal *stray;
    uint64_t last_version; /* The last one known to have referred to the MemWAL, or 0. */
} version_search;

/* Versions come from new to old. */
static upw_status consider_version(version_search *search, const manifest *m, upw_error *err) {
    if (!m || !m->mem_wal || search->last_version) return UPW_OK;
    bool misplaced;
    TRY(has_misplaced_progress(search->store, m, &misplaced, err));
    const mem_wal_directory *wanted = &search->stray->directory;
    bool has_progress =
        mem_wal_directory_equal(wanted, misplaced ? &MEM_WAL_DIRECTORY : &m->mem_wal->directory);
    if (has_progress) search->stray->record = manifest_ref(m);
    if (has_progress || mem_wal_directory_equal(wanted, &m->mem_wal->directory))
        search->last_version = m->version;
    return UPW_OK;
}

/* Gives the latest version, if any, that replaced the table's rows since the MemWAL was in use.
 * Our spare manifest outlives other tools' clean-up. */
static upw_status search_versions(version_search *search, uint64_t *replaced_at, upw_error *err) {
    number_list versions;
    TRY(manifest_versions(search->store, "", &versions, err));
    manifest *m = NULL;
    upw_status rc = UPW_OK;
    *replaced_at = 0;
    for (size_t i = versions.count; i-- > 0 && !search->last_version;) {
        commit_effect effect = {EFFECT_UNKNOWN};
        manifest_unref(m);
        m = NULL;
        rc = manifest_load(search->store, "", versions.at[i], &m, err);
        if (rc == UPW_NO_MEMORY || rc == UPW_IO) goto done;
        CHECK(consider_version(search, m, err));
        if (m && !search->last_version) CHECK(commit_effect_of(search->store, m, &effect, err));
        if (effect.kind == EFFECT_REPLACES_ALL && !*replaced_at) *replaced_at = m->version;
    }
    manifest_unref(m);
    m = NULL;
    if (!search->last_version) CHECK(manifest_load_spare(search->store, &m, err));
    rc = consider_version(search, m, err);
done:
    manifest_unref(m);
    mem_free(versions.at);
    return rc;
}

/* Says whether the shard has rows beyond that generation, and raises `*stamp` to the version that
 * the last of ours were written at. */
static upw_status find_rows(store *st, const shard_manifest *m, uint64_t compacted, bool *found,
                            uint64_t *stamp, upw_error *err) {
    number_list positions;
    wal_entry entry = {0};
    manifest *dataset = NULL;
    upw_status rc;
    CHECK(wal_positions(st, m->shard, &positions, err));
    for (size_t i = positions.count; i-- > 0 && positions.at[i] > m->replay_after;) {
        rc = wal_read(st, m->shard, positions.at[i], &entry, err);
        if (rc == UPW_NOT_FOUND || rc == UPW_CORRUPT) continue;
        CHECK(rc);
        if (entry.sentinel) continue;
        *found = true;
        *stamp = MAX(*stamp, entry.base_version);
        break;
    }
    rc = UPW_OK;
    const sstable_info *last = m->sstables.count ? &m->sstables.at[m->sstables.count - 1] : NULL;
    if (!last || last->generation <= compacted) goto done;
    *found = true;
    rc = manifest_load_latest(st, sstable_root(m->shard, &last->directory).text, &dataset, err);
    if (dataset) *stamp = MAX(*stamp, source_of_sstable(dataset).stamp);
    if (rc == UPW_NOT_FOUND || rc == UPW_CORRUPT) rc = UPW_OK;
done:
    manifest_unref(dataset);
    wal_entry_free(&entry);
    mem_free(positions.at);
    return rc;
}

static upw_status find_all_rows(store *st, stray_mem_wal *stray, uint64_t *stamp, upw_error *err) {
    stray->has_rows = false;
    for (size_t i = 0; i < stray->shards.count; i++) {
        shard_manifest m;
        TRY(shard_manifest_load_latest(st, stray->shards.at[i], &m, err));
        uint64_t compacted =
            stray->record ? manifest_compacted_generation(stray->record, m.shard.id) : 0;
        upw_status rc = find_rows(st, &m, compacted, &stray->has_rows, stamp, err);
        shard_manifest_free(&m);
        TRY(rc);
    }
    return UPW_OK;
}

static bool has_key(const manifest *m) {
    for (size_t i = 0; i < m->schema->root.child_count; i++)
        if (m->schema->root.children[i].key_position) return true;
    return false;
}

static upw_status examine(store *st, const manifest *latest, stray_mem_wal *stray, upw_error *err) {
    uint64_t stamp = 0, replaced_at;
    TRY(list_shards(st, stray->directory, &stray->shards, err));
    TRY(find_all_rows(st, stray, &stamp, err));
    if (!stray->has_rows) return UPW_OK;
    version_search search = {st, stray};
    TRY(search_versions(&search, &replaced_at, err));
    if (stray->record) TRY(find_all_rows(st, stray, &stamp, err));
    /* Where the versions are gone, a table that has lost its key was overwritten. */
    bool lost_key = !has_key(latest) && (!stray->record || has_key(stray->record));
    stray->discarded = replaced_at > stamp || lost_key;
    stray->has_rows &= !stray->discarded;
    return UPW_OK;
}

upw_status stray_survey_take(store *st, const manifest *latest, stray_survey *out, upw_error *err) {
    *out = (stray_survey){0};
    if (!latest->foreign_version) return UPW_OK; /* We leave none behind. */
    mem_wal_directories all = {0};
    upw_status rc;
    CHECK(has_misplaced_progress(st, latest, &out->misplaced_progress, err));
    CHECK(mem_wals_list(st, &all, err));
    for (size_t i = 0; i < all.count; i++) {
        if (latest->mem_wal && mem_wal_directory_equal(&all.at[i], &latest->mem_wal->directory))
            continue;
        CHECK(VEC_PUSH(out->found, (stray_mem_wal){all.at[i]}, err));
        stray_mem_wal *stray = &out->found.at[out->found.count - 1];
        CHECK(examine(st, latest, stray, err));
        out->has_rows |= stray->has_rows;
    }
done:
    mem_free(all.at);
    if (rc != UPW_OK) stray_survey_free(out);
    return rc;
}

void stray_survey_free(stray_survey *s) {
    for (size_t i = 0; i < s->found.count; i++) {
        manifest_unref(s->found.at[i].record);
        mem_free(s->found.at[i].shards.at);
    }
    mem_free(s->found.at);
    *s = (stray_survey){0};
}

const mem_wal_directory *stray_survey_problem(const stray_survey *s, const manifest *latest,
                                              upw_error *problem) {
    for (size_t i = 0; i < s->found.count; i++) {
        const mem_wal_directory *directory = &s->found.at[i].directory;
        if (!s->found.at[i].has_rows) continue;
        error_set(problem, UPW_CORRUPT,
                  "%s holds acknowledged rows that the table does not show, because ",
                  directory->name);
        if (latest->mem_wal)
            error_append(problem, "its write spec has its log in %s",
                         latest->mem_wal->directory.name);
        else
            error_append(problem, "its write spec was unset without a checkpoint");
        return directory;
    }
    if (!s->misplaced_progress) return NULL;
    error_set(problem, UPW_CORRUPT,
              "Upwell 0.1.0 recorded the compactions of _mem_wal as those of %s, which can hide "
              "rows there",
              latest->mem_wal->directory.name);
    return &latest->mem_wal->directory;
}

static upw_status find_problem(follower *f, const catalog *c, upw_error *problem, upw_error *err) {
    stray_survey survey;
    TRY(stray_survey_take(f->res->store, c->manifest, &survey, err));
    bool found = stray_survey_problem(&survey, c->manifest, problem) != NULL;
    stray_survey_free(&survey);
    if (found) error_append(problem, ". Repair the table (upwell repair) to bring every row back");
    f->has_stray_rows = found;
    return UPW_OK;
}

upw_status stray_rows_check(follower *f, const catalog *c, upw_error *err) {
    if (!c->manifest || f->rescuing || f->res->options.version) return UPW_OK;
    upw_error problem = {UPW_OK};
    TRY(find_problem(f, c, &problem, err));
    if (problem.code == UPW_OK) return UPW_OK;
    if (c->has_spec) return error_copy(err, &problem);
    log_message(f->res, UPW_LOG_WARNING, "%s", problem.message);
    return UPW_OK;
}

upw_status stray_rows_refuse_write(follower *f, const catalog *c, upw_error *err) {
    if (!f->has_stray_rows) return UPW_OK;
    upw_error problem = {UPW_OK};
    TRY(find_problem(f, c, &problem, err));
    return problem.code != UPW_OK ? error_copy(err, &problem) : UPW_OK;
}
