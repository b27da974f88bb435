/* Questions that a loaded manifest answers. */
#include "lance/manifest.h"

#include <stdlib.h>

#include "lance/deletions.h"
#include "lance/fields.h"
#include "lance/manifest_file.h"
#include "lance/roaring_bitmap.h"

static const uint64_t writable_flags =
    FLAG_DELETIONS | FLAG_V2_FILES | FLAG_CONFIG | FLAG_NO_TRANSACTION_FILES | FLAG_MIXED_VERSIONS;

manifest *manifest_ref(const manifest *m) {
    if (m) refs_add(&((manifest *)m)->refs);
    return (manifest *)m;
}

void manifest_unref(const manifest *m) {
    loaded_manifest *whole = (loaded_manifest *)m;
    if (!m || !refs_drop(&whole->base.refs)) return;
    schema_unref(m->schema);
    buffer_unref(whole->file);
    pb_pool_free(&whole->pool);
    mem_free(whole);
}

upw_status manifest_check_writable(const manifest *m, upw_error *err) {
    TRY(flags_check(m->reader_flags | m->writer_flags, writable_flags, "write to", err));
    TRY(unknown_field_check(m->unknown, m->writer, err));
    return fields_check_storable(&m->schema->root, m->file_version, err);
}

/* In a protobuf map the last entry for a key wins. */
const char *settings_get(const setting *settings, size_t count, const char *key) {
    while (count-- > 0)
        if (strcmp(settings[count].key, key) == 0) return settings[count].value;
    return NULL;
}

bool mem_wal_is_log_only(const mem_wal_info *w) {
    const char *enabled =
        settings_get(w->writer_defaults, w->writer_default_count, "enable_memtable");
    return enabled && strcmp(enabled, "false") == 0;
}

const char *manifest_config(const manifest *m, const char *key) {
    return settings_get(m->config, m->config_count, key);
}

static int compare_with_id(const void *key, const void *element) {
    uint64_t wanted = *(const uint64_t *)key, id = (*(const fragment_info *const *)element)->id;
    return (wanted > id) - (wanted < id);
}

const fragment_info *manifest_fragment(const manifest *m, uint64_t id) {
    const fragment_info *const *found =
        bsearch(&id, loaded(m)->by_id, m->fragment_count, sizeof *found, compare_with_id);
    return found ? *found : NULL;
}

bool fragment_has_files(const fragment_info *f, const data_file_ref *files, size_t count) {
    if (count != f->file_count) return false;
    for (size_t i = 0; i < count; i++) {
        const data_file_ref *a = &files[i], *b = &f->files[i];
        if (strcmp(a->path, b->path) != 0 || a->field_count != b->field_count ||
            (a->field_count &&
             memcmp(a->field_ids, b->field_ids, a->field_count * sizeof *a->field_ids) != 0))
            return false;
    }
    return true;
}

const index_info *manifest_index(const manifest *m, const char *name) {
    for (size_t i = 0; i < m->index_count; i++)
        if (strcmp(m->indexes[i].name, name) == 0) return &m->indexes[i];
    return NULL;
}

bool index_covers(const index_info *index, uint64_t fragment_id) {
    return fragment_id <= UINT32_MAX && bitmap_may_contain(index->coverage, (uint32_t)fragment_id);
}

uint64_t generation_of(const shard_generation *list, size_t count, lance_uuid shard) {
    for (size_t i = 0; i < count; i++)
        if (lance_uuid_equal(list[i].shard, shard)) return list[i].generation;
    return 0;
}

uint64_t manifest_compacted_generation(const manifest *m, lance_uuid shard) {
    return m->mem_wal ? generation_of(m->mem_wal->compacted, m->mem_wal->compacted_count, shard)
                      : 0;
}

mem_wal_directory manifest_mem_wal_directory(const manifest *m) {
    return m && m->mem_wal ? m->mem_wal->directory : MEM_WAL_DIRECTORY;
}

static upw_status fragment_references(const char *root, const fragment_info *f,
                                      reference_visitor *visit, void *context, upw_error *err) {
    for (size_t i = 0; i < f->file_count; i++)
        TRY(visit(context, REFERENCE_DATA, data_path_of(root, &f->files[i]).text, err));
    if (f->deletions.kind == DELETIONS_NONE) return UPW_OK;
    return visit(context, REFERENCE_DELETIONS, deletions_path(root, f->id, &f->deletions).text,
                 err);
}

upw_status manifest_references(const manifest *m, reference_visitor *visit, void *context,
                               upw_error *err) {
    const manifest_messages *messages = &loaded(m)->messages;
    TRY(visit(context, REFERENCE_MANIFEST, manifest_path(m).text, err));
    const char *transaction = messages->manifest->transaction_file;
    if (*transaction)
        TRY(visit(context, REFERENCE_TRANSACTION,
                  store_join(m->root, "_transactions/%s", transaction).text, err));
    for (size_t i = 0; i < m->fragment_count; i++)
        TRY(fragment_references(m->root, &m->fragments[i], visit, context, err));
    for (size_t i = 0; i < messages->section->n_indexes; i++) {
        lance_uuid id;
        TRY(uuid_from_message(messages->section->indexes[i]->id, &id, err));
        TRY(visit(context, REFERENCE_INDEX_DIRECTORY,
                  store_join(m->root, "_indices/%s", lance_uuid_text(id).text).text, err));
    }
    return UPW_OK;
}

typedef struct file_list {
    store *store;
    VEC(char *) paths;
} file_list;

static upw_status keep_path(file_list *files, const char *path, upw_error *err) {
    TRY(VEC_RESERVE(files->paths, 1, err));
    TRY(STRDUP(files->paths.at[files->paths.count], path, err));
    files->paths.count++;
    return UPW_OK;
}

static upw_status gather_files(void *context, reference_kind kind, const char *path,
                               upw_error *err) {
    file_list *files = context;
    if (kind != REFERENCE_INDEX_DIRECTORY) return keep_path(files, path, err);
    store_listing listing;
    upw_status rc = store_list(files->store, path, 0, &listing, err);
    for (size_t i = 0; rc == UPW_OK && i < listing.count; i++)
        if (!listing.at[i].is_directory)
            rc = keep_path(files, store_join(path, "%s", listing.at[i].name).text, err);
    store_listing_free(&listing);
    return rc;
}

upw_status manifest_sync(store *st, const manifest *m, upw_error *err) {
    file_list files = {st};
    upw_status rc = m->synced ? keep_path(&files, manifest_path(m).text, err)
                              : manifest_references(m, gather_files, &files, err);
    if (rc == UPW_OK)
        rc = store_sync(st, (const char *const *)files.paths.at, files.paths.count, err);
    for (size_t i = 0; i < files.paths.count; i++) mem_free(files.paths.at[i]);
    mem_free(files.paths.at);
    return rc;
}

bool manifest_fragment_id_is_free(const manifest *m, uint64_t id) {
    for (size_t i = 0; i < m->index_count; i++)
        if (index_covers(&m->indexes[i], id)) return false;
    return id < m->next_fragment_id && !manifest_fragment(m, id);
}
