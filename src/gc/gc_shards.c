/* Removing WAL entries and generations. gc_run.h has the rules, and wal/trim.h says which entries
 * may go.
 *
 * A hint in the shard's directory says how far the WAL has been swept, so that it is listed only
 * after a flush. */
#include <inttypes.h>

#include "commit/mem_wal_details.h"
#include "follow/row_dates.h"
#include "gc/gc_run.h"
#include "lance/maintained.h"
#include "lance/publish.h"
#include "shard/unlist.h"
#include "wal/receipt.h"
#include "wal/trim.h"

#define MIN_RETAINED_BYTES (UINT64_C(1) << 30)

typedef struct shard_sweep {
    gc_run *run;
    const stray_mem_wal *stray; /* NULL for the MemWAL that is in use. */
    shard_manifest manifest;
    bool synced;
} shard_sweep;

/* G1: the rows of the WAL are now in SSTables, and LanceDB syncs none of its own. */
static upw_status sync_shard(shard_sweep *s, upw_error *err) {
    gc_run *g = s->run;
    if (s->synced || g->params->dry_run) return UPW_OK;
    uint64_t compacted = shard_compacted_generation(g->latest, &s->manifest);
    for (size_t i = 0; i < s->manifest.sstables.count; i++) {
        const sstable_info *sstable = &s->manifest.sstables.at[i];
        if (sstable->generation <= compacted) continue;
        store_path root = sstable_root(s->manifest.shard, &sstable->directory);
        manifest *dataset;
        TRY(manifest_load_latest(g->store, root.text, &dataset, err));
        upw_status rc = dataset->synced ? UPW_OK : manifest_sync(g->store, dataset, err);
        if (rc == UPW_OK)
            rc = row_dates_keep(g->store, &s->manifest, sstable->generation, dataset, err);
        manifest_unref(dataset);
        TRY(rc);
    }
    TRY(shard_manifest_sync(g->store, &s->manifest, err));
    s->synced = true;
    return UPW_OK;
}

static store_path swept_hint_path(shard_address shard) {
    return store_join(shard_directory(shard).text, "upwell_swept.json");
}

/* Lists the entries that may go, for remove_flushed_entries. */
static upw_status sweep_wal(shard_sweep *s, upw_error *err) {
    gc_run *g = s->run;
    uint64_t swept = 0, newest;
    if (!g->params->thorough)
        TRY(hint_read(g->store, swept_hint_path(s->manifest.shard).text, &swept, err));
    if (swept == s->manifest.replay_after) return UPW_OK;

    flushed_entries found = {s->manifest.shard, .listed_ns = steady_now(g->committer->res)};
    upw_status rc = wal_find_flushed(g->store, &s->manifest, &found.files, &newest, err);
    if (rc == UPW_OK && found.files.count) rc = sync_shard(s, err);
    if (rc == UPW_OK && newest > s->manifest.replay_after)
        found.swept_through = s->manifest.replay_after;
    if (rc == UPW_OK) rc = VEC_PUSH(g->flushed, found, err);
    if (rc != UPW_OK) mem_free(found.files.at);
    return rc;
}

/* They go last, so that on a remote store the shards wait out their grace together. */
static upw_status remove_flushed_entries(gc_run *g, const flushed_entries *found, upw_error *err) {
    resources *res = g->committer->res;
    int64_t wait_ns = found->listed_ns + WAL_GRACE_NS - steady_now(res);
    if (found->files.count && wait_ns > 0 && store_is_remote(g->store) && !g->params->dry_run)
        res->env->sleep_ns(res->env, wait_ns);
    for (const wal_file *f = found->files.at; f < END_OF(found->files.at, found->files.count); f++)
        TRY(gc_remove_file(g, wal_entry_path(found->shard, f->position).text, f->size, "wal", err));
    if (found->swept_through && !g->params->dry_run)
        hint_write(g->store, swept_hint_path(found->shard).text, found->swept_through);
    return UPW_OK;
}

/* A remote store's directories have no time, so there a generation is as old as its rows' file. */
static bool generation_has_expired(const shard_sweep *s, const store_entry *entry) {
    if (!store_is_remote(s->run->store)) return gc_file_has_expired(s->run, entry->modified_ns);
    store_path data = store_join(shard_directory(s->manifest.shard).text, "%s/data", entry->name);
    store_listing files;
    bool expired = store_list(s->run->store, data.text, LIST_DETAILS, &files, NULL) == UPW_OK;
    for (size_t i = 0; i < files.count; i++)
        expired &= gc_file_has_expired(s->run, files.at[i].modified_ns);
    store_listing_free(&files);
    return expired;
}

/* A directory that the manifest does not list is what a failed flush or an interrupted clean-up
 * left, unless its generation is still to come: then a flush may be writing it. */
static bool generation_goes(const shard_sweep *s, const store_entry *entry, uint64_t through) {
    const shard_manifest *m = &s->manifest;
    for (size_t i = 0; i < m->sstables.count; i++)
        if (strcmp(m->sstables.at[i].directory.text, entry->name) == 0)
            return m->sstables.at[i].generation <= through;
    uint64_t generation;
    if (!generation_name_parse(entry->name, &generation) || generation >= m->next_generation)
        return false;
    return generation <= through || generation_has_expired(s, entry);
}

/* Generations stay for the retention, as other processes may be reading them. */
static uint64_t removable_generation(const shard_sweep *s) {
    const gc_run *g = s->run;
    const shard_address *shard = &s->manifest.shard;
    if (s->stray || !g->horizon || !g->horizon->mem_wal ||
        !mem_wal_directory_equal(&g->horizon->mem_wal->directory, &shard->directory))
        return 0;
    uint64_t then = manifest_removable_generation(g->horizon, shard->id),
             now = manifest_removable_generation(g->latest, shard->id);
    return MIN(then, now);
}

