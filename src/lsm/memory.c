/* How a table keeps to memory_bytes. base/budget.h shares it out; flush.c holds writers back. */
#include "lsm/state.h"

enum {
    MEMTABLES_PER_SHARD = 2, /* Their bytes, active and frozen, before a writer must wait. */
    MEMTABLES_PER_BUDGET = 4,
    SUMMARIES_PER_BUDGET = 8,
};

upw_status budget_for_table(const store *st, const upw_open_options *o, memory_budget **out,
                            upw_error *err) {
    const char *uri = st->uri;
    budget_options options = {
        .limit_bytes = o->memory_bytes ? o->memory_bytes : DEFAULT_MEMORY_BYTES,
        /* The table's own disk is the likeliest to have room, and not to be memory itself. */
        .directory = uri[0] == '/' && !o->read_only ? uri : NULL,
        /* The files of such a table are themselves allocations. */
        .ignores_work = strncmp(uri, "memory://", strlen("memory://")) == 0,
    };
    return budget_new(options, out, err);
}

upw_status table_divide_memory(table *t, upw_error *err) {
    t->summary.most_bytes = t->options.memory_bytes / SUMMARIES_PER_BUDGET;
    TRY(budget_for_table(t->store, &t->options, &t->budget, err));
    return page_cache_within(t->budget, &t->cache, err);
}

void table_note_memtables(table *t) {
    budget_note(t->budget, BUDGET_MEMTABLES, t->active_bytes + t->frozen_bytes);
}

static uint64_t largest_memtable(const table *t) {
    return MIN(t->options.memory_bytes / MEMTABLES_PER_BUDGET, UINT64_C(1) << 32);
}

uint64_t memtable_limit(const table *t, const catalog *c) {
    uint64_t asked =
        t->options.memtable_bytes ? t->options.memtable_bytes : c->settings.memtable_bytes;
    return MIN(asked, largest_memtable(t));
}

uint64_t memtable_allowance(const table *t, const catalog *c) {
    uint64_t room = budget_room(t->budget, BUDGET_MEMTABLES);
    if (c->settings.unflushed_bytes) return MIN(room, c->settings.unflushed_bytes);
    if (t->options.manual_maintenance) return room;
    return MIN(room, MEMTABLES_PER_SHARD * memtable_limit(t, c) * MAX(t->owned_shards, 1));
}

memory_budget *budget_of_write(const table *t, size_t rows, size_t size) {
    return rows > 1 && size > largest_memtable(t) ? t->budget : NULL;
}

uint64_t table_log_room(const table *t) {
    return largest_memtable(t);
}
