/* Any bytes as a table's manifest. One that loads must also take a commit. */
#include "lance/change.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static upw_status ignore(void *context, reference_kind kind, const char *path, upw_error *err) {
    (void)context, (void)kind, (void)path, (void)err;
    return UPW_OK;
}

static void apply(const manifest *base, const change *c) {
    buffer *file = NULL;
    manifest *next = NULL;
    if (change_apply(base, c, env_system(), false, &file, NULL) == UPW_OK &&
        manifest_decode(file, "", false, &next, NULL) == UPW_OK)
        ASSERT(next->ours && next->version == base->version + 1);
    manifest_unref(next);
    buffer_unref(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    buffer *file = NULL;
    manifest *m = NULL;
    if (buffer_copy(slice_of(data, size), &file, NULL) == UPW_OK &&
        manifest_decode(file, "", false, &m, NULL) == UPW_OK) {
        ASSERT(manifest_references(m, ignore, NULL, NULL) == UPW_OK);
        shard_generation next = {shard_id_unsharded()};
        next.generation = manifest_compacted_generation(m, next.shard);
        ASSERT(manifest_removable_generation(m, next.shard) <= next.generation++);
        for (size_t i = 0; i < m->index_count; i++) index_covers(&m->indexes[i], i);
        uint64_t first = m->fragment_count ? m->fragments[0].id : 0;
        apply(m, &(change){CHANGE_UPDATE, .removed = &first, 1, .compacted = &next, 1});
        apply(m, &(change){CHANGE_PROJECT, m->schema});
        apply(m, &(change){CHANGE_MERGE, m->schema});
    }
    manifest_unref(m);
    buffer_unref(file);
    return 0;
}
