#include "shard/generation.h"

#include "base/hash.h"
#include "base/interrupt.h"
#include "indexing/builds.h"
#include "segment/key_index.h"
#include "segment/kill_list.h"
#include "segment/sstable.h"
#include "snapshot/draft.h"
#include "snapshot/stored_kills.h"
#include "wal/fence.h"
#include "wal/receipt.h"

enum { MAX_ATTEMPTS = 100 };

typedef struct flush {
    shard_writer *shard;
    shard_address address;
    catalog *catalog;
    view memtable;
    uint64_t replay_after, fence_position; /* As the snapshot had them. */

    view sstable; /* Left zeroed if another process has flushed the rows. */
    shard_manifest manifest;
} flush;

static uint64_t root_hash(const flush *f, const sstable_info *info) {
    store_path root = sstable_root(f->address, &info->directory);
    return hash_bytes(root.text, strlen(root.text), 0);
}

static upw_status load_manifest(resources *res, flush *f, upw_error *err) {
    shard_manifest_free(&f->manifest);
    return wal_load_own_manifest(res->store, f->address, f->shard->status.epoch, &f->manifest, err);
}

/* L4. */
static bool is_next_generation(const flush *f) {
    return f->manifest.replay_after == f->replay_after &&
           f->manifest.next_generation <= f->memtable.segment->number;
}

static upw_status open_flushed(resources *res, flush *f, const sstable_info *info, upw_error *err) {
    const key_index *keys_built;
    TRY(sstable_open(res, f->catalog, f->address, info, f->memtable.segment->indexes, &f->sstable,
                     err));
    if (f->catalog->key_count) TRY(key_index_of(&f->sstable, f->catalog, NULL, &keys_built, err));
    build_control control = {MAX(res->options.threads / 2, 1)}; /* Writes and queries go on. */
    return indexes_flush(f->catalog, &f->sstable, res->options.manual_maintenance ? NULL : &control,
                         err);
}

/* Readers can do without it, so a failure does not stop the flush. */
static void store_kill_list(const flush *f) {
    current_snapshot *cur = f->shard->set->current;
    if (!store_is_remote(cur->res->store) || !f->sstable.segment) return;
    snapshot *s = current_get(cur);
    kill_finder finder = {s, f->shard->index};
    bytes list = {0};
    bool is_made = kill_finder_suits(s, f->catalog) &&
                   kill_finder_add_view(&finder, f->catalog, &f->memtable, NULL) == UPW_OK &&
                   kill_finder_write(&finder, &list, NULL) == UPW_OK;
    kill_finder_free(&finder);
    snapshot_unref(s);
    if (is_made && list.size)
        (void)!kill_list_store(cur->res->store, f->sstable.segment->dataset, bytes_slice(&list),
                               NULL);
    bytes_free(&list);
}

/* Any process may publish a manifest for other reasons, so a lost race says nothing yet. */
static upw_status list_in_manifest(resources *res, flush *f, const sstable_info *info,
                                   upw_error *err) {
    shard_manifest *m = &f->manifest;
    upw_status rc = UPW_CONFLICT;
    f->memtable.segment->flushed_as = root_hash(f, info);
    for (int attempt = 0; attempt < MAX_ATTEMPTS && rc == UPW_CONFLICT; attempt++) {
        TRY(load_manifest(res, f, err));
        if (!is_next_generation(f)) {
            view_free(&f->sstable);
            (void)!store_remove_tree(res->store, sstable_root(f->address, &info->directory).text,
                                     NULL);
            return UPW_OK;
        }
        m->replay_after = m->last_seen_position = f->memtable.last_position;
        m->next_generation = info->generation + 1;
        m->sharing.fence_position = f->fence_position;
        m->receipt = &f->memtable.segment->receipt;
        TRY(VEC_PUSH(m->sstables, *info, err));
        rc = shard_manifest_publish(res->store, res->env, m, true, err);
    }
    return rc;
}

