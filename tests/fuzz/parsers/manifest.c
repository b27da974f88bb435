/* Any bytes as a table's manifest, or as a deletion file of either kind. A manifest that loads
 * must also take a commit. Its transaction is not among what is parsed: Upwell only writes those.
 */
#include "lance/change.h"
#include "lance/deletions.h"
#include "lsm/catalog.h"
#include "parsers.h"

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

void fuzz_deletions(slice input) {
    enum { ROWS = 140001, WORDS = (ROWS + 63) / 64 };
    static uint64_t deleted[WORDS];
    store *s;
    ASSERT(store_open("memory://", env_system(), &s, NULL) == UPW_OK);
    for (deletion_kind kind = DELETIONS_ARROW; kind <= DELETIONS_BITMAP; kind++) {
        fragment_info f = {.physical_rows = ROWS, .deletions = {kind}};
        ASSERT(store_put(s, deletions_path("", 0, &f.deletions).text, &input, 1, 0, NULL) ==
               UPW_OK);
        if (deletions_read(s, "", &f, deleted, NULL) == UPW_OK)
            ASSERT(deleted[WORDS - 1] >> ROWS % 64 == 0);
    }
    store_unref(s);
}

void fuzz_manifest(slice input) {
    buffer *file = NULL;
    manifest *m = NULL;
    if (buffer_copy(input, &file, NULL) == UPW_OK &&
        manifest_decode(file, "", false, &m, NULL) == UPW_OK) {
        ASSERT(manifest_references(m, ignore, NULL, NULL) == UPW_OK);
        catalog *c;
        if (catalog_new(NULL, m, &c, NULL) == UPW_OK) catalog_unref(c);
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
}
