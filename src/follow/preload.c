#include "follow/preload.h"

#include "base/parallel.h"
#include "lance/publish.h"
#include "store/prefetcher.h"
#include "wal/receipt.h"

/* What the shards that are preloaded at once share. Each request takes a thread and a socket. */
enum { LOG_BYTES = 32 << 20, LOG_ENTRIES = 4096, LOG_REQUESTS = 64, SSTABLES_AT_ONCE = 16 };
enum { LEAST_LOG_REQUESTS = 4 };
/* A log is fetched before its manifest only if that may save a round trip, and can waste little. */
enum { LEAST_EARLY_ENTRIES = 32, MOST_EARLY_ENTRIES = 256, MOST_EARLY_BYTES = 8 << 20 };
enum {
    LARGEST_EARLY_ENTRY = 256 << 10
}; /* It may have been flushed, and be fetched for nothing. */

typedef struct preloading {
    store *store;
    shard_preload *shard;
    bool has_successor;
    uint64_t pruned_through;
    size_t first_entry; /* Within the listing. */
} preloading;

/* ---- Names ---- */

enum { READ_HINT, LIST_LOG, NAME_REQUESTS };

static upw_status ask_for_names(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const preloading *job = context;
    shard_preload *p = job->shard;
    return index == READ_HINT
               ? hint_read(job->store, shard_hint_path(p->address).text, &p->hint, err)
               : wal_list(job->store, p->address, &p->log, err);
}

upw_status preload_names(const resources *res, shard_preload *p, upw_error *err) {
    if (p->progress != PRELOADED_NOTHING) return UPW_OK;
    TRY(parallel_for(NAME_REQUESTS, NAME_REQUESTS, ask_for_names, &(preloading){res->store, p},
                     err));
    p->progress = PRELOADED_NAMES;
    return UPW_OK;
}

/* ---- The manifest ---- */

enum { READ_MANIFEST, PROBE_SUCCESSOR, READ_PRUNED, MANIFEST_REQUESTS };

static upw_status ask_for_manifest(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    preloading *job = context;
    shard_preload *p = job->shard;
    if (index == READ_MANIFEST)
        return unless_files_fault(
            shard_manifest_load(job->store, p->address, p->hint, &p->manifest, err));
    if (index == PROBE_SUCCESSOR)
        return shard_manifest_probe(job->store, p->address, p->hint, &job->has_successor, err);
    return hint_read(job->store, shard_pruned_path(p->address).text, &job->pruned_through, err);
}

static upw_status load_manifest(store *st, shard_preload *p, upw_error *err) {
    if (p->has_no_directory && !p->hint && !p->log.count) {
        p->manifest = shard_manifest_before_first(p->address);
        return UPW_OK;
    }
    preloading job = {st, p};
    if (p->hint)
        TRY(parallel_for(MANIFEST_REQUESTS, MANIFEST_REQUESTS, ask_for_manifest, &job, err));
    if (p->manifest.stored && !job.has_successor && p->hint > job.pruned_through) return UPW_OK;
    shard_manifest_free(&p->manifest);
    return shard_manifest_load_latest(st, p->address, &p->manifest, err);
}

upw_status preload_manifest(const resources *res, shard_preload *p, upw_error *err) {
    TRY(preload_names(res, p, err));
    if (p->progress != PRELOADED_NAMES) return UPW_OK;
    p->manifest_read = clock_pair_now(res->env);
    upw_status rc = load_manifest(res->store, p, err);
    p->progress = rc == UPW_OK ? PRELOADED_MANIFEST : PRELOAD_FAILED;
    return unless_files_fault(rc);
}

/* ---- The log ---- */

static upw_status fetch_early_entry(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const preloading *job = context;
    shard_preload *p = job->shard;
    size_t at = job->first_entry + index;
    return unless_files_fault(store_get(job->store,
                                        wal_entry_path(p->address, p->log.at[at].position).text,
                                        &p->early_entries[at], err));
}

/* How many of the last entries to fetch early. */
static size_t count_early_entries(const shard_preload *p) {
    const wal_file *files = p->log.at;
    size_t count = 0;
    uint64_t size = 0;
    for (size_t at = p->log.count; at-- > 0 && count <= MOST_EARLY_ENTRIES; count++) {
        if (count && files[at].position + 1 != files[at + 1].position) break;
        if (files[at].size > LARGEST_EARLY_ENTRY) break;
        if ((size += files[at].size) > MOST_EARLY_BYTES) break;
    }
    return count >= LEAST_EARLY_ENTRIES && count <= MOST_EARLY_ENTRIES ? count : 0;
}