static upw_status store_generation(resources *res, flush *f, upw_error *err) {
    ASSERT(holds(&f->shard->set->flush_lock));
    view_free(&f->sstable);
    TRY(load_manifest(res, f, err));
    if (is_next_generation(f)) {
        sstable_info info;
        TRY(follower_sync_version(f->shard->set->follower, f->catalog, err));
        TRY(wal_prepare_trim(res->store, f->address, f->memtable.last_position, err));
        TRY(sstable_write(res->store, res->env, f->catalog, f->address, &f->memtable, &info, err));
        TRY(open_flushed(res, f, &info, err));
        store_kill_list(f);
        return list_in_manifest(res, f, &info, err);
    }
    for (size_t i = 0; i < f->manifest.sstables.count; i++) {
        const sstable_info *listed = &f->manifest.sstables.at[i];
        if (root_hash(f, listed) != f->memtable.segment->flushed_as) continue;
        /* An earlier attempt got further than it knew. */
        TRY(shard_manifest_sync(res->store, &f->manifest, err));
        return open_flushed(res, f, listed, err);
    }
    return UPW_OK;
}

/* ---- The snapshot ---- */

/* Its place among the views, or the shard's `views.end` if a refresh has dropped it. */
static uint32_t find_memtable(const snapshot *s, const flush *f) {
    view_range r = s->shards.at[f->shard->index].views;
    while (r.first < r.end && s->views.at[r.first].segment != f->memtable.segment) r.first++;
    return r.first;
}

/* With change_lock held. The SSTable takes the memtable's place, and its dead rows as they are by
 * now. */
static upw_status install(current_snapshot *cur, flush *f, uint32_t at, upw_error *err) {
    if (f->catalog->version < cur->snapshot->schema_since)
        TRY(sstable_bind(cur->res, cur->snapshot->catalog, &f->sstable, err));
    shard_edit edit;
    TRY(shard_edit_begin(cur, f->shard->index, &edit, err));
    const view *v = &edit.draft->views.at[at];
    row_set_unref(f->sstable.dead);
    f->sstable.dead = row_set_ref(v->dead);
    row_set_unref(f->sstable.deleted);
    f->sstable.deleted = row_set_ref(v->deleted);
    upw_status rc = draft_splice(edit.draft, f->shard->index, at, 1, &f->sstable, 1, err);

    shard_view *sv = edit.shard;
    sv->replay_after = f->memtable.last_position;
    /* Otherwise a refresh has yet to see what else the manifests say. */
    if (f->manifest.replay_after == sv->replay_after &&
        f->manifest.sharing.holds == sv->sharing.holds &&
        f->manifest.version >= sv->manifest_version &&
        f->manifest.version <= sv->manifest_version + 1) {
        sv->manifest_version = f->manifest.version;
        sv->manifest_is_durable = true;
    }
    shard_edit_finish(&edit);
    return rc;
}

/* Afterwards the snapshot no longer has the memtable, whoever flushed its rows. */
static upw_status replace_memtable(shard_set *set, flush *f, upw_error *err) {
    current_snapshot *cur = set->current;
    uint32_t shard_index = f->shard->index;
    if (f->sstable.segment) {
        checked_lock(&cur->change_lock);
        uint32_t at = find_memtable(cur->snapshot, f);
        bool is_there = at < cur->snapshot->shards.at[shard_index].views.end;
        upw_status rc = is_there ? install(cur, f, at, err) : UPW_OK;
        checked_unlock(&cur->change_lock);
        if (is_there) return rc;
    }
    TRY(follower_refresh(set->follower, shard_index, err));

    /* That has dropped it, unless the manifest says something that no flush would. */
    snapshot_edit edit;
    TRY(edit_begin(cur, &edit, err));
    if (find_memtable(edit.draft, f) < edit.draft->shards.at[shard_index].views.end)
        draft_unload(edit.draft, shard_index);
    return edit_finish(&edit, UPW_OK, err);
}

/* ---- Trimming (L3) ---- */

/* With flush_lock held. Gives the entries that may go now. */
static wal_range take_untrimmed(shard_writer *sh) {
    wal_range due = {0};
    if (sh->untrimmed.end && steady_now(sh->set->res) >= sh->trim_ns) {
        due = sh->untrimmed;
        sh->untrimmed = (wal_range){0};
    }
    return due;
}

