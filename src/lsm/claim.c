/* Becoming a shard's one writer, and ceasing to be.
 *
 * C1. The advisory lock only keeps honest rivals waiting. What fences is the protocol: publish a
 *     manifest with the next epoch, then a sentinel at the WAL's tail. The old writer's next put
 *     finds its position taken, and sentinels are never removed.
 * C2. A claimant that stalls may put its sentinel where entries were since cleaned up, so the claim
 *     holds only if the manifest still has its epoch after the sentinel is in place.
 * C3. A commit that needs every shard cannot claim those that do not exist yet. So it bars claims,
 *     checks that it owns every shard, and only then commits. A claimant publishes its manifest,
 *     waits out the bar, and only then reads the base table. One of the two sees the other.
 *     The bar is a lock, or on a remote store an object (remote_bar.h).
 * C4. A removal cannot be fenced, and the next writer uses a torn tail's positions again. So a tail
 *     is set aside under a lock that even a takeover waits for. Stores without locks tear nothing.
 */
#include <inttypes.h>

#include "base/hash.h"
#include "base/interrupt.h"
#include "lsm/lending.h"
#include "lsm/remote_bar.h"
#include "lsm/state.h"

enum { MOST_ATTEMPTS = 10000 };
/* Claimants hold that lock for a moment too, which must not fail a handle that never waits. */
enum { LEAST_BAR_WAIT_MS = 1000 };

uint64_t shard_lock_name(lance_uuid shard_id) {
    return hash_bytes(&shard_id, sizeof shard_id, 0);
}

upw_status shard_fenced(const shard *sh, upw_error *err) {
    return FAIL(err, UPW_FENCED,
                "this writer is fenced: another has taken over shard %s; close this handle's "
                "writers (close_rte_writers) to claim it again",
                lance_uuid_text(sh->id).text);
}

static upw_status load_at_epoch(table *t, const shard *sh, uint64_t epoch, shard_manifest *out,
                                upw_error *err) {
    TRY(shard_manifest_load_latest(t->store, sh->address, out, err));
    if (out->writer_epoch == epoch) return UPW_OK;
    shard_manifest_free(out);
    return shard_fenced(sh, err);
}

upw_status shard_load_own_manifest(table *t, shard *sh, shard_manifest *out, upw_error *err) {
    return load_at_epoch(t, sh, sh->epoch, out, err);
}

static upw_status confirm_epoch(table *t, const shard *sh, uint64_t epoch, upw_error *err) {
    shard_manifest m;
    TRY(load_at_epoch(t, sh, epoch, &m, err));
    shard_manifest_free(&m);
    return UPW_OK;
}

upw_status table_wait_for_lock(table *t, uint64_t name, int64_t timeout_ms, bool *acquired,
                               upw_error *err) {
    int64_t left_ns = timeout_ms * NS_PER_MS;
    for (int64_t pause_ns = NS_PER_MS;; pause_ns = MIN(pause_ns * 2, 20 * NS_PER_MS)) {
        TRY(store_lock(t->store, name, acquired, err));
        if (*acquired || left_ns <= 0) return UPW_OK;
        TRY(interrupt_check(err));
        t->env->sleep_ns(t->env, pause_ns);
        left_ns -= pause_ns;
    }
}

static upw_status take_lock(table *t, shard *sh, upw_error *err) {
    bool acquired = sh->locked;
    int64_t timeout_ms = t->options.takeover ? 0 : t->options.busy_timeout_ms;
    if (!acquired && t->borrowing && timeout_ms > 0) {
        TRY(store_lock(t->store, shard_lock_name(sh->id), &acquired, err));
        if (!acquired) TRY(table_ask_for_shards(t, err));
    }
    if (!acquired) TRY(table_wait_for_lock(t, shard_lock_name(sh->id), timeout_ms, &acquired, err));
    sh->locked = acquired;
    if (acquired || t->options.takeover) return UPW_OK;
    return FAIL(err, UPW_BUSY,
                "shard %s is busy: another writer holds it. Wait for that one to close, or "
                "take over",
                lance_uuid_text(sh->id).text);
}

upw_status table_bar_claims(table *t, upw_error *err) {
    bool acquired;
    int64_t timeout_ms = MAX(t->options.busy_timeout_ms, LEAST_BAR_WAIT_MS);
    TRY(table_wait_for_lock(t, CLAIMS_LOCK_NAME, timeout_ms, &acquired, err));
    if (acquired) return UPW_OK;
    return FAIL(err, UPW_BUSY,
                "the table is busy: another writer is committing a change to the whole table");
}

void table_allow_claims(table *t) {
    store_unlock(t->store, CLAIMS_LOCK_NAME);
}

void shard_unlock(table *t, shard *sh) {
    if (atomic_exchange(&sh->locked, false)) store_unlock(t->store, shard_lock_name(sh->id));
}

/* Our synced manifest will vouch for the SSTables that it lists, and LanceDB syncs none of its own.
 */