bool preload_has_long_log(const shard_preload *p) {
    return count_early_entries(p) > 0;
}

upw_status preload_long_log(const resources *res, shard_preload *p, upw_error *err) {
    size_t count = count_early_entries(p);
    if (!count) return UPW_OK;
    TRY(NEW(p->early_entries, p->log.count, err));
    size_t rounds = (count + LOG_REQUESTS - 1) / LOG_REQUESTS;
    return parallel_for((unsigned)((count + rounds - 1) / rounds), count, fetch_early_entry,
                        &(preloading){res->store, p, .first_entry = p->log.count - count}, err);
}

/* NULL unless preload_long_log has fetched it. */
static buffer *early_entry(const shard_preload *p, uint64_t position) {
    const wal_file *listed = p->early_entries ? wal_files_find(&p->log, position) : NULL;
    return listed ? p->early_entries[listed - p->log.at] : NULL;
}

static upw_status fetch_log(const resources *res, shard_preload *p, store *prefetcher,
                            size_t shards, upw_error *err) {
    uint64_t first = p->manifest.replay_after + 1, size = 0;
    for (buffer *early; (early = early_entry(p, first)); first++)
        TRY(prefetcher_record(prefetcher, wal_entry_path(p->address, first).text, early, err));
    size_t count = 0;
    for (; count < LOG_ENTRIES / shards; count++) {
        const wal_file *listed = wal_files_find(&p->log, first + count);
        if (!listed || (size += listed->size) > LOG_BYTES / shards) break;
    }
    bool lacks_one;
    unsigned threads = (unsigned)MAX(LOG_REQUESTS / shards, LEAST_LOG_REQUESTS);
    TRY(wal_prefetch_run(prefetcher, p->address, first, count, threads, &lacks_one, err));
    p->has_tail =
        !lacks_one && (!p->log.count || p->log.at[p->log.count - 1].position < first + count) &&
        clock_pair_is_within(p->manifest_read, clock_pair_now(res->env), WAL_GRACE_NS / 2);
    return UPW_OK;
}

/* ---- SSTables ---- */

typedef struct row_loading {
    resources *res;
    const catalog *catalog;
    shard_preload *shard;
    size_t shards;
    store *prefetcher;
    size_t first_sstable; /* The earlier ones are compacted. */
} row_loading;

static upw_status open_sstable(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const row_loading *job = context;
    shard_preload *p = job->shard;
    size_t at = job->first_sstable + index;
    return unless_files_fault(sstable_open_for_reading(
        job->res, job->catalog, p->address, &p->manifest.sstables.at[at], &p->sstables[at], err));
}

upw_status preload_sstables(resources *res, const catalog *c, shard_preload *p, size_t shards,
                            upw_error *err) {
    if (p->progress != PRELOADED_MANIFEST || p->sstables) return UPW_OK;
    const shard_manifest *m = &p->manifest;
    TRY(NEW(p->sstables, m->sstables.count, err));
    row_loading job = {res, c, p};
    uint64_t compacted = shard_compacted_generation(c->manifest, m);
    while (job.first_sstable < m->sstables.count &&
           m->sstables.at[job.first_sstable].generation <= compacted)
        job.first_sstable++;
    return parallel_for((unsigned)MAX(SSTABLES_AT_ONCE / shards, 1),
                        m->sstables.count - job.first_sstable, open_sstable, &job, err);
}

/* ---- Both ---- */

static upw_status fetch_rows(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const row_loading *job = context;
    return index ? preload_sstables(job->res, job->catalog, job->shard, job->shards, err)
                 : fetch_log(job->res, job->shard, job->prefetcher, job->shards, err);
}

upw_status preload_rows(resources *res, const catalog *c, shard_preload *p, store *prefetcher,
                        size_t shards, upw_error *err) {
    TRY(preload_manifest(res, p, err));
    if (p->progress != PRELOADED_MANIFEST) return UPW_OK;
    return parallel_for(p->manifest.sstables.count && !p->sstables ? 2 : 1, 2, fetch_rows,
                        &(row_loading){res, c, p, shards, prefetcher}, err);
}

void preload_free(shard_preload *p) {
    for (size_t i = 0; p->sstables && i < p->manifest.sstables.count; i++)
        view_free(&p->sstables[i]);
    for (size_t i = 0; p->early_entries && i < p->log.count; i++) buffer_unref(p->early_entries[i]);
    mem_free(p->early_entries);
    mem_free(p->sstables);
    shard_manifest_free(&p->manifest);
    mem_free(p->log.at);
    *p = (shard_preload){0};
}
