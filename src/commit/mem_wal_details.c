
#include "commit/mem_wal_details.h"

#include <inttypes.h>
#include <stdio.h>

#include "commit/transaction.h"
#include "segment/sstable.h"
#include "segment/sstable_lance.h"

typedef struct details_work {

    VEC(shard_generation) removed;
    mem_wal_update plan;
} details_work;

static upw_status plan_details(details_work *u, const snapshot *s, upw_error *err) {
    u->removed.count = 0;
    for (size_t i = 0; i < s->shards.count; i++) {
        const shard_view *sv = &s->shards.at[i];
        /* A restore takes the progress back, and LanceDB would then read the undone rows again. */
        bool restored =
            manifest_compacted_generation(s->catalog->manifest, sv->id) < sv->dropped_through;
        uint64_t gone = MAX(sv->removed_through, restored ? sv->dropped_through : 0);
        if (gone) TRY(VEC_PUSH(u->removed, ((shard_generation){sv->id, gone}), err));
    }
    u->plan.removed = u->removed.at;
    u->plan.removed_count = u->removed.count;
    return mem_wal_plan_update(s->catalog->manifest, &u->plan, err);
}

/* An SSTable that was flushed before the index existed gets its flat index now, as a second
 * version. Another tool's SSTable is left as it is. */
static upw_status complete_sstable(resources *res, const catalog *c, shard_address where,
                                   const sstable_info *info, const char *name, bool *complete,
                                   upw_error *err) {
    view v = {0};
    change add = {CHANGE_ADD_INDEXES};
    new_index *indexes = NULL;
    upw_status rc;
    CHECK(sstable_open(res, c, where, info, NULL, &v, err));
    if (!v.segment) CHECK(FAIL(err, UPW_CONFLICT, "an SSTable is of a later version"));
    const manifest *dataset = v.segment->dataset;
    if (manifest_index(dataset, name) || !(*complete = dataset->ours)) goto done;
    CHECK(sstable_write_vector_indexes(res->store, res->env, dataset->root, c, &v, &indexes,
                                       &add.index_count, err));
    add.indexes = indexes;
    if (add.index_count)
        rc = commit_change(res->store, res->env, dataset->root, dataset, &add, true, NULL, err);
done:
    mem_free(indexes);
    view_free(&v);
    return error_as_not_done(rc, err);
}

/* Says whether every SSTable that a search through the index would read has a flat index now. */
static upw_status complete_sstables(transaction *tx, const snapshot *s, const char *name,
                                    bool *complete, upw_error *err) {
    resources *res = tx->committer->res;
    transaction_unlock(tx);
    /* A flush that is under way may not know of the index. */
    checked_lock(&tx->committer->shards->flush_lock);
    checked_unlock(&tx->committer->shards->flush_lock);
    upw_status rc = UPW_OK;
    *complete = true;
    for (size_t i = 0; rc == UPW_OK && *complete && i < s->shards.count; i++) {
        shard_manifest m;
        TRY(shard_manifest_load_latest(res->store, snapshot_address(s, &s->shards.at[i]), &m, err));
        uint64_t caught_up = index_caught_up_generation(s->catalog->manifest, name, m.shard.id);
        for (size_t j = 0; rc == UPW_OK && *complete && j < m.sstables.count; j++)
            if (m.sstables.at[j].generation > caught_up)
                rc = complete_sstable(res, s->catalog, m.shard, &m.sstables.at[j], name, complete,
                                      err);
        shard_manifest_free(&m);
    }
    return rc;
}

static upw_status plan_commit(details_work *u, transaction *tx, upw_error *err) {
    const snapshot *s = tx->snapshot;
    const manifest *m = s->catalog->manifest;
    if ((tx->skip = !m->mem_wal)) return UPW_OK;
    TRY(plan_details(u, s, err));
    for (size_t i = u->plan.listed.count; i-- > u->plan.listed.count - u->plan.joining;) {
        const char **name = &u->plan.listed.at[i];
        bool complete = true;
        if (manifest_index(m, *name)->is_vector)
            TRY(complete_sstables(tx, s, *name, &complete, err));
        if (complete) continue;
        *name = u->plan.listed.at[--u->plan.listed.count];
        u->plan.joining--;
    }
    tx->skip = !u->plan.needed && !u->plan.joining;
    tx->change = (change){CHANGE_UPDATE, .details_update = &u->plan};
    return UPW_OK;
}

upw_status mem_wal_details_update(committer *cm, upw_error *err) {
    if (is_scoped(cm->res)) return UPW_OK;
    snapshot *s = current_get(cm->current);
    uint64_t version = s->catalog->version;
    details_work u = {0};
    upw_status rc =
        s->catalog->has_spec && version != cm->upkept_version ? plan_details(&u, s, err) : UPW_OK;
    bool fully_loaded = s->fully_loaded;
    snapshot_unref(s);
    if (rc == UPW_OK && (u.plan.needed || u.plan.joining)) {
        transaction tx = {cm, COMMIT_WITHOUT_MEMTABLES | COMMIT_UPKEEP};
        while (transaction_next(&tx, &rc, err)) rc = plan_commit(&u, &tx, err);
    }
    if (rc == UPW_OK && fully_loaded) cm->upkept_version = version;
    mem_free(u.removed.at);
    mem_free(u.plan.listed.at);
    return error_as_not_done(rc, err);
}

upw_status release_strict_indexes(committer *cm, upw_error *err) {
    char version[24];
    const setting config = {RELEASED_KEY, version};
    transaction tx = {cm, COMMIT_WITHOUT_MEMTABLES | COMMIT_UPKEEP};
    upw_status rc = UPW_OK;
    while (transaction_next(&tx, &rc, err)) {
        snprintf(version, sizeof version, "%" PRIu64, tx.snapshot->catalog->version + 1);
        tx.change = (change){CHANGE_CONFIG, .config = &config, .config_count = 1};
    }
    return rc == UPW_OK ? mem_wal_details_update(cm, err) : rc;
}
