#include "wal/trim.h"

#include "base/interrupt.h"
#include "base/parallel.h"

enum { SURELY_ROWS_BYTES = 64 << 10 };

upw_status wal_prepare_trim(store *st, shard_address shard, uint64_t position, upw_error *err) {
    store_path last = wal_entry_path(shard, position);
    return store_sync(st, &(const char *){last.text}, 1, err);
}

typedef struct trimming {
    const resources *res;
    wal_range range;
} trimming;

static upw_status remove_entry(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const trimming *job = context;
    if (job->res->closing) return UPW_CANCELLED;
    return store_remove(job->res->store,
                        wal_entry_path(job->range.shard, job->range.first + index).text, err);
}

void wal_trim(const resources *res, wal_range range) {
    if (range.first >= range.end) return;
    (void)!parallel_for(store_concurrency(res->store), range.end - range.first, remove_entry,
                        &(trimming){res, range}, NULL);
}

/* An entry that cannot be read may begin an epoch. */
static upw_status is_removable(store *st, const shard_manifest *m, wal_file file, bool *out,
                               upw_error *err) {
    *out = file.size >= SURELY_ROWS_BYTES ||
           (m->sharing.fence_position && file.position > m->sharing.fence_position);
    if (*out || file.size <= WAL_SURELY_FENCE_BYTES) return UPW_OK;
    TRY(interrupt_check(err));
    wal_entry entry = {0};
    upw_status rc = wal_read(st, m->shard, file.position, &entry, err);
    *out = rc == UPW_OK && (!entry.sentinel || entry.removable);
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
        TRY(is_removable(st, m, out->at[i], &goes, err));
        if (!goes) continue;
        out->at[out->count++] = out->at[i];
    }
    return UPW_OK;
}
