/* The base table's manifests: which version to go on from, and which must go. */
#include <inttypes.h>
#include <stdio.h>

#include "lance/deletions.h"
#include "lance/manifest_file.h"
#include "lance/publish.h"
#include "lance/restore.h"
#include "lance/tags.h"
#include "repair/run.h"
#include "repair/verify.h"

/* `*out` is NULL if the version is missing, damaged, or of a kind that we do not read. */
static upw_status load_if_intact(store *st, uint64_t version, manifest **out, upw_error *err) {
    *out = NULL;
    upw_status rc = manifest_load(st, "", version, out, err);
    return is_damage(rc) || rc == UPW_UNSUPPORTED ? UPW_OK : rc;
}

upw_status newest_intact_version(store *st, manifest **out, upw_error *err) {
    number_list versions;
    TRY(manifest_versions(st, "", &versions, err));
    upw_status rc = UPW_OK;
    *out = NULL;
    for (size_t i = versions.count; rc == UPW_OK && !*out && i-- > 0;)
        rc = load_if_intact(st, versions.at[i], out, err);
    mem_free(versions.at);
    return rc;
}

static upw_status put_spare_back(repair_run *r, const manifest *spare, upw_error *err) {
    uint64_t latest;
    TRY(manifest_latest_version(r->store, "", &latest, err));
    manifest *m = NULL;
    upw_error problem;
    upw_status outcome = manifest_load(r->store, "", spare->version, &m, &problem);
    manifest_unref(m);
    /* Clean-up has removed a missing one that is not the latest. */
    if (outcome == UPW_OK || (outcome == UPW_NOT_FOUND && spare->version <= latest)) return UPW_OK;
    if (outcome == UPW_IO || outcome == UPW_NO_MEMORY) return error_copy(err, &problem);
    store_path path = manifest_find_path(r->store, "", spare->version);
    store_path plain = store_join("_versions", "%" PRIu64 ".manifest", latest);
    if (strcmp(manifest_find_path(r->store, "", latest).text, plain.text) == 0)
        path = store_join("_versions", "%" PRIu64 ".manifest", spare->version);
    slice file = buffer_slice(loaded(spare)->file);
    finding *f;
    TRY(store_put(r->store, path.text, &file, 1, outcome == UPW_NOT_FOUND ? PUT_IF_ABSENT : 0,
                  err));
    TRY(finding_add(r, path.text, problem.message, &f, err));
    return finding_close(r, f, "restored", err, "Its spare copy took its place.");
}

upw_status restore_from_spare(repair_run *r, upw_error *err) {
    manifest *spare;
    TRY(manifest_load_spare(r->store, &spare, err));
    if (!spare) return UPW_OK;
    upw_status rc = put_spare_back(r, spare, err);
    manifest_unref(spare);
    return rc;
}

static upw_status mend_transaction(repair_run *r, uint64_t version, bool *mended, upw_error *err) {
    manifest *m;
    buffer *file = NULL;
    upw_status rc = UPW_OK;
    TRY(load_if_intact(r->store, version, &m, err));
    if (!(*mended = m && m->misplaced_transaction)) goto done;
    CHECK(manifest_repack(m, r->env, &file, err));
    CHECK(keep_file(r, manifest_path(m).text, NULL, err));
    rc = store_put(r->store, manifest_path(m).text, &(slice){file->data, file->size}, 1, PUT_SYNC,
                   err);
done:
    buffer_unref(file);
    manifest_unref(m);
    return rc;
}

