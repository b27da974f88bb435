/* Freezing memtables, turning them into SSTables, and holding writers back meanwhile.
 *
 * L1. A memtable is frozen with nothing queued, so it holds exactly the WAL up to some entry.
 * L2. replay_after passes an entry only in the synced manifest that lists a synced SSTable with its
 *     rows. A shard's generations therefore flush in order: one that fails is tried again, and
 *     never passed.
 * L3. WAL entries are removed only after that. The newest stays, as LanceDB finds the tail by it.
 */
#include "base/interrupt.h"
#include "lsm/gc.h"
#include "lsm/indexes.h"
#include "lsm/key_index.h"
#include "lsm/state.h"

enum {
    MOST_ATTEMPTS = 100,
    PARTING_BYTES = 4 << 20, /* More than this, or these, slows every later opening. */
    PARTING_BATCHES = 256,
    /* Each entry repeats its schema, so a log may be far larger than its rows. */
    LOG_BYTES_PER_MEMTABLE_BYTE = 2,
    LEAST_LOG_LIMIT = 1 << 20,
};

bool memtable_is_full(const table *t, const catalog *c, const view *v) {
    uint64_t limit = memtable_limit(t, c);
    return view_bytes(v) >= limit || v->rows >= c->settings.memtable_rows ||
           v->batches >= c->settings.memtable_batches ||
           v->segment->log_bytes >= MAX(limit * LOG_BYTES_PER_MEMTABLE_BYTE, LEAST_LOG_LIMIT);
}

/* WAL entries have no time, but they are unlikely to be older than the last flush or base commit.
 */
void draft_backdate_memtable(table *t, snapshot *d, uint32_t position) {
    view_range r = d->shards.at[position].views;
    int64_t since_ns = d->catalog->manifest->timestamp_ns, now_ns = t->env->wall_ns(t->env);
    for (const view *v = d->views.at + r.first; v < d->views.at + r.end; v++)
        if (v->segment->dataset) since_ns = MAX(since_ns, v->segment->dataset->timestamp_ns);
    if (time_is_ahead(since_ns, now_ns)) since_ns = 0;
    int64_t started_ns = t->env->steady_ns(t->env) - (now_ns - MIN(MAX(since_ns, 0), now_ns));
    view *active = snapshot_active_memtable(d, position);
    active->started_ns = MIN(active->started_ns, started_ns);
}

static upw_status freeze(table *t, snapshot *d, void *context, upw_error *err) {
    (void)t, (void)err;
    shard *sh = context;
    shard_view *sv = &d->shards.at[sh->position];
    view *active = snapshot_active_memtable(d, sh->position);
    sh->full = false;
    if (!active || !active->rows || !sv->written_here || sh->must_reload) return UPW_OK;
    active->frozen = true;
    active->last_position = sh->next_position - 1;
    sv->next_generation++;
    return UPW_OK;
}

upw_status shard_freeze(table *t, shard *sh, upw_error *err) {
    shard_drain(t, sh);
    TRY(table_edit(t, freeze, sh, err));
    t->frozen_ns = t->env->steady_ns(t->env);
    table_wake(t, JOB_FLUSH);
    return UPW_OK;
}

