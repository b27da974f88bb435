/* Keeping the MemWAL's details in step with the indexes that LanceDB builds, replaces and drops.
 * lance/maintained.h has the rules. */
#include <inttypes.h>
#include <stdio.h>

#include "lsm/base_edit.h"
#include "lsm/sstable_lance.h"
#include "lsm/state.h"

typedef struct upkeep {
    table *table;
    VEC(shard_generation) removed;
    mem_wal_upkeep plan;
} upkeep;

static upw_status plan_details(upkeep *u, const snapshot *s, upw_error *err) {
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
    return mem_wal_plan_upkeep(s->catalog->manifest, &u->plan, err);
}

/* An SSTable that was flushed before the index existed gets its flat index now, as a second
 * version. Another tool's SSTable is left as it is. */
static upw_status complete_sstable(table *t, const catalog *c, shard_address where,
                                   const sstable_info *info, const char *name, bool *complete,
                                   upw_error *err) {
    view v = {0};
    change add = {CHANGE_ADD_INDEXES};
    new_index *indexes = NULL;
    upw_status rc;
    CHECK(sstable_open(t, c, where, info, NULL, &v, err));
    if (!v.segment) CHECK(FAIL(err, UPW_CONFLICT, "an SSTable is of a later version"));
    const manifest *dataset = v.segment->dataset;
    if (manifest_index(dataset, name) || !(*complete = dataset->ours)) goto done;
    CHECK(sstable_write_vector_indexes(t->store, t->env, dataset->root, c, &v, &indexes,
                                       &add.index_count, err));
    add.indexes = indexes;
    if (add.index_count)
        rc = commit_change(t->store, t->env, dataset->root, dataset, &add, true, NULL, err);
done:
    mem_free(indexes);
    view_free(&v);
    return error_as_not_done(rc, err);
}

/* Says whether every SSTable that a search through the index would read has a flat index now. */
static upw_status complete_sstables(table *t, const snapshot *s, const char *name, bool *complete,
                                    upw_error *err) {
    /* A flush that is under way may not know of the index. */
    mutex_lock(&t->flush_lock);
    mutex_unlock(&t->flush_lock);
    upw_status rc = UPW_OK;
    *complete = true;
    for (size_t i = 0; rc == UPW_OK && *complete && i < s->shards.count; i++) {
        shard_manifest m;
        TRY(shard_manifest_load_latest(t->store, snapshot_address(s, &s->shards.at[i]), &m, err));
        uint64_t caught_up = index_caught_up_generation(s->catalog->manifest, name, m.shard.id);
        for (size_t j = 0; rc == UPW_OK && *complete && j < m.sstables.count; j++)
            if (m.sstables.at[j].generation > caught_up)
                rc = complete_sstable(t, s->catalog, m.shard, &m.sstables.at[j], name, complete,
                                      err);
        shard_manifest_free(&m);
    }
    return rc;
}

static upw_status plan_commit(void *context, const snapshot *s, base_edit *edit, change *c,
                              bool *skip, upw_error *err) {
    (void)edit;
    upkeep *u = context;
    const manifest *m = s->catalog->manifest;
    if ((*skip = !m->mem_wal)) return UPW_OK;
    TRY(plan_details(u, s, err));
    for (size_t i = u->plan.listed.count; i-- > u->plan.listed.count - u->plan.joining;) {
        const char **name = &u->plan.listed.at[i];
        bool complete = true;
        if (manifest_index(m, *name)->is_vector)
            TRY(complete_sstables(u->table, s, *name, &complete, err));
        if (complete) continue;
        *name = u->plan.listed.at[--u->plan.listed.count];
        u->plan.joining--;
    }
    *skip = !u->plan.needed && !u->plan.joining;
    *c = (change){CHANGE_UPDATE, .upkeep = &u->plan};
    return UPW_OK;
}

upw_status table_tend_mem_wal(table *t, upw_error *err) {
    if (table_is_scoped(t)) return UPW_OK;
    snapshot *s = table_current(t);
    uint64_t version = s->catalog->version;
    upkeep u = {t};
    upw_status rc =
        s->catalog->has_spec && version != t->upkept_version ? plan_details(&u, s, err) : UPW_OK;
    bool whole = s->whole;
    snapshot_unref(s);
    if (rc == UPW_OK && (u.plan.needed || u.plan.joining))
        rc = table_commit(t, COMMIT_WITHOUT_MEMTABLES | COMMIT_UPKEEP, plan_commit, &u, NULL, err);
    if (rc == UPW_OK && whole) t->upkept_version = version;
    mem_free(u.removed.at);
    mem_free(u.plan.listed.at);
    return error_as_not_done(rc, err);
}

typedef struct release {
    char version[24];
    setting config;
} release;

static upw_status plan_release(void *context, const snapshot *s, base_edit *edit, change *c,
                               bool *skip, upw_error *err) {
    (void)edit, (void)err;
    release *r = context;
    snprintf(r->version, sizeof r->version, "%" PRIu64, s->catalog->version + 1);
    r->config = (setting){RELEASED_KEY, r->version};
    *skip = false;
    *c = (change){CHANGE_CONFIG, .config = &r->config, .config_count = 1};
    return UPW_OK;
}

upw_status table_release_strict_indexes(table *t, upw_error *err) {
    TRY(table_commit(t, COMMIT_WITHOUT_MEMTABLES | COMMIT_UPKEEP, plan_release, &(release){0}, NULL,
                     err));
    return table_tend_mem_wal(t, err);
}
