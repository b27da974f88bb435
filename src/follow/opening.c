#include "follow/opening.h"

#include "base/parallel.h"
#include "follow/read_ahead.h"
#include "lance/restore.h"

bool opening_is_useful(const resources *res) {
    return store_is_remote(res->store) && !res->options.schema && !res->options.version;
}

/* ---- The first round ---- */

enum { LIST_VERSIONS, READ_SPARE, LIST_SHARDS, NAME_ONLY_SHARD, FIRST_TASKS };

static upw_status ask_for_names(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    first_reads *o = context;
    store *st = o->res->store;
    switch (index) {
    case LIST_VERSIONS: return manifest_latest_version(st, "", &o->latest_version, err);
    case READ_SPARE:
        if (!o->res->options.fresh_only) (void)!manifest_load_spare(st, &o->spare, NULL);
        return UPW_OK;
    case LIST_SHARDS:
        return is_scoped(o->res) ? UPW_OK : list_shards(st, MEM_WAL_DIRECTORY, &o->shards, err);
    default: return o->preload_count ? preload_names(o->res, o->preloads, err) : UPW_OK;
    }
}

/* The first preload is the unsharded table's. The next are for the first shards that were listed.
 */
static void choose_shards(first_reads *o) {
    shard_preload *only = o->preloads;
    only->has_no_directory = true;
    for (size_t i = 0; i < o->shards.count; i++) {
        if (lance_uuid_equal(o->shards.at[i].id, only->address.id))
            only->has_no_directory = false;
        else if (o->preload_count <= SHARDS_AHEAD)
            o->preloads[o->preload_count++].address = o->shards.at[i];
    }
}

/* ---- The second round ---- */

static upw_status load_latest(first_reads *o, upw_error *err) {
    store *st = o->res->store;
    manifest *latest;
    upw_status rc =
        o->latest_version ? manifest_load(st, "", o->latest_version, &latest, err) : UPW_NOT_FOUND;
    TRY(rc == UPW_NOT_FOUND ? manifest_load_latest(st, "", &latest, err) : rc);
    rc = catalog_new(st, latest, &o->catalog, err);
    manifest_unref(latest);
    return rc;
}

static upw_status open_fragment(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const first_reads *o = context;
    return unless_files_fault(view_open_files(o->res, SEGMENT_BASE, o->spare->fragments[index].id,
                                              "", &o->spare->fragments[index], NULL,
                                              &o->fragments[index], err));
}

static upw_status open_fragments(first_reads *o, upw_error *err) {
    if (!o->spare || o->spare->version != o->latest_version) return UPW_OK;
    TRY(NEW(o->fragments, o->spare->fragment_count, err));
    o->fragment_count = o->spare->fragment_count;
    return parallel_for(store_concurrency(o->res->store), o->fragment_count, open_fragment, o, err);
}

enum { LOAD_LATEST, OPEN_FRAGMENTS, FIRST_SHARD };

static upw_status ask_for_contents(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    first_reads *o = context;
    switch (index) {
    case LOAD_LATEST: return load_latest(o, err);
    case OPEN_FRAGMENTS: return open_fragments(o, err);
    default: return preload_manifest(o->res, &o->preloads[index - FIRST_SHARD], err);
    }
}

static upw_status read_second_round(first_reads *o, upw_error *err) {
    size_t tasks = FIRST_SHARD + o->preload_count;
    return parallel_for((unsigned)tasks, tasks, ask_for_contents, o, err);
}

static upw_status read_on_beside_log(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    first_reads *o = context;
    if (index) return preload_long_log(o->res, o->preloads, err);
    TRY(read_second_round(o, err));
    mem_wal_directory in_use = manifest_mem_wal_directory(o->catalog->manifest);
    if (!o->catalog->has_spec || !mem_wal_directory_equal(&in_use, &MEM_WAL_DIRECTORY))
        return UPW_OK;
    return preload_sstables(o->res, o->catalog, o->preloads, 1, err);
}

static upw_status read_both_rounds(first_reads *o, upw_error *err) {
    if (!is_scoped(o->res)) {
        TRY(NEW(o->preloads, SHARDS_AHEAD + 1, err));
        o->preloads[o->preload_count++].address =
            (shard_address){MEM_WAL_DIRECTORY, shard_id_unsharded()};
    }
    TRY(store_confirm_beside(o->res->store, FIRST_TASKS, ask_for_names, o, err));
    if (o->preload_count) choose_shards(o);
    TRY(o->preload_count && preload_has_long_log(o->preloads)
            ? parallel_for(2, 2, read_on_beside_log, o, err)
            : read_second_round(o, err));
    /* The listed version was cleaned up, and a later one was loaded after the shards' manifests. It
     * may hold rows that those still leave to the log (R1). */
    if (o->catalog->manifest->version != o->latest_version)
        while (o->preload_count) preload_free(&o->preloads[--o->preload_count]);
    return UPW_OK;
}

upw_status opening_read(resources *res, first_reads *out, upw_error *err) {
    *out = (first_reads){res, steady_now(res)};
    memory_budget *outer = budget_enter(res->memory.budget);
    return budget_leave(outer, read_both_rounds(out, err), err);
}

/* ---- Using what it found ---- */

void opening_gather_fragments(first_reads *o) {
    size_t kept = 0;
    for (size_t i = 0; i < o->fragment_count; i++)
        if (o->fragments[i].segment) o->fragments[kept++] = o->fragments[i];
    o->fragment_count = kept;
}

void opening_take_preload(first_reads *o, shard_preload *p) {
    for (shard_preload *own = o->preloads; own < END_OF(o->preloads, o->preload_count); own++) {
        if (!lance_uuid_equal(own->address.id, p->address.id) ||
            !mem_wal_directory_equal(&own->address.directory, &p->address.directory))
            continue;
        *p = *own;
        *own = (shard_preload){0};
        return;
    }
}

void opening_free(first_reads *o) {
    for (size_t i = 0; i < o->fragment_count; i++) view_free(&o->fragments[i]);
    for (size_t i = 0; i < o->preload_count; i++) preload_free(&o->preloads[i]);
    mem_free(o->fragments);
    mem_free(o->preloads);
    mem_free(o->shards.at);
    catalog_unref(o->catalog);
    manifest_unref(o->spare);
    *o = (first_reads){0};
}