/* The same after a flush. Whatever it forgets is left to clean-up. */
static wal_range add_untrimmed(const flush *f) {
    shard_writer *sh = f->shard;
    const resources *res = sh->set->res;
    wal_range flushed = {f->address, MAX(f->replay_after, f->fence_position + 1),
                         f->memtable.last_position};
    if (!store_is_remote(res->store)) return flushed;
    wal_range due = take_untrimmed(sh);
    if (sh->untrimmed.end == flushed.first &&
        mem_wal_directory_equal(&sh->untrimmed.shard.directory, &f->address.directory))
        flushed.first = sh->untrimmed.first;
    sh->untrimmed = flushed;
    sh->trim_ns = steady_now(res) + WAL_GRACE_NS;
    return due;
}

void shards_trim_due(shard_set *set) {
    shard_writer *sh;
    for (size_t i = 0; store_is_remote(set->res->store) && (sh = shards_at(set, i)); i++) {
        checked_lock(&set->flush_lock);
        wal_range due = take_untrimmed(sh);
        checked_unlock(&set->flush_lock);
        wal_trim(set->res, due);
    }
}

/* ---- One flush ---- */

/* Holding the whole snapshot would keep every other memtable in memory, so it copies what it needs.
 */
static void choose_frozen(shard_set *set, const shard_writer *only, flush *f) {
    snapshot *s = current_get(set->current);
    const view *earliest = NULL;
    size_t end = only ? only->index + 1 : s->shards.count;
    for (uint32_t i = only ? only->index : 0; i < end; i++) {
        const shard_view *sv = &s->shards.at[i];
        view_range r = sv->views;
        while (r.first < r.end && !s->views.at[r.first].frozen) r.first++;
        if (r.first == r.end || !shards_own(set, s, i)) continue;
        if (earliest && earliest->started_ns <= s->views.at[r.first].started_ns) continue;
        earliest = &s->views.at[r.first];
        *f = (flush){shards_at(set, i), snapshot_address(s, sv), s->catalog,
                     .replay_after = sv->replay_after, sv->log.fence_position};
    }
    if (earliest) f->memtable = view_copy(earliest);
    catalog_ref(f->catalog);
    snapshot_unref(s);
}

static upw_status flush_in_turn(shard_set *set, flush *f, wal_range *trimmed, upw_error *err) {
    resources *res = set->res;
    turn t = turn_of(&set->turns, TURN_FLUSH, &f->shard->id);
    if (res->store->board || f->shard->status.shared_until_ns) TRY(turn_take(&t, 0, err));
    memory_budget *outer = budget_enter(res->memory.budget);
    upw_status rc = store_generation(res, f, err);
    /* Its files go once the generation is compacted, ours or a rival's. The manifest says which. */
    if (rc == UPW_NOT_FOUND) rc = store_generation(res, f, err);
    turn_release(&t);
    TRY(budget_leave(outer, rc, err));
    if (f->sstable.segment) *trimmed = add_untrimmed(f);
    return replace_memtable(set, f, err);
}

upw_status flush_generation(shard_set *set, const shard_writer *only, uint64_t above, bool *flushed,
                            upw_error *err) {
    TRY(interrupt_check(err));
    TRY(checked_lock_interruptibly(&set->flush_lock, err));
    flush f = {0};
    if (set->current->active_bytes + set->current->frozen_bytes > above)
        choose_frozen(set, only, &f);
    wal_range trimmed = {0};
    upw_error problem;
    upw_status rc = f.shard ? flush_in_turn(set, &f, &trimmed, &problem) : UPW_OK;
    if (rc == UPW_FENCED) shard_fail(f.shard, &problem, false);
    checked_unlock(&set->flush_lock);

    bool has_indexes = f.catalog && f.catalog->indexes.count;
    view_free(&f.memtable);
    view_free(&f.sstable);
    shard_manifest_free(&f.manifest);
    catalog_unref(f.catalog);
    if (rc != UPW_OK) return error_copy(err, &problem);
    if ((*flushed = f.shard != NULL)) {
        if (has_indexes) wake_job(set->res, JOB_INDEX);
        wake_job(set->res, JOB_COMPACT);
        wal_trim(set->res, trimmed);
    }
    return UPW_OK;
}
