#include "wal/fence.h"

#include <inttypes.h>

#include "segment/advisory_locks.h"
#include "wal/files.h"

enum { MAX_ATTEMPTS = 10000 };

upw_status wal_fail_fenced(lance_uuid shard_id, upw_error *err) {
    return FAIL(err, UPW_FENCED,
                "this writer is fenced: another has taken over shard %s; close this handle's "
                "writers (close_lsm_writers, or upw_close_writers in C) to claim it again",
                lance_uuid_text(shard_id).text);
}

upw_status wal_load_own_manifest(const wal_writer *w, shard_manifest *out, upw_error *err) {
    TRY(shard_manifest_load_latest(w->res->store, w->address, out, err));
    if (out->writer_epoch == w->epoch) return UPW_OK;
    shard_manifest_free(out);
    return wal_fail_fenced(w->address.id, err);
}

upw_status wal_confirm_epoch(const wal_writer *w, upw_error *err) {
    shard_manifest m;
    TRY(wal_load_own_manifest(w, &m, err));
    shard_manifest_free(&m);
    return UPW_OK;
}

/* Our synced manifest will vouch for the SSTables that it lists, and LanceDB syncs none of its own.
 */
static upw_status sync_foreign_sstables(store *st, const shard_manifest *m, upw_error *err) {
    for (size_t i = 0; !m->ours && i < m->sstables.count; i++) {
        manifest *dataset;
        upw_status rc = manifest_load_latest(
            st, sstable_root(m->shard, &m->sstables.at[i].directory).text, &dataset, err);
        if (rc == UPW_NOT_FOUND) continue;
        TRY(rc);
        rc = manifest_sync(st, dataset, err);
        manifest_unref(dataset);
        TRY(rc);
    }
    return UPW_OK;
}

upw_status wal_raise_epoch(wal_writer *w, shard_address address, uint64_t *manifest_version,
                           upw_error *err) {
    store *st = w->res->store;
    upw_status rc = UPW_CONFLICT;
    w->address = address;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && rc == UPW_CONFLICT; attempt++) {
        shard_manifest m;
        TRY(shard_manifest_load_latest(st, address, &m, err));
        w->epoch = ++m.writer_epoch;
        rc = m.sealed
                 ? FAIL(err, UPW_FENCED, "shard %s is sealed, because its table is being dropped",
                        lance_uuid_text(address.id).text)
                 : sync_foreign_sstables(st, &m, err);
        if (rc == UPW_OK) rc = shard_manifest_publish(st, w->res->env, &m, true, err);
        *manifest_version = m.version;
        shard_manifest_free(&m);
    }
    return rc;
}

/* Moves a torn tail out of the log, last entry first, and keeps it for whoever wants to look. */
static upw_status move_tail(const wal_writer *w, uint64_t first, upw_error *err) {
    store *st = w->res->store;
    number_list positions = {0};
    upw_status rc = wal_positions(st, w->address, &positions, err);
    if (rc == UPW_OK) rc = wal_confirm_epoch(w, err);
    for (size_t i = positions.count; rc == UPW_OK && i > 0 && positions.at[i - 1] >= first; i--) {
        store_path from = wal_entry_path(w->address, positions.at[i - 1]);
        store_path to = store_join("_upwell/set-aside", "%s-%" PRIu64 "-%" PRIu64 ".arrow",
                                   lance_uuid_text(w->address.id).text, (uint64_t)w->epoch,
                                   positions.at[i - 1]);
        rc = store_copy(st, from.text, to.text, 0, err);
        if (rc == UPW_OK) rc = store_remove(st, from.text, err);
    }
    mem_free(positions.at);
    return rc;
}

/* C3. */
static upw_status set_tail_aside(const wal_writer *w, uint64_t first, upw_error *err) {
    uint64_t lock = torn_tail_lock_name(w->address.id);
    bool acquired;
    TRY(advisory_lock_within(w->res, lock, short_lock_timeout_ms(w->res), &acquired, err));
    if (!acquired)
        return FAIL(err, UPW_BUSY,
                    "shard %s is busy: another writer is mending its log after a power loss",
                    lance_uuid_text(w->address.id).text);
    upw_status rc = move_tail(w, first, err);
    store_unlock(w->res->store, lock);
    return rc;
}

upw_status wal_fence_old_writer(wal_writer *w, const wal_progress *tail, bool sync,
                                upw_error *err) {
    if (tail->epoch > w->epoch) return wal_fail_fenced(w->address.id, err);
    if (tail->torn) TRY(set_tail_aside(w, tail->next_position, err));
    w->next_position = tail->next_position;
    w->synced_through = tail->synced_through;
    wal_writer_begin(w, NULL, sync);
    TRY(wal_writer_put(w, (idle_work){0}, err));
    w->trim_from = w->next_position;
    return UPW_OK;
}
