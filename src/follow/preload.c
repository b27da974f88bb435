#include "follow/preload.h"

#include "base/parallel.h"
#include "lance/publish.h"
#include "store/prefetcher.h"
#include "wal/receipt.h"

/* What the shards that are preloaded at once share. Each request takes a thread and a socket. */
enum { LOG_BYTES = 32 << 20, LOG_ENTRIES = 4096, LOG_REQUESTS = 64, SSTABLES_AT_ONCE = 16 };
enum { LEAST_LOG_REQUESTS = 4 };

typedef struct preloading {
    store *store;
    shard_preload *shard;
    bool has_successor;
    uint64_t pruned_through;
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

/* ---- Rows ---- */

typedef struct row_loading {
    resources *res;
    const catalog *catalog;
    shard_preload *shard;
    store *prefetcher;
    size_t shards;
    size_t first_sstable; /* The earlier ones are compacted. */
} row_loading;

static upw_status fetch_log(const row_loading *job, upw_error *err) {
    shard_preload *p = job->shard;
    uint64_t first = p->manifest.replay_after + 1, size = 0;
    size_t count = 0;
    for (const wal_file *f; count < LOG_ENTRIES / job->shards &&
                            (f = wal_files_find(&p->log, first + count)) &&
                            (size += f->size) <= LOG_BYTES / job->shards;)
        count++;
    bool lacks_one;
    unsigned threads = (unsigned)MAX(LOG_REQUESTS / job->shards, LEAST_LOG_REQUESTS);
    TRY(wal_prefetch_run(job->prefetcher, p->address, first, count, threads, &lacks_one, err));
    p->has_tail =
        !lacks_one && (!p->log.count || p->log.at[p->log.count - 1].position < first + count) &&
        clock_pair_is_within(p->manifest_read, clock_pair_now(job->res->env), WAL_GRACE_NS / 2);
    return UPW_OK;
}

/* The log is the first task. */
static upw_status fetch_rows(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const row_loading *job = context;
    shard_preload *p = job->shard;
    if (!index) return fetch_log(job, err);
    size_t at = job->first_sstable + index - 1;
    return unless_files_fault(sstable_open_for_reading(
        job->res, job->catalog, p->address, &p->manifest.sstables.at[at], &p->sstables[at], err));
}

upw_status preload_rows(resources *res, const catalog *c, shard_preload *p, store *prefetcher,
                        size_t shards, upw_error *err) {
    TRY(preload_manifest(res, p, err));
    if (p->progress != PRELOADED_MANIFEST) return UPW_OK;
    const shard_manifest *m = &p->manifest;
    TRY(NEW(p->sstables, m->sstables.count, err));
    row_loading job = {res, c, p, prefetcher, shards};
    uint64_t compacted = shard_compacted_generation(c->manifest, m);
    while (job.first_sstable < m->sstables.count &&
           m->sstables.at[job.first_sstable].generation <= compacted)
        job.first_sstable++;
    return parallel_for(1 + (unsigned)MAX(SSTABLES_AT_ONCE / shards, 1),
                        1 + m->sstables.count - job.first_sstable, fetch_rows, &job, err);
}

void preload_free(shard_preload *p) {
    for (size_t i = 0; p->sstables && i < p->manifest.sstables.count; i++)
        view_free(&p->sstables[i]);
    mem_free(p->sstables);
    shard_manifest_free(&p->manifest);
    mem_free(p->log.at);
    *p = (shard_preload){0};
}
