#include "shard/flush.h"

#include "base/interrupt.h"
#include "indexing/builds.h"
#include "segment/key_index.h"
#include "segment/sstable.h"
#include "shard/claim.h"
#include "shard/group_commit.h"
#include "snapshot/draft.h"
#include "wal/fence.h"
#include "wal/trim.h"

enum {
    MAX_ATTEMPTS = 100,
    /* A log with more than either of these slows every later opening of the table. */
    SLOW_REPLAY_BYTES = 4 << 20,
    SLOW_REPLAY_BATCHES = 256,
};

static void freeze(shard_writer *sh, snapshot *d) {
    view *active = snapshot_active_memtable(d, sh->index);
    sh->memtable_is_full = false;
    if (!active || !active->rows || shard_state_of(sh) != SHARD_APPLYING) return;
    active->frozen = true;
    active->last_position = sh->log.next_position - 1;
    d->shards.at[sh->index].next_generation++;
}

upw_status shard_freeze(shard_writer *sh, upw_error *err) {
    ASSERT(shard_is_gated(sh));
    shard_set *set = sh->set;
    snapshot_edit edit;
    shard_drain(sh); /* L1 */
    TRY(edit_begin(set->current, &edit, err));
    freeze(sh, edit.draft);
    TRY(edit_finish(&edit, UPW_OK, err));
    set->frozen_ns = steady_now(set->res);
    wake_job(set->res, JOB_FLUSH);
    return UPW_OK;
}

/* ---- One flush ---- */

typedef struct flush {
    shard_writer *shard;
    shard_address address;
    const catalog *catalog;
    const view *memtable;
    view sstable;
    uint64_t manifest_version;
} flush;

static const sstable_info *listed_generation(const shard_manifest *m, uint64_t generation) {
    for (size_t i = 0; i < m->sstables.count; i++)
        if (m->sstables.at[i].generation == generation) return &m->sstables.at[i];
    return NULL;
}

static upw_status open_flushed(resources *res, flush *f, const sstable_info *info, upw_error *err) {
    const key_index *keys_built;
    TRY(sstable_open(res, f->catalog, f->address, info, f->memtable->segment->indexes, &f->sstable,
                     err));
    if (f->catalog->key_count) TRY(key_index_of(&f->sstable, f->catalog, NULL, &keys_built, err));
    return indexes_store(f->catalog, &f->sstable, err);
}

/* Clean-up in any process may publish a manifest too, so a lost race is not yet a fence. */
static upw_status list_in_manifest(resources *res, flush *f, const sstable_info *info,
                                   upw_error *err) {
    upw_status rc = UPW_CONFLICT;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && rc == UPW_CONFLICT; attempt++) {
        shard_manifest m;
        TRY(wal_load_own_manifest(&f->shard->log, &m, err));
        m.replay_after = m.last_seen_position = f->memtable->last_position;
        m.next_generation = info->generation + 1;
        rc = VEC_PUSH(m.sstables, *info, err);
        if (rc == UPW_OK) rc = shard_manifest_publish(res->store, res->env, &m, true, err);
        f->manifest_version = m.version;
        shard_manifest_free(&m);
    }
    return rc;
}

static upw_status store_generation(resources *res, flush *f, upw_error *err) {
    ASSERT(holds(&f->shard->set->flush_lock));
    uint64_t generation = f->memtable->segment->number;
    shard_manifest m;
    sstable_info info;
    TRY(wal_load_own_manifest(&f->shard->log, &m, err));
    upw_status rc;
    if (m.next_generation > generation) { /* An earlier attempt got further than it knew. */
        const sstable_info *listed = listed_generation(&m, generation);
        f->manifest_version = m.version;
        CHECK(shard_manifest_sync(res->store, &m, err));
        CHECK(listed ? open_flushed(res, f, listed, err)
                     : follower_refresh(f->shard->set->follower, FOLLOW_NONE, err));
    } else {
        CHECK(follower_sync_version(f->shard->set->follower, f->catalog, err));
        CHECK(wal_prepare_trim(res->store, f->address, f->memtable->last_position, err));
        CHECK(sstable_write(res->store, res->env, f->catalog, f->address, f->memtable, &info, err));
        CHECK(open_flushed(res, f, &info, err));
        CHECK(list_in_manifest(res, f, &info, err));
    }
done:
    if (rc != UPW_OK) view_free(&f->sstable);
    shard_manifest_free(&m);
    return rc;
}