static upw_status sync_foreign_sstables(table *t, const shard_manifest *m, upw_error *err) {
    for (size_t i = 0; !m->ours && i < m->sstables.count; i++) {
        manifest *dataset;
        upw_status rc = manifest_load_latest(
            t->store, sstable_root(m->shard, &m->sstables.at[i].directory).text, &dataset, err);
        if (rc == UPW_NOT_FOUND) continue;
        TRY(rc);
        rc = manifest_sync(t->store, dataset, err);
        manifest_unref(dataset);
        TRY(rc);
    }
    return UPW_OK;
}

/* `*version` is that of the manifest that has the new epoch. */
static upw_status raise_epoch(table *t, const shard *sh, uint64_t *epoch, uint64_t *version,
                              upw_error *err) {
    upw_status rc = UPW_CONFLICT;
    for (int attempt = 0; attempt < MOST_ATTEMPTS && rc == UPW_CONFLICT; attempt++) {
        shard_manifest m;
        TRY(shard_manifest_load_latest(t->store, sh->address, &m, err));
        *epoch = ++m.writer_epoch;
        rc = m.sealed
                 ? FAIL(err, UPW_FENCED, "shard %s is sealed, because its table is being dropped",
                        lance_uuid_text(sh->id).text)
                 : sync_foreign_sstables(t, &m, err);
        if (rc == UPW_OK) rc = shard_manifest_publish(t->store, t->env, &m, true, err);
        *version = m.version;
        shard_manifest_free(&m);
    }
    return rc;
}

/* Moves a torn tail out of the log, last entry first, and keeps it for whoever wants to look. */
static upw_status move_tail(table *t, const shard *sh, const shard_view *sv, uint64_t epoch,
                            upw_error *err) {
    number_list positions = {0};
    upw_status rc = wal_positions(t->store, sh->address, &positions, err);
    if (rc == UPW_OK) rc = confirm_epoch(t, sh, epoch, err);
    for (size_t i = positions.count;
         rc == UPW_OK && i > 0 && positions.at[i - 1] >= sv->next_position; i--) {
        store_path from = wal_entry_path(sh->address, positions.at[i - 1]);
        store_path to = store_join("_upwell/set-aside", "%s-%" PRIu64 "-%" PRIu64 ".arrow",
                                   lance_uuid_text(sv->id).text, epoch, positions.at[i - 1]);
        rc = store_copy(t->store, from.text, to.text, 0, err);
        if (rc == UPW_OK) rc = store_remove(t->store, from.text, err);
    }
    mem_free(positions.at);
    return rc;
}

/* C4. */
static upw_status set_aside(table *t, const shard *sh, const shard_view *sv, uint64_t epoch,
                            upw_error *err) {
    uint64_t lock = shard_lock_name(sh->id) + 1;
    bool acquired;
    TRY(table_wait_for_lock(t, lock, MAX(t->options.busy_timeout_ms, LEAST_BAR_WAIT_MS), &acquired,
                            err));
    if (!acquired)
        return FAIL(err, UPW_BUSY,
                    "shard %s is busy: another writer is mending its log after a power loss",
                    lance_uuid_text(sh->id).text);
    upw_status rc = move_tail(t, sh, sv, epoch, err);
    store_unlock(t->store, lock);
    return rc;
}

static upw_status read_to_tail(table *t, const shard *sh, shard_view *out, upw_error *err) {
    TRY(table_refresh(t, sh->position, err));
    snapshot *s = table_current(t);
    *out = s->shards.at[sh->position];
    bool has_spec =
        s->catalog->has_spec && mem_wal_directory_equal(&s->mem_wal, &sh->address.directory);
    snapshot_unref(s);
    return has_spec ? UPW_OK : FAIL(err, UPW_CONFLICT, "the table's write spec was unset");
}

static upw_status put_sentinel(table *t, shard *sh, uint64_t epoch, uint64_t version, bool sync,
                               upw_error *err) {
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        shard_view sv;
        TRY(read_to_tail(t, sh, &sv, err));
        if (!sv.loaded) continue;
        if (sv.epoch > epoch) return shard_fenced(sh, err);
        /* A later claimant's entries may all be flushed, and epochs must not fall along the log. */
        if (sv.manifest_version != version) TRY(confirm_epoch(t, sh, epoch, err));
        if (sv.torn) TRY(set_aside(t, sh, &sv, epoch, err));
        sh->next_position = sv.next_position;
        sh->synced_through = sv.synced_through;
        wal_begin(&sh->encoder, NULL, epoch, sync);
        upw_status rc = shard_put_entry(t, sh, sync, (idle_work){0}, err);
        if (rc != UPW_EXISTS) return rc;
    }
    return FAIL(err, UPW_CONFLICT, "the writer of shard %s cannot be overtaken",
                lance_uuid_text(sh->id).text);
}

static upw_status start_applying(table *t, snapshot *d, void *context, upw_error *err) {
    shard *sh = context;
    shard_view *sv = &d->shards.at[sh->position];
    if (!sv->loaded || sv->next_position != sh->next_position) return shard_fenced(sh, err);
    const view *active = snapshot_active_memtable(d, sh->position);
    sh->full = active && memtable_is_full(t, d->catalog, active);
    if (active) draft_backdate_memtable(t, d, sh->position);
    sv->written_here = true;
    sh->unlogged_rows = 0;
    return UPW_OK;
}

