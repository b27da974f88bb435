#include "wal/writer.h"

#include <inttypes.h>

#include "wal/files.h"
#include "wal/overlap.h"

enum { SYNC_AT_ONCE = 64 };

/* The process that published it may have died before syncing it. Without it, a power loss would
 * leave entries of an epoch that never began, or bring back unsynced ones that it has flushed. */
static upw_status sync_manifest(wal_writer *w, upw_error *err) {
    if (LIKELY(w->synced_manifest == w->manifest_version) || store_is_remote(w->res->store))
        return UPW_OK;
    shard_manifest m = {.shard = w->address, .version = w->manifest_version};
    TRY(error_as_not_done(shard_manifest_sync(w->res->store, &m, err), err));
    w->synced_manifest = m.version;
    return UPW_OK;
}

static upw_status sync_earlier_entries(wal_writer *w, int64_t patience_ns, upw_error *err) {
    wal_progress *at = &w->at;
    TRY(sync_manifest(w, err));
    if (LIKELY(at->synced_through + 1 >= at->next_position)) return UPW_OK;
    if (store_is_remote(w->res->store) ||
        wal_await_durable(w, at->last_is_synced ? patience_ns : 0)) {
        at->synced_through = at->next_position - 1;
        return UPW_OK;
    }
    store_path *paths;
    TRY(ALLOC(paths, SYNC_AT_ONCE, err));
    upw_status rc = UPW_OK;
    while (rc == UPW_OK && at->synced_through + 1 < at->next_position) {
        const char *names[SYNC_AT_ONCE];
        size_t count = MIN(SYNC_AT_ONCE, at->next_position - 1 - at->synced_through);
        for (size_t i = 0; i < count; i++) {
            paths[i] = wal_entry_path(w->address, at->synced_through + 1 + i);
            names[i] = paths[i].text;
        }
        if ((rc = store_sync(w->res->store, names, count, err)) == UPW_OK)
            at->synced_through += count;
    }
    mem_free(paths);
    return error_as_not_done(rc, err);
}

static upw_status prepare(wal_writer *w, wal_label label, upw_error *err) {
    prepared_put_end(&w->prepared);
    if (label.sync == WAL_SYNCED) TRY(sync_earlier_entries(w, 0, err));
    label.epoch = w->epoch;
    label.author = w->author;
    /* A flush is no proof, since a power loss may yet take its manifest. */
    label.synced_through = w->at.synced_through > w->at.flushed_through ? w->at.synced_through : 0;
    const slice *parts;
    size_t count;
    TRY(wal_finish(&w->encoder, label, &parts, &count, err));
    w->entry_bytes = w->encoder.output.size;
    w->path = wal_entry_path(w->address, label.position);
    w->prepared =
        (prepared_put){w->res->store, w->path.text, parts, count, label.sync != WAL_UNSYNCED};
    return prepared_put_begin(&w->prepared, err);
}

upw_status wal_writer_prepare(wal_writer *w, uint64_t position, wal_sync sync, upw_error *err) {
    ASSERT(sync != WAL_SYNCED || position == w->at.next_position);
    return prepare(w, (wal_label){position, .sync = sync}, err);
}

upw_status wal_fail_in_doubt(const wal_writer *w, upw_error *err) {
    if (err) err->code = UPW_OUTCOME_UNKNOWN;
    error_prefix(err, "WAL entry %" PRIu64 " may or may not be stored", w->at.next_position);
    return UPW_OUTCOME_UNKNOWN;
}

/* After a put whose reply was lost, or whose retry met "exists": the entry says whose it is. Two
 * writers may log the very same rows, as when each adds 1 to a row, but not with the same author.
 */
static upw_status read_back(const wal_writer *w, upw_status reply, upw_error *err) {
    buffer *stored;
    upw_status rc = store_get(w->res->store, w->path.text, &stored, NULL);
    if (rc == UPW_NOT_FOUND && reply == UPW_EXISTS) return UPW_EXISTS;
    if (rc != UPW_OK) return wal_fail_in_doubt(w, err);
    bool ours = wal_is_finished_entry(&w->encoder, buffer_slice(stored));
    buffer_unref(stored);
    return ours ? UPW_OK : UPW_EXISTS;
}

upw_status wal_writer_publish(wal_writer *w, upw_error *err) {
    ASSERT(wal_writer_is_prepared_for_next(w));
    TRY(prepared_put_sync_bytes(&w->prepared, err));
    board *b = store_board_for_writing(w->res->store);
    board_reader *own = w->encoder.catalog ? w->own_news : NULL;
    board_begin_change(b, shard_board_slot(w->address.id), own);
    upw_status rc = prepared_put_publish(&w->prepared, err);
    board_end_change(b, shard_board_slot(w->address.id), own);
    if (rc == UPW_EXISTS || rc == UPW_OUTCOME_UNKNOWN) rc = read_back(w, rc, err);
    if (rc == UPW_OK) wal_note_published(w);
    return rc;
}

upw_status wal_writer_complete(wal_writer *w, upw_error *err) {
    wal_progress *at = &w->at;
    bool sync = w->encoder.label.sync != WAL_UNSYNCED;
    if (sync) {
        int64_t started_ns = steady_now(w->res);
        if (prepared_put_sync_name(&w->prepared, err) != UPW_OK ||
            sync_earlier_entries(w, wal_patience_ns(w, started_ns), err) != UPW_OK)
            return wal_fail_in_doubt(w, err);
        at->synced_through = at->next_position;
        wal_note_durable(w);
    }
    at->last_is_synced = sync;
    at->author = w->author;
    at->next_position++;
    return UPW_OK;
}

void wal_writer_end(wal_writer *w) {
    prepared_put_end(&w->prepared);
    ipc_output_clear(&w->encoder.output);
}

upw_status wal_writer_put_sentinel(wal_writer *w, bool removable, bool sync, upw_error *err) {
    wal_begin(&w->encoder, NULL);
    wal_label label = {w->at.next_position, .sync = sync ? WAL_SYNCED : WAL_UNSYNCED, removable};
    TRY(sync_manifest(w, err));
    upw_status rc = prepare(w, label, err);
    if (rc == UPW_OK) rc = wal_writer_publish(w, err);
    if (rc == UPW_OK) rc = wal_writer_complete(w, err);
    wal_writer_end(w);
    return rc;
}

void wal_writer_reset(wal_writer *w) {
    wal_encoder_free(&w->encoder);
    w->encoder = (wal_encoder){0};
    w->synced_manifest = 0;
}
