#include "lsm/read_ahead.h"

#include "store/tape.h"

enum { REHEARSED_ENTRIES = 4, REHEARSED_BYTES = 1 << 20, WINDOW_ENTRIES = 32 };
enum { WINDOW_BYTES = 32 << 20 };

/* The calls that follow.c begins with. Were they to differ, that would cost only time. */
static upw_status rehearse_following(store *tape, shard_address shard, const shard_view *sv,
                                     upw_error *err) {
    uint64_t version = sv->manifest_version, position = sv->next_position;
    if (!sv->loaded) {
        shard_manifest m;
        number_list listed;
        TRY(shard_manifest_load_latest(tape, shard, &m, err));
        version = m.version;
        position = m.replay_after + 1;
        shard_manifest_free(&m);
        TRY(wal_positions(tape, shard, &listed, err));
        mem_free(listed.at);
    }
    for (size_t n = 0, size = 0; n < REHEARSED_ENTRIES && size < REHEARSED_BYTES; n++) {
        buffer *entry;
        upw_status rc = store_get(tape, wal_entry_path(shard, position + n).text, &entry, err);
        if (rc == UPW_NOT_FOUND) return shard_manifest_probe(tape, shard, version, &(bool){0}, err);
        TRY(rc);
        size += entry->size;
        buffer_unref(entry);
    }
    return UPW_OK;
}

static upw_status rehearse(void *context, size_t index, unsigned worker, upw_error *err) {
    (void)worker;
    read_ahead *r = context;
    const shard_view *sv = &r->snapshot->shards.at[r->positions[index]];
    shard_address shard = snapshot_address(r->snapshot, sv);
    TRY(tape_new(r->store, &r->tapes[index], err));
    store *tape = r->tapes[index];
    upw_status rc = r->own
                        ? shard_manifest_probe(tape, shard, sv->manifest_version, &(bool){0}, err)
                        : rehearse_following(tape, shard, sv, err);
    tape_play(tape);
    /* Damage is for the real reading to judge. */
    return rc == UPW_CORRUPT ? UPW_OK : rc;
}

upw_status read_ahead_source(read_ahead *r, uint32_t position, store **out, upw_error *err) {
    *out = r->store;
    if (!store_is_remote(r->store)) return UPW_OK;
    while (r->next < r->count && r->positions[r->next] < position) r->next++;
    if (r->next == r->count || r->positions[r->next] != position) {
        read_ahead_free(r);
        r->positions[r->count++] = position;
        for (uint32_t i = position + 1; i < r->end && r->count < SHARDS_AHEAD; i++)
            if (r->snapshot->shards.at[i].written_here == r->own &&
                !shard_is_retired(&r->snapshot->shards.at[i]))
                r->positions[r->count++] = i;
        TRY(parallel_for(store_concurrency(r->store), r->count, rehearse, r, err));
    }
    *out = r->tapes[r->next];
    return UPW_OK;
}

void read_ahead_free(read_ahead *r) {
    for (uint32_t i = 0; i < r->count; i++) {
        store_unref(r->tapes[i]);
        r->tapes[i] = NULL;
    }
    r->count = r->next = 0;
}

/* The window is as long as the streak, so at most half of the requests are for nothing. */
upw_status read_ahead_in_wal(store *tape, shard_address shard, uint64_t position, uint64_t streak,
                             upw_error *err) {
    size_t count = MIN(MIN(streak, WINDOW_ENTRIES), WINDOW_BYTES / (tape_last_size(tape) + 1));
    if (count < 2 || !tape_is_spent(tape)) return UPW_OK;
    store_path *paths;
    TRY(ALLOC(paths, count, err));
    for (size_t i = 0; i < count; i++) paths[i] = wal_entry_path(shard, position + i);
    upw_status rc = tape_load(tape, paths, count, err);
    mem_free(paths);
    return rc;
}