/* The SSTable takes the memtable's place, and its dead rows as they are by now. */
static upw_status install(resources *res, flush *f, snapshot *d, upw_error *err) {
    shard_view *sv = &d->shards.at[f->shard->index];
    if (!sv->writer) return UPW_OK;
    sv->replay_after = f->memtable->last_position;
    sv->manifest_version = MAX(sv->manifest_version, f->manifest_version);
    for (uint32_t at = sv->views.first; at < sv->views.end; at++) {
        const view *v = &d->views.at[at];
        if (!v->frozen || v->segment->number != f->memtable->segment->number) continue;
        if (!f->sstable.segment)
            return FAIL(err, UPW_CORRUPT,
                        "a flushed generation of shard %s is neither listed nor compacted",
                        lance_uuid_text(sv->id).text);
        if (f->catalog->version < d->schema_since)
            TRY(sstable_bind(res, d->catalog, &f->sstable, err));
        row_set_unref(f->sstable.dead);
        f->sstable.dead = row_set_ref(v->dead);
        row_set_unref(f->sstable.deleted);
        f->sstable.deleted = row_set_ref(v->deleted);
        return draft_splice(d, f->shard->index, at, 1, &f->sstable, 1, err);
    }
    return UPW_OK; /* Another process has compacted it already. */
}

/* Of the shards' first frozen memtables, the one that was started earliest. `only` may be NULL. */
static void choose_frozen(shard_set *set, const snapshot *s, const shard_writer *only, flush *f) {
    size_t end = only ? only->index + 1 : s->shards.count;
    for (uint32_t i = only ? only->index : 0; i < end; i++) {
        view_range r = s->shards.at[i].views;
        while (r.first < r.end && !s->views.at[r.first].frozen) r.first++;
        if (r.first == r.end || !shards_own(set, s, i)) continue;
        const view *v = &s->views.at[r.first];
        if (!f->memtable || v->started_ns < f->memtable->started_ns)
            *f = (flush){shards_at(set, i), snapshot_address(s, &s->shards.at[i]), s->catalog, v};
    }
}

static upw_status store_and_install(shard_set *set, flush *f, upw_error *err) {
    resources *res = set->res;
    memory_budget *outer = budget_enter(res->memory.budget);
    upw_status rc = store_generation(res, f, err);
    /* Its files go once the generation is compacted, ours or a rival's. The manifest says which. */
    if (rc == UPW_NOT_FOUND) rc = store_generation(res, f, err);
    TRY(budget_leave(outer, rc, err));
    snapshot_edit edit;
    TRY(edit_begin(set->current, &edit, err));
    return edit_finish(&edit, install(res, f, edit.draft, err), err);
}

/* With `above`, only while the memtables hold more bytes than that. */
static upw_status flush_one(shard_set *set, const shard_writer *only, uint64_t above, bool *flushed,
                            upw_error *err) {
    TRY(interrupt_check(err));
    TRY(checked_lock_interruptibly(&set->flush_lock, err));
    snapshot *s = current_get(set->current);
    flush f = {0};
    if (set->current->active_bytes + set->current->frozen_bytes > above)
        choose_frozen(set, s, only, &f);
    /* Holding the whole snapshot would keep every other memtable in memory. */
    view memtable = f.shard ? view_copy(f.memtable) : (view){0};
    f.memtable = &memtable;
    catalog_ref(f.catalog);
    snapshot_unref(s);

    upw_error problem;
    upw_status rc = f.shard ? store_and_install(set, &f, &problem) : UPW_OK;
    if (rc == UPW_FENCED) shard_fail(f.shard, &problem, false);
    checked_unlock(&set->flush_lock);
    uint64_t last_flushed = memtable.last_position;
    view_free(&memtable);
    view_free(&f.sstable);
    catalog_unref(f.catalog);
    if (rc != UPW_OK) return error_copy(err, &problem);
    if ((*flushed = f.shard != NULL)) {
        wake_job(set->res, JOB_COMPACT);
        wal_trim(&f.shard->log, f.address, last_flushed); /* L3 */
    }
    return UPW_OK;
}