static upw_status sweep_generations(shard_sweep *s, const store_listing *entries, upw_error *err) {
    gc_run *g = s->run;
    const shard_manifest *m = &s->manifest;
    uint64_t through = removable_generation(s);
    if (m->sstables.count && m->sstables.at[0].generation <= through && !g->params->dry_run) {
        TRY(gc_prepare(g, err));
        TRY(shard_unlist_generations(g->committer->res, m->shard, through, true, err));
    }
    for (size_t i = 0; i < entries->count; i++) {
        if (!entries->at[i].is_directory || !generation_goes(s, &entries->at[i], through)) continue;
        if (!g->params->dry_run) TRY(shard_manifest_sync(g->store, &s->manifest, err));
        TRY(gc_remove(g, shard_directory(m->shard).text, &entries->at[i], "generation", err));
    }
    return UPW_OK;
}

/* The versions that show a stray shard's rows to be compacted or discarded will go, so the shard
 * records it now. The table is looked at again first, since a new write spec may have taken the
 * directory up. */
static upw_status empty_stray_shard(gc_run *g, const stray_mem_wal *stray, shard_address where,
                                    upw_error *err) {
    if (g->params->dry_run || (!stray->discarded && !stray->record)) return UPW_OK;
    shard_end end;
    manifest *latest;
    TRY(shard_find_end(g->store, where, &end, err));
    TRY(manifest_refresh(g->store, g->latest, &latest, err));
    bool same = latest == g->latest;
    manifest_unref(latest);
    if (!same) return UPW_OK;
    TRY(gc_prepare(g, err));
    if (stray->discarded) return shard_give_up(g->committer->res, end, true, err);
    return shard_unlist_generations(g->committer->res, where,
                                    manifest_compacted_generation(stray->record, where.id), true,
                                    err);
}

/* Adds the bytes of the rows that stay only for a strict index to `*retained`. */
static upw_status sweep_shard(gc_run *g, const stray_mem_wal *stray, shard_address shard,
                              uint64_t *retained, upw_error *err) {
    shard_sweep s = {g, stray};
    store_listing entries = {0};
    upw_status rc;
    if (stray) CHECK(empty_stray_shard(g, stray, shard, err));
    CHECK(store_list(g->store, shard_directory(shard).text, LIST_DETAILS, &entries, err));
    CHECK(shard_manifest_load_latest(g->store, shard, &s.manifest, err));
    CHECK(shard_manifest_check_writable(&s.manifest, err));
    rc = sweep_wal(&s, err);
    /* An SSTable was compacted and removed by others just now. The WAL waits for the next pass. */
    if (rc == UPW_NOT_FOUND) rc = UPW_OK;
    if (rc == UPW_OK) rc = sweep_generations(&s, &entries, err);
    if (rc == UPW_OK) rc = gc_shard_manifests(g, &s.manifest, &entries, err);
    if (!stray) *retained += shard_retained_sstables(g->latest, &s.manifest).bytes;
done:
    shard_manifest_free(&s.manifest);
    store_listing_free(&entries);
    return rc;
}

/* By default the retained rows may take as much as the base table, or MIN_RETAINED_BYTES if that
 * is more. */
static upw_status bound_retention(gc_run *g, uint64_t retained, upw_error *err) {
    if (!retained || g->params->dry_run || is_scoped(g->committer->res) ||
        !manifest_maintains_all(g->latest))
        return UPW_OK;
    const snapshot *s;
    TRY(gc_snapshot(g, &s, err));
    uint64_t base_bytes = 0, asked = s->catalog->settings.retained_bytes;
    for (uint32_t at = 0; at < s->base_count; at++) base_bytes += view_bytes(&s->views.at[at]);
    if (retained <= (asked ? asked : MAX(base_bytes, MIN_RETAINED_BYTES))) return UPW_OK;
    log_message(
        g->committer->res, UPW_LOG_WARNING,
        "%" PRIu64
        " MiB of compacted rows were kept for a vector index that LanceDB has not optimised, and "
        "now go. LanceDB 0.41 and earlier cannot search by vector until its optimize has run",
        retained >> 20);
    return release_strict_indexes(g->committer, err);
}

static upw_status sweep_shards(gc_run *g, upw_error *err) {
    uint64_t retained = 0;
    for (const stray_mem_wal *w = g->strays.found.at;
         w < END_OF(g->strays.found.at, g->strays.found.count); w++)
        for (size_t i = 0; !w->has_rows && i < w->shards.count; i++)
            TRY(sweep_shard(g, w, w->shards.at[i], &retained, err));
    /* No survey is taken of a table that only we have written, and its last MemWAL is the usual
     * one. */
    if (!g->latest->mem_wal && g->latest->foreign_version) return UPW_OK;
    shard_list shards;
    upw_status rc = list_shards(g->store, manifest_mem_wal_directory(g->latest), &shards, err);
    for (size_t i = 0; rc == UPW_OK && i < shards.count; i++)
        rc = sweep_shard(g, NULL, shards.at[i], &retained, err);
    mem_free(shards.at);
    return rc == UPW_OK ? bound_retention(g, retained, err) : rc;
}

upw_status gc_shards(gc_run *g, upw_error *err) {
    upw_status rc = sweep_shards(g, err);
    for (size_t i = 0; i < g->flushed.count; i++) {
        /* A full disk may have failed a later step, and removing these is what would help. */
        upw_status removed =
            remove_flushed_entries(g, &g->flushed.at[i], rc == UPW_OK ? err : NULL);
        if (rc == UPW_OK) rc = removed;
        mem_free(g->flushed.at[i].files.at);
    }
    mem_free(g->flushed.at);
    return rc;
}
