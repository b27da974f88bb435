#include "follow/read_ahead.h"

#include "base/parallel.h"
#include "store/prefetcher.h"
#include "wal/files.h"

/* The calls that follow_shard.c begins with. Were they to differ, that would cost only time. */
static upw_status prefetch_news(store *prefetcher, shard_address shard, const shard_view *sv,
                                upw_error *err) {
    bool ended;
    TRY(wal_prefetch(prefetcher, shard, sv->log.next_position, &ended, err));
    return ended ? shard_manifest_probe(prefetcher, shard, sv->manifest_version, &(bool){0}, err)
                 : UPW_OK;
}

static upw_status prefetch_task(void *context, size_t index, unsigned worker, upw_error *err) {
    (void)worker;
    read_ahead *r = context;
    const shard_view *sv = &r->snapshot->shards.at[r->shard_indexes[index]];
    shard_source *source = &r->sources[index];
    TRY(prefetcher_new(r->res->store, &source->store, err));
    upw_status rc = source->preload
                        ? preload_rows(r->res, r->snapshot->catalog, source->preload, source->store,
                                       r->count, err)
                        : prefetch_news(source->store, snapshot_address(r->snapshot, sv), sv, err);
    prefetcher_replay(source->store);
    /* Damage is for the real reading to judge. */
    return rc == UPW_CORRUPT ? UPW_OK : rc;
}

static upw_status add_shard(read_ahead *r, uint32_t shard_index, upw_error *err) {
    const shard_view *sv = &r->snapshot->shards.at[shard_index];
    shard_source *source = &r->sources[r->count];
    r->shard_indexes[r->count++] = shard_index;
    if (sv->loaded) return UPW_OK;
    TRY(NEW(source->preload, 1, err));
    source->preload->address = snapshot_address(r->snapshot, sv);
    if (r->opening) opening_take_preload(r->opening, source->preload);
    return UPW_OK;
}

upw_status read_ahead_source(read_ahead *r, uint32_t shard_index, shard_source *out,
                             upw_error *err) {
    store *st = r->res->store;
    *out = (shard_source){st};
    if (!store_is_remote(st)) return UPW_OK;
    while (r->next < r->count && r->shard_indexes[r->next] < shard_index) r->next++;
    if (r->next == r->count || r->shard_indexes[r->next] != shard_index) {
        read_ahead_free(r);
        TRY(add_shard(r, shard_index, err));
        for (uint32_t i = shard_index + 1; i < r->end && r->count < SHARDS_AHEAD; i++)
            if (!shard_is_retired(&r->snapshot->shards.at[i])) TRY(add_shard(r, i, err));
        TRY(parallel_for(store_concurrency(st), r->count, prefetch_task, r, err));
    }
    *out = r->sources[r->next];
    return UPW_OK;
}

void read_ahead_free(read_ahead *r) {
    for (shard_source *source = r->sources; source < r->sources + r->count; source++) {
        store_unref(source->store);
        if (source->preload) preload_free(source->preload);
        mem_free(source->preload);
        *source = (shard_source){0};
    }
    r->count = r->next = 0;
}

store *read_ahead_of_writer(store *st, const snapshot *s, uint32_t shard_index) {
    const shard_view *sv = &s->shards.at[shard_index];
    shard_address shard = snapshot_address(s, sv);
    store *prefetcher;
    if (!store_is_remote(st) || !sv->loaded || prefetcher_new(st, &prefetcher, NULL) != UPW_OK)
        return NULL;
    /* After a failure the real reading makes the same request, and reports it. */
    bool ended;
    if (wal_prefetch_windows(prefetcher, shard, sv->log.next_position, &ended, NULL) == UPW_OK &&
        ended)
        (void)!shard_manifest_probe(prefetcher, shard, sv->manifest_version, &(bool){0}, NULL);
    prefetcher_replay(prefetcher);
    return prefetcher;
}
