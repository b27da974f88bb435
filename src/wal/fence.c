#include "wal/fence.h"

#include <inttypes.h>

#include "wal/files.h"

enum { MAX_ATTEMPTS = 10000 };

upw_status wal_fail_fenced(lance_uuid shard_id, upw_error *err) {
    return FAIL(err, UPW_FENCED,
                "this writer is fenced: another has taken over shard %s; close this handle's "
                "writers (close_lsm_writers, or upw_close_writers in C) to claim it again",
                lance_uuid_text(shard_id).text);
}

upw_status wal_load_own_manifest(store *st, shard_address shard, uint64_t epoch,
                                 shard_manifest *out, upw_error *err) {
    TRY(shard_manifest_load_latest(st, shard, out, err));
    if (out->writer_epoch == epoch) return UPW_OK;
    shard_manifest_free(out);
    return wal_fail_fenced(shard.id, err);
}

upw_status wal_confirm_epoch(const wal_writer *w, upw_error *err) {
    shard_manifest m;
    TRY(wal_load_own_manifest(w->res->store, w->address, w->epoch, &m, err));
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

static upw_status publish_next_epoch(const wal_writer *w, shard_manifest *m, upw_error *err) {
    if (m->dropping)
        return FAIL(err, UPW_FENCED, "shard %s is sealed, because its table is being dropped",
                    lance_uuid_text(w->address.id).text);
    TRY(sync_foreign_sstables(w->res->store, m, err));
    m->sharing = (shard_sharing){++m->writer_epoch, m->version + 1};
    return shard_manifest_publish(w->res->store, w->res->env, m, true, err);
}

upw_status wal_raise_epoch(wal_writer *w, bool *raised, upw_error *err) {
    upw_status rc = UPW_CONFLICT;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && rc == UPW_CONFLICT; attempt++) {
        shard_manifest m;
        TRY(shard_manifest_load_latest(w->res->store, w->address, &m, err));
        *raised = m.writer_epoch == w->epoch;
        rc = *raised ? publish_next_epoch(w, &m, err) : UPW_OK;
        shard_manifest_free(&m);
    }
    if (rc == UPW_OK) w->epoch += *raised;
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
        store_path to =
            store_join("_upwell/set-aside", "%s-%" PRIu64 "-%" PRIu64 ".arrow",
                       lance_uuid_text(w->address.id).text, w->epoch, positions.at[i - 1]);
        rc = store_copy(st, from.text, to.text, 0, err);
        if (rc == UPW_OK) rc = store_remove(st, from.text, err);
    }
    mem_free(positions.at);
    return rc;
}

upw_status wal_set_tail_aside(wal_writer *w, bool *raised, upw_error *err) {
    TRY(wal_raise_epoch(w, raised, err));
    return *raised ? move_tail(w, w->at.next_position, err) : UPW_OK;
}
