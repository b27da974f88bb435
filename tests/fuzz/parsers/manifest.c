/* Any bytes as a table's manifest, or as a deletion file of either kind. A manifest that loads
 * must also take a commit, and its transaction is read as that of the version after itself. */
#include "catalog/catalog.h"
#include "lance/change.h"
#include "lance/commit_effect.h"
#include "lance/deletions.h"
#include "lance/row_order.h"
#include "parsers.h"

static upw_status ignore(void *context, reference_kind kind, const char *path, upw_error *err) {
    (void)context, (void)kind, (void)path, (void)err;
    return UPW_OK;
}

static void apply(store *st, const manifest *base, const change *c) {
    buffer *file = NULL;
    manifest *next = NULL;
    if (change_apply(st, base, c, env_system(), false, &file, NULL) == UPW_OK &&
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

static void read_history(store *st, const manifest *m, slice file) {
    commit_effect effect;
    row_moves moves;
    ASSERT(store_put(st, manifest_find_path(st, "", m->version - 1).text, &file, 1, 0, NULL) ==
           UPW_OK);
    ASSERT(commit_effect_of(st, m, &effect, NULL) != UPW_IO);
    if (row_moves_load(st, m, 0, m->version - 1, &moves, NULL) == UPW_OK)
        for (size_t i = 0; i < moves.count; i++)
            ASSERT(row_place_precedes(row_moves_origin(&moves, moves.at[i].to), moves.at[i].to));
    mem_free(moves.at);
}

void fuzz_manifest(slice input) {
    store *st;
    ASSERT(store_open("memory://", env_system(), &st, NULL) == UPW_OK);
    buffer *file = NULL;
    manifest *m = NULL;
    if (buffer_copy(input, &file, NULL) == UPW_OK &&
        manifest_decode(file, "", false, &m, NULL) == UPW_OK) {
        ASSERT(manifest_references(m, ignore, NULL, NULL) == UPW_OK);
        read_history(st, m, input);
        catalog *c;
        if (catalog_new(NULL, m, &c, NULL) == UPW_OK) catalog_unref(c);
        shard_generation next = {shard_id_unsharded()};
        next.generation = manifest_compacted_generation(m, next.shard);
        ASSERT(manifest_removable_generation(m, next.shard) <= next.generation++);
        for (size_t i = 0; i < m->index_count; i++) index_covers(&m->indexes[i], i);
        uint64_t first = m->fragment_count ? m->fragments[0].id : 0;
        apply(st, m, &(change){CHANGE_UPDATE, .removed = &first, 1, .compacted = &next, 1});
        apply(st, m, &(change){CHANGE_PROJECT, m->schema});
        apply(st, m, &(change){CHANGE_ADD_COLUMNS, m->schema});
    }
    manifest_unref(m);
    buffer_unref(file);
    store_unref(st);
}