upw_status shard_start_applying(table *t, shard *sh, upw_error *err) {
    shard_view sv;
    TRY(read_to_tail(t, sh, &sv, err));
    return table_edit(t, start_applying, sh, err);
}

static upw_status claim(table *t, shard *sh, const catalog *c, upw_durability durability,
                        upw_error *err) {
    uint64_t epoch, version;
    shard_view sv;
    sh->address = (shard_address){manifest_mem_wal_directory(c->manifest), sh->id};
    TRY(take_lock(t, sh, err));
    TRY(read_to_tail(t, sh, &sv, err)); /* A shard that cannot be read keeps its writer. */
    sh->must_reload = false;
    TRY(raise_epoch(t, sh, &epoch, &version, err));
    TRY(table_bar_claims(t, err)); /* C3 */
    table_allow_claims(t);
    TRY(remote_bar_wait_out(t, err));
    TRY(put_sentinel(t, sh, epoch, version, table_syncs(t, durability), err));
    TRY(confirm_epoch(t, sh, epoch, err)); /* C2 */
    sh->removable_from = sh->next_position;
    sh->wal_only = c->settings.wal_only;
    sh->epoch = epoch;
    return sh->wal_only ? UPW_OK : shard_start_applying(t, sh, err);
}

upw_status shard_failure(shard *sh, upw_error *err) {
    mutex_lock(&sh->lock);
    upw_status rc = sh->failure.code == UPW_OK ? UPW_OK : error_copy(err, &sh->failure);
    mutex_unlock(&sh->lock);
    return rc;
}

/* Another tool may have replaced the write spec, and with it the shard's directory. */
static bool claim_is_for(const shard *sh, const catalog *c) {
    mem_wal_directory directory = manifest_mem_wal_directory(c->manifest);
    return mem_wal_directory_equal(&directory, &sh->address.directory);
}

upw_status shard_claim(table *t, shard *sh, const catalog *c, upw_durability durability,
                       upw_error *err) {
    if (LIKELY(sh->epoch && !sh->must_reload &&
               (sh->applying || (sh->wal_only && claim_is_for(sh, c)))))
        return UPW_OK;
    if (sh->epoch) {
        /* Only a failure that cost nothing is forgotten unasked. */
        shard_drain(t, sh);
        if (sh->lost_writes) return shard_failure(sh, err);
        bool was_lent;
        TRY(shard_was_only_borrowed(t, sh, &was_lent, err));
        if (!was_lent && shard_failure(sh, NULL) == UPW_FENCED) return shard_failure(sh, err);
        if (!was_lent && claim_is_for(sh, c)) TRY(confirm_epoch(t, sh, sh->epoch, err));
        TRY(shard_release(t, sh, err));
    }
    TRY(manifest_check_writable(c->manifest, err));
    upw_status rc = claim(t, sh, c, durability, err);
    if (rc == UPW_OK) {
        sh->borrowed = t->borrowing;
        t->owned_shards++;
        table_wake(t, JOB_FLUSH);
        table_wake_upkeep(t);
        return UPW_OK;
    }
    sh->epoch = 0;
    shard_unlock(t, sh);
    return error_as_not_done(rc, err);
}

/* The shard goes back to being followed, from where its writing ended. */
static upw_status stop_applying(table *t, snapshot *d, void *context, upw_error *err) {
    const shard *sh = context;
    shard_view *sv = &d->shards.at[sh->position];
    if (!sv->written_here) return UPW_OK;
    if (sh->must_reload || sv->maybe_overtaken) {
        draft_unload(d, sh->position);
        return draft_load_base(t, d, err);
    }
    sv->written_here = false;
    sv->epoch = sh->epoch;
    sv->synced_through = sh->synced_through;
    sv->next_position = sh->next_position;
    for (uint32_t at = sv->views.first; at < sv->views.end; at++)
        sv->loaded &= !d->views.at[at].frozen;
    if (!sv->loaded) draft_unload(d, sh->position);
    return UPW_OK;
}

upw_status shard_stop_applying(table *t, shard *sh, upw_error *err) {
    shard_drain(t, sh);
    mutex_lock(&t->flush_lock);
    upw_status rc = t->closing ? UPW_OK : table_edit(t, stop_applying, sh, err);
    mutex_unlock(&t->flush_lock);
    return rc;
}

upw_status shard_release(table *t, shard *sh, upw_error *err) {
    if (!sh->epoch) return UPW_OK;
    TRY(shard_stop_applying(t, sh, err));
    sh->epoch = 0;
    t->owned_shards--;
    shard_unlock(t, sh);
    wal_encoder_free(&sh->encoder);
    sh->encoder = (wal_encoder){0};
    upw_status rc = sh->lost_writes ? shard_failure(sh, err) : UPW_OK;
    mutex_lock(&sh->lock);
    sh->failure.code = UPW_OK;
    sh->lost_writes = false;
    mutex_unlock(&sh->lock);
    return rc;
}
