#include "shard/memtable_limits.h"

#include "snapshot/draft.h"

enum {
    MEMTABLES_PER_SHARD = 2, /* Their bytes, active and frozen, before a writer must wait. */
    MEMTABLES_PER_BUDGET = 4,
    /* Each entry repeats its schema, so a log may be far larger than its rows. */
    LOG_BYTES_PER_MEMTABLE_BYTE = 2,
    MIN_LOG_LIMIT = 1 << 20,
};

uint64_t largest_memtable(const resources *res) {
    return MIN(res->options.memory_bytes / MEMTABLES_PER_BUDGET, UINT64_C(1) << 32);
}

static uint64_t memtable_limit(const resources *res, const catalog *c) {
    uint64_t asked =
        res->options.memtable_bytes ? res->options.memtable_bytes : c->settings.memtable_bytes;
    return MIN(asked, largest_memtable(res));
}

bool memtable_is_full(const resources *res, const catalog *c, const view *v) {
    uint64_t limit = memtable_limit(res, c);
    return view_bytes(v) >= limit || v->rows >= c->settings.memtable_rows ||
           v->batches >= c->settings.memtable_batches ||
           v->segment->log_bytes >= MAX(limit * LOG_BYTES_PER_MEMTABLE_BYTE, MIN_LOG_LIMIT);
}

/* WAL entries have no time, but they are unlikely to be older than the last flush or base commit.
 */
void draft_backdate_memtable(const resources *res, snapshot *d, uint32_t shard_index) {
    view_range r = d->shards.at[shard_index].views;
    int64_t since_ns = d->catalog->manifest->timestamp_ns, now_ns = wall_now(res);
    for (const view *v = d->views.at + r.first; v < d->views.at + r.end; v++)
        if (v->segment->dataset) since_ns = MAX(since_ns, v->segment->dataset->timestamp_ns);
    if (time_is_ahead(since_ns, now_ns)) since_ns = 0;
    int64_t started_ns = steady_now(res) - (now_ns - MIN(MAX(since_ns, 0), now_ns));
    view *active = snapshot_active_memtable(d, shard_index);
    active->started_ns = MIN(active->started_ns, started_ns);
}

uint64_t memtable_allowance(const current_snapshot *cur, const catalog *c) {
    const resources *res = cur->res;
    uint64_t room = budget_memtable_room(res->memory.budget);
    if (c->settings.unflushed_bytes) return MIN(room, c->settings.unflushed_bytes);
    if (res->options.manual_maintenance) return room;
    return MIN(room, MEMTABLES_PER_SHARD * memtable_limit(res, c) * MAX(cur->claimed_shards, 1));
}