upw_status mend_transactions(repair_run *r, finding *f, upw_error *err) {
    if (strcmp(f->path.text, manifest_find_path(r->store, "", r->last_version).text) != 0)
        return UPW_OK;
    bool mended;
    TRY(mend_transaction(r, r->last_version, &mended, err));
    if (!mended) return UPW_OK;
    number_list versions;
    TRY(manifest_versions(r->store, "", &versions, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; rc == UPW_OK && i < versions.count; i++)
        rc = mend_transaction(r, versions.at[i], &mended, err);
    mem_free(versions.at);
    TRY(rc);
    return finding_close(r, f, "rebuilt", err,
                         "Each such version was written again, with the same contents.");
}

/* ---- Going back ---- */

/* The first damaged file that the version needs, or NULL. */
static const finding *damage_in(const repair_run *r, const manifest *m) {
    for (size_t i = 0; i < r->findings.count; i++) {
        const finding *f = r->findings.at[i];
        const char *path = f->path.text;
        if (f->action && strcmp(f->action, "restored") == 0) continue;
        bool data = strncmp(path, "data/", 5) == 0;
        if (!data && strncmp(path, "_deletions/", 11) != 0) continue;
        for (const fragment_info *in = m->fragments; in < END_OF(m->fragments, m->fragment_count);
             in++) {
            for (size_t file = 0; data && file < in->file_count; file++)
                if (strcmp(data_path_of("", &in->files[file]).text, path) == 0) return f;
            if (!data && in->deletions.kind != DELETIONS_NONE &&
                strcmp(deletions_path("", in->id, &in->deletions).text, path) == 0)
                return f;
        }
    }
    return NULL;
}

/* Whether each generation that the version lacks is still listed, and is intact unless `latest`,
 * which may be NULL, lacks it too. */
static upw_status generations_remain(repair_run *r, const manifest *m, const manifest *latest,
                                     bool *out, upw_error *err) {
    shard_list shards = {0};
    upw_status rc =
        m->mem_wal ? list_shards(r->store, m->mem_wal->directory, &shards, err) : UPW_OK;
    *out = true;
    for (size_t i = 0; rc == UPW_OK && *out && i < shards.count; i++) {
        shard_manifest shard;
        if ((rc = shard_manifest_load_latest(r->store, shards.at[i], &shard, err)) != UPW_OK) break;
        uint64_t next = manifest_compacted_generation(m, shard.shard.id) + 1;
        uint64_t last = latest ? manifest_compacted_generation(latest, shard.shard.id)
                               : shard.next_generation - 1;
        for (size_t j = 0; j < shard.sstables.count; j++) {
            const sstable_info *sstable = &shard.sstables.at[j];
            next += sstable->generation == next &&
                    !open_finding(r, sstable_root(shard.shard, &sstable->directory).text);
        }
        *out = next > last;
        shard_manifest_free(&shard);
    }
    mem_free(shards.at);
    return rc;
}

static upw_status only_moved_rows(store *st, uint64_t version, bool *out, upw_error *err) {
    buffer *file;
    *out = false;
    upw_status rc = store_get(st, manifest_find_path(st, "", version).text, &file, err);
    if (rc != UPW_OK) return rc == UPW_NOT_FOUND ? UPW_OK : rc;
    rc = commit_only_moved_rows(buffer_slice(file), version, out, err);
    buffer_unref(file);
    return rc;
}

/* The newest intact version that, with the SSTables, has the same rows as the last. `*out` is NULL
 * if there is none. `newest` is the last that can be read. */
static upw_status find_equivalent(repair_run *r, const manifest *newest, manifest **out,
                                  upw_error *err) {
    const manifest *latest = newest->version == r->last_version ? newest : NULL;
    *out = NULL;
    for (uint64_t version = r->last_version; version > 1 && !*out; version--) {
        bool same;
        manifest *m;
        TRY(only_moved_rows(r->store, version, &same, err));
        if (!same) break;
        TRY(load_if_intact(r->store, version - 1, &m, err));
        /* Its own damage is no reason against it if there is nothing newer to go on from. */
        bool usable = m && (!damage_in(r, m) || m->version == newest->version);
        upw_status rc = usable ? generations_remain(r, m, latest, &usable, err) : UPW_OK;
        if (rc == UPW_OK && usable) *out = manifest_ref(m);
        manifest_unref(m);
        TRY(rc);
    }
    return UPW_OK;
}

typedef struct mark {
    char version[24];
    setting config;
} mark;

static void mark_as_repair(change *c, mark *room, uint64_t version) {
    snprintf(room->version, sizeof room->version, "%" PRIu64, version);
    room->config = (setting){REPAIRED_KEY, room->version};
    c->config = &room->config;
    c->config_count = 1;
}

upw_status commit_repair(store *st, env *e, change c, upw_error *err) {
    manifest *base;
    mark room;
    TRY(manifest_load_latest(st, "", &base, err));
    mark_as_repair(&c, &room, base->version + 1);
    upw_status rc = commit_change(st, e, "", base, &c, true, NULL, err);
    manifest_unref(base);
    return rc;
}

static bool names_data_file(const manifest *m, const char *name) {
    for (size_t i = 0; i < m->fragment_count; i++)
        for (size_t file = 0; file < m->fragments[i].file_count; file++)
            if (strcmp(m->fragments[i].files[file].path, name) == 0) return true;
    return false;
}

/* The lost commits' rows are among these, which clean-up would take for orphans. */
static upw_status keep_unlisted_data(repair_run *r, const manifest *m, upw_error *err) {
    store_listing files;
    upw_status rc = store_list(r->store, "data", 0, &files, err);
    for (size_t i = 0; rc == UPW_OK && i < files.count; i++)
        if (!files.at[i].is_directory && !names_data_file(m, files.at[i].name))
            rc = keep_file(r, store_join("data", "%s", files.at[i].name).text, NULL, err);
    store_listing_free(&files);
    return rc;
}

static upw_status go_back(repair_run *r, const manifest *newest, const manifest *to, bool lossless,
                          upw_error *err) {
    change c = {CHANGE_RESTORE, .latest_version = r->last_version};
    mark room;
    mark_as_repair(&c, &room, r->last_version + 1);
    TRY(commit_restore(r->store, r->env, to, &c, err));
    finding *f = open_finding(r, manifest_find_path(r->store, "", r->last_version).text);
    if (!f) f = (finding *)damage_in(r, newest);
    if (!f) return FAIL(err, UPW_CONFLICT, "the table changed during the search for damage");
    if (lossless)
        return finding_close(r, f, "rolled_back", err,
                             "The table is back at version %" PRIu64 ". The commits after it only "
                             "moved rows, from files that are still there.",
                             to->version);
    f->lossy = f->old_rows_may_return = true;
    f->lost_rows = UNKNOWN_ROWS;
    TRY(keep_unlisted_data(r, to, err));
    return finding_close(r, f, "rolled_back", err,
                         "The table is back at version %" PRIu64
                         ". What was committed after it, up "
                         "to version %" PRIu64 ", is lost, unless an SSTable still has it.",
                         to->version, r->last_version);
}

typedef struct tag_search {
    repair_run *run;
    uint64_t version;
} tag_search;

static upw_status drop_tag_of(void *context, const char *name, uint64_t version, upw_error *err) {
    const tag_search *search = context;
    if (version != search->version) return UPW_OK;
    store_path path = store_join("_refs/tags", "%s.json", name);
    finding *f;
    TRY(finding_add(search->run, path.text, "its version is damaged", &f, err));
    f->lossy = true;
    TRY(finding_close(search->run, f, "dropped", err,
                      "The tag is gone, with version %" PRIu64 ". The current rows do not need it.",
                      version));
    return store_remove(search->run->store, path.text, err);
}

/* The tags go first, so that none is left without its version. */
static upw_status remove_version(repair_run *r, uint64_t version, upw_error *err) {
    TRY(tags_list(r->store, drop_tag_of, &(tag_search){r, version}, err));
    return store_remove(r->store, manifest_find_path(r->store, "", version).text, err);
}

static upw_status close_as_dropped(repair_run *r, finding *f, uint64_t version, upw_error *err) {
    return finding_close(r, f, "dropped", err, "Version %" PRIu64 " can no longer be read.",
                         version);
}

static upw_status drop_unreadable(repair_run *r, uint64_t version, upw_error *err) {
    manifest *m = NULL;
    upw_status outcome = manifest_load(r->store, "", version, &m, err);
    manifest_unref(m);
    if (outcome != UPW_CORRUPT && outcome != UPW_INVALID)
        return outcome == UPW_NOT_FOUND || outcome == UPW_UNSUPPORTED ? UPW_OK : outcome;
    finding *f = open_finding(r, manifest_find_path(r->store, "", version).text);
    if (f) TRY(close_as_dropped(r, f, version, err));
    return remove_version(r, version, err);
}

static upw_status drop_unreadable_files(repair_run *r, upw_error *err) {
    for (finding *tag; (tag = open_finding(r, "_refs"));) {
        tag->lossy = true;
        TRY(finding_close(r, tag, "dropped", err, "The tag is gone. Make it again."));
        TRY(store_remove(r->store, tag->path.text, err));
    }
    number_list versions;
    TRY(manifest_versions(r->store, "", &versions, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; rc == UPW_OK && i < versions.count; i++)
        rc = drop_unreadable(r, versions.at[i], err);
    mem_free(versions.at);
    for (finding *missing; rc == UPW_OK && (missing = open_finding(r, "_versions"));)
        rc = finding_close(r, missing, "dropped", err, "The version can no longer be read.");
    return rc;
}

upw_status choose_version(repair_run *r, upw_error *err) {
    manifest *newest, *equivalent = NULL, *chosen = NULL;
    TRY(newest_intact_version(r->store, &newest, err));
    if (!newest)
        return FAIL(err, UPW_CORRUPT,
                    "no version of %s can be read, so nothing tells which files hold its rows; "
                    "restore _versions from a backup",
                    r->real->uri);
    upw_status rc;
    bool behind = newest->version < r->last_version;
    if (behind || damage_in(r, newest)) CHECK(find_equivalent(r, newest, &equivalent, err));
    if (behind || equivalent)
        CHECK(go_back(r, newest, equivalent ? equivalent : newest, equivalent != NULL, err));
    CHECK(drop_unreadable_files(r, err));
    CHECK(manifest_load_latest(r->store, "", &chosen, err));
    rc = catalog_new(r->store, chosen, &r->catalog, err);
done:
    manifest_unref(chosen);
    manifest_unref(equivalent);
    manifest_unref(newest);
    return rc;
}

/* ---- Earlier versions ---- */

/* Fresh rows are matched to the columns through every version since theirs, and a gap is safe only
 * where no other tool can have reused a field id. */
static bool history_is_needed(const repair_run *r, uint64_t version) {
    bool fresh_rows = false;
    for (size_t i = 0; i < r->sources.count; i++) fresh_rows |= r->sources.at[i]->fresh;
    return fresh_rows && r->catalog->manifest->foreign_version >= version;
}

static upw_status drop_if_damaged(repair_run *r, const manifest *m, upw_error *err) {
    const finding *cause = damage_in(r, m);
    if (!cause) return UPW_OK;
    if (!r->request->dry_run && history_is_needed(r, m->version)) r->needs_checkpoint = true;
    if (r->needs_checkpoint) return UPW_OK;
    if (m->version <= r->last_version) { /* Else this repair made it. */
        upw_error problem;
        finding *f;
        error_set(&problem, UPW_CORRUPT, "it needs %s", cause->path.text);
        TRY(finding_add(r, manifest_path(m).text, problem.message, &f, err));
        TRY(close_as_dropped(r, f, m->version, err));
    }
    return remove_version(r, m->version, err);
}

static upw_status drop_file(repair_run *r, finding *f, upw_error *err) {
    const char *path = f->path.text;
    if (strncmp(path, "data/", 5) != 0 && strncmp(path, "_deletions/", 11) != 0) return UPW_OK;
    if (!f->action) TRY(finding_close(r, f, "dropped", err, "The current rows no longer need it."));
    bool restored = strcmp(f->action, "restored") == 0;
    return f->kept && !restored ? store_remove(r->store, path, err) : UPW_OK;
}

upw_status drop_damaged_versions(repair_run *r, upw_error *err) {
    number_list versions;
    TRY(manifest_versions(r->store, "", &versions, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; rc == UPW_OK && i + 1 < versions.count; i++) {
        manifest *m;
        rc = load_if_intact(r->store, versions.at[i], &m, err);
        if (m) rc = drop_if_damaged(r, m, err);
        manifest_unref(m);
    }
    mem_free(versions.at);
    for (size_t i = 0; rc == UPW_OK && !r->needs_checkpoint && i < r->findings.count; i++)
        rc = drop_file(r, r->findings.at[i], err);
    return rc;
}
