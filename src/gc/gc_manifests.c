/* Pruning a shard's old manifests. Each flush publishes one, and only the latest is read.
 *
 * N1. A version stays for SHARD_MANIFEST_KEPT_NS, whatever the retention, since our readers and
 *     writers learn of a change from finding the version after their own. The last
 *     SHARD_MANIFEST_KEPT_VERSIONS stay at any age. The others go oldest first.
 * N2. A version that LanceDB or release 0.1.0 must collide with stays for good
 *     (shard_manifest_is_permanent). So pruning leaves gaps.
 * N3. Lance 13 counts upwards from the version hint, or from 1 if that is of no use, and stops at
 *     a gap. So the hint is durable and beyond the gap before anything goes, and every pass mends
 *     a hint that has gone wrong.
 * N4. The shard's record of pruning is durable before anything goes, too. It says how far there may
 *     be gaps, and so where the next pass carries on. Its file's time is that of the last listing.
 */
#include <stdlib.h>

#include "base/interrupt.h"
#include "gc/gc_run.h"
#include "lance/publish.h"

/* A pass in the background lists the manifests no more often than this, and only if it might remove
 * MIN_BATCH. It reads at most MAX_READS. */
#define LISTING_INTERVAL_NS (SHARD_MANIFEST_KEPT_NS / 4)
enum { MIN_BATCH = 16, MAX_READS = 1024 };
/* A pass that died may have left some versions before the record. This many are read again. */
enum { LOOK_BACK = 64 };

typedef struct listed_version {
    uint64_t version, size;
    int64_t modified_ns;
    bool goes;
} listed_version;

typedef struct pruning {
    gc_run *run;
    shard_manifest *latest;
    uint64_t pruned;              /* The record as it was, and then as it will be. */
    VEC(listed_version) versions; /* The oldest first, and none of the last few. */
    bool any_goes;
} pruning;

static int compare_versions(const void *left, const void *right) {
    const listed_version *a = left, *b = right;
    return (a->version > b->version) - (a->version < b->version);
}

static upw_status list_versions(pruning *p, upw_error *err) {
    store_listing files;
    TRY(store_list(p->run->store, shard_path(p->latest->shard, "/manifest").text, LIST_DETAILS,
                   &files, err));
    upw_status rc = VEC_RESERVE(p->versions, files.count, err);
    for (size_t i = 0; rc == UPW_OK && i < files.count; i++) {
        listed_version v = {.size = files.at[i].size, .modified_ns = files.at[i].modified_ns};
        if (shard_parse_numbered(files.at[i].name, ".binpb", &v.version) && v.version &&
            v.version <= p->latest->version - SHARD_MANIFEST_KEPT_VERSIONS)
            p->versions.at[p->versions.count++] = v;
    }
    if (p->versions.count)
        qsort(p->versions.at, p->versions.count, sizeof *p->versions.at, compare_versions);
    store_listing_free(&files);
    return rc;
}

/* How many of the versions are old enough. One that a wrong clock has dated in the future is old if
 * a later one is, and so is one that was copied or put back before the record. */
static size_t count_old(const pruning *p) {
    size_t old = 0;
    for (size_t i = 0; i < p->versions.count; i++) {
        const listed_version *v = &p->versions.at[i];
        if (v->modified_ns <= p->run->now_ns - SHARD_MANIFEST_KEPT_NS)
            old = i + 1;
        else if (v->version > p->pruned && !time_is_ahead(v->modified_ns, p->run->now_ns))
            break;
    }
    return old;
}

/* One that cannot be read may be permanent. */
static upw_status read_version(const pruning *p, listed_version *v, upw_error *err) {
    TRY(interrupt_check(err));
    shard_manifest m;
    upw_status rc = shard_manifest_load(p->run->store, p->latest->shard, v->version, &m, err);
    v->goes = rc == UPW_OK && !shard_manifest_is_permanent(&m);
    shard_manifest_free(&m);
    return rc == UPW_NOT_FOUND || rc == UPW_CORRUPT || rc == UPW_UNSUPPORTED ? UPW_OK : rc;
}

/* The versions of the latest epoch need not be read. */
static upw_status choose_versions(pruning *p, upw_error *err) {
    const shard_sharing *sharing = &p->latest->sharing;
    bool thorough = p->run->params->thorough;
    size_t old = count_old(p), judged = 0, reads = 0;
    while (judged < old && p->versions.at[judged].version <= p->pruned) judged++;
    for (size_t i = 0; i < old && (thorough || reads < MAX_READS); i++) {
        listed_version *v = &p->versions.at[i];
        if (sharing->epoch && v->version >= sharing->first_version) {
            v->goes = v->version > sharing->first_version;
        } else if (i + LOOK_BACK >= judged) {
            TRY(read_version(p, v, err));
            reads++;
        }
        p->any_goes |= v->goes;
        p->pruned = MAX(p->pruned, v->version);
    }
    return UPW_OK;
}

/* A full disk takes no hint, and that must not keep the pass from the other shards' files. */
static upw_status unless_disk_is_full(upw_status rc) {
    return rc == UPW_IO ? UPW_OK : rc;
}

/* N3 and N4. */
static upw_status prepare_gaps(const pruning *p, upw_error *err) {
    store *st = p->run->store;
    if (p->any_goes) TRY(shard_manifest_secure_hint(st, p->latest, err));
    return hint_put(st, shard_pruned_path(p->latest->shard).text, p->pruned, PUT_SYNC, err);
}

static upw_status prune(pruning *p, upw_error *err) {
    gc_run *g = p->run;
    uint64_t recorded = p->pruned;
    TRY(list_versions(p, err));
    TRY(choose_versions(p, err));
    if (g->params->thorough && !p->any_goes && p->pruned == recorded) return UPW_OK;
    upw_status rc = g->params->dry_run ? UPW_OK : prepare_gaps(p, err);
    if (rc != UPW_OK) return unless_disk_is_full(rc);
    for (size_t i = 0; i < p->versions.count; i++) {
        const listed_version *v = &p->versions.at[i];
        if (v->goes)
            TRY(gc_remove_file(g, shard_manifest_path(p->latest->shard, v->version).text, v->size,
                               "shard_manifest", err));
    }
    return UPW_OK;
}

static bool was_listed_lately(const gc_run *g, const store_listing *entries) {
    for (size_t i = 0; i < entries->count; i++)
        if (strcmp(entries->at[i].name, SHARD_PRUNED_NAME) == 0)
            return entries->at[i].modified_ns > g->now_ns - LISTING_INTERVAL_NS &&
                   !time_is_ahead(entries->at[i].modified_ns, g->now_ns);
    return false;
}

upw_status gc_shard_manifests(gc_run *g, shard_manifest *latest, const store_listing *entries,
                              upw_error *err) {
    if (latest->unhinted && !g->params->dry_run)
        TRY(unless_disk_is_full(shard_manifest_secure_hint(g->store, latest, err)));
    bool thorough = g->params->thorough;
    uint64_t needed = SHARD_MANIFEST_KEPT_VERSIONS + (thorough ? 1 : MIN_BATCH);
    if (latest->version < needed || (!thorough && was_listed_lately(g, entries))) return UPW_OK;
    pruning p = {g, latest};
    TRY(hint_read(g->store, shard_pruned_path(latest->shard).text, &p.pruned, err));
    /* A repair has begun the versions again, or the record is damaged. */
    if (p.pruned >= latest->version) p.pruned = 0;
    if (!thorough && latest->version - p.pruned < needed) return UPW_OK;
    upw_status rc = prune(&p, err);
    mem_free(p.versions.at);
    return rc;
}