upw_status shards_flush_frozen(shard_set *set, upw_error *err) {
    for (bool flushed = true; flushed && !set->res->closing;)
        TRY(flush_one(set, NULL, 0, &flushed, err));
    return UPW_OK;
}

/* ---- Choosing what to freeze ---- */

static upw_status freeze_if_claimed(shard_set *set, size_t shard_index, upw_error *err) {
    shard_writer *sh = shards_at(set, shard_index);
    TRY(shard_enter_interruptibly(sh, err));
    upw_status rc = shard_state_of(sh) != SHARD_UNCLAIMED ? shard_freeze(sh, err) : UPW_OK;
    shard_leave(sh);
    return rc;
}

/* Only the memtables of shards that this handle writes. */
static const view *own_memtable(const snapshot *s, uint32_t shard_index) {
    const view *v = snapshot_active_memtable(s, shard_index);
    return v && v->rows && s->shards.at[shard_index].writer ? v : NULL;
}

static upw_status freeze_largest(shard_set *set, bool *frozen, upw_error *err) {
    snapshot *s = current_get(set->current);
    uint32_t largest = NO_SHARD;
    for (uint32_t i = 0; i < s->shards.count; i++) {
        const view *v = shards_own(set, s, i) ? own_memtable(s, i) : NULL;
        if (v && (largest == NO_SHARD || view_bytes(v) > view_bytes(own_memtable(s, largest))))
            largest = i;
    }
    snapshot_unref(s);
    *frozen = largest != NO_SHARD;
    return *frozen ? freeze_if_claimed(set, largest, err) : UPW_OK;
}

upw_status shards_make_room(shard_set *set, const catalog *c, upw_error *err) {
    uint64_t allowance = memtable_allowance(set->current, c);
    bool progress = true;
    /* Many shards share it, so the largest starts on its way out well before it is spent. */
    if (UNLIKELY(set->current->active_bytes > allowance / 4 * 3))
        TRY(freeze_largest(set, &progress, err));
    while (UNLIKELY(set->current->active_bytes + set->current->frozen_bytes > allowance) &&
           progress) {
        upw_status rc = flush_one(set, NULL, allowance, &progress, err);
        if (rc != UPW_OK) {
            error_prefix(err, "the memtables are full, and flushing one failed");
            return error_as_not_done(rc, err);
        }
        if (!progress && set->current->active_bytes > allowance)
            TRY(freeze_largest(set, &progress, err));
    }
    return UPW_OK;
}

upw_status shards_freeze_due(shard_set *set, bool thorough, upw_error *err) {
    snapshot *s = current_get(set->current);
    int64_t now = steady_now(set->res);
    upw_status rc = UPW_OK;
    for (uint32_t i = 0; i < s->shards.count && rc == UPW_OK; i++) {
        const view *v = own_memtable(s, i);
        if (!v) continue;
        bool old =
            (uint64_t)((now - v->started_ns) / NS_PER_MS) >= s->catalog->settings.memtable_age_ms;
        bool slow_to_replay = thorough && (view_bytes(v) >= SLOW_REPLAY_BYTES ||
                                           v->segment->log_bytes >= SLOW_REPLAY_BYTES ||
                                           v->batches >= SLOW_REPLAY_BATCHES);
        if (old || slow_to_replay || shards_at(set, i)->memtable_is_full)
            rc = freeze_if_claimed(set, i, err);
    }
    snapshot_unref(s);
    TRY(rc);
    /* Other tables that share the budget may be waiting for the room. */
    for (bool frozen = true; frozen && budget_wants_flush(set->res->memory.budget);) {
        TRY(freeze_largest(set, &frozen, err));
        TRY(shards_flush_frozen(set, err));
    }
    return UPW_OK;
}

/* ---- Flushing on request ---- */