typedef struct flush {
    shard *shard;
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

static upw_status open_flushed(table *t, flush *f, const sstable_info *info, upw_error *err) {
    const key_index *keys_built;
    TRY(sstable_open(t, f->catalog, f->address, info, f->memtable->segment->indexes, &f->sstable,
                     err));
    if (f->catalog->key_count) TRY(key_index_of(&f->sstable, f->catalog, NULL, &keys_built, err));
    return indexes_store(f->catalog, &f->sstable, err);
}

/* Clean-up in any process may publish a manifest too, so a lost race is not yet a fence. */
static upw_status list_in_manifest(table *t, flush *f, const sstable_info *info, upw_error *err) {
    upw_status rc = UPW_CONFLICT;
    for (int attempt = 0; attempt < MOST_ATTEMPTS && rc == UPW_CONFLICT; attempt++) {
        shard_manifest m;
        TRY(shard_load_own_manifest(t, f->shard, &m, err));
        m.replay_after = m.last_seen_position = f->memtable->last_position;
        m.next_generation = info->generation + 1;
        rc = VEC_PUSH(m.sstables, *info, err);
        if (rc == UPW_OK) rc = shard_manifest_publish(t->store, t->env, &m, true, err);
        f->manifest_version = m.version;
        shard_manifest_free(&m);
    }
    return rc;
}

/* Makes the setting aside of a torn tail durable. A leftover that power loss brought back just past
 * replay_after would have no predecessor to show that its epoch is old. */
static upw_status sync_log_directory(table *t, const flush *f, upw_error *err) {
    store_path last = wal_entry_path(f->address, f->memtable->last_position);
    return store_sync(t->store, &(const char *){last.text}, 1, err);
}

static upw_status store_generation(table *t, flush *f, upw_error *err) {
    uint64_t generation = f->memtable->segment->number;
    shard_manifest m;
    sstable_info info;
    TRY(shard_load_own_manifest(t, f->shard, &m, err));
    upw_status rc;
    if (m.next_generation > generation) { /* An earlier attempt got further than it knew. */
        const sstable_info *listed = listed_generation(&m, generation);
        f->manifest_version = m.version;
        CHECK(shard_manifest_sync(t->store, &m, err));
        CHECK(listed ? open_flushed(t, f, listed, err) : table_refresh(t, SCOPE_OWNED, err));
    } else {
        CHECK(table_sync_version(t, f->catalog, err));
        CHECK(sync_log_directory(t, f, err));
        CHECK(sstable_write(t->store, t->env, f->catalog, f->address, f->memtable, &info, err));
        CHECK(open_flushed(t, f, &info, err));
        CHECK(list_in_manifest(t, f, &info, err));
    }
done:
    if (rc != UPW_OK) view_free(&f->sstable);
    shard_manifest_free(&m);
    return rc;
}

/* The SSTable takes the memtable's place, and its dead rows as they are by now. */
static upw_status install(table *t, snapshot *d, void *context, upw_error *err) {
    flush *f = context;
    shard_view *sv = &d->shards.at[f->shard->position];
    if (!sv->written_here) return UPW_OK;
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
            TRY(sstable_bind(t, d->catalog, &f->sstable, err));
        row_set_unref(f->sstable.dead);
        f->sstable.dead = row_set_ref(v->dead);
        row_set_unref(f->sstable.deleted);
        f->sstable.deleted = row_set_ref(v->deleted);
        return draft_splice(d, f->shard->position, at, 1, &f->sstable, 1, err);
    }
    return UPW_OK; /* Another process has compacted it already. */
}

typedef struct flushed_entries {
    table *table;
    shard *shard;
    shard_address address;
    uint64_t end;
} flushed_entries;

static upw_status remove_entries(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)index, (void)thread;
    const flushed_entries *e = context;
    shard *sh = e->shard;
    for (uint64_t position = sh->removable_from; position < e->end && !e->table->closing;
         position = sh->removable_from)
        if (atomic_compare_exchange_strong(&sh->removable_from, &position, position + 1))
            TRY(store_remove(e->table->store, wal_entry_path(e->address, position).text, err));
    return UPW_OK;
}

static void remove_flushed_entries(table *t, const flush *f, uint64_t last_flushed) {
    shard *sh = f->shard;
    uint64_t first = sh->removable_from;
    unsigned threads =
        (unsigned)MIN(store_concurrency(t->store), last_flushed - MIN(first, last_flushed));
    upw_status ignored = /* Clean-up will see to the rest. */
        parallel_for(threads, threads, remove_entries,
                     &(flushed_entries){t, sh, f->address, last_flushed}, NULL);
    (void)ignored;
}

/* The shard whose first frozen memtable has waited longest. */
static void choose_frozen(table *t, const snapshot *s, flush *f) {
    for (uint32_t i = 0; i < s->shards.count; i++) {
        view_range r = s->shards.at[i].views;
        while (r.first < r.end && !s->views.at[r.first].frozen) r.first++;
        if (r.first == r.end || !table_owns_shard(t, i)) continue;
        const view *v = &s->views.at[r.first];
        if (!f->memtable || v->started_ns < f->memtable->started_ns)
            *f = (flush){table_shard(t, i), snapshot_address(s, &s->shards.at[i]), s->catalog, v};
    }
}

/* With `above`, only while the memtables hold more bytes than that. */
static upw_status flush_one(table *t, uint64_t above, bool *flushed, upw_error *err) {
    TRY(mutex_lock_interruptibly(&t->flush_lock, err));
    snapshot *s = table_current(t);
    flush f = {0};
    if (t->active_bytes + t->frozen_bytes > above) choose_frozen(t, s, &f);
    /* Holding the whole snapshot would keep every other memtable in memory. */
    view memtable = f.shard ? view_copy(f.memtable) : (view){0};
    f.memtable = &memtable;
    catalog_ref(f.catalog);
    snapshot_unref(s);

    upw_error problem;
    memory_budget *outer = budget_enter(t->budget);
    upw_status rc = f.shard ? store_generation(t, &f, &problem) : UPW_OK;
    /* Its files go once the generation is compacted, ours or a rival's. The manifest says which. */
    if (rc == UPW_NOT_FOUND) rc = store_generation(t, &f, &problem);
    rc = budget_leave(outer, rc, &problem);
    if (rc == UPW_OK && f.shard) rc = table_edit(t, install, &f, &problem);
    if (rc == UPW_FENCED) shard_fail(t, f.shard, &problem);
    mutex_unlock(&t->flush_lock);

    uint64_t last_flushed = memtable.last_position;
    view_free(&memtable);
    view_free(&f.sstable);
    catalog_unref(f.catalog);
    if (rc != UPW_OK) return error_copy(err, &problem);
    if ((*flushed = f.shard != NULL)) {
        table_wake(t, JOB_COMPACT);
        remove_flushed_entries(t, &f, last_flushed);
    }
    return UPW_OK;
}

