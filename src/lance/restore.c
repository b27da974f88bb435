#include "lance/restore.h"

#include "lance/change.h"
#include "lance/publish.h"

upw_status manifest_load_spare(store *st, manifest **out, upw_error *err) {
    *out = NULL;
    buffer *file;
    upw_status rc = store_get(st, SPARE_MANIFEST_PATH, &file, err);
    if (rc != UPW_OK) return rc == UPW_NOT_FOUND ? UPW_OK : rc;
    rc = manifest_decode(file, "", false, out, err);
    buffer_unref(file);
    if (rc == UPW_OK && !(*out)->ours) {
        manifest_unref(*out);
        *out = NULL;
    }
    return rc == UPW_NO_MEMORY ? rc : UPW_OK;
}

void manifest_write_spare(store *st, const manifest *m) {
    slice file = buffer_slice(loaded(m)->file);
    upw_status ignored = store_put(st, SPARE_MANIFEST_PATH, &file, 1, 0, NULL);
    (void)ignored;
}

upw_status commit_restore(store *st, env *e, const manifest *from, const change *c,
                          upw_error *err) {
    TRY(manifest_check_writable(from, err));
    buffer *file;
    TRY(change_apply(st, from, c, e, true, &file, err));
    manifest *next = NULL;
    upw_status rc;
    CHECK(manifest_decode(file, "", loaded(from)->plain_naming, &next, err));
    CHECK(manifest_sync(st, from, err));
    CHECK(publish_sealed(st, manifest_path(next).text, buffer_slice(file), true, err));
    hint_write(st, VERSION_HINT_PATH, next->version);
    manifest_write_spare(st, next);
done:
    manifest_unref(next);
    buffer_unref(file);
    return rc;
}

/* The transaction is the first or the second section, so it is found without the footer. */
upw_status commit_only_moved_rows(slice file, uint64_t version, bool *out, upw_error *err) {
    *out = false;
    pb_pool pool = {0};
    upw_status rc = UPW_OK;
    size_t at = 0;
    for (int section = 0; section < 2 && rc != UPW_NO_MEMORY; section++) {
        if (!range_fits(at, 4, file.size)) break;
        size_t size = load_u32(file.data + at);
        if (!range_fits(at + 4, size, file.size)) break;
        Pb__Transaction *t;
        rc = pb_unpack(&pool, &pb__transaction__descriptor, slice_of(file.data + at + 4, size), &t,
                       err);
        if (rc == UPW_OK && t->read_version + 1 == version)
            *out = t->rewrite || (t->update && t->update->n_compacted) ||
                   strcmp(t->tag, BARRIER_TAG) == 0;
        at += 4 + size;
    }
    pb_pool_free(&pool);
    return rc == UPW_NO_MEMORY ? rc : UPW_OK;
}