static bool has_unflushed_rows(const snapshot *s, uint32_t shard_index) {
    view_range r = s->shards.at[shard_index].views;
    return r.end > r.first && s->views.at[r.end - 1].segment->kind == SEGMENT_MEMTABLE;
}

static upw_status claim_and_freeze(shard_writer *sh, const catalog *c, upw_error *err) {
    TRY(shard_enter_interruptibly(sh, err));
    upw_status rc = shard_claim(sh, c, UPW_DURABILITY_OS, err);
    if (rc == UPW_OK) shard_drain(sh);
    if (rc == UPW_OK && shard_state_of(sh) == SHARD_CLAIMED && sh->wal_only)
        rc = shard_start_applying(sh, err);
    if (rc == UPW_OK) rc = shard_freeze(sh, err);
    shard_leave(sh);
    return rc;
}

/* They are counted first, so that it ends although writers go on freezing more. */
static upw_status flush_frozen_so_far(const shard_writer *sh, upw_error *err) {
    snapshot *s = current_get(sh->set->current);
    view_range r = s->shards.at[sh->index].views;
    size_t frozen = 0;
    for (uint32_t at = r.first; at < r.end; at++) frozen += s->views.at[at].frozen;
    snapshot_unref(s);
    for (bool flushed = true; frozen && flushed; frozen--)
        TRY(flush_one(sh->set, sh, 0, &flushed, err));
    return UPW_OK;
}

/* A shard that failed on the way was passed over, which a caller who asked must hear of. */
static upw_status confirm_flushed(shard_writer *sh, upw_error *err) {
    TRY(shard_enter_interruptibly(sh, err));
    upw_status rc = shard_failure(sh, err);
    if (rc == UPW_OK && sh->wal_only) rc = shard_stop_applying(sh, err);
    shard_leave(sh);
    return rc;
}

upw_status sync_others_flushes(store *st, const snapshot *s, upw_error *err) {
    for (size_t i = 0; i < s->shards.count; i++) {
        const shard_view *sv = &s->shards.at[i];
        if (sv->writer) continue; /* Its claim synced what came before. */
        uint32_t at = sv->views.first;
        for (; at < sv->views.end && s->views.at[at].segment->kind == SEGMENT_SSTABLE; at++) {
            const manifest *dataset = s->views.at[at].segment->dataset;
            if (!dataset->synced) TRY(manifest_sync(st, dataset, err));
        }
        shard_manifest listing = {.shard = snapshot_address(s, sv),
                                  .version = sv->manifest_version};
        if (at > sv->views.first) TRY(shard_manifest_sync(st, &listing, err));
    }
    return UPW_OK;
}

upw_status shards_flush(shard_set *set, snapshot *s, const bool *which, upw_error *err) {
    catalog *c = catalog_ref(s->catalog);
    VEC(shard_writer *) chosen = {0};
    upw_status rc = follower_sync_version(set->follower, c, err);
    if (rc == UPW_OK) rc = sync_others_flushes(set->res->store, s, err);
    for (uint32_t i = 0; i < s->shards.count && rc == UPW_OK; i++) {
        if ((which && !which[i]) || !has_unflushed_rows(s, i)) continue;
        shard_writer *sh;
        if ((rc = shards_get(set, i, &sh, err)) == UPW_OK) rc = VEC_PUSH(chosen, sh, err);
    }
    snapshot_unref(s);
    for (size_t i = 0; i < chosen.count && rc == UPW_OK; i++)
        rc = claim_and_freeze(chosen.at[i], c, err);
    for (size_t i = 0; i < chosen.count && rc == UPW_OK; i++)
        rc = flush_frozen_so_far(chosen.at[i], err);
    for (size_t i = 0; i < chosen.count && rc == UPW_OK; i++)
        rc = confirm_flushed(chosen.at[i], err);
    mem_free(chosen.at);
    catalog_unref(c);
    /* Lost writes leave nothing to flush, yet success would say that they are stored. */
    return rc == UPW_OK ? shards_report_losses(set, err) : rc;
}

upw_status shards_flush_all(shard_set *set, upw_error *err) {
    snapshot *s;
    TRY(follower_latest(set->follower, &s, err));
    return shards_flush(set, s, NULL, err);
}
