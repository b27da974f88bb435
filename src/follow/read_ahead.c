#include "follow/read_ahead.h"

#include "base/parallel.h"
#include "store/prefetcher.h"
#include "wal/files.h"

/* The calls that follow_shard.c begins with. Were they to differ, that would cost only time. */
static upw_status prefetch_shard(store *prefetcher, shard_address shard, const shard_view *sv,
                                 upw_error *err) {
    uint64_t version = sv->manifest_version, position = sv->log.next_position;
    if (!sv->loaded) {
        shard_manifest m;
        number_list listed;
        TRY(shard_manifest_load_latest(prefetcher, shard, &m, err));
        version = m.version;
        position = m.replay_after + 1;
        shard_manifest_free(&m);
        TRY(wal_positions(prefetcher, shard, &listed, err));
        mem_free(listed.at);
    }
    bool ended;
    TRY(wal_prefetch(prefetcher, shard, position, &ended, err));
    return ended ? shard_manifest_probe(prefetcher, shard, version, &(bool){0}, err) : UPW_OK;
}

static upw_status prefetch_task(void *context, size_t index, unsigned worker, upw_error *err) {
    (void)worker;
    read_ahead *r = context;
    const shard_view *sv = &r->snapshot->shards.at[r->shard_indexes[index]];
    shard_address shard = snapshot_address(r->snapshot, sv);
    TRY(prefetcher_new(r->store, &r->prefetchers[index], err));
    store *prefetcher = r->prefetchers[index];
    upw_status rc = prefetch_shard(prefetcher, shard, sv, err);
    prefetcher_replay(prefetcher);
    /* Damage is for the real reading to judge. */
    return rc == UPW_CORRUPT ? UPW_OK : rc;
}

upw_status read_ahead_source(read_ahead *r, uint32_t shard_index, store **out, upw_error *err) {
    *out = r->store;
    if (!store_is_remote(r->store)) return UPW_OK;
    while (r->next < r->count && r->shard_indexes[r->next] < shard_index) r->next++;
    if (r->next == r->count || r->shard_indexes[r->next] != shard_index) {
        read_ahead_free(r);
        r->shard_indexes[r->count++] = shard_index;
        for (uint32_t i = shard_index + 1; i < r->end && r->count < SHARDS_AHEAD; i++)
            if (!shard_is_retired(&r->snapshot->shards.at[i])) r->shard_indexes[r->count++] = i;
        TRY(parallel_for(store_concurrency(r->store), r->count, prefetch_task, r, err));
    }
    *out = r->prefetchers[r->next];
    return UPW_OK;
}

void read_ahead_free(read_ahead *r) {
    for (uint32_t i = 0; i < r->count; i++) {
        store_unref(r->prefetchers[i]);
        r->prefetchers[i] = NULL;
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
