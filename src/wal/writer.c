#include "wal/writer.h"

#include <inttypes.h>

#include "wal/files.h"

enum { SYNC_AT_ONCE = 64 };

static upw_status sync_earlier_entries(wal_writer *w, upw_error *err) {
    if (LIKELY(w->synced_through + 1 >= w->next_position)) return UPW_OK;
    store_path *paths;
    TRY(ALLOC(paths, SYNC_AT_ONCE, err));
    upw_status rc = UPW_OK;
    while (rc == UPW_OK && w->synced_through + 1 < w->next_position) {
        const char *names[SYNC_AT_ONCE];
        size_t count = MIN(SYNC_AT_ONCE, w->next_position - 1 - w->synced_through);
        for (size_t i = 0; i < count; i++) {
            paths[i] = wal_entry_path(w->address, w->synced_through + 1 + i);
            names[i] = paths[i].text;
        }
        if ((rc = store_sync(w->res->store, names, count, err)) == UPW_OK)
            w->synced_through += count;
    }
    mem_free(paths);
    return error_as_not_done(rc, err);
}

/* After a put whose reply was lost, or whose retry met "exists": the entry says whose it is. */
static upw_status settle_put(wal_writer *w, const char *path, bool sync, upw_status reply,
                             upw_error *err) {
    buffer *stored;
    upw_status rc = store_get(w->res->store, path, &stored, NULL);
    if (rc == UPW_NOT_FOUND && reply == UPW_EXISTS) return UPW_EXISTS;
    if (rc == UPW_OK) {
        bool ours = wal_is_finished_entry(&w->encoder, buffer_slice(stored));
        buffer_unref(stored);
        if (!ours) return UPW_EXISTS;
        if (!sync || store_sync(w->res->store, &path, 1, NULL) == UPW_OK) return UPW_OK;
    }
    if (err) err->code = UPW_OUTCOME_UNKNOWN;
    error_prefix(err, "WAL entry %" PRIu64 " may or may not be stored", (uint64_t)w->next_position);
    return UPW_OUTCOME_UNKNOWN;
}

upw_status wal_writer_put(wal_writer *w, idle_work work, upw_error *err) {
    bool sync = w->encoder.synced;
    const slice *parts;
    size_t count;
    TRY(wal_finish(&w->encoder, w->next_position, &parts, &count, err));
    if (sync) TRY(sync_earlier_entries(w, err));
    store_path path = wal_entry_path(w->address, w->next_position);
    upw_status rc = store_put_while(w->res->store, path.text, parts, count,
                                    PUT_IF_ABSENT | (sync ? PUT_SYNC : 0), work, err);
    if (rc == UPW_EXISTS || rc == UPW_OUTCOME_UNKNOWN) rc = settle_put(w, path.text, sync, rc, err);
    w->entry_bytes = w->encoder.output.size;
    ipc_output_clear(&w->encoder.output);
    TRY(rc);
    if (sync) w->synced_through = w->next_position;
    w->next_position++;
    return UPW_OK;
}

void wal_writer_reset(wal_writer *w) {
    wal_encoder_free(&w->encoder);
    w->encoder = (wal_encoder){0};
}