upw_status table_flush_frozen(table *t, upw_error *err) {
    for (bool flushed = true; flushed && !t->closing;) TRY(flush_one(t, 0, &flushed, err));
    return UPW_OK;
}

static upw_status freeze_if_claimed(table *t, size_t position, upw_error *err) {
    shard *sh = table_shard(t, position);
    shard_enter(sh);
    upw_status rc = sh->epoch ? shard_freeze(t, sh, err) : UPW_OK;
    shard_leave(sh);
    return rc;
}

/* Only the memtables of shards that this handle writes. */
static const view *own_memtable(const snapshot *s, uint32_t position) {
    const view *v = snapshot_active_memtable(s, position);
    return v && v->rows && s->shards.at[position].written_here ? v : NULL;
}

static upw_status freeze_largest(table *t, bool *frozen, upw_error *err) {
    snapshot *s = table_current(t);
    uint32_t largest = NO_SHARD;
    for (uint32_t i = 0; i < s->shards.count; i++) {
        const view *v = table_owns_shard(t, i) ? own_memtable(s, i) : NULL;
        if (v && (largest == NO_SHARD || view_bytes(v) > view_bytes(own_memtable(s, largest))))
            largest = i;
    }
    snapshot_unref(s);
    *frozen = largest != NO_SHARD;
    return *frozen ? freeze_if_claimed(t, largest, err) : UPW_OK;
}

upw_status table_make_room(table *t, const catalog *c, upw_error *err) {
    uint64_t allowance = memtable_allowance(t, c);
    bool progress = true;
    /* Many shards share it, so the largest starts on its way out well before it is spent. */
    if (UNLIKELY(t->active_bytes > allowance / 4 * 3)) TRY(freeze_largest(t, &progress, err));
    while (UNLIKELY(t->active_bytes + t->frozen_bytes > allowance) && progress) {
        upw_status rc = flush_one(t, allowance, &progress, err);
        if (rc != UPW_OK) {
            error_prefix(err, "the memtables are full, and flushing one failed");
            return error_as_not_done(rc, err);
        }
        if (!progress && t->active_bytes > allowance) TRY(freeze_largest(t, &progress, err));
    }
    return UPW_OK;
}

upw_status table_freeze_due(table *t, bool parting, upw_error *err) {
    snapshot *s = table_current(t);
    int64_t now = t->env->steady_ns(t->env);
    upw_status rc = UPW_OK;
    for (uint32_t i = 0; i < s->shards.count && rc == UPW_OK; i++) {
        const view *v = own_memtable(s, i);
        if (!v) continue;
        bool old =
            (uint64_t)((now - v->started_ns) / NS_PER_MS) >= s->catalog->settings.memtable_age_ms;
        bool slow_to_replay =
            parting && (view_bytes(v) >= PARTING_BYTES || v->segment->log_bytes >= PARTING_BYTES ||
                        v->batches >= PARTING_BATCHES);
        if (old || slow_to_replay || table_shard(t, i)->full) rc = freeze_if_claimed(t, i, err);
    }
    snapshot_unref(s);
    return rc;
}

static bool has_unflushed_rows(const snapshot *s, uint32_t position) {
    view_range r = s->shards.at[position].views;
    return r.end > r.first && s->views.at[r.end - 1].segment->kind == SEGMENT_MEMTABLE;
}

static upw_status claim_and_freeze(table *t, shard *sh, const catalog *c, upw_error *err) {
    TRY(shard_enter_interruptibly(sh, err));
    upw_status rc = shard_claim(t, sh, c, UPW_DURABILITY_OS, err);
    if (rc == UPW_OK) shard_drain(t, sh);
    if (rc == UPW_OK && !sh->applying && sh->wal_only) rc = shard_start_applying(t, sh, err);
    if (rc == UPW_OK) rc = shard_freeze(t, sh, err);
    shard_leave(sh);
    return rc;
}

