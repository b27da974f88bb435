#include "lance/commit_effect.h"

#include "lance/manifest_file.h"
#include "lance/shard_manifest.h"

static commit_effect effect_of(const Pb__Transaction *t) {
    commit_effect e = {EFFECT_UNKNOWN};
    if (t->overwrite || t->restore)
        e.kind = EFFECT_REPLACES_ALL;
    else if (t->update && t->update->n_compacted &&
             mem_wal_directory_of_id(t->update->placed_case ? t->update->mem_wal_dir_id : "",
                                     &e.compacted))
        e.kind = EFFECT_COMPACTS;
    else if (t->append || t->deletion || t->update)
        e.kind = EFFECT_WRITES;
    else if (t->rewrite || t->reserve_fragments || t->create_index || t->merge || t->project ||
             t->update_config || t->update_mem_wal_state)
        e.kind = EFFECT_NONE;
    return e;
}

upw_status manifest_read_transaction(store *st, const manifest *m, pb_pool *pool,
                                     Pb__Transaction **out, upw_error *err) {
    const char *name = loaded(m)->messages.manifest->transaction_file;
    buffer *file = NULL;
    slice record;
    upw_status rc = UPW_OK;
    *out = NULL;
    if (!manifest_inline_transaction(m, &record)) {
        if (!*name) return UPW_OK;
        CHECK(store_get(st, store_join(m->root, "_transactions/%s", name).text, &file, err));
        record = buffer_slice(file);
    }
    rc = pb_unpack(pool, &pb__transaction__descriptor, record, out, err);
done:
    buffer_unref(file);
    if (rc != UPW_OK) *out = NULL;
    return rc == UPW_NOT_FOUND || rc == UPW_CORRUPT || rc == UPW_INVALID ? UPW_OK : rc;
}

upw_status commit_effect_of(store *st, const manifest *m, commit_effect *out, upw_error *err) {
    pb_pool pool = {0};
    Pb__Transaction *t;
    upw_status rc = manifest_read_transaction(st, m, &pool, &t, err);
    *out = t ? effect_of(t) : (commit_effect){EFFECT_UNKNOWN};
    pb_pool_free(&pool);
    return rc;
}
