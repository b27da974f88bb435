#include "wal/trim.h"

#include "base/interrupt.h"
#include "base/parallel.h"

/* Sentinels pile up, so only entries between these two sizes are read to tell what they are. */
enum { SURELY_SENTINEL_BYTES = 512, SURELY_ROWS_BYTES = 64 << 10 };

upw_status wal_prepare_trim(store *st, shard_address shard, uint64_t position, upw_error *err) {
    store_path last = wal_entry_path(shard, position);
    return store_sync(st, &(const char *){last.text}, 1, err);
}

typedef struct trimming {
    wal_writer *writer;
    shard_address shard;
    uint64_t end;
} trimming;

static upw_status remove_entries(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)index, (void)thread;
    const trimming *job = context;
    wal_writer *w = job->writer;
    for (uint64_t position = w->trim_from; position < job->end && !w->res->closing;
         position = w->trim_from)
        if (atomic_compare_exchange_strong(&w->trim_from, &position, position + 1))
            TRY(store_remove(w->res->store, wal_entry_path(job->shard, position).text, err));
    return UPW_OK;
}

void wal_trim(wal_writer *w, shard_address shard, uint64_t end) {
    uint64_t first = w->trim_from;
    unsigned threads = (unsigned)MIN(store_concurrency(w->res->store), end - MIN(first, end));
    (void)!parallel_for(threads, threads, remove_entries, &(trimming){w, shard, end}, NULL);
}

/* An entry that cannot be read may be a sentinel. */
static upw_status holds_rows(store *st, shard_address shard, wal_file file, bool *out,
                             upw_error *err) {
    *out = file.size > SURELY_SENTINEL_BYTES;
    if (!*out || file.size >= SURELY_ROWS_BYTES) return UPW_OK;
    TRY(interrupt_check(err));
    wal_entry entry = {0};
    upw_status rc = wal_read(st, shard, file.position, &entry, err);
    *out = rc == UPW_OK && !entry.sentinel;
    wal_entry_free(&entry);
    return rc == UPW_NOT_FOUND || rc == UPW_CORRUPT ? UPW_OK : rc;
}

upw_status wal_find_flushed(store *st, const shard_manifest *m, wal_files *out, uint64_t *newest,
                            upw_error *err) {
    TRY(wal_list(st, m->shard, out, err));
    size_t listed = out->count;
    *newest = listed ? out->at[listed - 1].position : 0;
    out->count = 0;
    for (size_t i = 0; i + 1 < listed && out->at[i].position <= m->replay_after; i++) {
        bool goes;
        TRY(holds_rows(st, m->shard, out->at[i], &goes, err));
        if (!goes) continue;
        out->at[out->count++] = out->at[i];
    }
    return UPW_OK;
}