/* A shard that failed on the way was passed over, which a caller who asked must hear of. */
static upw_status confirm_flushed(table *t, shard *sh, upw_error *err) {
    shard_enter(sh);
    upw_status rc = sh->must_reload ? shard_failure(sh, err) : UPW_OK;
    if (rc == UPW_OK && sh->wal_only) rc = shard_stop_applying(t, sh, err);
    shard_leave(sh);
    return rc;
}

upw_status table_sync_flushes(table *t, const snapshot *s, upw_error *err) {
    for (size_t i = 0; i < s->shards.count; i++) {
        const shard_view *sv = &s->shards.at[i];
        if (sv->written_here) continue; /* Its claim synced what came before. */
        uint32_t at = sv->views.first;
        for (; at < sv->views.end && s->views.at[at].segment->kind == SEGMENT_SSTABLE; at++) {
            const manifest *dataset = s->views.at[at].segment->dataset;
            if (!dataset->synced) TRY(manifest_sync(t->store, dataset, err));
        }
        shard_manifest listing = {.shard = snapshot_address(s, sv),
                                  .version = sv->manifest_version};
        if (at > sv->views.first) TRY(shard_manifest_sync(t->store, &listing, err));
    }
    return UPW_OK;
}

/* Flushes the shards of the snapshot that are flagged in `which`, or all if that is NULL. It takes
 * over the snapshot. */
static upw_status flush_shards(table *t, snapshot *s, const bool *which, upw_error *err) {
    catalog *c = catalog_ref(s->catalog);
    VEC(shard *) chosen = {0};
    upw_status rc = table_sync_version(t, c, err);
    if (rc == UPW_OK) rc = table_sync_flushes(t, s, err);
    for (uint32_t i = 0; i < s->shards.count && rc == UPW_OK; i++)
        if ((!which || which[i]) && has_unflushed_rows(s, i))
            rc = VEC_PUSH(chosen, table_shard(t, i), err);
    snapshot_unref(s);
    for (size_t i = 0; i < chosen.count && rc == UPW_OK; i++)
        rc = claim_and_freeze(t, chosen.at[i], c, err);
    /* Counted, so that it ends although writers go on freezing more. */
    s = table_current(t);
    size_t frozen = 0;
    for (size_t i = s->base_count; i < s->views.count; i++) frozen += s->views.at[i].frozen;
    snapshot_unref(s);
    for (bool flushed = true; frozen && flushed && rc == UPW_OK; frozen--)
        rc = flush_one(t, 0, &flushed, err);
    for (size_t i = 0; i < chosen.count && rc == UPW_OK; i++)
        rc = confirm_flushed(t, chosen.at[i], err);
    mem_free(chosen.at);
    catalog_unref(c);
    /* Lost writes leave nothing to flush, yet success would say that they are stored. */
    return rc == UPW_OK ? table_report_losses(t, err) : rc;
}

upw_status table_flush_all(table *t, upw_error *err) {
    snapshot *s;
    TRY(table_snapshot_latest(t, &s, err));
    return flush_shards(t, s, NULL, err);
}

upw_status table_checkpoint_shards(table *t, const snapshot *s, const bool *which, upw_error *err) {
    upw_status rc = flush_shards(t, snapshot_ref(s), which, err);
    return error_as_not_done(rc == UPW_OK ? table_compact(t, err) : rc, err);
}

upw_status table_flush(table *t, upw_error *err) {
    TRY(lock_shared_interruptibly(&t->write_gate, err));
    upw_status rc = table_flush_all(t, err);
    lock_release(&t->write_gate);
    return rc == UPW_OK ? table_tend_mem_wal(t, err) : rc;
}

upw_status table_retire_generations(table *t, shard_address where, uint64_t through,
                                    bool leave_mark, upw_error *err) {
    upw_status rc = UPW_CONFLICT;
    for (int attempt = 0; attempt < MOST_ATTEMPTS && rc == UPW_CONFLICT; attempt++) {
        shard_manifest m;
        TRY(shard_manifest_load_latest(t->store, where, &m, err));
        size_t retired = 0;
        while (retired < m.sstables.count && m.sstables.at[retired].generation <= through)
            retired++;
        uint64_t mark = !leave_mark ? 0
                        : retired   ? m.sstables.at[retired - 1].generation
                                    : m.removed_through;
        bool changed = retired || mark != m.removed_through;
        m.removed_through = mark;
        m.sstables.count -= retired;
        if (retired)
            memmove(m.sstables.at, m.sstables.at + retired,
                    m.sstables.count * sizeof *m.sstables.at);
        rc = changed ? shard_manifest_publish(t->store, t->env, &m, true, err)
                     : shard_manifest_sync(t->store, &m, err);
        shard_manifest_free(&m);
    }
    return rc;
}
